"""The compiled engine against finite differences and against whole runs of the NumPy oracle."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import foldwise as fw
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.piecewise_linear import PiecewiseLinearEmbedding
from foldwise.models.mlp import batch_loader, workload
from foldwise.models.mlp.defaults import resolve_config
from foldwise.models.mlp.trainer import MLPTrainer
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


def make_target(kind, rows, outputs, rng):
    """The target as a user gives it, and as the oracle takes it."""
    if kind == "binary":
        labels = rng.permutation(rows) % 2
        return labels, labels[:, None]
    if kind == "sparse":
        labels = rng.permutation(rows) % outputs
        return labels, np.eye(outputs)[labels]
    if kind == "soft":
        y = rng.dirichlet(np.ones(outputs), rows)
    elif kind == "multilabel":
        y = np.vstack([np.ones(outputs), rng.integers(2, size=(rows - 1, outputs))])
    else:
        y = rng.normal(size=(rows, outputs))
    return y, y


def make_network(kind, **params):
    return fw.MLPRegressor(**params) if kind == "squared" else fw.MLPClassifier(**params)


def make_trainer(network, X, y, weights=None):
    """The trainer that `network.fit` would use, before its first step."""
    dataset = Dataset.of(X, y, network.target_coding_for(y), sample_weight=weights)
    train, validation = network.split_validation(dataset, dataset.rows)
    return MLPTrainer(resolve_config(network, train), train, validation)


def interleave(weights, biases):
    """Float64 copies, in the oracle's order."""
    return [array.astype(float) for layer in zip(weights, biases, strict=True) for array in layer]


def parameters_of(trainer):
    flat = trainer._state.parameters
    return interleave(trainer._layout.weights(flat), trainer._layout.biases(flat))


def finite_differences(loss, values, step=1e-6):
    gradient = np.zeros(values.shape)
    for index in np.ndindex(values.shape):
        original = values[index]
        values[index] = original + step
        loss_above = loss()
        values[index] = original - step
        loss_below = loss()
        values[index] = original
        gradient[index] = (loss_above - loss_below) / (2 * step)
    return gradient


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("activation", oracle.ACTIVATIONS)
@pytest.mark.parametrize("shape", [(3, 1, (1,), 3), (17, 3, (17, 3), 3), (65, 3, (65,), 3), (65, 17, (), 17)], ids=str)
def test_gradient_agrees_with_finite_differences(kind, activation, shape):
    rows, inputs, hidden, outputs = shape
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, inputs))
    weights = rng.uniform(0.5, 2, rows)
    y, targets = make_target(kind, rows, outputs, rng)
    # One full-batch step at a learning rate of 1 subtracts the gradient itself.
    one_step = {"optimizer": fw.SGD(1.0), "epochs": 1, "batch_size": None}
    network = make_network(
        kind, hidden=hidden, activation=activation, init="glorot_normal", preprocess=None, **one_step
    )
    trainer = make_trainer(network, X, y, weights)
    for biases in trainer._layout.biases(trainer._state.parameters):
        biases[:] = rng.normal(size=len(biases)) / 4  # Away from 0, where ReLU has no derivative.
    before = parameters_of(trainer)
    list(trainer.train_until(1))

    def loss():
        losses, _ = oracle.row_losses(kind, oracle.predict_logits(before, activation, X), targets)
        return np.average(losses, weights=weights)

    for values, after in zip(before, parameters_of(trainer), strict=True):
        np.testing.assert_allclose(values - after, finite_differences(loss, values), rtol=1e-4, atol=2e-6)


def run_oracle(trainer, kind, X, targets, weights):
    """The final parameters and each epoch's loss, from the trainer's initial weights and random seeds."""
    config = trainer.config
    parameters = parameters_of(trainer)
    order = trainer._state.row_order.copy()
    batch_starts = range(0, len(X), config.batch_size)
    optimizer = oracle.ReferenceOptimizer(config.optimizer, config.epochs * len(batch_starts))
    history = []
    for epoch in range(config.epochs):
        epoch_counter = trainer._context.config.seed + epoch * len(X)
        loss_sum = 0
        for start in batch_starts:
            rows = order[start : start + config.batch_size]
            counters = range(epoch_counter + start, epoch_counter + start + len(rows))
            masks = oracle.dropout_masks(config.dropout, trainer._dropout_salts, config.hidden, counters)
            batch = (X[rows], targets[rows], weights[rows] / weights.mean())
            loss, gradient = oracle.loss_and_gradient(parameters, config.activation, kind, *batch, masks)
            optimizer.step(parameters, gradient)
            loss_sum += loss * len(rows)
        history.append(loss_sum / len(X))
        if config.batch_size < len(X):
            oracle.shuffle(order, epoch_counter)
    return parameters, history


@pytest.mark.parametrize(
    ("kind", "activation", "optimizer"), list(itertools.product(KINDS, oracle.ACTIVATIONS, OPTIMIZERS))
)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_whole_fit_agrees_with_the_oracle(kind, activation, optimizer, shape):
    rows, inputs, hidden, outputs, batch_size = shape
    rng = np.random.default_rng(5)
    X = rng.normal(size=(rows, inputs))
    weights = rng.uniform(0.5, 2, rows)
    y, targets = make_target(kind, rows, outputs, rng)
    network = make_network(
        kind,
        hidden=hidden,
        activation=activation,
        init="glorot_uniform",
        dropout=0.25,
        optimizer=OPTIMIZERS[optimizer],
        epochs=3,
        batch_size=batch_size,
        preprocess=None,
        keep="last",
    )
    expected, history = run_oracle(make_trainer(network, X, y, weights), kind, X, targets, weights)

    network.fit(X, y, weights, validation_data=(X[:3], y[:3]))
    for actual_values, expected_values in zip(interleave(network.weights_, network.biases_), expected, strict=True):
        np.testing.assert_allclose(actual_values, expected_values, atol=5e-5)
    np.testing.assert_allclose(network.history_["loss"], history, rtol=2e-5)
    logits = oracle.predict_logits(expected, activation, X)
    np.testing.assert_allclose(network.model_.outputs(network.model_.schema.features(X)), logits, atol=2e-4)
    validation_losses, _ = oracle.row_losses(kind, logits[:3], targets[:3])
    assert network.history_["val_loss"][-1] == pytest.approx(validation_losses.mean(), rel=2e-4)


def dense_piecewise_linear_features(trainer, numeric_columns):
    """The network's inputs written out in full: scaled numbers, each column's centred ramps, and one-hot columns."""
    encoder = trainer.encoder
    design = encoder.transform(trainer._train.dataset.features)
    rows = len(design.dense)
    sparse = csr_array((design.values, design.indices, design.starts), (rows, encoder.sparse_width)).toarray()
    embedding = encoder.find(PiecewiseLinearEmbedding)
    knots_by_column = np.split(embedding.knots, np.cumsum(embedding.knot_counts)[:-1])
    blocks = [design.dense]
    for values, knots in zip(numeric_columns, knots_by_column, strict=True):
        ramps = np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
        blocks.append(np.zeros((rows, 1)))  # The first knot's ramp is constant, so it is 0 once centred.
        blocks.append(np.nan_to_num(ramps - np.nanmean(ramps, axis=0)))
    blocks.append(sparse[:, len(embedding.knots) :])
    return np.hstack(blocks)


@pytest.mark.parametrize("hidden", [(), (17,), (65, 3)])
def test_the_lookup_table_equals_dense_ramps_with_learnt_scales(hidden):
    """The engine never builds the ramps or one-hot columns. The oracle does, and scales them as a layer."""
    rng = np.random.default_rng(2)
    rows = 90
    x = np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(size=rows))
    z = rng.normal(size=rows)
    X = pl.DataFrame({"x": x, "z": z, "c": rng.choice(list("abc"), rows)})
    y, targets = make_target("sparse", rows, 3, rng)
    sgd = fw.SGD(0.01, 0.5)
    network = fw.MLPClassifier(
        hidden, activation="tanh", init="glorot_uniform", dropout=0, optimizer=sgd, epochs=4, batch_size=None
    )
    trainer = make_trainer(network, X, y)

    features = dense_piecewise_linear_features(trainer, [x, z])
    gain = trainer._context.input_scale.gain
    parameters = parameters_of(trainer)
    scales = trainer._layout.input_scales(trainer._state.parameters).astype(float)
    optimizer = oracle.ReferenceOptimizer(sgd, network.epochs)
    for _ in range(network.epochs):
        effective = [parameters[0] * gain * scales[:, None], *parameters[1:]]
        _, gradient = oracle.loss_and_gradient(effective, "tanh", "sparse", features, targets, np.ones(rows))
        first_weights_gradient = gradient[0] * gain * scales[:, None]
        scales_gradient = gain * (gradient[0] * parameters[0]).sum(axis=1)
        optimizer.step([*parameters, scales], [first_weights_gradient, *gradient[1:], scales_gradient])
    logits = oracle.predict_logits(parameters, "tanh", features * gain * scales)
    np.testing.assert_allclose(network.fit(X, y).decision_function(X), logits, atol=1e-4)


@pytest.mark.parametrize("batch_size", [7, 80])
def test_a_categorical_column_equals_its_one_hot_columns(batch_size):
    """With a small batch, the dense weights' update is fused into the backward pass, and the sparse ones' is not."""
    rng = np.random.default_rng(8)
    x = rng.normal(size=(90, 2))
    y = rng.integers(3, size=90)
    levels = np.arange(90) % 3
    frame = pl.DataFrame({"x": x[:, 0], "z": x[:, 1], "c": np.array(list("abc"))[levels]})
    one_hot = np.hstack([x, np.eye(3)[levels]])
    network = fw.MLPClassifier((20, 9), init="he_normal", batch_size=batch_size, epochs=4, preprocess=None)
    expected = network.fit(one_hot, y).decision_function(one_hot)
    np.testing.assert_allclose(network.fit(frame, y).decision_function(frame), expected, atol=1e-5)


def random_classes(seed, rows, columns):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)), rng.integers(3, size=rows)


def test_the_length_of_kernel_calls_does_not_change_the_result(monkeypatch):
    X, y = random_classes(3, 1200, 4)
    network = fw.MLPClassifier((20, 20), epochs=3, batch_size=600, patience=9)
    monkeypatch.setattr(workload, "_COST_PER_CALL", 1)
    many_calls = make_trainer(network, X, y)
    one_call = make_trainer(network, X, y)
    assert len(list(many_calls.train_until(3))) > 12
    monkeypatch.setattr(workload, "_COST_PER_CALL", 1e12)
    assert len(list(one_call.train_until(3))) == 1
    np.testing.assert_equal(many_calls.to_member().predictor.weights, one_call.to_member().predictor.weights)


def test_taking_checkpoints_does_not_change_the_result():
    X, y = random_classes(3, 300, 4)
    network = fw.MLPClassifier((20,), epochs=4, patience=9)
    trainer = make_trainer(network, X, y)
    for epoch in range(1, 5):
        list(trainer.train_until(epoch))
        predictor = trainer.to_member().predictor
        assert len(predictor.history["loss"]) == epoch
    np.testing.assert_equal(predictor.weights, network.fit(X, y).weights_)


@pytest.mark.parametrize("preprocess", ["auto", None])
@pytest.mark.parametrize("batch_size", [100, 256, None])
def test_threads_are_bit_identical_and_windows_differ_only_by_rounding(monkeypatch, preprocess, batch_size):
    X, y = random_classes(4, 1500, 9)
    monkeypatch.setattr(workload, "_MAX_SHARDS", 3)
    monkeypatch.setattr(workload, "_BARRIER_COST", 1)
    monkeypatch.setattr(workload, "_MIN_COST_FOR_THREADS", 0)
    network = fw.MLPClassifier((70, 40), epochs=6, batch_size=batch_size, preprocess=preprocess, keep="last")

    def fit(n_jobs):
        network.set_params(n_jobs=n_jobs).fit(X[:1000], y[:1000], validation_data=(X[1000:], y[1000:]))
        return {"probabilities": network.predict_proba(X), "val_loss": network.history_["val_loss"]}

    serial = fit(1)
    np.testing.assert_equal(fit(2), serial)
    np.testing.assert_equal(fit(5), serial)
    with monkeypatch.context() as patch:
        patch.setattr(workload, "_MAX_REPLICATED_SIZE", 0)
        np.testing.assert_equal(fit(3), serial)

    monkeypatch.setattr(batch_loader, "_MAX_PRELOADED_BYTES", 0)
    monkeypatch.setattr(batch_loader, "_WINDOW_BYTES", 300 * 36 if preprocess is None else 300 * 180)
    windowed = fit(1)
    np.testing.assert_equal(fit(3), windowed)
    tolerance = 1e-5 if batch_size is None else 0
    np.testing.assert_allclose(windowed["probabilities"], serial["probabilities"], atol=tolerance)
    np.testing.assert_allclose(windowed["val_loss"], serial["val_loss"], rtol=1e-5)


@pytest.mark.parametrize("preprocess", ["auto", None])
@pytest.mark.parametrize("keep", ["best", "last"])
@pytest.mark.parametrize("patience", [None, 2])
@pytest.mark.parametrize("cost_per_call", [1e6, 1e12])
def test_asynchronous_validation_is_bit_identical(monkeypatch, preprocess, keep, patience, cost_per_call):
    """Validation runs an epoch behind, so a fit that stops early has an epoch to roll back."""
    X, y = random_classes(6, 300, 3)
    monkeypatch.setattr(workload, "_MIN_COST_FOR_THREADS", 0)
    monkeypatch.setattr(workload, "_COST_PER_CALL", cost_per_call)
    same_shape = make_trainer(fw.MLPClassifier((20,), patience=2, validation_size=0.3), X, y)
    assert same_shape._validates_async()
    assert len(same_shape._context.replicas) == 1
    network = fw.MLPClassifier((20,), optimizer=fw.Adam(0.02), epochs=40, preprocess=preprocess, keep=keep)

    def fit(n_jobs):
        network.set_params(n_jobs=n_jobs, patience=patience).fit(X[:200], y[:200], validation_data=(X[200:], y[200:]))
        return network.weights_, network.biases_, network.history_, network.kept_epoch_

    serial = fit(1)
    np.testing.assert_equal(fit(2), serial)
    best_epoch = np.argmin(network.history_["val_loss"]) + 1
    assert len(network.history_["loss"]) == (best_epoch + patience if patience else 40) > best_epoch


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_validation_loss_that_overflows_names_its_own_epoch(monkeypatch, n_jobs):
    monkeypatch.setattr(workload, "_MIN_COST_FOR_THREADS", 0)
    X = np.random.default_rng(7).normal(size=(80, 2))
    network = fw.MLPRegressor((8,), init="he_uniform", epochs=5, preprocess=None, n_jobs=n_jobs)
    with pytest.raises(fw.FitError, match="in epoch 1 "):
        network.fit(X, X[:, 0], validation_data=(X * 1e30, X[:, 0]))


def test_dropout_has_its_rate_and_drops_units_independently():
    trainer = make_trainer(fw.MLPRegressor((64,)), np.zeros((4, 1)), np.arange(4.0))
    (mask,) = oracle.dropout_masks(0.2, trainer._dropout_salts, (64,), range(20_000))
    assert abs((mask == 0).mean(axis=0) - 0.2).max() < 0.012
    correlations = np.corrcoef(mask.T)[np.triu_indices(64, 1)]
    assert abs(correlations).mean() < 0.007
    assert abs(correlations).max() < 0.1
