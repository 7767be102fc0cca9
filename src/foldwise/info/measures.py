"""Information measures of known distributions. 0·log 0 is 0, and p·log 0 is infinite for p > 0.

`axis` holds the outcomes. A joint distribution has two such axes, the first for X and the second for Y.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from foldwise.arrays import Array
from foldwise.errors import InputError
from foldwise.info.distributions import (
    Distribution,
    bits_to_base,
    check_distribution,
    check_distribution_pair,
    check_entries,
)
from foldwise.threads import even_slices, map_blocks

# The temporary arrays for this many outcomes stay in cache.
_BLOCK_SIZE = 2**15


def information(p: ArrayLike, base: float = 2) -> Any:
    """−log p, the self-information of an outcome, for each probability given.

    >>> information(0.5)
    1.0
    """
    probabilities = check_entries("p", p, hint="Divide counts by their total.")
    with np.errstate(divide="ignore"):
        return bits_to_base(-np.log2(probabilities), base)


def entropy(p: Distribution, *, base: float = 2, axis: int = -1, from_counts: bool = False) -> Any:
    """H(p) = −Σ p·log p.

    >>> entropy([1 / 2, 1 / 4, 1 / 8, 1 / 8]), entropy({"yes": 7, "no": 7}, from_counts=True)
    (1.75, 1.0)
    """
    p = check_distribution("p", p, (axis,), from_counts)
    return bits_to_base(_sum_terms(_cross_entropy_terms, p, p), base)


def cross_entropy(
    p: Distribution, q: Distribution, *, base: float = 2, axis: int = -1, from_counts: bool = False
) -> Any:
    """H(p, q) = −Σ p·log q: the mean code length when outcomes follow p but the code is built for q.

    >>> cross_entropy([1 / 2, 1 / 4, 1 / 8, 1 / 8], [1 / 8, 1 / 4, 1 / 2, 1 / 8])
    2.5
    """
    p, q = check_distribution_pair(p, q, axis, from_counts)
    return bits_to_base(_sum_terms(_cross_entropy_terms, p, q), base)


def kl_divergence(
    p: Distribution, q: Distribution, *, base: float = 2, axis: int = -1, from_counts: bool = False
) -> Any:
    """KL(p‖q) = Σ p·log(p/q): the cross-entropy H(p, q) minus the entropy H(p).

    >>> kl_divergence([1, 0], [0.5, 0.5])
    1.0
    """
    p, q = check_distribution_pair(p, q, axis, from_counts)
    nats = _sum_terms(_kl_terms, p, q)
    return bits_to_base(nats / math.log(2), base)


def perplexity(p: Distribution, q: Distribution | None = None, *, axis: int = -1, from_counts: bool = False) -> Any:
    """2^H(p), or 2^H(p, q): the number of equally likely outcomes that would have the same entropy.

    >>> perplexity([0.25] * 4)
    4.0
    """
    bits = cross_entropy(p, p if q is None else q, axis=axis, from_counts=from_counts)
    with np.errstate(over="ignore"):
        result = np.exp2(bits)
    return result if result.ndim else float(result)


def joint_entropy(
    joint: ArrayLike, *, base: float = 2, axis: tuple[int, int] = (-2, -1), from_counts: bool = False
) -> Any:
    """H(X, Y) of a table with a row for each value of X and a column for each value of Y.

    >>> joint_entropy([[0.25, 0.25], [0.25, 0.25]])
    2.0
    """
    table = _check_joint(joint, axis, from_counts)
    return bits_to_base(_cross_entropy_terms(table, table).sum(axis=(-2, -1)), base)


def conditional_entropy(
    joint: ArrayLike, *, base: float = 2, axis: tuple[int, int] = (-2, -1), from_counts: bool = False
) -> Any:
    """H(Y | X): the entropy of the column given the row. Swap `axis` for H(X | Y).

    >>> conditional_entropy([[0.25, 0.25], [0.5, 0]])
    0.5
    """
    table = _check_joint(joint, axis, from_counts)
    return bits_to_base(_cross_entropy_terms(table, _conditional_on_row(table)).sum(axis=(-2, -1)), base)


def mutual_information(
    joint: ArrayLike, *, base: float = 2, axis: tuple[int, int] = (-2, -1), from_counts: bool = False
) -> Any:
    """I(X; Y) = H(Y) − H(Y | X): the information that the row and the column of a joint table share.

    >>> mutual_information([[5, 0], [0, 5]], from_counts=True)
    1.0
    """
    table = _check_joint(joint, axis, from_counts)
    marginal = table.sum(axis=-2, keepdims=True)
    terms = _cross_entropy_terms(table, marginal) - _cross_entropy_terms(table, _conditional_on_row(table))
    return bits_to_base(np.maximum(terms.sum(axis=(-2, -1)), 0), base)


def _check_joint(joint: ArrayLike, axis: tuple[int, int], from_counts: bool) -> Array:
    if np.shape(axis) != (2,):
        raise InputError(f"axis must name two axes, for X and for Y, not {axis!r}.")
    return check_distribution("joint", joint, tuple(axis), from_counts)


def _conditional_on_row(table: Array) -> Array:
    """P(Y | X). A row of probability 0 stays 0."""
    totals = table.sum(axis=-1, keepdims=True)
    return np.asarray(table / np.where(totals > 0, totals, 1))


def _sum_terms(terms: Callable[[Array, Array], Array], p: Array, q: Array) -> Any:
    """`terms(p, q).sum(axis=-1)`. A long axis is split into blocks, which run on every core."""

    def sum_block(block: slice) -> Any:
        return terms(p[..., block], q[..., block]).sum(axis=-1)

    return sum(map_blocks(sum_block, even_slices(p.shape[-1], _BLOCK_SIZE), n_jobs=-1))


def _cross_entropy_terms(p: Array, q: Array) -> Array:
    """−p·log₂ q. Taking logarithms in base 2 keeps the results for powers of two exact."""
    with np.errstate(divide="ignore"):
        return np.asarray(-p * np.log2(q if q.all() else np.where(p > 0, q, 1)))


def _kl_terms(p: Array, q: Array) -> Array:
    """p·ln(p/q) + q − p. Adding q − p keeps the sum but makes each term non-negative, which avoids cancellation."""
    differences = p - q
    with np.errstate(all="ignore"):
        nats = p * np.log1p(differences / q)
    is_finite = np.isfinite(nats)
    if not is_finite.all():  # Zeros, and ratios beyond the range of float64.
        from scipy.special import rel_entr

        nats = np.where(is_finite, nats, rel_entr(p, q))
    return np.asarray(np.maximum(nats - differences, 0))
