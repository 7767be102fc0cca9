"""Measures of known distributions. 0·log 0 is 0, and an outcome that was thought impossible costs infinity.

`axis` holds the outcomes. A joint distribution has two such axes, the first for X and the second for Y.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from foldwise.arrays import Array
from foldwise.errors import InputError
from foldwise.info.distributions import Distribution, checked, distribution, in_base, pair
from foldwise.threads import even_blocks, map_blocks

_STRETCH = 2**15


def information(p: ArrayLike, base: float = 2) -> Any:
    """−log p, the surprise of an outcome, for each probability given.

    >>> information(0.5)
    1.0
    """
    with np.errstate(divide="ignore"):
        return in_base(-np.log2(checked("p", p, hint="Divide counts by their total.")), base)


def entropy(p: Distribution, *, base: float = 2, axis: int = -1, from_counts: bool = False) -> Any:
    """H(p) = −Σ p·log p.

    >>> entropy([1 / 2, 1 / 4, 1 / 8, 1 / 8]), entropy({"yes": 7, "no": 7}, from_counts=True)
    (1.75, 1.0)
    """
    shares = distribution("p", p, (axis,), from_counts)
    return in_base(_summed(_surprises, shares, shares), base)


def cross_entropy(
    p: Distribution, q: Distribution, *, base: float = 2, axis: int = -1, from_counts: bool = False
) -> Any:
    """H(p, q) = −Σ p·log q: the mean surprise when outcomes follow p and q is believed.

    >>> cross_entropy([1 / 2, 1 / 4, 1 / 8, 1 / 8], [1 / 8, 1 / 4, 1 / 2, 1 / 8])
    2.5
    """
    return in_base(_summed(_surprises, *pair(p, q, axis, from_counts)), base)


def kl_divergence(
    p: Distribution, q: Distribution, *, base: float = 2, axis: int = -1, from_counts: bool = False
) -> Any:
    """KL(p‖q) = Σ p·log(p/q): the extra surprise of believing q when outcomes follow p.

    >>> kl_divergence([1, 0], [0.5, 0.5])
    1.0
    """
    return in_base(_summed(_excess_nats, *pair(p, q, axis, from_counts)) / math.log(2), base)


def perplexity(p: Distribution, q: Distribution | None = None, *, axis: int = -1, from_counts: bool = False) -> Any:
    """2^H(p), or 2^H(p, q): the number of equally likely outcomes that would be as surprising.

    >>> perplexity([0.25] * 4)
    4.0
    """
    with np.errstate(over="ignore"):
        choices = np.exp2(cross_entropy(p, p if q is None else q, axis=axis, from_counts=from_counts))
    return choices if choices.ndim else float(choices)


def joint_entropy(
    joint: ArrayLike, *, base: float = 2, axis: tuple[int, int] = (-2, -1), from_counts: bool = False
) -> Any:
    """H(X, Y) of a table with a row for each value of X and a column for each value of Y.

    >>> joint_entropy([[0.25, 0.25], [0.25, 0.25]])
    2.0
    """
    table = _table(joint, axis, from_counts)
    return in_base(_surprises(table, table).sum(axis=(-2, -1)), base)


def conditional_entropy(
    joint: ArrayLike, *, base: float = 2, axis: tuple[int, int] = (-2, -1), from_counts: bool = False
) -> Any:
    """H(Y | X): what is left to learn of the column once the row is known. Swap `axis` for H(X | Y).

    >>> conditional_entropy([[0.25, 0.25], [0.5, 0]])
    0.5
    """
    table = _table(joint, axis, from_counts)
    return in_base(_surprises(table, _given_row(table)).sum(axis=(-2, -1)), base)


def mutual_information(
    joint: ArrayLike, *, base: float = 2, axis: tuple[int, int] = (-2, -1), from_counts: bool = False
) -> Any:
    """I(X; Y) = H(Y) − H(Y | X): what the row of a joint table tells about its column, and the reverse.

    >>> mutual_information([[5, 0], [0, 5]], from_counts=True)
    1.0
    """
    table = _table(joint, axis, from_counts)
    saved = _surprises(table, table.sum(axis=-2, keepdims=True)) - _surprises(table, _given_row(table))
    return in_base(np.maximum(saved.sum(axis=(-2, -1)), 0), base)


def _table(joint: ArrayLike, axis: tuple[int, int], from_counts: bool) -> Array:
    if np.shape(axis) != (2,):
        raise InputError(f"axis must name two axes, for X and for Y, not {axis!r}.")
    return distribution("joint", joint, tuple(axis), from_counts)


def _given_row(table: Array) -> Array:
    totals = table.sum(axis=-1, keepdims=True)
    return np.asarray(table / np.where(totals > 0, totals, 1))


def _summed(terms: Callable[[Array, Array], Array], p: Array, q: Array) -> Any:
    """The terms' sum along the last axis. A long axis is taken in stretches that stay in the cache, on every core."""
    stretches = even_blocks(p.shape[-1], _STRETCH)
    return sum(map_blocks(lambda part: terms(p[..., part], q[..., part]).sum(axis=-1), stretches, -1))


def _surprises(p: Array, q: Array) -> Array:
    """−p·log₂ q. Taking logarithms in base 2 keeps the results for powers of two exact."""
    with np.errstate(divide="ignore"):
        return np.asarray(-p * np.log2(q if q.all() else np.where(p > 0, q, 1)))


def _excess_nats(p: Array, q: Array) -> Array:
    """p·ln(p/q) + q − p. The differences sum to 0 and make each term positive, so close ones do not cancel to noise."""
    differences = p - q
    with np.errstate(all="ignore"):
        nats = p * np.log1p(differences / q)
    if not (is_plain := np.isfinite(nats)).all():  # Zeros, and ratios beyond the range of float64.
        from scipy.special import rel_entr

        nats = np.where(is_plain, nats, rel_entr(p, q))
    return np.asarray(np.maximum(nats - differences, 0))
