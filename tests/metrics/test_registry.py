"""A new metric needs only a definition and a registry entry, and a user's metric may have any name."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import t
from sklearn import metrics as sk

import foldwise as fw
from foldwise.metrics.definitions import METRICS
from foldwise.metrics.metric import Metric
from foldwise.metrics.predictions import Accumulated

N_SITES = 50


def wape_loss(batches, decision):
    """The weighted absolute percentage error, Σ|error| / Σ|target|, linearised."""
    total_weight = sum(batch.weights.sum() for batch in batches)
    mean_error = sum(batch.sum(abs(batch.outputs - batch.targets)) for batch in batches) / total_weight
    mean_size = sum(batch.sum(abs(batch.targets)) for batch in batches) / total_weight
    ratio = mean_error / mean_size

    def losses(batch):
        influences = (abs(batch.outputs - batch.targets) - ratio * abs(batch.targets)) / mean_size
        return (ratio + influences)[:, 0]

    return Accumulated(losses)


def wape(y_true, y_pred):
    y_true = np.asarray(y_true)
    return abs(y_true - np.asarray(y_pred)).sum() / abs(y_true).sum()


@pytest.fixture
def with_wape(monkeypatch):
    monkeypatch.setitem(METRICS, "wape", Metric("wape", "WAPE", "values", pooled=wape_loss, interval="t"))


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n_rows))
    return pl.DataFrame({"a": a, "b": b, "y": 5 + a + np.sin(2 * b) + 0.3 * noise})


@pytest.mark.usefixtures("with_wape")
def test_a_new_pooled_metric_goes_through_select_and_stacking():
    train = table(300, seed=0)
    test = table(200, seed=1)
    result = fw.select(train, target="y", test_data=test, metric="wape", n_jobs=1)

    assert result.metric == "wape"
    assert result.test["wape"].value == pytest.approx(wape(test["y"], result.model.predict(test)))
    chosen = result.leaderboard.row(by_predicate=pl.col("chosen"), named=True)
    assert chosen["family"] == "blend"
    assert chosen["validation"] == pytest.approx(wape(result.predictions["actual"], result.predictions["prediction"]))


@pytest.mark.usefixtures("with_wape")
def test_a_new_pooled_metric_goes_through_streamed_evaluate(tmp_path, in_batches, monkeypatch):
    train = table(300, seed=0)
    model = fw.PolynomialRegressor().fit(train["a", "b"], train["y"])
    sites = np.arange(5000) % N_SITES
    test = table(5000, seed=1).with_columns(site=sites)
    test.write_parquet(tmp_path / "test.parquet")
    in_batches(20_000)
    monkeypatch.setattr("foldwise.evaluation.streamed.score_model", None)  # The in-memory path must not be taken.

    score = fw.evaluate(model, tmp_path / "test.parquet", groups="site")["wape"]

    y = test["y"].to_numpy()
    predictions = model.predict(test["a", "b"])
    assert score.value == pytest.approx(wape(y, predictions), rel=1e-12)
    leave_one_out = [wape(y[sites != site], predictions[sites != site]) for site in range(N_SITES)]
    jackknife_error = np.sqrt((N_SITES - 1) * np.var(leave_one_out))
    assert score.high - score.low == pytest.approx(2 * t.ppf(0.975, N_SITES - 1) * jackknife_error, rel=0.01)


@pytest.mark.parametrize("has_test_rows", [True, False])
def test_a_custom_metric_named_log_loss_does_not_change_the_bits(has_test_rows):
    def log_loss(y_true, y_proba):
        return 100 * sk.log_loss(y_true, y_proba)

    train, test = (table(n_rows, seed).with_columns(pl.col("y") > 5) for n_rows, seed in [(200, 0), (100, 1)])
    options = {"test_data": test} if has_test_rows else {"test_size": 0}
    result = fw.select(train, target="y", metric=log_loss, models="linear", n_jobs=1, **options)

    if has_test_rows:
        nats = sk.log_loss(test["y"], result.model.predict_proba(test))
        assert result.test["log_loss"].value == pytest.approx(100 * nats)
    else:
        nats = sk.log_loss(train["y"], result.predictions["probability_true"])
    assert result.bits["cross_entropy"] == pytest.approx(nats / np.log(2), rel=1e-6 if has_test_rows else 0.02)
    if not has_test_rows:  # The bits are then corrected for selection, which the plain loss above is not.
        assert result.bits["cross_entropy"] == pytest.approx(result.estimates.built_in_loss.value / np.log(2))
