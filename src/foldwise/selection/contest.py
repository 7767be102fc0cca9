"""Scoring `select`'s entrants, with the arithmetic spent where it pays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.errors import FitError
from foldwise.selection.judging import Entrant, Judge
from foldwise.selection.marking import Marking
from foldwise.selection.scheduler import Scheduler
from foldwise.selection.scoring import Scorecard, score
from foldwise.selection.tally import Keep


@dataclass(frozen=True, eq=False)
class Contest:
    judge: Judge
    """Over the entrants that have a score."""
    unscored: dict[Entrant, str]
    """Why each of the others has none."""


def hold_contest(marking: Marking, entrants: Sequence[Entrant], scheduler: Scheduler, keeps_folds: bool) -> Contest:
    """With `keeps_folds`, the networks' fold models are kept, to be averaged."""
    cards = {}
    for entrant in entrants:
        is_network = entrant.family == "network"
        keep = Keep(outputs=True, members=is_network and keeps_folds)
        cards[entrant] = Scorecard(marking, entrant.estimator, entrant.candidates, keep=keep, checkpoints=is_network)
    score([cards[entrants[0]]], Scheduler(scheduler.n_jobs))
    score([cards[entrant] for entrant in entrants[1:]], scheduler)

    unscored = {entrant: _why_unscored(card) for entrant, card in cards.items() if np.isnan(card.unit_sums()[0]).all()}
    scored = [entrant for entrant in entrants if entrant not in unscored]
    wanted = [entrant for entrant in entrants if entrant.may_win]
    if not scored or all(entrant in unscored and cards[entrant].errors for entrant in wanted):
        error = next(error for entrant in (*wanted, *entrants) for error in cards[entrant].errors.values())
        raise FitError(f"No model could be fitted. {error}") from error
    return Contest(Judge(marking, scored, [cards[entrant] for entrant in scored]), unscored)


def _why_unscored(card: Scorecard) -> str:
    return f"failed: {card.errors[min(card.errors)]}" if card.errors else "not finished within the time limit"
