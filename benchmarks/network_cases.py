"""The networks that are timed: ReLU layers with dropout, SGD with momentum, and validation after every epoch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.datasets import make_blobs, make_circles, make_classification
from sklearn.model_selection import train_test_split

import foldwise as fw

RATE, MOMENTUM, DROPOUT = 0.01, 0.9, 0.2


@dataclass(frozen=True)
class Case:
    make: Callable
    validation_share: float
    hidden: tuple[int, ...]
    epochs: int
    batch: int
    one_hot: bool = False

    def data(self):
        X, y = self.make()
        y = np.eye(y.max() + 1, dtype=np.float32)[y] if self.one_hot else y
        return train_test_split(X.astype(np.float32), y, test_size=self.validation_share, random_state=0)

    def network(self):
        return fw.MLPClassifier(
            hidden=self.hidden,
            init="he_uniform",
            dropout=DROPOUT,
            optimizer=fw.SGD(RATE, momentum=MOMENTUM),
            epochs=self.epochs,
            batch_size=self.batch,
            preprocess=None,
            keep="last",
        )


def _classes(rows, columns, informative, classes):
    return lambda: make_classification(rows, columns, n_informative=informative, n_classes=classes, random_state=0)


CASES = {
    "circles": Case(lambda: make_circles(5000, noise=0.1, random_state=1), 0.4, (60,), 2000, 256),
    "blobs3": Case(lambda: make_blobs(1000, centers=3, cluster_std=2, random_state=2), 0.5, (60,), 1000, 128, True),
    "blobs20": Case(lambda: make_blobs(10000, centers=20, cluster_std=0.1, random_state=2), 0.5, (60,), 1000, 128),
    "small": Case(_classes(5000, 20, 10, 5), 0.2, (64, 64), 100, 128),
    "mid": Case(_classes(25000, 54, 20, 7), 0.2, (256, 256), 10, 256),
}
