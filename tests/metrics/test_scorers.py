"""Scorers and bare functions as `metric`, against scikit-learn's own values."""

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import foldwise as fw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3))
NOISY = X + RNG.normal(size=X.shape)
WEIGHTS = RNG.integers(0, 4, len(X))
TARGETS = {
    "binary": (NOISY[:, 0] > 0.4).astype(int),
    "text": np.where(NOISY[:, 0] > 0.4, "ill", "well"),
    "three": np.array(["a", "b", "c"])[NOISY.argmax(axis=1)],
    "labels": (NOISY[:, :2] > 0).astype(int),
    "number": NOISY[:, 0],
    "numbers": NOISY[:, :2],
}


def mean_gap(y_true, values):
    return np.mean(abs(y_true - values))


def brier_of(label):
    return make_scorer(sk.brier_score_loss, response_method="predict_proba", greater_is_better=False, pos_label=label)


HINGE = make_scorer(sk.hinge_loss, response_method="decision_function", greater_is_better=False)
CASES = [
    *(("binary", LogisticRegression(), name) for name in ("f1", "roc_auc", "neg_log_loss", "average_precision")),
    ("binary", DecisionTreeClassifier(random_state=0), "neg_log_loss"),
    ("binary", KNeighborsClassifier(), "roc_auc"),
    ("binary", LinearSVC(), "roc_auc"),
    ("binary", LinearSVC(), HINGE),
    ("binary", fw.SoftmaxClassifier(), "roc_auc"),
    ("text", fw.SoftmaxClassifier(), brier_of("ill")),
    ("text", LogisticRegression(), brier_of("well")),
    ("text", LogisticRegression(), make_scorer(sk.fbeta_score, beta=2, pos_label="ill")),
    (
        "text",
        LinearSVC(),
        make_scorer(sk.average_precision_score, response_method="decision_function", pos_label="ill"),
    ),
    ("three", KNeighborsClassifier(7), "roc_auc_ovr"),
    ("three", fw.SoftmaxClassifier(), "neg_log_loss"),
    ("three", fw.SoftmaxClassifier(), "top_k_accuracy"),
    ("three", LogisticRegression(), make_scorer(sk.recall_score, labels=["a", "c"], average="macro")),
    ("three", LinearSVC(), "top_k_accuracy"),
    ("three", LogisticRegression(), "average_precision"),
    ("three", AdaBoostClassifier(n_estimators=3, random_state=0), HINGE),
    ("binary", AdaBoostClassifier(n_estimators=3, random_state=0), HINGE),
    ("labels", KNeighborsClassifier(), "roc_auc"),
    ("labels", KNeighborsClassifier(), "f1_micro"),
    ("number", fw.PolynomialRegressor(), "neg_root_mean_squared_error"),
    ("number", LinearRegression(), make_scorer(sk.mean_pinball_loss, alpha=0.9, greater_is_better=False)),
    ("numbers", LinearRegression(), "r2"),
]


@pytest.mark.parametrize(("target", "estimator", "scoring"), CASES)
def test_a_scorer_gives_the_value_that_scikit_learn_gives(target, estimator, scoring):
    y = TARGETS[target]
    scorer = get_scorer(scoring)
    model = clone(estimator).fit(X[:80], y[:80])
    for weights in (None, WEIGHTS[80:]):
        score = next(iter(fw.evaluate(model, X[80:], y[80:], metric=scorer, sample_weight=weights).values()))
        assert score.low <= score.value <= score.high
        assert score.value == pytest.approx(scorer(model, X[80:], y[80:], sample_weight=weights))
    found = fw.cross_validate(estimator, X, y, cv=KFold(3), metric=scorer, n_jobs=1)
    assert found.folds == pytest.approx(cross_val_score(estimator, X, y, cv=KFold(3), scoring=scorer), rel=1e-4)
    assert found.notes == []


def test_a_scorer_sets_the_response_the_name_and_the_direction():
    y = TARGETS["binary"]
    for method in ("predict", "predict_proba"):
        scorer = make_scorer(mean_gap, response_method=method, greater_is_better=False)
        result = fw.select(X[:80], y[:80], test_data=(X[80:], y[80:]), metric=scorer, models="linear", n_jobs=1)
        assert result.metric == "neg_mean_gap"
        assert result.test[result.metric].value == pytest.approx(scorer(result.model, X[80:], y[80:]))
        assert not any("make_scorer" in note for note in result.notes)
    for is_greater in (True, False):
        scorer = make_scorer(mean_gap, response_method="predict_proba", greater_is_better=is_greater)
        arguments = (LogisticRegression(), {"C": [1e-4, 1.0]})
        expected = GridSearchCV(*arguments, scoring=scorer, cv=KFold(3)).fit(X, y)
        search = fw.Search(*arguments, metric=scorer, cv=KFold(3), n_jobs=1).fit(X, y)
        assert (search.best_params_, search.best_score_) == (expected.best_params_, pytest.approx(expected.best_score_))


def test_the_bootstrap_and_the_curves_take_a_scorer():
    arguments = (fw.PolynomialRegressor(), X, TARGETS["number"])
    scorer = get_scorer("neg_mean_absolute_error")
    calls = [
        lambda metric: fw.bootstrap(*arguments, n_resamples=10, method=".632", metric=metric).score.value,
        lambda metric: fw.learning_curve(*arguments, (0.5, 1.0), metric=metric)["train", "validation"].to_numpy(),
        lambda metric: fw.validation_curve(*arguments, "degree", [1, 2], metric=metric)["validation"].to_numpy(),
    ]
    for call in calls:
        assert call(scorer) == pytest.approx(-call("mae"))


def test_a_fold_that_lacks_a_class_has_no_score_of_its_own():
    y = np.where(np.isin(np.arange(len(X)), [0, 1, 40, 41]), "rare", TARGETS["text"])
    found = fw.cross_validate(LogisticRegression(), X, y, cv=KFold(3), metric=get_scorer("neg_log_loss"), n_jobs=1)
    probabilities = cross_val_predict(LogisticRegression(), X, y, cv=KFold(3), method="predict_proba")
    assert np.isnan(found.folds).tolist() == [False, False, True]
    assert found.score.value == pytest.approx(-sk.log_loss(y, probabilities))


@pytest.mark.parametrize(
    ("function", "given"), [(sk.zero_one_loss, "given predicted labels"), (sk.roc_auc_score, "given probabilities")]
)
def test_a_note_says_what_a_bare_function_was_given(function, given):
    y = TARGETS["binary"]
    model = fw.SoftmaxClassifier()
    for notes in (
        fw.select(X[:30], y[:30], metric=function, models="baseline", test_size=0).notes,
        fw.select(X[:30], y[:30], metric=function, models="baseline", test_size=10).notes,
        fw.evaluate(clone(model).fit(X, y), X, y, metric=function).notes,
        fw.cross_validate(model, X, y, metric=function).notes,
        fw.Search(model, {"alpha": [1]}, metric=function).fit(X, y).notes_,
        fw.bootstrap(model, X, y, n_resamples=3, method="oob", metric=function).notes,
    ):
        assert sum(given in note and "make_scorer" in note for note in notes) == 1
    assert fw.cross_validate(LinearRegression(), X, TARGETS["number"], metric=mean_gap, n_jobs=1).notes == []


def test_test_rows_of_one_class_are_scored_or_left_out_with_the_reason():
    y = TARGETS["binary"]
    test = (NOISY[y == 0][:5], np.zeros(5, int))
    result = fw.select(X, y, test_data=test, metric=mean_gap, models="linear", n_jobs=1)
    assert result.test["mean_gap"].value == pytest.approx(result.model.predict(test[0]).mean())
    result = fw.select(X, y, test_data=test, metric=get_scorer("neg_log_loss"), models=LogisticRegression(), n_jobs=1)
    assert result.test.left_out["neg_log_loss"].startswith("it raised ValueError: y_true contains only one label")


def test_a_candidate_that_the_metric_refuses_fails_alone():
    y = np.exp(2 * X[:, 0])
    models = [LinearRegression(), "baseline"]
    result = fw.select(X, y, metric=get_scorer("neg_mean_gamma_deviance"), models=models, keep_outliers=True, n_jobs=1)
    assert result.winner == "baseline"


def test_rows_of_no_weight_need_no_sample_weight_argument():
    y = TARGETS["number"]
    model = LinearRegression().fit(X, y)
    score = fw.evaluate(model, X, y, metric=mean_gap, sample_weight=WEIGHTS > 0)["mean_gap"]
    assert score.value == pytest.approx(mean_gap(y[WEIGHTS > 0], model.predict(X[WEIGHTS > 0])))


@pytest.mark.parametrize(
    ("target", "metric", "message"),
    [
        ("text", get_scorer("f1"), "pos_label=1 is not a valid label"),
        ("number", get_scorer("neg_log_loss"), "calls predict_proba, which does not suit a regression target"),
        ("number", lambda estimator, X, y: 0, r"not a function \(estimator, X, y\)"),
        ("number", ["mse", "mae"], "one name, function or scorer"),
    ],
)
def test_a_metric_that_cannot_work_is_refused_before_training(target, metric, message):
    with pytest.raises(fw.InputError, match=message):
        fw.select(X, TARGETS[target], metric=metric)
