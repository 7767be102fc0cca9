"""Each search shortcut must agree with refitting every candidate on every fold."""

import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, ParameterGrid, RepeatedKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import foldwise as fw
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.models.jobs import Failed, FitRequest, LeaveOneOut, Predicted, TrainingLoss
from foldwise.models.linear.design_matrix import DesignColumns

ROWS = 48
TABLES = ["plain", "float32", "integers", "missing", "levels", "outlier", "duplicates", "constant on a fold", "wide"]


def make_table(kind, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(ROWS, 150 if kind == "wide" else 2)) * 3 + 10
    y = np.sin(X[:, 0]) + X[:, 0] * X[:, 1] / 9 + random.normal(size=ROWS)
    match kind:
        case "float32":
            X = X.astype(np.float32)
        case "integers":
            X = (X * 10).astype(np.int32)
        case "missing":
            X[::7, 0] = X[5, 1] = np.nan
        case "levels":
            X = pl.DataFrame(X).with_columns(kind=pl.Series(["once", None, *random.choice(list("pqr"), ROWS - 2)]))
        case "outlier":
            X[3, 0] = 1e5
        case "duplicates":
            X = np.column_stack([X, X[:, 0] / 3, np.ones(ROWS)])
        case "constant on a fold":
            X = np.column_stack([X[:, 0], np.arange(ROWS) == 4])
    return X, y


def make_folds(kind):
    if kind == "bootstrap":
        draws = np.random.default_rng(0).integers(ROWS, size=(3, ROWS))
        return [Fold(rows, np.setdiff1d(np.arange(ROWS), rows)) for rows in draws]
    splitter = {
        "k-fold": KFold(4, shuffle=True, random_state=0),
        "repeated": RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        "time": TimeSeriesSplit(3, test_size=5),
        "random": ShuffleSplit(3, test_size=0.2, random_state=0),
    }[kind]
    return [Fold(*pair) for pair in splitter.split(np.arange(ROWS))]


def make_dataset(estimator, X, y, weighted):
    weights = np.random.default_rng(1).uniform(0.2, 3, ROWS) * (np.arange(ROWS) != 9) if weighted else None
    return Dataset.of(X, y, estimator.target_coding_for(y), sample_weight=weights)


def run_jobs(estimator, candidates, dataset, folds):
    """Held-out outputs by (candidate, fold, row), training losses by (candidate, fold), and the failures."""
    outputs = {}
    losses = {}
    failed = set()
    for job in estimator.jobs(FitRequest(candidates, folds, "loss"), dataset):
        for event in pickle.loads(pickle.dumps(job)).run(dataset):
            if isinstance(event, Failed):
                failed.update(event.grid_indices)
            elif isinstance(event, TrainingLoss):
                losses.update({(c, event.fold): loss for c, loss in zip(event.grid_indices, event.losses, strict=True)})
            elif isinstance(event, Predicted) and event.held_out:
                for row, column in np.ndindex(event.outputs.shape[:2]):
                    fold_index = event.rows[row] if isinstance(folds, LeaveOneOut) else event.fold
                    key = event.grid_indices[column], fold_index, event.rows[row]
                    assert key not in outputs
                    outputs[key] = event.outputs[row, column].copy()
    return outputs, losses, failed


def assert_equals_refitting(estimator, grid, dataset, folds, tolerance):
    candidates = list(ParameterGrid(grid))
    outputs, losses, failed = run_jobs(estimator, candidates, dataset, folds)
    for candidate, params in enumerate(candidates):
        try:
            members = [clone(estimator).set_params(**params).fit_member(dataset, fold.train) for fold in folds]
        except fw.FitError:
            assert candidate in failed, params
            continue
        assert candidate not in failed, params
        for fold_index, (member, (train, test)) in enumerate(zip(members, folds, strict=True)):
            ours = [outputs[candidate, fold_index, row] for row in test]
            expected = member.outputs(dataset.features, test)
            np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=tolerance, err_msg=str(params))
            if (candidate, fold_index) in losses:
                loss = training_loss(dataset, train, member.outputs(dataset.features, train))
                assert losses[candidate, fold_index] == pytest.approx(loss, rel=tolerance, abs=tolerance)
    assert len(failed) < len(candidates)


def training_loss(dataset, rows, outputs):
    coding = dataset.coding
    targets = dataset.targets[rows]
    if not coding.is_classification:
        losses = np.square(outputs - targets).mean(axis=1)
    elif coding.is_multilabel:
        losses = (np.logaddexp(0, outputs) - targets * outputs).mean(axis=1)
    else:
        losses = -np.log(coding.probabilities(outputs)[np.arange(len(rows)), coding.class_indices(targets)])
    return np.average(losses, weights=dataset.weights[rows])


def degrees_for(table):
    return [1] if table == "wide" else [3, 1, 2]


@pytest.mark.parametrize("alphas", [[0, 1e-3, 10], [2, 0.1]])
@pytest.mark.parametrize("folds", ["k-fold", "repeated", "time", "random", "bootstrap"])
@pytest.mark.parametrize("table", TABLES)
def test_polynomial_folds(table, folds, alphas):
    estimator = fw.PolynomialRegressor()
    dataset = make_dataset(estimator, *make_table(table), weighted=folds != "repeated")
    assert_equals_refitting(
        estimator, {"degree": degrees_for(table), "alpha": alphas}, dataset, make_folds(folds), 1e-7
    )


@pytest.mark.parametrize("folds", [make_folds("k-fold"), LeaveOneOut(ROWS)])
def test_several_targets_pooled_levels_and_a_ragged_grid(folds):
    X, y = make_table("levels")
    estimator = fw.PolynomialRegressor(max_levels=2)
    grid = [{"degree": [2, 2, 40], "alpha": [0]}, {"degree": [1, 16], "alpha": [3]}]
    assert_equals_refitting(estimator, grid, make_dataset(estimator, X, np.c_[y, y**2], True), folds, 1e-7)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("table", TABLES)
def test_unpenalised_leave_one_out(table, weighted):
    X, y = make_table(table)
    estimator = fw.PolynomialRegressor()
    dataset = make_dataset(estimator, X, np.c_[y, y**2] if weighted else y, weighted)
    underdetermined_degree = 3 if table == "wide" else 12
    grid = {"degree": [*degrees_for(table), underdetermined_degree]}
    assert_equals_refitting(estimator, grid, dataset, LeaveOneOut(ROWS), 1e-7)


@pytest.mark.parametrize("table", ["plain", "float32", "integers", "duplicates", "wide"])
def test_penalised_leave_one_out_keeps_the_scaling_of_all_rows(table):
    X, y = make_table(table)
    estimator = fw.PolynomialRegressor()
    dataset = make_dataset(estimator, X, y, True)
    alphas = np.geomspace(1e-3, 1e3, 11)
    candidates = list(ParameterGrid({"degree": degrees_for(table), "alpha": alphas}))
    outputs = run_jobs(estimator, candidates, dataset, LeaveOneOut(ROWS))[0]
    weights = dataset.weights
    for candidate in range(0, len(candidates), 4):
        degree = candidates[candidate]["degree"]
        alpha = candidates[candidate]["alpha"]
        varying = np.asarray(X, float)[:, np.ptp(X, axis=0) > 0]
        terms = make_pipeline(StandardScaler().fit(varying, None, weights), PolynomialFeatures(degree).fit(varying))
        terms = StandardScaler().fit_transform(terms.transform(varying)[:, 1:], sample_weight=weights)
        for row in range(0, ROWS, 3):
            others = weights * (np.arange(ROWS) != row)
            expected = Ridge(alpha, solver="svd").fit(terms, y, others).predict(terms[[row]])
            np.testing.assert_allclose(outputs[candidate, row, row], expected, rtol=1e-7)


def test_folds_share_one_pass(monkeypatch):
    rows_read = []
    weighted_blocks = DesignColumns.weighted_blocks

    def record_rows(columns, dataset, rows):
        rows_read.extend(rows)
        return weighted_blocks(columns, dataset, rows)

    monkeypatch.setattr(DesignColumns, "weighted_blocks", record_rows)
    estimator = fw.PolynomialRegressor()
    grid = ParameterGrid({"degree": [1, 2, 3], "alpha": [0, 1]})
    run_jobs(estimator, list(grid), make_dataset(estimator, *make_table("levels"), False), make_folds("k-fold"))
    assert sorted(rows_read) == list(range(ROWS))


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("size", [100, 300, 1e3, 1e9, 1e30, 1e200])
def test_a_held_out_outlier_does_not_change_its_folds_fit(size, alpha):
    X, y = make_table("plain")
    estimator = fw.PolynomialRegressor(4, alpha)
    folds = make_folds("k-fold")
    before = run_jobs(estimator, [{}], make_dataset(estimator, X, y, False), folds)[0]
    X[folds[0].test[0], 0] = size
    y[folds[0].test[0]] = min(size, 1e30)
    after = run_jobs(estimator, [{}], make_dataset(estimator, X, y, False), folds)[0]
    for row in folds[0].test[1:]:
        np.testing.assert_allclose(after[0, 0, row], before[0, 0, row], rtol=1e-8)


def class_target(kind):
    codes = np.random.default_rng(2).integers(3, size=ROWS)
    return {
        "binary": codes > 0,
        "classes": codes,
        "rare class": np.where(np.arange(ROWS) == 7, 3, codes),
        "labels": np.c_[codes > 0, np.arange(ROWS) % 2],
    }[kind]


@pytest.mark.parametrize("target", ["binary", "classes", "rare class", "labels"])
@pytest.mark.parametrize("table", TABLES)
def test_softmax_paths(table, target):
    estimator = fw.SoftmaxClassifier(class_weight="balanced" if target == "binary" else None)
    dataset = make_dataset(estimator, make_table(table)[0], class_target(target), True)
    assert_equals_refitting(estimator, {"alpha": [1, 0, 1e12, 0.05, 5]}, dataset, make_folds("k-fold"), 1e-4)


@pytest.mark.parametrize("alphas", [[1], [0, 0.01, 30, 1000]])
def test_a_softmax_path_divided_between_two_jobs(alphas):
    random = np.random.default_rng(0)
    estimator = fw.SoftmaxClassifier()
    X = random.normal(size=(900, 30))
    y = (X[:, :4] + random.gumbel(size=(900, 4))).argmax(axis=1)
    folds = [Fold(*pair) for pair in KFold(3).split(X)]
    assert_equals_refitting(estimator, {"alpha": alphas}, Dataset.of(X, y, estimator.target_coding_for(y)), folds, 1e-4)


@pytest.mark.parametrize("table", ["plain", "levels", "duplicates"])
def test_softmax_leave_one_out(table):
    estimator = fw.SoftmaxClassifier()
    dataset = make_dataset(estimator, make_table(table)[0], class_target("classes"), False)
    assert_equals_refitting(estimator, {"alpha": [0, 1]}, dataset, LeaveOneOut(ROWS), 1e-4)


@pytest.mark.parametrize("cv", [4, "loo"])
def test_a_search_skips_impossible_candidates_with_a_note(cv):
    search = fw.Search(fw.PolynomialRegressor(), {"degree": [1, 9, 1000, 0]}, cv=cv).fit(*make_table("plain"))
    assert search.best_params_ == {"degree": 1}
    assert "Skipped 3 of 4 candidates" in search.notes_[0]
    assert "Degree 9 has 55 coefficients" in search.notes_[0]


@pytest.mark.parametrize(("estimator", "cv"), [(fw.PolynomialRegressor(3), "loo"), (fw.SoftmaxClassifier(), 5)])
def test_search_results_do_not_depend_on_the_thread_count(estimator, cv):
    X = np.random.default_rng(0).normal(size=(20_000, 6))
    y = (X[:, 0] + X[:, 1] ** 2 > 1) * 1
    grid = {"alpha": [0.1, 1, 10]}
    one, two = (fw.Search(estimator, grid, cv=cv, n_jobs=n).fit(X, y).results_ for n in (1, 2))
    assert one.equals(two)
