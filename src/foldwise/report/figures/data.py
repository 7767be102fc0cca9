"""Figures of the rows themselves: by class, and by their role in each fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.holdout import Fold
from foldwise.diagnostics.fitted_curve import NumericColumns
from foldwise.diagnostics.scored_rows import sample_rows
from foldwise.report.figures.theme import (
    N_CLASS_COLOURS,
    ROLE_COLOURS,
    Spec,
    axis,
    category_y_axis,
    class_colour,
    class_marker,
    column_axis,
    escape_label,
    figure,
    with_opacity,
)
from foldwise.report.figures.traces import discrete_heatmap, points

AXIS_MARGIN = 0.05
"""How far a class scatter's axes reach past the points, as a fraction of their range."""

# When the colours run out and repeat, the regions that share one differ in opacity.
_REGION_OPACITIES = (0.2, 0.45, 0.08)
_MAX_FOLDS = 30
_MAX_FOLD_ROWS = 500


@dataclass(frozen=True, eq=False)
class DecisionRegions:
    x: Floats
    y: Floats
    labels: Array
    """The predicted label at each grid point, as `y` × `x`."""


def class_scatter(
    inputs: NumericColumns, class_indices: Array, classes: Array, regions: DecisionRegions | None
) -> Spec:
    """Points by class over two inputs, on top of a model's decision regions if there are any."""
    sample = sample_rows(len(class_indices))
    scatters = []
    for index, label in enumerate(classes):
        x, y = inputs.values[sample[class_indices[sample] == index]].T
        scatters.append(points(x, y, escape_label(label, 24), class_colour(index), class_marker(index) | {"size": 5}))
    layout: Spec = {"legend": {"itemsizing": "constant"}}
    for column, (key, default) in enumerate([("xaxis", "first input"), ("yaxis", "second input")]):
        settings = {"range": inputs.limits(column, AXIS_MARGIN), "showgrid": regions is None}
        layout[key] = column_axis(inputs.names, column, default) | settings
    if len(classes) > N_CLASS_COLOURS:
        # So many classes are hard to find in a legend, so each is also labelled where it lies.
        layout["legend"] |= {"orientation": "v", "x": 1.01, "y": 1, "yanchor": "top"}
        layout["annotations"] = [_label_at_median(scatter) for scatter in scatters if len(scatter["x"])]
    if regions is None:
        return figure("Points by class", scatters, height=540, **layout)
    return figure("Decision regions", [_regions_heatmap(regions, classes), *scatters], height=540, **layout)


def _label_at_median(scatter: Spec) -> Spec:
    x = np.median(np.nan_to_num(scatter["x"]))
    y = np.median(np.nan_to_num(scatter["y"]))
    return {"text": scatter["name"], "x": x, "y": y, "yshift": 15, "showarrow": False}


def _regions_heatmap(regions: DecisionRegions, classes: Array) -> Spec:
    predicted, inverse = np.unique(regions.labels.ravel(), return_inverse=True)
    # A class that only the model knows gets a colour after those of the points.
    all_classes = list(dict.fromkeys([*classes.tolist(), *predicted.tolist()]))
    class_indices = np.array([all_classes.index(label) for label in predicted.tolist()])[inverse]
    colours = [_region_colour(index) for index in range(len(all_classes))]
    return discrete_heatmap(class_indices.reshape(regions.labels.shape), colours) | {"x": regions.x, "y": regions.y}


def _region_colour(class_index: int) -> str:
    palette_cycle = class_index // N_CLASS_COLOURS
    return with_opacity(class_colour(class_index), _REGION_OPACITIES[palette_cycle % len(_REGION_OPACITIES)])


def fold_roles(folds: Sequence[Fold], n_rows: int, test_rows: Rows | None) -> Spec:
    """A stripe for each fold, coloured by each row's role. `test_rows` is set if the one fold is a `Split`'s."""
    rows = sample_rows(n_rows, _MAX_FOLD_ROWS)
    shown = folds[:_MAX_FOLDS]
    roles = np.array([_role_codes(rows, fold, test_rows) for fold in shown])
    traces = [discrete_heatmap(roles, ["white", *ROLE_COLOURS.values()]) | {"ygap": 6}]
    for code, (role, colour) in enumerate(ROLE_COLOURS.items(), 1):
        if (roles == code).any():  # A heat map has no legend, so an empty scatter supplies the entry.
            traces.append(points([None], [None], role, colour, {"symbol": "square", "size": 12, "opacity": 1}))
    title = "Each row's part"
    if len(shown) < len(folds):
        title += f", in the first {len(shown)} of {len(folds)} folds"
    x_title = "Row" if len(rows) == n_rows else f"A sample of {len(rows)} rows, in the table's order"
    x_axis = axis(x_title, showgrid=False, range=[-0.5, len(rows) - 0.5])
    names = [f"fold {index + 1}" for index in range(len(shown))] if test_rows is None else ["split"]
    return figure(title, traces, height=150 + 32 * len(shown), xaxis=x_axis, yaxis=category_y_axis(names))


def _role_codes(rows: Rows, fold: Fold, test_rows: Rows | None) -> Array:
    """1 for training, 2 for validation, 3 for test, and 0 for a row that the fold does not use."""
    parts = [fold.train, fold.test, rows[:0] if test_rows is None else test_rows]
    return np.select([np.isin(rows, part) for part in parts], [1, 2, 3])
