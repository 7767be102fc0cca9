"""`MLPClassifier` and `MLPRegressor`."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone

from foldwise.arguments import check_number
from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import hold_out
from foldwise.errors import InputError
from foldwise.models.estimator import Classifier, Estimator, Regressor
from foldwise.models.jobs import FitRequest, Job, Params
from foldwise.models.member import Member
from foldwise.models.mlp.defaults import default_optimizer, settle
from foldwise.models.mlp.feed import Sample
from foldwise.models.mlp.job import CHECKPOINTS, NetworkJob
from foldwise.models.mlp.optimizers import Optimizer
from foldwise.models.mlp.partial_fit import Reach, chunk_setup, coding_of, made_ready, with_history
from foldwise.models.mlp.predictor import NetworkPredictor
from foldwise.models.mlp.training import Training
from foldwise.models.mlp.warm_start import WarmStart
from foldwise.models.model import Model
from foldwise.models.novelty.profile import quick_profile
from foldwise.models.running_stats import RunningStats
from foldwise.progress import progress_bar


class MLP(Estimator):
    """A dense network whose loss follows from its target.

    Args:
        hidden: The units in each hidden layer. `()` is a linear model fitted by gradient descent.
        activation: "relu", "tanh" or "silu".
        init: "auto", "he_uniform", "he_normal", "glorot_uniform", "glorot_normal", "normal" or "zeros".
        dropout: The share of each hidden layer's units that is dropped in training.
        optimizer: An `SGD` or an `Adam`. `None` is Adam with warm-up, a cosine schedule and weight decay.
        epochs: Passes over the training rows.
        batch_size: Rows in a step. `None` is all of them.
        preprocess: "auto" is "binned": robust scaling, piecewise-linear features and a learnt input scale.
            "robust" leaves out the features, "standard" only standardises, and `None` does nothing.
            A sparse matrix is never centred, and "auto" divides each column by its largest magnitude.
        bins: How many quantile bins "binned" gives each number.
        keep: "best" keeps the epoch with the lowest validation loss, if there are validation rows, or "last".
        patience: Stop after this many epochs without a lower validation loss.
        validation_size: The share of rows that `patience` holds out when `fit` gets no `validation_data`.
        n_jobs: Threads. Results do not depend on it.
        random_state: Seeds the weights, the order of the rows and dropout.
    """

    _footing: WarmStart | None = None
    _reach: Reach | None = None

    def __init__(
        self,
        hidden: Sequence[int] | int | Literal["auto"] = "auto",
        *,
        activation: str = "relu",
        init: str = "auto",
        dropout: float | Literal["auto"] = "auto",
        optimizer: Optimizer | None = None,
        epochs: int | Literal["auto"] = "auto",
        batch_size: int | Literal["auto"] | None = "auto",
        preprocess: str | None = "auto",
        bins: int = 16,
        keep: str = "best",
        patience: int | None = None,
        validation_size: float = 0.1,
        n_jobs: int | None = -1,
        random_state: Any = 0,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.init = init
        self.dropout = dropout
        self.optimizer = optimizer
        self.epochs = epochs
        self.batch_size = batch_size
        self.preprocess = preprocess
        self.bins = bins
        self.keep = keep
        self.patience = patience
        self.validation_size = validation_size
        self.n_jobs = n_jobs
        self.random_state = random_state

    def set_params(self, **parameters: Any) -> Self:
        reaches_in = any(name.startswith("optimizer__") for name in parameters)
        if reaches_in and parameters.get("optimizer", self.optimizer) is None:
            parameters["optimizer"] = default_optimizer()
        super().set_params(**parameters)
        return self

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        validation_data: Any = None,
        groups: Any = None,
        order_by: Any = None,
    ) -> Self:
        """Train. `validation_data` is `(X, y)` or `(X, y, sample_weight)`, scored after every epoch.

        Without it, `patience` holds out whole `groups`, or the rows that come last by `order_by`.
        """
        dataset = Dataset.of(X, y, self.code_target(y), sample_weight=sample_weight, groups=groups, order_by=order_by)
        if validation_data is None:
            return self.fit_dataset(dataset, dataset.rows)
        if not isinstance(validation_data, tuple | list) or len(validation_data) not in (2, 3):
            raise InputError("validation_data must be (X, y) or (X, y, sample_weight).")
        inputs, targets, weights = (*validation_data, None)[:3]
        watched = Dataset.of(inputs, targets, dataset.coding, sample_weight=weights, schema=dataset.schema)
        train, profile = self._sample(dataset, dataset.rows), quick_profile(dataset, dataset.rows)
        member = self._train_to_keep(train, Sample(watched, watched.rows, watched.weights))
        self.model_ = Model.of_one(member, dataset, profile).calibrated(watched)
        self._seen = RunningStats.of(dataset, dataset.rows, profile)
        return self

    def _partial_fit(self, dataset: Dataset) -> Self:
        train, footing, before = self._sample(dataset, dataset.rows), self._footing, self._seen
        chunk = RunningStats.of(dataset, train.rows)
        seen = chunk if before is None else before.then(chunk)
        setup = chunk_setup(self, settle(self, train), footing, seen.rows)
        if before is None:
            reach = Reach.of(train)
        else:
            assert footing is not None
            assert self._reach is not None
            footing = made_ready(footing, train, before)
            reach = self._reach if setup.recipe.scaling == "none" else self._reach.after(train, before, chunk, seen)
        training = self._trained(Training(setup, train, None, footing), train, None)
        member = training.member() if before is None else with_history(training.member(), self._predictor)
        self.model_ = seen.model(member, getattr(self, "model_", None))
        self._footing, self._reach, self._seen = training.footing(with_moments=True), reach, seen
        return self

    def fit_member(self, dataset: Dataset, rows: Rows) -> Member:
        train, validation = self.samples(dataset, rows)
        return self._trained(Training(settle(self, train), train, validation), train, validation).member()

    def _fit_to_keep(self, dataset: Dataset, rows: Rows) -> Member:
        return self._train_to_keep(*self.samples(dataset, rows))

    def _train_to_keep(self, train: Sample, validation: Sample | None) -> Member:
        training = self._trained(Training(settle(self, train), train, validation), train, validation)
        member = training.member()
        self._footing, self._reach = training.footing(with_moments=False), Reach.of(train)
        return member

    def _trained(self, training: Training, train: Sample, validation: Sample | None) -> Training:
        training.attach(train, validation)
        with progress_bar("Training") as report:
            for share in training.advance(training.setup.epochs, self.n_jobs):
                report(share)
        return training

    def samples(self, dataset: Dataset, rows: Rows) -> tuple[Sample, Sample | None]:
        """The rows to train on, and those that `patience` holds out of them."""
        train = self._sample(dataset, rows)
        if self.patience is None:
            return train, None
        count = round(
            check_number("validation_size", self.validation_size, below=1, may_be_zero=False) * len(train.rows)
        )
        fold = hold_out(train.rows, max(1, count), dataset.constraints, settle(self, train).seed)
        return self._sample(dataset, fold.train), Sample(dataset, fold.test, dataset.weights)

    def _sample(self, dataset: Dataset, rows: Rows) -> Sample:
        weights = self.training_weights(dataset, rows)
        return Sample(dataset, rows[weights[rows] > 0], weights)

    def jobs(self, request: FitRequest, dataset: Dataset) -> list[Job] | None:
        networks = [clone(self).set_params(**settings) for settings in request.candidates]
        count = self.checkpoint_count() if request.checkpoints else 1
        return [
            NetworkJob(network, candidate, request, fold, count)
            for candidate, network in enumerate(networks)
            for fold in range(len(request.folds))
        ]

    def planned_epochs(self, dataset: Dataset, rows: Rows) -> int:
        return settle(self, self._sample(dataset, rows)).epochs

    def checkpoint_count(self) -> int:
        return CHECKPOINTS if self.keep == "best" and self.patience is None else 1

    def complexity(self, settings: Params) -> tuple[float, ...]:
        hidden = settings.get("hidden", self.hidden)
        widths = np.atleast_1d(0 if isinstance(hidden, str) else hidden)
        return (float(widths.sum() + widths[1:] @ widths[:-1]), -settings.get("optimizer__weight_decay", 0))

    @property
    def _predictor(self) -> NetworkPredictor:
        predictor = self.model_.members[0].predictor
        assert isinstance(predictor, NetworkPredictor)
        return predictor

    @property
    def history_(self) -> dict[str, list[float]]:
        """Each epoch's `loss` and, for classes, `accuracy`; with validation rows, also their `val_` twins."""
        return {name: values.tolist() for name, values in self._predictor.history.items()}

    @property
    def kept_epoch_(self) -> int:
        """The epoch, counted from 1, whose weights the model has."""
        return self._predictor.epochs

    @property
    def weights_(self) -> tuple[Floats, ...]:
        """Each layer's weights, as inputs by units. The first layer's inputs are the encoded ones."""
        return self._predictor.weights

    @property
    def biases_(self) -> tuple[Floats, ...]:
        return self._predictor.biases


class MLPRegressor(MLP, Regressor):
    __doc__ = MLP.__doc__

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows, from where the network stands. The first chunk sets the scaling."""
        return self._partial_fit(self._next_chunk(X, y, sample_weight))


class MLPClassifier(MLP, Classifier):
    __doc__ = f"""{MLP.__doc__}    class_weight: "balanced", or a dict from labels to weights.
    """

    def __init__(
        self,
        hidden: Sequence[int] | int | Literal["auto"] = "auto",
        *,
        activation: str = "relu",
        init: str = "auto",
        dropout: float | Literal["auto"] = "auto",
        optimizer: Optimizer | None = None,
        epochs: int | Literal["auto"] = "auto",
        batch_size: int | Literal["auto"] | None = "auto",
        preprocess: str | None = "auto",
        bins: int = 16,
        keep: str = "best",
        patience: int | None = None,
        validation_size: float = 0.1,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = -1,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            hidden,
            activation=activation,
            init=init,
            dropout=dropout,
            optimizer=optimizer,
            epochs=epochs,
            batch_size=batch_size,
            preprocess=preprocess,
            bins=bins,
            keep=keep,
            patience=patience,
            validation_size=validation_size,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.class_weight = class_weight

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows, from where the network stands. The first chunk sets the scaling.

        The first call needs `classes`: every label that any chunk may hold.
        """
        coding = coding_of(y, classes, self.model_.coding if self.__sklearn_is_fitted__() else None)
        return self._partial_fit(self._next_chunk(X, y, sample_weight, coding))
