# A graph network that scores the edges between hits. The links follow the hits through their cut,
# so the model gets row numbers of GoodHit.
source:
  files: [events.parquet]
  links: {Edge.inner: Hit, Edge.outer: Hit}

modules:
  hits: {type: select, from: Hit, to: GoodHit, where: Hit.charge > 0.2}
  edges:
    type: select
    from: Edge
    to: GoodEdge
    where: has(GoodHit.x[Edge.inner]) and has(GoodHit.x[Edge.outer])
  network:
    type: pytorch
    model: edges.pt2
    inputs:
      hits: [hypot(GoodHit.x, GoodHit.y), atan2(GoodHit.y, GoodHit.x), GoodHit.z]
      edge_index: {shape: [features, GoodEdge], features: [GoodEdge.inner, GoodEdge.outer]}
    outputs: [GoodEdge.score]

sinks:
  edges:
    file: scores.parquet
    keep: [event, GoodEdge]
