"""Exact prediction intervals for least squares: t · s · √(1 + the row's leverage)."""

import numpy as np
from scipy.special import stdtrit

from foldwise.arrays import Floats
from foldwise.data.encoder import Encoder
from foldwise.data.schema import Features
from foldwise.models.linear.basis import blocks
from foldwise.models.linear.predictor import LinearPredictor
from foldwise.threads import one_blas_thread


def t_offsets(
    encoder: Encoder, predictor: LinearPredictor, features: Features, level: float, is_of_mean: bool
) -> Floats:
    """What to add to each prediction for the low and the high end, as rows × targets × 2."""
    errors, leverages = predictor.uncertainty, np.empty(len(features))
    assert errors is not None
    root = np.require(errors.roots[0], np.float64, ["C", "A", "W"])
    with one_blas_thread, np.errstate(over="ignore"):
        for rows in blocks(len(features), len(root), least=256):
            design = encoder.transform(features, rows, predictor.precision)
            leverages[rows] = np.square(predictor.basis.outputs(design, root)).sum(axis=1)
    reaches = stdtrit(errors.degrees_of_freedom, (1 + level) / 2) * np.sqrt(
        leverages + (0 if is_of_mean else 1 / errors.row_weight)
    )
    offsets: Floats = np.multiply.outer(np.multiply.outer(reaches, errors.spreads), [-1, 1])
    return offsets
