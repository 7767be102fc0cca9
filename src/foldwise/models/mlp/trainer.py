"""One fit of a network: allocates the training state, drives the compiled loop, and exports the result."""

from collections.abc import Iterator

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.table.limits import require_memory
from foldwise.errors import FitError
from foldwise.kernels.mlp import train_loop
from foldwise.kernels.mlp.activation import ACTIVATIONS
from foldwise.kernels.mlp.input_scale import InputScale
from foldwise.kernels.mlp.layout import MLPLayout
from foldwise.kernels.mlp.state import (
    HISTORY_COLUMNS,
    PROGRESS,
    TRAIN_LOSS,
    VALIDATION_LOSS,
    LoopConfig,
    TrainContext,
    TrainState,
)
from foldwise.kernels.simd.processor import aligned_zeros
from foldwise.models.member import Member
from foldwise.models.mlp.batch_loader import BatchLoader, TargetScaler, WeightedRows
from foldwise.models.mlp.config import MLPConfig
from foldwise.models.mlp.initializers import INPUT_SCALE_GAIN, initialize_parameters
from foldwise.models.mlp.predictor import NetworkPredictor
from foldwise.models.mlp.ramps import ramp_boundaries, ramp_means
from foldwise.models.mlp.warm_start import WarmStart
from foldwise.models.mlp.workload import Workload, allocate_replicas, allocate_sync_records, run_train_kernel
from foldwise.threads import thread_count

# The parameters, two moments, the best parameters and the exported model. Each shard adds a gradient and a replica.
_PARAMETER_SIZED_ARRAYS = 5
# A fit that ends at this many times its initial loss has diverged, even if its numbers are still finite.
_DIVERGENCE_RATIO = 100


class MLPTrainer:
    """Trains from scratch or from a warm start. `to_member` may be called between calls of `train_until`."""

    def __init__(
        self,
        config: MLPConfig,
        train: WeightedRows,
        validation: WeightedRows | None = None,
        warm_start: WarmStart | None = None,
    ) -> None:
        self.config = config
        self._train = train
        self._coding = train.dataset.coding
        self._n_train_rows = len(train.rows)
        self._n_validation_rows = 0 if validation is None else len(validation.rows)
        self._previous_steps = 0 if warm_start is None else warm_start.steps
        self._status = train_loop.RUNNING

        if warm_start is None:
            self.encoder = train.dataset.encoder(config.encoder_config, train.rows)
            self._target_scaler = TargetScaler.fit(train, config.encoder_config)
            self._ramp_means = ramp_means(self.encoder, train)
        else:
            self.encoder = warm_start.encoder
            self._target_scaler = warm_start.target_scaler
            self._ramp_means = warm_start.ramp_means

        nonzeros_per_row = self.encoder.nonzeros_per_row(train.dataset.features)
        self._layout = MLPLayout(self.encoder.width, (*config.hidden, self._coding.n_outputs))
        self._workload = Workload(config, self._layout, nonzeros_per_row, self.encoder.sparse_width)

        rng = np.random.default_rng(config.seed)
        self._state = self._initial_state(rng, warm_start)
        self._dropout_salts = rng.integers(-(2**31), 2**31, sum(config.hidden), np.int32) | 1
        loop_config = self._loop_config(seed=int(rng.integers(2**60)))
        if warm_start is not None:
            loop_config = self._restore_optimizer(warm_start, loop_config)

        encoding = (self.encoder, self._target_scaler, config.batch_size)
        self._train_loader = BatchLoader(train, self._state.row_order, *encoding)
        self._validation_loader = None
        if validation is not None:
            self._validation_loader = BatchLoader(validation, validation.rows.copy(), *encoding)
        self._context = self._allocate_context(loop_config)

    def _initial_state(self, rng: np.random.Generator, warm_start: WarmStart | None) -> TrainState:
        config = self.config
        n_shards = self._workload.n_shards
        size = config.parameter_count(self._layout)
        n_bytes = 4 * (_PARAMETER_SIZED_ARRAYS + 2 * n_shards) * size + 8 * HISTORY_COLUMNS * config.epochs
        require_memory(n_bytes, "This network", "Use fewer units or fewer epochs.")
        parameters = aligned_zeros(size)
        if warm_start is None:
            initialize_parameters(parameters, self._layout, config, rng)
        else:
            parameters[:] = warm_start.parameters
        rows = self._train.rows
        return TrainState(
            parameters=parameters,
            gradients=aligned_zeros(n_shards * size).reshape(n_shards, size),
            moments=aligned_zeros(2 * size),
            best_parameters=aligned_zeros(size),
            row_order=rng.permutation(rows) if config.batch_size < len(rows) else rows.copy(),
            history=np.zeros((config.epochs, HISTORY_COLUMNS)),
            progress=aligned_zeros(1, PROGRESS),
        )

    def _loop_config(self, seed: int) -> LoopConfig:
        config = self.config
        return LoopConfig(
            fused_loss=self._coding.loss.fused_loss,
            batch_size=config.batch_size,
            max_round_rows=self._workload.max_round_rows,
            n_validation_rows=self._n_validation_rows,
            dropout=config.dropout,
            patience=config.patience,
            seed=seed,
            optimizer=config.optimizer.kernel_config(config.epochs * config.steps_per_epoch(self._n_train_rows)),
        )

    def _restore_optimizer(self, warm_start: WarmStart, loop_config: LoopConfig) -> LoopConfig:
        """Continue from the warm start's moments, if it has any and they belong to the same kind of optimiser."""
        if warm_start.moments is None or type(warm_start.config.optimizer) is not type(self.config.optimizer):
            return loop_config
        self._state.moments[:] = warm_start.moments.ravel()
        return loop_config._replace(optimizer=loop_config.optimizer._replace(previous_steps=warm_start.moment_steps))

    def _allocate_context(self, loop_config: LoopConfig) -> TrainContext:
        config = self.config
        layout = self._layout
        n_shards = self._workload.n_shards + int(self._validates_async())
        shard_rows = -(-config.batch_size // self._workload.n_shards)
        network = layout.allocate_network(
            ACTIVATIONS[config.activation], shard_rows, self.encoder.dense_width, self._dropout_salts, n_shards
        )
        table = aligned_zeros(layout.first_weights_size if config.has_input_scales else 0)
        train_window = self._train_loader.window_at(0)
        rounds, shards = allocate_sync_records(n_shards)
        return TrainContext(
            network=network,
            input_scale=InputScale(
                ramp_boundaries(self.encoder), self._ramp_means, INPUT_SCALE_GAIN, layout.size, table
            ),
            config=loop_config,
            state=self._state,
            train=train_window,
            # Without validation rows this is never read, but the kernel needs a value of the right type.
            validation=train_window if self._validation_loader is None else self._validation_loader.window_at(0),
            replicas=allocate_replicas(n_shards, len(self._state.parameters) + len(table)),
            rounds=rounds,
            shards=shards,
        )

    def _validates_async(self) -> bool:
        if self._validation_loader is None or not self._validation_loader.is_preloaded:
            return False
        return self._workload.should_validate_async(self._n_train_rows, self._n_validation_rows)

    @property
    def _rows_per_epoch(self) -> int:
        return self._n_train_rows + self._n_validation_rows

    @property
    def _rows_seen(self) -> int:
        return int(self._state.progress[0]["rows_seen"])

    @property
    def _epochs_done(self) -> int:
        return self._rows_seen // self._rows_per_epoch

    def train_until(self, epochs: int, n_jobs: int | None = 1) -> Iterator[float]:
        """Train until `epochs` are done in all, or early stopping ends the fit.

        Yields the fraction of the whole fit that is done after each kernel call, which is many times a second.
        """
        goal = epochs * self._rows_per_epoch
        max_threads = min(len(self._context.shards), thread_count(n_jobs))
        rows_per_call = self._workload.rows_per_call(max_threads)
        while self._status == train_loop.RUNNING and self._rows_seen < goal:
            n_rows = min(goal - self._rows_seen, rows_per_call, self._load_next_window())
            n_threads = max_threads if self._workload.is_worth_threads(n_rows) else 1
            self._status = run_train_kernel(self._context, self._rows_seen + n_rows, n_threads)
            yield self._rows_seen / (self.config.epochs * self._rows_per_epoch)
        if self._status == train_loop.DIVERGED:
            raise self._divergence_error(self._epochs_done + 1)

    def _load_next_window(self) -> int:
        """Encode the rows that come next, and return how many the kernel can pass before it needs another window."""
        validation_loader = self._validation_loader
        if self._train_loader.is_preloaded and (validation_loader is None or validation_loader.is_preloaded):
            return self.config.epochs * self._rows_per_epoch
        position = self._rows_seen % self._rows_per_epoch
        if position < self._n_train_rows:
            window = self._train_loader.window_at(position)
            self._context = self._context._replace(train=window)
        else:
            assert validation_loader is not None
            position -= self._n_train_rows
            window = validation_loader.window_at(position)
            self._context = self._context._replace(validation=window)
        return window.start + len(window.rows) - position

    def to_member(self) -> Member:
        """The model so far: that of the best epoch or of the last, as the configuration asks."""
        parameters, epoch = self._kept_parameters_and_epoch()
        if self._has_loss_exploded(epoch) or not np.isfinite(parameters).all():
            raise self._divergence_error(epoch)
        predictor = NetworkPredictor(
            activation=self.config.activation,
            weights=tuple(np.copy(weights) for weights in self._effective_weights(parameters)),
            biases=tuple(np.copy(biases) for biases in self._layout.biases(parameters)),
            offsets=self._target_scaler.offsets,
            scales=self._target_scaler.scales,
            epochs=epoch,
            history=self._history(),
        )
        return Member(self.encoder, predictor)

    def to_warm_start(self, keep_moments: bool) -> WarmStart:
        parameters, _ = self._kept_parameters_and_epoch()
        steps = self._epochs_done * self.config.steps_per_epoch(self._n_train_rows)
        return WarmStart(
            config=self.config,
            encoder=self.encoder,
            target_scaler=self._target_scaler,
            ramp_means=self._ramp_means,
            parameters=parameters.copy(),
            moments=self._state.moments.reshape(2, -1).copy() if keep_moments else None,
            steps=self._previous_steps + steps,
            moment_steps=self._context.config.optimizer.previous_steps + steps,
        )

    def _kept_parameters_and_epoch(self) -> tuple[Floats, int]:
        """The epoch is counted from 1."""
        if self.config.keep_best and self._n_validation_rows:
            return self._state.best_parameters, int(self._state.progress[0]["best_epoch"]) + 1
        return self._state.parameters, self._epochs_done

    def _effective_weights(self, parameters: Floats) -> list[Floats]:
        """Views of each layer's weights. With input scales, the first layer's are its look-up table."""
        weights = self._layout.weights(parameters)
        if self.config.has_input_scales:
            # With no rows to train on, the kernel only rebuilds the table from the parameters.
            context = self._context._replace(state=self._state._replace(parameters=parameters))
            run_train_kernel(context, until_rows_seen=0, n_threads=1)
            padded_table = context.input_scale.table.reshape(self._layout.n_inputs, -1)
            weights[0] = padded_table[:, : self._layout.widths[0]]
        return weights

    def _history(self) -> dict[str, Floats]:
        history = self._mean_metrics("", TRAIN_LOSS, self._n_train_rows)
        if self._n_validation_rows:
            history |= self._mean_metrics("val_", VALIDATION_LOSS, self._n_validation_rows)
        return history

    def _mean_metrics(self, prefix: str, loss_column: int, n_rows: int) -> dict[str, Floats]:
        sums = self._state.history[: self._epochs_done]
        loss_factor = self._target_scaler.loss_factor()
        metrics: dict[str, Floats] = {f"{prefix}loss": sums[:, loss_column] * (loss_factor / n_rows)}
        if self._coding.is_classification:
            metrics[f"{prefix}accuracy"] = sums[:, loss_column + 1] / n_rows
        return metrics

    def _has_loss_exploded(self, epoch: int) -> bool:
        loss = self._state.history[epoch - 1, TRAIN_LOSS] / self._n_train_rows
        if loss <= _DIVERGENCE_RATIO * self._state.progress[0]["initial_loss"]:
            return False
        # The first batch may have been an easy one, so the initial loss counts as no lower than that of zero outputs.
        return bool(loss > _DIVERGENCE_RATIO * self._loss_of_zero_outputs())

    def _loss_of_zero_outputs(self) -> float:
        train = self._train
        targets = self._target_scaler.transform(train.dataset.targets[train.rows])
        losses = self._coding.loss.row_losses(targets, np.zeros((1, self._coding.n_outputs)))
        return float(np.average(losses, weights=train.weights[train.rows]))

    def _divergence_error(self, epoch: int) -> FitError:
        is_unscaled = self.config.encoder_config.scaling == "none"
        scaling_hint = ", or scale the inputs with preprocess='auto'" if is_unscaled else ""
        learning_rate = self._context.config.optimizer.learning_rate
        return FitError(
            f"Training diverged in epoch {epoch} at a learning rate of {learning_rate:g}. "
            f"Try a rate ten times lower{scaling_hint}."
        )
