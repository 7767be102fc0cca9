"""The compiled engine against finite differences and against whole runs of the NumPy oracle."""

import itertools
import pickle

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import foldwise as fw
from foldwise.data.dataset.dataset import Dataset
from foldwise.models.mlp import feed, workload
from foldwise.models.mlp.defaults import settle
from foldwise.models.mlp.training import Training
from tests.models.mlp import oracle

KINDS = ("binary", "sparse", "soft", "multilabel", "squared")
OPTIMIZERS = {
    "sgd": fw.SGD(0.05),
    "momentum": fw.SGD(0.03, 0.9, weight_decay=0.1),
    "nesterov": fw.SGD(0.03, 0.8, True, schedule="cosine"),
    "adam": fw.Adam(0.002),
    "adam-scheduled": fw.Adam(0.003, 0.8, 0.95, weight_decay=0.3, schedule="cosine", warmup=0.3),
}
# Rows, inputs, hidden units, outputs, batch.
SHAPES = [
    (17, 1, (1,), 3, 1),
    (65, 3, (17, 3), 3, 17),
    (65, 17, (65,), 17, 3),
    (3, 65, (3, 65, 17), 3, 65),
    (67, 3, (), 65, 65),
    (200, 17, (128, 130), 3, 150),
    (40, 6, (80, 200, 70), 3, 9),
    (150, 530, (40, 520), 9, 130),
    (403, 5, (), 401, 150),
    (403, 5, (19,), 401, 150),
]


def make_target(kind, rows, outputs, random):
    """The target as a user gives it, and as the oracle takes it."""
    if kind in ("binary", "sparse"):
        labels = random.permutation(rows) % (2 if kind == "binary" else outputs)
        return labels, labels[:, None] if kind == "binary" else np.eye(outputs)[labels]
    if kind == "soft":
        y = random.dirichlet(np.ones(outputs), rows)
    elif kind == "multilabel":
        y = np.vstack([np.ones(outputs), random.integers(2, size=(rows - 1, outputs))])
    else:
        y = random.normal(size=(rows, outputs))
    return y, y


def start(kind, X, y, weights=None, **settings):
    network = (fw.MLPRegressor if kind == "squared" else fw.MLPClassifier)(**settings)
    dataset = Dataset.of(X, y, network.code_target(y), sample_weight=weights)
    samples = network.samples(dataset, dataset.rows)
    training = Training(settle(network, samples[0]), *samples)
    training.attach(*samples)
    return network, training, samples


def parameters_of(training):
    layout, flat = training._layout, training._state.parameters
    return [a.astype(float) for pair in zip(layout.weights(flat), layout.biases(flat), strict=True) for a in pair]


def finite_differences(loss, values):
    slopes = np.zeros(values.shape)
    for index in np.ndindex(values.shape):
        ends = []
        for nudge in (1e-6, -1e-6):
            values[index] += nudge
            ends.append(loss())
            values[index] -= nudge
        slopes[index] = (ends[0] - ends[1]) / 2e-6
    return slopes


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("activation", oracle.ACTIVATIONS)
@pytest.mark.parametrize("shape", [(3, 1, (1,), 3), (17, 3, (17, 3), 3), (65, 3, (65,), 3), (65, 17, (), 17)], ids=str)
def test_gradient_agrees_with_finite_differences(kind, activation, shape):
    rows, inputs, hidden, outputs = shape
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(rows, inputs)), random.uniform(0.5, 2, rows)
    y, targets = make_target(kind, rows, outputs, random)
    settings = {"hidden": hidden, "activation": activation, "init": "glorot_normal", "preprocess": None}
    _, training, _ = start(kind, X, y, weights, optimizer=fw.SGD(1.0), epochs=1, batch_size=None, **settings)
    for biases in training._layout.biases(training._state.parameters):
        biases[:] = random.normal(size=len(biases)) / 4  # Off ReLU's kink, where no slope is defined.
    before = parameters_of(training)
    list(training.advance(1))

    def loss():
        logits = oracle.forward(before, activation, X)[1][-1]
        return np.average(oracle.row_losses(kind, logits, targets)[0], weights=weights)

    for values, after in zip(before, parameters_of(training), strict=True):
        np.testing.assert_allclose(values - after, finite_differences(loss, values), rtol=1e-4, atol=2e-6)


def run_oracle(training, network, kind, X, targets, weights):
    parameters, plan, order, history = parameters_of(training), training._plan, training._state.order.copy(), []
    stepper = oracle.Stepper(network.optimizer, network.epochs * -(-len(X) // plan.batch))
    for epoch in range(network.epochs):
        counter, total = plan.seed + epoch * len(X), 0
        for first in range(0, len(X), plan.batch):
            rows = order[first : first + plan.batch]
            visits = range(counter + first, counter + first + len(rows))
            masks = oracle.dropout_masks(network.dropout, training._salts, network.hidden, visits)
            batch = (X[rows], targets[rows], weights[rows] / weights.mean())
            loss, gradient = oracle.loss_and_gradient(parameters, network.activation, kind, *batch, masks)
            stepper.step(parameters, gradient)
            total += loss * len(rows)
        history.append(total / len(X))
        if plan.batch < len(X):
            oracle.shuffle(order, counter)
    return parameters, history


@pytest.mark.parametrize(
    ("kind", "activation", "optimizer"), list(itertools.product(KINDS, oracle.ACTIVATIONS, OPTIMIZERS))
)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_whole_fit_agrees_with_the_oracle(kind, activation, optimizer, shape):
    rows, inputs, hidden, outputs, batch = shape
    random = np.random.default_rng(5)
    X, weights = random.normal(size=(rows, inputs)), random.uniform(0.5, 2, rows)
    y, targets = make_target(kind, rows, outputs, random)
    settings = {"hidden": hidden, "activation": activation, "init": "glorot_uniform", "preprocess": None}
    settings |= {"optimizer": OPTIMIZERS[optimizer], "epochs": 3, "batch_size": batch, "dropout": 0.25, "keep": "last"}
    network, training, _ = start(kind, X, y, weights, **settings)
    expected, history = run_oracle(training, network, kind, X, targets, weights)

    network.fit(X, y, weights, validation_data=(X[:3], y[:3]))
    found = [array for pair in zip(network.weights_, network.biases_, strict=True) for array in pair]
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=5e-5)
    np.testing.assert_allclose(network.history_["loss"], history, rtol=2e-5)
    logits = oracle.forward(expected, activation, X)[1][-1]
    np.testing.assert_allclose(network.model_.outputs(network.model_.schema.features(X)), logits, atol=2e-4)
    watched = oracle.row_losses(kind, logits[:3], targets[:3])[0].mean()
    assert network.history_["val_loss"][-1] == pytest.approx(watched, rel=2e-4)


@pytest.mark.parametrize("hidden", [(), (17,), (65, 3)])
def test_look_ups_and_the_input_scale_equal_dense_ramps(hidden):
    """The engine never builds the ramps or one-hot columns. The oracle does, and scales them as a layer."""
    random, rows = np.random.default_rng(2), 90
    x = np.where(random.random(rows) < 0.1, np.nan, random.lognormal(size=rows))
    X = pl.DataFrame({"x": x, "z": random.normal(size=rows), "c": random.choice(list("abc"), rows)})
    y, targets = make_target("sparse", rows, 3, random)
    settings = {"hidden": hidden, "activation": "tanh", "init": "glorot_uniform", "dropout": 0, "batch_size": None}
    network, training, (train, _) = start("sparse", X, y, optimizer=fw.SGD(0.01, 0.5), epochs=4, **settings)

    encoder, design = training.encoder, training.encoder.transform(train.dataset.features)
    sparse = csr_array((design.values, design.indices, design.starts), (rows, encoder.sparse_width)).toarray()
    ramps = []
    for values, knots in zip((x, X["z"].to_numpy()), np.split(encoder.knots, encoder.knot_counts[:1]), strict=True):
        ramp = np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
        ramps += [np.zeros((rows, 1)), np.nan_to_num(ramp - np.nanmean(ramp, axis=0))]
    features = np.hstack([design.dense, *ramps, sparse[:, len(encoder.knots) :]])
    gain, parameters = training._fit.inputs.gain, parameters_of(training)
    scales = training._state.parameters[training._layout.size :][: features.shape[1]].astype(float)
    stepper = oracle.Stepper(network.optimizer, 4)
    for _ in range(4):
        scaled = [parameters[0] * gain * scales[:, None], *parameters[1:]]
        _, (first, *rest) = oracle.loss_and_gradient(scaled, "tanh", "sparse", features, targets, np.ones(rows))
        slopes = [first * gain * scales[:, None], *rest, gain * (first * parameters[0]).sum(axis=1)]
        stepper.step([*parameters, scales], slopes)
    logits = oracle.forward(parameters, "tanh", features * gain * scales)[1][-1]
    np.testing.assert_allclose(network.fit(X, y).decision_function(X), logits, atol=1e-4)


@pytest.mark.parametrize("batch_size", [7, 80])
def test_plain_numbers_beside_a_category_equal_one_hot_columns(batch_size):
    """With a small batch, the numbers' weights step at once and the category's wait for their gradient."""
    random = np.random.default_rng(8)
    x, levels, y = random.normal(size=(90, 2)), np.arange(90) % 3, random.integers(3, size=90)
    frame = pl.DataFrame({"x": x[:, 0], "z": x[:, 1], "c": np.array(list("abc"))[levels]})
    one_hot = np.hstack([x, np.eye(3)[levels]])
    network = fw.MLPClassifier((20, 9), init="he_normal", batch_size=batch_size, epochs=4, preprocess=None)
    expected = network.fit(one_hot, y).decision_function(one_hot)
    np.testing.assert_allclose(network.fit(frame, y).decision_function(frame), expected, atol=1e-5)


def test_a_fit_cut_into_pieces_and_pickled_between_them_has_the_same_bits(monkeypatch):
    random = np.random.default_rng(3)
    X, y = random.normal(size=(1200, 4)), random.integers(3, size=1200)
    monkeypatch.setattr(workload, "_WORK_A_CALL", 1)
    network, training, samples = start("sparse", X, y, hidden=(20, 20), epochs=3, batch_size=600, patience=9)
    expected = network.fit(X, y).weights_
    pieces = 0
    while next(training.advance(3), None) is not None:
        training, pieces = pickle.loads(pickle.dumps(training)), pieces + 1
        training.attach(*samples)
    assert pieces > 12
    for ours, theirs in zip(training.member().predictor.weights, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("preprocess", ["auto", None])
@pytest.mark.parametrize("batch_size", [100, 256, None])
def test_threads_change_no_bit_and_windows_only_rounding(monkeypatch, preprocess, batch_size):
    random = np.random.default_rng(4)
    X, y = random.normal(size=(1500, 9)), random.integers(3, size=1500)
    monkeypatch.setattr(workload, "_MOST_SHARDS", 3)
    monkeypatch.setattr(workload, "_WORK_A_MEETING", 1)
    monkeypatch.setattr(workload, "_WORK_A_THREAD", 0)
    network = fw.MLPClassifier((70, 40), epochs=6, batch_size=batch_size, preprocess=preprocess, keep="last")

    def fitted(n_jobs):
        network.set_params(n_jobs=n_jobs).fit(X[:1000], y[:1000], validation_data=(X[1000:], y[1000:]))
        return network.predict_proba(X), network.history_["val_loss"]

    alone = fitted(1)
    np.testing.assert_equal([fitted(2), fitted(5)], [alone, alone])
    with monkeypatch.context() as patch:
        patch.setattr(workload, "_MOST_REPLICATED", 0)
        np.testing.assert_equal(fitted(3), alone)
    monkeypatch.setattr(feed, "_WHOLE_BYTES", 0)
    monkeypatch.setattr(feed, "_WINDOW_BYTES", 300 * 36 if preprocess is None else 300 * 180)
    windowed = fitted(1)
    np.testing.assert_equal(fitted(3), windowed)
    np.testing.assert_allclose(windowed[0], alone[0], atol=1e-5 if batch_size is None else 0)
    np.testing.assert_allclose(windowed[1], alone[1], rtol=1e-5)


@pytest.mark.parametrize("preprocess", ["auto", None])
@pytest.mark.parametrize("keep", ["best", "last"])
@pytest.mark.parametrize("patience", [None, 2])
@pytest.mark.parametrize("work_a_call", [1e6, 1e12])
def test_validating_on_a_second_core_changes_no_bit(monkeypatch, preprocess, keep, patience, work_a_call):
    """That core is an epoch behind, so a fit that runs out of patience has an epoch to take back."""
    random = np.random.default_rng(6)
    X, y = random.normal(size=(300, 3)), random.integers(3, size=300)
    monkeypatch.setattr(workload, "_WORK_A_THREAD", 0)
    monkeypatch.setattr(workload, "_WORK_A_CALL", work_a_call)
    assert start("sparse", X, y, hidden=(20,), patience=2, validation_size=0.3)[1]._fit.replicas.shape[0] == 1
    network = fw.MLPClassifier((20,), optimizer=fw.Adam(0.02), epochs=40, preprocess=preprocess, keep=keep)

    def fitted(n_jobs):
        network.set_params(n_jobs=n_jobs, patience=patience).fit(X[:200], y[:200], validation_data=(X[200:], y[200:]))
        return network.weights_, network.biases_, network.history_, network.kept_epoch_

    alone = fitted(1)
    np.testing.assert_equal(fitted(2), alone)
    best = np.argmin(network.history_["val_loss"]) + 1
    assert len(network.history_["loss"]) == (best + patience if patience else 40) > best


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_validation_loss_that_overflows_names_its_own_epoch(monkeypatch, n_jobs):
    monkeypatch.setattr(workload, "_WORK_A_THREAD", 0)
    X = np.random.default_rng(7).normal(size=(80, 2))
    network = fw.MLPRegressor((8,), init="he_uniform", epochs=5, preprocess=None, n_jobs=n_jobs)
    with pytest.raises(fw.FitError, match="in epoch 1 "):
        network.fit(X, X[:, 0], validation_data=(X * 1e30, X[:, 0]))


def test_dropout_has_its_rate_and_units_fall_independently():
    _, training, _ = start("squared", np.zeros((4, 1)), np.arange(4.0), hidden=(64,))
    (mask,) = oracle.dropout_masks(0.2, training._salts, (64,), range(20_000))
    assert abs((mask == 0).mean(axis=0) - 0.2).max() < 0.012
    correlations = np.corrcoef(mask.T)[np.triu_indices(64, 1)]
    assert abs(correlations).mean() < 0.007
    assert abs(correlations).max() < 0.1
