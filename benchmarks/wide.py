"""Many classes and sparse inputs, at full size and at a tenth of the rows. Each figure has a process of its own.

`python -m benchmarks.wide [PART ...]` runs some of epochs, scoring and sparse_fits.
"""

import os
import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from benchmarks.timing import best_time, print_header, print_row

CLASSES, COLUMNS, BATCH, RATE = 20_000, 64, 256, 0.003
SPARSE_ROWS, SPARSE_COLUMNS, DENSITY = (10_000, 100_000), 50_000, 0.001
# Classes and penalties. On these standardised columns, 1000 is about C=1 on the raw ones.
SPARSE_PROBLEMS = ((2, 1), (2, 1000), (5, 1), (5, 1000))
# scikit-learn is stopped as soon as its objective is within this share of the optimum.
NEAR_ENOUGH = 1e-6
# glibc otherwise hands PyTorch's large tensors back to the system, and faults them in again, at every step.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**31 - 1), "MALLOC_MMAP_MAX_": "0"}


def _with_peak(work, *arguments):
    warnings.simplefilter("ignore")
    return work(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def apart(work, *arguments, environment=None):
    """The result of `work` in a new process, and that process's peak megabytes."""
    os.environ.update(environment or {})
    try:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(_with_peak, work, *arguments).result()
    finally:
        for name in environment or {}:
            del os.environ[name]


def once(work):
    return best_time(work, repeats=1, warm_up=False)


def clusters(rows):
    random = np.random.default_rng(0)
    y, X = random.permutation(rows) % CLASSES, random.standard_normal((rows, COLUMNS), np.float32)
    X += random.standard_normal((CLASSES, COLUMNS), np.float32)[y]
    return X, y


def network(hidden):
    import foldwise as fw

    model = fw.MLPClassifier(hidden, epochs=1, batch_size=BATCH, optimizer=fw.Adam(RATE), preprocess=None)
    return model.fit(np.eye(3, dtype=np.float32), [0, 1, 2])  # Which loads the kernels.


def own_epoch(rows, hidden):
    model, (X, y) = network(hidden), clusters(rows)
    return once(lambda: model.fit(X, y)).seconds


def torch_epoch(rows, hidden):
    """With fused Adam and every core, in whichever of three ways is quickest on a few batches."""
    import torch
    from torch import nn
    from torch.nn import functional

    X, y = map(torch.from_numpy, clusters(rows))
    body = nn.Sequential(nn.Linear(COLUMNS, *hidden), nn.ReLU()) if hidden else nn.Identity()
    head = nn.Linear(hidden[0] if hidden else COLUMNS, CLASSES)
    optimizer = torch.optim.Adam([*body.parameters(), *head.parameters()], RATE, fused=True)

    def plain(inputs, labels):
        functional.cross_entropy(head(body(inputs)), labels).backward()

    def in_halves(inputs, labels):
        for part, own in zip(inputs.chunk(2), labels.chunk(2), strict=True):
            (functional.cross_entropy(head(body(part)), own) / 2).backward()

    def fused(inputs, labels):
        options = nn.LinearCrossEntropyOptions()
        functional.linear_cross_entropy(
            body(inputs), head.weight, labels, linear_bias=head.bias, options=options
        ).backward()

    def train(backward, count):
        for batch in torch.randperm(count).split(BATCH):
            optimizer.zero_grad()
            backward(X[batch], y[batch])
            optimizer.step()

    ways = (plain, in_halves, fused)
    quickest = min(ways, key=lambda way: best_time(partial(train, way, 3 * BATCH), repeats=2).seconds)
    return once(partial(train, quickest, rows)).seconds


def epochs():
    columns = ("Rows", "Hidden", "foldwise, s", "Peak MB", "PyTorch, s", "Peak MB", "Ratio")
    print_header(f"One epoch, {COLUMNS} columns and {CLASSES:,} classes", *columns)
    for rows in (20_000, 200_000):
        for hidden in ((), (128,)):
            # In turns, so that a busy spell on the machine falls on both.
            turns = [
                (apart(own_epoch, rows, hidden), apart(torch_epoch, rows, hidden, environment=KEEP_MEMORY))
                for _ in range(2)
            ]
            (ours, own_peak), (theirs, peak) = map(min, zip(*turns, strict=True))
            cells = f"{ours:.2f}", round(own_peak), f"{theirs:.2f}", round(peak), f"{theirs / ours:.1f}×"
            print_row(f"{rows:,}", f"`{hidden}`", *cells)


def scoring_step(rows, name):
    import foldwise as fw

    model, (X, y) = network(()), clusters(rows)
    if name == "default network, one epoch, validated":
        return once(lambda: fw.MLPClassifier(epochs=1).fit(X, y, validation_data=(X[::10], y[::10]))).seconds
    if name == "`cross_validate`, 2 folds of one epoch":
        return once(lambda: fw.cross_validate(model, X, y, cv=2)).seconds
    firsts = np.unique(y, return_index=True)[1]
    model.fit(X[firsts], y[firsts])
    return once(lambda: fw.evaluate(model, X, y) if name == "`evaluate`" else model.predict(X, top=5)).seconds


def scoring():
    print_header(f"Other steps with {CLASSES:,} classes", "Step", "20,000 rows, s", "Peak MB", "200,000, s", "Peak MB")
    steps = ("default network, one epoch, validated", "`cross_validate`, 2 folds of one epoch", "`evaluate`")
    for name in (*steps, "`predict(X, top=5)`"):
        sizes = (apart(scoring_step, rows, name) for rows in (20_000, 200_000))
        print_row(name, *(cell for seconds, peak in sizes for cell in (f"{seconds:.1f}", round(peak))))


def sparse_table(rows, classes):
    random = np.random.default_rng(0)
    X = sparse.random_array((rows, SPARSE_COLUMNS), density=DENSITY, format="csr", rng=random)
    logits = X @ random.standard_normal((SPARSE_COLUMNS, classes))
    return X, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def objective(model, X, y, alpha, scales):
    """`scales` turn the model's coefficients into those of standardised columns."""
    logits = model.decision_function(X)
    logits = np.column_stack([np.zeros(len(y)), logits]) if logits.ndim == 1 else logits
    losses = logsumexp(logits, axis=1) - logits[np.arange(len(y)), y]
    return losses.sum() + alpha / 2 * np.square(model.coef_ * scales).sum()


def own_sparse_fit(rows, classes, alpha):
    from sklearn.preprocessing import StandardScaler

    import foldwise as fw

    (X, y), model = sparse_table(rows, classes), fw.SoftmaxClassifier(alpha)
    model.fit(X[:100, :1000], y[:100])
    seconds = best_time(lambda: model.fit(X, y), repeats=2, warm_up=False).seconds
    return seconds, objective(model, X, y, alpha, StandardScaler(with_mean=False).fit(X).scale_)


def peer_sparse_fit(rows, classes, alpha, optimum):
    """The quickest solver, on one BLAS thread, at its loosest tolerance that comes near enough. Scaling is untimed."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler
    from threadpoolctl import threadpool_limits

    X, y = sparse_table(rows, classes)
    X, best = StandardScaler(with_mean=False).fit_transform(X), (np.inf, "none")
    for solver in ("lbfgs", "newton-cg"):
        for tolerance in 10.0 ** -np.arange(4, 12):
            model = LogisticRegression(C=1 / alpha, solver=solver, tol=tolerance, max_iter=5000)
            with threadpool_limits(1):
                seconds = once(partial(model.fit, X, y)).seconds
            if is_near := objective(model, X, y, alpha, 1) <= optimum * (1 + NEAR_ENOUGH):
                best = min(best, (seconds, solver))
            if is_near or seconds > best[0]:
                break
    return best


def sparse_fits(sizes=SPARSE_ROWS, problems=SPARSE_PROBLEMS):
    columns = ("Rows", "Classes", "alpha", "foldwise, s", "Peak MB", "scikit-learn, s", "Peak MB", "Solver", "Ratio")
    print_header(f"`SoftmaxClassifier`, {SPARSE_COLUMNS:,} columns at {DENSITY:.1%} density", *columns)
    for rows in sizes:
        for classes, alpha in problems:
            (ours, optimum), own_peak = apart(own_sparse_fit, rows, classes, alpha)
            (theirs, solver), peak = apart(peer_sparse_fit, rows, classes, alpha, optimum)
            cells = f"{ours:.2f}", round(own_peak), f"{theirs:.2f}", round(peak), solver, f"{theirs / ours:.1f}×"
            print_row(f"{rows:,}", classes, alpha, *cells)


def main():
    parts = {part.__name__: part for part in (epochs, scoring, sparse_fits)}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
