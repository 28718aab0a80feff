# Gives every jet a b-tagging score. train_tagger.py makes the model.
source:
  type: toy                 # for files of your own: files: ["data/ttbar_*.parquet"]
  events: 500_000
  seed: 2

modules:
  tagger:
    type: pytorch
    model: tagger.pt2
    inputs:
      x: [Jet.pt, Jet.mass, Jet.ip_sig, Jet.sv_mass]    # a [jets, 4] tensor
    outputs:
      - [Jet.p_light, Jet.p_b]                          # from a [jets, 2] tensor

sinks:
  scores:
    file: scores.parquet
    keep: [run, event, Jet.pt, Jet.is_b, Jet.p_*]
