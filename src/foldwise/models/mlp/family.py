"""The networks that `select` stacks. A random search on real tables picked them for the diversity of their errors."""

from typing import Any, NamedTuple

from foldwise.arrays import Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.models.family import Candidate, Family
from foldwise.models.fitted import Response
from foldwise.models.jobs import Params
from foldwise.models.member import Member
from foldwise.models.mlp.defaults import auto_batch_size, cosine_adam, scaled_epochs
from foldwise.models.mlp.estimators import MLP, MLPClassifier, MLPRegressor
from foldwise.models.mlp.predictor import NetworkPredictor

# Bins cost time at every step, and need rows to fill them.
_MAX_KNOTS = 800
_ROWS_PER_BIN = 24
_BINS_ALWAYS_ALLOWED = 12
# On a table both this short and this wide, the fold models' bins would take gigabytes, and most would hold a few rows.
_SHORT_TABLE_ROWS = 200
_WIDE_TABLE_NUMBERS = 1000
# With this many rows there are few epochs and the last is the best, so no others need be scored and kept.
_ROWS_PAST_OVERFITTING = 160_000
# Telling many classes apart takes more features than one output does.
_FIRST_UNITS_FOR_MANY_OUTPUTS = 128


class _Preset(NamedTuple):
    hidden: tuple[int, ...]
    bins: int
    learning_rate: float
    weight_decay: float
    dropout: float = 0.0
    activation: str = "relu"
    batch_size: int = 128
    epochs: int = 48


_PRESETS = {
    "binned network": _Preset((64, 64), 16, 0.008, 1.0),
    "smooth network": _Preset((128,), 4, 0.014, 0.2, dropout=0.1, activation="silu"),
    "finely binned network": _Preset((64, 64), 64, 0.003, 0.33, batch_size=64),
    "plain network": _Preset((64, 64), 0, 0.005, 0.3, epochs=64),
    "shallow network": _Preset((64,), 32, 0.014, 0.07, dropout=0.05),
    "brief network": _Preset((128,), 8, 0.007, 0.06, dropout=0.05, epochs=20),
}


class NetworkFamily(Family):
    name = "network"
    description = "small multilayer perceptrons"
    is_expensive = True
    has_checkpoints = True
    averages_folds = True
    # Robust scaling already bounds a network's inputs.
    clips_outputs = False
    is_stack_only = True

    def candidates(self, dataset: Dataset, needs: Response, seed: int) -> list[Candidate]:
        network = MLPClassifier if dataset.coding.is_classification else MLPRegressor
        return [
            Candidate(name, self, network(random_state=seed + index, **_sized(preset, dataset)))
            for index, (name, preset) in enumerate(_PRESETS.items())
        ]

    def includes(self, estimator: Any) -> bool:
        return isinstance(estimator, MLP)

    def planned_iterations(self, estimator: Any, dataset: Dataset, rows: Rows) -> int:
        return int(estimator.planned_epochs(dataset, rows))

    def iteration_params(self, iterations: int) -> Params:
        return {"epochs": iterations}

    def checkpoint_params(self, member: Member) -> Params:
        assert isinstance(member.predictor, NetworkPredictor)
        return {"epoch": member.predictor.epochs}


def _sized(preset: _Preset, dataset: Dataset) -> dict[str, Any]:
    """The preset's arguments, scaled to the four fifths of this table that a fold trains on."""
    rows = max(1, len(dataset) * 4 // 5)
    affordable_bins = min(_MAX_KNOTS // max(1, len(dataset.schema.numbers)), rows // _ROWS_PER_BIN)
    bins = min(preset.bins, max(_BINS_ALWAYS_ALLOWED, affordable_bins))
    if len(dataset) < _SHORT_TABLE_ROWS and len(dataset.schema.numbers) > _WIDE_TABLE_NUMBERS:
        bins = 0
    min_units = _FIRST_UNITS_FOR_MANY_OUTPUTS if dataset.coding.n_outputs > 2 else 0
    return {
        **({"bins": bins} if bins else {"preprocess": "robust"}),
        "hidden": (max(min_units, preset.hidden[0]), *preset.hidden[1:]),
        "activation": preset.activation,
        "dropout": preset.dropout,
        "optimizer": cosine_adam(preset.learning_rate, preset.weight_decay, rows),
        "epochs": scaled_epochs(rows, preset.epochs),
        "keep": "best" if rows < _ROWS_PAST_OVERFITTING else "last",
        "batch_size": auto_batch_size(rows, preset.batch_size),
    }
