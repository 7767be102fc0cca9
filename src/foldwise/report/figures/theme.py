"""The colours, layout, axes and subplots that all figures share."""

from collections.abc import Sequence
from html import escape
from math import ceil
from typing import Any

from foldwise.errors import printable

Spec = dict[str, Any]
"""A figure, a trace or a part of a layout, in Plotly's JSON schema."""

# Okabe and Ito's colours stand for the rows' roles, and Paul Tol's for classes. Both palettes are colour-blind safe.
ROLE_COLOURS = {"training": "#0072B2", "validation": "#E69F00", "test": "#009E73"}
_CLASS_COLOURS = ("#332288", "#CC6677", "#999933", "#88CCEE", "#882255", "#AA4499", "#117733", "#DDCC77", "#44AA99")
N_CLASS_COLOURS = len(_CLASS_COLOURS)
MARKER_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x")
ACCENT = _CLASS_COLOURS[0]
INK = "#1F2933"
MUTED = "#7B8794"

DEFAULT_HEIGHT = 420

_AXIS = {
    "gridcolor": "#EBEEF1",
    "linecolor": "#C5CCD3",
    "zeroline": False,
    "automargin": True,
    "title": {"standoff": 8},
}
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
    # If the top tick label could grow the margin too, the ticks and the margin could change each other without end.
    "yaxis": _AXIS | {"automargin": "left"},
}


def escape_label(label: object, max_length: int = 60) -> str:
    """Shorten a user's name or label, and escape what Plotly would read as HTML, LaTeX or a hover template."""
    text = printable(label)
    if len(text) > max_length:
        # Long names often differ only at their ends, so the middle is cut.
        half = max_length // 2
        text = f"{text[:half]}…{text[1 - half :]}"
    return escape(text, quote=False).replace("$", "&#36;").replace("%", "&#37;")


def role_colour(role: str | None) -> str:
    """The colour of training, validation or test rows. Rows that the user passed to a figure have no role."""
    return ACCENT if role is None else ROLE_COLOURS[role]


def class_colour(index: int) -> str:
    return _CLASS_COLOURS[index % N_CLASS_COLOURS]


def class_marker(index: int) -> Spec:
    """A colour and a symbol. With 9 of one and 5 of the other, 45 classes all differ."""
    return {"color": class_colour(index), "symbol": MARKER_SYMBOLS[index % len(MARKER_SYMBOLS)]}


def with_opacity(hex_colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(hex_colour.removeprefix("#"))
    return f"rgba({red},{green},{blue},{opacity})"


def figure(title: str, traces: Sequence[Spec], height: int = DEFAULT_HEIGHT, **layout: Any) -> Spec:
    base_layout = {"template": {"layout": _THEME}, "title": {"text": title}, "height": height}
    return {"data": list(traces), "layout": base_layout | layout}


def axis(title: str, **settings: Any) -> Spec:
    return {"title": {"text": title}, **settings}


def column_axis(names: Sequence[str], column: int, default: str) -> Spec:
    """An axis titled with the user's name for a column, or with `default` if the columns have no names."""
    return axis(escape_label(names[column]) if names else default)


def category_axis(labels: Sequence[object], max_length: int = 24, **settings: Any) -> Spec:
    """Labels at 0, 1, 2… Plotly's own category axis would merge those that look alike once shortened."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": [escape_label(label, max_length) for label in labels],
        "showgrid": False,
        "range": [-0.5, len(labels) - 0.5],
        **settings,
    }


def category_y_axis(labels: Sequence[object], max_length: int = 24, **settings: Any) -> Spec:
    """A vertical `category_axis`, with the first label at the top."""
    return category_axis(labels, max_length, range=[len(labels) - 0.5, -0.5], ticklabelstandoff=6, **settings)


def subplot_axes(subplot: int) -> Spec:
    """The keys that put a trace in a subplot. Subplots count from 0, row by row."""
    suffix = _axis_suffix(subplot)
    return {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}


def subplot_layout(axes: Sequence[tuple[Spec, Spec]], n_columns: int, titles: Sequence[str] = ()) -> Spec:
    """The layout of a grid of subplots, from the x and the y axis of each."""
    n_rows = ceil(len(axes) / n_columns)
    layout: Spec = {
        "grid": {"rows": n_rows, "columns": n_columns, "pattern": "independent", "xgap": 0.18, "ygap": 0.36},
        "annotations": [_subplot_title(subplot, title) for subplot, title in enumerate(titles)],
    }
    for subplot, (x_axis, y_axis) in enumerate(axes):
        layout[f"xaxis{_axis_suffix(subplot)}"] = x_axis
        layout[f"yaxis{_axis_suffix(subplot)}"] = y_axis
    return layout


def vertical_line(x: float, subplot: int = 0) -> Spec:
    """A layout shape that spans a subplot's height."""
    suffix = _axis_suffix(subplot)
    position = {"x0": x, "x1": x, "xref": f"x{suffix}", "y0": 0, "y1": 1, "yref": f"y{suffix} domain"}
    return {"type": "line", **position, "line": {"color": INK, "width": 1, "dash": "dot"}}


def _subplot_title(subplot: int, text: str) -> Spec:
    suffix = _axis_suffix(subplot)
    position = {"x": 0, "xref": f"x{suffix} domain", "y": 1, "yref": f"y{suffix} domain"}
    return {"text": text, **position, "xanchor": "left", "yanchor": "bottom", "align": "left", "showarrow": False}


def _axis_suffix(subplot: int) -> str:
    """Plotly names its axes x, x2, x3…"""
    return str(subplot + 1) if subplot else ""
