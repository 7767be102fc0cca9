"""What the learnt input scale needs to know about an encoder's piecewise-linear features."""

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.data.preprocessing.encoder_fit import spread_sample
from foldwise.models.mlp.feed import Sample

_ROWS_FOR_MEANS = 5000


def ramp_runs(encoder: Encoder) -> Array:
    """Where each number's knots start among the inputs, and the end of the last. Any other input is a run of one."""
    counts = encoder.knot_counts[encoder.knot_counts > 0]
    ones = (np.ones(encoder.dense_width, np.int64), np.ones(encoder.sparse_width - counts.sum(), np.int64))
    return np.cumsum(np.concatenate([[0], ones[0], counts, ones[1]]))


def ramp_means(encoder: Encoder, train: Sample) -> Floats:
    """A ramp is 1 for the rows at or past its knot, so its mean is a running total of the knots' shares."""
    means, counts = np.zeros(encoder.dense_width + encoder.sparse_width, np.float32), encoder.knot_counts
    if counts.any():
        design = encoder.transform(train.dataset.features, spread_sample(train.rows, _ROWS_FOR_MEANS))
        shares = np.bincount(design.indices, design.values, encoder.sparse_width)
        for stop, count in zip(np.cumsum(counts)[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True):
            reached = np.cumsum(shares[stop - count : stop][::-1])[::-1]
            means[encoder.dense_width + stop - count :][:count] = reached / (reached[0] or 1)
    return means
