"""Which columns matter: how much worse a model does on held-out rows when one is shuffled."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import numpy as np
import polars as pl

from foldwise.arrays import Floats
from foldwise.data.table.column import Column
from foldwise.diagnostics.probing import Probe, affordable_rows
from foldwise.diagnostics.record import Diagnostics
from foldwise.metrics.definitions import find_metric

_MOST_SHUFFLED, _FEWEST_ROWS, _MOST_REPEATS = 128, 50, 10
_SCREENING_BLOCKS = 32


@dataclass(frozen=True, eq=False)
class Importance:
    table: pl.DataFrame
    """Each `column`'s `importance` and its `se`, largest first."""
    unit: str
    rows: int
    is_screened: bool
    """Whether the columns were so many that only those of the most useful blocks were measured singly."""


def permutation_importance(diagnostics: Diagnostics) -> Importance:
    shuffler = _Shuffler(diagnostics)
    columns = inputs = diagnostics.background.schema.inputs
    while len(columns) > _MOST_SHUFFLED:
        blocks = [columns[start::_SCREENING_BLOCKS] for start in range(_SCREENING_BLOCKS)]
        rises = shuffler.rises(blocks, share=0.25)[0].mean(axis=1)
        columns = tuple(column for best in np.argsort(-rises)[: _SCREENING_BLOCKS // 4] for column in blocks[best])
    rises, weights = shuffler.rises([[column] for column in columns])
    means = rises @ weights / weights.sum()
    errors = np.sqrt(np.square(rises - means[:, np.newaxis]) @ np.square(weights)) / weights.sum()
    scale, unit = shuffler.unit()
    table = pl.DataFrame({"column": [c.name for c in columns], "importance": scale * means, "se": scale * errors})
    ranked = table.sort("importance", descending=True, maintain_order=True)
    return Importance(ranked, unit, len(weights), len(columns) < len(inputs))


class _Shuffler:
    def __init__(self, diagnostics: Diagnostics) -> None:
        self._probes = [Probe(trial.fitted, trial.rows, diagnostics.needs) for trial in diagnostics.holdout_samples]
        self._coding = diagnostics.scored_rows.coding
        self._metric = find_metric(
            None if diagnostics.scored_rows.has_probabilities else "accuracy", diagnostics.background
        )
        self._budget = affordable_rows(diagnostics)
        self._random = np.random.default_rng(diagnostics.provenance.seed)

    def rises(self, blocks: Sequence[Sequence[Column]], share: float = 1.0) -> tuple[Floats, Floats]:
        """The rise in each row's loss when each block is shuffled, as blocks × rows; and the rows' weights."""
        each = max(_FEWEST_ROWS, int(share * self._budget) // len(blocks)) // len(self._probes)
        parts = [self._rises_on(probe, blocks, each) for probe in self._probes]
        return np.hstack([rises for rises, _ in parts]), np.concatenate([weights for _, weights in parts])

    def _rises_on(self, probe: Probe, blocks: Sequence[Sequence[Column]], predictions: int) -> tuple[Floats, Floats]:
        size = len(probe.rows)
        count = min(size, predictions)
        repeats = min(_MOST_REPEATS, predictions // count)
        # The rows are in random order, so a shift is a shuffle, and one in which no row keeps its own value.
        shifts = self._random.integers(1, max(2, size), repeats)
        swaps = [(block, (np.arange(count) + shift) % size) for block in blocks for shift in shifts]
        outputs = probe.outputs(count, [((), np.arange(count)), *swaps])
        assert self._metric.rows is not None
        losses = self._metric.rows(self._coding, probe.rows.targets[:count], outputs.swapaxes(0, 1)).T
        return losses[1:].reshape(len(blocks), repeats, count).mean(axis=1) - losses[0], probe.rows.weights[:count]

    def unit(self) -> tuple[float, str]:
        if self._metric.name != "log_loss":
            return 1.0, "Rise in MSE" if self._metric.name == "mse" else "Rise in the error rate"
        # Several labels are summed, as in the bits that the label holds.
        return (self._coding.outputs if self._coding.is_multilabel else 1) / log(2), "Bits lost"
