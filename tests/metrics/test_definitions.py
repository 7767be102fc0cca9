"""Every metric against scikit-learn's, and every interval against what is known of it."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as sk
from sklearn.datasets import make_classification, make_multilabel_classification, make_regression
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import foldwise as fw
from foldwise.metrics.definitions import METRICS
from foldwise.metrics.score_interval import wilson_interval

WEIGHTS = np.random.default_rng(0).integers(0, 4, 150)


def classes(count):
    X, y = make_classification(300, n_informative=4, n_classes=count, flip_y=0.2, random_state=0)
    y = np.array(["b", "c", "d", "e"])[y]
    return LogisticRegression().fit(X[:150], y[:150]), X[150:], y[150:]


def values(scores):
    return {name: score.value for name, score in scores.items()}


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_classification_metrics(count, weights):
    model, X, y = classes(count)
    labels = model.predict(X)
    probabilities = model.predict_proba(X)
    scores = probabilities[:, 1] if count == 2 else probabilities
    f1 = partial(sk.f1_score, pos_label="c") if count == 2 else partial(sk.f1_score, average="macro")
    expected = {
        "log_loss": sk.log_loss(y, probabilities, sample_weight=weights),
        "accuracy": sk.accuracy_score(y, labels, sample_weight=weights),
        "balanced_accuracy": sk.balanced_accuracy_score(y, labels, sample_weight=weights),
        "f1": f1(y, labels, sample_weight=weights),
        "roc_auc": sk.roc_auc_score(y, scores, sample_weight=weights, multi_class="ovr"),
        "precision": sk.precision_score(y == "c", labels == "c", sample_weight=weights),
        "recall": sk.recall_score(y == "c", labels == "c", sample_weight=weights),
        "average_precision": sk.average_precision_score(y == "c", probabilities[:, 1], sample_weight=weights),
        "brier": sk.brier_score_loss(y, scores, sample_weight=weights, pos_label="c" if count == 2 else None),
    }
    found = fw.evaluate(model, X, y, sample_weight=weights, positive="c")
    assert {name: found[name].value for name in expected} == pytest.approx(expected, rel=1e-10)
    assert all(low < value < high for value, low, high in found.values())


@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_regression_metrics(targets, weights):
    X, y = make_regression(300, 5, n_targets=targets, noise=30, random_state=0)
    model = LinearRegression().fit(X[:150], y[:150])
    X = X[150:]
    y = y[150:]
    functions = {"mse": sk.mean_squared_error, "mae": sk.mean_absolute_error, "r2": sk.r2_score}
    expected = {name: function(y, model.predict(X), sample_weight=weights) for name, function in functions.items()}
    expected["rmse"] = expected["mse"] ** 0.5
    assert values(fw.evaluate(model, X, y, sample_weight=weights)) == pytest.approx(expected, rel=1e-10)


def test_multilabel_metrics():
    X, y = make_multilabel_classification(300, n_classes=3, random_state=0)
    model = RandomForestClassifier(20, min_samples_leaf=10, random_state=0).fit(X[:150], y[:150])
    X = X[150:]
    y = y[150:]
    probabilities = np.column_stack([table[:, 1] for table in model.predict_proba(X)])
    found = values(fw.evaluate(model, X, y))
    assert found["log_loss"] == pytest.approx(sk.log_loss(y.ravel(), probabilities.ravel()))
    assert found["accuracy"] == pytest.approx(sk.accuracy_score(y, model.predict(X)))
    assert found["f1"] == pytest.approx(sk.f1_score(y, model.predict(X), average="macro"))
    assert found["roc_auc"] == pytest.approx(sk.roc_auc_score(y, probabilities))


def test_a_weight_of_two_is_a_repeated_row():
    model, X, y = classes(4)
    repeated = fw.evaluate(model, X.repeat(WEIGHTS, axis=0), y.repeat(WEIGHTS))
    assert values(fw.evaluate(model, X, y, sample_weight=WEIGHTS)) == pytest.approx(values(repeated))


@pytest.mark.parametrize("right", [20, 17, 10, 0])
def test_accuracy_has_wilsons_interval(right):
    model = DummyClassifier(strategy="constant", constant=1).fit([[0], [0]], [0, 1])
    found = fw.evaluate(model, np.zeros((20, 1)), 1 * (np.arange(20) < right))["accuracy"]
    assert found[1:] == pytest.approx(tuple(binomtest(right, 20).proportion_ci(method="wilson")))


def test_wilson_interval_takes_arrays():
    successes = np.array([0, 3, 40, 7])
    trials = np.array([5, 9, 41, 7])
    expected = [tuple(binomtest(k, n).proportion_ci(method="wilson")) for k, n in zip(successes, trials, strict=True)]
    np.testing.assert_allclose(np.transpose(wilson_interval(successes / trials, trials)), expected, atol=1e-12)


def test_directions():
    lower_is_better = {name for name, metric in METRICS.items() if not metric.greater_is_better}
    assert lower_is_better == {"log_loss", "brier", "cost", "mse", "rmse", "mae"}


@pytest.mark.parametrize("name", ["balanced_accuracy", "f1", "roc_auc", "precision", "recall", "average_precision"])
def test_a_pooled_metrics_interval_is_as_wide_as_the_bootstraps(name):
    model, X, y = classes(2)
    random = np.random.default_rng(0)
    evaluate = partial(fw.evaluate, model, positive="c")
    draws = [evaluate(X[rows], y[rows])[name].value for rows in random.integers(150, size=(150, 150))]
    _, low, high = evaluate(X, y)[name]
    assert high - low == pytest.approx(3.92 * np.std(draws), rel=0.2)


def test_groups_widen_the_interval_as_far_as_their_rows_repeat():
    model, X, y = classes(2)
    once = fw.evaluate(model, X, y)
    repeated = (X.repeat(9, axis=0), y.repeat(9))
    for name, score in fw.evaluate(model, *repeated, groups=np.arange(150).repeat(9)).items():
        assert score == pytest.approx(once[name], rel=0.01)
    _, low, high = fw.evaluate(model, *repeated)["log_loss"]
    assert high - low < (once["log_loss"].high - once["log_loss"].low) / 2


def test_time_order_widens_the_interval_when_errors_are_autocorrelated():
    errors = np.random.default_rng(0).normal(size=20).repeat(45)
    X = np.zeros((900, 1))
    model = LinearRegression().fit(X, np.zeros(900))
    widths = [np.ptp(fw.evaluate(model, X, errors, order_by=times)["mse"][1:]) for times in (None, np.arange(900))]
    assert widths[1] > 3 * widths[0]


def test_a_perfect_score_still_has_a_wide_interval():
    X = np.repeat([[-50.0], [50.0]], 10, axis=0)
    y = np.repeat([0, 1], 10)
    found = fw.evaluate(LogisticRegression(C=1e4).fit(X, y), X, y)
    assert found["log_loss"].value < 1e-3 < 0.1 < found["log_loss"].high < 1
    assert found["roc_auc"].low < 0.9


def test_a_custom_metric_keeps_its_value_and_its_direction_is_inferred():
    model, X, y = classes(2)
    found = fw.evaluate(model, X, y, metric=sk.matthews_corrcoef)["matthews_corrcoef"]
    assert found.low < found.value == pytest.approx(sk.matthews_corrcoef(y, model.predict(X)))
    for function in (sk.matthews_corrcoef, sk.zero_one_loss, sk.roc_auc_score):
        search = fw.Search(LogisticRegression(l1_ratio=1, solver="liblinear"), {"C": [1e-9, 1.0]}, metric=function)
        assert search.fit(X, y).best_params_ == {"C": 1.0}


def test_a_model_without_probabilities_gets_the_metrics_that_it_can():
    _, X, y = classes(2)
    assert {"accuracy", "roc_auc", "log_loss"} & set(fw.evaluate(LinearSVC().fit(X, y), X, y)) == {
        "accuracy",
        "roc_auc",
    }
    with pytest.raises(fw.InputError, match=r'gives no probabilities\. Score it with metric="accuracy"'):
        fw.cross_validate(LinearSVC(), X, y)


def test_an_unseen_label_is_a_miss_and_mostly_unseen_labels_are_an_error():
    model, X, y = classes(2)
    with pytest.warns(UserWarning, match="never saw, such as 'z'"):
        found = fw.evaluate(model, X, np.append(y[:-1], "z"))
    assert found["log_loss"].value * 150 == pytest.approx(
        149 * sk.log_loss(y[:-1], model.predict_proba(X[:-1])) - np.log(1e-15)
    )
    with pytest.raises(fw.InputError, match="label that the model does not know"):
        fw.evaluate(model, X, np.char.upper(y))


@pytest.mark.parametrize(
    ("metric", "message"), [("mse", "does not suit a binary target"), ("acuracy", 'Did you mean "accuracy"')]
)
def test_a_wrong_metric_is_named(metric, message):
    with pytest.raises(fw.InputError, match=message):
        fw.cross_validate(*classes(2), metric=metric)
