# A TorchScript tagger on each jet's 16 hardest constituents, as PFNano stores them.
source:
  files: [events.parquet]
  links: {JetPFCands.jetIdx: Jet, JetPFCands.pFCandsIdx: PFCands}

modules:
  cands:
    type: select
    from: JetPFCands
    to: C
    per: JetPFCands.jetIdx
    sort: -JetPFCands.pt
    limit: 16
  relative:
    type: define
    columns:
      C.d_eta: PFCands.eta[C.pFCandsIdx] - Jet.eta[C.jetIdx]
      C.d_phi: delta_phi(PFCands.phi[C.pFCandsIdx], Jet.phi[C.jetIdx])
  pnet:
    type: pytorch
    model: particlenet.pt
    rowwise: true                   # each jet is tagged alone, so events can share a call
    inputs:
      points:
        shape: [Jet, features, C: 16]         # per jet, 16 slots of its rows of C
        features: [C.d_eta, C.d_phi]
      features:
        shape: [Jet, features, C: 16]
        pad: wrap
        features:
          - log(C.pt / Jet.pt[C.jetIdx])
          - hypot(C.d_eta, C.d_phi)
          - PFCands.charge[C.pFCandsIdx]
      mask: {shape: [Jet, features, C: 16], features: [1]}
    outputs:
      - [Jet.p_b, Jet.p_c, Jet.p_light]

sinks:
  scores:
    file: scores.parquet
    keep: [event, Jet.p_b, Jet.p_c, Jet.p_light]
