"""What a network's fit is made of, as the kernels take it."""

from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array
from foldwise.kernels.input_scale import InputScale
from foldwise.kernels.layout import Network
from foldwise.kernels.propagation import Design
from foldwise.kernels.update import Rule

LEARN, WATCH, STEP = range(3)
ASIDE = 1
_COUNTS = ("kind", "offset", "size", "counter", "batch", "ends_batch", "epoch", "position")
ROUND = np.dtype(
    [*((name, np.int64) for name in _COUNTS), ("rate", float), ("decay", float), ("padding", np.int64, 6)], align=True
)
"""A round passes `size` rows from `offset` of the training or the validation examples, or takes a step."""
SHARD = np.dtype([("loss", float), ("hits", float), ("is_behind", np.int64), ("padding", np.int64, 13)], align=True)
"""A shard's weighted sums from the last round. Both kinds of record are padded to cache lines of their own."""
PROGRESS = np.dtype([("visits", np.int64), ("best_epoch", np.int64), ("first_loss", np.float64)], align=True)


class Examples(NamedTuple):
    """Rows of a design, which are those of an epoch from its position `first` on: all of them, or a window."""

    design: Design
    targets: Array
    weights: Array
    """They average 1 over the epoch. Like the targets, they are indexed by the design's rows."""
    rows: Array
    first: int


class Plan(NamedTuple):
    loss: int
    batch: int
    round_rows: int
    """A larger batch is passed in several rounds, so that Ctrl-C can be heard between them."""
    validation_rows: int
    dropout: float
    patience: int
    """How many epochs may pass without a better validation loss, or 0 for any number."""
    seed: int
    rule: Rule


class State(NamedTuple):
    parameters: Array
    gradients: Array
    """A row for each shard."""
    moments: Array
    best: Array
    """The parameters after the epoch with the lowest validation loss."""
    order: Array
    """The training rows, as this epoch visits them."""
    history: Array
    """Weighted sums over the rows of each epoch."""
    progress: Array
    """One `PROGRESS` record."""


class Fit(NamedTuple):
    network: Network
    inputs: InputScale
    plan: Plan
    state: State
    train: Examples
    validation: Examples
    round: Array
    """Two `ROUND` records: the present round, and the validation that is done aside."""
    shards: Array
    """A `SHARD` record for each, the one that works aside included."""
    replicas: Array
    """For each shard after the first, a copy of the parameters and then the table. Or none."""
