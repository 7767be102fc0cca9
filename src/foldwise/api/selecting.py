"""`select`: from a table and a target to a chosen model and its honest score."""

import time
from dataclasses import replace
from math import inf
from typing import Any

from foldwise.api.bits import bits_explained
from foldwise.api.columns import describe_columns
from foldwise.api.evidence import Tested, gather_evidence
from foldwise.api.notes import column_notes, contest_notes, copy_notes, specimen_notes
from foldwise.api.origin import origin_of
from foldwise.api.partition import Partition, may_bind, partition
from foldwise.api.portfolio import portfolio
from foldwise.api.result import Result
from foldwise.api.standings import held_out_predictions, leaderboard
from foldwise.api.winner import Lessons, decision_summary
from foldwise.arrays import Rows
from foldwise.data.dataset import Dataset
from foldwise.data.problem import ColumnNames, Problem, further_rows, pose_problem
from foldwise.data.reading.options import ReadOptions
from foldwise.data.repeats import find_copies
from foldwise.data.row_hashes import RowValues
from foldwise.data.task import Guess, code_target, settle_task
from foldwise.models.arguments import number, seed_from
from foldwise.models.decision import Decision, Wishes, default_decision
from foldwise.selection.assembly import assemble
from foldwise.selection.contest import Budget, hold_contest
from foldwise.selection.evaluation import model_outputs, require_probabilities, score_model
from foldwise.selection.judging import Entrant, Judge
from foldwise.selection.marking import Marking
from foldwise.selection.metrics import Metric, find_metric
from foldwise.selection.splits import Split, make_folds
from foldwise.threads import one_blas_thread

# With more folds than this, as under leave-one-out, their models are too many to keep.
_MOST_FOLDS_AVERAGED = 25
# How far into a time limit the fits must end, and then the resampling behind the estimate.
_CONTEST_SHARE, _ESTIMATE_SHARE = 0.85, 0.93


def select(
    data: Any,
    y: Any = None,
    *,
    target: ColumnNames | None = None,
    task: str | None = None,
    test_size: float = 0.2,
    test_data: Any = None,
    cv: Any = 5,
    groups: Any = None,
    order_by: Any = None,
    sample_weight: Any = None,
    metric: Any = None,
    models: Any = None,
    positive: Any = None,
    costs: Any = None,
    threshold: float | None = None,
    time_limit: float | None = None,
    refit: bool = False,
    read: ReadOptions | None = None,
    n_jobs: int | None = -1,
    random_state: Any = 0,
) -> Result:
    """Compare models by cross-validation, and score the winner once on rows that it never saw.

    Args:
        data: A path, or a pandas, Polars or Arrow frame; or, with `y`, the inputs alone.
        target: The column, or columns, to predict.
        task: "classification" or "regression", where the guess from the target is not wanted.
        test_size: The share or the number of rows to put aside first. 0 keeps them all for training.
        test_data: Test rows of your own instead: a path or a frame that holds the target, or `(X, y)`.
        cv: A number of folds, "loo", a `split(...)`, a list of index pairs or a scikit-learn splitter.
        groups: A column's name or a value for each row. A group's rows stay on one side of every split.
            A list of names groups by all of them, and those columns remain inputs.
        order_by: A name or values, for time. A model is then scored only on rows later than its training rows.
        sample_weight: The same, for weights, which reach both the fits and the scores.
        metric: What to choose by: a name, or a function `(y_true, y_pred)`.
        models: Any of "baseline", "linear", "polynomial" and "network", and estimators of your own, in a
            list or a dict by name.
        positive: The class of interest. The default is the rarer of two.
        costs: What a miss and a false alarm cost, as a pair. `predict` then gives the cheaper answer.
        threshold: The probability from which `predict` gives the positive class, if you would rather set it.
        time_limit: Seconds. The best model found by then is returned, so the result may vary between runs.
        refit: Train the winner again on all the rows, once it has been tested.
        read: How to read the file, where the reader's own findings are not wanted.
    """
    arguments = dict(locals())
    start, seconds = time.time(), inf if time_limit is None else number("time_limit", time_limit, may_be_zero=False)
    problem = pose_problem(data, y, target, read, groups=groups, order_by=order_by, sample_weight=sample_weight)
    seed, guess, wishes = seed_from(random_state), settle_task(problem.target, task), Wishes(positive, costs, threshold)
    parts = partition(problem, guess.is_classes, cv, test_size if test_data is None else 0, seed)
    dataset = _dataset(parts.development, guess, task)
    test = parts.test if test_data is None else further_rows(test_data, problem, dataset.schema, read)
    if test is not None:
        dataset.schema.features(test.inputs)  # A fault in the test rows should show before the work, not after.

    decision = wishes.settle(dataset.coding, default_decision(dataset.coding, dataset.facts.strata))
    marking, repeats = _marking(parts, dataset, find_metric(metric, dataset, decision), seed)
    budget = Budget(start + _CONTEST_SHARE * seconds, _averages_folds(marking), refit)
    with one_blas_thread:
        contest = hold_contest(marking, _entrants(models, marking, decision), budget, n_jobs)
        judge, lessons = contest.judge, Lessons.of(contest.judge, decision, wishes)
        rows = marking.folds[0].train if isinstance(parts.cv, Split) else marking.dataset.rows
        model = _winner(judge, lessons, marking.dataset, rows, n_jobs, budget.keeps_folds)
        estimate = judge.estimate(n_jobs, start + _ESTIMATE_SHARE * seconds)

    scores = None if test is None else score_model(model, test, metric, seed)
    tested = None
    if test is not None:
        outputs = model_outputs(model, test.inputs, dataset.coding, marking.metric.needs)
        tested = Tested(test, outputs, is_separate=test_data is not None)
    predictions = held_out_predictions(judge, problem, parts, model, tested)
    origin = origin_of(arguments, select.__kwdefaults__ or {}, seed)
    evidence = gather_evidence(judge, model, rows, parts.development, tested, origin)
    reading_notes = [*problem.notes, *column_notes(dataset.schema)]
    notes = [*reading_notes, *parts.notes, *map(str, evidence.findings), *repeats, *contest_notes(contest)]
    notes += [] if scores is None else scores.notes
    if refit:
        everything = _dataset(problem if test_data is None or test is None else problem.joined(test), guess, task)
        model = _winner(judge, lessons.for_classes(dataset, everything), everything, everything.rows, n_jobs, False)
        notes.append("The model was trained again on all the rows. The scores describe it as it was before that.")

    board = leaderboard(contest)
    return Result(
        model=model,
        winner=board.filter("chosen")["model"][0],
        leaderboard=board,
        estimate=estimate,
        test=scores,
        decision=decision_summary(judge, lessons.decision, wishes, scores),
        predictions=predictions,
        task=dataset.coding.task,
        task_reason=guess.reason,
        loss=dataset.coding.loss,
        metric=marking.metric.name,
        rows=len(problem),
        test_rows=0 if test is None else len(test),
        columns=describe_columns(problem.inputs if problem.table is None else problem.table.frame, dataset.schema),
        bits=bits_explained(judge, scores, estimate),
        notes=notes,
        evidence=replace(evidence, reading_notes=reading_notes),
    )


def _dataset(problem: Problem, guess: Guess, task: str | None) -> Dataset:
    return problem.dataset(code_target(problem.target, guess, task), problem.schema())


def _marking(parts: Partition, dataset: Dataset, metric: Metric, seed: int) -> tuple[Marking, list[str]]:
    """The folds, with copies kept together where foldwise cuts them; and the notes on repeated rows."""
    inputs = RowValues.of(dataset.features)
    copies = find_copies(inputs, dataset.targets)
    is_bound = copies is not None and may_bind(copies, dataset, parts.cv)
    bound = replace(dataset, groups=copies) if is_bound else dataset
    marking = Marking(bound, make_folds(parts.cv, bound, seed, parts.repeats), metric, seed)
    return marking, [*copy_notes(copies, marking.folds, is_bound), *specimen_notes(dataset, inputs)]


def _averages_folds(marking: Marking) -> bool:
    return marking.dataset.times is None and len(marking.folds) <= _MOST_FOLDS_AVERAGED


def _entrants(models: Any, marking: Marking, decision: Decision | None) -> list[Entrant]:
    entrants = portfolio(models, marking.dataset, marking.seed)
    for entrant in entrants:
        require_probabilities(entrant.estimator, marking.dataset.coding, decision)
    return entrants


def _winner(judge: Judge, lessons: Lessons, dataset: Dataset, rows: Rows, n_jobs: int | None, reuses: bool) -> Any:
    return lessons.given_to(assemble(judge, dataset, rows, n_jobs, reuses_folds=reuses), dataset, rows)
