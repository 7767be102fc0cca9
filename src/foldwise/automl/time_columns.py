"""Finding the inputs that move with time, whose later values will lie outside the training range."""

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.preprocessing.training_data import subsample_rows
from foldwise.models.forecasting.treatment import TimeColumns
from foldwise.resampling.plan import CVPlan

MAX_FOLDS = 8
"""Only this many of the latest folds are consulted about time."""

_MAX_ROWS = 100_000
# A column that changes less often than time does is the clock only if it has this many values.
_MIN_CLOCK_VALUES = 8
# A column drifts if this fraction of the held-out rows lie outside the training range, beyond twice what chance gives.
_MIN_OUTSIDE = 0.03


def find_time_columns(plan: CVPlan) -> TimeColumns:
    """The clock is the rising column that follows time most closely. No target is read."""
    dataset = plan.dataset
    assert dataset.times is not None
    rows = subsample_rows(np.argsort(dataset.times, kind="stable"), _MAX_ROWS)
    first_rows = np.flatnonzero(np.diff(dataset.times[rows], prepend=-1))
    clocks = {}
    counters = []
    drifting = []
    for position, column in enumerate(dataset.schema.numbers):
        values = dataset.features.numbers[:, position]
        lows = np.minimum.reduceat(values[rows], first_rows)
        highs = np.maximum.reduceat(values[rows], first_rows)
        never_falls = (lows[1:] >= highs[:-1]).all()
        if never_falls or (highs[1:] <= lows[:-1]).all():
            counters.append(column.name)
            n_values = len(np.unique(lows))
            if never_falls and n_values >= min(_MIN_CLOCK_VALUES, len(first_rows)):
                clocks[column.name] = ((lows == highs).all(), n_values, column.kind == "date", -_roughness(lows))
        elif _drifts(values, plan):
            drifting.append(column.name)
    clock = max(clocks, key=clocks.__getitem__, default=None)
    return TimeColumns(clock, tuple(name for name in counters if name != clock), tuple(drifting))


def _roughness(values: Floats) -> float:
    """How uneven its steps are. A clock's are more even than a running total's."""
    steps = np.diff(values)
    return float(np.std(steps / (steps.mean() or 1)))


def _drifts(values: Floats, plan: CVPlan) -> bool:
    excess = []
    for train, test in plan.folds[-MAX_FOLDS:]:
        is_outside = (values[test] < np.fmin.reduce(values[train])) | (values[test] > np.fmax.reduce(values[train]))
        excess.append(is_outside.mean() - 4 / len(train))
    return bool(np.mean(excess) > _MIN_OUTSIDE)
