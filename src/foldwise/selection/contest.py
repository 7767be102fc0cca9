"""Scoring `select`'s entrants, with the arithmetic spent where it pays and within any time limit."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from foldwise.errors import FitError
from foldwise.selection.judging import Entrant, Judge
from foldwise.selection.marking import Marking
from foldwise.selection.ranking import hopeless
from foldwise.selection.scheduler import Scheduler
from foldwise.selection.scoring import Scorecard, Share, score
from foldwise.selection.tally import Keep

_HEAT_FOLDS = 2
# A weaker network still adds variety to the blend, so it is dropped only when it is this far behind as well.
_HOPELESS_EXCESS = 0.25
# Under a time limit, the quick models may take this share of it before the networks have had a turn.
_QUICK_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Contest:
    judge: Judge
    """Over the entrants that have a score."""
    unscored: dict[Entrant, str]
    """Why each of the others has none."""


@dataclass(frozen=True)
class Budget:
    deadline: float = inf
    """When the model must be ready, by `time.time`."""
    keeps_folds: bool = True
    """Whether the networks' fold models are kept to be averaged, or the networks are trained again."""
    refits: bool = False
    """Whether the winner is trained once more after its test."""

    def scoring_deadline(self, is_network: bool) -> float:
        """Leaves time for the fits that follow, which cost a multiple of what scoring did."""
        once = 2.5 if is_network else 0.6
        later = once * (self.refits + (not (is_network and self.keeps_folds)))
        return time.time() + (self.deadline - time.time()) / (1 + later)


def hold_contest(marking: Marking, entrants: Sequence[Entrant], budget: Budget, n_jobs: int | None) -> Contest:
    """The first entrant is scored whatever the time, so that there is always a model to return."""
    cards = {entrant: _blank_card(marking, entrant, budget) for entrant in entrants}
    networks = [entrant for entrant in entrants if entrant.family == "network"]
    others = [cards[entrant] for entrant in entrants if entrant not in networks]
    dropped: list[Entrant] = []
    if budget.deadline < inf:
        _score_against_the_clock(cards, networks, budget, n_jobs)
    elif len(networks) > 1 and budget.keeps_folds and len(marking.folds) > _HEAT_FOLDS:
        heat, rest = range(_HEAT_FOLDS), range(_HEAT_FOLDS, len(marking.folds))
        score([*(Share(cards[entrant], heat) for entrant in networks), *others], Scheduler(n_jobs))
        beaten = _beaten_in_the_heat(marking, [cards[entrant] for entrant in networks])
        dropped = [entrant for entrant, is_out in zip(networks, beaten, strict=True) if is_out]
        score([Share(cards[entrant], rest) for entrant in networks if entrant not in dropped], Scheduler(n_jobs))
    else:
        score(list(cards.values()), Scheduler(n_jobs))

    unscored = {
        entrant: _why_unscored(card, entrant in dropped)
        for entrant, card in cards.items()
        if np.isnan(card.unit_sums()[0]).all()
    }
    scored = [entrant for entrant in entrants if entrant not in unscored]
    wanted = [entrant for entrant in entrants if entrant.may_win]
    if not scored or all(entrant in unscored and cards[entrant].errors for entrant in wanted):
        error = next(error for entrant in (*wanted, *entrants) for error in cards[entrant].errors.values())
        raise FitError(f"No model could be fitted. {error}") from error
    return Contest(Judge(marking, scored, [cards[entrant] for entrant in scored]), unscored)


def _blank_card(marking: Marking, entrant: Entrant, budget: Budget) -> Scorecard:
    is_network = entrant.family == "network"
    keep = Keep(outputs=True, members=is_network and budget.keeps_folds)
    return Scorecard(marking, entrant.estimator, entrant.candidates, keep=keep, checkpoints=is_network)


def _beaten_in_the_heat(marking: Marking, cards: Sequence[Scorecard]) -> list[bool]:
    every = [card.unit_sums(_HEAT_FOLDS) for card in cards]
    best = np.column_stack([sums[:, np.nan_to_num(sums.sum(axis=0), nan=inf).argmin()] for sums in every])
    totals = np.nan_to_num(best.sum(axis=0), nan=inf)
    is_far = totals > totals.min() + _HOPELESS_EXCESS * abs(totals.min())
    beaten: list[bool] = (hopeless(marking.units_of_first(_HEAT_FOLDS), best) & is_far).tolist()
    return beaten


def _score_against_the_clock(
    cards: dict[Entrant, Scorecard], networks: Sequence[Entrant], budget: Budget, n_jobs: int | None
) -> None:
    """One entrant at a time, since a half-scored one is worth nothing."""
    first, *quick = (entrant for entrant in cards if entrant not in networks)
    score([cards[first]], Scheduler(n_jobs))
    start = time.time()
    cutoff = start + (budget.scoring_deadline(is_network=False) - start) * (_QUICK_SHARE if networks else 1)
    for entrant in quick:
        score([cards[entrant]], Scheduler(n_jobs, cutoff))
    spent = time.time() - start
    reserved = replace(budget, deadline=budget.deadline - 0.6 * spent * (1 + budget.refits))
    scheduler = Scheduler(n_jobs, reserved.scoring_deadline(is_network=True))
    for entrant in networks:
        cards[entrant] = _longest_run_that_fits(cards[entrant], entrant, budget, scheduler)


def _longest_run_that_fits(blank: Scorecard, entrant: Entrant, budget: Budget, scheduler: Scheduler) -> Scorecard:
    """A schedule that ends early is better than one that is cut off, so time one epoch and scale up from it."""
    marking, finished, epochs = blank.marking, blank, 1
    wanted = entrant.estimator.planned_epochs(marking.dataset, marking.folds[0].train)
    while time.time() < scheduler.deadline:
        start = time.time()
        card = _blank_card(
            marking, replace(entrant, candidates=[{} if epochs == wanted else {"epochs": epochs}]), budget
        )
        score([card], scheduler)
        if card.errors or np.isnan(card.unit_sums()[0]).all():
            return card if finished is blank else finished
        affordable = int(0.9 * epochs * (scheduler.deadline - time.time()) / (time.time() - start + 1e-6))
        if epochs == wanted or affordable < min(wanted, 1.5 * epochs):
            return card
        finished, epochs = card, min(wanted, affordable)
    return finished


def _why_unscored(card: Scorecard, was_dropped: bool) -> str:
    if card.errors:
        return f"failed: {card.errors[min(card.errors)]}"
    return f"dropped after {_HEAT_FOLDS} folds" if was_dropped else "not finished within the time limit"
