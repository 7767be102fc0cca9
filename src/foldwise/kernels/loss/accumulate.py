"""Weighted sums of losses that have already been computed."""

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import kernel
from foldwise.kernels.loss.formulas import add_weighted
from foldwise.kernels.simd.memory import address, lanes, load, load_partial, masked_load, store
from foldwise.kernels.simd.vector import fma, prefix_mask, reduce_sum, splat


@kernel
def weighted_sum(losses: Array, weights: Array) -> float:
    """Σ weight·loss in the dtype of the weights. A weight of 0 adds nothing, even if its loss is infinite or NaN."""
    like = address(weights)
    total = splat(0, like)
    for offset in range(0, losses.size, lanes(like)):
        remaining = losses.size - offset
        weight = load_partial(address(weights) + offset, remaining, like)
        loss = load_partial(address(losses) + offset, remaining, like)
        total = add_weighted(total, weight, loss)
    return float(reduce_sum(total))


@kernel
def add_losses(values: Array, targets: Array, weights: Array, group_of_row: Array, sums: Array) -> None:
    """Scatter-add many candidates' weighted losses: `sums[group_of_row[i]] += weights[i] * losses[i]`.

    `values` is rows × candidates. If `targets` is empty, the values are the losses. Otherwise they are predictions,
    and the losses are their squared errors. The rows of `sums` must be padded to whole vectors.
    """
    n_candidates = values.shape[1]
    for row in range(len(values)):
        if weights[row] == 0:
            continue
        row_values = address(values) + row * n_candidates
        group_sums = address(sums) + group_of_row[row] * sums.shape[1]
        weight = splat(weights[row], group_sums)
        for offset in range(0, n_candidates, lanes(group_sums)):
            loss = masked_load(prefix_mask(n_candidates - offset, group_sums), row_values + offset)
            if len(targets) > 0:
                error = loss - targets[row]
                loss = error * error
            store(group_sums + offset, fma(loss, weight, load(group_sums + offset)))
