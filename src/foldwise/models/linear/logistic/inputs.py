"""A fold's standardised rows, as the softmax reads them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtrs

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.data.preprocessing.moments import measure, unscaled
from foldwise.data.table.sparse import SparseMoments, column_moments
from foldwise.errors import FitError
from foldwise.kernels.encoding.design import Design
from foldwise.kernels.encoding.standardising import Standardised, fill_scales, weigh_rows
from foldwise.kernels.linear.products import add_pair_outputs
from foldwise.models.linear.basis import Basis, blocks
from foldwise.models.linear.gram import Gram
from foldwise.models.linear.polynomial.axes import Axes
from foldwise.models.linear.sample import SHARE_WORK, counted_rows, share_count
from foldwise.threads import map_blocks

# The most rows of a wide table whose products with each other are worth factoring.
_MOST_WIDE_ROWS = 1024
# An axis with less than this share of the largest sum of squares is rounding, and the columns are dependent.
_LEAST_SHARE = 1e-12
_OUT_OF_RANGE = "The squares of these values are out of range. Rescale the columns by powers of ten."


@dataclass(frozen=True, eq=False)
class Inputs:
    """The columns are the constant, the indicators and then the standardised numbers."""

    table: Standardised
    pairs: Design
    """The indicators of the table's rows."""
    indicators: int
    weights: Floats
    n_jobs: int | None
    peak: float
    """The largest magnitude of any standardised value."""
    rotation: Callable[[Floats], Floats] | None = None
    """Where wide rows were replaced by their coordinates: from those coordinates' weights to the basis's."""
    pair_scaling: tuple[Floats, Floats] | None = None
    """The centres and scales of a sparse matrix's columns. The free intercept makes up for those not centred."""

    @classmethod
    def of(
        cls, dataset: Dataset, rows: Rows, encoder: Encoder, weights: Floats, n_jobs: int | None
    ) -> tuple["Inputs", Basis]:
        """The standardised rows that have `weights`, and the basis that standardises others in the same way."""
        features, width = dataset.features, encoder.dense_width
        table = unscaled(features.numbers, rows)
        table.centres[:width] = encoder.centres
        if not fill_scales(table, moments := measure(table, dataset.weights, n_jobs)):
            raise FitError(_OUT_OF_RANGE)
        counted, peak = counted_rows(rows, weights), (moments.furthest * table.scales).max(initial=0)
        pairs = encoder.pairs(features, counted, np.float64)
        inputs = cls(table._replace(rows=counted), pairs, encoder.sparse_width, weights[counted], n_jobs, peak)
        basis = Basis(encoder.centres[None], table.scales[:width].copy(), encoder.sparse_width)
        if features.sparse is not None:
            return inputs._with_pairs_scaled(column_moments(features.sparse[rows], dataset.weights[rows])), basis
        is_wide = len(counted) < inputs.width - 1 and len(counted) <= _MOST_WIDE_ROWS
        return inputs._in_row_space(basis) if is_wide else inputs, basis

    def _with_pairs_scaled(self, moments: SparseMoments) -> "Inputs":
        if not np.isfinite(moments.spreads).all():
            raise FitError(_OUT_OF_RANGE)
        pairs, scales = self.pairs, 1 / np.where(moments.spreads > 0, moments.spreads, np.inf)
        values = (pairs.values - moments.centres[pairs.indices]) * scales[pairs.indices]
        scaling = moments.centres, scales
        return replace(self, pairs=pairs._replace(values=values), peak=_peak(values), pair_scaling=scaling)

    def for_basis(self, weights: Floats) -> Floats:
        """The basis's weights that give the same logits as these. The last two axes are columns × anything."""
        if self.pair_scaling is not None:
            centres, scales = self.pair_scaling
            slopes = weights[..., 1:, :] * scales[:, None]
            return np.concatenate([weights[..., :1, :] - centres[None] @ slopes, slopes], axis=-2)
        return weights if self.rotation is None else self.rotation(weights)

    def _in_row_space(self, basis: Basis) -> "Inputs":
        """The optimum is a combination of the rows, so their coordinates serve as well as all the columns."""
        count, roots = len(self.weights), np.sqrt(self.weights)[:, None]
        table = basis.with_indicators(self.pairs, self._weighted(np.arange(count), np.ones(count)))[:, 1:]
        means = self.weights @ table / self.total
        table -= means
        table *= roots
        products = table @ table.T
        factor, order, rank, _ = dpstrf(products, _LEAST_SHARE * products.diagonal().max(), lower=True)
        factor, order = np.tril(factor[:, :rank]), order - 1

        def rotate(weights: Floats) -> Floats:
            mixture = np.zeros((len(table), weights.shape[1]))
            mixture[order[:rank]] = dtrtrs(factor[:rank], weights[1:], lower=True, trans=1)[0] if rank else 0
            slopes = table.T @ mixture
            return np.concatenate([weights[:1] - means @ slopes, slopes])

        dense = np.ascontiguousarray(factor[np.argsort(order)] / roots)
        pairs = Design(dense[:0], np.zeros(count + 1, np.int64), self.pairs.indices[:0], self.pairs.values[:0])
        coordinates = unscaled(dense, np.arange(count))
        coordinates.scales[:rank] = 1
        return Inputs(coordinates, pairs, 0, self.weights, self.n_jobs, _peak(dense), rotate)

    @property
    def numbers(self) -> int:
        return int(self.table.numbers.shape[1])

    @property
    def width(self) -> int:
        return 1 + self.indicators + self.numbers

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    def _weighted(self, positions: Rows, roots: Floats) -> Floats:
        """The constant and the numbers of these rows, times their roots."""
        dense = np.empty((len(positions), 1 + self.numbers))
        weigh_rows(self.table, positions, roots, dense)
        return dense

    def logits(self, weights: Floats, step: int = 1) -> Floats:
        """Those of every `step`th row."""
        positions = np.arange(0, len(self.weights), step)
        logits, ones = np.empty((len(positions), weights.shape[1])), np.ones(len(positions))
        of_dense = np.concatenate([weights[:1], weights[1 + self.indicators :]])
        for block in blocks(len(positions), len(of_dense)):
            np.matmul(self._weighted(positions[block], ones[block]), of_dense, out=logits[block])
        if self.indicators:
            add_pair_outputs(self.pairs, step, np.ascontiguousarray(weights), logits)
        return logits

    @property
    def has_outliers(self) -> bool:
        """Whether one row holds more than a hundredth of some column's variance."""
        return bool(100 * self.peak**2 > len(self.weights))

    def gram_work(self, rows: float) -> float:
        """About what the Gram matrix of so many rows costs, in multiplications."""
        dense, pairs = self.numbers, len(self.pairs.indices) / len(self.weights)
        return float(rows * ((dense + 60) * dense / 2 + pairs * (2 * dense + 16 * pairs) + 200) + 50 * self.width**2)

    def gram(self, rows: Rows, weights: Floats) -> Floats:
        """The products of the columns over `rows`, which have these weights."""
        dense_width, roots = self.width - self.indicators, np.sqrt(weights)
        shares = min(share_count(self.gram_work(len(rows)), max(SHARE_WORK, 500 * self.width**2)), 8)

        def of_share(share: int) -> Floats:
            span = slice(len(rows) * share // shares, len(rows) * (share + 1) // shares)
            gram, own_rows, own_roots = Gram(dense_width, self.indicators), rows[span], roots[span]
            for block in blocks(len(own_rows), dense_width, least=384):
                gram.add(self._weighted(own_rows[block], own_roots[block]), self.pairs, own_rows[block])
            return gram.matrix()

        return reduce(np.add, map_blocks(of_share, range(shares), self.n_jobs))

    @cached_property
    def axes(self) -> Axes:
        """The principal axes."""
        total, gram = self.total, self.gram(np.arange(len(self.weights)), self.weights)
        means = gram[0, 1:] / total
        squares, vectors = np.linalg.eigh(gram[1:, 1:] - total * np.outer(means, means))
        squares[squares <= _LEAST_SHARE * max(total, squares.max(initial=0))] = 0
        return Axes(means, vectors, np.append(total, squares))

    @cached_property
    def plain_axes(self) -> Axes:
        """The columns themselves, centred."""
        design, total = self.pairs, self.total
        weighted = np.repeat(self.weights, np.diff(design.starts)) * design.values
        sums, squares = (np.bincount(design.indices, v, self.indicators) for v in (weighted, weighted * design.values))
        of_dense = np.full(self.numbers, total)
        if self.rotation is not None:
            of_dense = self.weights @ np.square(self.table.numbers)
        means = np.concatenate([sums / total, np.zeros(len(of_dense))])
        return Axes(means, None, np.concatenate([[total], np.maximum(squares - sums**2 / total, 0), of_dense]))


def _peak(values: Floats) -> float:
    return float(max(values.max(initial=0), -values.min(initial=0)))
