"""The metrics, and their confidence intervals."""
