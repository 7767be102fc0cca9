"""scikit-learn's MLP does less work: it has no dropout, gets ReLU for SiLU and scores the validation rows only once."""

import warnings
from functools import partial

from sklearn.metrics import log_loss, mean_squared_error
from sklearn.neural_network import MLPClassifier, MLPRegressor
from threadpoolctl import threadpool_limits

from benchmarks.network_cases import MOMENTUM
from benchmarks.peers import targets_of


def variants(case, data):
    X, X_validation, y, y_validation = data
    network = (MLPRegressor if case.is_regression else MLPClassifier)(
        hidden_layer_sizes=case.hidden,
        activation="tanh" if case.activation == "tanh" else "relu",
        solver="adam" if case.optimizer == "adam" else "sgd",
        learning_rate_init=case.rate,
        momentum=MOMENTUM,
        nesterovs_momentum=case.optimizer == "nesterov",
        batch_size=case.batch,
        alpha=0,
        random_state=0,
    )

    def train(threads, epochs):
        with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
            network.set_params(max_iter=epochs, n_iter_no_change=epochs).fit(X, targets_of(y))
        if case.is_regression:
            return mean_squared_error(y_validation, network.predict(X_validation))
        return log_loss(targets_of(y_validation), network.predict_proba(X_validation))

    return {"one thread": partial(train, 1), "all threads": partial(train, None)}
