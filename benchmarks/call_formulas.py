"""Cases for `call_cases` that compare `fw.losses` and `fw.info` with their peers."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from scipy import special, stats
from sklearn import metrics
from torch.nn import functional

import foldwise as fw


def loss(name, table):
    """Our call and then the peers' calls, in float32. Arrays are converted to PyTorch and JAX before the timing."""
    n_classes = table.shape.classes
    labels = table.labels
    logits = np.random.default_rng(0).standard_normal((table.rows, n_classes), np.float32)
    binary_logits = logits[:, 0].copy()
    binary_labels = np.float32(labels == 0)
    one_hot = np.eye(n_classes, dtype=np.float32)[labels]
    arguments, in_jax, in_torch, *in_numpy = {
        "binary_crossentropy": (
            (binary_labels, binary_logits),
            lambda y, x: (jax.nn.softplus(x) - x * y).mean(),
            lambda y, x: functional.binary_cross_entropy_with_logits(x, y),
        ),
        "categorical_crossentropy": (
            (one_hot, logits),
            lambda y, x: -(y * jax.nn.log_softmax(x)).sum() / len(y),
            lambda y, x: functional.cross_entropy(x, y),
        ),
        "sparse_categorical_crossentropy": (
            (labels, logits),
            lambda y, x: (jax.nn.logsumexp(x, 1) - jnp.take_along_axis(x, y[:, None], 1)[:, 0]).mean(),
            lambda y, x: functional.cross_entropy(x, y),
        ),
        "mean_squared_error": (
            (binary_labels, binary_logits),
            lambda y, x: jnp.square(x - y).mean(),
            functional.mse_loss,
            lambda y, x: np.square(x - y).mean(),
        ),
        "sigmoid": ((binary_logits,), jax.nn.sigmoid, torch.sigmoid, special.expit),
        "softmax": ((logits,), jax.nn.softmax, partial(torch.softmax, dim=1), partial(special.softmax, axis=1)),
    }[name]
    options = {"from_logits": True} if name.endswith("crossentropy") else {}
    compiled = jax.jit(in_jax)
    jax_arguments = [jnp.asarray(argument) for argument in arguments]
    return (
        partial(getattr(fw.losses, name), *arguments, **options),
        lambda: np.asarray(compiled(*jax_arguments)),
        partial(in_torch, *map(torch.from_numpy, arguments)),
        *(partial(function, *arguments) for function in in_numpy),
    )


def measure(name, table):
    """Our call and the peer's. The table's row count sets the number of outcomes, or of samples."""
    rng = np.random.default_rng(0)
    labels = table.labels
    p, q = rng.dirichlet(np.ones(table.rows), 2)
    other_labels = rng.integers(table.shape.levels[0], size=table.rows)
    joint = rng.integers(1, 100, (table.rows // 10, 10))
    ours, peer, *arguments = {
        "entropy": (fw.info.entropy, stats.entropy, p),
        "kl_divergence": (fw.info.kl_divergence, stats.entropy, p, q),
        "mutual_information": (
            partial(fw.info.mutual_information, from_counts=True),
            lambda counts: metrics.mutual_info_score(None, None, contingency=counts),
            joint,
        ),
        "estimate_entropy": (fw.info.estimate_entropy, lambda x: stats.entropy(np.bincount(x)), labels),
        "estimate_mutual_information": (
            fw.info.estimate_mutual_information,
            metrics.adjusted_mutual_info_score,
            labels,
            other_labels,
        ),
    }[name]
    return partial(ours, *arguments), partial(peer, *arguments)
