"""What foldwise's estimators share: scikit-learn's conventions around one fitted `Model`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from foldwise.arguments import check_number
from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding, classification_coding, regression_coding
from foldwise.data.table.features import Features
from foldwise.errors import FitError, InputError
from foldwise.models.forecasting.treatment import TimeTreatment
from foldwise.models.jobs import FitRequest, Job, Params
from foldwise.models.member import Member
from foldwise.models.model import Model
from foldwise.models.novelty.profile import quick_profile
from foldwise.models.running_stats import RunningStats, cannot_continue_error
from foldwise.threads import one_blas_thread, thread_count, thread_pool

_CELLS_FOR_A_THREAD = 2**21


class Estimator(BaseEstimator, ABC):  # type: ignore[misc]
    """Everything learnt is in `model_`. The other fitted attributes are views of it, so saving it loses nothing."""

    is_native: ClassVar[bool] = True
    """It can be fitted to a `Dataset`, and releases the GIL while it trains."""
    has_loo_shortcut: ClassVar[bool] = False
    """Whether its jobs get every leave-one-out prediction from a single fit."""

    time_treatment: TimeTreatment | None = None
    """Set by `select` on its own candidates under `order_by`. It is their learner that applies it."""

    model_: Model
    _running_stats: RunningStats | None = None

    @staticmethod
    @abstractmethod
    def target_coding_for(y: Any) -> TargetCoding: ...

    @abstractmethod
    def fit_member(self, dataset: Dataset, rows: Rows) -> Member:
        """Fit to `rows` alone, which may repeat, without changing this estimator."""

    def jobs(self, request: FitRequest, dataset: Dataset) -> list[Job] | None:
        """Jobs that cover every grid point on every fold, or `None` for one `fit_member` call each."""
        return None

    def checkpoint_count(self) -> int:
        """How many checkpoints of each fold's model its jobs report, when a request asks for them."""
        return 1

    @property
    def is_linear(self) -> bool:
        """Whether its outputs are linear in the numeric inputs, so that it can carry a trend on by itself."""
        return False

    def complexity(self, params: Params) -> tuple[float, ...]:
        """A sort key that puts the simplest grid point first, for the one-standard-error rule."""
        return ()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        dataset = Dataset.of(X, y, self.target_coding_for(y), sample_weight=sample_weight)
        return self.fit_dataset(dataset, dataset.rows)

    def fit_dataset(self, dataset: Dataset, rows: Rows) -> Self:
        return self._fit_model(dataset, rows, lambda: self._fit_own_member(dataset, rows))

    def _fit_model(self, dataset: Dataset, rows: Rows, fit_member: Callable[[], Member]) -> Self:
        """Set `model_` to the member that `fit_member` returns, with a profile of the training rows."""
        with one_blas_thread:
            if dataset.features.numbers.size > _CELLS_FOR_A_THREAD and thread_count(self._threads) > 1:
                # A fit starts with single-threaded passes, so another thread finds the columns' ranges meanwhile.
                pending = thread_pool().submit(quick_profile, dataset, rows)
                member = fit_member()
                profile = pending.result()
            else:
                member = fit_member()
                profile = quick_profile(dataset, rows)
        self.model_ = Model.of_one(member, dataset, profile)
        self._running_stats = RunningStats.of(dataset, rows, profile)
        return self

    def _fit_own_member(self, dataset: Dataset, rows: Rows) -> Member:
        """Like `fit_member`, but for this estimator's own model, so it may store the state that `partial_fit` needs."""
        return self.fit_member(dataset, rows)

    def _next_chunk(self, X: Any, y: Any, sample_weight: Any, coding: TargetCoding | None = None) -> Dataset:
        if self._running_stats is not None:
            return self._running_stats.next_chunk(X, y, sample_weight, type(self).__name__)
        if self.__sklearn_is_fitted__():
            raise cannot_continue_error(type(self).__name__)
        return Dataset.of(X, y, coding or self.target_coding_for(y), sample_weight=sample_weight)

    def predict(self, X: Any) -> Array:
        return self._model.predictions(self._features(X), None, self._threads)

    def unusual(self, X: Any) -> pl.Series:
        """Why each row is unlike the training rows, or null where it is like them."""
        return self._model.unusual(X)

    def training_weights(self, dataset: Dataset, rows: Rows) -> Floats:
        """The weight that each of the dataset's rows has when `rows` are trained on."""
        if not dataset.weights[rows].any():
            raise FitError("Every training row has a sample_weight of zero.")
        return dataset.weights

    @property
    def n_features_in_(self) -> int:
        check_is_fitted(self)
        return self.model_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        check_is_fitted(self)
        return self.model_.feature_names_in_

    @property
    def _model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.model_

    def _features(self, X: Any) -> Features:
        return self._model.schema.features(X, type(self).__name__)

    @property
    def _threads(self) -> int | None:
        return getattr(self, "n_jobs", -1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    target_coding_for = staticmethod(regression_coding)

    def predict_interval(self, X: Any, level: float = 0.95, *, method: str = "auto") -> Floats:
        """A (low, high) for each row's own value; for several targets, rows × targets × 2.

        `method` is "t", which only an unpenalised polynomial has and which "auto" prefers, or "conformal".
        """
        return self._model.predict_interval(X, level, method=method)

    def mean_interval(self, X: Any, level: float = 0.95) -> Floats:
        """A confidence interval for the mean at each row's inputs. Only an unpenalised polynomial has one."""
        return self._model.mean_interval(X, level)

    def calibrate(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Measure the errors on rows that it was not trained on, for conformal intervals."""
        model = self._model
        self.model_ = model.conformalized(
            Dataset.of(X, y, model.coding, sample_weight=sample_weight, schema=model.schema)
        )
        return self


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    target_coding_for = staticmethod(classification_coding)
    class_weight: dict[Any, float] | str | None = None

    @property
    def classes_(self) -> Array:
        return self._model.classes_

    def predict(self, X: Any, *, top: int | None = None) -> Array:
        """Each row's label; or its `top` likeliest labels, likeliest first."""
        return self._model.predictions(self._features(X), top, self._threads)

    def predict_proba(self, X: Any, *, top: int | None = None) -> Floats:
        """A probability for each row and each of `classes_`; or for each label that `predict` gives with `top`."""
        return self._model.probabilities(self._features(X), top, self._threads)

    def with_decision(self, *, positive: Any = None, costs: Any = None, threshold: float | None = None) -> Self:
        """A fitted copy whose `predict` decides in another way. Its probabilities are the same."""
        other = copy(self)
        other.model_ = self._model.with_decision(positive=positive, costs=costs, threshold=threshold)
        return other

    def decision_function(self, X: Any) -> Floats:
        """The logits: one for each row if there are two labels, and otherwise one for each class."""
        logits = self._model.outputs(self._features(X), n_jobs=self._threads)
        return logits[:, 0] if self.model_.coding.is_binary else logits

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. A target of probabilities counts as its likeliest class."""
        return self._model.score_of(self.predict(X), y, sample_weight)

    def training_weights(self, dataset: Dataset, rows: Rows) -> Floats:
        weights = super().training_weights(dataset, rows)
        if self.class_weight is None:
            return weights
        coding = dataset.coding
        classes = dataset.constraints.strata
        if classes is None:
            raise InputError("class_weight needs one class a row. For several labels, use sample_weight.")
        if coding.has_soft_labels:
            totals = (weights[rows, np.newaxis] * dataset.targets[rows]).sum(axis=0)
        else:
            totals = np.bincount(classes[rows], weights[rows], len(coding.classes))
        factors = self._class_factors(coding.classes.tolist(), totals)
        if not (factors * totals).any():
            raise FitError("class_weight leaves every training row with a weight of zero.")
        return weights * (factors[classes] if coding.has_class_indices else dataset.targets @ factors)

    def _class_factors(self, labels: list[Any], totals: Array) -> Floats:
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)  # type: ignore[no-any-return]
        if not isinstance(self.class_weight, dict):
            raise InputError(f'class_weight must be "balanced" or a dict by label, not {self.class_weight!r}.')
        if unknown := set(self.class_weight) - set(labels):
            raise InputError(f"class_weight names {unknown.pop()!r}, which is not a label of the target.")
        return np.array([check_number(f"class_weight[{label!r}]", self.class_weight.get(label, 1)) for label in labels])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
