"""A fold's standardised rows, and the directions in which they vary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset import Dataset
from foldwise.data.encoder import Encoder
from foldwise.errors import FitError
from foldwise.kernels.linear import add_pair_outputs, measure_scales, standardise, weigh_rows
from foldwise.kernels.propagation import Design
from foldwise.models.linear.basis import Basis, blocks
from foldwise.models.linear.gram import Gram
from foldwise.models.linear.sample import counted_rows, read_rows

# Past this many columns and rows, finding the principal axes costs more than the steps that it saves.
_MOST_AXES = 1024
# An axis with less than this share of the largest sum of squares is rounding, and the columns are dependent.
_LEAST_SHARE = 1e-12


@dataclass(frozen=True, eq=False)
class Axes:
    """Coordinates in which the columns are centred and uncorrelated, or only centred if `vectors` is `None`."""

    means: Floats
    vectors: Floats | None
    squares: Floats
    """The weighted sum of squares along the constant and then along each axis. It is 0 where nothing varies."""

    @cached_property
    def idle(self) -> Floats:
        """Columns × directions: the changes of the weights that change no row's logit."""
        positions = np.flatnonzero(self.squares == 0)
        return self.to_weights((np.arange(len(self.squares))[:, None] == positions).astype(np.float64))

    def from_gradient(self, gradient: Floats) -> Floats:
        rest = gradient[1:] - self.means[:, None] * gradient[0]
        return np.concatenate([gradient[:1], rest if self.vectors is None else self.vectors.T @ rest])

    def to_weights(self, coordinates: Floats) -> Floats:
        rest = coordinates[1:] if self.vectors is None else self.vectors @ coordinates[1:]
        return np.concatenate([coordinates[:1] - self.means @ rest, rest])


@dataclass(frozen=True, eq=False)
class Inputs:
    """The columns are the constant, the design's indicators and then its standardised dense values."""

    design: Design
    indicators: int
    weights: Floats
    needs_axes: bool
    rotation: Floats | None = None
    """Where wide rows were replaced by their coordinates: from those coordinates' weights to the basis's."""

    @classmethod
    def of(
        cls, dataset: Dataset, rows: Rows, encoder: Encoder, weights: Floats, needs_axes: bool
    ) -> tuple["Inputs", Basis]:
        """The standardised rows that have `weights`, and the basis that standardises others in the same way."""
        design, scales = read_rows(encoder, dataset, rows), np.zeros(encoder.dense_width)
        is_shared = np.may_share_memory(design.dense, dataset.features.numbers)
        dense = np.empty_like(design.dense) if is_shared else design.dense
        if not measure_scales(design.dense, dataset.weights[rows], encoder.centres, scales):
            raise FitError("The squares of these values are out of range. Rescale the columns by powers of ten.")
        if len(counted := counted_rows(rows, weights)) < len(rows):
            design, dense = read_rows(encoder, dataset, counted), dense[: len(counted)]
        standardise(design.dense, encoder.centres, scales, dense)
        inputs = cls(design._replace(dense=dense), encoder.sparse_width, weights[counted], needs_axes)
        basis = Basis(encoder.centres[None], scales, encoder.sparse_width)
        is_wide = len(counted) < inputs.width - 1 and len(counted) <= _MOST_AXES
        return inputs._in_row_space(basis) if is_wide else inputs, basis

    def _in_row_space(self, basis: Basis) -> "Inputs":
        """The optimum is a combination of the rows, so their coordinates serve as well as all the columns."""
        with_constant = np.column_stack([np.ones(len(self.weights)), self.design.dense])
        table, roots = basis.with_indicators(self.design, with_constant)[:, 1:], np.sqrt(self.weights)[:, None]
        means = self.weights @ table / self.total
        table = (table - means) * roots
        squares, vectors = np.linalg.eigh(table @ table.T)
        kept = squares > _LEAST_SHARE * squares[-1]
        vectors, lengths = vectors[:, kept], np.sqrt(squares[kept])
        rotation = np.zeros((self.width, 1 + len(lengths)))
        rotation[0, 0], rotation[1:, 1:] = 1, table.T @ (vectors / lengths)
        rotation[0, 1:] = -means @ rotation[1:, 1:]
        dense, design = np.ascontiguousarray(vectors * lengths / roots), self.design
        design = Design(dense, np.zeros_like(design.starts), design.indices[:0], design.values[:0])
        return Inputs(design, 0, self.weights, self.needs_axes, rotation)

    @property
    def width(self) -> int:
        return int(1 + self.indicators + self.design.dense.shape[1])

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    def logits(self, weights: Floats) -> Floats:
        logits: Floats = self.design.dense @ weights[1 + self.indicators :] + weights[0]
        if self.indicators:
            add_pair_outputs(self.design, np.ascontiguousarray(weights), logits)
        return logits

    def gram(self, rows: Rows, weights: Floats) -> Floats:
        """The products of the columns over `rows`, which have these weights."""
        dense_width = self.width - self.indicators
        gram, roots = Gram(dense_width, self.indicators), np.sqrt(weights)
        for block in blocks(len(rows), dense_width, least=512):
            dense = np.empty((len(roots[block]), dense_width))
            weigh_rows(self.design.dense, rows[block], roots[block], dense)
            gram.add(dense, self.design, rows[block])
        return gram.matrix()

    @cached_property
    def axes(self) -> Axes:
        total = self.total
        if self.rotation is not None or (self.width > _MOST_AXES and not self.needs_axes):
            return self._plain_axes(total)
        gram = self.gram(np.arange(len(self.weights)), self.weights)
        means = gram[0, 1:] / total
        squares, vectors = np.linalg.eigh(gram[1:, 1:] - total * np.outer(means, means))
        squares[squares <= _LEAST_SHARE * max(total, squares.max(initial=0))] = 0
        return Axes(means, vectors, np.append(total, squares))

    def _plain_axes(self, total: float) -> Axes:
        design = self.design
        weighted = np.repeat(self.weights, np.diff(design.starts)) * design.values
        sums, squares = (np.bincount(design.indices, v, self.indicators) for v in (weighted, weighted * design.values))
        of_dense = np.einsum("r,rc,rc->c", self.weights, design.dense, design.dense)
        means = np.concatenate([sums / total, np.zeros(len(of_dense))])
        return Axes(means, None, np.concatenate([[total], np.maximum(squares - sums**2 / total, 0), of_dense]))
