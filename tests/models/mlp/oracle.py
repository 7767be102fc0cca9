"""A plain float64 NumPy network, written from the textbook formulas, for the compiled engine to agree with."""

import numpy as np
from scipy.special import expit, log_softmax

# Each activation function and its derivative.
ACTIVATIONS = {
    "relu": (lambda z: np.maximum(z, 0), lambda z: 1.0 * (z > 0)),
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "silu": (lambda z: z * expit(z), lambda z: expit(z) * (1 + z * (1 - expit(z)))),
}


def row_losses(kind, logits, targets):
    """Each row's loss, and its gradient in the logits. Class targets come as rows of probabilities."""
    n_outputs = logits.shape[1]
    if kind == "squared":
        errors = logits - targets
        return (errors**2).mean(axis=1), 2 * errors / n_outputs
    if kind in ("binary", "multilabel"):
        losses = np.logaddexp(0, logits) - targets * logits
        return losses.mean(axis=1), (expit(logits) - targets) / n_outputs
    log_probabilities = log_softmax(logits, axis=1)
    return -(targets * log_probabilities).sum(axis=1), np.exp(log_probabilities) - targets


def forward(parameters, activation, X, masks=None):
    """Each layer's inputs and pre-activations. `parameters` alternates weights and biases."""
    activate, _ = ACTIVATIONS[activation]
    n_hidden = len(parameters) // 2 - 1
    inputs = [X]
    pre_activations = []
    for layer, (weights, biases) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
        pre_activations.append(inputs[-1] @ weights + biases)
        if layer < n_hidden:
            inputs.append(activate(pre_activations[-1]) * (masks[layer] if masks else 1))
    return inputs, pre_activations


def predict_logits(parameters, activation, X):
    _, pre_activations = forward(parameters, activation, X)
    return pre_activations[-1]


def loss_and_gradient(parameters, activation, kind, X, targets, weights, masks=None):
    _, derivative = ACTIVATIONS[activation]
    inputs, pre_activations = forward(parameters, activation, X, masks)
    losses, deltas = row_losses(kind, pre_activations[-1], targets)
    deltas = deltas * weights[:, None] / len(X)
    gradient = []
    for layer in reversed(range(len(pre_activations))):
        gradient = [inputs[layer].T @ deltas, deltas.sum(axis=0), *gradient]
        if layer:
            mask = masks[layer - 1] if masks else 1
            deltas = deltas @ parameters[2 * layer].T * derivative(pre_activations[layer - 1]) * mask
    return weights @ losses / len(X), gradient


class ReferenceOptimizer:
    """Keras's update rules, with the hyperparameters of a foldwise `SGD` or `Adam`."""

    def __init__(self, config, total_steps):
        self.config = config
        self.total_steps = total_steps
        self.steps_done = 0
        self.first_moments = {}
        self.second_moments = {}

    def learning_rate(self):
        config = self.config
        warmup_steps = int(config.warmup * self.total_steps)
        if self.steps_done < warmup_steps:
            return config.learning_rate * (self.steps_done + 1) / warmup_steps
        if config.schedule == "constant":
            return config.learning_rate
        progress = (self.steps_done - warmup_steps) / (self.total_steps - warmup_steps)
        return config.learning_rate * (1 + np.cos(np.pi * progress)) / 2

    def step(self, parameters, gradients):
        rate = self.learning_rate()
        self.steps_done += 1
        change = self._adam_change if hasattr(self.config, "beta1") else self._sgd_change
        for key, (values, gradient) in enumerate(zip(parameters, gradients, strict=True)):
            values -= rate * self.config.weight_decay * values
            values += change(key, gradient, rate)

    def _adam_change(self, key, gradient, rate):
        beta1 = self.config.beta1
        beta2 = self.config.beta2
        self.first_moments[key] = beta1 * self.first_moments.get(key, 0) + (1 - beta1) * gradient
        self.second_moments[key] = beta2 * self.second_moments.get(key, 0) + (1 - beta2) * gradient**2
        corrected_rate = rate * np.sqrt(1 - beta2**self.steps_done) / (1 - beta1**self.steps_done)
        return -corrected_rate * self.first_moments[key] / (np.sqrt(self.second_moments[key]) + 1e-7)

    def _sgd_change(self, key, gradient, rate):
        momentum = self.config.momentum
        velocity = momentum * self.first_moments.get(key, 0) - rate * gradient
        self.first_moments[key] = velocity
        return momentum * velocity - rate * gradient if self.config.nesterov else velocity


def splitmix(counter):
    state = counter * 0x9E3779B97F4A7C15 % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    return (state ^ state >> 27) * 0x94D049BB133111EB % 2**64 >> 32


def shuffle(order, counter):
    for last in range(len(order) - 1, 0, -1):
        other = splitmix(2**62 + counter + last) * (last + 1) >> 32
        order[[last, other]] = order[[other, last]]


def dropout_masks(rate, salts, hidden, counters):
    keys = np.array([splitmix(counter) for counter in counters], np.uint32).view(np.int32)
    is_kept = np.outer(keys, salts) >= int(rate * 2**32) - 2**31
    return np.split(is_kept / (1 - rate), np.cumsum(hidden)[:-1], axis=1)
