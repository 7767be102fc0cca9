"""scikit-learn's MLP has no dropout and scores the validation rows only once, so it does less work."""

import warnings
from functools import partial

from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from benchmarks.network_cases import MOMENTUM, RATE
from benchmarks.peers import labels_of


def variants(case, data):
    X, X_validation, y, y_validation = data

    def train(threads, epochs):
        descent = {"solver": "sgd", "learning_rate_init": RATE, "momentum": MOMENTUM, "nesterovs_momentum": False}
        length = {"batch_size": case.batch, "max_iter": epochs, "n_iter_no_change": epochs}
        with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
            network = MLPClassifier(case.hidden, alpha=0, random_state=0, **descent, **length).fit(X, labels_of(y))
        return log_loss(labels_of(y_validation), network.predict_proba(X_validation))

    return {"one thread": partial(train, 1), "all threads": partial(train, None)}
