# An event-level network in two folds: each event goes to the model that was not trained on it.
source:
  files: [events.parquet]

modules:
  leading: {type: select, from: Jet, to: Lead, sort: -Jet.pt, limit: 2}
  two_jets: {type: filter, where: count(Lead) == 2}
  even: &fold
    type: pytorch
    model: fold_0.pt2
    when: event % 2 == 0
    inputs:
      x:                            # a [1, 7] tensor
        - log(Lead.pt[0])
        - log(Lead.pt[1])
        - delta_r(Lead.eta[0], Lead.phi[0], Lead.eta[1], Lead.phi[1])
        - mass(Lead.pt, Lead.eta, Lead.phi, Lead.mass) / 100
        - has(Muon.pt[0])
        - fill(Muon.pt[0] / 50, 0)  # most events have no muon
        - log1p(MET_pt)
    outputs: [even_score]
  odd:
    <<: *fold
    model: fold_1.pt2
    when: event % 2 == 1
    outputs: [odd_score]
  both:
    type: define
    columns:
      score: fill(even_score, odd_score)

sinks:
  scores:
    file: scores.parquet
    keep: [event, score]
