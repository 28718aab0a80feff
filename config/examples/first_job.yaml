# Selects jets, cuts on events, tags the jets and counts the tags.
source:
  files: [events.parquet]

modules:                            # run in the order written
  good:
    type: select                    # a new collection with the rows that pass
    from: Jet
    to: GoodJet
    where: Jet.pt > 25 and abs(Jet.eta) < 2.4
  two_jets:
    type: filter                    # drops events for all later modules and all sinks
    where: count(GoodJet) >= 2
  tagger:
    type: pytorch
    model: tagger.pt2
    inputs:
      x: [log(GoodJet.pt), GoodJet.eta, GoodJet.phi, GoodJet.mass]     # a [rows, 4] tensor
    outputs:
      - [GoodJet.p_light, GoodJet.p_b]                                 # from a [rows, 2] tensor
  sums:
    type: define
    columns:
      n_b: sum(GoodJet.p_b > 0.8)
  scores:
    type: histogram
    of: GoodJet.p_b
    bins: 10
    range: [0, 1]
    weight: genWeight

sinks:
  scores:
    file: scores.parquet
    keep: [run, event, n_b, GoodJet.pt, GoodJet.p_*]
    when: n_b >= 1
