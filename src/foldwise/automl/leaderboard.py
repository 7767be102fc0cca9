"""`Result.leaderboard`: a row for each candidate, and one for the blend."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from foldwise.automl.portfolio import BASELINE, BLEND
from foldwise.automl.selector import ModelSelector
from foldwise.models.family import Candidate

_COLUMNS = {
    "model": pl.String,
    "family": pl.String,
    "settings": pl.String,
    "validation": pl.Float64,
    "se": pl.Float64,
    "tied": pl.Boolean,
    "chosen": pl.Boolean,
    "weight": pl.Float64,
    "note": pl.String,
}


def make_leaderboard(selector: ModelSelector, unscored: Mapping[Candidate, str]) -> pl.DataFrame:
    """Best first. The `unscored` candidates come last, each with its reason."""
    selection = selector.selection
    units = selector.plan.units
    metric = selector.plan.metric
    rows: list[dict[str, Any]] = [
        {"model": candidate.name, "family": candidate.family.name, "settings": _best_settings(selector, index)}
        for index, candidate in enumerate(selector.candidates)
    ]
    if selection.blend is not None:
        total = selection.blend.sum()
        for row, coefficient in zip(rows, selection.blend, strict=True):
            row["weight"] = coefficient / total
        settings = f"temperature={1 / total:.3g}" if selector.plan.dataset.coding.loss.has_temperature else ""
        rows.append({"model": BLEND, "family": BLEND, "settings": settings})

    means = units.mean(selection.sums)
    errors = metric.value_standard_error(means, units.standard_error(selection.sums))
    is_tied = selector.plan.is_tied(selection.sums, selection.sums[:, selection.winner])
    for index, row in enumerate(rows):
        row["validation"] = metric.from_loss(means[index])
        row["se"] = errors[index]
        row["tied"] = bool(is_tied[index])
        row["chosen"] = index == selection.winner
    rows = [rows[index] for index in np.argsort(means, kind="stable")]
    rows += [
        {"model": candidate.name, "family": candidate.family.name, "tied": False, "chosen": False, "note": reason}
        for candidate, reason in unscored.items()
    ]
    return pl.DataFrame(rows, _COLUMNS)


def _best_settings(selector: ModelSelector, index: int) -> str:
    results = selector.results[index]
    trial = int(selector.selection.trials[index])
    params = dict(results.params(trial))
    if fold_models := results.members.get(trial):
        params.update(selector.candidates[index].family.checkpoint_params(fold_models[0]))
    return ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}" for name, value in params.items()
    )


def baseline_row(leaderboard: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    """Of the leaderboard's rows as dicts."""
    return next(row for row in leaderboard if row["family"] == BASELINE.name)
