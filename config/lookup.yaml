# Calibrates toy jets from two tables, which make_tables.py writes.
source:
  type: toy
  events: 20_000

modules:
  scale:                            # by bins; those in pt differ from one eta bin to the next
    type: lookup
    table: jet_scale.parquet
    bins:
      abs_eta: abs(Jet.eta)         # from abs_eta_low to below abs_eta_high
      pt: Jet.pt
    outside: clamp
    columns: [Jet.scale, Jet.scale_error]
  embedding:                        # by key; one that the table lacks gives missing
    type: lookup
    table: track_embedding.arrow
    key: {n_tracks: Jet.n_tracks}
    columns: {Jet.embedding: vector}
  calibrated:
    type: define
    columns:
      Jet.pt_calibrated: Jet.pt * Jet.scale

sinks:
  jets:
    file: calibrated.parquet
    keep: [event, Jet]
