"""A new model family is one class and one entry in the registry, and the user's estimators join as families too."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.automl.portfolio import FAMILIES
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.metrics.definitions import METRICS
from foldwise.metrics.metric import Metric
from foldwise.models.estimator import Regressor
from foldwise.models.family import Candidate, Family
from foldwise.models.member import Member
from tests.metrics.test_registry import wape, wape_loss


@dataclass(frozen=True, eq=False)
class StepPredictor:
    precision = np.float64
    is_cheap = True

    edges: np.ndarray
    means: np.ndarray

    def outputs(self, design):
        return self.means[np.searchsorted(self.edges, design.dense[:, 0])][:, np.newaxis]


class StepRegressor(Regressor):
    """The mean target in each quantile bin of the first input."""

    def __init__(self, bins=2):
        self.bins = bins

    def fit_member(self, dataset, rows):
        encoder = dataset.encoder(EncoderConfig(), rows)
        values = encoder.transform(dataset.features, rows, np.float64).dense[:, 0]
        edges = np.quantile(values, np.arange(1, self.bins) / self.bins)
        cells = np.searchsorted(edges, values)
        return Member(encoder, StepPredictor(edges, np.bincount(cells, dataset.targets[rows, 0]) / np.bincount(cells)))


class StepFamily(Family):
    name = "steps"
    description = "a step function of the first input, for quantities"
    averages_folds = True
    is_stack_only = True

    def candidates(self, dataset, needs, seed):
        if dataset.coding.is_classification:
            return []
        return [Candidate("steps", self, StepRegressor(), [{"bins": 2}, {"bins": 20}])]


@pytest.fixture
def steps(monkeypatch):
    monkeypatch.setitem(FAMILIES, "steps", StepFamily())


def wave_and_slope(rows, seed=0):
    """Steps can fit the wave in `a`, and a line the slope in `b`. Each leaves a mean squared error of about 1."""
    a, b = np.random.default_rng(seed).uniform(-1, 1, (2, rows))
    return pl.DataFrame({"a": a, "b": b, "y": np.sqrt(2) * np.cos(2 * np.pi * a) + np.sqrt(3) * b})


@pytest.mark.parametrize("options", [{}, {"refit": True}, {"time_limit": 1e4}, {"order_by": np.arange(2000)}])
def test_a_new_family_is_tuned_stacked_and_refitted(steps, options):
    result = fw.select(wave_and_slope(2000), target="y", models=["linear", "steps"], **options)
    board = {row["model"]: row for row in result.leaderboard.to_dicts()}
    assert (board["steps"]["family"], board["steps"]["settings"]) == ("steps", "bins=20")
    assert result.winner == "blend"
    assert board["steps"]["weight"] == pytest.approx(0.5, abs=0.06)
    assert len(result.model.members) == 1 + 3
    new = wave_and_slope(2000, seed=1)
    assert np.square(result.model.predict(new) - new["y"].to_numpy()).mean() == pytest.approx(0.53, abs=0.06)
    assert "steps" in result.to_html()


def test_a_new_family_joins_the_default_portfolio_where_it_suits(steps):
    table = wave_and_slope(150)
    assert "steps" in fw.select(table, target="y").leaderboard["family"]
    with pytest.raises(fw.InputError, match='"steps" is a step function of the first input, for quantities'):
        fw.select(table.with_columns(pl.col("y") > 0), target="y", models="steps")


@pytest.mark.parametrize("as_array", [False, True])
def test_a_search_that_wins_can_be_saved(as_array, penguins_path, tmp_path):
    penguins = fw.read_table(penguins_path).drop_nulls()
    X = penguins.select(pl.selectors.float()).to_numpy() if as_array else penguins.drop("species")
    search = fw.Search(fw.SoftmaxClassifier(), {"alpha": [1e4, 0.1]})
    result = fw.select(X, penguins["species"], models=[search])
    assert result.model.best_params_ == {"alpha": 0.1}
    for saved in (result, result.model):
        fw.save(saved, tmp_path / "model")
        assert np.array_equal(fw.load(tmp_path / "model").predict_proba(X), result.model.predict_proba(X))


def test_a_new_family_and_a_new_pooled_metric_work_together(steps, monkeypatch, in_batches, tmp_path):
    monkeypatch.setitem(METRICS, "wape", Metric("wape", "WAPE", "values", pooled=wape_loss, interval="t"))
    result = fw.select(wave_and_slope(2000), target="y", models=["linear", "steps"], metric="wape")
    assert result.winner == "blend"
    assert set(result.leaderboard.filter(pl.col("weight") > 0.3)["model"]) == {"linear", "steps"}

    new = wave_and_slope(5000, seed=1)
    new.write_csv(tmp_path / "new.csv")
    in_batches()
    monkeypatch.setattr("foldwise.evaluation.streamed.score_model", None)  # The in-memory path must not be taken.
    streamed = fw.evaluate(result.model, tmp_path / "new.csv")["wape"]
    assert streamed.value == pytest.approx(wape(new["y"], result.model.predict(new)))
