"""A plain float64 NumPy network, written from the textbook formulas, for the engine to agree with."""

import numpy as np
from scipy.special import expit, log_softmax

ACTIVATIONS = {
    "relu": (lambda z: np.maximum(z, 0), lambda z: 1.0 * (z > 0)),
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "silu": (lambda z: z * expit(z), lambda z: expit(z) * (1 + z * (1 - expit(z)))),
}


def row_losses(kind, logits, targets):
    """Each row's loss, and its gradient in the logits. Class targets come as rows of probabilities."""
    if kind == "squared":
        return ((logits - targets) ** 2).mean(axis=1), 2 * (logits - targets) / logits.shape[1]
    if kind in ("binary", "multilabel"):
        losses = np.logaddexp(0, logits) - targets * logits
        return losses.mean(axis=1), (expit(logits) - targets) / logits.shape[1]
    return -(targets * log_softmax(logits, axis=1)).sum(axis=1), np.exp(log_softmax(logits, axis=1)) - targets


def forward(parameters, activation, X, masks=None):
    """`parameters` alternates weights and biases. Returns each layer's input, and what it summed."""
    inputs, sums = [X], []
    for layer, (weights, biases) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
        sums.append(inputs[-1] @ weights + biases)
        if 2 * layer + 2 < len(parameters):
            inputs.append(ACTIVATIONS[activation][0](sums[-1]) * (masks[layer] if masks else 1))
    return inputs, sums


def loss_and_gradient(parameters, activation, kind, X, targets, weights, masks=None):
    inputs, sums = forward(parameters, activation, X, masks)
    losses, error = row_losses(kind, sums[-1], targets)
    error, gradient = error * weights[:, None] / len(X), []
    for layer in reversed(range(len(sums))):
        gradient = [inputs[layer].T @ error, error.sum(axis=0), *gradient]
        if layer:
            slope = ACTIVATIONS[activation][1](sums[layer - 1]) * (masks[layer - 1] if masks else 1)
            error = error @ parameters[2 * layer].T * slope
    return weights @ losses / len(X), gradient


class Stepper:
    """Keras's update rules."""

    def __init__(self, optimizer, steps):
        self.optimizer, self.steps, self.done, self.first, self.second = optimizer, steps, 0, {}, {}

    def rate(self):
        settings, warmup = self.optimizer, int(self.optimizer.warmup * self.steps)
        if self.done < warmup:
            return settings.learning_rate * (self.done + 1) / warmup
        fall = (1 + np.cos(np.pi * (self.done - warmup) / (self.steps - warmup))) / 2
        return settings.learning_rate * (fall if settings.schedule == "cosine" else 1)

    def step(self, parameters, gradient):
        settings, rate = self.optimizer, self.rate()
        self.done += 1
        for key, (values, slope) in enumerate(zip(parameters, gradient, strict=True)):
            values -= rate * settings.weight_decay * values
            if hasattr(settings, "beta1"):
                self.first[key] = settings.beta1 * self.first.get(key, 0) + (1 - settings.beta1) * slope
                self.second[key] = settings.beta2 * self.second.get(key, 0) + (1 - settings.beta2) * slope**2
                corrected = rate * np.sqrt(1 - settings.beta2**self.done) / (1 - settings.beta1**self.done)
                values -= corrected * self.first[key] / (np.sqrt(self.second[key]) + 1e-7)
            else:
                self.first[key] = velocity = settings.momentum * self.first.get(key, 0) - rate * slope
                values += settings.momentum * velocity - rate * slope if settings.nesterov else velocity


def splitmix(counter):
    state = counter * 0x9E3779B97F4A7C15 % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    return (state ^ state >> 27) * 0x94D049BB133111EB % 2**64 >> 32


def shuffle(order, counter):
    for last in range(len(order) - 1, 0, -1):
        pick = splitmix(2**62 + counter + last) * (last + 1) >> 32
        order[[last, pick]] = order[[pick, last]]


def dropout_masks(rate, salts, hidden, counters):
    keys = np.array([splitmix(counter) for counter in counters], np.uint32).view(np.int32)
    kept = np.outer(keys, salts) >= int(rate * 2**32) - 2**31
    return np.split(kept / (1 - rate), np.cumsum(hidden)[:-1], axis=1)
