# Scores every track, and keeps those that pass.
source:
  files: [events.parquet]

modules:
  selector:
    type: pytorch
    model: selector.pt2
    inputs:
      - [log(Track.pt), abs(Track.eta), Track.chi2 / Track.n_hits, Track.n_hits]
    outputs: [Track.score]
  pure:
    type: select
    from: Track
    to: PureTrack
    where: Track.score > 0.5

sinks:
  tracks:
    file: scores.parquet
    keep: [event, PureTrack]
