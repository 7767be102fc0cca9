"""Entropy and mutual information from observations, with corrections for how few there are."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from foldwise.arrays import Array
from foldwise.errors import InputError, unknown_name
from foldwise.info.distributions import in_base
from foldwise.info.measures import entropy


def _plug_in(counts: Array) -> float:
    return float(entropy(counts, from_counts=True))


def _miller_madow(counts: Array) -> float:
    return _plug_in(counts) + (len(counts) - 1) / (2 * int(counts.sum()) * math.log(2))


def _chao_shen(counts: Array) -> float:
    size = counts.sum()
    # If every symbol was seen once the coverage would be 0, so one of them is taken to repeat.
    shares = counts / size * (1 - min(np.count_nonzero(counts == 1), size - 1) / size)
    with np.errstate(divide="ignore"):
        chance_of_being_seen = -np.expm1(size * np.log1p(-shares))
    return float(-(shares * np.log2(shares) / chance_of_being_seen).sum())


_METHODS: dict[str, Callable[[Array], float]] = {
    "plug_in": _plug_in,
    "miller_madow": _miller_madow,
    "chao_shen": _chao_shen,
}


def estimate_entropy(samples: Iterable[Any], method: str = "miller_madow", *, base: float = 2) -> float:
    """The entropy of whatever produced `samples`, a sequence of symbols.

    `method` is "plug_in" (the entropy of the observed shares, which runs low), "miller_madow" or
    "chao_shen" (which suits samples that have missed many symbols).

    >>> estimate_entropy("aabb", "plug_in"), round(estimate_entropy("aabb"), 3)
    (1.0, 1.18)
    """
    spelling = "plug_in" if method == "plugin" else str(method).replace("-", "_")
    if spelling not in _METHODS:
        raise unknown_name("method", method, _METHODS)
    counts = np.bincount(_codes("samples", samples))
    return float(in_base(_METHODS[spelling](counts[counts > 0]), base))


def estimate_mutual_information(x: Iterable[Any], y: Iterable[Any], *, base: float = 2) -> float:
    """What paired symbols tell about each other, less what they would seem to tell if they were shuffled.

    Noise and identifiers therefore give about 0. The result is never negative.

    >>> round(estimate_mutual_information("ab" * 500, "cd" * 500), 2), estimate_mutual_information(range(4), "aabb")
    (1.0, 0.0)
    """
    first, second = _codes("x", x), _codes("y", y)
    if len(first) != len(second):
        raise InputError(f"x has {len(first)} samples and y has {len(second)}, but they must come in pairs.")
    # Shuffling keeps both margins, so only the cells' Σ n·log n differs from its expectation.
    cells = _counts(first * (second.max() + 1) + second)
    excess = (cells * np.log2(cells)).sum() - _expected_by_chance(_counts(first), _counts(second))
    return float(in_base(max(excess, 0) / len(first), base))


def _expected_by_chance(rows: Array, columns: Array) -> float:
    """The mean of Σ n·log₂ n over the cells of all tables with these margins. Each n is hypergeometric.

    Equal margins are taken together. N samples have under √(2N) different ones, which keeps the work linear.
    """
    from scipy.special import gammaln

    size, expected = rows.sum(), 0.0
    widths, repeats = np.unique(columns, return_counts=True)
    for height, times in zip(*np.unique(rows, return_counts=True), strict=True):
        mean = height * widths / size
        # Counts further from their mean than this have a chance below 1e-12.
        reach = 8 * np.sqrt(mean) + 12
        low = np.maximum(mean - reach, np.maximum(height + widths - size, 0)).astype(np.int64)
        lengths = np.minimum(mean + reach, np.minimum(height, widths)).astype(np.int64) - low + 1
        starts = lengths.cumsum() - lengths
        n, width = np.arange(lengths.sum()) + (low - starts).repeat(lengths), widths.repeat(lengths)
        logs = -sum(gammaln(cell + 1) for cell in (n, height - n, width - n, size - height - width + n))
        odds = np.exp(logs - np.maximum.reduceat(logs, starts).repeat(lengths))
        means = np.add.reduceat(odds * n * np.log2(np.maximum(n, 1)), starts) / np.add.reduceat(odds, starts)
        expected += times * (repeats * means).sum()
    return float(expected)


def _counts(codes: Array) -> Array:
    """How often each code that occurs does so."""
    if codes.max() > 4 * len(codes):
        return np.unique(codes, return_counts=True)[1]
    counts = np.bincount(codes)
    return counts[counts > 0]


def _codes(name: str, samples: Any) -> Array:
    """A number for each sample, from 0 up to at most their count. Equal symbols get the same one."""
    if hasattr(samples, "__array__"):
        samples = np.ma.filled(samples.astype(object), math.nan) if np.ma.is_masked(samples) else np.asarray(samples)
    if isinstance(samples, np.ndarray) and samples.ndim != 1:
        raise InputError(f"{name} has shape {samples.shape}, but must be one sequence of symbols.")
    if isinstance(samples, np.ndarray) and samples.size and samples.dtype.kind != "O":
        if samples.dtype.kind in "iu" and samples.min() >= 0 and samples.max() <= len(samples):
            return samples.astype(np.int64, copy=False)
        return np.unique(samples, return_inverse=True)[1]
    if hasattr(samples, "keys"):
        raise InputError(f"{name} must list the observations. For a mapping of counts use entropy(from_counts=True).")
    seen: dict[Any, int] = {}
    try:
        # NaN differs from itself, but all missing values are one symbol.
        symbols = (None if isinstance(s, float | np.floating) and math.isnan(s) else s for s in samples)
        codes = np.fromiter((seen.setdefault(symbol, len(seen)) for symbol in symbols), np.int64)
    except TypeError as error:
        raise InputError(f"{name} must be a sequence of symbols, such as numbers, text or tuples: {error}.") from None
    if not seen:
        raise InputError(f"{name} is empty, and an estimate needs at least one observation.")
    return codes
