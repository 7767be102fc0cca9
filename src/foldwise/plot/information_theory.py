"""Figures that illustrate information, entropy and cross-entropy."""

from collections.abc import Sequence

from plotly.graph_objects import Figure

from foldwise.errors import InputError
from foldwise.info.distributions import Distribution, check_distribution_pair, named_outcomes
from foldwise.report.figures import information_theory as figures


def information() -> Figure:
    """The information in an outcome, −log₂ p, against its probability."""
    return Figure(figures.information())


def coin_entropy() -> Figure:
    """The entropy of a coin against its probability of heads."""
    return Figure(figures.coin_entropy())


def distributions(p: Distribution, q: Distribution, *, from_counts: bool = False) -> Figure:
    """A true distribution `p` beside a believed one `q`, with their cross-entropy."""
    p_values, q_values = check_distribution_pair(p, q, -1, from_counts)
    if p_values.ndim != 1 or q_values.ndim != 1:
        raise InputError(f"p and q must each be one distribution, not of shapes {p_values.shape}, {q_values.shape}.")
    return Figure(figures.distributions(p_values, q_values, _outcome_names(p, q) or range(len(p_values))))


def _outcome_names(p: Distribution, q: Distribution) -> Sequence[object]:
    """The outcomes that `p` names and then any others of `q`'s. Empty if both are plain sequences."""
    return list({**(named_outcomes(p) or {}), **(named_outcomes(q) or {})})
