"""What a network's "auto" settings become on a given table."""

from numbers import Integral
from typing import Any

from foldwise.data.encoder import MAX_LEVELS, Recipe
from foldwise.errors import InputError
from foldwise.kernels.activation import ACTIVATIONS
from foldwise.models.arguments import choice, number, seed_from, whole_number
from foldwise.models.network.initial import INITS
from foldwise.models.network.optimizers import Adam, Optimizer
from foldwise.models.network.training import Sample, Setup

_RECIPES = {
    "auto": Recipe("robust", 16, MAX_LEVELS, calendar=True),
    "binned": Recipe("robust", 16, MAX_LEVELS, calendar=True),
    "robust": Recipe("robust", 0, MAX_LEVELS, calendar=True),
    "standard": Recipe("standard"),
}


def default_optimizer() -> Adam:
    return Adam(0.005, 0.9, 0.95, weight_decay=0.5, schedule="cosine", warmup=0.1)


def settle(network: Any, train: Sample) -> Setup:
    """Check an MLP's arguments, and work out those left to "auto" from the shape of `train`."""
    rows = len(train.rows)
    optimizer = default_optimizer() if network.optimizer is None else network.optimizer
    if not isinstance(optimizer, Optimizer):
        raise InputError(f"optimizer must be a foldwise SGD(...) or Adam(...), not {optimizer!r}.")
    hidden = _widths(_or_auto(network.hidden, (128, 128)))
    if hidden and network.init == "zeros":
        raise InputError('Hidden layers that start from init="zeros" never learn. Use it with hidden=() only.')
    preprocess = network.preprocess
    recipe = Recipe() if preprocess is None else _RECIPES[choice("preprocess", preprocess, _RECIPES)]
    batch = _or_auto(network.batch_size, min(128, max(16, rows // 16)))
    return Setup(
        recipe=recipe,
        hidden=hidden,
        activation=choice("activation", network.activation, ACTIVATIONS),
        init=choice("init", network.init, INITS),
        dropout=number("dropout", _or_auto(network.dropout, 0.15 if recipe.scaling == "robust" else 0), below=1),
        optimizer=optimizer,
        epochs=whole_number("epochs", _or_auto(network.epochs, 64), 1),
        batch=rows if batch is None else min(rows, whole_number("batch_size", batch, 1)),
        patience=0 if network.patience is None else whole_number("patience", network.patience, 1),
        keeps_best=choice("keep", network.keep, ("best", "last")) == "best",
        seed=seed_from(network.random_state),
    )


def _or_auto(value: Any, automatic: Any) -> Any:
    return automatic if isinstance(value, str) and value == "auto" else value


def _widths(hidden: Any) -> tuple[int, ...]:
    layers = (hidden,) if isinstance(hidden, Integral | float | str | None) else hidden
    return tuple(whole_number("Each width in hidden", units, 1) for units in layers)
