import _thread
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_classification
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.utils.estimator_checks import parametrize_with_checks

import foldwise as fw
from benchmarks.network_cases import CASES

PLAIN = {"preprocess": None, "dropout": 0}


def expected_failures(estimator):
    reason = "A weight of 2 and a repeated row fall in different mini-batches, and give different quantiles."
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@parametrize_with_checks(
    [fw.MLPClassifier(), fw.MLPRegressor()], expected_failed_checks=expected_failures, xfail_strict=True
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("name", "keras", "tolerance"), [("circles", 0.368, 0.015), ("blobs3", 0.462, 0.03), ("blobs20", 0.002, 0.003)]
)
def test_reference_networks_reach_the_validation_loss_of_keras(name, keras, tolerance):
    case = CASES[name]
    X, X_validation, y, y_validation = case.data()
    history = case.network().fit(X, y, validation_data=(X_validation, y_validation)).history_
    assert {name: len(values) for name, values in history.items()} == dict.fromkeys(
        ("loss", "accuracy", "val_loss", "val_accuracy"), case.epochs
    )
    assert history["val_loss"][-1] == pytest.approx(keras, abs=tolerance)


def fit_by_gradient_descent(X, y, steps, init):
    settings = {"optimizer": fw.SGD(0.1), "batch_size": None, "preprocess": None}
    return fw.MLPClassifier((), init=init, epochs=steps, **settings).fit(X, y)


def test_gradient_descent_on_eight_rows():
    X = [[1, 2, 1, 1], [2, 1, 3, 2], [3, 1, 3, 4], [4, 1, 5, 5], [1, 7, 5, 5], [1, 2, 5, 6], [1, 6, 6, 6], [1, 7, 7, 7]]
    y = [2, 2, 2, 1, 1, 1, 0, 0]
    model = fit_by_gradient_descent(X, y, 2001, "zeros")
    assert log_loss(y, model.predict_proba(X)) == pytest.approx(0.158764, abs=1e-4)
    assert model.predict([[1, 11, 7, 9], [1, 3, 4, 3], [1, 1, 0, 1]]).tolist() == [1, 0, 2]
    assert 0.14 < log_loss(y, fit_by_gradient_descent(X, y, 2001, "normal").predict_proba(X)) < 0.19


def test_gradient_descent_on_the_zoo(public_data):
    table = np.loadtxt(public_data / "published" / "data-04-zoo.csv", delimiter=",")
    X = table[:, :-1]
    y = table[:, -1]
    model = fit_by_gradient_descent(X, y, 2000, "zeros")
    assert log_loss(y, model.predict_proba(X)) == pytest.approx(0.054923, abs=1e-4)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("labels", [[1, 2, 3], [-5, 0, 70], ["a", "b", "c"], [0.5, 1.0, 1.5], [-1, 1], [False, True]])
def test_any_coding_of_the_labels_gives_the_same_model(labels):
    X, y = make_blobs(90, centers=len(labels), random_state=0)
    plain = fw.MLPClassifier(8, epochs=5).fit(X, y)
    coded = fw.MLPClassifier(8, epochs=5).fit(X, np.array(labels)[y])
    np.testing.assert_array_equal(coded.predict_proba(X), plain.predict_proba(X))
    assert coded.predict(X).tolist() == [labels[index] for index in plain.predict(X)]


def test_one_hot_rows_give_the_same_model_as_labels():
    X, y = make_blobs(90, centers=3, random_state=0)
    plain = fw.MLPClassifier(8, epochs=5).fit(X, y)
    one_hot = fw.MLPClassifier(8, epochs=5).fit(X, np.eye(3)[y])
    np.testing.assert_allclose(one_hot.predict_proba(X), plain.predict_proba(X), atol=1e-6)
    assert one_hot.score(X, np.eye(3)[y]) == plain.score(X, y)


def test_early_stopping_monitors_the_validation_loss_and_keeps_the_best_epoch():
    X, y = make_classification(200, flip_y=0.3, random_state=0)
    network = fw.MLPClassifier(64, optimizer=fw.Adam(0.01), epochs=300, patience=7, **PLAIN)
    losses = network.fit(X[:100], y[:100], validation_data=(X[100:], y[100:])).history_["val_loss"]
    assert len(losses) == np.argmin(losses) + 8 < 300
    assert network.kept_epoch_ == np.argmin(losses) + 1
    assert log_loss(y[100:], network.predict_proba(X[100:])) == pytest.approx(min(losses), rel=1e-5)
    network.set_params(keep="last").fit(X[:100], y[:100], validation_data=(X[100:], y[100:]))
    assert log_loss(y[100:], network.predict_proba(X[100:])) == pytest.approx(losses[-1], rel=1e-5)
    assert network.history_["val_accuracy"][-1] == pytest.approx(network.score(X[100:], y[100:]))


def test_no_rows_are_held_out_without_patience():
    X, y = make_blobs(60, random_state=0)
    assert set(fw.MLPClassifier(epochs=2).fit(X, y).history_) == {"loss", "accuracy"}
    assert "val_loss" in fw.MLPClassifier(epochs=2, patience=1).fit(X, y).history_


def test_early_stopping_holds_out_the_latest_rows():
    times = np.random.default_rng(0).permutation(100)
    network = fw.MLPRegressor((), patience=3, epochs=3, **PLAIN)
    network.fit(np.ones((100, 1)), 9.0 * (times >= 90), order_by=times)
    assert network.history_ == {"loss": [0, 0, 0], "val_loss": [81, 81, 81]}


def test_a_regressors_history_is_in_the_targets_units():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = 1e6 + 500 * X[:, 0]
    network = fw.MLPRegressor(keep="last").fit(X, y, validation_data=(X, y))
    assert network.history_["val_loss"][-1] == pytest.approx(np.mean((network.predict(X) - y) ** 2), rel=1e-3)
    assert network.score(X, y) > 0.98


@pytest.mark.parametrize("preprocess", ["auto", None])
def test_the_history_of_several_targets_is_the_loss_that_training_minimises(preprocess):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    Y = np.c_[1000 * X[:, 0], rng.normal(size=200)]
    network = fw.MLPRegressor(keep="last", preprocess=preprocess)
    network.fit(X[:100], Y[:100], validation_data=(X[100:], Y[100:]))
    errors = mean_squared_error(Y[100:], network.predict(X[100:]), multioutput="raw_values")
    variances = Y[:100].var(axis=0) if preprocess else 1
    assert network.history_["val_loss"][-1] == pytest.approx(np.mean(errors / variances), rel=1e-4)


@pytest.mark.parametrize(("bad_input", "bad_target"), [(0, 1e30), (0, 1e308), (1e300, 0)])
@pytest.mark.parametrize("preprocess", ["standard", None])
def test_a_validation_row_of_weight_zero_has_no_effect(bad_input, bad_target, preprocess):
    X = np.random.default_rng(0).normal(size=(120, 2))
    y = 0.1 * X[:, 0]
    X[80] = bad_input
    y[80] = bad_target
    network = fw.MLPRegressor(8, dropout=0.2, epochs=10, preprocess=preprocess)
    dropped = clone(network).fit(X[:80], y[:80], validation_data=(X[81:], y[81:]))
    network.fit(X[:80], y[:80], validation_data=(X[80:], y[80:], np.arange(40) > 0))
    assert network.history_ == dropped.history_
    np.testing.assert_array_equal(network.predict_interval(X[:80], 0.8), dropped.predict_interval(X[:80], 0.8))


def test_in_a_full_batch_a_weight_of_two_is_a_repeated_row():
    X, y = make_blobs(30, random_state=0)
    counts = np.arange(30) % 3
    network = fw.MLPClassifier(5, batch_size=None, epochs=20, **PLAIN)
    repeated = clone(network).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(network.fit(X, y, counts).predict_proba(X), repeated.predict_proba(X), atol=1e-5)


def test_weights_count_even_in_batches_of_one():
    network = fw.MLPRegressor((), batch_size=1, optimizer=fw.SGD(0.01, schedule="cosine"), epochs=400, **PLAIN)
    assert network.fit(np.zeros((2, 1)), [0, 1], [1, 3]).predict([[0]]) == pytest.approx(0.75, abs=0.01)


def test_class_weights_are_row_weights():
    X, y = make_classification(90, weights=[0.8], random_state=0)
    for class_weight, by_class in (({1: 3}, np.array([1, 3])), ("balanced", 45 / np.bincount(y))):
        by_rows = fw.MLPClassifier(4, epochs=3).fit(X, y, by_class[y]).predict_proba(X)
        by_classes = fw.MLPClassifier(4, epochs=3, class_weight=class_weight).fit(X, y).predict_proba(X)
        np.testing.assert_allclose(by_classes, by_rows, atol=1e-6)


def test_pandas_and_polars_frames_with_text_and_missing_values_give_the_same_model(penguins_path):
    frames = pd.read_csv(penguins_path), pl.read_csv(penguins_path, null_values="NA")
    models = [fw.MLPClassifier().fit(frame[list(frame.columns[1:])], frame["species"]) for frame in frames]
    np.testing.assert_array_equal(models[0].predict_proba(frames[1]), models[1].predict_proba(frames[0]))
    assert models[0].score(frames[0], frames[0]["species"]) > 0.99


@pytest.mark.parametrize("optimizer", [fw.SGD(1e3), fw.SGD(2.0), fw.Adam(1e4)], ids=repr)
def test_divergence_names_the_epoch_and_the_rate(optimizer):
    X = np.random.default_rng(0).normal(size=(200, 3))
    with pytest.raises(fw.FitError, match=rf"diverged in epoch \d+ at a learning rate of {optimizer.learning_rate:g}"):
        fw.MLPRegressor(optimizer=optimizer, epochs=5, **PLAIN).fit(X, 10 * X.sum(axis=1))


@pytest.mark.parametrize("kind", ["binary", "labels", "one-hot", "multilabel"])
def test_a_classifier_whose_loss_explodes_but_stays_finite_has_diverged(kind):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    y = {"binary": labels > 0, "labels": labels, "one-hot": np.eye(3)[labels], "multilabel": 1 - np.eye(3)[labels]}
    with pytest.raises(fw.FitError, match="diverged in epoch 5 "):
        fw.MLPClassifier((), optimizer=fw.SGD(1e5), epochs=5, **PLAIN).fit(rng.normal(size=(200, 3)), y[kind])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"activation": "rellu"}, 'Did you mean "relu"'),
        ({"hidden": (8, 0)}, "Each width in hidden must be a whole number, at least 1, not 0"),
        ({"hidden": (10**6, 10**6)}, "needs about .* of memory"),
        ({"dropout": 1}, "dropout must be a finite number, at least 0 and below 1"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
        ({"optimizer": "adam"}, "optimizer must be a foldwise SGD"),
        ({"optimizer": fw.SGD(-1)}, "learning_rate must be"),
        ({"optimizer": fw.SGD("auto")}, "learning_rate must be"),
        ({"init": "zeros"}, "never learn"),
        ({"class_weight": {7: 2}}, "class_weight names 7"),
        ({"class_weight": np.array([1, 2])}, 'class_weight must be "balanced" or a dict'),
        ({"class_weight": {1: "high"}}, r"class_weight\[1\] must be a finite number"),
        ({"hidden": np.float32(3)}, "Each width in hidden must be a whole number"),
        ({"init": np.zeros(2)}, "No init"),
        ({"optimizer": fw.SGD(weight_decay=np.ones(2))}, "weight_decay must be"),
        ({"optimizer": fw.SGD(nesterov=np.ones(2))}, "nesterov must be"),
    ],
)
def test_an_invalid_parameter_is_named_in_the_error(settings, message):
    with pytest.raises(fw.InputError, match=message):
        fw.MLPClassifier(**settings).fit(*make_blobs(20, random_state=0))


def test_a_search_for_the_simplest_network_skips_an_invalid_one():
    search = fw.Search(fw.MLPClassifier(epochs=1), {"hidden": [None, 2]}, rule="one_se")
    assert search.fit(*make_blobs(40, random_state=0)).best_params_ == {"hidden": 2}


@pytest.mark.parametrize("batch_size", [32, None])
def test_ctrl_c_ends_a_fit_that_would_take_days(batch_size):
    X, y = make_classification(20_000, random_state=0)
    network = fw.MLPClassifier(512, epochs=1, batch_size=batch_size, preprocess=None).fit(X[:50], y[:50])
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        network.set_params(epochs=10**6).fit(X, y)


def test_a_long_fit_shows_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr("foldwise.progress._QUIET_SECONDS", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    fw.MLPClassifier(epochs=2).fit(*make_blobs(20, random_state=0))
    printed = capsys.readouterr()
    assert "Training" in printed.err
    assert printed.out == ""
