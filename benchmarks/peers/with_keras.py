"""Keras's `fit` on its JAX backend, compiled, with the validation rows in one batch."""

import os

os.environ.setdefault("KERAS_BACKEND", "jax")

import keras

from benchmarks.network_cases import DROPOUT, MOMENTUM, RATE
from benchmarks.peers import layer_sizes


def variants(case, data):
    X, X_validation, y, y_validation = data
    inputs, *hidden, outputs = layer_sizes(case, X, y)
    layers = [keras.Input((inputs,))]
    for units in hidden:
        layers += [keras.layers.Dense(units, "relu", kernel_initializer="he_uniform"), keras.layers.Dropout(DROPOUT)]
    network = keras.Sequential([*layers, keras.layers.Dense(outputs, "sigmoid" if outputs == 1 else "softmax")])
    loss = "binary" if outputs == 1 else "categorical" if y.ndim == 2 else "sparse_categorical"
    speed = {"jit_compile": True, "steps_per_execution": 64}
    network.compile(keras.optimizers.SGD(RATE, MOMENTUM), f"{loss}_crossentropy", metrics=["accuracy"], **speed)
    start = network.get_weights()

    def train(epochs):
        network.set_weights(start)
        validation = {"validation_data": (X_validation, y_validation), "validation_batch_size": len(X_validation)}
        return network.fit(X, y, case.batch, epochs, verbose=0, **validation).history["val_loss"][-1]

    return {"jit": train}
