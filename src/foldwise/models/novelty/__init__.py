"""Novelty detection: summaries of the training inputs, and checks for rows that are unlike them."""
