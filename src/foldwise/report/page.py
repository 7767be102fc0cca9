"""The report as one file that works offline, and a result as HTML for a notebook."""

import platform
from functools import cache
from importlib import metadata, resources
from typing import Any

import jinja2

from foldwise.diagnostics.importance import permutation_importance
from foldwise.diagnostics.record import Diagnostics
from foldwise.errors import printable
from foldwise.report import gallery, sentences, tables
from foldwise.report.sentences import Summary
from foldwise.report.wording import metric_name, rounded
from foldwise.threads import one_blas_thread

_PACKAGES = ("foldwise", "numpy", "numba", "polars", "scikit-learn", "plotly")


def report_html(summary: Summary, diagnostics: Diagnostics) -> str:
    with one_blas_thread:
        measured = permutation_importance(diagnostics)
        columns = gallery.top_columns(measured)
        exhibits = {
            "quality": gallery.quality_exhibits(diagnostics),
            "models": [gallery.leaderboard_exhibit(summary)],
            "columns": gallery.column_exhibits(diagnostics, measured, columns),
        }
    page = _template("report.html").render(
        _shared(summary, diagnostics),
        exhibits=exhibits,
        surprises=tables.surprises_table(diagnostics, columns[:3]),
        versions={name: _version(name) for name in _PACKAGES} | {"Python": platform.python_version()},
        plotly=resources.files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8"),
    )
    # A file's name can hold bytes that are no text.
    return page.encode(errors="replace").decode()


def notebook_html(summary: Summary, diagnostics: Diagnostics) -> str:
    return _template("result.html").render(_shared(summary, diagnostics))


def _shared(summary: Summary, diagnostics: Diagnostics) -> dict[str, Any]:
    constant = tables.constant_scores(diagnostics)
    told = {*map(str, diagnostics.findings), *diagnostics.reading_notes}
    return {
        "summary": summary,
        "diagnostics": diagnostics,
        "subject": sentences.subject(diagnostics),
        "opening": sentences.opening(summary, diagnostics, constant),
        "tiles": _tiles(summary, constant),
        "notes": [note for note in summary["notes"] if note not in told],
        "scores": tables.scores_table(summary, constant),
        "leaderboard": tables.leaderboard_table(summary),
        "columns": tables.columns_table(summary, diagnostics.scored_rows.coding.names),
    }


def _tiles(summary: Summary, constant: dict[str, float]) -> list[tuple[str, str, str]]:
    """The figures to take away, each as a label, a value and a remark."""
    metric, score, guess = sentences.headline_scores(summary, constant)
    value, low, high = (sentences.score_text(metric, score[end]) for end in ("value", "low", "high"))
    kind = "Test" if metric in (summary["test"] or ()) else "Estimated"
    tiles = [(f"{kind} {metric_name(metric)}", value, f"{low} to {high}")]
    if guess is not None:
        tiles.append(("Constant guess", sentences.score_text(metric, guess), metric_name(metric)))
    if (bits := summary["bits"]) is not None:
        tiles.append(("Bits explained", rounded(max(0, bits["explained"])), f"of {rounded(bits['entropy'])}"))
    elif metric != "r2" and (r2 := (summary["test"] or {}).get("r2")):
        tiles.append(("Test R²", rounded(r2["value"]), f"{rounded(r2['low'])} to {rounded(r2['high'])}"))
    return tiles


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(from source)"


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("foldwise.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    environment.policies["json.dumps_kwargs"] = {"default": lambda array: array.tolist(), "separators": (",", ":")}
    return environment.get_template(name)
