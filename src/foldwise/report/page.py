"""The report as one HTML file that works offline, and a result as HTML for a notebook."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib import metadata, resources
from typing import Any

import jinja2

from foldwise.diagnostics.analysis import ModelAnalysis
from foldwise.diagnostics.record import Diagnostics
from foldwise.errors import printable
from foldwise.notes import word_notes
from foldwise.report import overview, panels, tables
from foldwise.report.figures.theme import role_colour
from foldwise.report.run_summary import RunSummary

_PACKAGES = ("foldwise", "numpy", "numba", "polars", "scikit-learn", "plotly")
_INPUTS_BESIDE_WORST_ROWS = 3


def report_html(result: Mapping[str, Any], diagnostics: Diagnostics, analysis: ModelAnalysis) -> str:
    """`result` is as `Result.to_dict` gives it."""
    run = RunSummary(result, diagnostics)
    scored = diagnostics.scored_rows
    page = _template("report.html").render(
        _common_context(run),
        result=result,
        provenance=diagnostics.provenance,
        target=overview.target_title(run.coding),
        tiles=overview.key_tiles(run),
        role=scored.role,
        role_colour=role_colour(scored.role),
        n_scored_rows=diagnostics.n_scored_rows,
        n_drawn_rows=len(scored),
        quality_panels=panels.quality_panels(scored, analysis),
        column_panels=panels.column_panels(scored, analysis),
        leaderboard_panel=panels.leaderboard_panel(run),
        worst_rows=tables.worst_rows_table(diagnostics.worst_rows, analysis.top_columns[:_INPUTS_BESIDE_WORST_ROWS]),
        versions={name: _version(name) for name in _PACKAGES} | {"Python": platform.python_version()},
        plotly_js=resources.files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8"),
    )
    # A file name that is not valid Unicode holds surrogates, which UTF-8 cannot encode.
    return page.encode(errors="replace").decode()


def notebook_html(result: Mapping[str, Any], diagnostics: Diagnostics) -> str:
    """The opening paragraphs, the tables and the notes, without figures."""
    return _template("result.html").render(_common_context(RunSummary(result, diagnostics)))


def _common_context(run: RunSummary) -> dict[str, Any]:
    """The variables that both templates use."""
    diagnostics = run.diagnostics
    interface = diagnostics.provenance.interface
    return {
        "interface": interface,
        "opening": overview.opening_paragraphs(run),
        "findings": diagnostics.findings,
        "reading_notes": word_notes(diagnostics.reading_notes, interface),
        "other_notes": word_notes(diagnostics.other_notes, interface),
        "scores": tables.scores_table(run),
        "left_out": run.left_out_sentence,
        "leaderboard": tables.leaderboard_table(run),
        "columns": tables.columns_table(run),
    }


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
    environment.filters["thousands"] = "{:,}".format
    environment.policies["json.dumps_kwargs"] = {"default": lambda array: array.tolist(), "separators": (",", ":")}
    return environment.get_template(name)
