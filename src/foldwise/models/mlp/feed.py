"""The rows that a network trains or is watched on, encoded as the kernel reads them."""

from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.encoder import Encoder, EncoderConfig
from foldwise.kernels.mlp.state import Examples

# A table whose encoding would be larger than this is encoded a window at a time, in every epoch.
_WHOLE_BYTES, _WINDOW_BYTES = 48 * 2**20, 4 * 2**20


@dataclass(frozen=True)
class Sample:
    """Rows of a dataset, with a weight for each row of that dataset."""

    dataset: Dataset
    rows: Rows
    weights: Floats


@dataclass(frozen=True, eq=False)
class TargetScaling:
    offsets: Floats
    scales: Floats

    @classmethod
    def of(cls, sample: Sample, recipe: EncoderConfig) -> "TargetScaling":
        """Quantities are standardised, unless the inputs are left as they are too."""
        coding = sample.dataset.coding
        if coding.is_classification or recipe.scaling == "none":
            return cls(np.zeros(coding.outputs), np.ones(coding.outputs))
        targets, weights = sample.dataset.targets[sample.rows], sample.weights[sample.rows]
        means = np.average(targets, axis=0, weights=weights)
        spreads = np.sqrt(np.average(np.square(targets - means), axis=0, weights=weights))
        return cls(means, np.where(spreads > 0, spreads, 1))


class Feed:
    """`order` is the sample's rows as the present epoch visits them. The kernel shuffles it in place."""

    def __init__(self, sample: Sample, order: Rows, encoder: Encoder, scaling: TargetScaling, batch: int) -> None:
        self._sample, self._order, self._encoder, self._scaling = sample, order, encoder, scaling
        self._mean_weight = sample.weights[order].mean()
        features = sample.dataset.features
        row_bytes = encoder.bytes_a_row(features)
        self.is_whole = row_bytes * len(features) <= _WHOLE_BYTES
        self._window = max(1, _WINDOW_BYTES // max(1, row_bytes))
        if self._window > batch:
            self._window -= self._window % batch
        self._whole = self._encoded(slice(None), order, 0) if self.is_whole else None

    def examples(self, position: int) -> Examples:
        """The epoch's rows from `position` on, as far as they are held at once."""
        if self._whole is not None:
            return self._whole
        first = position - position % self._window
        rows = self._order[first : first + self._window]
        return self._encoded(rows, np.arange(len(rows)), first)

    def _encoded(self, chosen: Rows | slice, rows: Rows, first: int) -> Examples:
        dataset = self._sample.dataset
        targets, weights = dataset.targets[chosen], self._sample.weights[chosen] / self._mean_weight
        if not dataset.coding.is_classification:
            targets = (targets - self._scaling.offsets) / self._scaling.scales
        with np.errstate(over="ignore"):  # A target too large for float32 shows as a diverging fit.
            narrowed = targets.astype(np.float32), weights.astype(np.float32)
        return Examples(self._encoder.transform(dataset.features, chosen), *narrowed, rows, first)
