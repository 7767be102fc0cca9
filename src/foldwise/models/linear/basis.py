"""The columns that a linear model works in: the constant, the encoder's indicators, then the other terms.

A term is a product of factors (x − node)·scale. The nodes are values of the input itself, in Leja's order, so
the columns are far from parallel whatever the input's origin, units or outliers. Every value is computed to
full precision, and a power that the input's distinct values cannot determine is exactly zero.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.kernels.encoding.design import Design
from foldwise.kernels.linear.polynomial import Recurrence, choose_nodes, expand_terms
from foldwise.kernels.linear.products import add_pair_outputs
from foldwise.kernels.simd.processor import VECTOR_BYTES, aligned_zeros
from foldwise.models.linear.terms import Terms, terms_of

CACHED_CELLS = 2**16
"""How many float64 values a block of work holds, so that it stays in a core's cache."""
LANES = VECTOR_BYTES // 8
"""How many float64 values fill a vector."""
_SAMPLE_ROWS = 15


@dataclass(frozen=True, eq=False)
class Basis:
    nodes: Floats
    """A row for each power, and a column for each numeric input."""
    scales: Floats
    indicators: int

    @property
    def degree(self) -> int:
        return len(self.nodes)

    @property
    def terms(self) -> Terms:
        return terms_of(len(self.scales), self.degree)

    @cached_property
    def width(self) -> int:
        return self.width_at(self.degree)

    def width_at(self, degree: int) -> int:
        """How many of the first columns make up a polynomial of this degree."""
        return self.terms.count(degree) + self.indicators

    def columns_of(self, terms: Array) -> Array:
        return np.where(terms > 0, terms + self.indicators, 0) if self.indicators else terms

    @cached_property
    def recurrence(self) -> Recurrence:
        parents, inputs, node_numbers = self.terms.growth
        return Recurrence(parents, inputs, self.nodes[node_numbers, inputs], self.scales[inputs])

    def expand(self, design: Design, roots: Floats, extra: Floats | None = None) -> Floats:
        """The terms of each row and then its `extra` values, all times its root."""
        extra = np.empty((len(roots), 0)) if extra is None else np.ascontiguousarray(extra)
        out = np.empty((len(roots), self.width - self.indicators + extra.shape[1]))
        expand_terms(self.recurrence, design.dense, extra, roots, out)
        return out

    def with_indicators(self, design: Design, terms: Floats) -> Floats:
        """The result of `expand` with the indicators in their place."""
        if not self.indicators:
            return terms
        marks = np.zeros((len(terms), self.indicators))
        rows = np.repeat(np.arange(len(terms)), np.diff(design.starts))
        marks[rows, design.indices] = terms[rows, 0] * design.values
        return np.hstack([terms[:, :1], marks, terms[:, 1:]])

    def outputs(self, design: Design, weights: Floats) -> Floats:
        """The columns of each row times `weights`, a C-ordered matrix with a row for each column."""
        out = np.empty((len(design.dense), weights.shape[1]))
        of_terms = np.concatenate([weights[:1], weights[1 + self.indicators :]]) if self.indicators else weights
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in blocks(len(out), len(of_terms)):
                part = design._replace(dense=design.dense[rows])
                np.matmul(self.expand(part, np.ones(len(part.dense))), of_terms, out=out[rows])
        if self.indicators:
            add_pair_outputs(design, 1, weights, out)
        return out


def aligned_matrix(rows: int, columns: int) -> Floats:
    """Zeros, with each row padded to whole vectors."""
    padded = -(-columns // LANES) * LANES
    return aligned_zeros(rows * padded, np.float64).reshape(rows, padded)


def blocks(rows: int, width: int, least: int = 64) -> Iterator[slice]:
    """Stretches of rows that stay in cache at this many values a row."""
    size = max(least, CACHED_CELLS // max(1, width))
    return (slice(start, start + size) for start in range(0, rows, size))


def typical_values(table: Floats, rows: Rows) -> Floats:
    """The middle of a few evenly spaced rows: for each column, one of its own values and seldom an outlier."""
    sample = np.sort(table[rows[:: -(-len(rows) // _SAMPLE_ROWS)]], axis=0)
    return np.array(sample[len(sample) // 2], np.float64)


def choose_basis(numbers: Floats, rows: Rows, fills: Floats, degree: int, indicators: int) -> Basis:
    """The basis that suits these rows of `numbers`, whose missing values stand for `fills`."""
    nodes = np.empty((degree, len(fills)))
    first = typical_values(numbers, rows)
    nodes[0] = np.where(np.isnan(first), fills, first)
    if degree == 1:
        # With no powers to overflow, any scale near the values' own will do.
        return Basis(nodes, np.ldexp(1.0, -np.frexp(np.maximum(abs(nodes[0]), abs(fills)))[1]), indicators)
    scales, products = np.empty(len(fills)), np.empty(len(rows))
    for column, fill in enumerate(fills):
        values, chosen = numbers[:, column][rows].astype(np.float64, copy=False), nodes[:, column].copy()
        values[np.isnan(values)] = fill
        scales[column] = choose_nodes(values, chosen, products)
        nodes[:, column] = chosen
    return Basis(nodes, scales, indicators)
