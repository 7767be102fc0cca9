"""Products with a linear model's columns: the constant, then the design's pairs, then its dense values."""

from foldwise.arrays import Array
from foldwise.kernels.encoding.design import Design
from foldwise.kernels.jit.decorators import kernel
from foldwise.kernels.linear.triangular import add_multiple
from foldwise.kernels.simd.memory import address, lanes, store
from foldwise.kernels.simd.streaming import load_some
from foldwise.kernels.simd.tiles import Matrix, Strided, multiply

PANEL_ROWS, PANEL_WIDTH = 96, 32
"""The dense products are taken between copies of this shape, which stay in the nearest cache."""


@kernel
def add_dense_products(dense: Array, products: Array, panels: Array) -> None:
    """Add denseᵀ · dense to the upper triangle of `products`, whose rows are padded to whole vectors.

    Up to a few hundred columns, this is quicker than OpenBLAS's routine.
    """
    count, size, stride = dense.shape[1], PANEL_ROWS * PANEL_WIDTH, products.shape[1]
    step = lanes(address(panels))
    for first in range(0, len(dense), PANEL_ROWS):
        rows = min(PANEL_ROWS, len(dense) - first)
        for row in range(rows):
            values, copy = address(dense) + (first + row) * count, address(panels) + row * PANEL_WIDTH
            for at in range(0, count, step):
                store(copy + (at // PANEL_WIDTH * size + at % PANEL_WIDTH), load_some(values + at, count - at, values))
        for edge in range(0, count, PANEL_WIDTH):
            right, width = address(panels) + edge * PANEL_ROWS, min(PANEL_WIDTH, count - edge)
            top = 0
            while top < edge + width:
                # On the diagonal, half a panel at a time leaves out most of the lower triangle.
                height, skip = min(PANEL_WIDTH if top < edge else PANEL_WIDTH // 2, count - top), max(top - edge, 0)
                left = Strided(address(panels) + (top // PANEL_WIDTH * size + top % PANEL_WIDTH), 1, PANEL_WIDTH)
                out = Matrix(address(products) + (top * stride + edge + skip), stride)
                multiply(out, out, left, Matrix(right + skip, PANEL_WIDTH), (height, width - skip, rows))
                top += height


@kernel
def mirror(upper: Array, out: Array) -> None:
    """Fill the symmetric matrix `out` from an upper triangle."""
    for row in range(len(out)):
        for column in range(row, len(out)):
            out[row, column] = out[column, row] = upper[row, column]


@kernel
def add_pair_outputs(design: Design, step: int, weights: Array, out: Array) -> None:
    """out += pairs · weights, for every `step`th row. Row 0 of `weights` belongs to the constant and is not used."""
    count = out.shape[1]
    for row in range(len(out)):
        for pair in range(design.starts[row * step], design.starts[row * step + 1]):
            source = address(weights) + (1 + design.indices[pair]) * count
            add_multiple(address(out) + row * count, float(design.values[pair]), source, count)


@kernel
def add_pair_products(design: Design, rows: Array, dense: Array, with_pairs: Array, with_dense: Array) -> None:
    """Add the weighted products of the pairs of `rows` with each other, one way round, and with `dense`.

    Each row of `dense` has been multiplied by the root of its weight, which is thus its first value.
    """
    count = dense.shape[1]
    for position in range(len(rows)):
        root, first = dense[position, 0], design.starts[rows[position]]
        for pair in range(first, design.starts[rows[position] + 1]):
            index, value = design.indices[pair], design.values[pair] * root
            add_multiple(address(with_dense) + index * count, value, address(dense) + position * count, count)
            products = address(with_pairs) + index * len(with_pairs)
            for other in range(first, pair + 1):
                products[design.indices[other]] += value * root * design.values[other]
