"""SciPy's sparse matrices, checked and brought into the one form that the encoder reads."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.table.frames import as_table, is_sparse
from foldwise.data.table.limits import require_memory
from foldwise.errors import InputError

SparseRows: TypeAlias = Any
"""A `csr_array` of floats, whose rows name each column at most once and in order."""

_BANDS = 8


def sound_rows(data: Any) -> SparseRows:
    """From a sparse matrix of any format, or a dense one. The user's memory may be shared, but is never changed."""
    from scipy.sparse import csr_array  # Reading a file should not wait for these.
    from sklearn.utils import check_array

    given = data if is_sparse(data) else as_table(data)
    rows = csr_array(check_array(given, "csr", dtype=[np.float64, np.float32], ensure_all_finite=False))
    try:
        rows.check_format(full_check=True)  # Kernels follow the indices without looking.
    except ValueError as error:
        raise InputError(f"The sparse matrix is damaged: {error}.") from None
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def as_sparse_rows(data: Any) -> SparseRows:
    """The same, where every value must be finite."""
    rows = sound_rows(data)
    if not (finite := np.isfinite(rows.data)).all():
        place = finite.argmin()
        raise InputError(
            f"Sparse inputs cannot be missing (NaN) or infinite, but row {np.searchsorted(rows.indptr, place, 'right')}"
            f" holds {rows.data[place]} in column {rows.indices[place] + 1}. Replace it with a number."
        )
    return rows


def made_dense(matrix: Any) -> Floats:
    size = 8 * matrix.shape[0] * matrix.shape[-1]
    require_memory(size, "Filling in these rows for a model of dense inputs", "Pass fewer rows at a time.")
    dense: Floats = matrix.toarray()
    return dense


class SparseMoments(NamedTuple):
    centres: Floats
    """The mean of a column that is stored in every row, and 0 for the others, which centring would fill in.

    Only a column without zeros can lie so far from 0, for its spread, that centring it saves digits.
    """
    spreads: Floats
    """The standard deviation, zeros included, or exactly 0 for a constant column."""


def column_moments(rows: SparseRows, weights: Floats) -> SparseMoments:
    count, width = rows.shape
    shares, columns = np.repeat(weights / weights.sum(), np.diff(rows.indptr)), rows.indices.astype(np.intp)
    means, is_full = np.bincount(columns, shares * rows.data, width), np.bincount(columns, minlength=width) == count
    deviations = rows.data - means[columns]
    with np.errstate(over="ignore", invalid="ignore"):
        weighted = shares * deviations
        of_zeros = np.maximum(1 - np.bincount(columns, shares, width), 0) * means**2
        # All that is left of a constant column is the rounding of its mean, which this takes away again.
        rounding = np.bincount(columns, weighted, width) ** 2
        squares = np.bincount(columns, weighted * deviations, width) + np.where(is_full, -rounding, of_zeros)
    spreads = np.sqrt(np.maximum(squares, 0))
    return SparseMoments(np.where(is_full, means, 0), np.where(spreads <= 1e-15 * abs(means), 0, spreads))


def column_peaks(rows: SparseRows) -> Floats:
    """Each column's largest magnitude."""
    peaks = np.zeros(rows.shape[1], rows.dtype)
    np.maximum.at(peaks, rows.indices, abs(rows.data))
    return peaks.astype(np.float64)


def band_sums(rows: SparseRows) -> Floats:
    """A few numbers for each row, each a random mixture of one band of columns. Only equal rows share them all."""
    from scipy.sparse import csr_array

    columns = np.arange(rows.shape[1])
    mixture = csr_array((np.random.default_rng(0).uniform(1, 2, len(columns)), (columns, columns % _BANDS)))
    sums: Floats = (rows @ mixture).toarray()
    return sums
