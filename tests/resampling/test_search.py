import _thread
import os
import pickle
import threading

import numpy as np
import polars as pl
import pytest
from scipy.stats import loguniform, ttest_rel
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import foldwise as fw
from foldwise.execution import scheduler

X, Y = make_regression(100, 20, noise=150, random_state=0)
FOLDS = KFold(5, shuffle=True, random_state=0)
ALPHAS = [1e4, 300, 100, 30, 10, 0.01]


def test_results_agree_with_grid_search_cv():
    model = make_pipeline(StandardScaler(), Ridge())
    grid = [{"ridge__alpha": [0.1, 10], "ridge__fit_intercept": [True, False]}, {"standardscaler": ["passthrough"]}]
    ours = fw.Search(model, grid).fit(X, Y)
    theirs = GridSearchCV(model, grid, cv=FOLDS, scoring="neg_mean_squared_error", return_train_score=True).fit(X, Y)
    np.testing.assert_allclose(ours.results_["validation"], -theirs.cv_results_["mean_test_score"])
    np.testing.assert_allclose(ours.results_["train"], -theirs.cv_results_["mean_train_score"])
    assert ours.results_["ridge__alpha"].to_list() == [0.1, 0.1, 10, 10, None]
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))


def test_errors_and_ties_come_from_the_rows_losses():
    search = fw.Search(Ridge(), {"alpha": ALPHAS}).fit(X, Y)
    losses = np.array([(cross_val_predict(Ridge(alpha), X, Y, cv=FOLDS) - Y) ** 2 for alpha in ALPHAS])
    np.testing.assert_allclose(search.results_["se"], losses.std(axis=1, ddof=1) / 10)
    best = search.best_index_
    tied = [index == best or ttest_rel(row, losses[best]).pvalue > 0.05 for index, row in enumerate(losses)]
    assert search.results_["tied"].to_list() == tied
    assert 1 < sum(tied) < len(tied)


def test_one_se_takes_the_first_candidate_within_one_standard_error():
    best, simple = (fw.Search(Ridge(), {"alpha": ALPHAS}, rule=rule).fit(X, Y) for rule in ("best", "one_se"))
    limit = best.best_score_ + best.results_["se"][best.best_index_]
    assert best.best_params_["alpha"] < simple.best_params_["alpha"]
    assert simple.best_params_["alpha"] == best.results_.filter(pl.col("validation") <= limit)["alpha"][0]


def test_one_se_knows_that_a_smaller_network_is_simpler_even_in_a_pipeline():
    model = make_pipeline(StandardScaler(), fw.MLPRegressor(epochs=3))
    search = fw.Search(model, {"mlpregressor__hidden": [(16, 16), (4,), (16,)]}, rule="one_se")
    assert search.fit(X, np.random.default_rng(0).normal(size=100)).best_params_ == {"mlpregressor__hidden": (4,)}


def test_distributions_are_drawn_repeatably():
    first, second = (fw.Search(Ridge(), {"alpha": loguniform(1, 100)}, draws=7).fit(X, Y).results_ for _ in "12")
    assert first.equals(second)
    assert first["alpha"].n_unique() == 7


def test_under_a_split_the_winner_is_fitted_on_the_training_rows_and_test_rows_are_never_read():
    parts, spoilt = fw.split(X, Y), X.copy()
    spoilt[parts.test] = np.nan
    search = fw.Search(Ridge(), {"alpha": ALPHAS}, cv=parts).fit(spoilt, Y)
    expected = Ridge(**search.best_params_).fit(X[parts.train], Y[parts.train])
    np.testing.assert_allclose(search.best_estimator_.coef_, expected.coef_)
    assert search.best_score_ == pytest.approx(np.mean((expected.predict(X) - Y)[parts.validation] ** 2))


def test_hopeless_candidates_are_dropped_and_the_rest_score_as_before():
    X, y = make_regression(300, 5, noise=10, random_state=0)
    full, quick = (
        fw.Search(Ridge(), {"alpha": [1e6, 0.01, 0.1]}, drop_hopeless=drop).fit(X, y) for drop in (False, True)
    )
    assert quick.results_["note"].to_list() == ["dropped after 2 of 5 folds", None, None]
    assert quick.results_["validation"][0] is None
    assert quick.results_[1:].equals(full.results_[1:])


def test_a_failing_candidate_is_reported_and_the_search_goes_on():
    network = fw.MLPRegressor(8, epochs=3, optimizer=fw.SGD(), preprocess="standard")
    search = fw.Search(network, {"optimizer__learning_rate": [1e6, 0.01]}).fit(X, Y)
    assert search.best_params_ == {"optimizer__learning_rate": 0.01}
    assert "diverged in epoch 1" in search.results_["note"][0]
    assert "Skipped 1 of 2" in search.notes_[0]
    with pytest.raises(fw.FitError, match=r"No candidate could be fitted.*alpha"):
        fw.Search(Ridge(), {"alpha": [-1]}).fit(X, Y)
    with pytest.raises(fw.InputError, match="Invalid parameter 'alfa'"):
        fw.Search(Ridge(), {"alfa": [1]}).fit(X, Y)


class OneColumn(ClassifierMixin, BaseEstimator):
    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return 1 * (X[:, self.column] > 0)


def test_on_random_labels_the_estimate_is_at_chance_and_the_winners_own_score_is_not():
    found = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        search = fw.Search(OneColumn(), {"column": range(200)}, metric="accuracy", cv=2, n_jobs=1)
        search.fit(random.normal(size=(100, 200)), random.permutation(100) % 2)
        assert search.estimate_.low < 0.5 < search.estimate_.high
        found.append((search.best_score_, search.estimate_.value))
    winners, estimates = np.mean(found, axis=0)
    assert winners > 0.61
    assert estimates == pytest.approx(0.5, abs=0.03)


def test_threads_do_not_change_a_bit():
    X, y = make_classification(300, n_informative=5, n_classes=3, random_state=0)
    grid = {"hidden": [(), (9,), (40, 20)], "optimizer__learning_rate": [0.001, 0.01]}
    one, many = (fw.Search(fw.MLPClassifier(epochs=4), grid, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 4))
    assert one.results_.equals(many.results_)
    assert one.estimate_ == many.estimate_
    np.testing.assert_array_equal(one.predict_proba(X), many.predict_proba(X))


def test_worker_processes_do_not_change_a_bit(monkeypatch):
    monkeypatch.setattr(scheduler, "_MIN_TIMED_SECONDS", 0)
    monkeypatch.setattr(scheduler, "_MIN_SECONDS_TO_START_PROCESSES", 0)
    one, many = (fw.Search(LogisticRegression(), {"C": [0.1, 1]}, n_jobs=n_jobs).fit(X, Y > 0) for n_jobs in (1, 2))
    assert one.results_.equals(many.results_)
    tasks = [scheduler.FitTask(lambda signal: os.getpid(), (), None, is_external=True)] * 4
    assert {pid for _, pid in scheduler.Scheduler(2).run(tasks)} - {os.getpid()}


def test_ctrl_c_ends_a_search_and_its_threads():
    search = fw.Search(fw.MLPRegressor(), {"epochs": [1]}, n_jobs=2).fit(X, Y)
    before = set(threading.enumerate())
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        search.set_params(grid={"epochs": [10**7]}).fit(X, Y)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
