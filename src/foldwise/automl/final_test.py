"""Scoring the winner on the test rows."""

from dataclasses import dataclass
from typing import Any

from foldwise.arrays import Floats
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.evaluation.in_memory import score_model
from foldwise.evaluation.scores import Scores
from foldwise.metrics.loss_sample import References
from foldwise.models.fitted import FittedModel
from foldwise.resampling.plan import CVPlan


@dataclass(frozen=True, eq=False)
class EvaluatedTestSet:
    data: LabelledData
    outputs: Floats
    scores: Scores


def evaluate_on_test(
    model: FittedModel, test: LabelledData | None, plan: CVPlan, metric: Any, oof_losses: References
) -> EvaluatedTestSet | None:
    """`metric` is the user's argument, which is listed first in the scores."""
    if test is None:
        return None
    response = model.response_for(plan.metric.needs) or plan.metric.needs
    outputs = model.outputs(test.inputs, response)
    scores = score_model(model, test, metric, plan.seed, known_outputs={response: outputs}, references=oof_losses)
    return EvaluatedTestSet(test, outputs, scores)
