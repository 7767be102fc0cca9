"""The ramp form of the piecewise-linear embedding, which a network's learnt input scale works on.

The encoder gives each knot an interpolation weight. The optimiser instead steps on ramps that rise from 0 at the
previous knot to 1 at their own, and stay there. A knot's ramp is the sum of its weight and those of all later knots.
"""

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.data.preprocessing.piecewise_linear import PiecewiseLinearEmbedding
from foldwise.data.preprocessing.training_data import subsample_rows
from foldwise.models.mlp.batch_loader import WeightedRows

_ROWS_FOR_MEANS = 5000


def ramp_boundaries(encoder: Encoder) -> Array:
    """Where each group of inputs starts, then the total. A column's ramps are one group; any other input is its own."""
    is_boundary = np.ones(encoder.width + 1, bool)
    for ramps in _ramp_slices(encoder):
        is_boundary[ramps.start + 1 : ramps.stop] = False
    return np.flatnonzero(is_boundary)


def ramp_means(encoder: Encoder, train: WeightedRows) -> Floats:
    """Each ramp's mean over the training rows where its column is not missing, and 0 for any other input."""
    means = np.zeros(encoder.width, np.float32)
    ramp_slices = _ramp_slices(encoder)
    if not ramp_slices:
        return means
    design = encoder.transform(train.dataset.features, subsample_rows(train.rows, _ROWS_FOR_MEANS))
    sparse_sums = np.bincount(design.indices, design.values, encoder.sparse_width)
    column_sums = np.concatenate([np.zeros(encoder.dense_width), sparse_sums])
    for ramps in ramp_slices:
        ramp_sums = np.cumsum(column_sums[ramps][::-1])[::-1]
        n_observed = ramp_sums[0]
        means[ramps] = ramp_sums / (n_observed or 1)
    return means


def _ramp_slices(encoder: Encoder) -> list[slice]:
    """The network's inputs for each numeric column that has knots."""
    embedding = encoder.find(PiecewiseLinearEmbedding)
    if embedding is None:
        return []
    first = encoder.first_column(embedding)
    return [
        slice(first + part.start, first + part.stop) for part in embedding.column_slices() if part.stop > part.start
    ]
