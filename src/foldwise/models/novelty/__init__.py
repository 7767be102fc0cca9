"""Summaries of the training rows, by which a row unlike them is recognised."""
