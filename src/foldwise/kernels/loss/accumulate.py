"""Adding many candidates' losses into the sums that scores and intervals are made from."""

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import kernel
from foldwise.kernels.simd.memory import address, lanes, load, load_where, store
from foldwise.kernels.simd.vector import first_lanes, fma, splat


@kernel
def add_losses(values: Array, targets: Array, weights: Array, units: Array, sums: Array) -> None:
    """Add each row's weighted losses to its unit's row of `sums`.

    `values` is rows by candidates. They are losses, or predictions if there is a target for each row, and
    the loss is then the squared error. The rows of `sums` are padded to whole vectors.
    """
    candidates, stride = values.shape[1], sums.shape[1]
    for row in range(len(values)):
        if weights[row] == 0:
            continue
        source, unit = address(values) + row * candidates, address(sums) + units[row] * stride
        weight = splat(weights[row], unit)
        for at in range(0, candidates, lanes(unit)):
            loss = load_where(first_lanes(candidates - at, unit), source + at)
            if len(targets) > 0:
                error = loss - targets[row]
                loss = error * error
            store(unit + at, fma(loss, weight, load(unit + at)))
