"""Scoring `select`'s entrants, with the arithmetic spent where it pays and within any time limit."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from math import inf

import numpy as np

from foldwise.automl.selector import Candidate, ModelSelector
from foldwise.data.dataset.holdout import Fold
from foldwise.data.preprocessing.encoder_fit import spread_sample
from foldwise.errors import FitError
from foldwise.execution.scheduler import Scheduler
from foldwise.resampling.job_results import Keep
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.results import CVResults, Portion, score
from foldwise.resampling.selection import hopeless

_HEAT_FOLDS = 2
# A weaker network still adds variety to the blend, so it is dropped only when it is this far behind as well.
_HOPELESS_EXCESS = 0.25
# Past this many rows, the entrants race on a sample, and only a few go on to be fitted to them all.
_LARGE_ROWS, _FINALISTS = 50_000, 3
_SAMPLE_SHARE, _MOST_SAMPLE_ROWS = 0.2, 80_000
# Under a time limit, the quick models may take this share of it before the networks have had a turn.
_QUICK_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Contest:
    selector: ModelSelector
    """Over the entrants that have a score."""
    unscored: dict[Candidate, str]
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


def hold_contest(plan: CVPlan, entrants: Sequence[Candidate], budget: Budget, n_jobs: int | None) -> Contest:
    """The first entrant is scored whatever the time, so that there is always a model to return."""
    cards = {entrant: _blank_card(plan, entrant, budget) for entrant in entrants}
    networks = [entrant for entrant in entrants if entrant.family == "network"]
    dropped: dict[Candidate, str] = {}
    if budget.deadline < inf:
        _score_against_the_clock(cards, networks, budget, n_jobs)
    elif len(networks) > 1 and len(plan.dataset) > _LARGE_ROWS:
        dropped = dict.fromkeys(_beaten_on_a_sample(plan, entrants, n_jobs), "dropped after a race on a sample")
        score([card for entrant, card in cards.items() if entrant not in dropped], Scheduler(n_jobs))
    elif len(networks) > 1 and budget.keeps_folds and len(plan.folds) > _HEAT_FOLDS:
        heat, rest = range(_HEAT_FOLDS), range(_HEAT_FOLDS, len(plan.folds))
        score(
            [Portion(cards[entrant], heat if entrant in networks else None) for entrant in entrants],
            Scheduler(n_jobs),
        )
        beaten = compress(networks, _beaten_in_the_heat(plan, [cards[entrant] for entrant in networks]))
        dropped = dict.fromkeys(beaten, f"dropped after {_HEAT_FOLDS} folds")
        score([Portion(cards[entrant], rest) for entrant in networks if entrant not in dropped], Scheduler(n_jobs))
    else:
        score(list(cards.values()), Scheduler(n_jobs))
    return _concluded(plan, cards, dropped)


def _concluded(plan: CVPlan, cards: dict[Candidate, CVResults], dropped: dict[Candidate, str]) -> Contest:
    scored = {entrant: card for entrant, card in cards.items() if not np.isnan(card.unit_sums()[0]).all()}
    wanted = [entrant for entrant in cards if entrant.may_win]
    if not scored or all(entrant not in scored and cards[entrant].errors for entrant in wanted):
        error = next(error for entrant in (*wanted, *cards) for error in cards[entrant].errors.values())
        raise FitError(f"No model could be fitted. {error}") from error
    unscored = {
        entrant: f"failed: {card.errors[min(card.errors)]}"
        if card.errors
        else dropped.get(entrant, "not finished within the time limit")
        for entrant, card in cards.items()
        if entrant not in scored
    }
    return Contest(ModelSelector(plan, list(scored), list(scored.values())), unscored)


def _beaten_on_a_sample(plan: CVPlan, entrants: Sequence[Candidate], n_jobs: int | None) -> list[Candidate]:
    """Those that neither win on part of one fold nor are among the heaviest in its blend."""
    train, test = plan.folds[-1]
    size = min(_MOST_SAMPLE_ROWS, round(_SAMPLE_SHARE * len(plan.dataset)))
    # Scattered rows may repeat, and a fold may hold out each row only once.
    trial = replace(
        plan, folds=[Fold(spread_sample(train, size), np.unique(spread_sample(test, _MOST_SAMPLE_ROWS // 2)))]
    )
    cards = {entrant: _blank_card(trial, entrant, Budget(keeps_folds=False)) for entrant in entrants}
    score(list(cards.values()), Scheduler(n_jobs))
    selector = _concluded(trial, cards, {}).selector
    shares = np.zeros(0) if selector.selection.blend is None else selector.selection.blend
    staying = {0, selector.selection.winner, *(n for n in np.argsort(-shares)[:_FINALISTS].tolist() if shares[n] > 0)}
    # Networks gain most from the rows that the sample lacks, so the best of them always stays.
    totals = selector.selection.sums.sum(axis=0)
    networks = [number for number, entrant in enumerate(selector.entrants) if entrant.family == "network"]
    staying.update(sorted(networks, key=lambda number: totals[number])[:1])
    return [entrant for number, entrant in enumerate(selector.entrants) if number not in staying]


def _blank_card(plan: CVPlan, entrant: Candidate, budget: Budget) -> CVResults:
    is_network = entrant.family == "network"
    keep = Keep(outputs=True, members=is_network and budget.keeps_folds)
    return CVResults(plan, entrant.estimator, entrant.candidates, keep=keep, checkpoints=is_network)


def _beaten_in_the_heat(plan: CVPlan, cards: Sequence[CVResults]) -> list[bool]:
    every = [card.unit_sums(_HEAT_FOLDS) for card in cards]
    best = np.column_stack([sums[:, np.nan_to_num(sums.sum(axis=0), nan=inf).argmin()] for sums in every])
    totals = np.nan_to_num(best.sum(axis=0), nan=inf)
    is_far = totals > totals.min() + _HOPELESS_EXCESS * abs(totals.min())
    beaten: list[bool] = (hopeless(plan.units_of_first(_HEAT_FOLDS), best) & is_far).tolist()
    return beaten


def _score_against_the_clock(
    cards: dict[Candidate, CVResults], networks: Sequence[Candidate], budget: Budget, n_jobs: int | None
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


def _longest_run_that_fits(blank: CVResults, entrant: Candidate, budget: Budget, scheduler: Scheduler) -> CVResults:
    """A schedule that ends early is better than one that is cut off, so time one epoch and scale up from it."""
    plan, finished, epochs = blank.plan, blank, 1
    wanted = entrant.estimator.planned_epochs(plan.dataset, plan.folds[0].train)
    while time.time() < scheduler.deadline:
        start = time.time()
        card = _blank_card(plan, replace(entrant, candidates=[{} if epochs == wanted else {"epochs": epochs}]), budget)
        score([card], scheduler)
        if card.errors or np.isnan(card.unit_sums()[0]).all():
            return card if finished is blank else finished
        affordable = int(0.9 * epochs * (scheduler.deadline - time.time()) / (time.time() - start + 1e-6))
        if epochs == wanted or affordable < min(wanted, 1.5 * epochs):
            return card
        finished, epochs = card, min(wanted, affordable)
    return finished
