"""Validation of scalar arguments. Each check returns the value, or raises with the rule and the value received."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from foldwise.errors import InputError, unknown_name

# The built-in types come first, because `isinstance` is slow for abstract types and a grid checks hundreds of values.
_INTEGER_TYPES = (int, Integral)
_REAL_TYPES = (float, int, Real)
_MAX_SEED = 2**31 - 1


def check_integer(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, _INTEGER_TYPES) or value < minimum:
        raise InputError(f"{name} must be a whole number, at least {minimum}, not {value!r}.")
    return int(value)


def check_number(name: str, value: Any, *, below: float = math.inf, may_be_zero: bool = True) -> float:
    """A finite number from 0 up to, but not including, `below`."""
    is_in_range = isinstance(value, _REAL_TYPES) and 0 <= float(value) < below
    if not is_in_range or (value == 0 and not may_be_zero):
        lower_rule = "at least 0" if may_be_zero else "above 0"
        upper_rule = f" and below {below:g}" if below < math.inf else ""
        raise InputError(f"{name} must be a finite number, {lower_rule}{upper_rule}, not {value!r}.")
    return float(value)


def check_positive(name: str, value: Any) -> float:
    """A finite number above 0."""
    return check_number(name, value, may_be_zero=False)


def check_fraction(name: str, value: Any) -> float:
    """A number strictly between 0 and 1, such as a confidence level."""
    return check_number(name, value, below=1, may_be_zero=False)


def check_between(name: str, value: Any, minimum: float, maximum: float) -> float:
    """A number from `minimum` to `maximum`, inclusive."""
    if not isinstance(value, _REAL_TYPES) or not minimum <= float(value) <= maximum:
        raise InputError(f"{name} must be a number from {minimum} to {maximum}, not {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise unknown_name(name, value, options)
    return value


def seed_from(random_state: Any) -> int:
    """An integer seed from an integer, a NumPy `Generator` or `RandomState`, or `None` for a random one."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(_MAX_SEED))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(_MAX_SEED))
    return check_integer("random_state", random_state, 0)
