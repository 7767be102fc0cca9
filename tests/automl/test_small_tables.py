"""`select` on few rows, far inputs and coarse metrics. Models are judged on fresh rows, or by the true curve."""

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import foldwise as fw


def select(X, y, **options):
    return fw.select(X, y, n_jobs=1, **options)


def blobs(rng, n_rows, n_columns, n_classes, distance):
    y = np.arange(n_rows) % n_classes
    return rng.normal(size=(n_rows, n_columns)) + distance * (np.arange(n_columns) % n_classes == y[:, np.newaxis]), y


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_classes", "distance"), [(12, 4, 2, 2), (45, 6, 3, 2), (40, 300, 4, 1)]
)
def test_separable_classes_get_probabilities_as_good_as_the_linear_models(n_rows, n_columns, n_classes, distance):
    rng = np.random.default_rng(n_rows)
    X_new, y_new = blobs(rng, 1000, n_columns, n_classes, distance)
    losses = []
    for _ in range(4):
        X, y = blobs(rng, n_rows, n_columns, n_classes, distance)
        models = (select(X, y, test_size=0, models=models).model for models in (None, "linear"))
        losses.append([log_loss(y_new, model.predict_proba(X_new)) for model in models])
    default, linear = np.mean(losses, axis=0)
    assert default <= 1.02 * linear


@pytest.mark.parametrize("n_rows", [6, 9, 25])
@pytest.mark.parametrize("noise", [0, 0.05, 0.5])
def test_a_line_gives_the_least_squares_line(n_rows, noise):
    x = np.linspace(0.5, 4, n_rows)
    y = 3 * x + noise * np.std(3 * x) * np.random.default_rng(n_rows).normal(size=n_rows)
    model = select(x[:, np.newaxis], y, task="regression").model
    assert model.predict([[20.0]])[0] == pytest.approx(np.polyval(np.polyfit(x, y, 1), 20))


@pytest.mark.parametrize(("curve", "n_rows"), [(np.square, 7), (np.square, 20), (np.sin, 30)])
def test_a_clear_curve_is_still_found(curve, n_rows):
    x = np.linspace(-3, 3, n_rows)
    model = select(x[:, np.newaxis], curve(x) + 0.05 * np.random.default_rng(0).normal(size=n_rows)).model
    between = np.linspace(-2.9, 2.9, 50)
    assert model.predict(between[:, np.newaxis]) == pytest.approx(curve(between), abs=0.2)


def test_xor_is_still_found():
    X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    y = X[:, 0] * X[:, 1] > 0
    assert (select(X[:100], y[:100]).model.predict(X[100:]) == y[100:]).mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_mild_outlier_does_not_make_the_constant_win(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(525, 2))
    y = X @ [2, 0.5] + rng.normal(size=525)
    X[0, 0] = 6
    errors = select(X[:25], y[:25]).model.predict(X[25:]) - y[25:]
    assert np.square(errors).mean() < 0.7 * y.var()


def test_a_far_point_on_the_line_keeps_the_line():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = np.r_[25, rng.normal(size=29)]
        assert select(x[:, np.newaxis], 2 * x + rng.normal(size=30)).winner == "linear"


@pytest.mark.parametrize("models", [None, "polynomial"])
def test_polynomials_that_explode_on_a_long_tail_leave_the_estimate_alone(models):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = np.exp(1.3 * rng.normal(size=80))
        result = select(x[:, np.newaxis], np.log(x) + 0.3 * rng.normal(size=80), models=models)
        assert result.estimate.value < 2 * result.leaderboard.filter("chosen")["validation"][0]


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "f1", "roc_auc"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_metric_that_ties_every_trial_still_gives_confident_probabilities(metric, n_classes):
    X, y = blobs(np.random.default_rng(0), 150, 6, n_classes, 6)
    result = select(X[:50], y[:50], metric=metric)
    assert result.winner == "linear"
    assert log_loss(y[50:], result.model.predict_proba(X[50:])) < 0.05


@pytest.mark.parametrize("metric", ["log_loss", "accuracy", "roc_auc"])
def test_a_few_events_are_enough_to_beat_the_constant(metric):
    rng = np.random.default_rng(1)
    y = np.arange(2200) % 40 == 0
    X = rng.normal(size=(2200, 3)) + np.outer(y, [1.5, 0, 0])
    model = select(X[:200], y[:200], metric=metric, test_size=0).model
    assert roc_auc_score(y[200:], model.predict_proba(X[200:])[:, 1]) > 0.7


def test_noise_still_gets_the_constant():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    assert select(X, rng.normal(size=300)).winner == select(X, rng.integers(2, size=300)).winner == "baseline"


def test_a_short_and_very_wide_table_gets_networks_without_bins():
    X, y = blobs(np.random.default_rng(0), 20, 1200, 2, 1)
    model = select(X, y, test_size=0, cv=2, models="network").model
    assert {member.encoder.width for member in model.members} == {1200}
