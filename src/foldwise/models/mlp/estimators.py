"""`MLPClassifier` and `MLPRegressor`."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np

from foldwise.arguments import check_fraction
from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import hold_out
from foldwise.errors import InputError
from foldwise.models.estimator import Classifier, Estimator, Regressor
from foldwise.models.jobs import FitRequest, Job, Params
from foldwise.models.member import Member
from foldwise.models.mlp.batch_loader import WeightedRows
from foldwise.models.mlp.config import MLPConfig
from foldwise.models.mlp.defaults import auto_adam, layer_widths, resolve_config, resolve_partial_fit_config
from foldwise.models.mlp.job import CHECKPOINT_FRACTIONS, NetworkJob
from foldwise.models.mlp.optimizers import Optimizer
from foldwise.models.mlp.partial_fit import RangeMonitor, append_history, chunk_coding, grow_warm_start
from foldwise.models.mlp.predictor import NetworkPredictor
from foldwise.models.mlp.trainer import MLPTrainer
from foldwise.models.mlp.warm_start import WarmStart
from foldwise.models.params import clone_with_params
from foldwise.models.running_stats import RunningStats
from foldwise.progress import progress_bar


class MLP(Estimator):
    """A multilayer perceptron. Its loss is chosen from the kind of target.

    Args:
        hidden: The units in each hidden layer. `()` is a linear model fitted by gradient descent.
        activation: "relu", "tanh" or "silu".
        init: "auto", "he_uniform", "he_normal", "glorot_uniform", "glorot_normal", "normal" or "zeros".
        dropout: The fraction of each hidden layer's units that is dropped in training.
        optimizer: An `SGD` or an `Adam`. `None` is Adam with warm-up, a cosine schedule and weight decay.
            Setting one of its parameters, such as `optimizer__learning_rate`, leaves the others at their defaults.
        epochs: Passes over the training rows.
        batch_size: Rows in a mini-batch. `None` is the full batch.
        preprocess: "auto" is "binned": robust scaling, piecewise-linear embeddings and a learnt input scale.
            "robust" leaves out the embeddings, "standard" only standardises, and `None` does nothing.
            A sparse matrix is never centred, and "auto" divides each column by its largest magnitude.
        bins: How many quantile bins "binned" gives each numeric column.
        keep: "best" keeps the epoch with the lowest validation loss, if there are validation rows, or "last".
        patience: Stop after this many epochs without a lower validation loss.
        validation_size: The fraction of rows that `patience` holds out when `fit` gets no `validation_data`.
        n_jobs: Threads. Results do not depend on it.
        random_state: Seeds the weights, the order of the rows and dropout.
    """

    _warm_start: WarmStart | None = None
    _range_monitor: RangeMonitor | None = None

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

    def set_params(self, **params: Any) -> Self:
        has_nested_param = any(name.startswith("optimizer__") for name in params)
        if has_nested_param and params.get("optimizer", self.optimizer) is None:
            params["optimizer"] = auto_adam()
        super().set_params(**params)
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
        """Train the network. `validation_data` is `(X, y)` or `(X, y, sample_weight)`, scored after every epoch.

        Without it, `patience` holds out whole `groups`, or the rows that come last by `order_by`.
        """
        dataset = Dataset.of(
            X, y, self.target_coding_for(y), sample_weight=sample_weight, groups=groups, order_by=order_by
        )
        if validation_data is None:
            return self.fit_dataset(dataset, dataset.rows)
        validation_set = _validation_dataset(validation_data, dataset)
        validation = WeightedRows(validation_set, np.flatnonzero(validation_set.weights), validation_set.weights)
        train = self._weighted_rows(dataset, dataset.rows)
        self._fit_model(dataset, dataset.rows, lambda: self._fit_and_store_warm_start(train, validation))
        self.model_ = self.model_.conformalized(validation_set)
        return self

    def fit_member(self, dataset: Dataset, rows: Rows) -> Member:
        train, validation = self.split_validation(dataset, rows)
        return self._train(resolve_config(self, train), train, validation).to_member()

    def _fit_own_member(self, dataset: Dataset, rows: Rows) -> Member:
        train, validation = self.split_validation(dataset, rows)
        return self._fit_and_store_warm_start(train, validation)

    def _fit_and_store_warm_start(self, train: WeightedRows, validation: WeightedRows | None) -> Member:
        trainer = self._train(resolve_config(self, train), train, validation)
        member = trainer.to_member()
        self._warm_start = trainer.to_warm_start(keep_moments=False)
        self._range_monitor = RangeMonitor.of(train)
        return member

    def _partial_fit(self, dataset: Dataset) -> Self:
        chunk = self._weighted_rows(dataset, dataset.rows)
        previous_stats = self._running_stats
        chunk_stats = RunningStats.of(dataset, chunk.rows)
        stats = chunk_stats if previous_stats is None else previous_stats.merge(chunk_stats)
        config = resolve_partial_fit_config(self, chunk, self._warm_start, stats.rows)

        if previous_stats is None:
            range_monitor = RangeMonitor.of(chunk)
            trainer = self._train(config, chunk)
            member = trainer.to_member()
        else:
            assert self._warm_start is not None
            assert self._range_monitor is not None
            warm_start = grow_warm_start(self._warm_start, chunk, previous_stats)
            range_monitor = self._range_monitor
            if config.encoder_config.scaling != "none":
                range_monitor = range_monitor.after(chunk, previous_stats, chunk_stats, stats)
            trainer = self._train(config, chunk, warm_start=warm_start)
            member = append_history(trainer.to_member(), self._predictor)

        # Nothing is stored before this point, so a chunk that raises an error leaves the estimator unchanged.
        self.model_ = stats.model(member, getattr(self, "model_", None))
        self._warm_start = trainer.to_warm_start(keep_moments=True)
        self._range_monitor = range_monitor
        self._running_stats = stats
        return self

    def _train(
        self,
        config: MLPConfig,
        train: WeightedRows,
        validation: WeightedRows | None = None,
        warm_start: WarmStart | None = None,
    ) -> MLPTrainer:
        trainer = MLPTrainer(config, train, validation, warm_start)
        with progress_bar("Training") as report:
            for fraction_done in trainer.train_until(config.epochs, self.n_jobs):
                report(fraction_done)
        return trainer

    def split_validation(self, dataset: Dataset, rows: Rows) -> tuple[WeightedRows, WeightedRows | None]:
        """Split `rows` into training rows and, if `patience` is set, validation rows for early stopping."""
        usable = self._weighted_rows(dataset, rows)
        if self.patience is None:
            return usable, None
        fraction = check_fraction("validation_size", self.validation_size)
        n_validation_rows = max(1, round(fraction * len(usable.rows)))
        fold = hold_out(usable.rows, n_validation_rows, dataset.constraints, resolve_config(self, usable).seed)
        return self._weighted_rows(dataset, fold.train), WeightedRows(dataset, fold.test, dataset.weights)

    def _weighted_rows(self, dataset: Dataset, rows: Rows) -> WeightedRows:
        """Attach the training weights, class weights included, and drop the rows whose weight is 0."""
        weights = self.training_weights(dataset, rows)
        return WeightedRows(dataset, rows[weights[rows] > 0], weights)

    def jobs(self, request: FitRequest, dataset: Dataset) -> list[Job] | None:
        estimators = [clone_with_params(self, params) for params in request.grid]
        n_checkpoints = self.checkpoint_count() if request.checkpoints else 1
        return [
            NetworkJob(estimator, request, grid_index, fold, n_checkpoints)
            for grid_index, estimator in enumerate(estimators)
            for fold in range(len(request.folds))
        ]

    def planned_epochs(self, dataset: Dataset, rows: Rows) -> int:
        """The epochs of a fit to `rows`, with "auto" resolved."""
        return resolve_config(self, self._weighted_rows(dataset, rows)).epochs

    def checkpoint_count(self) -> int:
        return len(CHECKPOINT_FRACTIONS) if self.keep == "best" and self.patience is None else 1

    def complexity(self, settings: Params) -> tuple[float, ...]:
        """Fewer hidden parameters are simpler. Among equals, so is stronger weight decay.

        "auto" counts as 0. So does an invalid value, which the fit reports.
        """
        given = layer_widths(settings.get("hidden", self.hidden))
        widths = np.array([width for width in given if isinstance(width, Integral)])
        n_hidden_parameters = widths.sum() + widths[1:] @ widths[:-1]
        weight_decay = settings.get("optimizer__weight_decay", 0)
        return float(n_hidden_parameters), -float(weight_decay) if isinstance(weight_decay, Real) else 0

    @property
    def _predictor(self) -> NetworkPredictor:
        predictor = self._model.members[0].predictor
        assert isinstance(predictor, NetworkPredictor)
        return predictor

    @property
    def history_(self) -> dict[str, list[float]]:
        """Each epoch's `loss` and, for classes, `accuracy`; with validation rows, also `val_loss` and so on.

        One numeric target's loss is in its squared units. That of several is the mean squared error of the
        standardised targets, which is what training minimises.
        """
        return {name: values.tolist() for name, values in self._predictor.history.items()}

    @property
    def kept_epoch_(self) -> int:
        """The epoch, counted from 1, whose weights the model has."""
        return self._predictor.epochs

    @property
    def weights_(self) -> tuple[Floats, ...]:
        """Each layer's weights, as inputs × units. The first layer's inputs are the encoded ones."""
        return self._predictor.weights

    @property
    def biases_(self) -> tuple[Floats, ...]:
        return self._predictor.biases


def _validation_dataset(validation_data: Any, train: Dataset) -> Dataset:
    """Read `validation_data` with the training set's schema and target coding."""
    if not isinstance(validation_data, tuple | list) or len(validation_data) not in (2, 3):
        raise InputError("validation_data must be (X, y) or (X, y, sample_weight).")
    X, y = validation_data[:2]
    sample_weight = validation_data[2] if len(validation_data) == 3 else None
    return Dataset.of(X, y, train.coding, sample_weight=sample_weight, schema=train.schema)


class MLPRegressor(MLP, Regressor):
    __doc__ = MLP.__doc__

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Continue training for one epoch on these rows. The first chunk sets the scaling."""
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
        """Continue training for one epoch on these rows. The first chunk sets the scaling.

        The first call needs `classes`: every label that any chunk may hold.
        """
        known_coding = self.model_.coding if self.__sklearn_is_fitted__() else None
        coding = chunk_coding(y, classes, known_coding)
        return self._partial_fit(self._next_chunk(X, y, sample_weight, coding))
