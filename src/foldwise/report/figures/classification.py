"""How good a classifier is."""

from collections.abc import Callable
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.automl import threshold
from foldwise.diagnostics.scored_rows import ScoredRows, output_names
from foldwise.errors import InputError
from foldwise.models.decision import Costs, DecisionOptions
from foldwise.report.figures.theme import (
    DISTINCT_COLOURS,
    INK,
    Spec,
    as_text,
    axis,
    class_colour,
    error_bars,
    faded,
    figure,
    guide,
    labelled_axis,
    line,
    listing_axis,
    points,
)

_MOST_CLASSES = 40
# In a larger matrix the cells are too small for their counts, which then show on hovering.
_MOST_CLASSES_WITH_COUNTS = 12
_CURVE_POINTS = 300
_SHARES = {"range": [-0.02, 1.02], "dtick": 0.2}


def confusion_matrix(outcomes: ScoredRows) -> Spec:
    """Counts of rows by actual and predicted class, shaded by their share of the actual class."""
    outcomes.require_classes()
    shown, names = _commonest(outcomes), output_names(outcomes.coding)
    labels = [names[number] for number in shown]
    if outcomes.coding.is_multilabel:
        counts, shares = _counts_by_label(outcomes, shown)
        columns, titles = ["found", "missed", "false alarm", "all clear"], ("", "")
    else:
        columns = labels = labels + ["(the rest)"] * (len(shown) < len(names))
        counts, titles = _counts_by_class(outcomes, shown, len(labels)), ("Predicted", "Actual")
        shares = _shares_of_rows(counts)
    cells = {
        "type": "heatmap",
        # The root keeps a rare confusion visible beside a full diagonal.
        "z": np.sqrt(shares),
        "text": [[f"{count:,.0f}" if count >= 10 else f"{count:.2g}" for count in row] for row in counts],
        "hovertext": [[f"{as_text(row, 24)} → {as_text(column, 24)}" for column in columns] for row in labels],
        "hovertemplate": "%{hovertext}: %{text}<extra></extra>",
        "texttemplate": "%{text}" if len(columns) <= _MOST_CLASSES_WITH_COUNTS else "",
        "colorscale": [[0, faded(outcomes.colour, 0.04)], [1, faded(outcomes.colour, 0.7 if outcomes.role else 0.5)]],
        "textfont": {"color": INK, "size": 15 if len(columns) <= 4 else 11},
    } | {"zmin": 0, "zmax": 1, "showscale": False, "xgap": 1, "ygap": 1}
    small = {"ticks": "", "tickfont": {"size": 13 if len(labels) <= _MOST_CLASSES_WITH_COUNTS else 10}}
    axes = {
        "xaxis": labelled_axis(columns, 16, **axis(titles[0]), **small),
        "yaxis": listing_axis(labels, 16, **axis(titles[1]), **small),
    }
    if outcomes.coding.is_multilabel:
        axes["xaxis"] |= {"ticktext": [column.replace(" ", "<br>") for column in columns], "tickangle": 0}
    return figure("Confusion matrix", [cells], max(420, 140 + 15 * len(labels)), **axes)


def _commonest(outcomes: ScoredRows) -> Array:
    """The numbers of the classes that there is room for, in their own order."""
    return np.sort(np.argsort(-outcomes.memberships.sum(axis=0), kind="stable")[:_MOST_CLASSES])


def _counts_by_class(outcomes: ScoredRows, shown: Array, size: int) -> Array:
    places = np.full(len(outcomes.coding.classes), len(shown))
    places[shown] = np.arange(len(shown))
    cells = places[outcomes.coding.class_indices(outcomes.targets)] * size + places[outcomes.decisions]
    return np.bincount(cells, outcomes.weights, size * size).reshape(size, size)


def _counts_by_label(outcomes: ScoredRows, shown: Array) -> tuple[Array, Array]:
    has, gets = outcomes.memberships[:, shown], outcomes.decisions[:, shown]
    counts = np.column_stack([outcomes.weights @ cell for cell in (has & gets, has & ~gets, ~has & gets, ~has & ~gets)])
    return counts, _shares_of_rows(counts.reshape(-1, 2)).reshape(counts.shape)


def _shares_of_rows(counts: Array) -> Array:
    totals = counts.sum(axis=1, keepdims=True)
    return np.asarray(counts / np.where(totals > 0, totals, 1))


def roc(outcomes: ScoredRows) -> Spec:
    """The share of a class that is found against the share of the other rows that raise a false alarm."""

    def curve(hits: Floats, alarms: Floats) -> tuple[Array, Array]:
        return np.append(0, alarms / alarms[-1]), np.append(0, hits / hits[-1])

    axes = {"xaxis": axis("False positive rate", **_SHARES), "yaxis": axis("True positive rate", **_SHARES)}
    return figure("ROC curve", [guide([0, 1], [0, 1]), *_curves(outcomes, curve)], 420, **axes)


def precision_recall(outcomes: ScoredRows) -> Spec:
    """How many of the rows flagged are in a class, against how much of the class is found."""

    def curve(hits: Floats, alarms: Floats) -> tuple[Array, Array]:
        # Of the thresholds that find the same rows, the highest is the one to use.
        best = np.flatnonzero(np.diff(hits, prepend=0))
        precision = hits[best] / (hits[best] + alarms[best])
        return np.append(0, hits[best] / hits[-1]), np.append(precision[0], precision)

    traces = _curves(outcomes, curve)
    if outcomes.coding.is_binary:
        share = np.average(outcomes.memberships[:, outcomes.positive], weights=outcomes.weights)
        traces.append(guide([0, 1], [share, share]))
    return figure("Precision and recall", traces, xaxis=axis("Recall", **_SHARES), yaxis=axis("Precision", **_SHARES))


def _curves(outcomes: ScoredRows, curve: Callable[[Floats, Floats], tuple[Array, Array]]) -> list[Spec]:
    """A line for the class of interest, or for each class against the rest."""
    probabilities, names = outcomes.probabilities, output_names(outcomes.coding)
    if not (numbers := classes_with_curves(outcomes)):
        raise InputError("These rows are all of one class, so there is no curve to draw.")
    traces = []
    for number in numbers:
        x, y = curve(*_flagged(outcomes.memberships[:, number], probabilities[:, number], outcomes.weights))
        # Even steps along the curve keep its corner, which a rare class turns within its first few rows.
        along = np.cumsum(abs(np.diff(x, prepend=x[0])) + abs(np.diff(y, prepend=y[0])))
        kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _CURVE_POINTS)))
        trace = line(x[kept].round(4), y[kept].round(4), as_text(names[number], 20), outcomes.colour)
        if len(numbers) > DISTINCT_COLOURS:
            trace |= {"line": {"color": faded(outcomes.colour, 0.5), "width": 1.2}, "showlegend": False}
        elif len(numbers) > 1:
            trace["line"]["color"] = class_colour(number)
        traces.append(trace)
    return traces


def _flagged(actual: Array, chances: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weight of the rows in the class, and of the others, that each threshold flags, from the highest down."""
    order = np.argsort(-chances)
    ends = np.flatnonzero(np.diff(chances[order], append=-1))
    inside, sorted_weights = actual[order], weights[order]
    return np.cumsum(sorted_weights * inside)[ends], np.cumsum(sorted_weights * ~inside)[ends]


def classes_with_curves(outcomes: ScoredRows) -> list[int]:
    """A class needs rows both in it and out of it."""
    numbers = [outcomes.positive] if outcomes.coding.is_binary else _commonest(outcomes).tolist()
    return [number for number in numbers if 0 < outcomes.memberships[:, number].sum() < len(outcomes)]


def calibration(outcomes: ScoredRows) -> Spec:
    """How often things happen against the probability that they were given. Many classes are pooled."""
    columns = [outcomes.positive] if outcomes.coding.is_binary else slice(None)
    given, happened = outcomes.probabilities[:, columns], outcomes.memberships[:, columns]
    weights = np.broadcast_to(outcomes.weights[:, np.newaxis], given.shape).ravel()
    count = int(np.clip(np.sqrt(len(outcomes)) / 2, 3, 10))
    bins = np.minimum(given.ravel() * count, count - 1).astype(np.intp)
    sums = np.array(
        [np.bincount(bins, weights * part, count) for part in (1, given.ravel(), happened.ravel(), weights)]
    )
    totals, said, seen, squares = sums[:, sums[0] > 0]
    said, seen, rows = said / totals, seen / totals, totals**2 / squares
    pull = 1.96**2 / rows  # Wilson's interval, which stays wide where a few rows all agree.
    centre, reach = (seen + pull / 2) / (1 + pull), np.sqrt(pull * abs(seen - seen**2) + pull**2 / 4) / (1 + pull)
    bars = error_bars(seen - centre + reach, centre + reach - seen, faded(outcomes.colour, 0.5))
    trace = line(said, seen, None, outcomes.colour, mode="lines+markers", error_y=bars)
    axes = {"xaxis": axis("Predicted probability", **_SHARES), "yaxis": axis("Observed share", **_SHARES)}
    return figure("Calibration", [guide([0, 1], [0, 1]), trace], 420, **axes)


def cost_curve(outcomes: ScoredRows, costs: Any = None, positive: Any = None) -> Spec:
    """The mean cost of a row at each threshold, with the model's own marked. Without costs, every mistake costs 1."""
    outcomes.require_classes()
    own = outcomes.decision
    if (decision := DecisionOptions(positive, costs).resolve(outcomes.coding, own)) is None:
        raise InputError("A cost curve needs one class of interest. Name it with positive=.")
    actual, chances = outcomes.memberships[:, decision.positive], outcomes.probabilities[:, decision.positive]
    prices = decision.costs or Costs(1, 1)
    x, y = threshold.cost_curve(actual, chances, outcomes.weights, prices)
    kept = np.unique(np.searchsorted(x, np.linspace(0, 1, _CURVE_POINTS)))
    traces = [line(x[kept], y[kept], None, outcomes.colour)]
    if own is not None and own.positive == decision.positive and (own.threshold or outcomes.coding.is_binary):
        cost = np.average(prices.of(actual, outcomes.decisions == own.positive), weights=outcomes.weights)
        traces.append(points([own.threshold or 0.5], [cost], f"in use: {own.threshold or 0.5:.3g}", INK, {"size": 10}))
    label = as_text(output_names(outcomes.coding)[decision.positive], 20)
    axes = {
        "xaxis": axis(f"Threshold for {label}", **_SHARES),
        "yaxis": axis(f"Cost a row (miss {prices.miss:g}, false alarm {prices.false_alarm:g})", rangemode="tozero"),
    }
    return figure("Cost against threshold", traces, 420, **axes)
