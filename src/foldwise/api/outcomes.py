"""Any fitted model's answers on labelled rows, ready to draw."""

from typing import Any

from foldwise.api.evaluating import labelled_rows
from foldwise.models.decision import default_decision
from foldwise.report.outcomes import Outcomes
from foldwise.selection.evaluation import model_outputs, own_model, summaries_of, training_coding
from foldwise.selection.foreign import offers


def outcomes_of(model: Any, X: Any, y: Any) -> Outcomes:
    """`X` and `y` are as for `evaluate`."""
    problem, known = labelled_rows(model, X, y), summaries_of(model)
    coding = training_coding(model, problem)
    rows = problem.dataset(coding, None if known is None else known.schema)
    has_probabilities = own_model(model) is not None or offers(model, "probabilities", coding)
    outputs = model_outputs(model, problem.inputs, coding, "probabilities" if has_probabilities else "labels")
    decision = (known and known.decision) or default_decision(coding, rows.facts.strata)
    return Outcomes(coding, rows.targets, outputs, rows.weights, None, has_probabilities, decision)
