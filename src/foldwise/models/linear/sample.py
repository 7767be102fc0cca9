"""A dataset's rows as a linear model reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from foldwise.arrays import Floats, Rows, as_slice, rows_of
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.errors import FitError
from foldwise.kernels.encoding.design import Design
from foldwise.models.jobs import Event, Predicted, TrainingLoss
from foldwise.models.linear.basis import Basis, blocks, choose_basis, typical_values
from foldwise.models.linear.gram import Gram
from foldwise.models.linear.steps import Steps
from foldwise.threads import even_blocks, map_blocks

# A thread's share of a pass over the rows, and how many such shares are in memory between two pauses.
_SHARE_CELLS = 2**19
_WAVE_CELLS = 2**24
SHARE_WORK = 2**25
"""The multiplications in one thread's share of a pass: enough to hide the Python around it."""


def share_count(work: float, share: float = SHARE_WORK) -> int:
    """How many shares to cut so many multiplications into: one, or an even number, so that two cores end together."""
    return 2 * ceil(work / share / 2) if work > share / 4 else 1


def counted_rows(rows: Rows, weights: Floats) -> Rows:
    """`rows` without those that have no weight."""
    if len(rows) and weights.all():
        return rows
    counts = weights[rows] > 0
    if not counts.any():
        raise FitError("Every training row has a weight of zero.")
    return rows if counts.all() else rows[counts]


def read_rows(encoder: Encoder, dataset: Dataset, rows: Rows) -> Design:
    return encoder.transform(dataset.features, as_slice(rows), np.float64)


@dataclass(frozen=True, eq=False)
class Columns:
    """How any row becomes the columns of a fit. Targets are measured from `origins`."""

    encoder: Encoder
    basis: Basis
    origins: Floats

    @classmethod
    def suited_to(cls, dataset: Dataset, rows: Rows, encoder: Encoder, degree: int) -> "Columns":
        basis = choose_basis(dataset.features.numbers, rows, encoder.centres, degree, encoder.sparse_width)
        return cls(encoder, basis, typical_values(dataset.targets, rows))

    def weighted(self, dataset: Dataset, rows: Rows) -> tuple[Design, Floats]:
        """The rows' design, and their terms and targets multiplied by the roots of their weights."""
        place = as_slice(rows)
        design, roots = self.encoder.transform(dataset.features, place, np.float64), np.sqrt(dataset.weights[place])
        return design, self.basis.expand(design, roots, rows_of(dataset.targets, place) - self.origins)

    def gram(self, dataset: Dataset, rows: Rows, n_jobs: int | None) -> Steps[Floats]:
        """The weighted products of the columns and then the targets."""
        width = self.basis.width + len(self.origins)
        dense_width = width - self.basis.indicators

        def of_share(share: Rows) -> Floats:
            gram = Gram(dense_width, self.basis.indicators)
            # Blocks that fit the nearest caches would have the threads queue for the interpreter.
            with np.errstate(over="ignore", invalid="ignore"):
                for block in blocks(len(share), dense_width // 2, least=min(2 * dense_width, 2048)):
                    design, dense = self.weighted(dataset, share[block])
                    gram.add(dense, design, np.arange(len(dense)))
            return gram.matrix()

        size = max(_SHARE_CELLS // dense_width, min(2 * width, 4096), width**2 // (8 * dense_width**2) * 64)
        if len(rows) <= size:
            return of_share(rows)
        shares = [rows[block] for block in even_blocks(len(rows), size)]
        total, wave = np.zeros((width, width)), min(max(_WAVE_CELLS // width**2, 2), 16)
        for first in range(0, len(shares), wave):
            for part in map_blocks(of_share, shares[first : first + wave], n_jobs):
                total += part
            yield
        return total


@dataclass(frozen=True, eq=False)
class Fitted:
    """Several candidates' weights on one fold, as columns × candidates × outputs."""

    encoder: Encoder
    basis: Basis
    candidates: Sequence[int]
    weights: Floats
    losses: Floats | None = None
    """Each candidate's mean loss on the training rows, where the fit has it to hand."""

    def report(self, dataset: Dataset, number: int, fold: Fold, training: str) -> Iterator[Event]:
        yield from self.predictions(dataset, number, fold.test, held_out=True)
        yield from self.report_training(dataset, number, fold.train, training)

    def report_training(self, dataset: Dataset, fold: int, rows: Rows, training: str) -> Iterator[Event]:
        if training == "loss" and self.losses is not None:
            yield TrainingLoss(self.candidates, fold, self.losses)
        elif training != "none":
            yield from self.predictions(dataset, fold, rows, held_out=False)

    def outputs(self, dataset: Dataset, rows: Rows) -> Floats:
        flat = np.ascontiguousarray(self.weights).reshape(len(self.weights), -1)
        outputs = self.basis.outputs(read_rows(self.encoder, dataset, rows), flat)
        return outputs.reshape(len(rows), *self.weights.shape[1:])

    def predictions(self, dataset: Dataset, fold: int, rows: Rows, held_out: bool) -> Iterator[Predicted]:
        for block in blocks(len(rows), max(self.weights[0].size, self.encoder.dense_width)):
            yield Predicted(self.candidates, fold, rows[block], self.outputs(dataset, rows[block]), held_out)
