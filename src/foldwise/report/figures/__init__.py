"""Each figure as the plain dict that Plotly draws, so that a report need not wait for Plotly's validation."""
