"""The terms of a polynomial in several inputs, in the order of scikit-learn's `PolynomialFeatures`."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement, groupby
from math import comb
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array


class Shears(NamedTuple):
    """The steps that turn terms with any nodes into powers of (x − centre).

    Each adds (node − centre)·scale times the `lower` term to the `higher`, for one node of one input.
    """

    higher: Array
    lower: Array
    inputs: Array
    node_numbers: Array


@dataclass(frozen=True)
class Terms:
    """Get one from `terms_of`, which keeps its tables."""

    inputs: int
    degree: int

    def count(self, degree: int) -> int:
        """How many terms there are up to `degree`, with the constant."""
        return comb(self.inputs + degree, degree)

    @cached_property
    def positions(self) -> dict[tuple[int, ...], int]:
        """Each term, as the sorted inputs that it multiplies, and its place. The constant is the first."""
        by_degree = (combinations_with_replacement(range(self.inputs), d) for d in range(self.degree + 1))
        return {term: place for place, term in enumerate(term for terms in by_degree for term in terms)}

    @cached_property
    def growth(self) -> Array:
        """Three rows: the parent of each term but the constant, the input that extends it, and which node."""
        steps = [(self.positions[term[:-1]], term[-1], term.count(term[-1]) - 1) for term in self.positions if term]
        return np.array(steps, np.intp).reshape(-1, 3).T.copy()

    @cached_property
    def shears(self) -> Shears:
        steps = []
        for term, place in self.positions.items():
            for column, power in powers(term):
                at = term.index(column)
                lower = self.positions[term[:at] + term[at + 1 :]]
                steps += [(column, sweep, -power, place, lower, power - sweep - 1) for sweep in range(power)]
        table = np.array(sorted(steps), np.intp).reshape(-1, 6).T.copy()
        return Shears(higher=table[3], lower=table[4], inputs=table[0], node_numbers=table[5])

    def products(self, values: Array) -> Array:
        """Each term but the constant, multiplied out from a value for each input along the last axis."""
        padded = np.concatenate([values, np.ones_like(values, shape=(*values.shape[:-1], 1))], axis=-1)
        products: Array = padded[..., self._factors].prod(axis=-2)
        return products

    @cached_property
    def _factors(self) -> Array:
        padded = [term + (self.inputs,) * (self.degree - len(term)) for term in self.positions if term]
        return np.array(padded, np.intp).reshape(-1, self.degree).T.copy()

    def names(self, inputs: list[str]) -> list[str]:
        """The name of each term but the constant.

        >>> terms_of(2, 2).names(["a", "b"])
        ['a', 'b', 'a^2', 'a b', 'b^2']
        """
        return [
            " ".join(inputs[column] + (f"^{power}" if power > 1 else "") for column, power in powers(term))
            for term in self.positions
            if term
        ]

    def __reduce__(self) -> tuple[object, tuple[int, int]]:
        return terms_of, (self.inputs, self.degree)


@lru_cache(maxsize=32)
def terms_of(inputs: int, degree: int) -> Terms:
    return Terms(inputs, degree)


def powers(term: tuple[int, ...]) -> list[tuple[int, int]]:
    return [(column, len(list(repeats))) for column, repeats in groupby(term)]
