"""The measurements that a report shows and that need more predictions. They are made on demand, not by `select`."""

from dataclasses import dataclass

from foldwise.diagnostics.dependence import PartialDependence, partial_dependence
from foldwise.diagnostics.fitted_curve import FittedCurve, single_input_curve
from foldwise.diagnostics.importance import PermutationImportance, permutation_importance
from foldwise.diagnostics.record import Diagnostics
from foldwise.threads import one_blas_thread

_MAX_TOP_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class ModelAnalysis:
    importance: PermutationImportance
    top_columns: list[str]
    """The most important columns, best first."""
    dependences: list[PartialDependence]
    """One for each of `top_columns` that has any values in the sample."""
    fitted_curve: FittedCurve | None
    """Only for a regression on one numeric input."""


def analyse_model(diagnostics: Diagnostics) -> ModelAnalysis:
    """Without a test set, this refits the winner on a fold or more, to have a model that has not seen its rows."""
    with one_blas_thread:
        importance = permutation_importance(diagnostics)
        top_columns = _top_columns(importance)
        dependences = [partial_dependence(diagnostics, name) for name in top_columns]
        curve = single_input_curve(diagnostics)
    return ModelAnalysis(importance, top_columns, [one for one in dependences if one.curves], curve)


def _top_columns(importance: PermutationImportance) -> list[str]:
    """The leading columns whose importance exceeds its standard error or, if none does, the first."""
    leading = importance.table.head(_MAX_TOP_COLUMNS)
    clearly_important = [name for name, value, standard_error in leading.rows() if value > standard_error]
    return clearly_important or leading["column"].head(1).to_list()
