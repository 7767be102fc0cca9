"""Scoring and predicting with a fitted model, in memory or streamed."""
