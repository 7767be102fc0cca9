"""Finding the sampling units on which one model's loss explodes, as it does at a mistyped or a far input.

The functions take `sums`, a model's training loss in each unit, and return a mask of the units. NaN is never wild.
"""

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.metrics.definitions import loss_metric
from foldwise.resampling.plan import CVPlan

# A wild loss is this many times the usual one: an error of five standard deviations.
_WILD_RATIO = 25
# It must also be this fraction of the other model's total, or it could change little.
_WILD_FRACTION = 0.1
# With this fraction of the constant's total, one unit can cancel what a model gains on all the others.
_DECISIVE_FRACTION = 0.5
_MIN_UNITS_TO_OVERRULE_ONE = 15
# A model explains a far target if it loses less than this fraction of what a constant does there.
_EXPLAINED_FRACTION = 0.1


def wild_units(plan: CVPlan, sums: Floats, reference: Floats, fraction: float = _WILD_FRACTION) -> Array:
    """Where a model's loss explodes, and that of the `reference` model does not."""
    weights = plan.units.weights
    excess = sums - reference
    is_large = excess > fraction * reference.sum()
    if not is_large.any():
        return np.asarray(is_large)
    # The usual loss leaves out the worst tenth of the units, which would hide one another.
    usual_units = np.argsort(sums / weights)[: max(1, len(sums) * 9 // 10)]
    usual = max(sums[usual_units].sum() / weights[usual_units].sum(), loss_metric(plan.dataset.coding).chance_loss)
    return np.asarray(is_large & (excess > _WILD_RATIO * usual * weights))


def decisive_units(plan: CVPlan, sums: Floats, constant_sums: Floats) -> Array:
    """The wild units that alone could make a model look no better than a constant.

    There are none among a few units, or for classes. A huge loss there is as often the only sign of overfitting.
    """
    if len(sums) < _MIN_UNITS_TO_OVERRULE_ONE or plan.dataset.coding.is_classification:
        return np.zeros(len(sums), bool)
    return wild_units(plan, sums, constant_sums, _DECISIVE_FRACTION)


def explained_far_units(plan: CVPlan, sums: Floats, constant_sums: Floats) -> Array:
    """Where the target is far from all the others, and the model predicts that it will be."""
    return np.asarray(wild_units(plan, constant_sums, sums) & (sums < _EXPLAINED_FRACTION * constant_sums))
