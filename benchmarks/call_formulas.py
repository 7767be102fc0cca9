"""The losses and the measures of information beside their peers, as cases for `call_cases`."""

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
    """In float32. PyTorch and JAX get arrays that are already their own."""
    random, classes = np.random.default_rng(0), table.shape.classes
    logits, labels = random.standard_normal((table.rows, classes), np.float32), table.labels
    logit, bits, hot = logits[:, 0].copy(), np.float32(labels == 0), np.eye(classes, dtype=np.float32)[labels]
    arguments, in_jax, in_torch, *in_numpy = {
        "binary_crossentropy": (
            (bits, logit),
            lambda y, x: (jax.nn.softplus(x) - x * y).mean(),
            lambda y, x: functional.binary_cross_entropy_with_logits(x, y),
        ),
        "categorical_crossentropy": (
            (hot, logits),
            lambda y, x: -(y * jax.nn.log_softmax(x)).sum() / len(y),
            lambda y, x: functional.cross_entropy(x, y),
        ),
        "sparse_categorical_crossentropy": (
            (labels, logits),
            lambda y, x: (jax.nn.logsumexp(x, 1) - jnp.take_along_axis(x, y[:, None], 1)[:, 0]).mean(),
            lambda y, x: functional.cross_entropy(x, y),
        ),
        "mean_squared_error": (
            (bits, logit),
            lambda y, x: jnp.square(x - y).mean(),
            functional.mse_loss,
            lambda y, x: np.square(x - y).mean(),
        ),
        "sigmoid": ((logit,), jax.nn.sigmoid, torch.sigmoid, special.expit),
        "softmax": ((logits,), jax.nn.softmax, partial(torch.softmax, dim=1), partial(special.softmax, axis=1)),
    }[name]
    compiled, for_jax = jax.jit(in_jax), [jnp.asarray(each) for each in arguments]
    return (
        partial(getattr(fw.losses, name), *arguments, **({"from_logits": True} if "entropy" in name else {})),
        lambda: np.asarray(compiled(*for_jax)),
        partial(in_torch, *map(torch.from_numpy, arguments)),
        *(partial(each, *arguments) for each in in_numpy),
    )


def measure(name, table):
    """Distributions have as many outcomes, and samples as many symbols, as the table has rows."""
    random, labels = np.random.default_rng(0), table.labels
    (p, q), others = random.dirichlet(np.ones(table.rows), 2), random.integers(table.shape.levels[0], size=table.rows)
    joint = random.integers(1, 100, (table.rows // 10, 10))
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
            others,
        ),
    }[name]
    return partial(ours, *arguments), partial(peer, *arguments)
