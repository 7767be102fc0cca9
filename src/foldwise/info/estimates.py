"""Entropy and mutual information estimated from samples, with corrections for small-sample bias."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from foldwise.arrays import Array
from foldwise.errors import InputError, unknown_name
from foldwise.info.distributions import bits_to_base
from foldwise.info.measures import entropy


def _plug_in(counts: Array) -> float:
    return float(entropy(counts, from_counts=True))


def _miller_madow(counts: Array) -> float:
    return _plug_in(counts) + (len(counts) - 1) / (2 * int(counts.sum()) * math.log(2))


def _chao_shen(counts: Array) -> float:
    """A Horvitz–Thompson estimate, with the frequencies scaled by the Good–Turing coverage."""
    n_samples = counts.sum()
    # If every symbol were a singleton the coverage would be 0, so one of them is not counted.
    n_singletons = min(np.count_nonzero(counts == 1), n_samples - 1)
    coverage = 1 - n_singletons / n_samples
    probabilities = counts / n_samples * coverage
    with np.errstate(divide="ignore"):
        inclusion_probabilities = -np.expm1(n_samples * np.log1p(-probabilities))
    return float(-(probabilities * np.log2(probabilities) / inclusion_probabilities).sum())


_ESTIMATORS: dict[str, Callable[[Array], float]] = {
    "plug_in": _plug_in,
    "miller_madow": _miller_madow,
    "chao_shen": _chao_shen,
}


def estimate_entropy(samples: Iterable[Any], method: str = "miller_madow", *, base: float = 2) -> float:
    """The entropy of the distribution behind `samples`, a sequence of symbols.

    `method` is "plug_in" (the entropy of the observed frequencies, which is biased low), "miller_madow" or
    "chao_shen" (which suits samples in which many symbols were never seen).

    >>> estimate_entropy("aabb", "plug_in"), round(estimate_entropy("aabb"), 3)
    (1.0, 1.18)
    """
    key = "plug_in" if method == "plugin" else str(method).replace("-", "_")
    if key not in _ESTIMATORS:
        raise unknown_name("method", method, _ESTIMATORS)
    counts = _nonzero_counts(_factorize("samples", samples))
    return float(bits_to_base(_ESTIMATORS[key](counts), base))


def estimate_mutual_information(x: Iterable[Any], y: Iterable[Any], *, base: float = 2) -> float:
    """The mutual information of paired symbols, minus its expected value if one side were shuffled.

    Noise and identifiers therefore give about 0. The result is never negative.

    >>> round(estimate_mutual_information("ab" * 500, "cd" * 500), 2), estimate_mutual_information(range(4), "aabb")
    (1.0, 0.0)
    """
    x_codes = _factorize("x", x)
    y_codes = _factorize("y", y)
    if len(x_codes) != len(y_codes):
        raise InputError(f"x has {len(x_codes)} samples and y has {len(y_codes)}, but they must come in pairs.")
    # Shuffling keeps the contingency table's margins, so only Σ n·log n over its cells differs from its expectation.
    cell_counts = _nonzero_counts(x_codes * (y_codes.max() + 1) + y_codes)
    observed = (cell_counts * np.log2(cell_counts)).sum()
    expected = _expected_table_n_log_n(_nonzero_counts(x_codes), _nonzero_counts(y_codes))
    return float(bits_to_base(max(observed - expected, 0) / len(x_codes), base))


def _expected_table_n_log_n(row_totals: Array, column_totals: Array) -> float:
    """E[Σ n·log₂ n] over the cells of a random contingency table with these margins.

    Equal totals are computed once. N samples have fewer than √(2N) distinct totals, which keeps the work linear.
    """
    n_samples = row_totals.sum()
    distinct_row_totals, rows_per_total = np.unique(row_totals, return_counts=True)
    distinct_column_totals, columns_per_total = np.unique(column_totals, return_counts=True)
    expected = 0.0
    for row_total, n_rows in zip(distinct_row_totals, rows_per_total, strict=True):
        per_cell = _expected_cell_n_log_n(row_total, distinct_column_totals, n_samples)
        expected += n_rows * (columns_per_total * per_cell).sum()
    return float(expected)


def _expected_cell_n_log_n(row_total: int, column_totals: Array, n_samples: int) -> Array:
    """E[n·log₂ n] for each column total, where the cell's count n follows a hypergeometric distribution."""
    from scipy.special import gammaln

    mean = row_total * column_totals / n_samples
    # Counts further than this from the mean have a probability below 1e-12.
    radius = 8 * np.sqrt(mean) + 12
    lowest = np.maximum(mean - radius, np.maximum(row_total + column_totals - n_samples, 0)).astype(np.int64)
    highest = np.minimum(mean + radius, np.minimum(row_total, column_totals)).astype(np.int64)

    # Concatenate each column's range of counts, to evaluate all of them at once.
    lengths = highest - lowest + 1
    starts = lengths.cumsum() - lengths
    n = np.arange(lengths.sum()) + (lowest - starts).repeat(lengths)
    column_total = column_totals.repeat(lengths)

    two_by_two_table = (n, row_total - n, column_total - n, n_samples - row_total - column_total + n)
    log_weights = -sum(gammaln(cell + 1) for cell in two_by_two_table)
    weights = np.exp(log_weights - np.maximum.reduceat(log_weights, starts).repeat(lengths))
    weighted_sums = np.add.reduceat(weights * n * np.log2(np.maximum(n, 1)), starts)
    return np.asarray(weighted_sums / np.add.reduceat(weights, starts))


def _nonzero_counts(codes: Array) -> Array:
    """The count of each distinct code."""
    if codes.max() > 4 * len(codes):
        return np.unique(codes, return_counts=True)[1]
    counts = np.bincount(codes)
    return counts[counts > 0]


def _factorize(name: str, samples: Any) -> Array:
    """An integer code for each sample, from 0 to at most their number. Equal symbols get the same code."""
    if hasattr(samples, "__array__"):
        samples = np.ma.filled(samples.astype(object), math.nan) if np.ma.is_masked(samples) else np.asarray(samples)
        if samples.ndim != 1:
            raise InputError(f"{name} has shape {samples.shape}, but must be one sequence of symbols.")
        if samples.size and samples.dtype.kind != "O":
            return _factorize_array(samples)
    if hasattr(samples, "keys"):
        raise InputError(f"{name} must list the observations. For a mapping of counts use entropy(from_counts=True).")
    return _factorize_objects(name, samples)


def _factorize_array(samples: Array) -> Array:
    if samples.dtype.kind in "iu" and samples.min() >= 0 and samples.max() <= len(samples):
        return samples.astype(np.int64, copy=False)
    return np.unique(samples, return_inverse=True)[1]


def _factorize_objects(name: str, samples: Iterable[Any]) -> Array:
    code_of: dict[Any, int] = {}
    try:
        # NaN is not equal to itself, so it becomes None to make all missing values one symbol.
        symbols = (None if isinstance(item, float | np.floating) and math.isnan(item) else item for item in samples)
        codes = np.fromiter((code_of.setdefault(symbol, len(code_of)) for symbol in symbols), np.int64)
    except TypeError as error:
        raise InputError(f"{name} must be a sequence of symbols, such as numbers, text or tuples: {error}.") from None
    if not code_of:
        raise InputError(f"{name} is empty, and an estimate needs at least one observation.")
    return codes
