"""The Plotly traces that figures are made of. A trace whose `name` is `None` stays out of the legend."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foldwise.arrays import Array
from foldwise.report.figures.theme import MUTED, Spec, with_opacity


def line(x: Any, y: Any, name: str | None, colour: str, width: float = 2, dash: str = "solid", **extra: Any) -> Spec:
    return _scatter(x, y, name) | {"mode": "lines", "line": {"color": colour, "width": width, "dash": dash}, **extra}


def reference_line(x: Any, y: Any, name: str | None = None, **extra: Any) -> Spec:
    """A dashed line to compare with, such as the diagonal."""
    return line(x, y, name, MUTED, width=1.3, dash="dash", hoverinfo="skip", **extra)


def points(x: Any, y: Any, name: str | None, colour: str, marker: Spec | None = None, **extra: Any) -> Spec:
    """The more points there are, the smaller and fainter they are drawn, unless `marker` says otherwise."""
    if len(x) <= 200:
        default = {"size": 7, "opacity": 0.85}
    elif len(x) <= 1000:
        default = {"size": 5, "opacity": 0.6}
    else:
        default = {"size": 4, "opacity": 0.45}
    style = {"color": colour, **default, **(marker or {})}
    return _scatter(x, y, name) | {"mode": "markers", "marker": style, **extra}


def band(x: Any, low: Any, high: Any, name: str | None, colour: str, opacity: float = 0.18) -> Spec:
    """The shaded area between two curves."""
    outline_x = np.concatenate([x, x[::-1]])
    outline_y = np.concatenate([high, low[::-1]])
    fill = with_opacity(colour, opacity)
    return line(outline_x, outline_y, name, colour, width=0, fill="toself", fillcolor=fill, hoverinfo="skip")


def error_bars(below: Any, above: Any, colour: str) -> Spec:
    """The value of a trace's `error_x` or `error_y`. `below` and `above` are distances from each point."""
    return {"type": "data", "array": above, "arrayminus": below, "color": colour, "thickness": 1.5, "width": 0}


def discrete_heatmap(colour_indices: Array, colours: Sequence[str]) -> Spec:
    """A heat map in which each cell holds an index into `colours`."""
    scale = []
    for index, colour in enumerate(colours):
        scale.append([index / len(colours), colour])
        scale.append([(index + 1) / len(colours), colour])
    return {
        "type": "heatmap",
        "z": colour_indices,
        "zmin": -0.5,
        "zmax": len(colours) - 0.5,
        "colorscale": scale,
        "showscale": False,
        "hoverinfo": "skip",
    }


def _scatter(x: Any, y: Any, name: str | None) -> Spec:
    return {"type": "scatter", "x": x, "y": y, "name": name or "", "showlegend": name is not None}
