"""`foldwise fit`."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldwise.cli.cluster import SchedulerAddress, using_cluster
from foldwise.cli.options import AsJson, Costs, Groups, OrderBy, Positive, Threshold, Weights, parse_costs, parse_groups
from foldwise.cli.reading import with_reading_flags
from foldwise.data.formats.options import ReadOptions
from foldwise.errors import InputError
from foldwise.notes import Interface, word_notes
from foldwise.storage.atomic import refuse_to_overwrite, write_files

if TYPE_CHECKING:
    from foldwise.api.result import Result
    from foldwise.models.linear.formula import Formula

# In characters: about a screenful.
_MAX_FORMULA_LENGTH = 8000


@with_reading_flags
def fit(
    file: Annotated[Path, typer.Argument(help="The table.")],
    target: Annotated[
        list[str],
        typer.Option(metavar="COL", help="The column to predict: a name, or a position from 1. May be repeated."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")] = Path("foldwise-out"),
    task: Annotated[str | None, typer.Option(help="classification or regression, instead of the guess.")] = None,
    test_size: Annotated[float, typer.Option(help="The fraction, or number, of rows to put aside.")] = 0.2,
    test_data: Annotated[Path | None, typer.Option(help="A file of test rows, instead.")] = None,
    cv: Annotated[str, typer.Option(help="A number of folds, or loo for leave-one-out.")] = "5",
    groups: Groups = None,
    order_by: OrderBy = None,
    sample_weight: Weights = None,
    metric: Annotated[str | None, typer.Option(help="What to choose by. The default is log_loss or mse.")] = None,
    models: Annotated[
        list[str] | None, typer.Option(help="Some of baseline,linear,polynomial,network, with commas between.")
    ] = None,
    positive: Positive = None,
    costs: Costs = None,
    threshold: Threshold = None,
    time_limit: Annotated[float | None, typer.Option(help="Return the best model within this many seconds.")] = None,
    max_rows: Annotated[
        int | None, typer.Option(metavar="N", help="Use a random sample of this many rows, drawn while reading.")
    ] = None,
    keep_outliers: Annotated[bool, typer.Option("--keep-outliers", help="Use rows that hold a wild value.")] = False,
    refit: Annotated[
        bool | None,
        typer.Option(help="After the test, train again on all the rows. It is the default without --test-data."),
    ] = None,
    n_jobs: Annotated[int, typer.Option(help="Threads; -1 is every core.")] = -1,
    scheduler: SchedulerAddress = None,
    random_state: Annotated[int, typer.Option("--random-state", "--seed", help="Seeds every random choice.")] = 0,
    as_json: AsJson = False,
    *,
    read: ReadOptions,
) -> None:
    """Compare models on a table, test the best, and save it."""
    from foldwise.api.select import select
    from foldwise.cli import terminal
    from foldwise.evaluation.prediction_table import csv_chunks
    from foldwise.storage.model_file import model_bytes

    paths = [out / name for name in ("model.foldwise", "result.json", "predictions.csv", "report.html")]
    refuse_to_overwrite(paths, [file, *filter(None, [test_data])])
    if blocker := next((path for path in (out, *out.parents) if path.exists() and not path.is_dir()), None):
        raise InputError(f'--out must be a folder, but "{blocker}" is a file.')
    with using_cluster(scheduler):
        result = select(
            file,
            target=target,
            task=task,
            test_size=int(test_size) if test_size.is_integer() else test_size,
            test_data=test_data,
            cv=int(cv) if cv.isdecimal() else cv,
            groups=parse_groups(groups),
            order_by=order_by,
            sample_weight=sample_weight,
            metric=metric,
            models=[name.strip() for names in models for name in names.split(",")] if models else None,
            positive=positive,
            costs=parse_costs(costs),
            threshold=threshold,
            time_limit=time_limit,
            max_rows=max_rows,
            keep_outliers=keep_outliers,
            refit=refit,
            read=read,
            n_jobs=n_jobs,
            random_state=random_state,
        )
    result = _for_command_line(result)
    as_dict = result.to_dict()
    summary = terminal.as_json(as_dict)
    out.mkdir(parents=True, exist_ok=True)
    report = result.to_html().encode()
    contents = (model_bytes(result.model), f"{summary}\n".encode(), csv_chunks([result.predictions]), report)
    write_files(dict(zip(paths, contents, strict=True)))
    if as_json:
        print(summary)
    else:
        _show(result, as_dict)
    terminal.show_message(f"Wrote {', '.join(map(str, paths[:-1]))} and {paths[-1]}.")


def _for_command_line(result: "Result") -> "Result":
    """The result with this command as its provenance, and with notes that name flags in place of arguments."""
    command = shlex.join(["foldwise", *sys.argv[1:]])
    provenance = replace(result.diagnostics.provenance, command=command, interface=Interface.CLI)
    diagnostics = replace(result.diagnostics, provenance=provenance)
    return replace(result, diagnostics=diagnostics, notes=word_notes(diagnostics.notes, Interface.CLI))


def _show(result: "Result", as_dict: dict[str, Any]) -> None:
    from foldwise.cli.terminal import show, show_table

    show(f"{result.rows:,} rows. The task is {result.task}, since {result.task_reason}.")
    show(f"The loss is {result.loss.replace('_', ' ')}.")
    show()
    headers = ("Model", "Settings", f"Selection {result.metric}", "±", "In blend", "")
    show_table(headers, map(_leaderboard_line, result.leaderboard.to_dicts()))
    show()
    _show_scores(result, as_dict)
    if result.bits is not None:
        show("The label holds {entropy:.3g} bits, and the model accounts for {explained:.3g}.".format(**result.bits))
    if result.decision is not None:
        _show_decision(result.decision)
    if hasattr(result.model, "formula"):
        _show_formula(result.model.formula())
    if result.notes:
        show()
    for note in result.notes:
        show(f"Note: {note}")


def _show_scores(result: "Result", as_dict: dict[str, Any]) -> None:
    from foldwise.cli.terminal import show, show_scores_side_by_side
    from foldwise.report.run_summary import RunSummary

    run = RunSummary(as_dict, result.diagnostics)
    show_scores_side_by_side(run.scored_metrics, run.score_columns)
    show()
    show("Estimates come from cross-validation, corrected for choosing. In brackets are 95% intervals.")
    if result.test is not None:
        show(f"Test scores are on {result.test_rows:,} rows that took no part in training or choosing.")
    if (later := result.later) is not None:
        show(f'Later rows are the {later.rows:,} latest by "{later.column}", after training only on earlier ones.')
    for sentence in filter(None, [run.left_out_sentence, run.refit_sentence]):
        show(sentence)


def _show_decision(decision: dict[str, Any]) -> None:
    from foldwise.cli.terminal import show

    show()
    show(decision["reason"])
    rows = "test" if decision["scored_on"] == "test" else "held-out"
    show(f"{decision['positives']:,} of the {decision['rows']:,} {rows} rows are positive.")


def _show_formula(formula: "Formula") -> None:
    from foldwise.cli.terminal import show

    show()
    if len(formula.text) > _MAX_FORMULA_LENGTH:
        show("The model's formula is too long to print. It is in result.json.")
        return
    show("The model's formula:")
    for line in (*formula.text.split("\n"), *formula.remarks):
        show(line)


def _leaderboard_line(row: dict[str, Any]) -> tuple[str, ...]:
    if row["validation"] is None:
        return row["model"], "", "", "", "", row["note"]
    status = "chosen" if row["chosen"] else "tied" if row["tied"] else ""
    weight = f"{row['weight']:.0%}" if row["weight"] else ""
    return row["model"], row["settings"], f"{row['validation']:.4g}", f"{row['se']:.2g}", weight, status
