"""The networks that are timed: five named ones, and others drawn at random. All are validated after every epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from sklearn.datasets import make_blobs, make_circles, make_classification, make_friedman1
from sklearn.model_selection import train_test_split

import foldwise as fw

MOMENTUM = 0.9


@dataclass(frozen=True)
class Case:
    make: Callable
    validation_share: float
    hidden: tuple[int, ...]
    epochs: int
    batch: int
    one_hot: bool = False
    is_regression: bool = False
    activation: str = "relu"
    dropout: float = 0.2
    optimizer: str = "momentum"
    """Or "nesterov", or "adam"."""
    rate: float = 0.01

    def data(self):
        X, y = self.make()
        y = np.eye(y.max() + 1, dtype=np.float32)[y] if self.one_hot else y
        return train_test_split(X.astype(np.float32), y, test_size=self.validation_share, random_state=0)

    def network(self):
        descent = fw.SGD(self.rate, MOMENTUM, nesterov=self.optimizer == "nesterov")
        return (fw.MLPRegressor if self.is_regression else fw.MLPClassifier)(
            hidden=self.hidden,
            activation=self.activation,
            init="he_uniform",
            dropout=self.dropout,
            optimizer=fw.Adam(self.rate) if self.optimizer == "adam" else descent,
            epochs=self.epochs,
            batch_size=self.batch,
            preprocess=None,
            keep="last",
        )


def _classes(rows, columns, informative, classes):
    shape = {"n_informative": informative, "n_classes": classes}
    return partial(make_classification, rows, columns, **shape, random_state=0)


def _blobs(rows, centres, spread):
    return partial(make_blobs, rows, centers=centres, cluster_std=spread, random_state=2)


def _quantity(rows, columns):
    X, y = make_friedman1(rows, columns, noise=1, random_state=0)
    return (X - X.mean()) / X.std(), ((y - y.mean()) / y.std()).astype(np.float32)


CASES = {
    "circles": Case(partial(make_circles, 5000, noise=0.1, random_state=1), 0.4, (60,), 2000, 256),
    "blobs3": Case(_blobs(1000, 3, 2), 0.5, (60,), 1000, 128, True),
    "blobs20": Case(_blobs(10000, 20, 0.1), 0.5, (60,), 1000, 128),
    "small": Case(_classes(5000, 20, 10, 5), 0.2, (64, 64), 100, 128),
    "mid": Case(_classes(25000, 54, 20, 7), 0.2, (256, 256), 10, 256),
}

BATCHES = (1, 8, 32, 64, 128, 512)
# Each drawn fit makes about this many multiply-adds going forward, or takes this many steps if that is sooner.
_WORK, _STEPS = 3e9, 20_000


def drawn_cases(seed, count):
    """By description. The batch sizes take turns, so that each is there; all else is drawn."""
    random = np.random.default_rng(seed)
    return dict(_drawn_case(random, BATCHES[number % len(BATCHES)]) for number in range(count))


def _drawn_case(random, batch):
    def between(low, high):
        return round(np.exp(random.uniform(np.log(low), np.log(high))))

    rows, columns = between(1000, 20_000), between(8, 100)
    hidden = tuple(between(8, 256) for _ in range(random.integers(1, 4)))
    classes = random.choice([0, 2, between(3, 20)])
    activation, optimizer = random.choice(["relu", "tanh", "silu"]), random.choice(["momentum", "nesterov", "adam"])
    dropout = random.choice([0, 0.2])
    work = rows * sum(inputs * units for inputs, units in pairwise([columns, *hidden, max(1, classes)]))
    case = Case(
        _classes(rows, columns, max(6, columns // 2), classes) if classes else partial(_quantity, rows, columns),
        validation_share=0.2,
        hidden=hidden,
        epochs=int(np.clip(min(_WORK / work, _STEPS * batch / rows), 2, 200)),
        batch=batch,
        is_regression=not classes,
        activation=str(activation),
        dropout=float(dropout),
        optimizer=str(optimizer),
        rate=(0.001 if optimizer == "adam" else 0.01) * min(1, (batch / 64) ** 0.5) / (4 if batch == 1 else 1),
    )
    sizes = "-".join(map(str, [columns, *hidden, classes if classes > 2 else 1]))
    target = "classes" if classes else "regression"
    return f"{sizes} {activation}{', dropout' * bool(dropout)}, {optimizer}, batch {batch}, {target}", case
