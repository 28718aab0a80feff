# Writes toy events, for train_tagger.py to learn from.
source:
  type: toy
  events: 20_000
  seed: 1

sinks:
  events:
    file: toy.parquet
