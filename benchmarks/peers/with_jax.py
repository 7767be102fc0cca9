"""JAX with the whole fit, validation included, under one `jit` and `scan`."""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp

from benchmarks.network_cases import DROPOUT, MOMENTUM, RATE
from benchmarks.peers import labels_of, layer_sizes


def initial(key, sizes):
    draws = [jax.nn.initializers.he_uniform()] * (len(sizes) - 2) + [jax.nn.initializers.glorot_uniform()]
    layers = zip(draws, jax.random.split(key, len(draws)), pairwise(sizes), strict=True)
    return [(draw(layer_key, shape), jnp.zeros(shape[1])) for draw, layer_key, shape in layers]


def loss_and_accuracy(layers, X, y, key=None):
    for number, (weights, biases) in enumerate(layers[:-1]):
        X = jax.nn.relu(X @ weights + biases)
        if key is not None:
            X = jnp.where(
                jax.random.bernoulli(jax.random.fold_in(key, number), 1 - DROPOUT, X.shape), X / (1 - DROPOUT), 0
            )
    logits = X @ layers[-1][0] + layers[-1][1]
    if logits.shape[1] == 1:
        return (jax.nn.softplus(logits[:, 0]) - y * logits[:, 0]).mean(), ((logits[:, 0] > 0) == y).mean()
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[:, None], axis=1).mean(), (logits.argmax(1) == y).mean()


@partial(jax.jit, static_argnames=("sizes", "batch", "epochs"))
def fit(key, X, X_validation, y, y_validation, sizes, batch, epochs):
    whole = len(X) // batch

    def step(state, rows_and_key):
        (layers, velocity), (rows, key) = state, rows_and_key
        gradient, _ = jax.grad(loss_and_accuracy, has_aux=True)(layers, X[rows], y[rows], key)
        velocity = jax.tree.map(lambda v, g: MOMENTUM * v - RATE * g, velocity, gradient)
        return (jax.tree.map(jnp.add, layers, velocity), velocity), None

    def epoch(state, key):
        keys = jax.random.split(key, whole + 2)
        order = jax.random.permutation(keys[-1], len(X))
        state, _ = jax.lax.scan(step, state, (order[: whole * batch].reshape(whole, batch), keys[:whole]))
        if len(X) % batch:
            state, _ = step(state, (order[whole * batch :], keys[whole]))
        return state, loss_and_accuracy(state[0], X_validation, y_validation)

    layers = initial(key, sizes)
    return jax.lax.scan(epoch, (layers, jax.tree.map(jnp.zeros_like, layers)), jax.random.split(key, epochs))[1]


def variants(case, data):
    sizes = tuple(layer_sizes(case, data[0], data[2]))
    arrays = [jnp.asarray(array) for array in (*data[:2], *map(labels_of, data[2:]))]

    def train(generator, epochs):
        return float(fit(jax.random.key(0, impl=generator), *arrays, sizes, case.batch, epochs)[0][-1])

    return {generator: partial(train, generator) for generator in ("threefry2x32", "unsafe_rbg")}
