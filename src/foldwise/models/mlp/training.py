"""One fit of a network, which can be advanced a little at a time."""

from collections.abc import Iterator
from math import log

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.data.table.limits import require_memory
from foldwise.errors import FitError
from foldwise.kernels.mlp import train_loop
from foldwise.kernels.mlp.activation import ACTIVATIONS
from foldwise.kernels.mlp.input_scale import InputScale
from foldwise.kernels.mlp.layout import Layout
from foldwise.kernels.mlp.state import PROGRESS, Fit, Plan, State
from foldwise.kernels.simd.processor import aligned_zeros
from foldwise.models.member import Member
from foldwise.models.mlp.config import SCALE_GAIN, MLPConfig, first_scale
from foldwise.models.mlp.feed import Feed, Sample, TargetScaling
from foldwise.models.mlp.initializers import initialise
from foldwise.models.mlp.predictor import NetworkPredictor
from foldwise.models.mlp.ramps import ramp_means, ramp_runs
from foldwise.models.mlp.warm_start import WarmStart
from foldwise.models.mlp.workload import Workload, descend_on_threads, new_records, replica_count
from foldwise.threads import thread_count

# The parameters, two moments, the best so far and the model that is kept; each shard adds two more.
_COPIES_OF_PARAMETERS = 5
# A fit that ends this many times worse than it began has diverged, even if its numbers are still finite.
_BLOW_UP = 100


class Training:
    """Holds the parameters and the optimiser's state, but no data, so it is cheap to keep or to send."""

    def __init__(
        self, setup: MLPConfig, train: Sample, validation: Sample | None, start: WarmStart | None = None
    ) -> None:
        self.setup, self.coding = setup, train.dataset.coding
        self.encoder: Encoder = start.encoder if start else train.dataset.encoder(setup.recipe, train.rows)
        self._scaling = start.scaling if start else TargetScaling.of(train, setup.recipe)
        self._ramp_means = start.ramp_means if start else ramp_means(self.encoder, train)
        self._inputs = self.encoder.dense_width + self.encoder.sparse_width
        self._layout = Layout(self._inputs, (*setup.hidden, self.coding.outputs))
        self._status = train_loop.RUNNING
        pairs = self.encoder.pairs_a_row(train.dataset.features)
        self._workload = Workload(setup, self._layout, pairs, self.encoder.sparse_width)

        random = np.random.default_rng(setup.seed)
        self._state = self._first_state(train, random, start)
        self._salts = random.integers(-(2**31), 2**31, sum(setup.hidden), np.int32) | 1
        self._plan = Plan(
            loss=self.coding.loss.kernel_code,
            batch=setup.batch,
            round_rows=self._workload.round_rows,
            validation_rows=0 if validation is None else len(validation.rows),
            dropout=setup.dropout,
            patience=setup.patience,
            seed=int(random.integers(2**60)),
            rule=setup.optimizer.rule(setup.epochs * -(-len(train.rows) // setup.batch)),
        )
        self._earlier_steps = start.steps if start else 0
        if start and len(start.vectors) > 1 and type(start.setup.optimizer) is type(self.setup.optimizer):
            self._state.moments[:] = start.vectors[1:].ravel()
            self._plan = self._plan._replace(rule=self._plan.rule._replace(earlier_steps=start.moment_steps))

    def footing(self, with_moments: bool) -> WarmStart:
        state, steps = self._state, self.epochs_done * -(-len(self._state.order) // self.setup.batch)
        kept = state.best if self.setup.keeps_best and self._plan.validation_rows else state.parameters
        vectors = np.vstack([kept, *(state.moments.reshape(2, -1) if with_moments else ())])
        counts = self._earlier_steps + steps, self._plan.rule.earlier_steps + steps
        return WarmStart(self.setup, self.encoder, self._scaling, self._ramp_means, vectors, *counts)

    def _first_state(self, train: Sample, random: np.random.Generator, start: WarmStart | None) -> State:
        setup, layout, shards = self.setup, self._layout, self._workload.shards
        size = setup.parameter_count(layout, self._inputs)
        needed = 4 * (_COPIES_OF_PARAMETERS + 2 * shards) * size + 32 * setup.epochs
        require_memory(needed, "This network", "Use fewer units or fewer epochs.")
        parameters = aligned_zeros(size)
        if start:
            parameters[:] = start.vectors[0]
        else:
            self._initialise(parameters, random)
        return State(
            parameters,
            gradients=aligned_zeros(shards * size).reshape(shards, size),
            moments=aligned_zeros(2 * size),
            best=aligned_zeros(size),
            order=random.permutation(train.rows) if setup.batch < len(train.rows) else train.rows.copy(),
            history=np.zeros((setup.epochs, 4)),
            progress=aligned_zeros(1, PROGRESS),
        )

    def _initialise(self, parameters: Floats, random: np.random.Generator) -> None:
        weights = self._layout.weights(parameters)
        initialise(weights, self.setup.init, random)
        if self.setup.learns_scale:
            scale = first_scale(self._inputs)
            weights[0] /= scale
            parameters[self._layout.size :][: self._inputs] = scale / SCALE_GAIN

    @property
    def _epoch_length(self) -> int:
        return len(self._state.order) + self._plan.validation_rows

    @property
    def _visits(self) -> int:
        return int(self._state.progress[0]["visits"])

    @property
    def epochs_done(self) -> int:
        return self._visits // self._epoch_length

    def attach(self, train: Sample, validation: Sample | None) -> None:
        """Encode the samples that this fit was made for. They are left behind when it is pickled."""
        setup, layout, encoding = self.setup, self._layout, (self.encoder, self._scaling, self.setup.batch)
        self._feeds = [Feed(train, self._state.order, *encoding)]
        if validation is not None:
            self._feeds.append(Feed(validation, validation.rows.copy(), *encoding))
        watched_rows = self._plan.validation_rows if self._feeds[-1].is_whole else 0
        places = self._workload.shards + self._workload.has_aside(len(train.rows), watched_rows)
        rows = -(-setup.batch // self._workload.shards)
        network = layout.network(ACTIVATIONS[setup.activation], rows, self.encoder.dense_width, self._salts, places)
        table = aligned_zeros(layout.first_size if setup.learns_scale else 0)
        examples, size = self._feeds[0].examples(0), len(self._state.parameters) + len(table)
        replicas = replica_count(places, size)
        self._fit = Fit(
            network,
            InputScale(ramp_runs(self.encoder), self._ramp_means, SCALE_GAIN, layout.size, table),
            self._plan,
            self._state,
            examples,
            examples if validation is None else self._feeds[1].examples(0),
            aligned_zeros(replicas * size).reshape(replicas, size),
            *new_records(places),
        )
        self._loss_of_zeros = self._loss_at_zero_outputs(train)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("_fit", "_feeds")}

    def advance(self, epochs: int, n_jobs: int | None = 1) -> Iterator[float]:
        """Train until `epochs` are done or patience runs out, yielding the share of the whole fit often."""
        until, threads = epochs * self._epoch_length, min(len(self._fit.shards), thread_count(n_jobs))
        while self._status == train_loop.RUNNING and self._visits < until:
            stop = min(until, self._visits + self._workload.visits_a_call(threads), self._slide_window())
            is_long = self._workload.repays_threads(stop - self._visits)
            self._status = descend_on_threads(self._fit, stop, threads if is_long else 1)
            yield self._visits / (self.setup.epochs * self._epoch_length)
        if self._status == train_loop.DIVERGED:
            raise self._diverged(self.epochs_done + 1)

    def _slide_window(self) -> int:
        """Encode the rows that come next if they are not all held, and return the visits that the held rows allow."""
        if all(feed.is_whole for feed in self._feeds):
            return self.setup.epochs * self._epoch_length
        position, rows = self._visits % self._epoch_length, len(self._state.order)
        part, offset = ("train", position) if position < rows else ("validation", position - rows)
        examples = self._feeds[position >= rows].examples(offset)
        self._fit = self._fit._replace(**{part: examples})  # type: ignore[arg-type]
        return self._visits + examples.first + len(examples.rows) - offset

    def member(self) -> Member:
        """The model to keep from the epochs so far."""
        state, epochs, layout = self._state, self.epochs_done, self._layout
        if self.setup.keeps_best and self._plan.validation_rows:
            state, epochs = state._replace(parameters=state.best), int(state.progress[0]["best_epoch"]) + 1
        # One batch may be lucky, so the start is taken as no better than all-zero outputs.
        starting_loss = max(self._loss_of_zeros, state.progress[0]["first_loss"])
        has_blown_up = state.history[epochs - 1, train_loop.LOSS] / len(state.order) > _BLOW_UP * starting_loss
        if has_blown_up or not np.isfinite(state.parameters).all():
            raise self._diverged(epochs)
        weights = layout.weights(state.parameters)
        if self.setup.learns_scale:
            # With no visits to make, the kernel only brings the first layer's table up to date.
            descend_on_threads(self._fit._replace(state=state), 0, 1)
            weights[0] = self._fit.inputs.table.reshape(self._inputs, -1)[:, : layout.widths[0]]
        copies, biases = tuple(map(np.copy, weights)), tuple(map(np.copy, layout.biases(state.parameters)))
        offsets, scales = self._scaling.offsets, self._scaling.scales
        return Member(
            self.encoder,
            NetworkPredictor(self.setup.activation, copies, biases, offsets, scales, epochs, self._history()),
        )

    def _loss_at_zero_outputs(self, train: Sample) -> float:
        if self.coding.is_classification:
            return log(max(2, self.coding.outputs))
        targets = (train.dataset.targets[train.rows] - self._scaling.offsets) / self._scaling.scales
        return float(np.average(np.square(targets).mean(axis=1), weights=train.weights[train.rows]))

    def _history(self) -> dict[str, Floats]:
        sums, units = self._state.history[: self.epochs_done], float(np.mean(np.square(self._scaling.scales)))
        history: dict[str, Floats] = {}
        for prefix, column, rows in (
            ("", train_loop.LOSS, len(self._state.order)),
            ("val_", train_loop.VALIDATION_LOSS, self._plan.validation_rows),
        ):
            if rows:
                history[f"{prefix}loss"] = sums[:, column] * (units / rows)
            if rows and self.coding.is_classification:
                history[f"{prefix}accuracy"] = sums[:, column + 1] / rows
        return history

    def _diverged(self, epoch: int) -> FitError:
        plain = ", or scale the inputs with preprocess='auto'" if self.setup.recipe.scaling == "none" else ""
        return FitError(
            f"Training diverged in epoch {epoch} at a learning rate of {self._plan.rule.rate:g}. "
            f"Try a rate ten times lower{plain}."
        )
