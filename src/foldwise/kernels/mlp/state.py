"""What a network's fit is made of, as the kernels take it."""

from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array
from foldwise.kernels.encoding.design import Design
from foldwise.kernels.mlp.input_scale import InputScale
from foldwise.kernels.mlp.layout import Network
from foldwise.kernels.mlp.optimizer_step import Rule

LEARN, WATCH, STEP = range(3)
ASIDE = 1
"""The shard that validates aside."""
POSTED = 2
"""Where the leader's round is copied for the other threads, which is far enough from it to share no cache line."""

_COUNTS = [(name, np.int64) for name in ("number", "epoch", "position", "offset", "counter", "batch")]
_RATES = [("rate", np.float32), ("decay", np.float32)]
ROUND = np.dtype([*_COUNTS, *_RATES, ("size", np.int32), ("kind", np.int16), ("ends_batch", np.int16)], align=True)
"""A round passes `size` rows from `offset` of the training or the validation examples, or takes a step."""
SHARD = np.dtype(
    {
        "names": ["done", "loss", "hits", "claimed", "is_behind"],
        "formats": [np.int64, np.float64, np.float64, np.int64, np.int64],
        "offsets": [0, 8, 16, 128, 136],
        "itemsize": 256,
    },
    align=True,
)
"""The last round that a shard has done and its weighted sums; and apart from them, what the leader seldom reads."""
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
    replicas: Array
    """For each shard after the first, a copy of the parameters and then the table. Or none."""
    rounds: Array
    """`ROUND` records: the leader's own, and the one at `POSTED`. They and the shards are new in each call."""
    shards: Array
    """A `SHARD` record for each, the one that works aside included."""
