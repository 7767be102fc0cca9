"""Fitting any of foldwise's models under a `TimeTreatment`, by showing it another view of the dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from weakref import WeakKeyDictionary

import numpy as np

from foldwise.arrays import Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.data.table.features import Features
from foldwise.models.forecasting.regression import TimeRegression
from foldwise.models.forecasting.terms import clock_values
from foldwise.models.forecasting.treatment import TimeTreatment
from foldwise.models.forecasting.trend import Trend
from foldwise.models.jobs import Checkpoint, Event, Job, Predicted, TrainingLoss
from foldwise.models.member import Member
from foldwise.threads import one_blas_thread

# Every candidate asks for the same fold's trend.
_TRENDS: WeakKeyDictionary[Dataset, dict[tuple[TimeTreatment, bytes], Trend]] = WeakKeyDictionary()


def can_detrend(dataset: Dataset) -> bool:
    """A trend can be subtracted from quantities, but not from classes."""
    return dataset.coding.loss.is_affine_equivariant


@dataclass(frozen=True, eq=False)
class Detrending:
    """A treatment of time, as it applies to one model on one set of training rows."""

    treatment: TimeTreatment
    is_linear: bool
    trend: Trend | None

    @classmethod
    def fit(cls, treatment: TimeTreatment, dataset: Dataset, rows: Rows, is_linear: bool) -> "Detrending":
        if not ((can_detrend(dataset) or treatment.continues_logits) and dataset.weights[rows].any()):
            return cls(treatment, is_linear, None)
        trends = _TRENDS.setdefault(dataset, {})
        key = (replace(treatment, shows_clock=False), sha256(rows.tobytes()).digest())
        if key not in trends:
            with one_blas_thread:
                regression = TimeRegression(dataset, rows, treatment.columns)
                estimate = regression.logit_continuation if treatment.continues_logits else regression.trend
                trends[key] = estimate(treatment)
        trend = trends[key]
        return cls(treatment, is_linear, trend.or_none())

    def view(self, dataset: Dataset) -> Dataset:
        """The dataset as the model is to see it."""
        targets = dataset.targets
        if (trend := self.trend) is not None and can_detrend(dataset):
            targets = targets - trend.outputs(dataset.features, slice(None))
            if trend.level is not None and trend.clock is None:
                targets -= trend.level.at(clock_values(dataset, self.treatment.columns))
        roles = (dataset.weights, dataset.groups, dataset.times)
        return _View(dataset.X, dataset.y, dataset.coding, targets, *roles, dataset.schema, base=dataset, rule=self)

    def restore(self, member: Member) -> Member:
        """A member that was fitted to the view, with the trend added back. With no clock, every row is a later one."""
        trend = self.trend
        if trend is not None and trend.clock is None:
            trend = replace(trend, level=None).or_none()
        return replace(member, trend=trend)


@dataclass(frozen=True, eq=False, kw_only=True)
class _View(Dataset):
    """Its encoders hold and hide columns as the treatment says, and go on doing so inside the fitted model."""

    base: Dataset
    rule: Detrending

    @property
    def features(self) -> Features:
        return self.base.features

    def encoder(self, config: EncoderConfig, rows: Rows, n_jobs: int | None = None) -> Encoder:
        config = self.rule.treatment.encoder_config(config, self.schema, self.rule.is_linear)
        return self.base.encoder(config, self.base.rows if rows is self.rows else rows, n_jobs)


@dataclass(frozen=True)
class DetrendedJob:
    """Runs a job on the view and adds the trend back. Its folds, which it counts from 0, start at `first_fold`."""

    job: Job
    detrending: Detrending
    first_fold: int

    @property
    def grid_indices(self) -> Sequence[int]:
        return self.job.grid_indices

    def run(self, dataset: Dataset) -> Iterator[Event]:
        trend = self.detrending.trend
        for event in self.job.run(self.detrending.view(dataset)):
            match event:
                case Predicted(rows=rows, outputs=outputs):
                    if trend is not None:
                        outputs = outputs + trend.outputs(dataset.features, rows)[:, np.newaxis]
                    yield replace(event, fold=self.first_fold + event.fold, outputs=outputs)
                case Checkpoint(member=member):
                    yield replace(event, fold=self.first_fold + event.fold, member=self.detrending.restore(member))
                case TrainingLoss():
                    yield replace(event, fold=self.first_fold + event.fold)
                case _:
                    yield event
