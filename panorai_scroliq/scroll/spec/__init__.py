"""Frozen targets and the predictions for them: their checks, datasets and digests."""
