"""What the winner gets after fitting: its decision rule or conformal residuals, and summaries of its training rows."""

from dataclasses import dataclass, replace
from typing import Any

from foldwise.arrays import Rows
from foldwise.automl.selector import ModelSelector
from foldwise.automl.threshold import tune_threshold
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.fingerprint import take_fingerprint
from foldwise.data.dataset.row_hashes import RowValues
from foldwise.data.dataset.target import TargetCoding
from foldwise.models.conformal import Residuals
from foldwise.models.decision import Decision, DecisionOptions
from foldwise.models.novelty.profile import full_profile
from foldwise.models.unwrap import model_fitted_to, with_model
from foldwise.resampling.conformal import oof_residuals


@dataclass(frozen=True, eq=False)
class PostFit:
    """What is learnt from the winner's out-of-fold outputs. A refit on more rows keeps it."""

    coding: TargetCoding
    decision: Decision | None
    residuals: Residuals | None

    def apply(self, fitted: Any, dataset: Dataset, rows: Rows) -> Any:
        """The model to return to the user, from the estimator or `Model` that was fitted to these rows."""
        values = RowValues.of(dataset.features, dataset.targets)
        model = model_fitted_to(dataset, fitted)
        model = model.replace(
            decision=self._decision_for(dataset.coding),
            residuals=self.residuals,
            profile=full_profile(dataset, rows),
            fingerprint=take_fingerprint(values if rows is dataset.rows else values.take(rows)),
        )
        return with_model(fitted, model)

    def _decision_for(self, coding: TargetCoding) -> Decision | None:
        """A refit's extra rows may bring a new class, which renumbers the others."""
        if self.decision is None:
            return None
        positive_label = self.coding.classes.tolist()[self.decision.positive]
        return replace(self.decision, positive=coding.classes.tolist().index(positive_label))


def learn_post_fit(selector: ModelSelector, decision: Decision | None, options: DecisionOptions) -> PostFit:
    plan = selector.plan
    coding = plan.dataset.coding
    if not coding.is_classification:
        return PostFit(coding, None, oof_residuals(plan, selector.oof_outputs))
    # A threshold that the selection metric used is not tuned again, so that the estimate still describes it.
    can_tune = not plan.metric.scores_decisions and selector.oof_response != "margins"
    if decision and decision.costs and options.threshold is None and can_tune:
        decision = tune_threshold(decision, plan, selector.oof_outputs)
    return PostFit(coding, decision, None)
