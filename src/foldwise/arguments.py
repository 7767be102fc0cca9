"""Checks on an estimator's arguments, each with the rule and the value received."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from foldwise.errors import InputError, unknown_name

# The plain types come first, since a grid checks hundreds of values and an abstract type is slow to test.
_WHOLE, _REAL = (int, Integral), (float, int, Real)


def check_integer(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, _WHOLE) or value < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)


def check_number(name: str, value: Any, *, below: float = math.inf, may_be_zero: bool = True) -> float:
    """A finite number from 0 up to, but not including, `below`."""
    if not isinstance(value, _REAL) or not 0 <= float(value) < below or not (value or may_be_zero):
        lowest = "at least 0" if may_be_zero else "above 0"
        highest = f" and below {below:g}" if below < math.inf else ""
        raise InputError(f"{name} must be a finite number, {lowest}{highest}, not {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise unknown_name(name, value, options)
    return value


def seed_from(random_state: Any) -> int:
    """A seed from a whole number, a NumPy generator of either kind, or `None` for a fresh one."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    return check_integer("random_state", random_state, 0)
