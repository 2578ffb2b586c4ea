"""Choosing tokens: searches and rules, in compiled code over arrays. Nothing here knows a model."""
