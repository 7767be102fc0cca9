"""One look for every figure, and the pieces that figures are made of."""

from collections.abc import Sequence
from html import escape
from math import ceil
from typing import Any

import numpy as np

from foldwise.arrays import Rows
from foldwise.errors import printable

Spec = dict[str, Any]
"""A figure, a trace or a part of a layout, in Plotly's JSON schema."""

# Okabe and Ito's colours stand for the rows' roles, and Paul Tol's for classes. Both sets suit colour-blind eyes.
ROLE_COLOURS = {"training": "#0072B2", "validation": "#E69F00", "test": "#009E73"}
_CLASS_COLOURS = ("#332288", "#CC6677", "#999933", "#88CCEE", "#882255", "#AA4499", "#117733", "#DDCC77", "#44AA99")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x")
DISTINCT_COLOURS = len(_CLASS_COLOURS)
ACCENT, INK, MUTED, GRID = _CLASS_COLOURS[0], "#1F2933", "#7B8794", "#EBEEF1"

MOST_POINTS = 3000
"""A scatter plot draws a sample of this many rows."""

_AXIS = {"gridcolor": GRID, "linecolor": "#C5CCD3", "zeroline": False, "automargin": True, "title": {"standoff": 8}}
_THEME = {
    "font": {"family": "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif", "size": 13, "color": INK},
    "title": {"x": 0, "xref": "paper", "y": 1, "yanchor": "top", "pad": {"t": 14}, "font": {"size": 16}},
    "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
    "margin": {"l": 60, "r": 20, "t": 76, "b": 50},
    "paper_bgcolor": "white",
    "plot_bgcolor": "white",
    "colorway": _CLASS_COLOURS,
    "hovermode": "closest",
    "hoverlabel": {"namelength": -1},
    "xaxis": _AXIS,
    # If the top label could push the margin too, the ticks and the margin could change each other without end.
    "yaxis": _AXIS | {"automargin": "left"},
}


def as_text(name: object, longest: int = 60) -> str:
    """A user's name or label, in a form that Plotly will not take for markup, mathematics or a template."""
    whole = printable(name)
    # Long names often differ only at their ends, so the middle goes.
    short = whole if len(whole) <= longest else f"{whole[: longest // 2]}…{whole[1 - longest // 2 :]}"
    return escape(short, quote=False).replace("$", "&#36;").replace("%", "&#37;")


def class_colour(number: int) -> str:
    return _CLASS_COLOURS[number % DISTINCT_COLOURS]


def class_marker(number: int) -> Spec:
    """Shapes as well as colours, so that 45 classes all differ."""
    return {"color": class_colour(number), "symbol": _SYMBOLS[number % len(_SYMBOLS)]}


def faded(colour: str, opacity: float) -> str:
    return "rgba({},{},{},{})".format(*bytes.fromhex(colour[1:]), opacity)


def sample_rows(count: int, most: int = MOST_POINTS) -> Rows:
    """All the rows, or the same random few every time."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def figure(title: str, traces: Sequence[Spec], height: int = 420, **layout: Any) -> Spec:
    frame = {"template": {"layout": _THEME}, "title": {"text": title}, "height": height}
    return {"data": list(traces), "layout": frame | layout}


def axis(title: str, **settings: Any) -> Spec:
    return {"title": {"text": title}, **settings}


def labelled_axis(labels: Sequence[object], longest: int = 24, **settings: Any) -> Spec:
    """Labels at 0, 1, 2… Plotly's own category axis would merge those that look alike once shortened."""
    ticks = {"tickvals": list(range(len(labels))), "ticktext": [as_text(label, longest) for label in labels]}
    return {**ticks, "showgrid": False, "range": [-0.5, len(labels) - 0.5], **settings}


def listing_axis(labels: Sequence[object], longest: int = 24, **settings: Any) -> Spec:
    """A vertical axis of labels, with the first at the top."""
    return labelled_axis(labels, longest, range=[len(labels) - 0.5, -0.5], ticklabelstandoff=6, **settings)


def line(x: Any, y: Any, name: str | None, colour: str, width: float = 2, dash: str = "solid", **more: Any) -> Spec:
    """A line without a name stays out of the legend."""
    return _scatter(x, y, name) | {"mode": "lines", "line": {"color": colour, "width": width, "dash": dash}, **more}


def guide(x: Any, y: Any, name: str | None = None, **more: Any) -> Spec:
    """A line to compare with, such as the diagonal."""
    return line(x, y, name, MUTED, 1.3, "dash", hoverinfo="skip", **more)


def points(x: Any, y: Any, name: str | None, colour: str, marker: Spec | None = None, **more: Any) -> Spec:
    size, opacity = (7, 0.85) if len(x) <= 200 else (5, 0.6) if len(x) <= 1000 else (4, 0.45)
    look = {"color": colour, "size": size, "opacity": opacity, **(marker or {})}
    return _scatter(x, y, name) | {"mode": "markers", "marker": look, **more}


def band(x: Any, low: Any, high: Any, name: str | None, colour: str, opacity: float = 0.18, **more: Any) -> Spec:
    outline = np.concatenate([x, x[::-1]]), np.concatenate([high, low[::-1]])
    return line(*outline, name, colour, 0, fill="toself", fillcolor=faded(colour, opacity), hoverinfo="skip", **more)


def _scatter(x: Any, y: Any, name: str | None) -> Spec:
    return {"type": "scatter", "x": x, "y": y, "name": name or "", "showlegend": name is not None}


def error_bars(below: Any, above: Any, colour: str) -> Spec:
    return {"type": "data", "array": above, "arrayminus": below, "color": colour, "thickness": 1.5, "width": 0}


def mark(x: float, panel: int = 0) -> Spec:
    """A vertical line through a panel, as a shape."""
    axes = in_panel(panel)
    place = {"x0": x, "x1": x, "xref": axes["xaxis"], "y0": 0, "y1": 1, "yref": f"{axes['yaxis']} domain"}
    return {"type": "line", **place, "line": {"color": INK, "width": 1, "dash": "dot"}}


def in_panel(number: int) -> Spec:
    """What puts a trace in a panel. Panels count from 0, row by row."""
    suffix = number + 1 if number else ""
    return {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}


def panels(axes: Sequence[tuple[Spec, Spec]], columns: int, headings: Sequence[str] = ()) -> Spec:
    """The layout of a grid of panels, from each one's horizontal and vertical axis."""
    grid = {"rows": ceil(len(axes) / columns), "columns": columns, "pattern": "independent", "xgap": 0.18, "ygap": 0.36}
    layout: Spec = {"grid": grid, "annotations": [_heading(*numbered) for numbered in enumerate(headings)]}
    for number, pair in enumerate(axes):
        layout |= {f"{letter}axis{number + 1 if number else ''}": one for letter, one in zip("xy", pair, strict=True)}
    return layout


def _heading(panel: int, text: str) -> Spec:
    axes = in_panel(panel)
    place = {"x": 0, "xref": f"{axes['xaxis']} domain", "y": 1, "yref": f"{axes['yaxis']} domain"}
    return {"text": text, **place, "xanchor": "left", "yanchor": "bottom", "align": "left", "showarrow": False}
