"""The selector, on candidates whose out-of-fold outputs are set by the test."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin

import foldwise as fw
from foldwise.automl.estimates import estimate_scores
from foldwise.automl.portfolio import BASELINE
from foldwise.automl.selector import ModelSelector
from foldwise.execution.scheduler import Scheduler
from foldwise.metrics.definitions import find_metric
from foldwise.models.family import Candidate, Family
from foldwise.resampling.folds import make_folds
from foldwise.resampling.job_results import KeepOptions
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults, run_folds
from foldwise.resampling.sklearn_adapter import dataset_for


class CopyColumn(RegressorMixin, BaseEstimator):
    """Predicts one of its inputs."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, self.column]


class OnlyInBlend(Family):
    is_stack_only = True
    clips_outputs = False


def candidate(*columns, family=Family, **options):
    return Candidate(str(columns), family(), CopyColumn(), [{"column": column} for column in columns], **options)


def select_among(predictions, y, *candidates):
    """The selector's first candidate is the baseline, and the given ones follow."""
    dataset = dataset_for(CopyColumn(), np.column_stack(predictions), y)
    plan = CVPlan(dataset, make_folds(5, dataset, 0), find_metric("mse", dataset), 0)
    results = {
        each: CVResults(plan, each.estimator, each.grid, keep=KeepOptions(outputs=True))
        for each in (*BASELINE.candidates(dataset, "values", 0), *candidates)
    }
    run_folds(list(results.values()), Scheduler(1))
    return ModelSelector(plan, results)


@pytest.fixture
def y():
    return np.random.default_rng(0).normal(0, 5, 400)


@pytest.fixture
def errors():
    """Independent errors with a mean square of exactly 1."""
    values = np.random.default_rng(1).normal(size=(40, 400))
    return values / np.sqrt(np.square(values).mean(axis=1, keepdims=True))


def test_each_candidate_competes_at_the_best_point_of_its_grid(y, errors):
    predictions = y + errors[:4] * np.array([[3], [1], [2], [4]])
    selector = select_among(predictions, y, candidate(0, 1), candidate(2, 3))
    assert selector.selection.trials.tolist() == [0, 1, 0]
    assert selector.plan.units.mean(selector.selection.sums)[1:] == pytest.approx([1, 4])
    assert selector.selection.blend is None
    assert [part.estimator.column for part in selector.winner.components] == [1]
    assert selector.oof_outputs[:, 0] == pytest.approx(predictions[1][selector.plan.oof_rows])


@pytest.mark.parametrize(("standard_errors_behind", "winner"), [(0.8, "(0,)"), (1.3, "(1,)")])
def test_the_simpler_wins_within_one_paired_standard_error(y, errors, standard_errors_behind, winner):
    standard_error = np.std(np.square(errors[0]) - np.square(errors[1]), ddof=1) / np.sqrt(len(y))
    simple = y + errors[0] * np.sqrt(1 + standard_errors_behind * standard_error)
    selector = select_among([simple, y + errors[1]], y, candidate(0, complexity=1), candidate(1, complexity=2))
    assert selector.candidates[selector.selection.winner].name == winner


def test_a_small_but_consistent_gain_beats_the_simpler(y, errors):
    predictions = [y + 1.002 * errors[0], y + errors[0]]
    selector = select_among(predictions, y, candidate(0, complexity=1), candidate(1, complexity=2))
    assert selector.selection.winner == 2


def test_a_candidate_that_cannot_win_or_has_no_score_is_passed_over(y, errors):
    predictions = [y, y + errors[0], y]
    selector = select_among(predictions, y, candidate(0, can_win=False), candidate(1), candidate(99))
    assert [each.name for each in selector.candidates] == ["baseline", "(0,)", "(1,)"]
    assert selector.selection.winner == 2


def test_the_blend_averages_independent_errors_away(y, errors):
    selector = select_among(y + errors[:3], y, candidate(0), *(candidate(n, family=OnlyInBlend) for n in (1, 2)))
    assert selector.selection.is_blend
    assert selector.selection.blend == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.04)
    assert [part.family.clips_outputs for part in selector.winner.components] == [True, False, False]
    oof_error = np.square(selector.oof_outputs[:, 0] - y[selector.plan.oof_rows]).mean()
    assert oof_error == pytest.approx(1 / 3, rel=0.15)


def test_the_estimate_removes_the_optimism_of_choosing_among_equals():
    """Every point of the grid has an expected squared error of 1."""
    selection_scores = []
    estimates = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        y = rng.normal(0, 5, 100)
        selector = select_among(y + rng.normal(size=(30, 100)), y, candidate(*range(30)))
        selection_scores.append(selector.plan.units.mean(selector.selection.sums)[1])
        estimates.append(estimate_scores(selector).scores["mse"].value)
    assert np.mean(selection_scores) < 0.8
    assert np.mean(estimates) == pytest.approx(1, abs=0.06)


def test_a_metric_that_a_constant_has_no_value_for_still_chooses():
    def correlation(actual, predicted):
        return np.corrcoef(actual, predicted)[0, 1] if np.ptp(predicted) > 0.5 else np.nan

    X = np.random.default_rng(0).normal(size=(200, 2))
    result = fw.select(X, X[:, 0] + X[:, 1] ** 3, metric=correlation, models="linear")
    assert result.winner == "linear"
    assert any('"baseline" has no score' in note for note in result.notes)
    assert "<html" in result.to_html()


def test_a_model_that_explodes_on_one_row_does_not_reach_the_estimate(y, errors):
    """It is the better on every other row, so the resamples that lack that row would choose it."""
    exploding = y + 0.5 * errors[1] + 1e6 * (np.arange(len(y)) == 7)
    selector = select_among([y + errors[0], exploding], y, candidate(0), candidate(1))
    assert selector.selection.winner == 1
    assert estimate_scores(selector, n_jobs=1).scores["mse"].value == pytest.approx(1)


def test_one_huge_loss_does_not_widen_the_margin(y, errors):
    """With that row in the standard error, a model that is worse on every other row would pass as tied."""
    best = y + errors[0]
    best[7] = y[7] + 12
    selector = select_among([y + 1.22 * errors[0], best], y, candidate(0, complexity=2), candidate(1, complexity=3))
    assert selector.selection.winner == 2
