"""JAX with the whole fit, validation included, under one `jit` and `scan`."""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp

from benchmarks.network_cases import MOMENTUM
from benchmarks.peers import layer_sizes, targets_of


def initial(key, sizes):
    draws = [jax.nn.initializers.he_uniform()] * (len(sizes) - 2) + [jax.nn.initializers.glorot_uniform()]
    layers = zip(draws, jax.random.split(key, len(draws)), pairwise(sizes), strict=True)
    return [(draw(layer_key, shape), jnp.zeros(shape[1])) for draw, layer_key, shape in layers]


def loss_and_accuracy(layers, case, X, y, key=None):
    for number, (weights, biases) in enumerate(layers[:-1]):
        X = getattr(jax.nn, case.activation)(X @ weights + biases)
        if key is not None and case.dropout:
            kept = jax.random.bernoulli(jax.random.fold_in(key, number), 1 - case.dropout, X.shape)
            X = jnp.where(kept, X / (1 - case.dropout), 0)
    logits = X @ layers[-1][0] + layers[-1][1]
    if case.is_regression:
        return jnp.square(logits[:, 0] - y).mean(), 0.0
    if logits.shape[1] == 1:
        return (jax.nn.softplus(logits[:, 0]) - y * logits[:, 0]).mean(), ((logits[:, 0] > 0) == y).mean()
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[:, None], axis=1).mean(), (logits.argmax(1) == y).mean()


def stepped(case, state, gradient):
    layers, means, squares, count = state
    if case.optimizer == "adam":
        count += 1
        rate = case.rate * jnp.sqrt(1 - 0.999**count) / (1 - MOMENTUM**count)
        means = jax.tree.map(lambda m, g: m + (1 - MOMENTUM) * (g - m), means, gradient)
        squares = jax.tree.map(lambda s, g: s + 0.001 * (g * g - s), squares, gradient)
        changes = jax.tree.map(lambda m, s: -rate * m / (jnp.sqrt(s) + 1e-7), means, squares)
    else:
        pushed = partial(jax.tree.map, lambda v, g: MOMENTUM * v - case.rate * g)
        means = pushed(means, gradient)
        changes = pushed(means, gradient) if case.optimizer == "nesterov" else means
    return jax.tree.map(jnp.add, layers, changes), means, squares, count


@partial(jax.jit, static_argnames=("case", "sizes"))
def fit(key, X, X_validation, y, y_validation, epochs, case, sizes):
    batch, whole = case.batch, len(X) // case.batch

    def step(state, rows_and_key):
        rows, key = rows_and_key
        gradient, _ = jax.grad(loss_and_accuracy, has_aux=True)(state[0], case, X[rows], y[rows], key)
        return stepped(case, state, gradient), None

    def epoch(number, state_and_history):
        (state, history), keys = state_and_history, jax.random.split(jax.random.fold_in(key, number), whole + 2)
        order = jax.random.permutation(keys[-1], len(X))
        state, _ = jax.lax.scan(step, state, (order[: whole * batch].reshape(whole, batch), keys[:whole]))
        if len(X) % batch:
            state, _ = step(state, (order[whole * batch :], keys[whole]))
        return state, history.at[number].set(jnp.array(loss_and_accuracy(state[0], case, X_validation, y_validation)))

    layers = initial(key, sizes)
    zeros = jax.tree.map(jnp.zeros_like, layers)
    state = layers, zeros, zeros if case.optimizer == "adam" else None, 0.0
    return jax.lax.fori_loop(0, epochs, epoch, (state, jnp.zeros((case.epochs, 2))))[1][epochs - 1, 0]


def variants(case, data):
    sizes = tuple(layer_sizes(case, data[0], data[2]))
    arrays = [jnp.asarray(array) for array in (*data[:2], *map(targets_of, data[2:]))]

    def train(generator, epochs):
        return float(fit(jax.random.key(0, impl=generator), *arrays, epochs, case, sizes))

    return {generator: partial(train, generator) for generator in ("threefry2x32", "unsafe_rbg")}
