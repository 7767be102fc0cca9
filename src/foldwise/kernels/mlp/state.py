"""The data that the compiled training loop works on.

The loop advances in *rounds*. A round is a forward and backward pass over training rows, a forward pass over
validation rows, or an optimiser update. Each round is cut into *shards*, which threads can run in parallel, and a
shard passes its rows through the network one cache-sized *chunk* at a time.
"""

from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array
from foldwise.kernels.encoding.design import DesignMatrix
from foldwise.kernels.loss.fused import FusedLoss
from foldwise.kernels.mlp.input_scale import InputScale
from foldwise.kernels.mlp.layout import Network
from foldwise.kernels.mlp.optimizer_step import OptimizerConfig

# The kinds of round.
TRAIN = 0
VALIDATE = 1
UPDATE = 2

# Indices into `TrainContext.rounds`. They are far enough apart to share no cache line.
CURRENT = 0
"""The round that the leader thread is planning or running."""
PUBLISHED = 2
"""Its copy for the worker threads."""

VALIDATION_SHARD = 1
"""The shard that validates asynchronously, in a fit that trains on shard 0 alone."""

ROUND = np.dtype(
    [
        ("number", np.int64),  # Counts the published rounds. Workers poll it, and expect it to be the first field.
        ("epoch", np.int64),
        ("position", np.int64),  # Of its first row in the epoch.
        ("offset", np.int64),  # Of its first row in the `ExampleWindow`.
        ("random_counter", np.int64),  # Of its first row, for dropout.
        ("batch_size", np.int64),  # The validation rows count as one batch.
        ("learning_rate", np.float32),
        ("decay", np.float32),
        ("n_rows", np.int32),
        ("kind", np.int16),
        ("ends_batch", np.int16),
    ],
    align=True,
)
"""One round of the loop. It fills one cache line."""

SHARD = np.dtype(
    {
        "names": ["last_done", "loss", "correct", "last_claimed", "is_stale"],
        "formats": [np.int64, np.float64, np.float64, np.int64, np.int64],
        "offsets": [0, 8, 16, 128, 136],
        "itemsize": 256,
    },
    align=True,
)
"""A shard's status.

First come the number of the last round that it has done, and that round's weighted sums of losses and of correct
predictions. On another cache line is what the leader seldom reads: the number of the last round that was claimed, and
whether its parameters and look-up table need a refresh after an update.
"""

PROGRESS = np.dtype([("rows_seen", np.int64), ("best_epoch", np.int64), ("initial_loss", np.float64)], align=True)
"""`rows_seen` counts training and validation rows over all epochs. `initial_loss` is the first round's mean loss."""

# Columns of `TrainState.history`. Each is followed by the matching sum of correct predictions.
TRAIN_LOSS = 0
VALIDATION_LOSS = 2
HISTORY_COLUMNS = 4


class ExampleWindow(NamedTuple):
    """Encoded training or validation rows: all of an epoch's, or a consecutive run of them."""

    design: DesignMatrix
    targets: Array
    weights: Array
    """They average 1 over the epoch. Like the targets, they are indexed by the rows of `design`."""
    rows: Array
    """The rows of `design`, in the epoch's order."""
    start: int
    """The position of `rows[0]` among the epoch's training or validation rows."""


class LoopConfig(NamedTuple):
    """What stays fixed throughout a fit."""

    fused_loss: FusedLoss
    batch_size: int
    max_round_rows: int
    """A larger batch is passed in several rounds, so that Ctrl-C can be handled between them."""
    n_validation_rows: int
    dropout: float
    patience: int
    """How many epochs may pass without a lower validation loss, or 0 for no early stopping."""
    seed: int
    optimizer: OptimizerConfig


class TrainState(NamedTuple):
    """What training changes."""

    parameters: Array
    gradients: Array
    """A row for each training shard."""
    moments: Array
    """The optimiser's first moments, followed by its second moments."""
    best_parameters: Array
    """The parameters after the epoch with the lowest validation loss."""
    row_order: Array
    """The training rows, in the current epoch's order."""
    history: Array
    """Epochs × `HISTORY_COLUMNS`: weighted sums over each epoch's rows."""
    progress: Array
    """One `PROGRESS` record."""


class TrainContext(NamedTuple):
    """Everything that the training loop reads and writes."""

    network: Network
    input_scale: InputScale
    config: LoopConfig
    state: TrainState
    train: ExampleWindow
    validation: ExampleWindow
    replicas: Array
    """A row for each shard after the first: its copy of the parameters and then of the look-up table. May be empty."""
    rounds: Array
    """`ROUND` records, at `CURRENT` and `PUBLISHED`. They and `shards` are new in each call of the kernel."""
    shards: Array
    """A `SHARD` record for each shard, including any that validates asynchronously."""
