# An image model, a masked model with a scalar input, and a model with two heads.
source:
  files: [events.parquet]

modules:
  images:
    type: pytorch
    model: images.pt2
    inputs: [log1p(Cluster.image)]            # [rows, 3, 9, 9]
    outputs: [Cluster.classes]                # an array of 4 for each row
  leading: {type: select, from: Jet, to: Lead, sort: -Jet.pt, limit: 6}
  masked:
    type: pytorch
    model: masked.pt2
    inputs:
      x:
        shape: [1, Lead: 6, features]
        features: [log(Lead.pt), Lead.eta]
      mask: {shape: [1, Lead: 6], features: [1]}    # uint8, as the model takes it
      temperature: 2.5
    outputs: [Lead.share]                     # from [1, 6], without the padding
  heads:
    type: pytorch
    model: heads.pt2
    inputs:
      x: [log(Jet.pt), Jet.eta, Jet.mass / Jet.pt]
    outputs:
      flavour: [Jet.p_b, Jet.p_c, Jet.p_light]
      correction: Jet.correction

sinks:
  scores:
    file: scores.parquet
    keep: [event, Cluster.classes, Lead.share, Jet.p_*, Jet.correction]
