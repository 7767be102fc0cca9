import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import foldwise as fw
from foldwise.data.dataset.dataset import Dataset


def make_data(rows, columns, classes):
    X, y = make_classification(
        rows, columns, n_informative=5, n_classes=classes, n_clusters_per_class=1, flip_y=0.1, random_state=0
    )
    return X * np.geomspace(1e-3, 1e3, columns) + 50, y


def sklearn_pipeline(alpha, **params):
    return make_pipeline(StandardScaler(), LogisticRegression(C=1 / alpha, solver="newton-cg", tol=1e-10, **params))


@pytest.mark.parametrize("alpha", [0.01, 1, 100])
@pytest.mark.parametrize("shape", [(300, 8, 2), (300, 8, 4), (500, 12, 11), (40, 200, 2), (40, 200, 5)])
def test_matches_scikit_learn(shape, alpha):
    X, y = make_data(*shape)
    ours = fw.SoftmaxClassifier(alpha).fit(X[10:], y[10:])
    theirs = sklearn_pipeline(alpha).fit(X[10:], y[10:])
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-6)
    np.testing.assert_allclose((X @ ours.coef_.T + ours.intercept_).squeeze(), ours.decision_function(X), atol=1e-8)


@pytest.mark.parametrize(
    ("data", "alpha"),
    [
        (load_iris(return_X_y=True), 1e-8),
        (load_digits(return_X_y=True), 1e-3),
        (make_data(1100, 1200, 3), 10),
        (make_data(60, 90, 3), 1e-6),
    ],
)
def test_the_gradient_vanishes_on_separable_and_large_tables(data, alpha):
    X, y = data
    model = fw.SoftmaxClassifier(alpha).fit(X, y)
    scaler = StandardScaler().fit(X)
    residuals = model.predict_proba(X) - np.eye(y.max() + 1)[y]
    penalty_gradient = alpha * model.coef_ * scaler.scale_
    np.testing.assert_allclose(
        -residuals.T @ scaler.transform(X), penalty_gradient, atol=1e-4 * abs(penalty_gradient).max() + 1e-7
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_every_coding_gives_the_same_model(classes):
    X, y = make_data(200, 8, classes)
    expected = fw.SoftmaxClassifier().fit(X, y).predict_proba(X)
    for coded in (2 * y - 1, np.array(list("abcd"))[y], np.eye(classes)[y]):
        np.testing.assert_allclose(fw.SoftmaxClassifier().fit(X, coded).predict_proba(X), expected, atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("alpha", [0, 1])
def test_soft_labels_are_weighted_rows(classes, alpha):
    X = make_data(100, 8, classes)[0]
    probabilities = softmax(StandardScaler().fit_transform(X)[:, :classes] ** 2, axis=1)
    soft = fw.SoftmaxClassifier(alpha).fit(X, probabilities)
    hard = fw.SoftmaxClassifier(alpha).fit(X.repeat(classes, 0), np.tile(range(classes), 100), probabilities.ravel())
    np.testing.assert_allclose(soft.predict_proba(X), hard.predict_proba(X), atol=1e-6)


def test_several_labels_are_fitted_independently():
    X, y = make_data(200, 8, 4)
    labels = np.column_stack([y % 2, y > 0, y > 9])
    probabilities = fw.SoftmaxClassifier(2).fit(X, labels).predict_proba(X)
    for label in range(2):
        np.testing.assert_allclose(
            probabilities[:, label], sklearn_pipeline(2).fit(X, labels[:, label]).predict_proba(X)[:, 1], atol=1e-6
        )
    assert (probabilities[:, 2] < 1e-8).all()


def test_sample_and_class_weights_match_scikit_learn():
    X, y = make_data(200, 8, 3)
    counts = np.arange(200) % 3
    costs = {0: 3.0, 1: 0.5, 2: 1.0}
    ours = fw.SoftmaxClassifier(class_weight=costs).fit(X, y, counts)
    theirs = sklearn_pipeline(1, class_weight=costs).fit(X.repeat(counts, 0), y.repeat(counts))
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("levels", [4, 150])
def test_categories_are_unscaled_indicators(levels):
    X, y = make_data(120, 8, 3)
    codes = (y + np.random.default_rng(0).integers(levels, size=120)) % levels
    frame = pl.DataFrame(X).with_columns(
        a=np.char.add("L", codes.astype(str)), b=np.char.add("L", codes[::-1].astype(str))
    )
    table = np.hstack([StandardScaler().fit_transform(X), np.eye(levels)[codes], np.eye(levels)[codes[::-1]]])
    ours = fw.SoftmaxClassifier().fit(frame, y)
    theirs = sklearn_pipeline(1)[-1].fit(table, y)
    np.testing.assert_allclose(ours.predict_proba(frame), theirs.predict_proba(table), atol=1e-6)
    table[:, 8 : 8 + levels] = 0
    unseen = frame.with_columns(a=pl.lit("new"))
    np.testing.assert_allclose(ours.predict_proba(unseen), theirs.predict_proba(table), atol=1e-6)


@pytest.mark.parametrize("absent", [[0], [1, 3], [0, 1, 2]])
def test_a_class_without_training_rows(absent):
    X, y = make_data(200, 8, 4)
    model = fw.SoftmaxClassifier()
    rows = np.flatnonzero(~np.isin(y, absent))
    probabilities = model.fit_dataset(Dataset.of(X, y, model.target_coding_for(y)), rows).predict_proba(X)
    assert np.isfinite(model.decision_function(X)).all()
    assert probabilities[:, absent].max() < 1e-8
    if len(absent) < 3:
        expected = sklearn_pipeline(1).fit(X[rows], y[rows]).predict_proba(X)
        np.testing.assert_allclose(np.delete(probabilities, absent, axis=1), expected, atol=1e-6)


def test_groups_of_classes_with_disjoint_inputs():
    X = pl.DataFrame({"kind": list("ppqpqq")})
    y = np.array([0, 1, 3, 4, 1, 2])
    for row in range(6):
        rows = np.delete(np.arange(6), row)
        probabilities = fw.SoftmaxClassifier(1e-6).fit(X[rows], y[rows]).predict_proba(X[rows])
        frequencies = 1 / X[rows].select(pl.len().over("kind")).to_numpy().ravel()
        np.testing.assert_allclose(probabilities.max(axis=1), frequencies, atol=1e-4)


def test_very_many_classes():
    random = np.random.default_rng(0)
    y = np.arange(1200) % 300
    X = StandardScaler().fit_transform(random.normal(size=(300, 4))[y] + random.normal(size=(1200, 4)))
    model = fw.SoftmaxClassifier().fit(X, y)
    np.testing.assert_allclose((np.eye(300)[y] - model.predict_proba(X)).T @ X, model.coef_, atol=1e-4)


def with_a_single_class_level(rows):
    X, y = make_data(rows, 8, 2)
    return pl.DataFrame(X).with_columns(kind=pl.Series(["rare"] + ["usual"] * (rows - 1))), y


@pytest.mark.parametrize(
    "data",
    [
        ([[0], [1], [2], [3]], [0, 0, 1, 1]),
        ([[0], [1], [1], [3]], [0, 0, 1, 1]),
        load_iris(return_X_y=True),
        make_data(30, 100, 3),
        with_a_single_class_level(100),
        with_a_single_class_level(20_000),
    ],
)
def test_separable_classes_need_a_penalty(data):
    with pytest.raises(fw.FitError, match=r"separate some classes perfectly.*alpha=1"):
        fw.SoftmaxClassifier(alpha=0).fit(*data)


def test_a_slight_overlap_or_an_outlier_is_not_separation():
    x = np.append(np.linspace(-1, 1, 400), 1e4)[:, None]
    y = x[:, 0] > 0
    y[[199, 200]] = True, False
    model = fw.SoftmaxClassifier(alpha=0).fit(x, y)
    assert abs((model.predict_proba(x)[:, 1] - y) @ x[:, 0]) < 1e-9


def test_results_do_not_depend_on_the_thread_count():
    X, y = make_data(50_000, 50, 3)
    one, two = (fw.SoftmaxClassifier(n_jobs=n).fit(X, y).coef_ for n in (1, 2))
    assert one.tobytes() == two.tobytes()


def test_a_subsampled_hessian_still_reaches_the_optimum():
    random = np.random.default_rng(0)
    X = random.normal(size=(60_000, 5)) @ random.normal(size=(5, 5))
    X[:, 4] = np.arange(len(X)) % 15 == 1  # Evenly spaced rows may all miss this flag.
    y = (X @ random.normal(size=(5, 3)) + random.gumbel(size=(len(X), 3))).argmax(axis=1)
    model = fw.SoftmaxClassifier().fit(X, y)
    residuals = model.predict_proba(X) - np.eye(3)[y]
    stds = X.std(axis=0)
    gradient = ((X - X.mean(axis=0)) / stds).T @ residuals + (model.coef_ * stds).T
    assert abs(gradient).max() / len(X) < 1e-8
