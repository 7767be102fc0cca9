import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import make_classification

import foldwise as fw
from foldwise.errors import InputError

X, LABELS = make_classification(12_000, 10, n_informative=6, n_classes=3, random_state=0)


@pytest.mark.parametrize("optimizer", [fw.Adam(0.01), fw.SGD(0.05, momentum=0.9)])
@pytest.mark.parametrize("preprocess", [None, "auto"])
def test_calls_on_the_same_rows_are_the_epochs_of_fit(optimizer, preprocess):
    settings = {"optimizer": optimizer, "batch_size": None, "dropout": 0, "preprocess": preprocess}
    whole = fw.MLPClassifier(8, epochs=6, **settings).fit(X[:200], LABELS[:200])
    stepped = fw.MLPClassifier(8, **settings)
    for _ in range(6):
        stepped = pickle.loads(pickle.dumps(stepped.partial_fit(X[:200], LABELS[:200], classes=[2, 0, 1])))
    np.testing.assert_allclose(stepped.predict_proba(X), whole.predict_proba(X), atol=1e-5)
    np.testing.assert_allclose(stepped.history_["loss"], whole.history_["loss"], rtol=1e-5)


def test_chunks_learn_about_as_well_as_fit_even_if_the_first_lacks_a_class():
    model = fw.MLPClassifier()
    first = np.flatnonzero(LABELS[:1000] != 1)
    model.partial_fit(X[first], LABELS[first], classes=range(3))
    for rows in np.array_split(np.tile(np.arange(10_000), 5), 50):
        model.partial_fit(X[rows], LABELS[rows])
    whole = fw.MLPClassifier(epochs=5).fit(X[:10_000], LABELS[:10_000])
    assert model.score(X[10_000:], LABELS[10_000:]) > whole.score(X[10_000:], LABELS[10_000:]) - 0.03


def chunk(seed, is_first):
    random = np.random.default_rng(seed)
    x = random.normal(size=1000)
    late = (not is_first) * random.integers(2, size=1000)
    is_missing = (random.random(1000) < 0.3) & (not is_first)
    kind = random.choice(["m", "n"] if is_first else ["a", "m", "n", "z"], 1000)
    day = (
        np.datetime64("2020-01-01")
        + 7 * random.integers(50, size=1000)
        + (not is_first) * random.integers(2, size=1000)
    )
    frame = pl.DataFrame({"x": np.where(is_missing, np.nan, x), "kind": kind, "late": 1e4 * late, "day": day})
    effects = [
        kind == "a",
        -1.0 * (kind == "z"),
        kind == "n",
        is_missing,
        late,
        frame["day"].dt.weekday().to_numpy() == 4,
    ]
    return frame, np.where(is_missing, 0, x) + np.sum(effects, axis=0)


def test_levels_missing_values_and_variation_that_come_late_are_learnt(tmp_path):
    model = fw.MLPRegressor()
    for seed in range(40):
        model.partial_fit(*chunk(seed, is_first=seed == 0))
    rows, truth = chunk(99, is_first=False)
    # Missing any one of the effects would cost 0.125 or more.
    assert np.mean((model.predict(rows) - truth) ** 2) < 0.05
    fw.save(model, tmp_path / "model")
    assert np.array_equal(fw.load(tmp_path / "model").predict(rows), model.predict(rows))


def test_adding_inputs_does_not_change_predictions():
    rows, truth = chunk(0, is_first=True)
    model = fw.MLPRegressor(epochs=5).fit(rows, truth)
    before = model.predict(rows)
    model.set_params(optimizer=fw.SGD(1e-12)).partial_fit(*chunk(1, is_first=False))
    np.testing.assert_allclose(model.predict(rows), before, atol=1e-4)


def test_a_sparse_column_that_the_first_chunk_lacks_is_learnt():
    flags = np.random.default_rng(0).random((500, 4)) < 0.3
    model = fw.MLPClassifier().partial_fit(sparse.csr_array(flags * [0.0, 1, 1, 1]), np.zeros(500, int), [0, 1])
    for _ in range(10):
        model.partial_fit(sparse.csr_array(flags * 1.0), flags[:, 0] * 1)
    assert model.score(sparse.csr_array(flags * 1.0), flags[:, 0] * 1) == 1


@pytest.mark.parametrize("name", ['Column "x0"', "The target"])
def test_sorted_rows_are_refused_and_change_nothing(name):
    order = np.argsort(abs(X[:, 0] if "x0" in name else X[:, 1] * X[:, 2]))
    inputs = X[order]
    target = abs(X[:, 1] * X[:, 2])[order]
    model = fw.MLPRegressor().partial_fit(inputs[:3000], target[:3000])
    before = model.predict(X)
    with pytest.raises(InputError, match=f"{name} was scaled to the first chunk's range"):
        model.partial_fit(inputs[9000:] if "x0" in name else inputs[:3000], target[9000:])
    assert np.array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("settings", "calls", "message"),
    [
        ({}, [None], "classes must be passed on the first call"),
        ({}, [[0, 1]], "holds the label 2"),
        ({}, [[0, 1, 2], [0, 1, 2, 3]], "on the first call"),
        ({"patience": 3}, [[0, 1, 2]], "need all the rows"),
        ({"class_weight": "balanced"}, [[0, 1, 2]], "need all the rows"),
        ({"optimizer": fw.Adam(schedule="cosine")}, [[0, 1, 2]], "need to know the last step"),
    ],
)
def test_invalid_classes_and_settings_are_refused(settings, calls, message):
    model = fw.MLPClassifier(4, **settings)
    for classes in calls[:-1]:
        model.partial_fit(X[:99], LABELS[:99], classes)
    with pytest.raises(InputError, match=message):
        model.partial_fit(X[:99], LABELS[:99], calls[-1])
