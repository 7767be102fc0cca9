"""The baseline that every model must beat: the best constant, such as the class frequencies or the mean."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.errors import InputError
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.models.estimator import Classifier, Estimator, Regressor
from foldwise.models.family import Candidate, Family
from foldwise.models.fitted import Response
from foldwise.models.member import Member


@dataclass(frozen=True, eq=False)
class ConstantPredictor:
    precision: ClassVar[type[np.floating[Any]]] = np.float32
    is_cheap: ClassVar[bool] = True

    values: Floats

    def outputs(self, design: DesignMatrix) -> Floats:
        return np.tile(self.values, (len(design.dense), 1))

    def check(self, encoder: Encoder, outputs: int) -> None:
        if self.values.shape != (outputs,):
            raise InputError("The constant guess does not fit its target.")


class Baseline(Estimator):
    def fit_member(self, dataset: Dataset, rows: Rows) -> Member:
        weights = self.training_weights(dataset, rows)[rows]
        values = dataset.coding.loss.best_constant(dataset.targets[rows], weights, dataset.coding.n_outputs)
        return Member(dataset.encoder(EncoderConfig(), rows), ConstantPredictor(values))


class BaselineClassifier(Baseline, Classifier):
    """Predicts the class frequencies.

    With `sees_all`, those are the whole dataset's on every fold. Otherwise holding out a row makes its class the
    rarer of two balanced ones, and under leave-one-out the predicted label is always wrong.
    """

    def __init__(self, sees_all: bool = False) -> None:
        self.sees_all = sees_all

    def fit_member(self, dataset: Dataset, rows: Rows) -> Member:
        return super().fit_member(dataset, dataset.rows if self.sees_all else rows)


class BaselineRegressor(Baseline, Regressor):
    """Predicts the mean."""


class BaselineFamily(Family):
    name = "baseline"
    description = "a constant"
    can_stack = False

    def phrase(self, candidate_name: str) -> str:
        return "the constant guess"

    def candidates(self, dataset: Dataset, needs: Response, seed: int) -> list[Candidate]:
        if dataset.coding.is_classification:
            estimator: Baseline = BaselineClassifier(sees_all=needs == "labels" and dataset.times is None)
        else:
            estimator = BaselineRegressor()
        return [Candidate("baseline", self, estimator, complexity=0)]
