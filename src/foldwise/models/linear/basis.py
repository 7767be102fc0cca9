"""The columns of a linear model: the constant, the encoder's indicators, then polynomial terms in a Newton basis.

A term is a product of factors (x − node)·scale. The nodes are Leja points among the input's own values, so the
columns are well conditioned whatever the input's origin, units or outliers. Every value is computed to full
precision, and a power that the input's distinct values cannot determine is exactly zero.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement, groupby
from math import ceil, comb
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.kernels.linear.polynomial import Recurrence, choose_leja_nodes, expand_terms
from foldwise.kernels.linear.products import add_sparse_outputs
from foldwise.models.linear.chunking import cache_blocks

_MEDIAN_SAMPLE_ROWS = 15

Term = tuple[int, ...]
"""The sorted inputs that a term multiplies: x₀²·x₂ is (0, 0, 2), and the constant is ()."""


class HornerSteps(NamedTuple):
    """Horner's scheme for converting Newton terms to powers of (x − centre), one input and one node at a time.

    Step s adds (node − centre)·scale times the term `lower[s]` to the term `higher[s]`.
    """

    higher: Array
    lower: Array
    inputs: Array
    node_indices: Array


@dataclass(frozen=True)
class Terms:
    """Every term up to a degree, in the order of scikit-learn's `PolynomialFeatures`.

    Get one from `polynomial_terms`, which caches its tables.
    """

    n_inputs: int
    degree: int

    def count(self, degree: int) -> int:
        """How many terms there are up to `degree`, including the constant."""
        return column_count(self.n_inputs, 0, degree)

    @cached_property
    def positions(self) -> dict[Term, int]:
        """Each term's index. The constant is first."""
        terms: list[Term] = []
        for degree in range(self.degree + 1):
            terms += combinations_with_replacement(range(self.n_inputs), degree)
        return {term: position for position, term in enumerate(terms)}

    @cached_property
    def recurrence_indices(self) -> Array:
        """Three rows: for each term but the constant, its parent term, and its last factor's input and node."""
        steps = [(self.positions[term[:-1]], term[-1], term.count(term[-1]) - 1) for term in self.positions if term]
        return np.array(steps, np.intp).reshape(-1, 3).T.copy()

    @cached_property
    def horner_steps(self) -> HornerSteps:
        ordered_steps = []
        for term, higher in self.positions.items():
            for column, power in term_powers(term):
                at = term.index(column)
                lower = self.positions[term[:at] + term[at + 1 :]]
                for sweep in range(power):
                    order = (column, sweep, -power)
                    ordered_steps.append((order, (higher, lower, column, power - sweep - 1)))
        steps = [step for _, step in sorted(ordered_steps)]
        return HornerSteps(*np.array(steps, np.intp).reshape(-1, 4).T.copy())

    def products(self, values: Array) -> Array:
        """Each monomial but the constant, evaluated at `values`, which has the inputs along its last axis."""
        ones = np.ones_like(values, shape=(*values.shape[:-1], 1))
        products: Array = np.concatenate([values, ones], axis=-1)[..., self._padded_terms].prod(axis=-2)
        return products

    @cached_property
    def _padded_terms(self) -> Array:
        """Degree × terms. Terms of lower degree are padded with the index of an extra input that is always 1."""
        padded = [term + (self.n_inputs,) * (self.degree - len(term)) for term in self.positions if term]
        return np.array(padded, np.intp).reshape(-1, self.degree).T.copy()

    def names(self, inputs: list[str]) -> list[str]:
        """The name of each term but the constant.

        >>> polynomial_terms(2, 2).names(["a", "b"])
        ['a', 'b', 'a^2', 'a b', 'b^2']
        """
        return [_term_name(term, inputs) for term in self.positions if term]

    def __reduce__(self) -> tuple[object, tuple[int, int]]:
        return polynomial_terms, (self.n_inputs, self.degree)


@lru_cache(maxsize=32)
def polynomial_terms(n_inputs: int, degree: int) -> Terms:
    return Terms(n_inputs, degree)


def column_count(n_inputs: int, n_indicators: int, degree: int) -> int:
    """The width of a polynomial's design matrix, including the constant."""
    return comb(n_inputs + degree, degree) + n_indicators


def term_powers(term: Term) -> list[tuple[int, int]]:
    """Each input of the term, with its exponent."""
    return [(column, len(list(repeats))) for column, repeats in groupby(term)]


def _term_name(term: Term, inputs: list[str]) -> str:
    factors = [inputs[column] if power == 1 else f"{inputs[column]}^{power}" for column, power in term_powers(term)]
    return " ".join(factors)


@dataclass(frozen=True, eq=False)
class Basis:
    nodes: Floats
    """Degree × numeric inputs."""
    scales: Floats
    """A power of two for each numeric input of a polynomial, or 1/σ where the inputs are standardised."""
    indicators: int
    """How many sparse columns lie between the constant and the other terms."""

    @property
    def degree(self) -> int:
        return len(self.nodes)

    @property
    def terms(self) -> Terms:
        return polynomial_terms(len(self.scales), self.degree)

    @cached_property
    def width(self) -> int:
        return self.width_at(self.degree)

    def width_at(self, degree: int) -> int:
        """How many leading columns make up a polynomial of this degree."""
        return column_count(len(self.scales), self.indicators, degree)

    def term_columns(self, degree: int) -> slice:
        """The columns of the terms up to `degree`, without the constant. Degree 1 gives the inputs themselves."""
        return slice(1 + self.indicators, self.width_at(degree))

    def columns_of(self, terms: Array) -> Array:
        """The columns of the terms with these indices."""
        return np.where(terms > 0, terms + self.indicators, 0) if self.indicators else terms

    @cached_property
    def recurrence(self) -> Recurrence:
        parents, inputs, node_indices = self.terms.recurrence_indices
        return Recurrence(parents, inputs, self.nodes[node_indices, inputs], self.scales[inputs])

    def expand(self, design: DesignMatrix, row_scales: Floats, extra: Floats | None = None) -> Floats:
        """Each row's terms, followed by its `extra` values, all times its scale. Indicators are left out."""
        extra = np.empty((len(row_scales), 0)) if extra is None else np.ascontiguousarray(extra)
        out = np.empty((len(row_scales), self.width - self.indicators + extra.shape[1]))
        expand_terms(self.recurrence, design.dense, extra, row_scales, out)
        return out

    def with_indicators(self, design: DesignMatrix, terms: Floats) -> Floats:
        """Insert the indicators into a result of `expand`, whose first column holds the row scales."""
        if not self.indicators:
            return terms
        indicators = np.zeros((len(terms), self.indicators))
        rows = np.repeat(np.arange(len(terms)), np.diff(design.starts))
        indicators[rows, design.indices] = terms[rows, 0] * design.values
        return np.hstack([terms[:, :1], indicators, terms[:, 1:]])

    def outputs(self, design: DesignMatrix, weights: Floats) -> Floats:
        """The design matrix times `weights`, a C-ordered matrix with a row for each column."""
        out = np.empty((len(design.dense), weights.shape[1]))
        term_weights = np.concatenate([weights[:1], weights[1 + self.indicators :]]) if self.indicators else weights
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in cache_blocks(len(out), len(term_weights)):
                block = design._replace(dense=design.dense[rows])
                np.matmul(self.expand(block, np.ones(len(block.dense))), term_weights, out=out[rows])
        if self.indicators:
            add_sparse_outputs(design, 1, weights, out)
        return out


def approximate_medians(table: Floats, rows: Rows) -> Floats:
    """Each column's median over a few evenly spaced rows: one of its own values, and seldom an outlier."""
    step = ceil(len(rows) / _MEDIAN_SAMPLE_ROWS)
    sample = np.sort(table[rows[::step]], axis=0)
    return np.array(sample[len(sample) // 2], np.float64)


def choose_basis(numbers: Floats, rows: Rows, fill_values: Floats, degree: int, n_indicators: int) -> Basis:
    """A well-conditioned basis for these rows of `numbers`, whose missing values are imputed with `fill_values`."""
    nodes = np.empty((degree, len(fill_values)))
    medians = approximate_medians(numbers, rows)
    nodes[0] = np.where(np.isnan(medians), fill_values, medians)
    if degree == 1:
        # With no powers to overflow, any power of two near the values' magnitude will do.
        _, exponents = np.frexp(np.maximum(abs(nodes[0]), abs(fill_values)))
        return Basis(nodes, np.ldexp(1.0, -exponents), n_indicators)
    scales = np.empty(len(fill_values))
    scratch = np.empty(len(rows))
    for column, fill_value in enumerate(fill_values):
        values = numbers[:, column][rows].astype(np.float64, copy=False)
        values[np.isnan(values)] = fill_value
        column_nodes = nodes[:, column].copy()
        scales[column] = choose_leja_nodes(values, column_nodes, scratch)
        nodes[:, column] = column_nodes
    return Basis(nodes, scales, n_indicators)
