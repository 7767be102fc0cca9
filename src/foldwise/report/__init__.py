"""Rendering: Plotly figures and the HTML report. The numbers that they show come from `diagnostics`."""
