"""Training a network on one more chunk, from where it stood."""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

import numpy as np

from foldwise.arguments import check_number
from foldwise.arrays import Array, Floats
from foldwise.data.dataset.target import TargetCoding, classification_coding, target_array
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.data.preprocessing.growth import grown_encoder
from foldwise.data.table.frames import column_names
from foldwise.errors import InputError
from foldwise.models.member import Member
from foldwise.models.mlp.config import MLPConfig
from foldwise.models.mlp.defaults import shrinkage
from foldwise.models.mlp.feed import Sample
from foldwise.models.mlp.optimizers import Adam
from foldwise.models.mlp.predictor import NetworkPredictor
from foldwise.models.mlp.warm_start import WarmStart
from foldwise.models.novelty.profile import shown
from foldwise.models.running_stats import RunningStats

# With no end in sight there can be no cosine, so the default rate falls as 1/√steps once these have been taken.
_RATE, _STEADY_STEPS, _DECAY = 0.003, 200, 0.5
# Later values are out of reach if they lie further from the first range than half its width. A few always may.
_MARGIN, _MOST_SHARE_OUT, _FEWEST_OUT = 0.5, 0.1, 20


def coding_of(y: Any, classes: Any, known: TargetCoding | None) -> TargetCoding:
    """The coding for a classifier's chunk. Labels need `classes` at first, since a chunk may lack some."""
    if (values := target_array(y)).size != len(values):
        return known or classification_coding(y)
    if classes is None:
        if known is None:
            raise InputError("classes must be passed on the first call to partial_fit: every label that y may hold.")
        return known
    given = classification_coding(np.repeat(target_array(classes), 2))
    if known is not None and given.classes.tolist() != known.classes.tolist():
        raise InputError(f"classes is {given.classes.tolist()}, but was {known.classes.tolist()} on the first call.")
    return known or replace(given, names=column_names(y))


def chunk_setup(network: Any, setup: MLPConfig, footing: WarmStart | None, rows_so_far: int) -> MLPConfig:
    """One epoch, of the network that there already is."""
    if network.patience is not None or getattr(network, "class_weight", None) == "balanced":
        raise InputError('patience and class_weight="balanced" need all the rows, so partial_fit cannot use them.')
    steps, optimizer = 0 if footing is None else footing.steps, setup.optimizer
    if network.optimizer is None:
        rate = _RATE * min(1, sqrt(_STEADY_STEPS / (steps + 1)))
        optimizer = Adam(rate, 0.9, 0.97, weight_decay=_DECAY * shrinkage(rows_so_far))
    elif optimizer.schedule != "constant" or check_number("warmup", optimizer.warmup) > 0:
        raise InputError(
            "A schedule and a warm-up need to know the last step, so partial_fit cannot use them. "
            "Lower optimizer__learning_rate between calls instead."
        )
    setup = replace(setup, optimizer=optimizer, epochs=1, seed=setup.seed + steps)
    if footing is None:
        return setup
    return replace(setup, recipe=footing.setup.recipe, hidden=footing.setup.hidden, activation=footing.setup.activation)


def with_history(member: Member, earlier: NetworkPredictor) -> Member:
    """Each call of `partial_fit` counts as an epoch."""
    latest = member.predictor
    assert isinstance(latest, NetworkPredictor)
    history = {name: np.append(earlier.history[name][: earlier.epochs], new) for name, new in latest.history.items()}
    return replace(member, predictor=replace(latest, epochs=earlier.epochs + 1, history=history))


@dataclass(frozen=True, eq=False)
class Reach:
    """The ranges that the scaling was made for, and how many later values have lain far outside them."""

    targets: Floats
    numbers: Floats | None = None
    """Until a second chunk comes, they are those of all the rows so far."""
    misses: Array | int = 0
    """For each number, and then each target quantity."""

    @classmethod
    def of(cls, sample: Sample) -> "Reach":
        targets = sample.dataset.targets[sample.rows, : None if not sample.dataset.coding.is_classification else 0]
        return cls(np.stack([targets.min(axis=0), targets.max(axis=0)]))

    def after(self, sample: Sample, before: RunningStats, chunk: RunningStats, seen: RunningStats) -> "Reach":
        """Refuse a chunk that leaves too many of the values so far out of reach."""
        dataset = sample.dataset
        numbers, inputs = before.extremes if self.numbers is None else self.numbers, len(seen.schema.numbers)
        numbers = np.where(numbers[0] < numbers[1], numbers, seen.extremes)  # One that never varied is scaled now.
        ranges = np.hstack([numbers, self.targets])
        low, high = ranges + _MARGIN * (ranges - ranges[::-1])
        extremes, misses = np.hstack([chunk.extremes, Reach.of(sample).targets]), np.zeros(len(low), int) + self.misses
        for place in np.flatnonzero((extremes[0] < low) | (extremes[1] > high)):
            table, column = (dataset.features.numbers, place) if place < inputs else (dataset.targets, place - inputs)
            values = table[sample.rows, column]
            misses[place] += np.count_nonzero((values < low[place]) | (values > high[place]))
        for place in np.flatnonzero(misses > max(_FEWEST_OUT, _MOST_SHARE_OUT * seen.rows)):
            name = f'Column "{seen.schema.numbers[place].name}"' if place < inputs else "The target"
            first, last = (
                shown(seen.schema.numbers[place], end) if place < inputs else f"{end:.7g}" for end in ranges[:, place]
            )
            raise InputError(
                f"{name} was scaled to the first chunk's range, {first} to {last}, but {misses[place]:,} of the "
                f"{seen.rows:,} rows so far lie far outside it. Shuffle the rows, or make the first chunk a random "
                "sample of them all."
            )
        return Reach(self.targets, numbers, misses)


def made_ready(footing: WarmStart, sample: Sample, before: RunningStats) -> WarmStart:
    """With an input for every level and gap of the sample, and a scale for each column that varies at last."""
    dataset = sample.dataset
    encoder, places = grown_encoder(footing.encoder, before.schema, dataset.schema, dataset.features, sample.rows)
    if np.isinf(encoder.scales).any() or not encoder.sparse_factors.all():
        encoder = _with_late_scales(encoder, dataset.encoder(encoder.recipe, sample.rows), before, sample)
    return footing.widened(encoder, np.concatenate([np.arange(encoder.dense_width), encoder.dense_width + places]))


def _with_late_scales(encoder: Encoder, fresh: Encoder, before: RunningStats, sample: Sample) -> Encoder:
    """A column that has been constant has been 0 to the network, and its constant stays 0."""
    centres = np.where(np.isnan(before.extremes[0]) & np.isinf(encoder.scales), fresh.centres, encoder.centres)
    distances = np.nan_to_num(abs(sample.dataset.features.numbers[sample.rows] - centres)).max(axis=0)
    scales = np.where(np.isinf(encoder.scales) & (distances > 1e-13 * abs(centres)), distances / 2, encoder.scales)
    factors = np.where(encoder.sparse_factors == 0, fresh.sparse_factors, encoder.sparse_factors)
    return replace(encoder, centres=centres, scales=scales, sparse_factors=factors)
