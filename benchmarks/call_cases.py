"""Each public call beside its peers. A case takes a table, and returns our call and then the peers' calls."""

import os
import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import jax
import joblib
import numpy as np
import torch
from sklearn import model_selection, neural_network
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV, SGDRegressor
from sklearn.preprocessing import FunctionTransformer

import foldwise as fw
from benchmarks.call_formulas import loss, measure
from benchmarks.call_tables import FORMS, NUMERIC, Table

BATCH, ALPHAS, RESAMPLES = 256, [0.1, 10, 1000], 10
_FOLDER = TemporaryDirectory()


class Case(NamedTuple):
    peers: str
    calls: Callable
    forms: tuple[str, ...] = FORMS
    slow_forms: tuple[str, ...] = ()
    """Those in which the peers would take too long on a million rows."""
    rows: int | None = None
    """The only size, if there is just one."""


def _network(kind, table, hidden=None):
    """Ours and scikit-learn's, both in float32 on standardised inputs, for one epoch."""
    hidden, single = hidden or table.shape.hidden, FunctionTransformer(partial(np.asarray, dtype=np.float32))
    ours = getattr(fw, kind)(hidden, epochs=1, batch_size=BATCH, optimizer=fw.Adam(), preprocess="standard")
    return ours, table.pipeline(
        single, getattr(neural_network, kind)(hidden_layer_sizes=hidden, max_iter=1, batch_size=BATCH)
    )


def _softmax(table):
    peers = (LogisticRegression(solver=solver, tol=1e-6, max_iter=1000) for solver in ("lbfgs", "newton-cholesky"))
    return fw.SoftmaxClassifier(), *map(table.pipeline, peers)


MODELS = {
    "PolynomialRegressor": lambda table: (fw.PolynomialRegressor(alpha=1), table.pipeline(Ridge(solver="cholesky"))),
    "SoftmaxClassifier": _softmax,
    "MLPRegressor": partial(_network, "MLPRegressor"),
    "MLPClassifier": partial(_network, "MLPClassifier"),
}


def _target(name, table):
    return table.labels if name.endswith("Classifier") else table.values


def _fitted(name, table):
    few = Table(table.shape, 2000, table.form)
    return [model.fit(few.X, _target(name, few)) for model in MODELS[name](few)[:2]]


def fit(name, table):
    return [partial(model.fit, table.X, _target(name, table)) for model in MODELS[name](table)]


def predict(name, method, table):
    ours, peer = _fitted(name, table)
    calls = [partial(getattr(model, method), table.X) for model in (ours, peer)]
    return calls + (_in_frameworks(peer, method, table.X) if name.startswith("MLP") and not table.is_mixed else [])


def _in_frameworks(pipeline, method, X):
    """The same network in PyTorch and under JAX's `jit`, from the user's table to a NumPy array, with no checks."""
    scaler, network = pipeline[0], pipeline[-1]
    arrays = [np.float32(part) for part in (scaler.mean_, scaler.scale_, *network.coefs_, *network.intercepts_)]

    def forward(library, parts, x):
        x, depth = (x - parts[0]) / parts[1], len(network.coefs_)
        for layer in range(depth):
            x = (library.relu(x) if layer else x) @ parts[2 + layer] + parts[2 + depth + layer]
        return library.softmax(x, 1) if method == "predict_proba" else x.argmax(1) if x.shape[1] > 1 else x

    in_torch = partial(forward, torch, [torch.from_numpy(array) for array in arrays])
    in_jax = jax.jit(partial(forward, jax.nn, arrays))
    return [
        lambda: in_torch(torch.from_numpy(np.asarray(X, np.float32))).numpy(),
        lambda: np.asarray(in_jax(np.asarray(X, np.float32))),
    ]


def _blend(table):
    """What `select` returns, and scikit-learn networks as many and as wide as its own, which share one encoding."""
    few = Table(table.shape, 1000, table.form)
    blend = fw.select(few.X, few.labels, models="network", test_size=0, cv=2).model
    networks = [member.predictor for member in blend.members if hasattr(member.predictor, "biases")]
    peers = [_network("MLPClassifier", few, [len(b) for b in each.biases[:-1]])[1] for each in networks]
    return blend, [peer.fit(few.X, few.labels) for peer in peers]


def predict_blend(table):
    blend, peers = _blend(table)

    def averaged():
        inputs = peers[0][:-1].transform(table.X)
        return sum(peer[-1].predict_proba(inputs) for peer in peers) / len(peers)

    return partial(blend.predict_proba, table.X), averaged


def partial_fit(name, table):
    """One more chunk. The peer of exact least squares is a mere epoch of gradient descent."""
    (ours, peer), y = _fitted(name, table), _target(name, table)
    encoding, last = peer[:-1], SGDRegressor() if name == "PolynomialRegressor" else peer[-1]
    return partial(ours.partial_fit, table.X, y), lambda: last.partial_fit(encoding.transform(table.X), y)


def split(table):
    def twice(cut=model_selection.train_test_split):
        labels = np.asarray(table.labels)
        rest, test = cut(np.arange(table.rows), test_size=0.2, stratify=labels)
        return *cut(rest, test_size=0.25, stratify=labels[rest]), test

    return partial(fw.split, table.X, table.labels), twice


def _job_counts(name, table):
    """Where a fold takes seconds, worker processes are sure to pay."""
    return (-1,) if name == "SoftmaxClassifier" and table.rows >= 1_000_000 else (None, -1)


def cross_validate(name, cv, table):
    (ours, peer, *_), y = MODELS[name](table), _target(name, table)
    method = "predict_proba" if name.endswith("Classifier") else "predict"
    folds = model_selection.LeaveOneOut() if cv == "loo" else model_selection.KFold(cv, shuffle=True, random_state=0)
    refits = partial(model_selection.cross_val_predict, peer, table.X, y, cv=folds, method=method)
    peers = [partial(refits, n_jobs=n_jobs) for n_jobs in _job_counts(name, table)]
    if cv == "loo" and method == "predict":
        peers = [partial(table.pipeline(RidgeCV([1], store_cv_results=True)).fit, table.X, y)]
    return partial(fw.cross_validate, ours, table.X, y, cv=cv), *peers


def search(name, table):
    """The peers encode the table once for all their folds, which is quicker and leaks a little."""
    y, settings = _target(name, table), {"l1_ratios": (0,), "use_legacy_attributes": False, "tol": 1e-6}
    path = partial(LogisticRegressionCV, Cs=[1 / alpha for alpha in ALPHAS], scoring="neg_log_loss", **settings)
    peers = (
        [path(n_jobs=n_jobs) for n_jobs in _job_counts(name, table)]
        if name == "SoftmaxClassifier"
        else [RidgeCV(ALPHAS, cv=5)]
    )
    searches = fw.Search(MODELS[name](table)[0], {"alpha": ALPHAS}), *map(table.pipeline, peers)
    return [partial(each.fit, table.X, y) for each in searches]


def bootstrap(table):
    def resampled():
        random, y, errors = np.random.default_rng(0), np.asarray(table.values), []
        X = clone(peer[:-1]).fit_transform(table.X)
        for _ in range(RESAMPLES):
            counts = np.bincount(random.integers(len(y), size=len(y)), minlength=len(y))
            fitted = peer[-1].fit(X[counts > 0], y[counts > 0], counts[counts > 0])
            errors.append(np.mean((fitted.predict(X[counts == 0]) - y[counts == 0]) ** 2))
        return np.mean(errors)

    ours, peer = MODELS["PolynomialRegressor"](table)
    return partial(fw.bootstrap, ours, table.X, table.values, n_resamples=RESAMPLES, method="oob"), resampled


def storage(action, table):
    """The peers also wait for the disk, as `save` does. They take no checksum and check nothing that they load."""
    (ours, peer), paths = _fitted("MLPClassifier", table), [Path(_FOLDER.name, name) for name in "abc"]

    def dump(library, path):
        with path.open("wb") as file:
            library.dump(peer, file)
            file.flush()
            os.fsync(file.fileno())

    saves = partial(fw.save, ours, paths[0]), partial(dump, pickle, paths[1]), partial(dump, joblib, paths[2])
    for save in saves:
        save()
    loads = partial(fw.load, paths[0]), lambda: pickle.loads(paths[1].read_bytes()), partial(joblib.load, paths[2])
    return saves if action == "save" else loads


def _cases():
    sklearn, frameworks, ends = "scikit-learn", "PyTorch, JAX, scikit-learn", ("array", "Polars, mixed")
    for name in MODELS:
        yield f"{name}.fit", Case(sklearn, partial(fit, name), slow_forms=FORMS[1:4] if "Soft" in name else ())
        for method in ("predict", "predict_proba")[: 1 + name.endswith("Classifier")]:
            yield f"{name}.{method}", Case(frameworks if "MLP" in name else sklearn, partial(predict, name, method))
        if name != "SoftmaxClassifier":
            yield f"{name}.partial_fit", Case(sklearn, partial(partial_fit, name), slow_forms=FORMS[1:4])
    yield "select(...).model.predict_proba", Case(sklearn, predict_blend, slow_forms=FORMS[1:4])
    yield "split", Case(sklearn, split)
    for name, slow in (("PolynomialRegressor", FORMS[1:4]), ("SoftmaxClassifier", FORMS[1:])):
        yield f"cross_validate({name})", Case(sklearn, partial(cross_validate, name, 5), slow_forms=slow)
        rows = 100 if name == "SoftmaxClassifier" else None
        yield f'cross_validate({name}, cv="loo")', Case(sklearn, partial(cross_validate, name, "loo"), ends, (), rows)
        yield f"Search({name})", Case(sklearn, partial(search, name), slow_forms=slow)
    yield "bootstrap(PolynomialRegressor)", Case(sklearn, bootstrap, slow_forms=FORMS[1:4])
    losses = ("binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy")
    for name in (*losses, "mean_squared_error", "sigmoid", "softmax"):
        peers = "PyTorch, JAX" if name in losses else "PyTorch, JAX, NumPy or SciPy"
        yield f"losses.{name}", Case(peers, partial(loss, name), NUMERIC[:1])
    for name in ("entropy", "kl_divergence", "mutual_information", "estimate_entropy", "estimate_mutual_information"):
        yield f"info.{name}", Case(sklearn if "mutual" in name else "SciPy", partial(measure, name), NUMERIC[:1])
    for action in ("save", "load"):
        yield action, Case("pickle, joblib", partial(storage, action), ends, rows=10_000)


CASES = dict(_cases())
