"""Validating an MLP's hyperparameters, and resolving those left at "auto" from the size of the table."""

from dataclasses import replace
from math import sqrt
from typing import Any

import numpy as np

from foldwise.arguments import check_choice, check_integer, check_number, seed_from
from foldwise.data.preprocessing.config import MAX_LEVELS, EncoderConfig
from foldwise.errors import InputError
from foldwise.kernels.mlp.activation import ACTIVATIONS
from foldwise.models.mlp.batch_loader import WeightedRows
from foldwise.models.mlp.config import MLPConfig
from foldwise.models.mlp.initializers import INITIALIZERS
from foldwise.models.mlp.optimizers import SCHEDULES, Adam, Optimizer
from foldwise.models.mlp.warm_start import WarmStart
from foldwise.models.params import clone_with_params

# Defaults are stated for a table of up to this many training rows, and scaled from there.
_REFERENCE_ROWS = 4000
_DEFAULT_EPOCHS = 32
_MIN_EPOCHS = 3
_MIN_STEPS = 400

_BETA1 = 0.9
_BETA2 = 0.97
_FIT_LEARNING_RATE = 0.005
# Strong, because a network that is fitted on its own has no held-out rows for early stopping or temperature scaling.
_FIT_WEIGHT_DECAY = 2.0

# `partial_fit` cannot know its last step, so in place of a cosine it holds the rate, then lowers it as 1/√steps.
_PARTIAL_FIT_LEARNING_RATE = 0.003
_PARTIAL_FIT_CONSTANT_STEPS = 200
_PARTIAL_FIT_WEIGHT_DECAY = 0.5


def large_table_factor(rows: int) -> float:
    """The factor on a large table's epochs and weight decay.

    The number of steps then grows only as √rows, and the total weight decay over them stays the same.
    """
    return min(1, sqrt(_REFERENCE_ROWS / rows))


def scaled_epochs(rows: int, reference_epochs: int) -> int:
    return max(_MIN_EPOCHS, round(reference_epochs * large_table_factor(rows)))


def auto_batch_size(rows: int, reference_size: int = 128) -> int:
    """Aims at 32 or more steps an epoch, so that a small table still gets enough updates."""
    max_size = reference_size if rows < 8 * _REFERENCE_ROWS else 2 * reference_size
    return min(max_size, max(16, rows // 32))


def cosine_adam(learning_rate: float, weight_decay: float, rows: int) -> Adam:
    """Adam with a warm-up and a cosine schedule. `weight_decay` is for a small table, and is scaled to `rows`."""
    weight_decay *= large_table_factor(rows)
    return Adam(learning_rate, _BETA1, _BETA2, weight_decay=weight_decay, schedule="cosine", warmup=0.1)


def auto_adam() -> Adam:
    """An explicit form of `optimizer=None`, on which one parameter can be set while the rest keep their defaults."""
    return Adam("auto", _BETA1, _BETA2, weight_decay="auto", schedule="auto", warmup="auto")


def resolve_config(estimator: Any, train: WeightedRows) -> MLPConfig:
    """The configuration for fitting an MLP estimator to `train`."""
    default_optimizer = cosine_adam(_FIT_LEARNING_RATE, _FIT_WEIGHT_DECAY, len(train.rows))
    return _resolve(estimator, train, default_optimizer)


def resolve_partial_fit_config(
    estimator: Any, chunk: WeightedRows, warm_start: WarmStart | None, rows_seen: int
) -> MLPConfig:
    """The configuration for one epoch on `chunk`. A warm start fixes the preprocessing and the architecture."""
    steps = 0 if warm_start is None else warm_start.steps
    config = _resolve(estimator, chunk, _partial_fit_adam(steps, rows_seen))
    if estimator.patience is not None or getattr(estimator, "class_weight", None) == "balanced":
        raise InputError('patience and class_weight="balanced" need all the rows, so partial_fit cannot use them.')
    schedule = check_choice("schedule", config.optimizer.schedule, SCHEDULES)
    if schedule != "constant" or check_number("warmup", config.optimizer.warmup) > 0:
        raise InputError(
            "A schedule and a warm-up need to know the last step, so partial_fit cannot use them. "
            "Lower optimizer__learning_rate between calls instead."
        )
    config = replace(config, epochs=1, seed=config.seed + steps)
    if warm_start is None:
        return config
    fixed = warm_start.config
    return replace(config, encoder_config=fixed.encoder_config, hidden=fixed.hidden, activation=fixed.activation)


def _partial_fit_adam(steps: int, rows_seen: int) -> Adam:
    learning_rate = _PARTIAL_FIT_LEARNING_RATE * min(1, sqrt(_PARTIAL_FIT_CONSTANT_STEPS / (steps + 1)))
    weight_decay = _PARTIAL_FIT_WEIGHT_DECAY * large_table_factor(rows_seen)
    return Adam(learning_rate, _BETA1, _BETA2, weight_decay=weight_decay)


def _resolve(estimator: Any, train: WeightedRows, default_optimizer: Adam) -> MLPConfig:
    rows = len(train.rows)
    encoder_config = _resolve_preprocessing(estimator, is_sparse=train.dataset.schema.sparse_width > 0)
    optimizer = _resolve_optimizer(estimator.optimizer, default_optimizer)
    hidden = _resolve_hidden(estimator.hidden, rows)
    init = check_choice("init", estimator.init, INITIALIZERS)
    if hidden and init == "zeros":
        raise InputError('Hidden layers that start from init="zeros" never learn. Use it with hidden=() only.')
    batch_size = _resolve_batch_size(estimator.batch_size, rows)
    default_dropout = 0.2 if encoder_config.scaling in ("robust", "peak") else 0
    return MLPConfig(
        encoder_config=encoder_config,
        hidden=hidden,
        activation=check_choice("activation", estimator.activation, ACTIVATIONS),
        init=init,
        dropout=check_number("dropout", _replace_auto(estimator.dropout, default_dropout), below=1),
        optimizer=optimizer,
        epochs=_resolve_epochs(estimator.epochs, rows, batch_size),
        batch_size=batch_size,
        patience=0 if estimator.patience is None else check_integer("patience", estimator.patience, 1),
        keep_best=check_choice("keep", estimator.keep, ("best", "last")) == "best",
        seed=seed_from(estimator.random_state),
    )


def _resolve_preprocessing(estimator: Any, is_sparse: bool) -> EncoderConfig:
    if estimator.preprocess is None:
        return EncoderConfig()
    name = check_choice("preprocess", estimator.preprocess, ("auto", "binned", "robust", "standard"))
    if name == "standard":
        return EncoderConfig("standard")
    if is_sparse and name != "auto":
        raise InputError(f'preprocess="{name}" would make a sparse matrix dense. Use "auto", "standard" or None.')
    if is_sparse:
        return EncoderConfig("peak")
    bins = 0 if name == "robust" else check_integer("bins", estimator.bins, 2)
    return EncoderConfig("robust", bins, MAX_LEVELS, calendar=True)


def _resolve_optimizer(optimizer: Any, default: Adam) -> Optimizer:
    """`None` is `default`, and each parameter of an `Adam` that is "auto" takes its value from `default`."""
    if optimizer is None:
        return default
    if not isinstance(optimizer, Optimizer):
        raise InputError(f"optimizer must be a foldwise SGD(...) or Adam(...), not {optimizer!r}.")
    if not isinstance(optimizer, Adam):
        return optimizer
    resolved = {name: value for name, value in vars(default).items() if _is_auto(getattr(optimizer, name))}
    return clone_with_params(optimizer, resolved) if resolved else optimizer


def _resolve_hidden(hidden: Any, rows: int) -> tuple[int, ...]:
    hidden = _replace_auto(hidden, (128,) if rows < 2 * _REFERENCE_ROWS else (256, 128))
    return tuple(check_integer("Each width in hidden", width, 1) for width in layer_widths(hidden))


def layer_widths(hidden: Any) -> tuple[Any, ...]:
    """`hidden` as an unchecked value for each layer."""
    return tuple(hidden) if np.iterable(hidden) and not isinstance(hidden, str) else (hidden,)


def _resolve_batch_size(batch_size: Any, rows: int) -> int:
    if batch_size is None:
        return rows
    return min(rows, check_integer("batch_size", _replace_auto(batch_size, auto_batch_size(rows)), 1))


def _resolve_epochs(epochs: Any, rows: int, batch_size: int) -> int:
    epochs_for_min_steps = -(-_MIN_STEPS * batch_size // rows)
    default = max(scaled_epochs(rows, _DEFAULT_EPOCHS), epochs_for_min_steps)
    return check_integer("epochs", _replace_auto(epochs, default), 1)


def _replace_auto(value: Any, default: Any) -> Any:
    return default if _is_auto(value) else value


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
