"""Scoring a fitted model on labelled rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from foldwise.arrays import Array, Floats
from foldwise.data.dataset import Dataset
from foldwise.data.holdout import Fold
from foldwise.data.problem import Problem
from foldwise.data.target import TargetCoding, code_classes, code_numbers, target_array
from foldwise.errors import InputError
from foldwise.models.model import Model
from foldwise.selection.foreign import foreign_outputs, offers
from foldwise.selection.intervals import Score
from foldwise.selection.marking import Marking
from foldwise.selection.metrics import Metric, Needs, find_metric, metrics_for
from foldwise.threads import one_blas_thread


def own_model(fitted: Any) -> Model | None:
    """The `Model` inside one of foldwise's estimators or searches, or `None` for a foreign one."""
    fitted = getattr(fitted, "best_estimator_", fitted)
    model = getattr(fitted, "model_", fitted)
    return model if isinstance(model, Model) else None


def model_outputs(fitted: Any, X: Any, coding: TargetCoding, needs: Needs) -> Floats:
    if (model := own_model(fitted)) is None:
        return foreign_outputs(fitted, X, coding, needs)
    return model.outputs(model.schema.features(X))


def score_model(fitted: Any, problem: Problem, metric: Any = None, seed: int = 0) -> tuple[dict[str, Score], list[str]]:
    """Every metric that suits the model and these rows, with `metric` first; and notes for the user."""
    trained = _training_coding(fitted, problem)
    coding, notes = _with_new_labels(trained, target_array(problem.target))
    dataset = problem.dataset(coding)
    first = [] if metric is None else [find_metric(metric, dataset)]
    metrics = [*first, *(known for known in metrics_for(coding) if all(known.name != m.name for m in first))]
    is_own, outputs, scores = own_model(fitted) is not None, {}, {}
    for measure in metrics:
        if is_own or offers(fitted, measure.needs, coding):
            needs: Needs = "probabilities" if is_own else measure.needs
            if needs not in outputs:
                outputs[needs] = _widened(model_outputs(fitted, problem.inputs, trained, needs), trained, coding)
            scores[measure.name] = _score(dataset, outputs[needs], measure, seed)
    return {name: found for name, found in scores.items() if not np.isnan(found.value)}, notes


def _score(dataset: Dataset, outputs: Floats, metric: Metric, seed: int) -> Score:
    marking = Marking(dataset, [Fold(dataset.rows[:0], dataset.rows)], metric, seed)
    with one_blas_thread:
        return marking.score(marking.unit_sums(marking.answers(np.asfortranarray(outputs))))


def _training_coding(fitted: Any, problem: Problem) -> TargetCoding:
    if (model := own_model(fitted)) is not None:
        return model.coding
    if not hasattr(fitted, "predict") or (is_classifier(fitted) and not hasattr(fitted, "classes_")):
        raise InputError(f"Only a fitted model can be scored, and this {type(fitted).__name__} is not one.")
    if not is_classifier(fitted):
        return code_numbers(problem.target)
    values = target_array(problem.target)
    return code_classes(problem.target if values.size != len(values) else np.repeat(fitted.classes_, 2))


def _with_new_labels(coding: TargetCoding, values: Array) -> tuple[TargetCoding, list[str]]:
    """Add the labels that training never saw. Where most rows have one, the labels are spelt another way."""
    if not coding.has_labels:
        return coding, []
    known = set(coding.classes.tolist())
    strangers = [label for label in values.ravel().tolist() if label not in known]
    if not strangers:
        return coding, []
    if 2 * len(strangers) > len(values):
        raise InputError(
            f"Most of these rows have a label that the model does not know, such as {strangers[0]!r}. "
            f"It was trained on labels such as {coding.classes.tolist()[0]!r}."
        )
    classes = np.array([*coding.classes.tolist(), *dict.fromkeys(strangers)], object)
    note = f"Scored rows whose label training never saw, such as {strangers[0]!r}, count as missed: {len(strangers)}."
    return replace(coding, task="multiclass", classes=classes), [note]


def _widened(outputs: Floats, trained: TargetCoding, coding: TargetCoding) -> Floats:
    if coding is trained:
        return outputs
    known = np.hstack([np.zeros_like(outputs), outputs]) if trained.task == "binary" else outputs
    return np.pad(known, [(0, 0), (0, coding.outputs - known.shape[1])], constant_values=-np.inf)
