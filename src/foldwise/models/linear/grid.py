"""A search's grid points as a grid of degrees × alphas, and the events that report their fits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.models.jobs import Event, Failed, Predicted, TrainingLoss
from foldwise.models.linear.basis import Basis
from foldwise.models.linear.chunking import cache_blocks
from foldwise.models.linear.design_matrix import encode_rows


class GridPoint(NamedTuple):
    degree: int
    alpha: float


@dataclass(frozen=True, eq=False)
class Grid:
    """Grid points sorted by degree and then by alpha. They may repeat, and need not fill the grid."""

    grid_indices: tuple[int, ...]
    """Each point's index in the request."""
    points: tuple[GridPoint, ...]

    @classmethod
    def of(cls, points: dict[int, GridPoint]) -> "Grid":
        """`points` is keyed by index in the request."""
        grid_indices = tuple(sorted(points, key=points.__getitem__))
        return cls(grid_indices, tuple(points[grid_index] for grid_index in grid_indices))

    def __bool__(self) -> bool:
        return bool(self.grid_indices)

    @cached_property
    def min_alphas(self) -> dict[int, float]:
        """The smallest alpha of each degree, in order of degree."""
        min_alphas: dict[int, float] = {}
        for degree, alpha in self.points:
            min_alphas.setdefault(degree, alpha)
        return min_alphas

    @property
    def degrees(self) -> list[int]:
        return list(self.min_alphas)

    @property
    def unpenalised_degrees(self) -> list[int]:
        return [degree for degree, alpha in self.min_alphas.items() if alpha == 0]

    @cached_property
    def alphas(self) -> Floats:
        """The distinct alphas, ascending."""
        return np.array(sorted({point.alpha for point in self.points}))

    @cached_property
    def _flat_indices(self) -> Array | slice:
        """Each grid point's index in the flattened grid. A full grid gets a slice, which avoids a copy."""
        degrees, alphas = np.array(self.points).T
        rows = np.searchsorted(self.degrees, degrees)
        columns = np.searchsorted(self.alphas, alphas)
        indices = np.asarray(rows * len(self.alphas) + columns)
        is_full = np.array_equal(indices, range(len(self.degrees) * len(self.alphas)))
        return slice(None) if is_full else indices

    def by_grid_point(self, values: Floats) -> Floats:
        """From … × degrees × alphas × outputs to … × grid points × outputs."""
        flattened = values.reshape(*values.shape[:-3], -1, values.shape[-1])
        return flattened[..., self._flat_indices, :]

    def partition(self, predicate: Callable[[GridPoint], bool]) -> tuple["Grid", "Grid"]:
        """The grid points that satisfy `predicate`, and the others."""
        matching = {}
        others = {}
        for grid_index, point in zip(self.grid_indices, self.points, strict=True):
            if predicate(point):
                matching[grid_index] = point
            else:
                others[grid_index] = point
        return Grid.of(matching), Grid.of(others)

    def split_off(self, degree: int, alpha: float | None = None) -> tuple["Grid", "Grid"]:
        """The grid points of this degree, and of this alpha if one is given, and the others."""
        return self.partition(lambda point: point.degree == degree and alpha in (point.alpha, None))

    def at(self, degree: int, alpha: float | None = None) -> "Grid":
        return self.split_off(degree, alpha)[0]

    def with_alphas(self, alphas: Floats) -> "Grid":
        wanted = set(alphas.tolist())
        return self.partition(lambda point: point.alpha in wanted)[0]


@dataclass(frozen=True, eq=False)
class GridFit:
    """Several grid points fitted to one fold."""

    encoder: Encoder
    basis: Basis
    grid_indices: Sequence[int]
    weights: Floats
    """Columns × grid points × outputs."""
    training_losses: Floats | None = None
    """Each grid point's mean loss on the training rows, if the solver gives it for free."""

    def events(self, dataset: Dataset, fold_index: int, fold: Fold, training: str) -> Iterator[Event]:
        """The held-out predictions, and what `FitRequest.training` asks for."""
        yield from self.prediction_events(dataset, fold_index, fold.test, held_out=True)
        yield from self.training_events(dataset, fold_index, fold.train, training)

    def training_events(self, dataset: Dataset, fold_index: int, rows: Rows, training: str) -> Iterator[Event]:
        if training == "loss" and self.training_losses is not None:
            yield TrainingLoss(self.grid_indices, fold_index, self.training_losses)
        elif training != "none":
            yield from self.prediction_events(dataset, fold_index, rows, held_out=False)

    def prediction_events(self, dataset: Dataset, fold_index: int, rows: Rows, held_out: bool) -> Iterator[Predicted]:
        for block in cache_blocks(len(rows), max(self.weights[0].size, self.encoder.dense_width)):
            yield Predicted(self.grid_indices, fold_index, rows[block], self.outputs(dataset, rows[block]), held_out)

    def outputs(self, dataset: Dataset, rows: Rows) -> Floats:
        """Rows × grid points × outputs."""
        weights = np.ascontiguousarray(self.weights).reshape(len(self.weights), -1)
        outputs = self.basis.outputs(encode_rows(self.encoder, dataset, rows), weights)
        return outputs.reshape(len(rows), *self.weights.shape[1:])


@dataclass(frozen=True)
class FailingJob:
    """Reports grid points that are known to fail before any work is done."""

    grid_indices: tuple[int, ...]
    error: Exception

    def run(self, dataset: Dataset) -> Iterator[Event]:
        yield Failed(self.grid_indices, self.error)
