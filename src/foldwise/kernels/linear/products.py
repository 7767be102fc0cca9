"""Matrix products with a linear model's design matrix, which has a dense block and a sparse block in CSR form."""

from foldwise.arrays import Array
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.kernels.jit.decorators import kernel
from foldwise.kernels.linear.triangular import axpy
from foldwise.kernels.simd.matmul import Matrix, StridedMatrix, gemm
from foldwise.kernels.simd.memory import address, lanes, load_partial, store

# The dense block is packed into panels of this shape, which stay in the L1 cache.
PANEL_ROWS = 96
PANEL_WIDTH = 32


@kernel
def add_dense_gram(dense: Array, gram: Array, panels: Array) -> None:
    """Add denseᵀ · dense to the upper triangle of `gram`, whose rows are padded to whole vectors.

    `panels` is scratch. Up to a few hundred columns, this is quicker than OpenBLAS's `syrk`.
    """
    n_columns = dense.shape[1]
    panel_size = PANEL_ROWS * PANEL_WIDTH
    stride = gram.shape[1]
    n_lanes = lanes(address(panels))
    for first in range(0, len(dense), PANEL_ROWS):
        n_rows = min(PANEL_ROWS, len(dense) - first)
        for row in range(n_rows):
            values = address(dense) + (first + row) * n_columns
            packed = address(panels) + row * PANEL_WIDTH
            for at in range(0, n_columns, n_lanes):
                destination = packed + (at // PANEL_WIDTH * panel_size + at % PANEL_WIDTH)
                store(destination, load_partial(values + at, n_columns - at, values))
        for column in range(0, n_columns, PANEL_WIDTH):
            right = address(panels) + column * PANEL_ROWS
            width = min(PANEL_WIDTH, n_columns - column)
            top = 0
            while top < column + width:
                # On the diagonal, half a panel at a time leaves out most of the lower triangle.
                height = min(PANEL_WIDTH if top < column else PANEL_WIDTH // 2, n_columns - top)
                skip = max(top - column, 0)
                left = StridedMatrix(
                    address(panels) + (top // PANEL_WIDTH * panel_size + top % PANEL_WIDTH), 1, PANEL_WIDTH
                )
                out = Matrix(address(gram) + (top * stride + column + skip), stride)
                gemm(out, out, left, Matrix(right + skip, PANEL_WIDTH), (height, width - skip, n_rows))
                top += height


@kernel
def symmetrise(upper: Array, out: Array) -> None:
    """Fill the symmetric matrix `out` from an upper triangle."""
    for row in range(len(out)):
        for column in range(row, len(out)):
            value = upper[row, column]
            out[row, column] = value
            out[column, row] = value


@kernel
def add_sparse_outputs(design: DesignMatrix, row_step: int, weights: Array, out: Array) -> None:
    """out += sparse block · weights[1:], for every `row_step`th row. Row 0 of `weights` is the unused intercept."""
    n_outputs = out.shape[1]
    for row in range(len(out)):
        for entry in range(design.starts[row * row_step], design.starts[row * row_step + 1]):
            column_weights = address(weights) + (1 + design.indices[entry]) * n_outputs
            axpy(address(out) + row * n_outputs, float(design.values[entry]), column_weights, n_outputs)


@kernel
def add_sparse_gram(design: DesignMatrix, rows: Array, dense: Array, sparse_gram: Array, cross_gram: Array) -> None:
    """Add the weighted sparseᵀ · sparse of `rows` to `sparse_gram`, and sparseᵀ · dense to `cross_gram`.

    A product of two sparse columns goes to only one side of the diagonal. Each row of `dense` starts with the
    constant and has been multiplied by √(sample weight), which is therefore its first value.
    """
    n_dense = dense.shape[1]
    for position in range(len(rows)):
        sqrt_weight = dense[position, 0]
        first = design.starts[rows[position]]
        for entry in range(first, design.starts[rows[position] + 1]):
            column = design.indices[entry]
            value = design.values[entry] * sqrt_weight
            axpy(address(cross_gram) + column * n_dense, value, address(dense) + position * n_dense, n_dense)
            gram_row = address(sparse_gram) + column * len(sparse_gram)
            for other in range(first, entry + 1):
                gram_row[design.indices[other]] += value * sqrt_weight * design.values[other]
