"""`cross_validate`, `bootstrap` and the curves, against loops written out by hand."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn import model_selection
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_classification, make_regression
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import foldwise as fw
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.models.jobs import Checkpoint, FitRequest
from foldwise.resampling.bootstrap import Resamples
from foldwise.resampling.sklearn_adapter import dataset_for

X, Y = make_regression(60, 3, noise=20, random_state=0)
FOLDS = model_selection.KFold(5, shuffle=True, random_state=0)
NETWORK = fw.MLPRegressor(8, epochs=5)


@pytest.mark.parametrize("estimator", [make_pipeline(StandardScaler(), Ridge(5)), NETWORK], ids=["foreign", "network"])
def test_cross_validate_equals_refitting_by_hand(estimator):
    found = fw.cross_validate(estimator, X, Y, metric="mae")
    expected = model_selection.cross_val_predict(estimator, X, Y, cv=FOLDS)
    np.testing.assert_allclose(found.predictions, expected)
    assert found.score.low < found.score.value == pytest.approx(sk.mean_absolute_error(Y, expected))
    np.testing.assert_allclose(found.folds, [abs(Y - expected)[test].mean() for _, test in FOLDS.split(X)])


def test_leave_one_out_r2_is_pooled_before_it_is_scored():
    pooled = model_selection.cross_val_predict(Ridge(), X, Y, cv=model_selection.LeaveOneOut())
    assert fw.cross_validate(Ridge(), X, Y, cv="loo", metric="r2").score.value == pytest.approx(sk.r2_score(Y, pooled))


def test_auc_is_taken_within_folds_and_refused_under_leave_one_out():
    X, y = make_classification(83, flip_y=0.3, random_state=0)
    cv = model_selection.KFold(4, shuffle=True, random_state=1)
    expected = model_selection.cross_val_score(LogisticRegression(), X, y, cv=cv, scoring="roc_auc")
    found = fw.cross_validate(LogisticRegression(), X, y, cv=cv, metric="roc_auc")
    assert (found.score.value, *found.folds) == pytest.approx((expected.mean(), *expected))
    assert fw.cross_validate(DummyClassifier(), X, y, cv=cv, metric="roc_auc").score.value == pytest.approx(0.5)
    with pytest.raises(fw.InputError, match="leave-one-out cannot give it"):
        fw.cross_validate(LogisticRegression(), X, y, cv="loo", metric="roc_auc")


def test_f1_is_the_rarer_classes_whichever_way_it_is_labelled():
    X, y = make_classification(200, weights=[0.8], flip_y=0.2, random_state=0)
    for labels, rare in ((y, 1), (1 - y, 0)):
        found = fw.cross_validate(LogisticRegression(), X, labels, metric="f1")
        assert found.score.value == pytest.approx(sk.f1_score(labels, found.predictions, pos_label=rare))


def test_repeating_the_folds_does_not_pretend_to_add_rows():
    once, often = (fw.cross_validate(Ridge(), X, Y, repeats=repeats) for repeats in (1, 10))
    assert len(often.folds) == 50
    assert often.score.high - often.score.low == pytest.approx(once.score.high - once.score.low, rel=0.2)


def test_weights_reach_both_the_fit_and_the_score():
    counts, numbers = np.arange(60) % 3, np.arange(60) % 4
    model = make_pipeline(StandardScaler(), Ridge(10))
    weighted = fw.cross_validate(model, X, Y, cv=model_selection.PredefinedSplit(numbers), sample_weight=counts)
    cv = model_selection.PredefinedSplit(numbers.repeat(counts))
    repeated = fw.cross_validate(model, X.repeat(counts, axis=0), Y.repeat(counts), cv=cv)
    assert weighted.score.value == pytest.approx(repeated.score.value)
    with pytest.raises(fw.InputError, match="cannot be fitted with sample_weight"):
        fw.cross_validate(KNeighborsClassifier(), X, Y > 0, sample_weight=counts)


@pytest.mark.parametrize("estimator", [LogisticRegression(), fw.MLPClassifier(8)], ids=["foreign", "network"])
def test_a_class_that_a_fold_never_saw_gets_a_finite_loss_and_a_note(estimator):
    X, y = make_blobs(60, centers=2, random_state=0)
    found = fw.cross_validate(estimator, X, ["rare", *(f"c{label}" for label in y[1:])])
    assert found.probabilities.shape == (60, 3)
    assert found.probabilities[0, 2] < 0.05
    assert found.score.value < 1
    assert '"rare"' in found.notes[0]


def test_changing_held_out_rows_leaves_that_folds_model_unchanged():
    def fold_model(held_out_value):
        frame = pd.DataFrame({"x": X[:, 0], "level": ["a", "b"] * 30})
        y = np.append(Y[:50], [held_out_value] * 10)
        frame.loc[50:, ["x", "level"]] = [held_out_value, f"a{held_out_value}"]
        dataset = dataset_for(NETWORK, frame, y)
        (job,) = NETWORK.jobs(FitRequest([{}], [Fold(np.arange(50), np.arange(50, 60))]), dataset)
        return [event for event in job.run(dataset) if isinstance(event, Checkpoint)][-1].member.outputs(
            dataset.features, slice(50)
        )

    np.testing.assert_array_equal(fold_model(0.0), fold_model(1e9))


def test_rows_before_the_first_time_fold_have_no_prediction():
    found = fw.cross_validate(DummyRegressor(), X, np.arange(60.0)[::-1], order_by=-np.arange(60))
    np.testing.assert_allclose(found.predictions[::-1][::10], [np.nan, 4.5, 9.5, 14.5, 19.5, 24.5])


def test_inputs_that_only_a_pipeline_understands_pass_untouched():
    texts, y = ["good fine", "bad awful"] * 10, ["up", "down"] * 10
    found = fw.cross_validate(make_pipeline(CountVectorizer(), MultinomialNB()), texts, y, metric="accuracy")
    assert found.predictions.tolist() == y


def test_nested_cross_validation_passes_groups_to_the_inner_search():
    """A row's twin gives its label away, so one neighbour wins only if the inner folds part twins."""
    random, groups = np.random.default_rng(0), np.arange(100).repeat(3)
    X = random.normal(size=(100, 1))
    X, y = X[groups], (X[:, 0] + random.normal(size=100) > 0)[groups]
    search = fw.Search(KNeighborsClassifier(), {"n_neighbors": [1, 45]}, metric="brier")
    assert clone(search).fit(X, y).best_params_ == {"n_neighbors": 1}
    nested, wide = (
        fw.cross_validate(model, X, y, groups=groups, metric="brier") for model in (search, KNeighborsClassifier(45))
    )
    assert nested.score == wide.score


def bootstrap_by_hand(estimator, X, y, loss):
    sums, counts = np.zeros(len(y)), np.zeros(len(y))
    for train, test in Resamples(dataset_for(estimator, X, y), 30, 0):
        assert len(train) == len(y)
        sums[test] += loss(y[test], clone(estimator).fit(X[train], y[train]).predict(X[test]))
        counts[test] += 1
    fitted = clone(estimator).fit(X, y).predict(X)
    out_of_bag, train, chance = (sums / counts).mean(), loss(y, fitted).mean(), loss(y[:, None], fitted).mean()
    capped = min(out_of_bag, chance)
    rate = (capped - train) / (chance - train) if capped > train and chance > train else 0
    plain = 0.368 * train + 0.632 * out_of_bag
    return {
        "oob": out_of_bag,
        ".632": plain,
        ".632+": plain + (capped - train) * 0.368 * 0.632 * rate / (1 - 0.368 * rate),
    }


@pytest.mark.parametrize("method", ["oob", ".632", ".632+"])
def test_bootstrap_equals_efron_and_tibshiranis_formulas(method):
    expected = bootstrap_by_hand(LinearRegression(), X, Y, lambda a, b: (a - b) ** 2)[method]
    found = fw.bootstrap(LinearRegression(), X, Y, n_resamples=30, method=method).score
    assert found.low < found.value == pytest.approx(expected)
    labels, nearest = np.random.default_rng(0).integers(3, size=60), KNeighborsClassifier(1)
    expected = bootstrap_by_hand(nearest, X, labels, np.not_equal)[method]
    found = fw.bootstrap(nearest, X, labels, n_resamples=30, method=method, metric="accuracy").score
    assert found.value == pytest.approx(1 - expected)


def test_bootstrap_draws_whole_groups_and_scores_only_later_rows():
    groups, times = np.arange(60) // 4, np.random.default_rng(0).permutation(60)
    coding = dataset_for(Ridge(), X, Y).coding
    for train, test in Resamples(Dataset.of(X, Y, coding, groups=groups), 10, 0):
        assert not set(groups[train]) & set(groups[test])
        assert np.ptp(np.bincount(train, minlength=60).reshape(-1, 4), axis=1).max() == 0
    assert all(
        times[train].max() < times[test].min()
        for train, test in Resamples(Dataset.of(X, Y, coding, order_by=times), 10, 0)
    )
    assert fw.bootstrap(Ridge(), X, Y, n_resamples=10, order_by=times).method == "oob"


def test_bootstrap_memory_does_not_grow_with_the_resamples():
    X, y = make_blobs(20_000, centers=2, random_state=0)
    peaks = []
    for count in (2, 4, 40):
        tracemalloc.start()
        fw.bootstrap(DummyClassifier(), X, y, n_resamples=count, n_jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1] < 400 * len(y)


def test_validation_curve_agrees_with_scikit_learn():
    alphas = [0.1, 10, 1000]
    arguments = {"param_name": "alpha", "param_range": alphas, "cv": FOLDS, "scoring": "neg_mean_squared_error"}
    train, validation = model_selection.validation_curve(Ridge(), X, Y, **arguments)
    curve = fw.validation_curve(Ridge(), X, Y, "alpha", alphas)
    np.testing.assert_allclose(
        curve["alpha", "train", "validation"].to_numpy().T, [alphas, -train.mean(1), -validation.mean(1)]
    )


def test_learning_curve_ends_at_the_cross_validated_score():
    curve = fw.learning_curve(LinearRegression(), X, Y, [4, 0.5, 1.0])
    assert curve["rows"].to_list() == [4, 24, 48]
    assert curve["train"][0] == pytest.approx(0, abs=1e-12)
    assert (
        curve["validation"][0]
        > curve["validation"][2]
        == pytest.approx(fw.cross_validate(LinearRegression(), X, Y).score.value)
    )


def test_the_bootstrap_draws_a_row_with_its_copies():
    """The labels are noise, so only a copy in the bag could make the nearest neighbour better than a coin."""
    random = np.random.default_rng(0)
    inputs, labels = np.repeat(random.normal(size=(150, 4)), 3, axis=0), np.repeat(random.integers(2, size=150), 3)
    found = fw.bootstrap(KNeighborsClassifier(1), inputs, labels, n_resamples=10, method="oob", metric="accuracy")
    assert found.score.low < 0.5 < found.score.high


@pytest.mark.parametrize("scale", [1e100, 1e-100])
def test_intervals_follow_the_units_of_the_target(scale):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(80, 2))
    values = inputs[:, 0] + random.normal(size=80)
    search = fw.Search(fw.PolynomialRegressor(), {"degree": [1, 2], "alpha": [0.1, 10]})
    plain, errors = search.fit(inputs, values).estimate_, search.results_["se"].to_numpy()
    np.testing.assert_allclose(np.divide(search.fit(inputs, values * scale).estimate_, scale**2), plain, rtol=1e-6)
    np.testing.assert_allclose(search.results_["se"].to_numpy() / scale**2, errors, rtol=1e-6)
