"""Four numbers that stand for a row's logits, where those of all the rows would be too many to hold.

A digest takes the place of the outputs along their last axis, and every metric but AUC can be read from it.
"""

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding, argmax_class
from foldwise.errors import InputError
from foldwise.models.decision import Decision, apply_threshold
from foldwise.models.fitted import FittedModel, Response

_COLUMNS = _GUESS, _OWN_CHANCE, _SQUARED_CHANCES, _POSITIVE_CHANCE = range(4)
# Up to this many classes, a row's logits are hardly larger than its inputs, however many rows there are.
_FEW_CLASSES, _MOST_CELLS = 64, 2**24


def needs_summary(coding: TargetCoding, rows: float) -> bool:
    return coding.has_labels and coding.outputs > _FEW_CLASSES and rows * coding.outputs > _MOST_CELLS


def is_summary(coding: TargetCoding, outputs: Floats) -> bool:
    return coding.outputs > _FEW_CLASSES and outputs.shape[-1] == len(_COLUMNS)


def left_out_note(what: str, coding: TargetCoding) -> str:
    return f"{what}: these rows are too many to hold a probability for each of their {coding.outputs:,} classes."


def too_many_probabilities(
    what: str, coding: TargetCoding, hint: str = 'Use "log_loss" or a metric of labels.'
) -> InputError:
    return InputError(
        f"{what} needs every row's probability of every class, and with {coding.outputs:,} classes those are "
        f"held for at most {_MOST_CELLS // coding.outputs:,} rows. {hint}"
    )


def summarise_logits(coding: TargetCoding, targets: Floats, logits: Floats, decision: Decision | None = None) -> Floats:
    """Of rows × classes. A label beyond the last class has no chance, and logits that are not finite give NaN."""
    rows, labels = np.arange(len(logits)), targets[:, 0].astype(np.intp)
    out, likeliest = np.zeros((len(logits), len(_COLUMNS))), logits.argmax(axis=1)
    with np.errstate(invalid="ignore"):
        odds = np.subtract(logits, logits[rows, likeliest, np.newaxis], dtype=np.float64)
    totals = np.exp(odds, out=odds).sum(axis=1)
    leads = apply_threshold(coding, logits, decision)
    out[:, _GUESS] = likeliest if leads is logits else leads.argmax(axis=1)
    out[:, _OWN_CHANCE] = odds[rows, labels % logits.shape[1]] * (labels < logits.shape[1]) / totals
    out[:, _SQUARED_CHANCES] = np.einsum("rc,rc->r", odds, odds) / totals**2
    if decision is not None:
        out[:, _POSITIVE_CHANCE] = odds[:, decision.positive] / totals
    return out


def summarise_model(model: FittedModel, dataset: Dataset, response: Response = "probabilities") -> Floats:
    def summarise(rows: slice, logits: Floats) -> Floats:
        return summarise_logits(model.coding, dataset.targets[rows], logits, model.decision)

    return model.map_outputs(model.inputs_of(dataset), summarise, response)


def digest_of_certainty(targets: Floats) -> Floats:
    """That of a model which is sure of each row's own class."""
    out = np.ones((len(targets), len(_COLUMNS)))
    out[:, _GUESS] = targets[:, 0]
    return out


def steered(coding: TargetCoding, outputs: Floats, decision: Decision | None) -> Floats:
    """Logits or digests whose guess is the decided class. A digest has followed its decision already."""
    return outputs if is_summary(coding, outputs) else apply_threshold(coding, outputs, decision)


def predicted_classes(coding: TargetCoding, outputs: Floats, decision: Decision | None = None) -> Array:
    """The number of each predicted class, from logits or digests."""
    if is_summary(coding, outputs):
        return outputs[..., _GUESS].astype(np.intp)
    return argmax_class(apply_threshold(coding, outputs, decision))


def decoded(coding: TargetCoding, outputs: Floats, decision: Decision | None = None) -> Array:
    """Predictions in the user's own labels or units, from rows of outputs or digests."""
    if is_summary(coding, outputs):
        return coding.classes[predicted_classes(coding, outputs)]
    return coding.decode(apply_threshold(coding, outputs, decision))


def own_chances(coding: TargetCoding, targets: Floats, outputs: Floats) -> tuple[Floats, Floats]:
    """As rows × candidates: the probability of each row's own label, and the sum of all its probabilities' squares."""
    if is_summary(coding, outputs):
        return outputs[..., _OWN_CHANCE], outputs[..., _SQUARED_CHANCES]
    chances = coding.probabilities(outputs)
    own = np.take_along_axis(chances, targets.astype(np.intp)[:, np.newaxis], axis=2)[..., 0]
    return own, np.einsum("rco,rco->rc", chances, chances)


def positive_chances(coding: TargetCoding, outputs: Floats, decision: Decision) -> Floats:
    return outputs[..., _POSITIVE_CHANCE] if is_summary(coding, outputs) else decision.probabilities(coding, outputs)
