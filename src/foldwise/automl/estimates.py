"""The winner's cross-validated scores, corrected for having chosen it."""

import time
from math import inf

import numpy as np

from foldwise.arrays import Floats
from foldwise.automl.selector import ModelSelector
from foldwise.metrics.intervals import Score
from foldwise.resampling.selection import selection_corrected_score
from foldwise.threads import map_blocks

# The optimism of choosing shrinks with the rows, so large tables need few resamples. A cell is one out-of-fold output.
_RESAMPLED_CELLS = 400_000
_MIN_RESAMPLES = 8
_MAX_RESAMPLES = 64
_RESAMPLES_WITHOUT_BLEND = 200
_MIN_CELLS_FOR_THREADS = 20_000


def estimate_score(selector: ModelSelector, n_jobs: int | None, deadline: float = inf) -> Score:
    plan = selector.plan
    selection = selector.selection
    has_blend = selection.blend is not None
    n_cells = len(plan.oof_rows) * plan.dataset.coding.n_outputs
    n_resamples = _RESAMPLES_WITHOUT_BLEND
    if has_blend:
        n_resamples = int(np.clip(_RESAMPLED_CELLS // n_cells, _MIN_RESAMPLES, _MAX_RESAMPLES))
    threads = n_jobs if has_blend and n_cells > _MIN_CELLS_FOR_THREADS else 1

    def choose_in_each(draws: Floats) -> Floats:
        def winner_sums(resample: int) -> Floats:
            if resample >= _MIN_RESAMPLES // 2 and time.time() > deadline:
                return np.full(draws.shape[1], np.nan)
            again = selector.reselect(draws[resample])
            return again.sums[:, again.winner]

        return np.array(map_blocks(winner_sums, range(len(draws)), threads))

    draws = plan.units.bootstrap_counts(n_resamples, plan.seed)
    return selection_corrected_score(plan.metric, plan.units, selection.sums, selection.winner, draws, choose_in_each)
