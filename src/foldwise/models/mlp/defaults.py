"""What a network's "auto" settings become on a given table."""

from math import sqrt
from numbers import Integral
from typing import Any

from foldwise.arguments import check_choice, check_integer, check_number, seed_from
from foldwise.data.preprocessing.encoder import MAX_LEVELS, EncoderConfig
from foldwise.errors import InputError
from foldwise.kernels.mlp.activation import ACTIVATIONS
from foldwise.models.mlp.config import MLPConfig
from foldwise.models.mlp.feed import Sample
from foldwise.models.mlp.initializers import INITS
from foldwise.models.mlp.optimizers import Adam, Optimizer

# Recipes are stated for a table of up to this many training rows, and scaled from there.
_ORDINARY_ROWS = 4000
_FEWEST_EPOCHS = 3
_FEWEST_STEPS = 400


def shrinkage(rows: int) -> float:
    """What a large table's epochs and weight decay are multiplied by.

    Its steps then grow only as √rows, and the decay that they add up to stays the same.
    """
    return min(1, sqrt(_ORDINARY_ROWS / rows))


def epochs_for(rows: int, ordinary: int) -> int:
    return max(_FEWEST_EPOCHS, round(ordinary * shrinkage(rows)))


def batch_for(rows: int, ordinary: int = 128) -> int:
    """At least 32 steps an epoch, so that a small table still takes enough of them."""
    return min(ordinary if rows < 8 * _ORDINARY_ROWS else 2 * ordinary, max(16, rows // 32))


def scheduled_adam(rate: float, decay: float, rows: int) -> Adam:
    return Adam(rate, 0.9, 0.97, weight_decay=decay * shrinkage(rows), schedule="cosine", warmup=0.1)


def default_optimizer(rows: int = _ORDINARY_ROWS) -> Adam:
    """A lone network has no held-out rows to stop it or to temper it, so its decay is strong."""
    return scheduled_adam(0.005, 2.0, rows)


def settle(network: Any, train: Sample) -> MLPConfig:
    """Check an MLP's arguments, and work out those left to "auto" from the shape of `train`."""
    rows, recipe = len(train.rows), _recipe(network, train.dataset.schema.sparse_width > 0)
    optimizer = default_optimizer(rows) if network.optimizer is None else network.optimizer
    if not isinstance(optimizer, Optimizer):
        raise InputError(f"optimizer must be a foldwise SGD(...) or Adam(...), not {optimizer!r}.")
    hidden = _widths(_or_auto(network.hidden, (128,) if rows < 2 * _ORDINARY_ROWS else (256, 128)))
    if hidden and network.init == "zeros":
        raise InputError('Hidden layers that start from init="zeros" never learn. Use it with hidden=() only.')
    asked = _or_auto(network.batch_size, batch_for(rows))
    batch = rows if asked is None else min(rows, check_integer("batch_size", asked, 1))
    epochs = max(epochs_for(rows, 32), -(-_FEWEST_STEPS * batch // rows))
    return MLPConfig(
        recipe=recipe,
        hidden=hidden,
        activation=check_choice("activation", network.activation, ACTIVATIONS),
        init=check_choice("init", network.init, INITS),
        dropout=check_number(
            "dropout", _or_auto(network.dropout, 0.2 if recipe.scaling in ("robust", "peak") else 0), below=1
        ),
        optimizer=optimizer,
        epochs=check_integer("epochs", _or_auto(network.epochs, epochs), 1),
        batch=batch,
        patience=0 if network.patience is None else check_integer("patience", network.patience, 1),
        keeps_best=check_choice("keep", network.keep, ("best", "last")) == "best",
        seed=seed_from(network.random_state),
    )


def _recipe(network: Any, is_sparse: bool) -> EncoderConfig:
    if network.preprocess is None:
        return EncoderConfig()
    name = check_choice("preprocess", network.preprocess, ("auto", "binned", "robust", "standard"))
    if name == "standard":
        return EncoderConfig("standard")
    if is_sparse and name != "auto":
        raise InputError(f'preprocess="{name}" would make a sparse matrix dense. Use "auto", "standard" or None.')
    if is_sparse:
        return EncoderConfig("peak")
    return EncoderConfig(
        "robust", 0 if name == "robust" else check_integer("bins", network.bins, 2), MAX_LEVELS, calendar=True
    )


def _or_auto(value: Any, automatic: Any) -> Any:
    return automatic if isinstance(value, str) and value == "auto" else value


def _widths(hidden: Any) -> tuple[int, ...]:
    layers = (hidden,) if isinstance(hidden, Integral | float | str | None) else hidden
    return tuple(check_integer("Each width in hidden", units, 1) for units in layers)
