"""The steps of `select`, in order: set the rows out, choose the winner, and test it."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.api.columns import describe_columns
from foldwise.api.notes import copy_notes, specimen_findings
from foldwise.arguments import check_integer
from foldwise.arrays import Rows
from foldwise.automl.partition import Partition, may_bind, partition, require_apart
from foldwise.automl.portfolio import portfolio
from foldwise.automl.post_fit import PostFit
from foldwise.automl.racing import Budget, Contest, hold_contest
from foldwise.automl.refit import assemble
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.duplicates import find_duplicates
from foldwise.data.dataset.labelled_data import LabelledData, load_test_xy
from foldwise.data.dataset.row_hashes import RowValues
from foldwise.data.dataset.task import TaskGuess, code_target, resolve_task
from foldwise.data.formats.options import ReadOptions
from foldwise.data.table.sampling import require_room_to_fit, sampled_table
from foldwise.diagnostics.collect import Tested
from foldwise.diagnostics.record import Finding
from foldwise.errors import InputError
from foldwise.evaluation.scores import Scores, require_probabilities, score_model
from foldwise.metrics.definitions import find_metric
from foldwise.metrics.intervals import Score
from foldwise.metrics.logit_summary import needs_summary, too_many_probabilities
from foldwise.models.decision import Decision, DecisionOptions, default_decision
from foldwise.models.external import ExternalModel
from foldwise.models.unwrap import as_fitted_model
from foldwise.resampling.plan import CVPlan
from foldwise.resampling.splits import Split, make_folds, rows_of_unseen_classes
from foldwise.threads import one_blas_thread

# With more folds than this, as under leave-one-out, their models are too many to keep.
_MOST_FOLDS_AVERAGED = 25
# How far into a time limit the fits must end, and then the resampling behind the estimate.
_CONTEST_SHARE, _ESTIMATE_SHARE = 0.85, 0.93


@dataclass(frozen=True, eq=False)
class Setting:
    """The rows, read and divided. Nothing has been fitted."""

    problem: LabelledData
    guess: TaskGuess
    task: str | None
    parts: Partition
    development: LabelledData
    dataset: Dataset
    """The development rows, ready to fit to."""
    columns: list[dict[str, Any]]
    aside: LabelledData | None
    further: LabelledData | None = None
    """The user's own test rows."""

    @property
    def test(self) -> LabelledData | None:
        return self.aside if self.further is None else self.further

    def with_test_data(self, data: Any, read: ReadOptions | None) -> "Setting":
        schema = self.dataset.schema
        setting = self if data is None else replace(self, further=load_test_xy(data, self.problem, schema, read))
        if setting.further is not None:
            require_apart(self.problem, setting.further)
        if setting.test is not None:
            schema.features(setting.test.inputs)  # A fault in the test rows should show before the work, not after.
        return setting


def rows_to_use(data: Any, y: Any, cv: Any, max_rows: int | None, read: ReadOptions | None, seed: int) -> Any:
    """A sample if one is wanted, and otherwise `data`, unless it is a file that cannot be held."""
    if max_rows is None:
        require_room_to_fit(data, read)
        return data
    if not isinstance(y, str | None) or isinstance(cv, Split | list | tuple):
        raise InputError("max_rows samples a table that holds its target, so y and cv cannot be given row by row.")
    return sampled_table(data, read, check_integer("max_rows", max_rows, 1), seed)


def set_out(problem: LabelledData, task: str | None, cv: Any, test_size: float, seed: int) -> Setting:
    """This spends `problem`. The setting has one in its place."""
    guess = resolve_task(problem.target, task)
    parts = partition(problem, guess.is_classes, cv, test_size, seed)
    schema = problem.schema(parts.kept)
    columns = describe_columns(problem.inputs if problem.table is None else problem.table.frame, schema)
    problem = problem.into_store(schema, np.concatenate([parts.kept, parts.aside]))
    development, aside = problem.take(parts.kept), problem.take(parts.aside) if len(parts.aside) else None
    dataset = development.dataset(code_target(development.target, guess, task), schema)
    if needs_summary(dataset.coding, len(dataset)):
        hint = "In Python, fit an MLPClassifier, and compare settings with Search or cross_validate."
        raise too_many_probabilities("Comparing and blending models", dataset.coding, hint)
    return Setting(problem, guess, task, parts, development, dataset, columns, aside)


@dataclass(frozen=True, eq=False)
class Rules:
    """What the models are compared by."""

    plan: CVPlan
    decision_options: DecisionOptions
    decision: Decision | None
    trained_on: Rows
    """The rows that the winner will be fitted to."""
    notes: list[str]
    findings: list[Finding]


def lay_down_rules(setting: Setting, metric: Any, decision_options: DecisionOptions, seed: int) -> Rules:
    """Copies are kept together wherever foldwise cuts the folds."""
    dataset, parts = setting.dataset, setting.parts
    decision = decision_options.resolve(dataset.coding, default_decision(dataset.coding, dataset.constraints.strata))
    inputs = RowValues.of(dataset.features)
    copies = find_duplicates(inputs, dataset.targets)
    is_bound = copies is not None and may_bind(copies, dataset, parts.cv)
    bound = replace(dataset, groups=copies) if is_bound else dataset
    folds = make_folds(parts.cv, bound, seed, parts.repeats)
    # No model can know a class that it never saw, and what each would pay for one says nothing of its worth.
    unseen = rows_of_unseen_classes(bound, folds)
    plan = CVPlan(bound, folds, find_metric(metric, dataset, decision), seed, unseen)
    notes, findings = copy_notes(copies, folds, is_bound), specimen_findings(dataset, inputs)
    trained_on = folds[0].train if isinstance(parts.cv, Split) else bound.rows
    return Rules(plan, decision_options, decision, trained_on, notes, findings)


@dataclass(frozen=True)
class Clock:
    start: float
    seconds: float

    def at(self, share: float) -> float:
        return self.start + share * self.seconds

    def closing_seconds(self) -> float:
        """Testing and summing up pass over the rows a few times, as setting them out did."""
        return min(3 * (time.time() - self.start), 0.2 * self.seconds)


@dataclass(frozen=True, eq=False)
class Choice:
    contest: Contest
    lessons: PostFit
    model: Any
    estimate: Score


def choose(rules: Rules, models: Any, clock: Clock, will_refit: bool, n_jobs: int | None) -> Choice:
    plan, dataset, rows = rules.plan, rules.plan.dataset, rules.trained_on
    entrants = portfolio(models, plan)
    for entrant in entrants:
        require_probabilities(ExternalModel(entrant.estimator, dataset.coding), rules.decision)
    averages_folds = dataset.times is None and len(plan.folds) <= _MOST_FOLDS_AVERAGED
    with one_blas_thread:
        budget = Budget(clock.at(_CONTEST_SHARE) - clock.closing_seconds(), averages_folds, will_refit)
        contest = hold_contest(plan, entrants, budget, n_jobs)
        selector, lessons = contest.selector, PostFit.of(contest.selector, rules.decision, rules.decision_options)
        model = lessons.given_to(assemble(selector, dataset, rows, n_jobs, reuses_folds=averages_folds), dataset, rows)
        return Choice(contest, lessons, model, selector.estimate(n_jobs, clock.at(_ESTIMATE_SHARE)))


def put_to_the_test(setting: Setting, rules: Rules, model: Any, metric: Any) -> tuple[Scores | None, Tested | None]:
    if (test := setting.test) is None:
        return None, None
    fitted = as_fitted_model(model, test.target)
    response = fitted.response_for(rules.plan.metric.needs) or rules.plan.metric.needs
    outputs = fitted.outputs(test.inputs, response)
    tested = Tested(test, outputs, is_separate=setting.further is not None)
    return score_model(fitted, test, metric, rules.plan.seed, known_outputs={response: outputs}), tested


def refitted(setting: Setting, choice: Choice, n_jobs: int | None) -> Any:
    """The winner, trained again on every row."""
    problem = setting.problem if setting.further is None else setting.problem.joined(setting.further)
    dataset = problem.dataset(code_target(problem.target, setting.guess, setting.task), problem.schema())
    fitted = assemble(choice.contest.selector, dataset, dataset.rows, n_jobs, reuses_folds=False)
    return choice.lessons.for_classes(setting.dataset, dataset).given_to(fitted, dataset, dataset.rows)
