"""A winner's residuals on the held-out folds, for its prediction intervals."""

from typing import Any

import numpy as np

from foldwise.arrays import Floats
from foldwise.models.estimator import Regressor
from foldwise.models.residuals import Residuals, summarise_residuals
from foldwise.selection.marking import Marking
from foldwise.selection.scheduler import Scheduler
from foldwise.selection.scoring import Scorecard, score
from foldwise.selection.tally import Keep

# Past these, scoring the winner once more costs less than holding every candidate's outputs.
_MOST_CANDIDATES, _MOST_CELLS = 32, 2**23


def held_out_residuals(marking: Marking, outputs: Floats) -> Residuals:
    answers = marking.answers(outputs)
    return summarise_residuals(answers.targets - outputs, answers.weights, int(np.count_nonzero(marking.weights)))


def worth_keeping(marking: Marking, estimator: Any, candidates: int) -> Keep:
    """What a search should keep for `winners_residuals`."""
    if not isinstance(estimator, Regressor) or candidates > _MOST_CANDIDATES:
        return Keep()
    return Keep(outputs=candidates * marking.times_held_out.sum() * marking.dataset.coding.outputs <= _MOST_CELLS)


def winners_residuals(card: Scorecard, winner: int, n_jobs: int | None) -> Residuals | None:
    marking = card.marking
    if not worth_keeping(marking, card.estimator, len(card.candidates)).outputs:
        card, winner = Scorecard(marking, card.estimator, [card.candidates[winner]], keep=Keep(outputs=True)), 0
        score([card], Scheduler(n_jobs))
    return None if winner in card.errors else held_out_residuals(marking, card.outputs(winner))
