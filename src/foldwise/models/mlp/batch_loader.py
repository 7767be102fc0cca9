"""Training and validation rows, encoded as the training kernel reads them."""

from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.kernels.mlp.state import ExampleWindow
from foldwise.losses.definitions import Loss

# A table whose encoding would be larger than this is encoded a window at a time, in every epoch.
_MAX_PRELOADED_BYTES = 48 * 2**20
_WINDOW_BYTES = 4 * 2**20


@dataclass(frozen=True)
class WeightedRows:
    """A subset of a dataset's rows, with sample weights."""

    dataset: Dataset
    rows: Rows
    weights: Floats
    """One for each row of `dataset`, not just for `rows`."""


@dataclass(frozen=True, eq=False)
class TargetScaler:
    """Standardises the targets if the loss allows it, and is otherwise the identity."""

    loss: Loss
    offsets: Floats
    scales: Floats

    @classmethod
    def fit(cls, train: WeightedRows, encoder_config: EncoderConfig) -> "TargetScaler":
        """Where the inputs are not scaled, neither are the targets."""
        coding = train.dataset.coding
        if not coding.loss.is_affine_equivariant or encoder_config.scaling == "none":
            return cls(coding.loss, np.zeros(coding.n_outputs), np.ones(coding.n_outputs))
        targets = train.dataset.targets[train.rows]
        weights = train.weights[train.rows]
        means = np.average(targets, axis=0, weights=weights)
        stds = np.sqrt(np.average(np.square(targets - means), axis=0, weights=weights))
        return cls(coding.loss, means, np.where(stds > 0, stds, 1))

    def transform(self, targets: Floats) -> Floats:
        return (targets - self.offsets) / self.scales if self.loss.is_affine_equivariant else targets

    def loss_factor(self) -> float:
        """The factor that converts the loss on one scaled target to that target's own units.

        The kernel sums several targets' losses together, and no one factor converts that sum, so it stays as it is.
        """
        if not self.loss.is_affine_equivariant or len(self.scales) > 1:
            return 1.0
        # An error of 1 in the scaled target is an error of `scales` in the original one.
        zeros = np.zeros((1, 1))
        return float(self.loss.row_losses(zeros, zeros + self.scales)[0] / self.loss.row_losses(zeros, zeros + 1)[0])


class BatchLoader:
    """Encodes a small table once, and a large one a window of rows at a time.

    `row_order` is the rows of `data` in the current epoch's order. The kernel shuffles it in place.
    """

    def __init__(
        self, data: WeightedRows, row_order: Rows, encoder: Encoder, target_scaler: TargetScaler, batch_size: int
    ) -> None:
        self._data = data
        self._row_order = row_order
        self._encoder = encoder
        self._target_scaler = target_scaler
        self._mean_weight = data.weights[row_order].mean()

        features = data.dataset.features
        row_bytes = encoder.bytes_per_row(features)
        self._window_rows = max(1, _WINDOW_BYTES // max(1, row_bytes))
        if self._window_rows > batch_size:
            self._window_rows -= self._window_rows % batch_size
        self.is_preloaded = row_bytes * len(features) <= _MAX_PRELOADED_BYTES
        self._preloaded = self._encode(slice(None), row_order, 0) if self.is_preloaded else None

    def window_at(self, position: int) -> ExampleWindow:
        """The encoded window that holds the row at this position of the epoch."""
        if self._preloaded is not None:
            return self._preloaded
        start = position - position % self._window_rows
        rows = self._row_order[start : start + self._window_rows]
        return self._encode(rows, np.arange(len(rows)), start)

    def _encode(self, dataset_rows: Rows | slice, order: Rows, start: int) -> ExampleWindow:
        """Encode `dataset_rows`. The kernel will read the encoded rows in `order`, from position `start` on."""
        dataset = self._data.dataset
        weights = self._data.weights[dataset_rows] / self._mean_weight
        with np.errstate(over="ignore"):  # A target too large for float32 is reported later, as divergence.
            targets = self._target_scaler.transform(dataset.targets[dataset_rows]).astype(np.float32)
            weights = weights.astype(np.float32)
        design = self._encoder.transform(dataset.features, dataset_rows)
        return ExampleWindow(design, targets, weights, order, start)
