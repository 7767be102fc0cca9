"""Notes on how far the cross-validated estimate can be trusted."""

from dataclasses import dataclass

from foldwise.automl.selector import ModelSelector
from foldwise.metrics.intervals import is_heavy_tailed
from foldwise.notes import Interface, Note, Severity

# A loss this far below the baseline's is an exact fit, whose spread is only rounding error.
_EXACT_FIT = 1e-12


def estimate_caveats(selector: ModelSelector) -> list[Note]:
    notes: list[Note] = []
    if _has_heavy_tailed_losses(selector):
        notes.append(HeavyTailedLosses())
    if selector.selection.is_blend:
        notes.append(PessimisticEstimate())
    return notes


def _has_heavy_tailed_losses(selector: ModelSelector) -> bool:
    plan = selector.plan
    if not plan.metric.may_be_heavy_tailed:
        return False
    oof = plan.predictions(selector.oof_outputs)
    losses = plan.metric.losses(oof)
    is_exact_fit = oof.mean(losses) <= _EXACT_FIT * plan.units.mean(selector.baseline_sums)
    return not is_exact_fit and is_heavy_tailed(losses, oof.weights)


@dataclass(frozen=True)
class HeavyTailedLosses(Note):
    severity = Severity.WARNING

    def text(self, interface: Interface) -> str:
        return (
            "The losses are heavy-tailed: a few rows carry much of the error, so the intervals may be too narrow. "
            "Look at the rows that the model missed by most."
        )


@dataclass(frozen=True)
class PessimisticEstimate(Note):
    def text(self, interface: Interface) -> str:
        return (
            "The estimate is cautious: it describes single models trained with a fold held out, "
            "while the returned model averages several."
        )
