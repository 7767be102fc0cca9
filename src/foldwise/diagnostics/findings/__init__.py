"""What a run shows about the model and the table, and what to do about it.

Each check reads what the contest has already worked out, and at most a small sample of the rows.
"""

from typing import Any

from foldwise.arrays import Rows
from foldwise.automl.selector import ModelSelector
from foldwise.diagnostics.findings.fit import baseline_findings, edge_findings, gap_findings, rare_class_findings
from foldwise.diagnostics.findings.leaks import leak_findings
from foldwise.diagnostics.findings.patterns import underfit_findings
from foldwise.diagnostics.findings.review import Review
from foldwise.diagnostics.record import Finding
from foldwise.threads import one_blas_thread

_CHECKS = (leak_findings, baseline_findings, underfit_findings, gap_findings, edge_findings, rare_class_findings)


def findings_of(selector: ModelSelector, model: Any, fitted_rows: Rows) -> list[Finding]:
    """The gravest first. `model` is the winner, fitted to `fitted_rows`."""
    review = Review(selector, model, fitted_rows)
    with one_blas_thread:
        return [finding for check in _CHECKS for finding in check(review)]
