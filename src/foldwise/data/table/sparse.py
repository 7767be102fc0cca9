"""Validating SciPy's sparse matrices, converting them to canonical CSR, and their column statistics."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.table.frames import as_table, is_sparse
from foldwise.data.table.limits import require_memory
from foldwise.errors import InputError

SparseRows: TypeAlias = Any
"""A `csr_array` of floats in canonical format: each row's indices are sorted and distinct."""

_PROJECTION_WIDTH = 8


def as_csr(data: Any) -> SparseRows:
    """Convert a dense matrix or a sparse one of any format. The input's memory may be shared, but is never changed."""
    from scipy.sparse import csr_array  # Imported late, so that reading a file does not load them.
    from sklearn.utils import check_array

    matrix = data if is_sparse(data) else as_table(data)
    matrix = csr_array(check_array(matrix, "csr", dtype=[np.float64, np.float32], ensure_all_finite=False))
    try:
        matrix.check_format(full_check=True)  # Kernels do no bounds checking.
    except ValueError as error:
        raise InputError(f"The sparse matrix is damaged: {error}.") from None
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def as_finite_csr(data: Any) -> SparseRows:
    """`as_csr`, which also rejects NaN and infinity."""
    matrix = as_csr(data)
    is_finite = np.isfinite(matrix.data)
    if not is_finite.all():
        entry = is_finite.argmin()
        row_number = np.searchsorted(matrix.indptr, entry, "right")
        raise InputError(
            f"Sparse inputs cannot be missing (NaN) or infinite, but row {row_number} holds {matrix.data[entry]} "
            f"in column {matrix.indices[entry] + 1}. Replace it with a number."
        )
    return matrix


def to_dense(matrix: Any) -> Floats:
    size = 8 * matrix.shape[0] * matrix.shape[-1]
    require_memory(size, "Filling in these rows for a model of dense inputs", "Pass fewer rows at a time.")
    dense: Floats = matrix.toarray()
    return dense


class SparseMoments(NamedTuple):
    centres: Floats
    """The mean of each column that is stored in every row, and 0 for the others, which centring would make dense.

    Only a column without zeros can have a mean so large, relative to its spread, that centring it gains precision.
    """
    stds: Floats
    """The standard deviations, zeros included. Exactly 0 for a constant column."""


def column_moments(matrix: SparseRows, weights: Floats) -> SparseMoments:
    """Weighted means and standard deviations, by the corrected two-pass algorithm."""
    n_rows, n_columns = matrix.shape
    columns = matrix.indices.astype(np.intp)
    entry_weights = np.repeat(weights / weights.sum(), np.diff(matrix.indptr))

    def column_sums(entries: Floats) -> Array:
        return np.bincount(columns, entries, n_columns)

    means = column_sums(entry_weights * matrix.data)
    is_dense = np.bincount(columns, minlength=n_columns) == n_rows
    deviations = matrix.data - means[columns]
    with np.errstate(over="ignore", invalid="ignore"):
        weighted_deviations = entry_weights * deviations
        variance_from_zeros = np.maximum(1 - column_sums(entry_weights), 0) * means**2
        # A constant column's deviations are only the rounding error of its mean, which this term cancels.
        correction = column_sums(weighted_deviations) ** 2
        variances = column_sums(weighted_deviations * deviations) + np.where(is_dense, -correction, variance_from_zeros)
    stds = np.sqrt(np.maximum(variances, 0))
    return SparseMoments(np.where(is_dense, means, 0), np.where(stds <= 1e-15 * abs(means), 0, stds))


def column_max_abs(matrix: SparseRows) -> Floats:
    max_abs = np.zeros(matrix.shape[1], matrix.dtype)
    np.maximum.at(max_abs, matrix.indices, abs(matrix.data))
    return max_abs.astype(np.float64)


def random_projection(matrix: SparseRows) -> Floats:
    """Project the rows onto a few dense columns, for hashing. Only equal rows have equal projections."""
    from scipy.sparse import csr_array

    columns = np.arange(matrix.shape[1])
    coefficients = np.random.default_rng(0).uniform(1, 2, len(columns))
    projection = csr_array((coefficients, (columns, columns % _PROJECTION_WIDTH)))
    projected: Floats = (matrix @ projection).toarray()
    return projected
