"""One member of an ensemble: an encoder, and a predictor of the encoded rows."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.data.table.features import Features
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.models.forecasting.trend import Trend


class Predictor(Protocol):
    """Fitted parameters that map encoded rows to outputs, which are on the scale of the loss's link.

    A predictor is a frozen dataclass of arrays and plain values, so that the model file can hold it.
    """

    @property
    def precision(self) -> type[np.floating[Any]]:
        """The dtype in which it reads the dense columns of a design matrix."""

    @property
    def is_cheap(self) -> bool:
        """Whether predicting a row costs about as little as reading it, so that rows are best taken many at a time."""

    def outputs(self, design: DesignMatrix) -> Floats:
        """A new array of rows × outputs."""

    def check(self, encoder: Encoder, outputs: int) -> None:
        """Raise `InputError` unless its arrays fit the encoder's inputs and this many outputs."""


@dataclass(frozen=True, eq=False)
class Member:
    encoder: Encoder
    predictor: Predictor
    weight: float = 1.0
    bounds: Floats | None = None
    """2 × outputs: the range that its outputs are clipped to, so that it cannot extrapolate far."""
    trend: Trend | None = None
    """Added to the clipped outputs, if the predictor was fitted to what the trend leaves."""

    def outputs(self, features: Features, rows: Rows | slice) -> Floats:
        outputs = self.predictor.outputs(self.encoder.transform(features, rows, self.predictor.precision))
        if self.bounds is not None:
            outputs = outputs.clip(*self.bounds)
        return outputs if self.trend is None else outputs + self.trend.outputs(features, rows)
