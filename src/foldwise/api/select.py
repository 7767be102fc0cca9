"""`select`: from a table and a target to a chosen model and its honest score."""

import time
from dataclasses import replace
from math import inf
from typing import Any

from foldwise.api.notes import column_notes, contest_notes
from foldwise.api.origin import origin_of
from foldwise.api.result import Result
from foldwise.api.steps import (
    Choice,
    Clock,
    Rules,
    Setting,
    choose,
    lay_down_rules,
    put_to_the_test,
    refitted,
    rows_to_use,
    set_out,
)
from foldwise.arguments import check_number, seed_from
from foldwise.automl.leaderboard import held_out_predictions, leaderboard
from foldwise.automl.post_fit import decision_summary
from foldwise.data.dataset.labelled_data import ColumnNames, load_xy
from foldwise.data.formats.options import ReadOptions
from foldwise.diagnostics.bits import bits_explained
from foldwise.diagnostics.collect import gather_evidence
from foldwise.diagnostics.record import Provenance
from foldwise.models.decision import DecisionOptions
from foldwise.notes import word_notes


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
    max_rows: int | None = None,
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
        max_rows: Use a random sample of this many of the table's rows. A file is sampled as it is read.
        refit: Train the winner again on all the rows, once it has been tested.
        read: How to read the file, where the reader's own findings are not wanted.
    """
    arguments = dict(locals())
    clock = Clock(time.time(), inf if time_limit is None else check_number("time_limit", time_limit, may_be_zero=False))
    seed = seed_from(random_state)
    roles = {"groups": groups, "order_by": order_by, "sample_weight": sample_weight}
    problem = load_xy(rows_to_use(data, y, cv, max_rows, read, seed), y, target, read, None, **roles)
    setting = set_out(problem, task, cv, test_size if test_data is None else 0, seed).with_test_data(test_data, read)
    rules = lay_down_rules(setting, metric, DecisionOptions(positive, costs, threshold), seed)
    choice = choose(rules, models, clock, refit, n_jobs)
    result = _result(setting, rules, choice, metric, origin_of(arguments, select.__kwdefaults__ or {}, seed), n_jobs)
    if not refit:
        return result
    note = "The model was trained again on all the rows. The scores describe it as it was before that."
    return replace(result, model=refitted(setting, choice, n_jobs), notes=[*result.notes, note])


def _result(
    setting: Setting, rules: Rules, choice: Choice, metric: Any, origin: Provenance, n_jobs: int | None
) -> Result:
    problem, parts, dataset, selector = setting.problem, setting.parts, setting.dataset, choice.contest.selector
    scores, tested = put_to_the_test(setting, rules, choice.model, metric)
    diagnostics = gather_evidence(selector, choice.model, rules.trained_on, setting.development, tested, origin, n_jobs)
    findings = [*diagnostics.findings, *rules.findings]
    reading_notes, board = [*word_notes(problem.notes), *column_notes(dataset.schema)], leaderboard(choice.contest)
    notes = [*reading_notes, *parts.notes, *map(str, findings), *rules.notes, *contest_notes(choice.contest)]
    return Result(
        model=choice.model,
        winner=board.filter("chosen")["model"][0],
        leaderboard=board,
        estimate=choice.estimate,
        test=scores,
        decision=decision_summary(selector, choice.lessons.decision, rules.decision_options, scores),
        predictions=held_out_predictions(selector, problem, setting.development, choice.model, tested),
        task=dataset.coding.task,
        task_reason=setting.guess.reason,
        loss=dataset.coding.loss.name,
        metric=rules.plan.metric.name,
        rows=len(problem),
        test_rows=0 if setting.test is None else len(setting.test),
        columns=setting.columns,
        bits=bits_explained(selector, scores, choice.estimate),
        notes=notes if scores is None else [*notes, *scores.notes],
        diagnostics=replace(diagnostics, findings=findings, reading_notes=reading_notes),
    )
