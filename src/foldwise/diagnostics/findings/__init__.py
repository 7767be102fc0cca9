"""Checks for common problems with the model or the table, such as leakage and overfitting.

Each check reads what cross-validation has already computed, and at most a small sample of the rows.
"""

from foldwise.diagnostics.findings.baseline import check_baseline
from foldwise.diagnostics.findings.context import CheckContext
from foldwise.diagnostics.findings.leakage import check_repeated_measures, check_target_leakage
from foldwise.diagnostics.findings.scores import check_grid_edges, check_overfitting, check_rare_classes
from foldwise.diagnostics.findings.underfitting import check_underfitting
from foldwise.notes import Finding
from foldwise.threads import one_blas_thread

# The most serious first.
_CHECKS = (
    check_target_leakage,
    check_baseline,
    check_underfitting,
    check_overfitting,
    check_grid_edges,
    check_rare_classes,
    check_repeated_measures,
)


def run_checks(context: CheckContext) -> list[Finding]:
    with one_blas_thread:
        return [finding for check in _CHECKS for finding in check(context)]
