"""The public losses, input checks included, against JAX under `jit`, PyTorch and scikit-learn."""

import tracemalloc
from functools import partial

import numpy as np

from benchmarks.timing import best_time, print_header, print_row
from foldwise import losses

SPARSE_SHAPES = ((1_000_000, 10), (4_096, 32_000), (3_000_000, 3), (100_000, 100), (20_000, 1_000), (10_000, 10))
BINARY_ROWS = 10_000_000


def sparse_case(rows, classes):
    generator = np.random.default_rng(0)
    return generator.integers(classes, size=rows), generator.standard_normal((rows, classes), np.float32)


def binary_case(rows):
    generator = np.random.default_rng(0)
    return generator.integers(2, size=rows).astype(np.float32), generator.standard_normal(rows, np.float32)


def jax_calls(labels, values, from_logits):
    """The usual ways to write the loss, on arrays already converted to JAX. The fastest is reported."""
    import jax
    import jax.numpy as jnp

    def label_logits(y, x):
        return jnp.take_along_axis(x, y[:, None], axis=1)[:, 0]

    if values.ndim == 2:
        forms = [
            lambda y, x: jax.nn.logsumexp(x, axis=1) - label_logits(y, x),
            lambda y, x: -label_logits(y, jax.nn.log_softmax(x)),
        ]
    elif from_logits:
        forms = [
            lambda y, x: jnp.maximum(x, 0) - x * y + jnp.log1p(jnp.exp(-jnp.abs(x))),
            lambda y, x: jax.nn.softplus(x) - x * y,
        ]
    else:
        forms = [lambda y, p: -y * jnp.log(p) - (1 - y) * jnp.log1p(-p)]
    arrays = jnp.asarray(labels), jnp.asarray(values)
    compiled = [jax.jit(lambda y, x, form=form: form(y, x).mean()) for form in forms]
    return [lambda function=function: float(function(*arrays)) for function in compiled]


def torch_call(labels, values, from_logits):
    import torch
    from torch.nn import functional

    binary = functional.binary_cross_entropy_with_logits if from_logits else functional.binary_cross_entropy
    loss = functional.cross_entropy if values.ndim == 2 else binary
    return lambda: float(loss(torch.from_numpy(values), torch.from_numpy(labels)))


def foldwise_call(labels, values, from_logits):
    loss = losses.sparse_categorical_crossentropy if values.ndim == 2 else losses.binary_crossentropy
    return partial(loss, labels, values, from_logits=from_logits)


def extra_memory(call, *inputs):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / sum(array.nbytes for array in inputs):.2%}"


def checked_time(call, expected, repeats=15):
    """The call's best time, after checking its result."""
    timed = best_time(call, repeats, budget=0.5)
    np.testing.assert_allclose(timed.result, expected, rtol=1e-4)
    return timed.seconds


def compare_with_frameworks(title, labels, values, from_logits=True):
    call = foldwise_call(labels, values, from_logits)
    expected = call()
    ours = checked_time(call, expected)
    jax = min(checked_time(form, expected) for form in jax_calls(labels, values, from_logits))
    torch = checked_time(torch_call(labels, values, from_logits), expected)
    ratio = f"{min(jax, torch) / ours:.1f}×"
    print_row(title, ours * 1e3, jax * 1e3, torch * 1e3, ratio, extra_memory(call, labels, values))


def compare_with_scikit_learn(title, labels, probabilities):
    from sklearn.metrics import log_loss

    call = foldwise_call(labels, probabilities, from_logits=False)
    ours = checked_time(call, call())
    peer = checked_time(partial(log_loss, labels, probabilities), call(), repeats=3)
    print_row(title, ours * 1e3, peer * 1e3, f"{peer / ours:.0f}×", extra_memory(call, labels, probabilities))


def time_small_calls():
    labels, logits = sparse_case(10, 3)
    binary_labels, logit = binary_case(10)
    sparse = losses.sparse_categorical_crossentropy
    calls = {
        "binary, logits": foldwise_call(binary_labels, logit, True),
        "binary, probabilities": foldwise_call(binary_labels, losses.sigmoid(logit), False),
        "sparse, logits": foldwise_call(labels, logits, True),
        "sparse, probabilities": foldwise_call(labels, losses.softmax(logits), False),
        "sparse, logits, weighted": partial(sparse, labels, logits, from_logits=True, sample_weight=np.arange(10.0)),
        "one-hot, probabilities": partial(
            losses.categorical_crossentropy, losses.one_hot(labels, 3), losses.softmax(logits)
        ),
    }
    for title, call in calls.items():
        print_row(title, best_time(lambda call=call: [call() for _ in range(1000)]).seconds * 1e3)


def main():
    print_header("Mean loss in float32, ms", "Case", "foldwise", "JAX", "PyTorch", "Against the faster", "Extra memory")
    for rows, classes in SPARSE_SHAPES:
        compare_with_frameworks(f"sparse, logits, {rows:,} × {classes:,}", *sparse_case(rows, classes))
    binary_labels, logits = binary_case(BINARY_ROWS)
    compare_with_frameworks(f"binary, logits, {BINARY_ROWS:,}", binary_labels, logits)
    compare_with_frameworks(
        f"binary, probabilities, {BINARY_ROWS:,}", binary_labels, losses.sigmoid(logits), from_logits=False
    )

    print_header("From float64 probabilities, ms", "Case", "foldwise", "`log_loss`", "Ratio", "Extra memory")
    for rows in (1_000_000, 1_000):
        labels, logits = sparse_case(rows, 10)
        compare_with_scikit_learn(f"sparse, {rows:,} × 10", labels, losses.softmax(logits.astype(float)))
        binary_labels, logits = binary_case(rows)
        compare_with_scikit_learn(f"binary, {rows:,}", binary_labels.astype(int), losses.sigmoid(logits.astype(float)))

    print_header("One call on ten rows", "Case", "µs")
    time_small_calls()


if __name__ == "__main__":
    main()
