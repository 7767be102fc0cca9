"""`select`: from a table and a target to a chosen model and its honest score."""

import time
from typing import Any

from foldwise.api.provenance import provenance_of
from foldwise.api.result import Result
from foldwise.arguments import check_integer, seed_from
from foldwise.automl.estimates import estimate_scores
from foldwise.automl.final_test import evaluate_on_test
from foldwise.automl.forecasting import without_early_folds
from foldwise.automl.held_out import held_out_predictions
from foldwise.automl.leaderboard import make_leaderboard
from foldwise.automl.partition import make_cv_plan, split_train_test
from foldwise.automl.portfolio import make_candidates
from foldwise.automl.post_fit import learn_post_fit
from foldwise.automl.racing import score_candidates
from foldwise.automl.refit import fit_winner
from foldwise.automl.selector import ModelSelector
from foldwise.automl.threshold import decision_summary
from foldwise.automl.time_limit import NoTimeToRefit, TimeLimit
from foldwise.data.dataset.loading import ColumnNames, load_xy
from foldwise.data.formats.options import ReadOptions
from foldwise.data.table.sampling import require_memory_to_fit, sample_table
from foldwise.diagnostics.bits import bits_explained
from foldwise.diagnostics.collect import collect_diagnostics
from foldwise.errors import InputError
from foldwise.evaluation.in_memory import require_probabilities
from foldwise.metrics.definitions import find_metric
from foldwise.metrics.intervals import UNDEFINED
from foldwise.models.decision import DecisionOptions, default_decision
from foldwise.models.external import ExternalModel
from foldwise.models.unwrap import as_fitted_model
from foldwise.notes import word_notes
from foldwise.resampling.folds import refit_rows
from foldwise.resampling.splits import Split
from foldwise.threads import one_blas_thread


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
    keep_outliers: bool = False,
    refit: bool | None = None,
    read: ReadOptions | None = None,
    n_jobs: int | None = -1,
    random_state: Any = 0,
) -> Result:
    """Compare models by cross-validation, score the winner once on rows that it never saw, and refit it.

    Args:
        data: A path, or a pandas, Polars or Arrow frame; or, with `y`, the inputs alone.
        y: The target's values, if `data` does not hold it.
        target: The column, or columns, to predict.
        task: "classification" or "regression". The default is inferred from the target.
        test_size: The fraction or the number of rows to put aside first. 0 keeps them all for training.
        test_data: Test rows of your own instead: a path or a frame that holds the target, or `(X, y)`.
        cv: A number of folds, "loo", a `split(...)`, a list of index pairs or a scikit-learn splitter.
        groups: A column's name or a value for each row. A group's rows stay on one side of every split.
            A list of names groups by all of them, and those columns remain inputs.
        order_by: A name or values, for time. A model is then scored only on rows later than its training rows.
        sample_weight: A column's name or a weight for each row, used in both the fits and the scores.
        metric: What to choose by: a name, a scikit-learn scorer, or a function `(y_true, y_pred)`.
        models: Any of "baseline", "linear", "polynomial" and "network", and estimators of your own, in a
            list or a dict by name.
        positive: The class of interest. The default is the rarer of two.
        costs: The costs of a false negative and a false positive. `predict` then minimises the expected cost.
        threshold: The probability from which `predict` gives the positive class, if you would rather set it.
        time_limit: Seconds. The best model found by then is returned, so the result may vary between runs.
        max_rows: Use a random sample of this many of the table's rows. A file is sampled as it is read.
        keep_outliers: Use the rows that hold a wild value, such as 1950 among values near 195. They are left out
            otherwise.
        refit: Whether to train the winner again on all the rows, once it has been tested. By default it is, unless
            the test rows are your own, from `test_data` or a `split(...)`, or `time_limit` has run out.
        read: Overrides what is detected about the file's format.
        n_jobs: The number of threads; -1 is every core.
        random_state: Seeds every random choice.
    """
    arguments = dict(locals())
    limit = TimeLimit.starting_now(time_limit, will_refit=bool(refit))
    seed = seed_from(random_state)

    # Load the table, split off the test rows, and plan the cross-validation.
    source = _limit_rows(data, y, cv, max_rows, read, seed)
    labelled = load_xy(source, y, target, read, groups=groups, order_by=order_by, sample_weight=sample_weight)
    split = split_train_test(
        labelled,
        task=task,
        cv=cv,
        test_size=test_size,
        test_data=test_data,
        read=read,
        seed=seed,
        keep_outliers=keep_outliers,
    )
    coding = split.dataset.coding
    decision_options = DecisionOptions(positive, costs, threshold)
    decision = decision_options.resolve(coding, default_decision(coding, split.dataset.constraints.strata))
    plan, plan_notes = make_cv_plan(split, find_metric(metric, split.dataset, decision), seed)
    candidates = make_candidates(models, plan)
    plan = without_early_folds(plan, candidates)
    for candidate in candidates:
        require_probabilities(ExternalModel(candidate.estimator, coding), decision)

    # Choose the winner and fit it. None of this sees the test rows.
    training_rows = refit_rows(split.cv, plan.dataset, plan.folds)
    with one_blas_thread:
        start = time.time()
        scored = score_candidates(plan, candidates, limit, n_jobs)
        selector = ModelSelector(plan, scored.results)
        post_fit = learn_post_fit(selector, decision, decision_options)
        model = fit_winner(selector.winner, plan.dataset, training_rows, n_jobs)
        model = post_fit.apply(model, plan.dataset, training_rows)
        fitting_seconds = time.time() - start
        estimates, oof_losses = estimate_scores(selector, post_fit.decision, n_jobs, limit.estimate_deadline)

    # Test it once, and describe it.
    tested_model = as_fitted_model(model, split.train.target)
    test = evaluate_on_test(tested_model, split.test, plan, metric, oof_losses)
    test_scores = None if test is None else test.scores
    notes = [*split.notes, *plan_notes, *scored.notes]
    if test_scores is not None:
        notes += test_scores.note_records
    if refit is None and split.test is not None and test_data is None and not isinstance(cv, Split):
        refit = limit.has_time_to_refit(selector.winner, fitting_seconds)
        if not refit:
            notes.append(NoTimeToRefit())
    provenance = provenance_of(arguments, select.__kwdefaults__ or {}, seed)
    diagnostics = collect_diagnostics(
        model, selector, split, test, notes, provenance, n_jobs, metric, limit.checks_deadline
    )
    leaderboard = make_leaderboard(selector, scored.unscored)

    if refit:
        full = split.full_dataset()
        model = fit_winner(selector.winner.without_fold_models(), full, full.rows, n_jobs)
        model = post_fit.apply(model, full, full.rows)

    return Result(
        model=model,
        winner=leaderboard.filter("chosen")["model"][0],
        leaderboard=leaderboard,
        estimate=estimates.get(plan.metric.name, UNDEFINED),
        estimates=estimates,
        test=test_scores,
        refitted=bool(refit),
        decision=decision_summary(plan, post_fit.decision, decision_options, estimates, test_scores),
        predictions=held_out_predictions(tested_model, selector, split, test),
        task=coding.task,
        task_reason=split.task_guess.reason,
        loss=coding.loss.name,
        metric=plan.metric.name,
        rows=len(split.all_rows),
        test_rows=0 if split.test is None else len(split.test),
        columns=split.columns,
        bits=bits_explained(plan.dataset, estimates, test_scores),
        notes=word_notes(diagnostics.notes),
        diagnostics=diagnostics,
    )


def _limit_rows(data: Any, y: Any, cv: Any, max_rows: int | None, read: ReadOptions | None, seed: int) -> Any:
    """A random sample of `max_rows` rows; or else `data` itself, after checking that it will fit in memory."""
    if max_rows is None:
        require_memory_to_fit(data, read)
        return data
    if not isinstance(y, str | None) or isinstance(cv, Split | list | tuple):
        raise InputError("max_rows samples a table that holds its target, so y and cv cannot be given row by row.")
    return sample_table(data, read, check_integer("max_rows", max_rows, 1), seed)
