"""The rows themselves: by class, and by the part that they play."""

from typing import Any

import numpy as np
from sklearn.utils.validation import _num_samples

from foldwise.arguments import seed_from
from foldwise.arrays import Array
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding, classification_coding, regression_coding
from foldwise.data.dataset.task import guess_task
from foldwise.errors import InputError
from foldwise.report.figures.plane import Curve, Quantities, require_same_rows, x_and_y
from foldwise.report.figures.theme import (
    DISTINCT_COLOURS,
    ROLE_COLOURS,
    Spec,
    as_text,
    axis,
    class_colour,
    class_marker,
    faded,
    figure,
    guide,
    listing_axis,
    points,
    sample_rows,
)
from foldwise.resampling.folds import make_folds
from foldwise.resampling.splits import Split

_REGION_STEPS = 240
_MOST_FOLDS, _MOST_STRIPES = 30, 500


def classes(X: Any, y: Any, model: Any = None) -> Spec:
    """Points by class, for two inputs. With a fitted `model`, the regions in which it predicts each class."""
    require_same_rows(X, y)
    inputs, coding = Quantities.of(X, 2, "X"), classification_coding(y)
    if (numbers := coding.class_indices(coding.encode(y))) is None:
        raise InputError("This figure needs one class a row, but y gives several labels. Pass one of its columns.")
    drawn = sample_rows(len(numbers))
    traces = [] if model is None else [_regions(model, inputs, coding)]
    for number, label in enumerate(coding.classes):
        across, up = inputs.values[drawn[numbers[drawn] == number]].T
        traces.append(points(across, up, as_text(label, 24), class_colour(number), class_marker(number) | {"size": 5}))
    layout: Spec = {"xaxis": inputs.axis(0, "first input"), "yaxis": inputs.axis(1, "second input")}
    for column, name in enumerate(layout):
        layout[name] |= {"range": inputs.steps(column, 2, 0.05), "showgrid": model is None}
    layout["legend"] = {"itemsizing": "constant"}
    if len(coding.classes) > DISTINCT_COLOURS:
        layout["legend"] |= {"orientation": "v", "x": 1.01, "y": 1, "yanchor": "top"}
        layout["annotations"] = [_name_beside(trace) for trace in traces[model is not None :] if len(trace["x"])]
    return figure("Points by class" if model is None else "Decision regions", traces, 540, **layout)


def _name_beside(cloud: Spec) -> Spec:
    """Too many classes are hard to find in a legend."""
    centre = {letter: np.median(np.nan_to_num(cloud[letter])) for letter in "xy"}
    return {"text": cloud["name"], **centre, "yshift": 15, "showarrow": False}


def _regions(model: Any, inputs: Quantities, coding: TargetCoding) -> Spec:
    across, up = (inputs.steps(column, _REGION_STEPS, 0.05) for column in range(2))
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    labels, positions = np.unique(model.predict(inputs.like(grid)), return_inverse=True)
    # A class that only the model knows gets a colour after those of the points.
    known = list(dict.fromkeys([*coding.classes.tolist(), *labels.tolist()]))
    numbers = np.array([known.index(label) for label in labels.tolist()])[positions]
    # Classes that share a colour differ in its strength.
    tints = [
        faded(class_colour(number), (0.2, 0.45, 0.08)[number // DISTINCT_COLOURS % 3]) for number in range(len(known))
    ]
    return _patches(numbers.reshape(len(up), len(across)), tints) | {"x": across, "y": up}


def _patches(numbers: Array, colours: list[str]) -> Spec:
    """A heat map in which each whole number has a colour of its own."""
    scale = [[(number + end) / len(colours), colour] for number, colour in enumerate(colours) for end in (0, 1)]
    limits = {"zmin": -0.5, "zmax": len(colours) - 0.5}
    return {"type": "heatmap", "z": numbers, "colorscale": scale, "showscale": False, "hoverinfo": "skip", **limits}


def folds(
    X: Any, y: Any = None, cv: Any = 5, *, groups: Any = None, order_by: Any = None, random_state: Any = 0
) -> Spec:
    """Which rows train, validate and test, in each fold of `cv`. With classes as `y`, the folds are stratified."""
    y = np.zeros(_num_samples(X)) if (is_blank := y is None) else y
    coding = classification_coding(y) if not is_blank and guess_task(y).is_classes else regression_coding(y)
    dataset = Dataset.of(X, y, coding, groups=groups, order_by=order_by)
    every = make_folds(cv, dataset, seed_from(random_state))
    rows, shown = sample_rows(len(dataset), _MOST_STRIPES), every[:_MOST_FOLDS]
    parts: list[tuple[Any, ...]] = [(*fold, cv.test if isinstance(cv, Split) else []) for fold in shown]
    roles = np.array([np.select([np.isin(rows, part) for part in three], [1, 2, 3]) for three in parts])
    stripes = _patches(roles, ["white", *ROLE_COLOURS.values()]) | {"ygap": 6}
    keys = [
        points([None], [None], role, colour, {"symbol": "square", "size": 12, "opacity": 1})
        for number, (role, colour) in enumerate(ROLE_COLOURS.items(), 1)
        if (roles == number).any()
    ]
    title = "Each row's part" + (
        f", in the first {len(shown)} of {len(every)} folds" if len(every) > len(shown) else ""
    )
    across = "Row" if len(rows) == len(dataset) else f"A sample of {len(rows)} rows, in the table's order"
    names = ["split"] if isinstance(cv, Split) else [f"fold {number + 1}" for number in range(len(shown))]
    axes = {"xaxis": axis(across, showgrid=False, range=[-0.5, len(rows) - 0.5]), "yaxis": listing_axis(names)}
    return figure(title, [stripes, *keys], 150 + 32 * len(shown), **axes)


def split(x: Any, y: Any, parts: Split, true_curve: Curve | None = None) -> Spec:
    """The training, validation and test rows of one input, over the function `true_curve` if it is known."""
    inputs, target = x_and_y(x, y)
    traces = [*truth_line(inputs, true_curve), *points_by_role(inputs, target, parts)]
    return figure("Training, validation and test rows", traces, xaxis=inputs.axis(0, "x"), yaxis=target.axis(0, "y"))


def truth_line(inputs: Quantities, true_curve: Curve | None) -> list[Spec]:
    steps = inputs.steps(0, 200)
    return [] if true_curve is None else [guide(steps, np.ravel(true_curve(steps)), "true curve")]


def points_by_role(inputs: Quantities, target: Quantities, parts: Split) -> list[Spec]:
    traces = []
    for number, (role, given) in enumerate(zip(ROLE_COLOURS, (parts.train, parts.validation, parts.test), strict=True)):
        if len(given) and np.max(given) >= len(inputs.values):
            raise InputError(f"The split counts up to row {np.max(given)}, but x has {len(inputs.values)} rows.")
        if len(rows := np.asarray(given)[sample_rows(len(given), 1000)]):
            shape = {"symbol": class_marker(number)["symbol"]}
            traces.append(points(inputs.values[rows, 0], target.values[rows, 0], role, ROLE_COLOURS[role], shape))
    return traces
