"""A run of `select`: its models, and what the winner makes of the columns."""

from typing import Any

import numpy as np

from foldwise.diagnostics.dependence import Dependence
from foldwise.diagnostics.importance import Importance
from foldwise.report.figures.theme import (
    ACCENT,
    DISTINCT_COLOURS,
    INK,
    ROLE_COLOURS,
    Spec,
    as_text,
    axis,
    class_colour,
    class_marker,
    error_bars,
    faded,
    figure,
    line,
    listing_axis,
    points,
)
from foldwise.report.wording import metric_name

_MOST_BARS = 15
_Z = 1.96


def leaderboard(rows: list[dict[str, Any]], metric: str) -> Spec:
    """Each model's validation score, and 1.96 standard errors either side."""
    scored, colour = [row for row in rows if row["validation"] is not None], ROLE_COLOURS["validation"]
    looks: dict[str, Spec] = {
        "chosen": {"symbol": "diamond", "size": 13, "line": {"color": INK, "width": 1.5}},
        "tied with it": {"size": 10},
        "behind": {"symbol": "circle-open", "size": 9, "line": {"width": 2}},
    }
    standings = np.array(["chosen" if r["chosen"] else "tied with it" if r["tied"] else "behind" for r in scored])
    scores, errors = (np.array([row[key] for row in scored], np.float64) for key in ("validation", "se"))
    traces = []
    for standing, look in looks.items():
        if len(places := np.flatnonzero(standings == standing)):
            bars = error_bars(_Z * errors[places], _Z * errors[places], colour)
            traces.append(points(scores[places], places, standing, colour, look | {"opacity": 1}, error_x=bars))
    across = axis(as_text(f"Validation {metric_name(metric)}"), **_without_wild_scores(scored, scores, errors))
    names = listing_axis([row["model"] for row in scored], showgrid=True)
    return figure("Leaderboard", traces, 160 + 30 * len(scored), xaxis=across, yaxis=names)


def _without_wild_scores(rows: list[dict[str, Any]], scores: Any, errors: Any) -> Spec:
    """A model far worse than a constant guess would squeeze the others into a dot, so it falls off the axis."""
    baseline = max((place for place, row in enumerate(rows) if row["family"] == "baseline"), default=0)
    reach = np.nan_to_num(_Z * errors)
    is_tame = abs(scores - scores[0]) <= 3 * (abs(scores[baseline] - scores[0]) + reach[baseline])
    if is_tame.all():
        return {}
    low, high = (scores - reach)[is_tame].min(), (scores + reach)[is_tame].max()
    return {"range": [low - 0.05 * (high - low), high + 0.05 * (high - low)]}


def importance(measured: Importance, colour: str) -> Spec:
    top = measured.table.head(_MOST_BARS)
    reach = _Z * top["se"].to_numpy()
    bars = {"type": "bar", "orientation": "h", "x": top["importance"].to_numpy(), "y": np.arange(len(top))}
    look = {"marker": {"color": faded(colour, 0.75)}, "error_x": error_bars(reach, reach, INK)}
    hover = {"hovertext": [as_text(name) for name in top["column"]], "hoverinfo": "x+text"}
    axes = {"xaxis": axis(measured.unit, zeroline=True), "yaxis": listing_axis(top["column"].to_list(), 26)}
    return figure("Which columns matter", [bars | look | hover], 150 + 26 * len(top), bargap=0.3, **axes)


def dependence(found: Dependence, is_classes: bool, span: tuple[float, float] | None = None) -> Spec:
    """The axis of the predictions covers at least `span`."""
    is_category, is_single = found.column.kind == "category", len(found.curves) == 1
    traces = []
    for place, (number, means) in enumerate(found.curves.items()):
        # A class keeps its colour from figure to figure, as long as there are colours for all.
        look = number if len(found.names) <= DISTINCT_COLOURS else place
        name, colour = (None, ACCENT) if is_single else (as_text(found.names[number], 20), class_colour(look))
        marker = {} if is_single else class_marker(look)
        if is_category:
            traces.append(points(means, np.arange(len(means)), name, colour, marker | {"size": 10}))
        else:
            traces.append(line(found.values, means, name, colour, mode="lines+markers", marker=marker | {"size": 5}))
    subject = as_text(found.names[next(iter(found.curves))], 24) if is_single else None
    if is_classes:
        prediction = axis(f"Probability of {subject}" if subject else "Probability", rangemode="tozero")
    else:
        prediction = axis(f"Predicted {subject}" if subject else "Prediction")
    if span is not None and (room := 0.06 * (span[1] - span[0])):
        prediction["range"] = [span[0] - room, span[1] + room]
    column = as_text(found.column.name, 32)
    if is_category:
        axes = {"xaxis": prediction, "yaxis": listing_axis(found.values.tolist(), 18, showgrid=True)}
    else:
        axes = {"xaxis": axis(column), "yaxis": prediction}
    return figure(f"The prediction against {column}", traces, 360, **axes)
