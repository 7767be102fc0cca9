"""The parts of a network's `partial_fit`: each chunk's classes, a growing encoder, and a check on ranges."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.target import TargetCoding, classification_coding, target_array
from foldwise.data.preprocessing.training_data import EarlierChunks, TrainingData
from foldwise.data.table.frames import column_names
from foldwise.errors import InputError
from foldwise.models.member import Member
from foldwise.models.mlp.batch_loader import WeightedRows
from foldwise.models.mlp.predictor import NetworkPredictor
from foldwise.models.mlp.warm_start import WarmStart
from foldwise.models.novelty.profile import format_value
from foldwise.models.running_stats import RunningStats

# A later value is an outlier if it lies outside the first chunk's range by more than this fraction of its width.
_RANGE_MARGIN = 0.5
_MAX_OUTLIER_FRACTION = 0.1
_ALWAYS_ALLOWED_OUTLIERS = 20


def chunk_coding(y: Any, classes: Any, earlier: TargetCoding | None) -> TargetCoding:
    """The target coding for a classifier's chunk. Labels need `classes` at first, since a chunk may lack some."""
    values = target_array(y)
    has_several_columns = values.size != len(values)
    if has_several_columns:
        return earlier or classification_coding(y)
    if classes is None:
        if earlier is None:
            raise InputError("classes must be passed on the first call to partial_fit: every label that y may hold.")
        return earlier
    given = classification_coding(np.repeat(target_array(classes), 2))
    if earlier is not None and given.classes.tolist() != earlier.classes.tolist():
        raise InputError(f"classes is {given.classes.tolist()}, but was {earlier.classes.tolist()} on the first call.")
    return earlier or replace(given, names=column_names(y))


def append_history(member: Member, earlier: NetworkPredictor) -> Member:
    """Put the earlier epochs' history before the member's own. Each call of `partial_fit` counts as an epoch."""
    latest = member.predictor
    assert isinstance(latest, NetworkPredictor)
    history = {name: np.append(earlier.history[name][: earlier.epochs], new) for name, new in latest.history.items()}
    return replace(member, predictor=replace(latest, epochs=earlier.epochs + 1, history=history))


def grow_warm_start(warm_start: WarmStart, sample: WeightedRows, before: RunningStats) -> WarmStart:
    """Add inputs for the sample's new levels and newly missing values, and scale the columns that now first vary."""
    dataset = sample.dataset
    chunk = TrainingData(
        dataset.schema, dataset.features, sample.rows, dataset.weights, targets=dataset.targets, coding=dataset.coding
    )
    encoder, new_positions = warm_start.encoder.grow(chunk, EarlierChunks(before.schema, before.extremes))
    return warm_start.widened(encoder, new_positions)


@dataclass(frozen=True, eq=False)
class RangeMonitor:
    """Counts the values that lie far outside the ranges on which the scaling was fitted.

    Ranges are two rows, of minima and maxima. Where inputs and targets are side by side, the inputs come first.
    """

    target_ranges: Floats
    input_ranges: Floats | None = None
    """`None` until the second chunk, while they are the ranges of all the rows so far."""
    outlier_counts: Array | int = 0
    """For each numeric input, and then each regression target."""

    @classmethod
    def of(cls, sample: WeightedRows) -> "RangeMonitor":
        return cls(_target_ranges(sample))

    def after(
        self, sample: WeightedRows, before: RunningStats, chunk: RunningStats, total: RunningStats
    ) -> "RangeMonitor":
        """Count a chunk's outliers, and raise `InputError` if a column now has too many.

        The statistics are those of the earlier rows, of the chunk's rows (`sample`) and of both together.
        """
        input_ranges = before.extremes if self.input_ranges is None else self.input_ranges
        # A column that has been constant gets its scale from this chunk.
        input_ranges = np.where(input_ranges[0] < input_ranges[1], input_ranges, total.extremes)
        ranges = np.hstack([input_ranges, self.target_ranges])
        counts = self.outlier_counts + _count_outliers(sample, chunk, ranges)
        too_many = np.flatnonzero(counts > max(_ALWAYS_ALLOWED_OUTLIERS, _MAX_OUTLIER_FRACTION * total.rows))
        if too_many.size:
            column = too_many[0]
            raise _out_of_range_error(column, ranges[:, column], counts[column], total)
        return RangeMonitor(self.target_ranges, input_ranges, counts)


def _target_ranges(sample: WeightedRows) -> Floats:
    """Class labels are not scaled, so for them it has no columns."""
    if sample.dataset.coding.is_classification:
        return np.empty((2, 0))
    targets = sample.dataset.targets[sample.rows]
    return np.stack([targets.min(axis=0), targets.max(axis=0)])


def _count_outliers(sample: WeightedRows, chunk: RunningStats, ranges: Floats) -> Array:
    margins = _RANGE_MARGIN * (ranges[1] - ranges[0])
    lower = ranges[0] - margins
    upper = ranges[1] + margins
    minima, maxima = np.hstack([chunk.extremes, _target_ranges(sample)])
    numbers = sample.dataset.features.numbers
    n_inputs = numbers.shape[1]
    counts = np.zeros(len(lower), int)
    for column in np.flatnonzero((minima < lower) | (maxima > upper)):
        if column < n_inputs:
            values = numbers[sample.rows, column]
        else:
            values = sample.dataset.targets[sample.rows, column - n_inputs]
        counts[column] = np.count_nonzero((values < lower[column]) | (values > upper[column]))
    return counts


def _out_of_range_error(column: int, first_range: Floats, n_outliers: int, total: RunningStats) -> InputError:
    inputs = total.schema.numbers
    if column < len(inputs):
        name = f'Column "{inputs[column].name}"'
        minimum, maximum = (format_value(inputs[column], value) for value in first_range)
    else:
        name = "The target"
        minimum, maximum = (f"{value:.7g}" for value in first_range)
    return InputError(
        f"{name} was scaled to the first chunk's range, {minimum} to {maximum}, but {n_outliers:,} of the "
        f"{total.rows:,} rows so far lie far outside it. Shuffle the rows, or make the first chunk a random "
        "sample of them all."
    )
