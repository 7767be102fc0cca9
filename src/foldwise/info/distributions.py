"""Validating arguments as float64 probability distributions, with their outcomes on the last axes."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from foldwise.arrays import Array
from foldwise.errors import InputError
from foldwise.probabilities import as_numeric_array, format_entry, is_probability, sum_tolerance

Distribution: TypeAlias = ArrayLike | Mapping[Any, float]
"""Probabilities or counts: by position in an array, or by outcome in a mapping or a pandas Series."""

_HINT = "For counts pass from_counts=True, and for observations use estimate_entropy."


def bits_to_base(bits: Array | float, base: float) -> Any:
    """Convert bits to the unit of `base`. Returns a Python float for a scalar."""
    if not isinstance(base, Real) or not 1 < float(base) < math.inf:
        raise InputError(f"base must be a number above 1, such as 2 for bits or math.e for nats, not {base!r}.")
    # Adding zero turns −0.0 into 0.0.
    converted = bits / math.log2(base) + 0.0
    return converted if np.ndim(converted) else float(converted)


def named_outcomes(data: Any) -> dict[Any, Any] | None:
    """`data` as a dict, if it is a mapping or a Series with a unique index."""
    is_series = hasattr(data, "items") and not isinstance(data, Mapping) and np.ndim(data) == 1
    if not (is_series or isinstance(data, Mapping)):
        return None
    by_outcome = dict(data.items())
    return by_outcome if len(by_outcome) == len(data) else None


def check_entries(name: str, data: Any, from_counts: bool = False, hint: str = _HINT) -> Array:
    """`data` in float64, after checking that each entry is a probability, or with `from_counts` a count."""
    entries = list(data.values()) if isinstance(data, Mapping) else data
    values = as_numeric_array(name, entries, hint).astype(np.float64, copy=False)
    maximum = values.max(initial=0)
    if values.min(initial=0) >= 0 and (maximum < math.inf if from_counts else maximum <= 1):
        return values
    is_valid = (values >= 0) & (values < math.inf) if from_counts else is_probability(values)
    if is_valid.all():
        return np.asarray(values.clip(0, 1))  # Probabilities that are out of range only by rounding.
    index = tuple(np.argwhere(~is_valid)[0])
    entry = format_entry(name, index)
    if np.isnan(values[index]):
        raise InputError(f"{entry} is NaN. Give 0 for what never happens.")
    rule = "a count is finite and at least 0." if from_counts else f"a probability lies in [0, 1]. {hint}"
    raise InputError(f"{entry} is {values[index]:g}, but {rule}")


def check_distribution(name: str, data: Any, axes: tuple[int, ...], from_counts: bool) -> Array:
    """Probabilities that sum to 1 over `axes`, which are moved last. Counts and rounded values are normalised."""
    values = check_entries(name, data, from_counts)
    last_axes = tuple(range(-len(axes), 0))
    try:
        values = np.moveaxis(values, axes, last_axes)
    except (ValueError, TypeError):
        raise InputError(f"{name} has shape {values.shape}, so it has no outcomes along the axes {axes}.") from None
    totals = values.sum(axis=last_axes)
    _check_totals(name, totals, math.prod(values.shape[-len(axes) :]), from_counts)
    return values if (totals == 1).all() else np.asarray(values / np.expand_dims(totals, last_axes))


def _check_totals(name: str, totals: Array, n_outcomes: int, from_counts: bool) -> None:
    if from_counts:
        is_valid = (totals > 0) & (totals < math.inf)
        rule = "counts need a finite total above 0."
    else:
        is_valid = abs(totals - 1) <= sum_tolerance(n_outcomes)
        rule = f"probabilities sum to 1. {_HINT}"
    if is_valid.all():
        return
    index = tuple(np.argwhere(~is_valid)[0])
    problem = f"sums to {totals[index]:.6g}, but {rule}"
    if index:
        raise InputError(f"Distribution {format_entry('', index)} of {name} {problem} Check axis= too.")
    raise InputError(f"{name} {problem}")


def check_distribution_pair(p: Any, q: Any, axis: int, from_counts: bool) -> tuple[Array, Array]:
    """Two distributions over the same outcomes. A single distribution broadcasts against a batch of them."""
    p, q = _align_outcomes(p, q)
    p = as_numeric_array("p", p, _HINT)
    q = as_numeric_array("q", q, _HINT)
    if p.shape != q.shape and 1 not in (p.ndim, q.ndim):
        raise InputError(f"p has shape {p.shape} and q {q.shape}. Give the same shape, or one single distribution.")
    p_axis = -1 if p.ndim == 1 < q.ndim else axis
    q_axis = -1 if q.ndim == 1 < p.ndim else axis
    p = check_distribution("p", p, (p_axis,), from_counts)
    q = check_distribution("q", q, (q_axis,), from_counts)
    if p.shape[-1] != q.shape[-1]:
        raise InputError(f"p has {p.shape[-1]} outcomes and q has {q.shape[-1]}, but they must be the same.")
    return p, q


def _align_outcomes(p: Any, q: Any) -> tuple[Any, Any]:
    """If both name their outcomes, list them over the union of the names, with 0 for a missing one."""
    named_p = named_outcomes(p)
    named_q = named_outcomes(q)
    if named_p is not None and named_q is not None:
        outcomes = named_p | named_q
        return [named_p.get(outcome, 0) for outcome in outcomes], [named_q.get(outcome, 0) for outcome in outcomes]
    if isinstance(p, Mapping) or isinstance(q, Mapping):
        raise InputError("Only one of p and q names its outcomes, so they cannot be matched. Give both as mappings.")
    return p, q
