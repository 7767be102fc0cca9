"""One model's losses on some held-out rows, reduced to what its score and confidence interval need."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isnan

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.metrics.metric import Metric
from foldwise.metrics.predictions import NO_PROPORTIONS, Batches, Proportions
from foldwise.metrics.sampling_units import SamplingUnits


@dataclass(frozen=True, eq=False)
class LossSample:
    metric: Metric
    units: SamplingUnits
    sums: Floats
    """The weighted sum of the losses in each unit."""
    proportions: Proportions = NO_PROPORTIONS

    @classmethod
    def of(cls, metric: Metric, units: SamplingUnits, batches: Batches, is_used: Array | None = None) -> "LossSample":
        """`is_used` says which of the batches' unit numbers are among `units`, if not all are."""
        losses_of, proportions = metric.accumulate(batches)
        sums = np.zeros(len(units.weights if is_used is None else is_used))
        for batch in batches:
            sums += np.bincount(batch.units, losses_of(batch) * batch.weights, len(sums))
        return cls(metric, units, sums if is_used is None else sums[is_used], proportions)

    @property
    def mean(self) -> float:
        return float(self.units.mean(self.sums))

    @property
    def is_defined(self) -> bool:
        needs_proportions = self.metric.is_pooled and self.metric.interval == "wilson"
        return not (isnan(self.mean) or (needs_proportions and not len(self.proportions.rates)))


References = Mapping[object, LossSample]
"""A model's losses on other held-out rows, by each metric's `definition`."""
