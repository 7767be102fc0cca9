"""Sparse matrices give what the same numbers give when dense, without ever being filled in."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

import foldwise as fw
from foldwise.errors import InputError


def table(rows=300, columns=30, classes=3, density=0.2):
    random = np.random.default_rng(0)
    X = sparse.random_array((rows, columns), density=density, format="csr", rng=random)
    X = sparse.csr_array(X * 10 ** random.uniform(-2, 2, columns))
    signal = MaxAbsScaler().fit_transform(X) @ random.normal(size=(columns, classes))
    return X, (2 * signal + random.gumbel(size=signal.shape)).argmax(axis=1)


@pytest.mark.parametrize(("classes", "rows", "columns"), [(2, 300, 30), (3, 300, 30), (11, 500, 30), (3, 40, 200)])
def test_softmax_has_the_optimum_of_the_dense_matrix(classes, rows, columns):
    X, y = table(rows, columns, classes)
    awkward = np.column_stack([np.zeros(rows), np.full(rows, 0.1), 1e7 + np.arange(rows) % 3])
    X, weights = sparse.hstack([X, awkward]), np.arange(rows) % 4
    settings = {"alpha": 2, "class_weight": {0: 3}}
    found, dense = (fw.SoftmaxClassifier(**settings).fit(form, y, weights) for form in (X, X.toarray()))
    assert_allclose(found.coef_ * X.toarray().std(axis=0), dense.coef_ * X.toarray().std(axis=0), atol=1e-5)
    assert not found.coef_[:, -3:-1].any()
    assert found.terms_ == dense.terms_
    for model, form in ((found, X), (found, X.toarray()), (dense, X)):
        assert_allclose(model.predict_proba(form), dense.predict_proba(X.toarray()), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
def test_softmax_agrees_with_scikit_learn_on_a_wide_matrix(classes):
    X, y = table(1500, 5000, classes, density=0.004)
    scaled = StandardScaler(with_mean=False).fit_transform(X)
    peer = LogisticRegression(C=0.01, solver="newton-cg", tol=1e-11).fit(scaled, y)
    assert_allclose(fw.SoftmaxClassifier(100).fit(X, y).predict_proba(X), peer.predict_proba(scaled), atol=1e-6)


def test_standard_errors_and_the_formula_are_those_of_the_dense_matrix():
    X, y = table(600, 5, density=0.5)
    X = sparse.hstack([X, np.linspace(1, 2, 600)[:, None]])
    found, dense = (fw.SoftmaxClassifier(0).fit(form, y) for form in (X, X.toarray()))
    assert_allclose(*(model.summary()["coefficient", "se"].to_numpy() for model in (found, dense)), rtol=1e-6)
    assert found.formula(digits=3).text == dense.formula(digits=3).text


@pytest.mark.parametrize(("kind", "classes"), [(fw.MLPClassifier, 3), (fw.MLPClassifier, 250), (fw.MLPRegressor, 3)])
@pytest.mark.parametrize("hidden", [(), (20,)])
def test_a_network_takes_the_steps_that_it_takes_on_dense_rows(kind, classes, hidden):
    X, y = table()[0], np.arange(300) % classes
    X, settings = MaxAbsScaler().fit_transform(X), {"epochs": 3, "preprocess": None, "optimizer": fw.SGD(0.05)}
    found, dense = (
        kind(hidden, **settings).fit(form, y, validation_data=(form[:50], y[:50])) for form in (X, X.toarray())
    )
    assert_allclose(found.weights_[0], dense.weights_[0], atol=1e-5)
    assert_allclose(found.history_["val_loss"], dense.history_["val_loss"], rtol=1e-5)


@pytest.mark.parametrize("preprocess", ["auto", "standard"])
def test_a_network_ignores_units_and_columns_that_training_never_used(preprocess):
    X, y = table()
    unused, used = (sparse.hstack([X, np.full((len(y), 1), value)]) for value in (0.0, 9.0))
    model = fw.MLPClassifier(preprocess=preprocess).fit(unused, y)
    assert model.score(unused, y) > np.bincount(y).max() / len(y) + 0.1
    assert_array_equal(model.predict_proba(used), model.predict_proba(unused))
    rescaled = fw.MLPClassifier(preprocess=preprocess).fit(unused * 1024, y)
    assert_array_equal(rescaled.predict_proba(unused * 1024), model.predict_proba(unused))


def test_windows_of_sparse_rows_change_no_bit(monkeypatch):
    X, y = table()
    whole = fw.MLPClassifier(epochs=2).fit(X, y).predict_proba(X)
    monkeypatch.setattr("foldwise.models.mlp.batch_loader._MAX_PRELOADED_BYTES", 0)
    monkeypatch.setattr("foldwise.models.mlp.batch_loader._WINDOW_BYTES", 2000)
    assert_array_equal(fw.MLPClassifier(epochs=2).fit(X, y).predict_proba(X), whole)


def test_every_format_is_the_same_matrix_and_is_left_as_it_was():
    X, y = table()
    X.data = np.ceil(X.data)
    expected = fw.SoftmaxClassifier().fit(X, y).coef_
    halves = sparse.csr_array((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), X.shape)
    for form in (X.tocsc(), X.tocoo(), X.tolil(), X.todok(), sparse.csr_matrix(X), X.astype(np.int16), halves):
        assert_array_equal(fw.SoftmaxClassifier().fit(form, y).coef_, expected)
    assert halves.nnz == 2 * X.nnz


def test_searching_scoring_and_saving(tmp_path):
    X, y = table()
    found, dense = (fw.Search(fw.SoftmaxClassifier(), {"alpha": [1, 30]}).fit(form, y) for form in (X, X.toarray()))
    assert_allclose(found.results_["validation"], dense.results_["validation"], rtol=1e-5)
    expected = fw.evaluate(dense, X.toarray(), y)["log_loss"]
    for model in (found, dense):
        assert_allclose(tuple(fw.evaluate(model, X, y)["log_loss"]), tuple(expected), rtol=1e-5)
    assert fw.cross_validate(fw.MLPClassifier(epochs=2), X, y, cv=2).probabilities.shape == (300, 3)
    for model in (found.best_estimator_, fw.MLPClassifier(epochs=1).fit(X, y)):
        fw.save(model, tmp_path / "model.foldwise")
        assert_array_equal(fw.load(tmp_path / "model.foldwise").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    "model", [fw.SoftmaxClassifier(1e3), fw.MLPClassifier(4, epochs=1)], ids=["softmax", "network"]
)
def test_a_matrix_is_never_filled_in(model):
    X, y = table(1000, 150_000, 2, density=1e-4)
    model.fit(X[:50, :50], y[:50])
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.shape[0] * X.shape[1] / 5


def test_copies_of_a_row_stay_in_one_fold():
    X, _ = table(150)
    X, y = sparse.vstack([X, X]), np.tile(np.arange(150) % 2, 2)
    assert fw.cross_validate(KNeighborsClassifier(1), X, y, metric="accuracy").score.value < 0.7


def test_what_cannot_be_done_is_refused():
    X, y = table()
    gapped, damaged = X.copy(), X.copy()
    gapped.data[X.indptr[7]], damaged.indices[-1] = np.nan, 30
    for message, attempt in {
        "PolynomialRegressor cannot": lambda: fw.PolynomialRegressor().fit(X, y),
        "MLPRegressor": lambda: fw.cross_validate(fw.PolynomialRegressor(), X, y),
        "sparse matrix cannot be used here": lambda: fw.select(X, y),
        "would make a sparse matrix dense": lambda: fw.MLPClassifier(preprocess="binned").fit(X, y),
        "row 8 holds nan": lambda: fw.SoftmaxClassifier().fit(gapped, y),
        "damaged": lambda: fw.SoftmaxClassifier().fit(damaged, y),
        "expecting 30 features": lambda: fw.SoftmaxClassifier().fit(X, y).predict(X[:, :29]),
        "no summary": lambda: fw.SoftmaxClassifier().fit(X, y).unusual(X),
    }.items():
        with pytest.raises(InputError, match=message):
            attempt()
