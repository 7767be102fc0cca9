"""What `select` does differently under `order_by`: its candidates treat time alike, and a note says how."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from foldwise.automl.time_treatment import choose_time_treatment
from foldwise.models.family import Candidate
from foldwise.models.forecasting.detrending import Detrending
from foldwise.models.forecasting.terms import clock_values
from foldwise.models.forecasting.treatment import YEAR, TimeTreatment
from foldwise.notes import Interface, Note
from foldwise.resampling.plan import CVPlan
from foldwise.wording import join_names, join_quoted, plural

_MIN_SCORED_FOLDS = 2
_SHORT_SEASONS = {1.0: "a daily season", 7.0: "a weekly season"}


def with_time_treated(baseline: Candidate, models: list[Candidate], plan: CVPlan) -> list[Candidate]:
    """Choose one treatment of time for these candidates, and set it on their estimators."""
    treatment = choose_time_treatment(plan)
    has_trend = Detrending.fit(treatment, plan.dataset, plan.dataset.rows, is_linear=False).trend is not None
    # Half of the flexible models also see the clock, and the blend then weighs the two kinds at no extra cost.
    expensive = [candidate for candidate in models if candidate.family.is_expensive]
    has_logit_trend = plan.dataset.coding.loss.has_temperature and treatment.columns.clock in treatment.extrapolated
    # Without a trend so far the constant is treated too, so that it follows a level that moves in the newest rows.
    for candidate in models if has_trend else [baseline, *models]:
        shows_clock = treatment.shows_clock or candidate in expensive[1::2]
        continues_logits = has_logit_trend and candidate in expensive
        candidate.estimator.time_treatment = replace(
            treatment, shows_clock=shows_clock, continues_logits=continues_logits
        )
    # A constant that has lost to a trend must not come back as the simplest within a wide standard error.
    return [replace(baseline, can_win=baseline.can_win and not has_trend), *models]


def without_early_folds(plan: CVPlan, candidates: Sequence[Candidate]) -> CVPlan:
    """The plan, with no weight on the folds that train on less than one round of the season that was chosen.

    Their errors say nothing of a model that has seen it all, and would swamp the differences between the candidates.
    """
    treatment = _treatment_of(candidates)
    n_early = 0 if treatment is None else _count_early_folds(plan, treatment)
    if not n_early:
        return plan
    early = np.setdiff1d(plan.oof_rows[plan.oof_folds < n_early], plan.oof_rows[plan.oof_folds >= n_early])
    return replace(plan, excluded_rows=early if plan.excluded_rows is None else np.union1d(early, plan.excluded_rows))


def _count_early_folds(plan: CVPlan, treatment: TimeTreatment) -> int:
    times = clock_values(plan.dataset, treatment.columns)
    longest = treatment.longest_cycle
    n_early = sum(
        1 for _ in takewhile(lambda fold: np.ptp(times[fold.train]) < longest, plan.folds[:-_MIN_SCORED_FOLDS])
    )
    return n_early if plan.weights[plan.oof_rows[plan.oof_folds >= n_early]].any() else 0


def _treatment_of(candidates: Iterable[Candidate]) -> TimeTreatment | None:
    treatments = (getattr(candidate.estimator, "time_treatment", None) for candidate in candidates)
    return next(filter(None, treatments), None)


def time_notes(plan: CVPlan, candidates: Iterable[Candidate]) -> list[Note]:
    if (treatment := _treatment_of(candidates)) is None:
        return []
    n_early_folds = 0 if plan.excluded_rows is None else _count_early_folds(plan, treatment)
    dates = [column.name for column in plan.dataset.schema.numbers if column.kind == "date"]
    return [TimeTreated(treatment, n_early_folds, is_clock_a_date=treatment.columns.clock in dates)]


@dataclass(frozen=True)
class TimeTreated(Note):
    treatment: TimeTreatment
    n_early_folds: int
    is_clock_a_date: bool

    def text(self, interface: Interface) -> str:
        treatment = self.treatment
        columns = treatment.columns
        trend = f"a straight trend in {join_quoted(treatment.extrapolated)}" if treatment.extrapolated else "no trend"
        sentences = [f"By forward validation, {trend} carries on past the training rows."]
        if treatment.is_slope_recent:
            sentences.append("Its slope in time is that of the latest third of them.")
        if columns.clock is None:
            sentences.append("No input tells the time; a trend in time would need such a column.")
        if not treatment.shows_clock:
            sentences.append("Forecasts keep a move in the target's level only if it seems to last.")
        names = {YEAR: "a yearly season", **(_SHORT_SEASONS if self.is_clock_a_date else {})}
        seasons = [names.get(period, f"a season of length {period:.5g}") for period in treatment.periods]
        if cycles := [*seasons, *(f"the {part}" for part in treatment.calendar)]:
            sentences.append(f'From "{columns.clock}" the models take {join_names(cycles)}.')
        if held := [name for name in (*columns.counters, *columns.drifting) if name not in treatment.extrapolated]:
            sentences.append(f"Later values of {join_quoted(held)} are held within the training range.")
        if self.n_early_folds:
            folds = plural(self.n_early_folds, "early fold")
            sentences.append(f"The scores leave out {folds} that trained on less than a whole season.")
        return " ".join(sentences)
