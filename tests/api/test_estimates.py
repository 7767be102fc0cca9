"""`Result.estimates`, and the refit that follows the test."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn import metrics as sk
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import foldwise as fw


def binary(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, (rng.random(n_rows) < expit(1.5 * X[:, 0] - 1)).astype(int)


def line(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    return X, X[:, 0] + rng.normal(size=n_rows)


def test_with_nothing_to_choose_they_are_the_out_of_fold_scores():
    X, y = binary(300)
    result = fw.select(X, y, models=fw.SoftmaxClassifier(), test_size=0)
    folds = result.predictions["fold"].to_numpy()
    labels = result.predictions["prediction"]
    probabilities = result.predictions["probability_1"].to_numpy()
    expected = {
        "log_loss": sk.log_loss(y, probabilities),
        "accuracy": sk.accuracy_score(y, labels),
        "balanced_accuracy": sk.balanced_accuracy_score(y, labels),
        "f1": sk.f1_score(y, labels),
        "roc_auc": np.mean([sk.roc_auc_score(y[folds == k], probabilities[folds == k]) for k in set(folds)]),
        "brier": sk.brier_score_loss(y, probabilities),
        "precision": sk.precision_score(y, labels),
        "recall": sk.recall_score(y, labels),
        "average_precision": sk.average_precision_score(y, probabilities),
        "calibration_slope": LogisticRegression(C=1e12, tol=1e-10).fit(logit(probabilities)[:, None], y).coef_.item(),
        "calibration_intercept": brentq(lambda shift: (y - expit(logit(probabilities) + shift)).sum(), -5, 5),
    }
    assert {name: score.value for name, score in result.estimates.items()} == pytest.approx(expected, abs=1e-5)
    assert all(score.low < score.value < score.high for score in result.estimates.values())
    assert result.estimates[result.metric] == result.estimate


def test_every_metric_is_corrected_for_choosing_among_many_useless_models():
    class OneColumn(LogisticRegression):
        def fit(self, X, y):
            return super().fit(np.asarray(X)[:, [self.random_state]], y)

        def decision_function(self, X):
            return super().decision_function(np.asarray(X)[:, [self.random_state]] if X.shape[1] > 1 else X)

    selected = []
    corrected = []
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(100, 20))
        y = np.arange(100) % 2
        result = fw.select(X, y, models=[OneColumn(random_state=column) for column in range(20)], test_size=0)
        selected.append(sk.roc_auc_score(y, result.predictions["probability_1"]))
        corrected.append(result.estimates["roc_auc"].value)
    assert np.mean(selected) > 0.58
    assert np.mean(corrected) == pytest.approx(0.5, abs=0.05)


def test_rmse_is_the_root_of_the_corrected_mse():
    estimates = fw.select(*line(120), models=["linear", "polynomial"]).estimates
    assert list(estimates) == ["mse", "rmse", "mae", "r2"]
    assert estimates["rmse"] == pytest.approx(np.sqrt(estimates["mse"]))


class Overconfident(LogisticRegression):
    def decision_function(self, X):
        return 2 * super().decision_function(X)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_calibration_slope_finds_doubled_logits(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = (X[:, :n_classes] + rng.gumbel(size=(3000, n_classes))).argmax(axis=1)
    sound, doubled = (fw.select(X, y, models=model()).estimates for model in (LogisticRegression, Overconfident))
    assert sound["calibration_slope"].low < 1 < sound["calibration_slope"].high
    assert sound["calibration_intercept"].low < 0 < sound["calibration_intercept"].high
    assert doubled["calibration_slope"].value == pytest.approx(0.5, abs=0.08)


def test_a_metric_that_cannot_be_determined_is_left_out_with_the_reason():
    X, y = binary(60)
    by_one_row = fw.select(X, y, cv="loo", models="linear").estimates
    assert list(by_one_row.left_out) == ["roc_auc"]
    assert "leave-one-out" in by_one_row.left_out["roc_auc"]
    separable = fw.select(X + 10 * y[:, np.newaxis], y, models="linear").estimates
    assert "separate" in separable.left_out["calibration_slope"]
    labels_only = fw.select(X, y, models=LinearSVC(), metric="accuracy").estimates
    assert set(labels_only) == {"accuracy", "balanced_accuracy", "f1", "precision", "recall"}
    assert "probabilities" in labels_only.left_out["log_loss"]


def test_the_model_is_refitted_unless_the_test_rows_are_the_users():
    X, y = line(200)
    parts = fw.split(X, y)

    def is_fitted_to(rows, **options):
        result = fw.select(X[:160], y[:160], **options) if "test_data" in options else fw.select(X, y, **options)
        expected = LinearRegression().fit(X[rows], y[rows]).predict(X)
        return result.model.predict(X) == pytest.approx(expected) and result.refitted == (len(rows) == len(X))

    models = fw.PolynomialRegressor()
    tested = np.flatnonzero(fw.select(X, y, models=models).predictions["fold"] != "test")
    assert is_fitted_to(range(200), models=models)
    assert is_fitted_to(tested, models=models, refit=False)
    assert is_fitted_to(range(160), models=models, test_data=(X[160:], y[160:]))
    assert is_fitted_to(range(200), models=models, test_data=(X[160:], y[160:]), refit=True)
    assert is_fitted_to(parts.train, models=models, cv=parts)
    assert is_fitted_to(range(200), models=models, cv=parts, refit=True)


def test_the_refit_learns_a_level_that_only_the_latest_rows_have():
    rng = np.random.default_rng(0)
    is_new = (np.arange(400) >= 350) & (rng.random(400) < 0.5)
    shops = np.where(is_new, "new", rng.choice(["old", "older"], 400))
    table = pl.DataFrame({"shop": shops, "sales": 3 * (shops == "old") + 8 * is_new + rng.normal(0, 0.1, 400)})
    result = fw.select(table, target="sales", order_by=np.arange(400), models="linear")
    assert result.model.predict({"shop": "new"})[0] == pytest.approx(8, abs=0.5)


def test_a_metric_of_the_positive_class_is_refused_for_several_labels_with_those_that_suit():
    X, _ = binary(50)
    with pytest.raises(fw.InputError, match=r"does not suit a multilabel target.*f1"):
        fw.select(X, (X > 0).astype(int), metric="recall")


def test_two_events_give_no_calibration():
    X, _ = line(200)
    estimates = fw.select(X, np.arange(200) < 2, models="linear", test_size=0).estimates
    assert "too few" in estimates.left_out["calibration_slope"]


@pytest.mark.parametrize(("n_rows", "is_ordered"), [(6, False), (400, True)])
def test_a_constant_is_not_tied_with_a_plain_line(n_rows, is_ordered):
    x = 1.5 * np.arange(n_rows)
    table = pl.DataFrame({"x": x, "y": 2 * x + np.random.default_rng(0).normal(0, 0.05, n_rows)})
    result = fw.select(table, target="y", models="linear", order_by="x" if is_ordered else None)
    assert not result.leaderboard.filter(model="baseline")["tied"].item()
    assert not any("to tell" in note for note in result.notes)


def test_a_blend_is_refitted_by_default_only_if_the_time_limit_leaves_time(monkeypatch):
    X, y = line(200)
    options = {"models": fw.MLPRegressor(hidden=(4,), epochs=2), "time_limit": 1e4}
    assert fw.select(X, y, **options).refitted
    monkeypatch.setattr("foldwise.automl.time_limit._REFIT_FRACTION", 1e12)
    hurried = fw.select(X, y, **options)
    assert not hurried.refitted
    assert any("refit=True" in note for note in hurried.notes)
    assert fw.select(X, y, refit=True, **options).refitted
