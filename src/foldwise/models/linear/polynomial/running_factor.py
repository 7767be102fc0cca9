"""Incremental QR for a polynomial's `partial_fit`. The triangular factor R is a sufficient statistic of the rows.

Three things that one `fit` computes from all the rows keep changing here: the basis that suits their range, the means
that impute missing values, and the levels. Each change is a linear map of the design's columns, so it can be applied
to R without the earlier rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.arrays import Floats, Rows, take_rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.data.preprocessing.moments import select_rows, weighted_moments
from foldwise.data.preprocessing.one_hot import OneHotEncoder
from foldwise.data.preprocessing.training_data import EarlierChunks, TrainingData
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.models.linear.basis import Basis, approximate_medians, choose_basis
from foldwise.models.linear.chunking import run_to_completion
from foldwise.models.linear.design_matrix import DesignColumns
from foldwise.models.linear.polynomial.factor import (
    back_solve,
    cholesky_factors,
    factors_from_triangle,
    overflow_error,
    qr_update,
    qr_update_from_dataset,
)
from foldwise.models.linear.polynomial.fit import check_size, solve_factored
from foldwise.models.linear.polynomial.least_squares import FactoredProblem, RowCounts, needs_refinement
from foldwise.models.linear.polynomial.ridge import RidgePath
from foldwise.models.member import Member
from foldwise.models.running_stats import RunningStats

# The basis is chosen again when the rows have doubled, or a column's range has grown by this factor.
_MAX_RANGE_GROWTH = 1.1
# A column whose norm is below this fraction of the norms that it was summed from is zero, apart from rounding.
_CANCELLATION_TOLERANCE = 1e-13
# The size check must not count on there being few rows, since any number may follow.
_UNLIMITED_ROWS = 2**62
_MIN_ROWS_FOR_CHOLESKY = 2000


@dataclass(frozen=True, eq=False)
class RunningFactor:
    columns: DesignColumns
    r_factor: Floats
    """R of the weighted matrix [intercept, indicators, polynomial terms, targets]."""
    counts: RowCounts
    stats_at_basis: RunningStats
    """The running statistics at the time when the basis was chosen."""

    @classmethod
    def empty(
        cls, dataset: Dataset, rows: Rows, config: EncoderConfig, degree: int, stats: RunningStats
    ) -> "RunningFactor":
        """A factor of no rows, with an encoder and a basis that suit the first chunk."""
        encoder = dataset.encoder(config, rows)
        check_size(encoder.dense_width, encoder.sparse_width, degree, _UNLIMITED_ROWS)
        columns = DesignColumns.fit(dataset, rows, encoder, degree)
        size = columns.augmented_width
        return cls(columns, np.zeros((size, size)), RowCounts(0, 0, True), stats)

    @classmethod
    def after_fit(cls, fitted: FactoredProblem, stats: RunningStats) -> "RunningFactor":
        return cls(fitted.columns, fitted.ridge.factors.triangle(), fitted.counts, stats)

    def member(self, alpha: float) -> Member:
        """Solve for the model of all the rows so far."""
        basis = self.columns.basis
        ridge = RidgePath(basis, factors_from_triangle(np.array(self.r_factor, order="F"), basis))
        return solve_factored(FactoredProblem(self.columns, ridge, self.counts), alpha)

    def with_rows(
        self, dataset: Dataset, rows: Rows, before: RunningStats, after: RunningStats, n_jobs: int | None
    ) -> "RunningFactor":
        """Add a chunk. `before` and `after` are the running statistics without and with it."""
        factor = self._with_new_indicators(dataset, rows, before)
        means = factor._updated_means(dataset, rows, n_jobs)
        if factor._needs_new_basis(dataset.features.numbers, rows, after):
            factor = factor._with_new_basis(dataset, rows, means, after)
        factor = factor._with_imputed_values(means)
        with np.errstate(over="ignore", invalid="ignore"):
            r_factor = _update_factor(factor.r_factor, factor.columns, dataset, rows, n_jobs)
            if not np.isfinite(np.square(r_factor).sum()):
                raise overflow_error()
        chunk_counts = RowCounts.of(dataset.weights[rows])
        return replace(factor, r_factor=r_factor, counts=self.counts.merge(chunk_counts))

    def _with_new_indicators(self, dataset: Dataset, rows: Rows, before: RunningStats) -> "RunningFactor":
        """A new indicator was 0 in every earlier row. The old ones keep their order, so R stays triangular."""
        basis = self.columns.basis
        chunk = TrainingData(dataset.schema, dataset.features, rows, dataset.weights)
        encoder, new_positions = self.columns.encoder.grow(chunk, EarlierChunks(before.schema, before.extremes))
        _require_exact_update(encoder, dataset.schema, basis.degree)
        n_added = encoder.width - len(new_positions)
        if not n_added:
            return replace(self, columns=DesignColumns(encoder, basis, self.columns.target_offsets))
        check_size(encoder.dense_width, encoder.sparse_width, basis.degree, _UNLIMITED_ROWS)
        old_indicators = 1 + new_positions[encoder.dense_width :] - encoder.dense_width
        terms_and_targets = n_added + np.arange(1 + len(old_indicators), len(self.r_factor))
        old_columns = np.concatenate([[0], old_indicators, terms_and_targets])
        size = len(self.r_factor) + n_added
        r_factor = np.zeros((size, size))
        r_factor[np.ix_(old_columns, old_columns)] = self.r_factor
        columns = DesignColumns(encoder, replace(basis, indicators=encoder.sparse_width), self.columns.target_offsets)
        return replace(self, columns=columns, r_factor=r_factor)

    def _updated_means(self, dataset: Dataset, rows: Rows, n_jobs: int | None) -> Floats:
        """The weighted mean of each numeric column's observed values, over the earlier rows and the chunk."""
        encoder = self.columns.encoder
        n_inputs = encoder.dense_width
        view = select_rows(dataset.features.numbers, rows)
        view.centres[:n_inputs] = encoder.centres
        moments = weighted_moments(view, dataset.weights, n_jobs)
        # The squared norm of a missing indicator's column is the weight of the earlier rows that lacked the value.
        indicators = encoder.missing_indices
        missing_weight = np.square(self.r_factor[:, 1 + indicators]).sum(axis=0) * (indicators >= 0)
        observed_weight = np.maximum(self.counts.weight - missing_weight, 0) + moments.observed_weight[:n_inputs]
        return encoder.centres + moments.deviations[:n_inputs] / np.where(observed_weight > 0, observed_weight, 1)

    def _needs_new_basis(self, numbers: Floats, rows: Rows, stats: RunningStats) -> bool:
        old_widths = _range_widths(self.stats_at_basis)
        new_widths = _range_widths(stats)
        has_grown = (new_widths > _MAX_RANGE_GROWTH * old_widths) & (new_widths >= 0)
        if stats.rows >= 2 * self.stats_at_basis.rows or has_grown.any():
            return True
        # A column with too few distinct values for the degree repeats a node, so a new value must become a node.
        nodes = self.columns.basis.nodes
        repeating = np.flatnonzero((nodes[1:] == nodes[:-1]).any(axis=0))
        return not all(np.isin(numbers[rows, column], nodes[:, column]).all() for column in repeating)

    def _with_new_basis(self, dataset: Dataset, rows: Rows, means: Floats, stats: RunningStats) -> "RunningFactor":
        """Change to a basis that suits all the rows so far. It leaves missing values imputed with the first nodes."""
        encoder = self.columns.encoder
        old_basis = self.columns.basis
        basis = self._choose_basis(take_rows(dataset.features.numbers, rows), means, stats)
        target_origins = approximate_medians(dataset.targets, rows)

        change = np.eye(len(self.r_factor))
        term_columns = basis.columns_of(np.arange(basis.terms.count(basis.degree)))
        change[np.ix_(term_columns, term_columns)] = _change_of_basis(old_basis, basis)
        change[0, basis.width :] = self.columns.target_offsets - target_origins
        # Imputed values are removed first, so that a column that has always been missing comes out as exactly zero.
        _add_imputed_terms(change, encoder, basis, sign=-1)
        r_factor = self.r_factor @ change
        summed_norms = np.linalg.norm(self.r_factor, axis=0) @ abs(change)
        r_factor[:, np.linalg.norm(r_factor, axis=0) <= _CANCELLATION_TOLERANCE * summed_norms] = 0
        columns = DesignColumns(encoder.with_centres(basis.nodes[0]), basis, target_origins)
        return RunningFactor(columns, r_factor, self.counts, stats)

    def _choose_basis(self, chunk_numbers: Floats, means: Floats, stats: RunningStats) -> Basis:
        """The old nodes and the extremes stand in for the earlier rows."""
        old_basis = self.columns.basis
        old_nodes = np.where(np.isnan(self.stats_at_basis.extremes[0]), np.nan, old_basis.nodes)
        values = np.vstack([chunk_numbers, old_nodes, stats.extremes])
        # A 0/1 column's first node must be 0, so that the product of two mutually exclusive ones is exactly zero.
        maybe_binary = np.flatnonzero(np.isin(stats.extremes, (0, 1)).all(axis=0))
        binary_columns = maybe_binary[np.isin(values[:, maybe_binary], (0, 1)).all(axis=0)]
        values[:-1, binary_columns] = 0
        return choose_basis(values, np.arange(len(values)), means, old_basis.degree, old_basis.indicators)

    def _with_imputed_values(self, means: Floats) -> "RunningFactor":
        """Replace the values with which the earlier rows' missing numbers were imputed."""
        columns = replace(self.columns, encoder=self.columns.encoder.with_centres(means))
        r_factor = np.array(self.r_factor, order="F")
        _add_imputed_terms(r_factor, self.columns.encoder, columns.basis, sign=-1)
        _add_imputed_terms(r_factor, columns.encoder, columns.basis, sign=1)
        return RunningFactor(columns, r_factor, self.counts, self.stats_at_basis)


def _range_widths(stats: RunningStats) -> Floats:
    """−1 for a column that has always been missing."""
    widths: Floats = np.fmax(stats.extremes[1] - stats.extremes[0], -1)
    return widths


def _update_factor(
    r_factor: Floats, columns: DesignColumns, dataset: Dataset, rows: Rows, n_jobs: int | None
) -> Floats:
    """A long chunk is first reduced to its Gram matrix's Cholesky factor, if `fit` would find that well conditioned."""
    basis = columns.basis
    if basis.degree == 1 and len(rows) > _MIN_ROWS_FOR_CHOLESKY + 4 * basis.width:
        cholesky = cholesky_factors(run_to_completion(columns.gram(dataset, rows, n_jobs))[None], basis)
        terms_are_independent = cholesky.unexplained_fractions[0, 1 + basis.indicators :].all()
        if terms_are_independent:
            inverse = back_solve(cholesky.matrices[0], np.eye(basis.width))
            if not needs_refinement(cholesky, basis, inverse).any():
                return qr_update(r_factor, cholesky.triangle(), are_triangular=True)
    return run_to_completion(qr_update_from_dataset(r_factor, columns, dataset, rows))


def _change_of_basis(old: Basis, new: Basis) -> Floats:
    """The matrix whose column j holds the new basis's term j as a linear combination of the old basis's terms."""
    terms = old.terms
    factors = list(terms.positions)
    exponents = np.array([np.bincount(np.array(term, np.intp), minlength=terms.n_inputs) for term in factors], np.intp)
    n_lower = terms.count(terms.degree - 1)
    # times_input[c][t] is the position of term t multiplied by input c, for each term below the highest degree.
    times_input = [
        [terms.positions[tuple(sorted((*term, column)))] for term in factors[:n_lower]]
        for column in range(terms.n_inputs)
    ]
    change = np.zeros((len(factors), len(factors)))
    change[0, 0] = 1
    for position, (parent, column, node, scale) in enumerate(zip(*new.recurrence, strict=True), 1):
        # x − node = (x − old node) + (old node − node), where the old node is that of an old term's next factor.
        old_nodes = old.nodes[exponents[:n_lower, column], column]
        parent_weights = scale * change[:n_lower, parent]
        change[:n_lower, position] = parent_weights * (old_nodes - node)
        change[times_input[column], position] += parent_weights / old.scales[column]
    return change


def _add_imputed_terms(matrix: Floats, encoder: Encoder, basis: Basis, sign: int) -> None:
    """Add (or subtract) in place what imputation contributes to the term columns: indicator × term(imputed value).

    Every term is 0 at the first nodes, so subtracting it is the same as imputing those.
    """
    incomplete = np.flatnonzero(encoder.missing_indices >= 0)
    if not incomplete.size:
        return
    n_rows = len(incomplete)
    points = np.tile(basis.nodes[0], (n_rows, 1))
    points[np.arange(n_rows), incomplete] = encoder.centres[incomplete]
    design = DesignMatrix(points, np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
    terms = basis.expand(design, np.ones(n_rows))[:, 1:]
    indicator_columns = matrix[:, 1 + encoder.missing_indices[incomplete]]
    matrix[:, 1 + basis.indicators : basis.width] += sign * indicator_columns @ terms


def _require_exact_update(encoder: Encoder, schema: Schema, degree: int) -> None:
    """Raise `InputError` if later rows could change the earlier rows' encoding in a way that is not linear."""
    incomplete = np.flatnonzero(encoder.missing_indices >= 0)
    has_interactions = degree > 1 and encoder.dense_width > 1
    if has_interactions and incomplete.size:
        raise InputError(
            f'Column "{schema.numbers[incomplete[0]].name}" has a missing value, which would be filled with a mean '
            "that is not known yet and then multiplied by other columns. Fill it before partial_fit, or use degree=1."
        )
    one_hot = encoder.find(OneHotEncoder)
    pooled = [] if one_hot is None else one_hot.pooled_columns()
    if pooled:
        raise InputError(
            f'Column "{schema.categories[pooled[0]].name}" has more than max_levels={encoder.config.max_levels} '
            "levels, and which are rarest is not known yet. Merge them before partial_fit, or raise max_levels."
        )
