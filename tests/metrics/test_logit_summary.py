"""With many classes, no rows × classes matrix is held, and the results are the same as if one were."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.naive_bayes import GaussianNB

import foldwise as fw
from foldwise.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(rows=700, classes=70):
    random = np.random.default_rng(0)
    y = random.permutation(np.arange(rows) % classes)
    return random.normal(size=(classes, 6))[y] + 0.6 * random.normal(size=(rows, 6)), np.char.add("c", y.astype(str))


@pytest.fixture
def force_summaries(monkeypatch):
    """Call it to make the small table count as too large, and be cut into several blocks."""

    def lower_limits():
        monkeypatch.setattr("foldwise.metrics.logit_summary._MAX_CELLS", 7000)
        monkeypatch.setattr("foldwise.models.external._BLOCK_CELLS", 5000)
        monkeypatch.setattr("foldwise.models.model._BLOCK_CELLS", 5000)

    return lower_limits


@pytest.mark.parametrize("classes", [2, 3, 250])
def test_top_gives_the_likeliest_labels_and_their_probabilities(classes, force_summaries):
    X, y = table(750, classes)
    model = fw.MLPClassifier(8, epochs=2).fit(X, y)
    probabilities = model.predict_proba(X)
    labels = model.predict(X)
    order = np.argsort(-probabilities, axis=1, kind="stable")
    force_summaries()
    assert_array_equal(model.predict(X), labels)
    for top in (1, 2, classes):
        assert_array_equal(model.predict(X, top=top), model.classes_[order[:, :top]])
        assert_array_equal(model.model_.predict_proba(X, top=top), np.take_along_axis(probabilities, order[:, :top], 1))
    for top in (0, 1.5, classes + 1):
        with pytest.raises(InputError, match="top"):
            model.predict(X, top=top)


@pytest.mark.parametrize("model", [fw.SoftmaxClassifier(), fw.MLPClassifier(epochs=1)], ids=["softmax", "network"])
def test_no_rows_give_no_predictions(model):
    frame = pl.DataFrame({"x": np.arange(30.0), "kind": list("ab") * 15})
    model.fit(frame, np.arange(30) % 3)
    assert model.predict(frame[:0]).shape == (0,)
    assert model.predict_proba(frame[:0], top=2).shape == (0, 2)


def test_a_row_that_is_too_large_is_named_whatever_its_block(force_summaries):
    X, y = table()
    model = fw.MLPClassifier((), epochs=1, preprocess=None).fit(X, y)
    X[500] = 1e300
    force_summaries()
    with pytest.raises(InputError, match="Row 501 "):
        model.predict(X)


@pytest.mark.parametrize("model", [fw.SoftmaxClassifier(), GaussianNB()], ids=["own", "external"])
@pytest.mark.parametrize("decision_options", [{}, {"positive": "c3", "costs": (9, 1)}], ids=["plain", "costs"])
def test_evaluate_gives_the_same_scores_and_intervals_except_auc(model, decision_options, force_summaries):
    X, y = table()
    model.fit(X, y)
    y[:3] = "new"
    weights = np.arange(len(y)) % 3
    whole = fw.evaluate(model, X, y, sample_weight=weights, metric=metrics.matthews_corrcoef, **decision_options)
    force_summaries()
    summarised = fw.evaluate(model, X, y, sample_weight=weights, metric=metrics.matthews_corrcoef, **decision_options)
    assert whole.keys() - summarised.keys() == {"roc_auc"}
    assert any("AUC is left out" in note for note in summarised.notes)
    for name, score in summarised.items():
        assert_allclose(tuple(score), tuple(whole[name]), rtol=1e-9, err_msg=name)
    if not decision_options:
        f1 = metrics.f1_score(y, model.predict(X), labels=model.classes_, average="macro", sample_weight=weights)
        assert summarised["f1"].value == pytest.approx(f1)


@pytest.mark.parametrize("metric", ["log_loss", "brier", "accuracy", "balanced_accuracy", "f1"])
def test_resampling_gives_the_same_scores(metric, force_summaries):
    X, y = table()

    def results():
        held_out = fw.cross_validate(fw.MLPClassifier(8, epochs=2), X, y, cv=2, metric=metric)
        own = fw.Search(fw.SoftmaxClassifier(), {"alpha": [1, 10]}, cv=2, metric=metric).fit(X, y)
        external = fw.Search(GaussianNB(), {"var_smoothing": [0.1, 1]}, cv=2, metric=metric, n_jobs=1).fit(X, y)
        tables = [search.results_["train", "validation", "se"].to_numpy().ravel() for search in (own, external)]
        return held_out, np.concatenate([tuple(held_out.score), held_out.folds, *tables])

    whole, expected = results()
    force_summaries()
    summarised, found = results()
    assert_allclose(found, expected, rtol=1e-9)
    assert_array_equal(summarised.predictions, whole.predictions)
    assert summarised.probabilities is None
    assert "no held-out probabilities" in summarised.notes[-1]


def test_what_needs_every_probability_is_refused(force_summaries):
    X, y = table()
    force_summaries()
    for message, attempt in {
        "AUC needs": lambda: fw.cross_validate(GaussianNB(), X, y, metric="roc_auc"),
        "This metric needs": lambda: fw.cross_validate(GaussianNB(), X, y, metric=metrics.log_loss),
        'at most 100 rows. Use method="oob"': lambda: fw.bootstrap(GaussianNB(), X, y),
        "Search or cross_validate": lambda: fw.select(X, y),
    }.items():
        with pytest.raises(InputError, match=message):
            attempt()


def test_no_step_holds_a_matrix_of_rows_and_classes():
    X, y = table(16_000, 4000)
    model = fw.MLPClassifier((), epochs=1, batch_size=512, n_jobs=1)
    model.fit(X[:50], y[:50])
    tracemalloc.start()
    model.fit(X, y, validation_data=(X, y)).score(X, y)
    model.predict_proba(X, top=3)
    fw.cross_validate(model, X, y, cv=2, metric="f1", n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 16_000 * 4000 / 2


def test_softmax_reaches_its_optimum_with_hundreds_of_classes():
    X, y = table(1500, 300)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = fw.SoftmaxClassifier(2).fit(X, y)
    errors = model.predict_proba(X) - (y[:, None] == model.classes_)
    assert_allclose(errors.T @ X + 2 * model.coef_, 0, atol=1e-4)
    assert_allclose(errors.sum(axis=0), 0, atol=1e-4)
