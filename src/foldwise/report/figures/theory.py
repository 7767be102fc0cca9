"""Information, entropy and cross-entropy."""

from typing import Any

import numpy as np

from foldwise import info
from foldwise.errors import InputError
from foldwise.info.distributions import Distribution, by_outcome, pair
from foldwise.report.figures.theme import ACCENT, Spec, axis, class_colour, figure, labelled_axis, line, points


def information() -> Spec:
    """The information in an outcome, −log₂ p, against its probability."""
    chances, halvings = np.geomspace(0.004, 1, 200), 0.5 ** np.arange(1, 6)
    labels = [f"  1/{2**bits}: {bits} bit{'s' * (bits > 1)}" for bits in range(1, 6)]
    notes: Spec = {"mode": "markers+text", "text": labels, "textposition": "top right"}
    traces = [
        line(chances, info.information(chances), None, ACCENT),
        points(halvings, info.information(halvings), None, ACCENT, **notes),
    ]
    return figure("Rare outcomes carry more information", traces, xaxis=axis("Probability"), yaxis=axis("Bits"))


def coin_entropy() -> Spec:
    """The entropy of a coin against its chance of heads."""
    heads = np.linspace(0, 1, 201)
    curve = line(heads, info.entropy(np.column_stack([heads, 1 - heads])), None, ACCENT)
    axes = {"xaxis": axis("Probability of heads"), "yaxis": axis("Entropy, in bits")}
    return figure("A fair coin is the hardest to predict", [curve], 420, **axes)


def distributions(p: Distribution, q: Distribution, *, from_counts: bool = False) -> Spec:
    """A true distribution `p` beside a believed one `q`, with their cross-entropy."""
    shares = pair(p, q, -1, from_counts)
    if any(one.ndim != 1 for one in shares):
        raise InputError(f"p and q must each be one distribution, not of shapes {shares[0].shape}, {shares[1].shape}.")
    first, second = by_outcome(p), by_outcome(q)
    outcomes: list[Any] = list(first | second if first and second else first or second or range(len(shares[0])))
    bars = [
        {"type": "bar", "y": one, "name": name, "marker": {"color": class_colour(number)}}
        for number, (name, one) in enumerate(zip(("p, the truth", "q, the belief"), shares, strict=True))
    ]
    title = (
        f"Cross-entropy {info.cross_entropy(*shares):.3g} bits = "
        f"entropy {info.entropy(shares[0]):.3g} + divergence {info.kl_divergence(*shares):.3g}"
    )
    return figure(title, bars, xaxis=labelled_axis(outcomes), yaxis=axis("Probability"))
