source: {type: toy, events: 10000} # or files: [events.root]

plugins: [build/my_module.so]

modules:
  calibrated:
    type: "my_module"
    from: Jet.pt
    to: Jet.pt_calibrated
    gain: 1.05
    offset: -0.5

sinks:
  out:
    file: out.parquet
    keep: [Jet.pt, Jet.pt_calibrated]
