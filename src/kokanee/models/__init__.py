"""The mathematics: one Transformer, shaped by a description, and the scorer that runs it."""
