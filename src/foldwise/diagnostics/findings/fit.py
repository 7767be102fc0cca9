"""Findings that follow from the scores."""

from collections.abc import Iterator

import numpy as np

from foldwise.data.formats.cells import join_names, quoted
from foldwise.diagnostics.findings.review import Review
from foldwise.diagnostics.record import Finding
from foldwise.metrics.pooled import Predictions
from foldwise.models.unwrap import find_model
from foldwise.report.wording import metric_name, rounded
from foldwise.resampling.edges import edges_reached

# These are shares of a constant guess's loss: a held-out loss too small to be worth lowering, and a gap between the
# training and the held-out loss that is overfitting.
_NEARLY_PERFECT, _OVERFITTING_GAP = 0.05, 0.3
# The gap closes as rows are added, so it says what they would gain. This is a share of the held-out loss.
_WIDE_GAP = 0.5
_GAP_ROWS, _GAP_ERRORS = 400, 3.0
_RARE_ROWS = 10


def baseline_findings(review: Review) -> Iterator[Finding]:
    if not review.beats_baseline and any(e.family != "baseline" for e in review.selector.entrants):
        yield Finding(
            "No better than the baseline",
            f"the winner's {metric_name(review.selector.plan.metric.name)} is not clearly better than a constant "
            "guess's, so do not rely on its predictions.",
            "Check that the target lines up with its rows; then look for more telling columns, or more rows.",
        )


def gap_findings(review: Review) -> Iterator[Finding]:
    if review.unexplained < _NEARLY_PERFECT or not review.constant_loss > 0:
        return
    trained, held_out, error = _training_and_held_out_losses(review)
    if not (gap := held_out - trained) > _GAP_ERRORS * error:
        return
    name, loss = metric_name(review.loss.name), review.loss.report
    if gap > _OVERFITTING_GAP * max(review.constant_loss, held_out):
        yield Finding(
            "Overfitting",
            f"the model's {name} is about {rounded(loss(trained), 2)} on rows that it trained on, but "
            f"{rounded(loss(held_out), 2)} on others.",
            "Quote only the held-out scores. Fewer columns or a stronger penalty may narrow the gap.",
        )
    if gap > _WIDE_GAP * held_out and review.beats_baseline:
        yield Finding(
            "More rows would help",
            f"the model's loss is {gap / held_out:.0%} lower on its own rows than on others, a gap that closes as "
            "rows are added.",
            "Collect more if you can. fw.learning_curve shows how fast the error falls.",
        )


def _training_and_held_out_losses(review: Review) -> tuple[float, float, float]:
    """Both on the same rows where that is possible, and the standard error of their difference."""
    dataset, held_out = review.dataset, review.held_out.take(slice(_GAP_ROWS))
    rows, is_paired = review.rows[:_GAP_ROWS], len(review.fitted_rows) == len(dataset)
    if not is_paired:
        weighty = review.fitted_rows[dataset.weights[review.fitted_rows] > 0]
        rows = review.random.choice(weighty, min(_GAP_ROWS, len(weighty)), replace=False)
    model = find_model(review.model) or review.model
    outputs = model.outputs(dataset.X[rows], review.selector.plan.metric.needs)
    trained = Predictions.of_one_model(dataset, rows, outputs)
    inside, outside = review.loss.losses(trained), review.loss.losses(held_out)
    variance = (outside - inside).var() / len(rows) if is_paired else outside.var() / len(outside)
    return trained.mean(inside), held_out.mean(outside), np.sqrt(variance)


def edge_findings(review: Review) -> Iterator[Finding]:
    selector, selection = review.selector, review.selector.selection
    title = "At the edge of the grid"
    # A search that the user entered has looked at its own grid.
    inner = review.model.steps[-1][1] if hasattr(review.model, "steps") else review.model
    for edge in getattr(inner, "edges_", ()):
        yield Finding(title, edge.observation, "Extend the grid beyond it.")
    rivals = [index for index, e in enumerate(selector.entrants) if e.family in ("linear", "polynomial")]
    if selection.winner not in rivals or review.unexplained < _NEARLY_PERFECT / 5 or not review.beats_baseline:
        return
    cards = [selector.cards[index] for index in rivals]
    candidates = [{"degree": card.estimator.degree, **settings} for card in cards for settings in card.candidates]
    winner = sum(card.columns for card in cards[: rivals.index(selection.winner)]) + selection.columns[selection.winner]
    for edge in edges_reached(candidates, np.hstack([c.unit_sums() for c in cards]), winner, selector.plan.units):
        if edge.parameter == "degree" or review.unexplained >= _NEARLY_PERFECT:
            yield Finding(title, edge.observation, "Try values beyond it with fw.Search.")


def rare_class_findings(review: Review) -> Iterator[Finding]:
    dataset, strata = review.dataset, review.dataset.constraints.strata
    if not dataset.coding.is_classification or (strata is not None and not _are_hard_labels(review)):
        return
    classes = dataset.coding.classes
    counts = dataset.targets.sum(axis=0) if strata is None else np.bincount(strata, minlength=len(classes))
    rare = np.flatnonzero(counts < _RARE_ROWS)
    if len(rare):
        named = join_names(
            f"{quoted(classes[n])} ({counts[n]:.0f})" for n in rare[np.argsort(counts[rare], kind="stable")]
        )
        yield Finding(
            "Rare classes",
            f"there are fewer than {_RARE_ROWS} rows to learn from for {named}, and the overall scores say little "
            "about such classes.",
            "Collect more of them, or merge them with their neighbours.",
        )


def _are_hard_labels(review: Review) -> bool:
    return review.dataset.coding.has_labels or bool(np.isin(review.held_out.targets, (0, 1)).all())
