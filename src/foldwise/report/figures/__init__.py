"""Figures as plain dicts in Plotly's JSON schema, so that a report need not wait for Plotly's validation."""
