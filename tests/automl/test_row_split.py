"""Folds and test sets for tables with few groups, rows or times."""

import numpy as np
import pytest

import foldwise as fw
from foldwise.data.dataset.holdout import SplitConstraints, class_of_each_group, hold_out
from foldwise.resampling.fold_assignment import assign_folds

RNG = np.random.default_rng(0)
X = RNG.normal(size=(240, 2))
Y = 2 * X[:, 0] + 0.5 * RNG.normal(size=240)
QUICK = {"models": "linear", "n_jobs": 1}


@pytest.mark.parametrize("n_groups", [2, 3, 4, 5])
def test_few_groups_are_left_out_one_at_a_time(n_groups):
    groups = np.arange(240) % n_groups
    result = fw.select(X, Y, groups=groups, **QUICK)
    assert result.test is None
    assert f"{n_groups} groups are too few to spare a test set" in " ".join(result.notes)
    assert result.estimate.value == pytest.approx(0.25, rel=0.2)
    line = fw.PolynomialRegressor(1)
    expected = fw.cross_validate(line, X, Y, groups=groups, cv="loo").predictions
    np.testing.assert_allclose(fw.cross_validate(line, X, Y, groups=groups).predictions, expected)
    assert fw.Search(line, {"degree": [0, 1]}).fit(X, Y, groups=groups).best_params_ == {"degree": 1}


def test_one_group_or_two_times_cannot_be_split():
    with pytest.raises(fw.InputError, match="two groups or more"):
        fw.cross_validate(fw.PolynomialRegressor(1), X, Y, groups=np.zeros(240))
    with pytest.raises(fw.InputError, match="3 different times or more, not 2"):
        fw.select(X, Y, order_by=np.arange(240) // 120, **QUICK)


@pytest.mark.parametrize("n_rows", [3, 4, 5])
def test_a_handful_of_rows(n_rows):
    x = 1.5 * np.arange(n_rows)
    assert fw.select(x, 2 * x + 0.25, **QUICK).model.predict([10.0]) == pytest.approx([20.25])


@pytest.mark.parametrize(("n_times", "n_folds", "has_test"), [(3, 2, False), (4, 2, True), (6, 3, True)])
def test_few_times(n_times, n_folds, has_test):
    result = fw.select(X, Y, order_by=np.arange(240) * n_times // 240, **QUICK)
    assert (result.test is not None) == has_test
    assert set(result.predictions["fold"].drop_nulls()) - {"test"} == {str(fold + 1) for fold in range(n_folds)}


@pytest.mark.parametrize("seed", range(5))
def test_eight_unequal_groups_spare_two_but_not_the_giant(seed):
    groups = np.repeat(np.arange(8), [120, 50, 30, 15, 10, 6, 5, 4])
    is_test = fw.select(X, Y, groups=groups, random_state=seed, **QUICK).predictions["fold"] == "test"
    assert len(set(groups[is_test.to_numpy()]) - {0}) >= 2
    assert is_test.sum() < 100


@pytest.mark.parametrize("seed", range(10))
def test_unequal_groups_give_even_folds_that_all_have_the_rare_class(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(25), rng.integers(2, 80, 25))
    classes = np.zeros(len(groups), int)
    classes[np.searchsorted(groups, rng.choice(25, 5, replace=False)) + 1] = 1
    folds = assign_folds(5, len(groups), SplitConstraints(classes, groups), seed)
    assert np.bincount(folds).max() < 1.3 * np.bincount(folds).min()
    assert np.bincount(folds, classes).tolist() == [1] * 5
    assert classes[
        hold_out(np.arange(len(groups)), len(groups) // 5, SplitConstraints(classes, groups), seed).test
    ].any()


def test_a_group_counts_as_its_rarest_class():
    assert class_of_each_group(np.array([1, 0, 1, 1, 1, 2, 0, 1]), np.array([0, 0, 0, 1, 1, 2, 2, 2])).tolist() == [
        0,
        1,
        2,
    ]
