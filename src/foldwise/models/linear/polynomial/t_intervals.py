"""Exact prediction intervals for least squares: t · s · √(1 + the row's leverage)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from foldwise.arguments import check_number
from foldwise.arrays import Floats
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.table.features import Features
from foldwise.errors import InputError
from foldwise.models.linear.basis import blocks
from foldwise.models.linear.predictor import LinearPredictor
from foldwise.models.member import Member
from foldwise.threads import one_blas_thread


def least_squares_of(members: Sequence[Member], coding: TargetCoding) -> LinearPredictor | None:
    """A model's predictor, if it is a lone fit that knows its own errors."""
    if coding.is_classification or len(members) != 1 or members[0].bounds is not None:
        return None
    predictor = members[0].predictor
    return predictor if isinstance(predictor, LinearPredictor) and predictor.uncertainty else None


def t_offsets(
    members: Sequence[Member], coding: TargetCoding, features: Features, level: float, is_of_mean: bool
) -> Floats:
    """What to add to each prediction for the low and the high end, as rows × targets × 2."""
    if (predictor := least_squares_of(members, coding)) is None:
        raise InputError("Only a polynomial with alpha=0 and more rows than coefficients has exact t intervals.")
    level, encoder = check_number("level", level, below=1, may_be_zero=False), members[0].encoder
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
