"""What the winner is given besides its weights: its decision, its held-out residuals and summaries of its rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.arrays import Rows
from foldwise.automl.selector import ModelSelector
from foldwise.automl.threshold import tuned
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.fingerprint import take_fingerprint
from foldwise.data.dataset.row_hashes import RowValues
from foldwise.evaluation.scores import Scores, describe_decision, score_outputs
from foldwise.metrics.definitions import decision_metrics
from foldwise.models.conformal import Residuals
from foldwise.models.decision import Decision, DecisionOptions
from foldwise.models.estimator import Estimator
from foldwise.models.external import ExternalModel
from foldwise.models.novelty.profile import full_profile
from foldwise.models.unwrap import find_model, with_model
from foldwise.resampling.conformal import held_out_residuals


@dataclass(frozen=True, eq=False)
class PostFit:
    """What the held-out folds teach about the winner. A refit on more rows keeps them."""

    decision: Decision | None
    residuals: Residuals | None

    @classmethod
    def of(cls, selector: ModelSelector, decision: Decision | None, decision_options: DecisionOptions) -> "PostFit":
        plan = selector.plan
        if not plan.dataset.coding.is_classification:
            return cls(None, held_out_residuals(plan, selector.outputs()))
        # A threshold that the models were compared at stays, or the estimate would describe another.
        if decision and decision.costs and decision_options.threshold is None and not plan.metric.scores_decisions:
            decision = tuned(decision, plan, selector.outputs())
        return cls(decision, None)

    def for_classes(self, old: Dataset, new: Dataset) -> "PostFit":
        """More rows may bring a new class, which renumbers the others."""
        if self.decision is None:
            return self
        place = new.coding.classes.tolist().index(old.coding.classes.tolist()[self.decision.positive])
        return replace(self, decision=replace(self.decision, positive=place))

    def given_to(self, fitted: Any, dataset: Dataset, rows: Rows) -> Any:
        """The model that `fitted` becomes, having been trained on these rows."""
        values = RowValues.of(dataset.features, dataset.targets)
        model = (find_model(fitted) or ExternalModel(fitted, dataset.coding, dataset.schema)).replace(
            decision=self.decision,
            residuals=self.residuals,
            profile=full_profile(dataset, rows),
            fingerprint=take_fingerprint(values if rows is dataset.rows else values.take(rows)),
        )
        return with_model(fitted, model)


def decision_summary(
    selector: ModelSelector, decision: Decision | None, decision_options: DecisionOptions, test: Scores | None
) -> dict[str, Any] | None:
    """For `Result.decision`. Without a test set, the counts and scores are those of the held-out folds."""
    if decision is None:
        return None
    plan, dataset = selector.plan, selector.plan.dataset
    metrics = decision_metrics(decision)
    if test is not None:
        counts, scores = test.decision, {metric.name: test[metric.name] for metric in metrics if metric.name in test}
    else:
        counts = describe_decision(decision, dataset, np.flatnonzero(plan.times_held_out))
        # For a metric of labels, another library's model was asked for nothing that ranks the rows.
        has_ranks = plan.metric.needs != "labels" or selector.selection.is_blend or _is_own(selector)
        usable = [metric for metric in metrics if has_ranks or metric.scores_decisions]
        scores = {metric.name: score_outputs(replace(plan, metric=metric), selector.outputs()) for metric in usable}
    return {
        **(counts or {}),
        "reason": _reason(decision, decision_options, dataset),
        "scored_on": "folds" if test is None else "test",
        "scores": {name: score._asdict() for name, score in scores.items() if not np.isnan(score.value)},
    }


def _is_own(selector: ModelSelector) -> bool:
    return isinstance(selector.entrants[selector.selection.winner].estimator, Estimator)


def _reason(decision: Decision, decision_options: DecisionOptions, dataset: Dataset) -> str:
    label, costs = dataset.coding.classes.tolist()[decision.positive], decision.costs
    why = "as asked"
    if decision_options.positive is None:
        is_level = 2 * np.count_nonzero(np.asarray(dataset.constraints.strata)) == len(dataset)
        why = "the second of two equal classes" if is_level else "the rarer of the two"
    reason = f'The positive class is "{label}", {why}.'
    if decision.threshold is None:
        return f"{reason} Each row gets its likeliest class."
    if costs is None or decision_options.threshold is not None:
        how = "as asked"
    else:
        how = f"which suits a cost of {costs.miss:g} for a miss and {costs.false_alarm:g} for a false alarm"
        if decision.threshold != costs.break_even:
            how += f" better than {costs.break_even:.4g} did on the held-out folds"
    return f"{reason} A row gets it from a probability of {decision.threshold:.4g} up, {how}."
