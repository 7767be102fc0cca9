"""One fit of a network, which can be advanced a little at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset import Dataset
from foldwise.data.encoder import Encoder, Recipe
from foldwise.data.limits import require_memory
from foldwise.errors import FitError
from foldwise.kernels import descent
from foldwise.kernels.activation import ACTIVATIONS
from foldwise.kernels.descent import Examples, Plan, State, descend
from foldwise.kernels.input_scale import InputScale
from foldwise.kernels.layout import Layout
from foldwise.kernels.objective import LOSSES
from foldwise.kernels.processor import aligned_zeros, whole_vectors
from foldwise.kernels.propagation import Design
from foldwise.models.model import Member
from foldwise.models.network.initial import initialise
from foldwise.models.network.optimizers import Optimizer
from foldwise.models.network.predictor import NetworkPredictor

# The multiply-adds in one call of the kernel: some hundredths of a second, after which Ctrl-C is heard.
_WORK_A_CALL = 1e9
# The parameters, their gradient, two moments, the best so far, a transposed copy and the model that is kept.
_COPIES_OF_PARAMETERS = 7
# A fit that ends this many times worse than it began has diverged, even if its numbers are still finite.
_BLOW_UP = 100
# The input scales learn this many times faster than the weights.
_SCALE_GAIN = 30.0
# The first layer learns as fast as a layer with this many inputs would, however many it has.
_REFERENCE_FAN_IN = 16


@dataclass(frozen=True)
class Setup:
    """A network's settings, checked, and with every "auto" settled for the table at hand."""

    recipe: Recipe
    hidden: tuple[int, ...]
    activation: str
    init: str
    dropout: float
    optimizer: Optimizer
    epochs: int
    batch: int
    patience: int
    keeps_best: bool
    seed: int

    @property
    def learns_scale(self) -> bool:
        return self.recipe.scaling == "robust"


@dataclass(frozen=True)
class Sample:
    """Rows of a dataset, with a weight for each row of that dataset."""

    dataset: Dataset
    rows: Rows
    weights: Floats


class Training:
    """Holds the parameters and the optimiser's state, but no data, so it is cheap to keep or to send."""

    def __init__(self, setup: Setup, train: Sample, validation: Sample | None) -> None:
        self.setup, self.coding = setup, train.dataset.coding
        self.encoder: Encoder = train.dataset.encoder(setup.recipe, train.rows)
        self._inputs = self.encoder.dense_width + self.encoder.sparse_width
        self._layout = Layout(self._inputs, (*setup.hidden, self.coding.outputs))
        self._order = np.arange(len(train.rows))
        self._validation_rows = 0 if validation is None else len(validation.rows)
        self._offsets, self._scales = self._target_scaling(train)
        self._status = descent.RUNNING

        random = np.random.default_rng(setup.seed)
        size = self._layout.size + (whole_vectors(self._inputs) if setup.learns_scale else 0)
        needed = 4 * _COPIES_OF_PARAMETERS * size + 32 * setup.epochs
        require_memory(needed, "This network", "Use fewer units or fewer epochs.")
        self._state = State(
            parameters=aligned_zeros(size),
            gradient=aligned_zeros(size),
            moments=aligned_zeros(2 * size),
            best=aligned_zeros(size),
            history=np.zeros((setup.epochs, 4)),
            progress=np.zeros(1, descent.PROGRESS),
        )
        self._draw_parameters(random)
        self._salts = random.integers(-(2**31), 2**31, sum(setup.hidden), np.int32) | 1
        steps = setup.epochs * -(-len(train.rows) // setup.batch)
        loss, rule = LOSSES[self.coding.loss], setup.optimizer.rule(steps)
        self._plan = Plan(loss, setup.batch, setup.dropout, setup.patience, int(random.integers(2**60)), rule)

    def _draw_parameters(self, random: np.random.Generator) -> None:
        weights = self._layout.weights(self._state.parameters)
        initialise(weights, self.setup.init, random)
        if self.setup.learns_scale:
            scale = sqrt(_REFERENCE_FAN_IN / max(1, self._inputs))
            weights[0] /= scale
            self._state.parameters[self._layout.size :][: self._inputs] = scale / _SCALE_GAIN

    def _target_scaling(self, train: Sample) -> tuple[Floats, Floats]:
        if self.coding.task != "regression" or self.setup.recipe.scaling == "none":
            return np.zeros(self.coding.outputs), np.ones(self.coding.outputs)
        targets, weights = train.dataset.targets[train.rows], train.weights[train.rows]
        means = np.average(targets, axis=0, weights=weights)
        spreads = np.sqrt(np.average(np.square(targets - means), axis=0, weights=weights))
        return means, np.where(spreads > 0, spreads, 1)

    @property
    def _epoch_length(self) -> int:
        return len(self._order) + self._validation_rows

    @property
    def _visits(self) -> int:
        return int(self._state.progress[0]["visits"])

    @property
    def epochs_done(self) -> int:
        return self._visits // self._epoch_length

    def attach(self, train: Sample, validation: Sample | None) -> None:
        """Encode the samples that this fit was made for. They are left behind when it is pickled."""
        examples = self._examples(train, self._order)
        watched = examples._replace(rows=self._order[:0])
        if validation is not None:
            watched = self._examples(validation, np.arange(len(validation.rows)))
        network = self._layout.network(
            ACTIVATIONS[self.setup.activation], self.setup.batch, self.encoder.dense_width, self._salts
        )
        self._attached = (network, self._input_scale(examples.design), examples, watched)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_attached"}

    def _examples(self, sample: Sample, order: Rows) -> Examples:
        design = self.encoder.transform(sample.dataset.features, sample.rows)
        targets, weights = sample.dataset.targets[sample.rows], sample.weights[sample.rows]
        if self.coding.task == "regression":
            targets = (targets - self._offsets) / self._scales
        with np.errstate(over="ignore"):
            return Examples(design, targets.astype(np.float32), (weights / weights.mean()).astype(np.float32), order)

    def _input_scale(self, design: Design) -> InputScale:
        """A ramp is 1 for the rows at or past its knot, so its mean is a running total of the knots' shares."""
        dense, counts = self.encoder.dense_width, self.encoder.knot_counts
        counts = counts[counts > 0]
        means = np.zeros(self._inputs, np.float32)
        shares = np.bincount(design.indices, design.values, self.encoder.sparse_width) if len(counts) else means
        for stop, count in zip(np.cumsum(counts).tolist(), counts.tolist(), strict=True):
            reached = np.cumsum(shares[stop - count : stop][::-1])[::-1]
            means[dense + stop - count : dense + stop] = reached / reached[0]
        singles = np.ones(self.encoder.sparse_width - counts.sum(), np.int64)
        runs = np.concatenate([np.arange(dense + 1), dense + np.cumsum(np.concatenate([counts, singles]))])
        table = aligned_zeros(self._layout.first_size if self.setup.learns_scale else 0)
        return InputScale(runs, means, _SCALE_GAIN, self._layout.size, table)

    def advance(self, epochs: int) -> Iterator[float]:
        """Train until `epochs` are done or patience runs out, yielding the share of the whole fit often."""
        network, inputs, train, validation = self._attached
        sparse_size = self.encoder.sparse_width * self._layout.widths[0]
        lookups = len(train.design.indices) // len(train.rows) * self._layout.widths[0]
        work_a_row = 3 * (self._layout.size - sparse_size + 4 * lookups) + 50 * self._layout.size / self.setup.batch
        until, stride = epochs * self._epoch_length, max(1, int(_WORK_A_CALL / (work_a_row + 1000)))
        while self._status == descent.RUNNING and self._visits < until:
            stop = min(until, self._visits + stride)
            self._status = descend(network, inputs, self._plan, self._state, train, validation, stop)
            yield self._visits / (self.setup.epochs * self._epoch_length)
        if self._status == descent.DIVERGED:
            raise self._diverged(self.epochs_done + 1)

    def member(self) -> Member:
        """The model to keep from the epochs so far."""
        network, inputs, train, validation = self._attached
        state, epochs = self._state, self.epochs_done
        if self.setup.keeps_best and self._validation_rows:
            state, epochs = state._replace(parameters=state.best), int(state.progress[0]["best_epoch"]) + 1
        # With no visits to make, the kernel only brings the first layer's table up to date.
        descend(network, inputs, self._plan, state, train, validation, 0)
        weights = self._layout.weights(state.parameters)
        if self.setup.learns_scale:
            weights[0] = inputs.table.reshape(self._inputs, -1)[:, : self._layout.widths[0]]
        mean_loss = state.history[epochs - 1, descent.LOSS] / len(train.rows)
        if not np.isfinite(state.parameters).all() or mean_loss > _BLOW_UP * self._starting_loss(train):
            raise self._diverged(epochs)
        copies, biases = tuple(map(np.copy, weights)), tuple(map(np.copy, self._layout.biases(state.parameters)))
        predictor = NetworkPredictor(
            self.setup.activation, copies, biases, self._offsets, self._scales, epochs, self._history()
        )
        return Member(self.encoder, predictor)

    def _starting_loss(self, train: Examples) -> float:
        """The first batch's loss or that of all-zero outputs, whichever is higher: one batch may be lucky."""
        if self.coding.task == "regression":
            of_zeros = float(np.average(np.square(train.targets, dtype=float).mean(axis=1), weights=train.weights))
        else:
            of_zeros = log(max(2, self.coding.outputs))
        return max(of_zeros, float(self._state.progress[0]["first_loss"]))

    def _history(self) -> dict[str, Floats]:
        sums = self._state.history[: self.epochs_done]
        units = float(np.mean(np.square(self._scales)))
        history: dict[str, Floats] = {}
        for prefix, column, rows in (
            ("", descent.LOSS, len(self._order)),
            ("val_", descent.VALIDATION_LOSS, self._validation_rows),
        ):
            if rows:
                history[f"{prefix}loss"] = sums[:, column] * (units / rows)
            if rows and self.coding.task != "regression":
                history[f"{prefix}accuracy"] = sums[:, column + 1] / rows
        return history

    def _diverged(self, epoch: int) -> FitError:
        plain = ", or scale the inputs with preprocess='auto'" if self.setup.recipe.scaling == "none" else ""
        return FitError(
            f"Training diverged in epoch {epoch} at a learning rate of {self._plan.rule.rate:g}. "
            f"Try a rate ten times lower{plain}."
        )
