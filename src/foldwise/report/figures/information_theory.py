"""Figures that illustrate information, entropy and cross-entropy."""

from collections.abc import Sequence

import numpy as np

from foldwise import info
from foldwise.arrays import Floats
from foldwise.report.figures.theme import ACCENT, Spec, axis, category_axis, class_colour, figure
from foldwise.report.figures.traces import line, points


def information() -> Spec:
    probabilities = np.geomspace(0.004, 1, 200)
    curve = line(probabilities, info.information(probabilities), None, ACCENT)
    whole_bits = range(1, 6)
    marked = 0.5 ** np.array(whole_bits)
    labels = [f"  1/{2**bits}: {bits} {'bit' if bits == 1 else 'bits'}" for bits in whole_bits]
    marks = points(marked, info.information(marked), None, ACCENT)
    marks |= {"mode": "markers+text", "text": labels, "textposition": "top right"}
    return figure("Rare outcomes carry more information", [curve, marks], xaxis=axis("Probability"), yaxis=axis("Bits"))


def coin_entropy() -> Spec:
    heads = np.linspace(0, 1, 201)
    curve = line(heads, info.entropy(np.column_stack([heads, 1 - heads])), None, ACCENT)
    title = "A fair coin is the hardest to predict"
    return figure(title, [curve], xaxis=axis("Probability of heads"), yaxis=axis("Entropy, in bits"))


def distributions(p: Floats, q: Floats, outcomes: Sequence[object]) -> Spec:
    bars = [
        {"type": "bar", "y": p, "name": "p, the truth", "marker": {"color": class_colour(0)}},
        {"type": "bar", "y": q, "name": "q, the belief", "marker": {"color": class_colour(1)}},
    ]
    title = (
        f"Cross-entropy {info.cross_entropy(p, q):.3g} bits = "
        f"entropy {info.entropy(p):.3g} + divergence {info.kl_divergence(p, q):.3g}"
    )
    return figure(title, bars, xaxis=category_axis(outcomes), yaxis=axis("Probability"))
