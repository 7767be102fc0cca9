"""Keras's `fit` on its JAX backend, compiled, with the validation rows in one batch."""

import os

os.environ.setdefault("KERAS_BACKEND", "jax")

import keras

from benchmarks.network_cases import MOMENTUM
from benchmarks.peers import layer_sizes


def variants(case, data):
    X, X_validation, y, y_validation = data
    inputs, *hidden, outputs = layer_sizes(case, X, y)
    layers = [keras.Input((inputs,))]
    for units in hidden:
        layers.append(keras.layers.Dense(units, case.activation, kernel_initializer="he_uniform"))
        layers += [keras.layers.Dropout(case.dropout)] if case.dropout else []
    if case.is_regression:
        last, loss, metrics = None, "mean_squared_error", []
    else:
        kind = "binary" if outputs == 1 else "categorical" if y.ndim == 2 else "sparse_categorical"
        last, loss, metrics = "sigmoid" if outputs == 1 else "softmax", f"{kind}_crossentropy", ["accuracy"]
    network = keras.Sequential([*layers, keras.layers.Dense(outputs, last)])
    descent = keras.optimizers.SGD(case.rate, MOMENTUM, nesterov=case.optimizer == "nesterov")
    optimizer = keras.optimizers.Adam(case.rate) if case.optimizer == "adam" else descent
    network.compile(optimizer, loss, metrics=metrics, jit_compile=True, steps_per_execution=64)
    start = network.get_weights()

    def train(epochs):
        network.set_weights(start)
        validation = {"validation_data": (X_validation, y_validation), "validation_batch_size": len(X_validation)}
        return network.fit(X, y, case.batch, epochs, verbose=0, **validation).history["val_loss"][-1]

    return {"jit": train}
