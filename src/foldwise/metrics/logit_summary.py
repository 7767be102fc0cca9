"""Logit summaries: four numbers that replace a row's logits when rows × classes would not fit in memory.

A summary takes the place of the outputs along their last axis. Every built-in metric except ROC AUC can be computed
from it. The functions that read outputs here accept either logits or summaries.
"""

from dataclasses import dataclass

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding, argmax_class
from foldwise.errors import InputError
from foldwise.metrics.predictions import is_unseen
from foldwise.models.decision import Decision, apply_threshold
from foldwise.models.fitted import FittedModel, Response
from foldwise.notes import Interface, Note

# The columns of a summary.
_PREDICTED_CLASS = 0
_TRUE_CLASS_PROBABILITY = 1
_SUM_OF_SQUARED_PROBABILITIES = 2
_POSITIVE_PROBABILITY = 3
_N_COLUMNS = 4

# Up to this many classes, a row's logits are hardly larger than its inputs, however many rows there are.
_FEW_CLASSES = 64
_MAX_CELLS = 2**24


@dataclass(frozen=True)
class ProbabilitiesNotHeld(Note):
    """Some result is missing, because the logits were summarised."""

    consequence: str
    n_classes: int

    def text(self, interface: Interface) -> str:
        return (
            f"{self.consequence}: these rows are too many to hold a probability for each of their "
            f"{self.n_classes:,} classes."
        )


def too_many_probabilities(
    subject: str, coding: TargetCoding, hint: str = 'Use "log_loss" or a metric of labels.'
) -> InputError:
    """The error for something that cannot work from summaries."""
    return InputError(
        f"{subject} needs every row's probability of every class, and with {coding.n_outputs:,} classes those are "
        f"held for at most {_MAX_CELLS // coding.n_outputs:,} rows. {hint}"
    )


def needs_summary(coding: TargetCoding, n_rows: float) -> bool:
    return coding.has_class_indices and coding.n_outputs > _FEW_CLASSES and n_rows * coding.n_outputs > _MAX_CELLS


def is_summary(coding: TargetCoding, outputs: Floats) -> bool:
    return coding.n_outputs > _FEW_CLASSES and outputs.shape[-1] == _N_COLUMNS


def summarise_logits(coding: TargetCoding, targets: Floats, logits: Floats, decision: Decision | None = None) -> Floats:
    """From rows × classes to rows × 4. A label past the last class has probability 0. Non-finite logits give NaN."""
    n_rows, n_classes = logits.shape
    rows = np.arange(n_rows)
    labels = targets[:, 0].astype(np.intp)
    likeliest = logits.argmax(axis=1)
    with np.errstate(invalid="ignore"):
        shifted = np.subtract(logits, logits[rows, likeliest, np.newaxis], dtype=np.float64)
    exponentials = np.exp(shifted, out=shifted)
    totals = exponentials.sum(axis=1)
    thresholded = apply_threshold(coding, logits, decision)

    summary = np.zeros((n_rows, _N_COLUMNS))
    summary[:, _PREDICTED_CLASS] = likeliest if thresholded is logits else thresholded.argmax(axis=1)
    summary[:, _TRUE_CLASS_PROBABILITY] = exponentials[rows, labels % n_classes] * (labels < n_classes) / totals
    summary[:, _SUM_OF_SQUARED_PROBABILITIES] = np.einsum("rc,rc->r", exponentials, exponentials) / totals**2
    if decision is not None:
        summary[:, _POSITIVE_PROBABILITY] = exponentials[:, decision.positive] / totals
    return summary


def summarise_model(model: FittedModel, dataset: Dataset, response: Response = "probabilities") -> Floats:
    """Predict the dataset a block at a time, and keep only the summaries."""

    def summarise(rows: slice, logits: Floats) -> Floats:
        return summarise_logits(model.coding, dataset.targets[rows], logits, model.decision)

    return model.map_outputs(model.inputs_of(dataset), summarise, response)


def perfect_summary(targets: Floats) -> Floats:
    """The summary of a model that gives each row's true class a probability of 1."""
    summary = np.ones((len(targets), _N_COLUMNS))
    summary[:, _PREDICTED_CLASS] = targets[:, 0]
    return summary


def predicted_classes(coding: TargetCoding, outputs: Floats, decision: Decision | None = None) -> Array:
    """Each predicted class's index. In a summary, the decision's threshold has been applied already."""
    if is_summary(coding, outputs):
        return outputs[..., _PREDICTED_CLASS].astype(np.intp)
    return argmax_class(apply_threshold(coding, outputs, decision))


def decode_outputs(coding: TargetCoding, outputs: Floats, decision: Decision | None = None) -> Array:
    """Predictions in the user's own labels or units."""
    if is_summary(coding, outputs):
        return coding.classes[predicted_classes(coding, outputs)]
    return coding.decode(apply_threshold(coding, outputs, decision))


def true_class_probabilities(coding: TargetCoding, targets: Floats, outputs: Floats) -> tuple[Floats, Floats]:
    """The true class's probability, and the sum of the squares of all the probabilities, as rows × candidates."""
    if is_summary(coding, outputs):
        return outputs[..., _TRUE_CLASS_PROBABILITY], outputs[..., _SUM_OF_SQUARED_PROBABILITIES]
    probabilities = coding.probabilities(outputs)
    labels = targets.astype(np.intp)[:, np.newaxis]
    of_true_class = np.take_along_axis(probabilities, labels % coding.n_outputs, axis=2)[..., 0]
    of_true_class[is_unseen(coding, targets)] = 0
    return of_true_class, np.einsum("rco,rco->rc", probabilities, probabilities)


def positive_probabilities(coding: TargetCoding, outputs: Floats, decision: Decision) -> Floats:
    if is_summary(coding, outputs):
        return outputs[..., _POSITIVE_PROBABILITY]
    return decision.probabilities(coding, outputs)
