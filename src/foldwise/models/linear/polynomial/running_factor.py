"""A polynomial's triangular factor, brought up to date chunk by chunk. It holds all that the rows say of the fit.

What one `fit` settles from all the rows keeps changing here: the basis that suits their range, the means that fill
gaps, and the levels. Each change is linear in the factor's columns, so the earlier rows follow it without being seen.
"""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.arrays import Array, Floats, Rows, rows_of
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.encoder import Encoder, EncoderConfig
from foldwise.data.preprocessing.growth import grown_encoder
from foldwise.data.preprocessing.moments import measure, unscaled
from foldwise.data.table.features import UNSEEN
from foldwise.data.table.schema import Schema
from foldwise.errors import FitError, InputError
from foldwise.kernels.encoding.design import Design
from foldwise.models.linear.basis import Basis, choose_basis, typical_values
from foldwise.models.linear.polynomial.factor import absorb, absorb_rows, factor_grams, factors_of, solved
from foldwise.models.linear.polynomial.fit import Factored, RowCounts, are_cramped, check_size, solve
from foldwise.models.linear.polynomial.ridge import Ridge
from foldwise.models.linear.sample import Columns
from foldwise.models.linear.steps import finish
from foldwise.models.member import Member
from foldwise.models.running_stats import RunningStats

# A basis is chosen again when the rows have doubled, or a column's range has grown by this factor.
_RANGE_GROWTH = 1.1
# A column that is this small beside the parts that it was summed from is zero, but for rounding.
_CANCELLED = 1e-13
_PLENTY_OF_ROWS = 2**62
_LONG_CHUNK = 2000


@dataclass(frozen=True, eq=False)
class RunningFactor:
    columns: Columns
    triangle: Floats
    """Of the weighted columns and then the targets."""
    counts: RowCounts
    based_on: RunningStats
    """The rows so far when the basis was chosen."""

    @classmethod
    def empty(
        cls, dataset: Dataset, rows: Rows, recipe: EncoderConfig, degree: int, seen: RunningStats
    ) -> "RunningFactor":
        encoder = dataset.encoder(recipe, rows)
        check_size(encoder.dense_width, encoder.sparse_width, degree, _PLENTY_OF_ROWS)
        columns = Columns.suited_to(dataset, rows, encoder, degree)
        return cls(columns, np.zeros([columns.basis.width + len(columns.origins)] * 2), RowCounts(0, 0, True), seen)

    @classmethod
    def after_fit(cls, factored: Factored, seen: RunningStats) -> "RunningFactor":
        return cls(factored.columns, factored.ridge.factors.triangle(), factored.counts, seen)

    def member(self, alpha: float) -> Member:
        basis = self.columns.basis
        ridge = Ridge(basis, factors_of(np.array(self.triangle, order="F"), basis))
        return solve(Factored(self.columns, ridge, self.counts), alpha)

    def with_rows(
        self, dataset: Dataset, rows: Rows, before: RunningStats, after: RunningStats, n_jobs: int | None
    ) -> "RunningFactor":
        encoder, places = grown_encoder(self.columns.encoder, before.schema, after.schema, dataset.features, rows)
        _require_exact(encoder, after.schema, self.columns.basis.degree)
        grown = self._with_indicators(encoder, places)
        encoder = replace(encoder, centres=grown._means(dataset, rows, n_jobs))
        if grown._is_outgrown(dataset.features.numbers, rows, after):
            grown = grown._rebased(dataset, rows, encoder.centres, after)
        columns = replace(grown.columns, encoder=encoder)
        triangle = np.array(grown.triangle, order="F")
        _fill_gaps(triangle, grown.columns.encoder, columns.basis, -1)
        _fill_gaps(triangle, encoder, columns.basis, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            triangle = _with_chunk(triangle, columns, dataset, rows, n_jobs)
            if not np.isfinite(np.square(triangle).sum()):
                raise FitError("The squares of these values overflow. Divide the largest columns by a power of ten.")
        return RunningFactor(columns, triangle, self.counts.then(RowCounts.of(dataset.weights[rows])), grown.based_on)

    def _with_indicators(self, encoder: Encoder, places: Array) -> "RunningFactor":
        """A new indicator was 0 in every earlier row. The old ones keep their order, so the factor stays triangular."""
        basis, added = self.columns.basis, encoder.sparse_width - len(places)
        if not added:
            return replace(self, columns=Columns(encoder, basis, self.columns.origins))
        check_size(encoder.dense_width, encoder.sparse_width, basis.degree, _PLENTY_OF_ROWS)
        kept = np.concatenate([[0], 1 + places, added + np.arange(1 + len(places), len(self.triangle))])
        triangle = np.zeros([len(self.triangle) + added] * 2)
        triangle[np.ix_(kept, kept)] = self.triangle
        columns = Columns(encoder, replace(basis, indicators=encoder.sparse_width), self.columns.origins)
        return replace(self, columns=columns, triangle=triangle)

    def _means(self, dataset: Dataset, rows: Rows, n_jobs: int | None) -> Floats:
        encoder, table = self.columns.encoder, unscaled(dataset.features.numbers, rows)
        table.centres[: encoder.dense_width] = encoder.centres
        moments, columns = measure(table, dataset.weights, n_jobs), slice(encoder.dense_width)
        absent = np.square(self.triangle[:, 1 + encoder.missing_slots]).sum(axis=0) * (encoder.missing_slots >= 0)
        present = np.maximum(self.counts.weight - absent, 0) + moments.present[columns]
        return encoder.centres + moments.distances[columns] / np.where(present > 0, present, 1)

    def _is_outgrown(self, numbers: Floats, rows: Rows, seen: RunningStats) -> bool:
        old, new = (np.fmax(each.extremes[1] - each.extremes[0], -1) for each in (self.based_on, seen))
        if seen.rows >= 2 * self.based_on.rows or ((new > _RANGE_GROWTH * old) & (new >= 0)).any():
            return True
        # A column that had fewer values than the degree needs repeats a node, and a new value must become one.
        nodes = self.columns.basis.nodes
        short = np.flatnonzero((nodes[1:] == nodes[:-1]).any(axis=0))
        return not all(np.isin(numbers[rows, column], nodes[:, column]).all() for column in short)

    def _rebased(self, dataset: Dataset, rows: Rows, fills: Floats, seen: RunningStats) -> "RunningFactor":
        """The earlier rows are stood for by their nodes and extremes."""
        encoder, old = self.columns.encoder, self.columns.basis
        nodes = np.where(np.isnan(self.based_on.extremes[0]), np.nan, old.nodes)
        values = np.vstack([rows_of(dataset.features.numbers, rows), nodes, seen.extremes])
        # A flag's first node must be 0, or the product of two that exclude each other would not be seen to vanish.
        maybe = np.flatnonzero(np.isin(seen.extremes, (0, 1)).all(axis=0))
        values[:-1, maybe[np.isin(values[:, maybe], (0, 1)).all(axis=0)]] = 0
        basis = choose_basis(values, np.arange(len(values)), fills, old.degree, old.indicators)
        origins = typical_values(dataset.targets, rows)

        change, terms = np.eye(len(self.triangle)), basis.columns_of(np.arange(basis.terms.count(basis.degree)))
        change[np.ix_(terms, terms)] = _in_terms_of(old, basis)
        change[0, basis.width :] = self.columns.origins - origins
        # Gaps are emptied first, so that a column that has had nothing else comes out as exactly zero.
        _fill_gaps(change, encoder, basis, -1)
        triangle = self.triangle @ change
        parts = np.linalg.norm(self.triangle, axis=0) @ abs(change)
        triangle[:, np.linalg.norm(triangle, axis=0) <= _CANCELLED * parts] = 0
        emptied = replace(encoder, centres=basis.nodes[0])
        return RunningFactor(Columns(emptied, basis, origins), triangle, self.counts, seen)


def _with_chunk(triangle: Floats, columns: Columns, dataset: Dataset, rows: Rows, n_jobs: int | None) -> Floats:
    """A long chunk goes in as the factor of its Gram matrix, where `fit` too would find no digit lacking in that."""
    basis = columns.basis
    if basis.degree == 1 and len(rows) > _LONG_CHUNK + 4 * basis.width:
        factors = factor_grams(finish(columns.gram(dataset, rows, n_jobs))[None], basis)
        is_whole = factors.shares[0, 1 + basis.indicators :].all()
        if is_whole and not are_cramped(factors, basis, solved(factors.matrices[0], np.eye(basis.width))).any():
            return absorb(triangle, factors.triangle(), are_triangular=True)
    return finish(absorb_rows(triangle, columns, dataset, rows))


def _in_terms_of(old: Basis, new: Basis) -> Floats:
    """Each term of the new basis, as a column of multiples of the old one's terms."""
    terms = old.terms
    powers = np.array(
        [np.bincount(np.array(term, np.intp), minlength=terms.inputs) for term in terms.positions], np.intp
    )
    lower = list(terms.positions)[: terms.count(terms.degree - 1)]
    raised = [[terms.positions[tuple(sorted((*term, column)))] for term in lower] for column in range(terms.inputs)]
    change = np.zeros([len(powers)] * 2)
    change[0, 0] = 1
    for place, (parent, column, node, scale) in enumerate(zip(*new.recurrence, strict=True), 1):
        # (x − node) is an old term's next factor, plus the distance from `node` to that factor's node.
        multiples = scale * change[: len(lower), parent]
        change[: len(lower), place] = multiples * (old.nodes[powers[: len(lower), column], column] - node)
        change[raised[column], place] += multiples / old.scales[column]
    return change


def _fill_gaps(matrix: Floats, encoder: Encoder, basis: Basis, sign: int) -> None:
    """Add or take away what the filling puts into the terms of the rows with a gap. At the first node that is 0."""
    if not (gapped := np.flatnonzero(encoder.missing_slots >= 0)).size:
        return
    fillings = np.tile(basis.nodes[0], (len(gapped), 1))
    fillings[np.arange(len(gapped)), gapped] = encoder.centres[gapped]
    no_pairs = np.zeros(len(gapped) + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32)
    terms = basis.expand(Design(fillings, *no_pairs), np.ones(len(gapped)))[:, 1:]
    matrix[:, 1 + basis.indicators : basis.width] += sign * matrix[:, 1 + encoder.missing_slots[gapped]] @ terms


def _require_exact(encoder: Encoder, schema: Schema, degree: int) -> None:
    """Refuse what the later rows could change in a way that the factor cannot follow."""
    if min(degree, encoder.dense_width) > 1 and (gapped := np.flatnonzero(encoder.missing_slots >= 0)).size:
        raise InputError(
            f'Column "{schema.numbers[gapped[0]].name}" has a missing value, which would be filled with a mean that '
            "is not known yet and then multiplied by other columns. Fill it before partial_fit, or use degree=1."
        )
    for column, start in zip(schema.categories, np.cumsum([0, *encoder.code_counts]), strict=False):
        if encoder.level_slots[start + UNSEEN] >= 0:
            raise InputError(
                f'Column "{column.name}" has more than max_levels={encoder.recipe.max_levels} levels, and which are '
                "rarest is not known yet. Merge them before partial_fit, or raise max_levels."
            )
