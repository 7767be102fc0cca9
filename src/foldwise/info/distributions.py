"""From arguments to checked distributions in float64, with their outcomes on the last axes."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from foldwise.arrays import Array
from foldwise.errors import InputError
from foldwise.probabilities import as_numbers, entry, is_probability, sum_tolerance

Distribution: TypeAlias = ArrayLike | Mapping[Any, float]
"""Probabilities or counts: by position in an array, or by outcome in a mapping or a pandas Series."""

_HINT = "For counts pass from_counts=True, and for observations use estimate_entropy."


def in_base(bits: Array | float, base: float) -> Any:
    """A quantity of bits in the unit of `base`: a float, or an array if it has axes."""
    if not isinstance(base, Real) or not 1 < float(base) < math.inf:
        raise InputError(f"base must be a number above 1, such as 2 for bits or math.e for nats, not {base!r}.")
    # Adding zero turns −0.0 into 0.0.
    converted = bits / math.log2(base) + 0.0
    return converted if np.ndim(converted) else float(converted)


def by_outcome(data: Any) -> dict[Any, Any] | None:
    """`data` as a dict, if it names its outcomes."""
    if not (isinstance(data, Mapping) or (hasattr(data, "items") and np.ndim(data) == 1)):
        return None
    named = dict(data.items())
    return named if len(named) == len(data) else None


def checked(name: str, data: Any, from_counts: bool = False, hint: str = _HINT) -> Array:
    """Each number is a probability, or else a count."""
    numbers = list(data.values()) if isinstance(data, Mapping) else data
    values = as_numbers(name, numbers, hint).astype(np.float64, copy=False)
    least, greatest = values.min(initial=0), values.max(initial=0)
    if least >= 0 and (greatest < math.inf if from_counts else greatest <= 1):
        return values
    valid = (values >= 0) & (values < math.inf) if from_counts else is_probability(values)
    if not valid.all():
        index = tuple(np.argwhere(~valid)[0])
        rule = "a count is finite and at least 0." if from_counts else f"a probability lies in [0, 1]. {hint}"
        fault = "NaN. Give 0 for what never happens." if np.isnan(values[index]) else f"{values[index]:g}, but {rule}"
        raise InputError(f"{entry(name, index)} is {fault}")
    return np.asarray(values.clip(0, 1))


def distribution(name: str, data: Any, axes: tuple[int, ...], from_counts: bool) -> Array:
    """Shares that sum to 1 over `axes`, which are moved to the end. Rounded probabilities are rescaled."""
    values = checked(name, data, from_counts)
    last = tuple(range(-len(axes), 0))
    try:
        shares = np.moveaxis(values, axes, last)
    except (ValueError, TypeError):
        raise InputError(f"{name} has shape {values.shape}, so it has no outcomes along the axes {axes}.") from None
    totals = shares.sum(axis=last)
    tolerance = sum_tolerance(math.prod(shares.shape[-len(axes) :]))
    valid = (totals > 0) & (totals < math.inf) if from_counts else abs(totals - 1) <= tolerance
    if not valid.all():
        index = tuple(np.argwhere(~valid)[0])
        subject = f"Distribution {entry('', index)} of {name}" if index else name
        rule = "counts need a finite total above 0." if from_counts else f"probabilities sum to 1. {_HINT}"
        raise InputError(f"{subject} sums to {totals[index]:.6g}, but {rule}{' Check axis= too.' if index else ''}")
    return shares if (totals == 1).all() else np.asarray(shares / np.expand_dims(totals, last))


def pair(p: Any, q: Any, axis: int, from_counts: bool) -> tuple[Array, Array]:
    """Two distributions over the same outcomes. One distribution may stand against many."""
    named_p, named_q = by_outcome(p), by_outcome(q)
    if named_p is not None and named_q is not None:
        outcomes = named_p | named_q
        p, q = ([named.get(outcome, 0) for outcome in outcomes] for named in (named_p, named_q))
    elif isinstance(p, Mapping) or isinstance(q, Mapping):
        raise InputError("Only one of p and q names its outcomes, so they cannot be matched. Give both as mappings.")
    p, q = as_numbers("p", p, _HINT), as_numbers("q", q, _HINT)
    if p.shape != q.shape and 1 not in (p.ndim, q.ndim):
        raise InputError(f"p has shape {p.shape} and q {q.shape}. Give the same shape, or one single distribution.")
    first = distribution("p", p, (-1 if p.ndim == 1 < q.ndim else axis,), from_counts)
    second = distribution("q", q, (-1 if q.ndim == 1 < p.ndim else axis,), from_counts)
    if first.shape[-1] != second.shape[-1]:
        raise InputError(f"p has {first.shape[-1]} outcomes and q has {second.shape[-1]}, but they must be the same.")
    return first, second
