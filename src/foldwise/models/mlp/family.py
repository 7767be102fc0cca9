"""The networks that `select` blends. They were picked, from a random search on real tables, for erring differently."""

from typing import Any, NamedTuple

from foldwise.data.dataset.dataset import Dataset
from foldwise.models.mlp.defaults import batch_for, epochs_for, scheduled_adam
from foldwise.models.mlp.estimators import MLP, MLPClassifier, MLPRegressor

# Bins cost time at every step, and need rows to fill them.
_MOST_KNOTS, _ROWS_A_BIN, _FEW_BINS = 800, 24, 12
# With this many rows there are few epochs and the last is the best, so no others need be scored and kept.
_ROWS_PAST_OVERFITTING = 160_000
# Telling many classes apart takes more features than one output does.
_FIRST_UNITS_FOR_MANY_OUTPUTS = 128


class _Recipe(NamedTuple):
    hidden: tuple[int, ...]
    bins: int
    rate: float
    decay: float
    dropout: float = 0.0
    activation: str = "relu"
    batch: int = 128
    epochs: int = 48


_RECIPES = {
    "binned network": _Recipe((64, 64), 16, 0.008, 1.0),
    "smooth network": _Recipe((128,), 4, 0.014, 0.2, dropout=0.1, activation="silu"),
    "finely binned network": _Recipe((64, 64), 64, 0.003, 0.33, batch=64),
    "plain network": _Recipe((64, 64), 0, 0.005, 0.3, epochs=64),
    "shallow network": _Recipe((64,), 32, 0.014, 0.07, dropout=0.05),
    "brief network": _Recipe((128,), 8, 0.007, 0.06, dropout=0.05, epochs=20),
}


def networks_for(dataset: Dataset, seed: int) -> dict[str, MLP]:
    """By name, the most useful first, each sized for the four fifths of this table that a fold trains on."""
    rows = max(1, len(dataset) * 4 // 5)
    most_bins = max(_FEW_BINS, min(_MOST_KNOTS // max(1, len(dataset.schema.numbers)), rows // _ROWS_A_BIN))
    kind = MLPRegressor if not dataset.coding.is_classification else MLPClassifier
    fewest_units = _FIRST_UNITS_FOR_MANY_OUTPUTS if dataset.coding.outputs > 2 else 0

    def settings(recipe: _Recipe) -> dict[str, Any]:
        features = {"bins": min(recipe.bins, most_bins)} if recipe.bins else {"preprocess": "robust"}
        return features | {
            "hidden": (max(fewest_units, recipe.hidden[0]), *recipe.hidden[1:]),
            "activation": recipe.activation,
            "dropout": recipe.dropout,
            "optimizer": scheduled_adam(recipe.rate, recipe.decay, rows),
            "epochs": epochs_for(rows, recipe.epochs),
            "keep": "best" if rows < _ROWS_PAST_OVERFITTING else "last",
            "batch_size": batch_for(rows, recipe.batch),
        }

    return {name: kind(random_state=seed + n, **settings(recipe)) for n, (name, recipe) in enumerate(_RECIPES.items())}
