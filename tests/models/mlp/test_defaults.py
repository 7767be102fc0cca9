"""Setting one parameter of the default optimiser leaves the others at their defaults for the table."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import foldwise as fw

# Four times the 4,000 rows that the defaults are stated for, so weight decay is halved.
X = np.random.default_rng(0).normal(size=(16_000, 2))
Y = X[:, 0] * X[:, 1]
DOCUMENTED_DEFAULTS = {
    "learning_rate": 0.005,
    "beta1": 0.9,
    "beta2": 0.97,
    "weight_decay": 2.0 / 2,
    "schedule": "cosine",
    "warmup": 0.1,
}


def small_network(optimizer=None):
    return fw.MLPRegressor(4, epochs=1, optimizer=optimizer)


def assert_same_weights(actual, expected):
    np.testing.assert_equal(actual.weights_, expected.weights_)


def test_the_default_optimizer_is_as_documented():
    assert_same_weights(small_network().fit(X, Y), small_network(fw.Adam(**DOCUMENTED_DEFAULTS)).fit(X, Y))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("learning_rate", 0.02),
        ("beta1", 0.5),
        ("beta2", 0.9),
        ("weight_decay", 2.0),
        ("schedule", "constant"),
        ("warmup", 0.0),
    ],
)
def test_setting_one_parameter_changes_only_that_one(name, value):
    network = clone(small_network().set_params(**{f"optimizer__{name}": value}))
    assert network.get_params()[f"optimizer__{name}"] == value
    expected = small_network(fw.Adam(**DOCUMENTED_DEFAULTS | {name: value}))
    assert_same_weights(network.fit(X, Y), expected.fit(X, Y))


def test_each_fit_resolves_the_defaults_for_its_own_table():
    network = small_network().set_params(optimizer__learning_rate=0.005)
    for rows in (500, len(X)):
        assert_same_weights(network.fit(X[:rows], Y[:rows]), small_network().fit(X[:rows], Y[:rows]))


def test_a_search_over_a_pipeline_keeps_the_defaults():
    grid = {"mlpregressor__optimizer__learning_rate": [0.005]}
    search = fw.Search(make_pipeline(small_network()), grid, cv=2, n_jobs=1).fit(X, Y)
    assert_same_weights(search.best_estimator_[-1], small_network().fit(X, Y))


def test_a_saved_network_keeps_following_the_defaults(tmp_path):
    network = small_network().set_params(optimizer__learning_rate=0.005).fit(X[:500], Y[:500])
    fw.save(network, tmp_path / "network")
    assert_same_weights(fw.load(tmp_path / "network").fit(X, Y), small_network().fit(X, Y))


def test_partial_fit_keeps_its_own_defaults_when_the_learning_rate_is_set():
    network = small_network().set_params(optimizer__learning_rate=0.02)
    expected = small_network(fw.Adam(0.02, 0.9, 0.97, weight_decay=0.5 / 2))
    assert_same_weights(network.partial_fit(X, Y), expected.partial_fit(X, Y))


def test_partial_fit_keeps_lowering_the_learning_rate_when_another_parameter_is_set():
    network = small_network().set_params(batch_size=32, optimizer__beta1=0.9)
    expected = small_network().set_params(batch_size=32)
    for _ in range(2):  # The first call takes 500 steps, and the default rate falls after 200.
        assert_same_weights(network.partial_fit(X, Y), expected.partial_fit(X, Y))


def test_an_explicit_optimizer_is_not_scaled_to_the_table():
    network = small_network(fw.Adam(weight_decay=2.0)).set_params(optimizer__learning_rate=0.02)
    assert_same_weights(network.fit(X, Y), small_network(fw.Adam(0.02, weight_decay=2.0)).fit(X, Y))
