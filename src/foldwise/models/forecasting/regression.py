"""Estimating a trend and a moving level, with an additive ridge regression standing in for the other inputs.

The other inputs are partialled out once (Frisch-Waugh-Lovell), so that each treatment of time costs one small solve.
"""

from itertools import combinations

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array, hstack

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.calendar import CALENDAR_PARTS
from foldwise.data.preprocessing.config import MAX_LEVELS, EncoderConfig
from foldwise.data.preprocessing.encoder import fit_encoder
from foldwise.data.preprocessing.training_data import subsample_rows
from foldwise.data.table.features import CALENDAR
from foldwise.models.forecasting.level import fit_level
from foldwise.models.forecasting.terms import (
    calendar_codes,
    clock_values,
    harmonics_of,
    hats,
    level_knots,
    possible_seasons,
    recent,
)
from foldwise.models.forecasting.treatment import TimeColumns, TimeTreatment, positions
from foldwise.models.forecasting.trend import Level, Season, Trend, harmonics

# These bound the cost. The other inputs need only be modelled well enough not to drown the trend.
_MAX_ROWS = 20_000
_MAX_CELLS = 2**22
_MAX_COLUMNS = 600
_MAX_BINS = 24
_ROWS_PER_COLUMN = 20
# Ridge penalties, in rows. A slope's only keeps collinear columns solvable.
_PENALTY = 1.0
_MIN_PENALTY = 1e-3
_SLOPE_PENALTY = 1e-6
# A level that moves does so between its knots too, where a quick cycle can explain this much of the noise by luck.
_LUCKY_FRACTION = 0.05
_MAX_SLOW_ROUNDS = 4


class TimeRegression:
    """Fitted to `rows` alone, some of which must have weight. Classes are treated as 0/1 quantities."""

    def __init__(self, dataset: Dataset, rows: Rows, columns: TimeColumns) -> None:
        self._dataset = dataset
        self._columns = columns
        self._times = clock_values(dataset, columns)
        self._moving = np.array(positions(dataset.schema, columns.names), np.int64)
        rows = self._sample(rows)
        self._n_rows = len(rows)
        weights = dataset.weights[rows] / dataset.weights[rows].mean()
        self._fit_scales(rows, weights)
        self._knots = level_knots(self._times[rows])
        self._encoder = fit_encoder(self._config(), dataset.schema, dataset.features, rows, dataset.weights)

        blocks = self._blocks(rows)
        ends = np.cumsum([block.shape[1] for block in blocks.values()])
        self._indices = dict(zip(blocks, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        terms = np.hstack(list(blocks.values()))
        others = self._other_inputs(rows)
        self._kept = _most_related(others, blocks["targets",], weights)
        others = others[:, self._kept]
        weighted = csr_array(others.T * weights)
        cross = weighted @ terms
        gram = (weighted @ others).toarray()
        gram[np.diag_indices(len(gram))] += np.where(self._kept == 0, 0, _PENALTY)
        self._projection = cho_solve(cho_factor(gram), cross)
        self._gram = (terms.T * weights) @ terms - cross.T @ self._projection
        self._season_penalty = _noise_fraction(self._gram, self._terms("targets"), self._n_rows, len(self._kept))

    def trend(self, treatment: TimeTreatment) -> Trend:
        """Without a clock its level is left with none to follow, and is in ranks of time."""
        schema = self._dataset.schema
        coefficients = -self._solve(treatment)[0] * self._target_scales
        is_line = np.isin(self._moving, positions(schema, treatment.extrapolated))
        slopes = (coefficients[self._terms("lines")] / self._scales[:, np.newaxis])[is_line]
        level = season = None
        if (values := coefficients[self._terms("level")]).any():
            level = Level(self._knots, values)
        if (weights := coefficients[self._terms("season", *treatment.periods)]).any():
            fractions, scales = harmonics_of(treatment.periods)
            season = Season(fractions, weights * scales[:, np.newaxis])
        clock = next(iter(positions(schema, [self._columns.clock])), None)
        return Trend(self._moving[is_line], self._centres[is_line], slopes, clock, level, season)

    def logit_continuation(self, treatment: TimeTreatment) -> Trend:
        """The trend in the clock for a classifier's logits: 0 over the training rows, and a straight line beyond.

        As in linear discriminant analysis, the logits' slopes are the probabilities' over the residual covariance.
        """
        trend = self.trend(treatment)
        weights = self._solve(treatment)[0] * self._target_scales
        covariance = weights.T @ self._gram @ weights / self._n_rows
        if not np.isclose(self._target_centres.sum(), 1):  # The labels do not exclude each other.
            covariance = np.diag(covariance.diagonal())
        is_clock = trend.columns == trend.clock
        slopes = trend.slopes[is_clock] @ np.linalg.pinv(covariance, 1e-6, hermitian=True)
        ends = self._knots[[0, -1]]
        cancelling = Level(ends, (ends[-1] - ends)[:, np.newaxis] * slopes)
        return Trend(trend.columns[is_clock], ends[-1:], slopes, trend.clock, cancelling)

    def squared_errors(self, treatments: list[TimeTreatment], rows: Rows) -> Floats:
        """Treatments × outputs: the mean on these rows, in units of each output's training variance."""
        rows = self._sample(rows)
        terms = np.hstack(list(self._blocks(rows).values()))
        terms -= self._other_inputs(rows)[:, self._kept] @ self._projection
        weights = self._dataset.weights[rows] / self._dataset.weights[rows].sum()
        gram = (terms.T * weights) @ terms
        return np.array([(each * (gram @ each)).sum(axis=0) for each, _ in map(self._solve, treatments)])

    def deviance(self, treatment: TimeTreatment) -> float:
        """−2 log marginal likelihood, up to a constant. Unlike a plain fit's, it allows for what a level can mimic."""
        return self._solve(treatment)[1]

    def _solve(self, treatment: TimeTreatment) -> tuple[Floats, float]:
        """The weights that turn the terms into residuals, as terms × outputs, and the deviance."""
        lines = self._terms("lines")[np.isin(self._moving, positions(self._dataset.schema, treatment.extrapolated))]
        calendar = [self._terms(part) for part in treatment.calendar]
        fixed = np.concatenate([lines, self._terms("season", *treatment.periods), *calendar])
        knots = self._terms("level")
        targets = self._terms("targets")
        rest = np.concatenate([knots, targets])
        penalties = np.diag(np.where(np.isin(fixed, lines), _SLOPE_PENALTY, self._season_penalty))
        cross = self._gram[np.ix_(fixed, rest)]
        projection = np.linalg.solve(self._gram[np.ix_(fixed, fixed)] + penalties, cross)
        gram = self._gram[np.ix_(rest, rest)] - cross.T @ projection
        level = fit_level(gram, len(knots), max(self._n_rows / 2, self._n_rows - len(self._kept)))
        weights = np.zeros((len(self._gram), len(targets)))
        weights[knots] = -level.values
        weights[targets] = np.eye(len(targets))
        weights[fixed] = -projection @ weights[rest]
        if len(knots) > 1 and self._columns.clock in treatment.extrapolated:
            # Least squares makes the slope the mean of the level's moves, so one jump would tilt it. Trimming them
            # leaves the fit to the training rows as it is.
            (clock,) = np.flatnonzero(np.isin(self._moving, positions(self._dataset.schema, [self._columns.clock])))
            times = (self._knots - self._knots[-1])[:, np.newaxis] / self._scales[clock]
            slopes = np.diff(level.lasting, axis=0) / np.diff(times, axis=0)
            shared = _trimmed_mean(recent(slopes) if treatment.is_slope_recent else slopes)
            weights[knots] += shared * times
            weights[self._terms("lines")[clock]] -= shared
        _, complexity = np.linalg.slogdet(np.eye(len(fixed)) + self._gram[np.ix_(fixed, fixed)] / self._season_penalty)
        n_quick = len(calendar) + sum(np.ptp(self._knots) > _MAX_SLOW_ROUNDS * each for each in treatment.periods)
        luck = _LUCKY_FRACTION * self._n_rows * n_quick * level.values.any(axis=0)
        return weights, float((level.deviances + complexity + luck).sum())

    def _terms(self, *key: str | float) -> Array:
        """The positions of a block's columns, if there is such a block."""
        return self._indices.get(key, np.empty(0, np.intp))

    def _sample(self, rows: Rows) -> Rows:
        dataset = self._dataset
        width = len(dataset.schema.inputs) + dataset.coding.n_outputs
        return subsample_rows(rows[dataset.weights[rows] > 0], min(_MAX_ROWS, max(500, _MAX_CELLS // width)))

    def _fit_scales(self, rows: Rows, weights: Floats) -> None:
        self._centres, self._scales = _mean_and_std(self._dataset.features.numbers[np.ix_(rows, self._moving)], weights)
        self._target_centres, self._target_scales = _mean_and_std(self._targets(rows), weights)

    def _targets(self, rows: Rows) -> Floats:
        coding = self._dataset.coding
        return coding.loss.dense_targets(self._dataset.targets[rows], coding.n_outputs).astype(np.float64)

    def _config(self) -> EncoderConfig:
        schema = self._dataset.schema
        columns = self._columns
        return EncoderConfig(
            "standard",
            bins=min(_MAX_BINS, self._affordable_columns // max(1, len(schema.numbers) - 1)),
            max_levels=min(MAX_LEVELS, 1 + _MAX_COLUMNS // max(1, len(schema.categories))),
            held=positions(schema, columns.drifting),
            hidden=positions(schema, [columns.clock, *columns.counters]),
        )

    @property
    def _affordable_columns(self) -> int:
        return min(_MAX_COLUMNS // 2, self._n_rows // _ROWS_PER_COLUMN)

    def _other_inputs(self, rows: Rows) -> csr_array:
        """A constant, the encoded inputs and, if they are few, the products of pairs of numbers."""
        design = self._encoder.transform(self._dataset.features, rows, np.float64)
        dense = np.delete(design.dense.astype(np.float64), self._encoder.config.hidden, axis=1)
        n_pairs = dense.shape[1] * (dense.shape[1] - 1) // 2
        pairs = combinations(dense.T, 2) if n_pairs <= min(self._affordable_columns, _MAX_BINS) else ()
        dense = np.column_stack([np.ones(len(rows)), dense, *(first * second for first, second in pairs)])
        sparse = csr_array((design.values, design.indices, design.starts), (len(rows), self._encoder.sparse_width))
        return hstack([csr_array(dense), sparse], format="csr", dtype=np.float64)

    def _blocks(self, rows: Rows) -> dict[tuple[str | float, ...], Floats]:
        """The targets, and the terms of every treatment."""
        features = self._dataset.features
        blocks: dict[tuple[str | float, ...], Floats] = {
            ("targets",): (self._targets(rows) - self._target_centres) / self._target_scales,
            ("lines",): np.nan_to_num((features.numbers[np.ix_(rows, self._moving)] - self._centres) / self._scales),
        }
        times = self._times[rows]
        blocks["level",] = hats(times, self._knots)
        for periods in possible_seasons(self._dataset, self._columns):
            fractions, scales = harmonics_of(periods)
            blocks["season", *periods] = harmonics(times, fractions) * scales
        for part, codes in calendar_codes(self._dataset, self._columns, rows).items():
            blocks[part,] = np.equal.outer(codes, range(CALENDAR[CALENDAR_PARTS.index(part)])).astype(np.float64)
        return blocks


def _noise_fraction(gram: Floats, targets: Array, n_rows: int, n_others: int) -> float:
    """The fraction of the targets' variance that no term explains, or 1 if the rows are too few to tell.

    As a ridge penalty it lets a term be as large as the target. Under a heavier one, the level absorbs a season.
    """
    terms = np.delete(np.arange(len(gram)), targets)
    if (degrees_of_freedom := n_rows - n_others - len(terms)) < max(1, len(terms)):
        return _PENALTY
    cross = gram[np.ix_(terms, targets)]
    explained = cross * np.linalg.solve(gram[np.ix_(terms, terms)] + _MIN_PENALTY * np.eye(len(terms)), cross)
    noise = (gram.diagonal()[targets] - explained.sum(axis=0)).min() / degrees_of_freedom
    return float(np.clip(noise, _MIN_PENALTY, _PENALTY))


def _trimmed_mean(values: Floats) -> Floats:
    n_trimmed = len(values) // 4
    return np.asarray(np.sort(values, axis=0)[n_trimmed : len(values) - n_trimmed].mean(axis=0))


def _mean_and_std(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Of each column's observed values. A constant column gets a scale of 1."""
    values = values.astype(np.float64)
    totals = np.maximum(weights @ ~np.isnan(values), np.finfo(float).tiny)
    means = weights @ np.nan_to_num(values) / totals
    deviations = np.nan_to_num(values - means)
    peaks = abs(deviations).max(axis=0)
    varies = peaks > 1e-12 * abs(means)
    peaks = np.where(varies, peaks, 1)  # Dividing by these first keeps the squares in range.
    return means, np.where(varies, peaks * np.sqrt(weights @ np.square(deviations / peaks) / totals), 1)


def _most_related(inputs: csr_array, targets: Floats, weights: Floats) -> Array:
    """The constant, which comes first, and as many of the other columns as can be afforded."""
    if inputs.shape[1] <= _MAX_COLUMNS:
        return np.arange(inputs.shape[1])
    explained = np.square(inputs.T @ (targets.T * weights).T).sum(axis=1) / (inputs.power(2).T @ weights + _PENALTY)
    explained[0] = np.inf
    return np.sort(np.argsort(-explained, kind="stable")[:_MAX_COLUMNS])
