import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import model_selection as sk

import foldwise as fw
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import classification_coding, regression_coding
from foldwise.resampling.folds import make_folds

ROWS = 120
X, SORTED_LABELS = np.zeros((ROWS, 1)), np.repeat([0, 1, 2], [70, 40, 10])
GROUPS, TIMES = np.random.default_rng(0).integers(25, size=ROWS), np.random.default_rng(1).integers(40, size=ROWS)


def folds_of(cv, y=SORTED_LABELS, repeats=1, **roles):
    return make_folds(cv, Dataset.of(X, y, classification_coding(y), **roles), 0, repeats)


def test_a_sorted_table_is_shuffled_and_stratified():
    parts = fw.split(X, SORTED_LABELS, validation_size=0.2, test_size=0.1)
    assert sorted(np.concatenate([parts.train, parts.validation, parts.test])) == list(range(ROWS))
    assert np.bincount(SORTED_LABELS[parts.validation]).tolist() == [14, 8, 2]
    assert np.bincount(SORTED_LABELS[parts.test]).tolist() == [7, 4, 1]
    assert np.diff(parts.validation[:14]).max() > 1


def test_sizes_may_be_counts_or_zero():
    parts = fw.split(X, np.linspace(0, 1, ROWS), validation_size=15, test_size=0)
    assert (len(parts.train), len(parts.validation), len(parts.test)) == (105, 15, 0)
    with pytest.raises(fw.InputError, match="leave none to train on"):
        fw.split(X, validation_size=0.5, test_size=0.5)


def test_a_class_of_one_row_stays_in_training():
    y = np.append(np.arange(ROWS - 1) % 2, 9)
    assert all(ROWS - 1 in fw.split(X, y, test_size=0.6, random_state=seed).train for seed in range(10))


def test_split_keeps_groups_whole_and_time_in_order():
    parts = fw.split(X, SORTED_LABELS, groups=GROUPS)
    assert sum(len(set(GROUPS[rows])) for rows in (parts.train, parts.validation, parts.test)) == len(set(GROUPS))
    parts = fw.split(X, SORTED_LABELS, order_by=TIMES)
    assert TIMES[parts.train].max() < TIMES[parts.validation].min()
    assert TIMES[parts.validation].max() < TIMES[parts.test].min()


MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun"]


@pytest.mark.parametrize(
    "times",
    [
        pd.Categorical(np.repeat(MONTHS, 20), MONTHS, ordered=True),
        pd.Series(pd.Categorical(np.repeat(MONTHS, 20), MONTHS, ordered=True)),
        pl.Series(np.repeat(MONTHS, 20), dtype=pl.Enum(MONTHS)),
        list(pd.date_range("2020-01-01", periods=ROWS).strftime("%d/%m/%Y")),
        [str(day) for day in range(ROWS)],
    ],
    ids=["categorical", "series", "enum", "dates", "numbers"],
)
def test_time_in_text_is_never_sorted_by_the_alphabet(times):
    assert fw.split(X, test_size=20, order_by=times).test.tolist() == list(range(100, ROWS))
    with pytest.raises(fw.InputError, match="whose order in time cannot be known"):
        fw.split(X, order_by=np.repeat(MONTHS, 20))


def test_a_number_of_folds_is_scikit_learns_shuffled_stratified_k_fold():
    expected = sk.StratifiedKFold(5, shuffle=True, random_state=0).split(X, SORTED_LABELS)
    assert [fold.test.tolist() for fold in folds_of(5)] == [test.tolist() for _, test in expected]


def test_repeats_hold_every_row_out_once_each_in_new_company():
    folds = folds_of(4, repeats=3)
    assert np.bincount(np.concatenate([fold.test for fold in folds])).tolist() == [3] * ROWS
    assert len({fold.test.tobytes() for fold in folds}) == 12


@pytest.mark.parametrize(
    "cv", [5, "loo", sk.GroupKFold(3), sk.RepeatedKFold(n_splits=3, n_repeats=2), sk.ShuffleSplit(2)], ids=str
)
def test_groups_are_never_on_both_sides(cv):
    folds = folds_of(cv, groups=GROUPS)
    assert len(folds) > 1
    assert not any(set(GROUPS[train]) & set(GROUPS[test]) for train, test in folds)


@pytest.mark.parametrize("cv", [4, sk.TimeSeriesSplit(4)], ids=str)
@pytest.mark.parametrize("groups", [None, TIMES // 3])
def test_under_time_order_a_model_is_scored_only_on_later_rows(cv, groups):
    folds = folds_of(cv, order_by=TIMES, groups=groups)
    assert [TIMES[train].max() < TIMES[test].min() for train, test in folds] == [True] * 4
    assert groups is None or not any(set(groups[train]) & set(groups[test]) for train, test in folds)


@pytest.mark.parametrize(
    ("cv", "roles", "message"),
    [
        (1, {}, "cv must be a whole number, at least 2"),
        (200, {}, "200 folds need 200 rows, not 120"),
        ("five", {}, "cv must be a number of folds"),
        ("loo", {"order_by": TIMES}, "order_by forbids"),
        (sk.KFold(3), {"order_by": TIMES}, "order_by forbids"),
        ([([0, 1], [1, 2])], {}, "holds out rows that it also trains on"),
        ([([0], [ROWS])], {}, "row numbers from 0 to 119"),
        ([([0], [-1])], {}, "row numbers from 0 to 119"),
        ([(range(60), range(60, 120))], {"groups": GROUPS}, "groups on both sides"),
        (sk.GroupKFold(3), {}, "GroupKFold cannot split"),
        (5, {"groups": [None] * ROWS}, "groups is missing in row 1"),
    ],
)
def test_folds_that_would_mislead_are_refused(cv, roles, message):
    with pytest.raises(fw.InputError, match=message):
        folds_of(cv, **roles)


@pytest.mark.parametrize("seed", range(12))
def test_numbered_folds_are_those_of_scikit_learn(seed):
    random = np.random.default_rng(seed)
    count, sizes = int(random.integers(2, 8)), random.integers(7, 40, random.integers(2, 6))
    labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    inputs = random.normal(size=(len(labels), 1))
    for coding, splitter in (
        (classification_coding(labels), sk.StratifiedKFold),
        (regression_coding(labels), sk.KFold),
    ):
        expected = splitter(count, shuffle=True, random_state=seed).split(inputs, labels)
        for fold, (_, test) in zip(make_folds(count, Dataset.of(inputs, labels, coding), seed), expected, strict=True):
            np.testing.assert_array_equal(fold.test, test)


def test_a_split_whose_test_groups_leave_too_few_rows_says_so():
    groups = np.random.default_rng(0).integers(0, 40, 400)
    with pytest.raises(fw.InputError, match="rows are left, and validation_size takes 80"):
        fw.split(np.zeros((400, 1)), groups=groups, order_by=np.arange(400))
