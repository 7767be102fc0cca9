"""What the kernels behind `foldwise.losses` have in common. They all have this signature:

    kernel(values, targets, labels, losses, out, n_classes, options) -> float

- `values` are the logits or probabilities, and `targets` has one number for each of them.
- `labels` has one number for each loss. At most one of `targets` and `labels` is non-empty.
- `losses` receives the losses unless it is empty. Its dtype sets the precision of the computation.
- `out` receives one result for each value, such as a gradient or a probability, unless it is empty.
- `options` holds the fields of `LossOptions` as a plain tuple, for which Numba's dispatch is faster.

All arrays are flat. The kernel returns the sum of the losses in float64. Invalid input makes its row's loss NaN, so
validation needs no separate pass.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from foldwise.kernels.jit.decorators import inlined
from foldwise.kernels.simd.vector import Mask, Vector, clamp_min, where
from foldwise.probabilities import RANGE_TOLERANCE

LossKernel: TypeAlias = Callable[..., float]

PREFETCH_DISTANCE = 1024
"""In elements. With this much arithmetic per load, the hardware prefetcher does not run far enough ahead."""


class LossOptions(NamedTuple):
    label_smoothing: float = 0.0
    min_probability: float = 0.0
    """Predicted probabilities are clipped to the range from this to `max_probability`."""
    max_probability: float = 1.0
    sum_tolerance: float = 0.0
    """How far from 1 a row of probabilities may sum."""
    gradient_scale: float = 1.0


@inlined
def is_probability(value: Vector) -> Mask:
    return abs(value - 0.5) <= 0.5 + RANGE_TOLERANCE


@inlined
def clip(value: Vector, minimum: float, maximum: float) -> Vector:
    """Like `np.clip`. NaN stays NaN."""
    return clamp_min(where(value > maximum, maximum, value), minimum)
