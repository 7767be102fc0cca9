"""The confidence intervals, against brute force and small simulations. `make coverage-study` has the large ones."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.signal import lfilter

import foldwise as fw
from foldwise.metrics.definitions import METRICS
from foldwise.metrics.intervals import single_split_score
from foldwise.metrics.loss_sample import LossSample
from foldwise.metrics.sampling_units import RowDependence, SamplingUnits, time_blocks
from foldwise.metrics.score_interval import score_interval

Z = stats.norm.ppf(0.975)


def squared_errors(errors, units=None, dependence=RowDependence.NONE):
    units = np.arange(len(errors)) if units is None else units
    sampling_units = SamplingUnits(np.bincount(units).astype(float), len(errors), dependence)
    return LossSample(METRICS["mse"], sampling_units, np.bincount(units, errors**2))


def coverage(scores, truth=1.0):
    return np.mean([score.low <= truth <= score.high for score in scores])


@pytest.fixture(scope="module")
def by_sign():
    """It predicts 1 where its one input is positive, and ranks rows by that input."""
    return fw.SoftmaxClassifier().fit([[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1])


@pytest.mark.parametrize(("errors", "trials"), [((1, 3), (2, 60)), ((4, 20), (5, 200)), ((2, 1), (9, 4))])
def test_each_end_of_the_score_interval_is_where_the_score_test_just_rejects(errors, trials):
    errors = np.array(errors)
    trials = np.array(trials, float)
    for end in score_interval(errors / trials, trials, np.mean(errors / trials)):
        likeliest = optimize.minimize_scalar(
            lambda first, end=end: -stats.binom.logpmf(errors, trials, [first, 2 * end - first]).sum(),
            bounds=(max(0, 2 * end - 1), min(1, 2 * end)),
            options={"xatol": 1e-10},
        ).x
        rates = np.array([likeliest, 2 * end - likeliest])
        assert (trials * (errors / trials - rates) ** 2 / (rates * (1 - rates))).sum() == pytest.approx(Z**2, rel=1e-4)


def test_one_event_leaves_its_recall_unknown_whatever_the_other_rows_show(by_sign):
    X = np.r_[-np.linspace(1, 2, 400), 1.5][:, np.newaxis]
    scores = fw.evaluate(by_sign, X, np.r_[np.zeros(400, int), 1], positive=1)
    recall = stats.binomtest(1, 1).proportion_ci(method="wilson").low
    assert scores["recall"].low == pytest.approx(recall)
    assert scores["balanced_accuracy"].low == pytest.approx((1 + recall) / 2, abs=0.005)
    assert scores["f1"].low == pytest.approx(2 * recall / (1 + recall), abs=0.005)
    assert 0.4 < scores["roc_auc"].low < 0.6


def test_f1_has_about_the_interval_of_its_jaccard_index(by_sign):
    true_positives, false_positives, false_negatives = 6, 3, 5
    signs = np.repeat([1, 1, -1, -1], [true_positives, false_positives, false_negatives, 200])
    y = np.repeat([1, 0, 1, 0], [true_positives, false_positives, false_negatives, 200])
    score = fw.evaluate(by_sign, (signs * np.linspace(1, 2, len(y)))[:, np.newaxis], y, positive=1)["f1"]
    jaccard = np.array(stats.binomtest(6, 14).proportion_ci(method="wilson"))
    assert [score.low, score.high] == pytest.approx(2 * jaccard / (1 + jaccard), abs=0.03)


def test_auc_holds_with_two_events(by_sign):
    rng = np.random.default_rng(0)
    y = np.arange(60) < 2
    tables = (rng.normal(size=(60, 1)) + 1.5 * y[:, np.newaxis] for _ in range(200))
    scores = [fw.evaluate(by_sign, X, y.astype(int))["roc_auc"] for X in tables]
    assert 0.91 <= coverage(scores, stats.norm.cdf(1.5 / np.sqrt(2))) < 1


def test_rows_of_one_class_have_no_balanced_accuracy_and_the_reason_is_given(by_sign):
    scores = fw.evaluate(by_sign, -np.linspace(1, 2, 30)[:, np.newaxis], np.zeros(30, int), positive=1)
    assert scores["accuracy"].value == 1
    assert scores.left_out.keys() == {"balanced_accuracy", "f1", "roc_auc", "precision", "recall", "average_precision"}
    assert not scores.keys() & scores.left_out.keys()
    assert scores.left_out["balanced_accuracy"] == "the rows are all of one class"


@pytest.mark.parametrize("is_heavy", [False, True])
def test_a_small_test_set_learns_the_tail_from_the_folds(is_heavy):
    rng = np.random.default_rng(1)
    noise = rng.normal(size=(600, 100))
    if is_heavy:
        noise = (np.exp(noise) - np.exp(0.5)) / np.sqrt((np.e - 1) * np.e)
    scores = [single_split_score(squared_errors(row[:20]), squared_errors(row[20:])) for row in noise]
    assert 0.92 <= coverage(scores) <= 0.995
    if not is_heavy:
        exact = 20 / stats.chi2.ppf(0.025, 20) - 20 / stats.chi2.ppf(0.975, 20)
        assert np.median([(score.high - score.low) / score.value for score in scores]) < 1.1 * exact


def test_evaluate_learns_the_tail_from_the_models_residuals():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(420, 1))
    ends = []
    for noise in (rng.normal(size=400), rng.lognormal(size=400)):
        model = fw.Search(fw.PolynomialRegressor(), {"alpha": [1.0]}).fit(X[:400], X[:400, 0] + noise)
        ends.append(fw.evaluate(model, X[400:], model.predict(X[400:]) + np.linspace(-1, 1, 20))["mse"].high)
    assert ends[1] > 2 * ends[0]


def test_two_test_groups_borrow_the_variance_between_groups():
    rng = np.random.default_rng(3)

    def groups(count):
        units = np.repeat(np.arange(count), rng.integers(5, 60, count))
        errors = (rng.normal(size=count)[units] + rng.normal(size=len(units))) / np.sqrt(2)
        return squared_errors(errors, units, RowDependence.GROUPS)

    pairs = [(groups(2), groups(8)) for _ in range(600)]
    borrowed = [single_split_score(*pair) for pair in pairs]
    assert 0.91 <= coverage(borrowed) <= 0.995
    alone = [single_split_score(test) for test, _ in pairs]
    assert np.median([score.high for score in borrowed]) < np.median([score.high for score in alone]) / 2


def test_serial_errors_are_allowed_for():
    shocks = np.random.default_rng(4).normal(size=(600, 300))
    series = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], shocks)[:, 100:]

    def in_blocks(errors):
        return squared_errors(errors, time_blocks(np.arange(len(errors)), len(errors), 1024), RowDependence.TIME)

    assert 0.91 <= coverage([single_split_score(in_blocks(row[160:]), in_blocks(row[:160])) for row in series]) <= 0.995


def test_the_variance_is_unbiased_for_unequal_groups_of_independent_rows():
    sizes = np.array([200.0, 10, 10, 5, 5])
    sums = np.random.default_rng(5).normal(size=(5, 20_000)) * np.sqrt(sizes)[:, np.newaxis]
    errors = SamplingUnits(sizes, sizes.sum(), RowDependence.GROUPS).standard_error(sums)
    assert np.mean(errors**2) == pytest.approx(1 / sizes.sum(), rel=0.03)
