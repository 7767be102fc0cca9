"""From a fold's rows and any kind of class target to independent optimisation problems, and back to one model."""

from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.losses.definitions import Loss, default_loss
from foldwise.models.linear.design_matrix import positive_weight_rows
from foldwise.models.linear.logistic.inputs import StandardisedInputs
from foldwise.models.linear.logistic.loss import LinearModelLoss, SolverTargets
from foldwise.models.linear.logistic.solver import Solution
from foldwise.models.linear.predictor import LinearPredictor, Uncertainty

# A class without training rows has its optimum at −∞. It gets this logit, where the others' mean is 0.
_ABSENT_CLASS_LOGIT = -20.0


class Subproblem(NamedTuple):
    data_term: LinearModelLoss
    output_indices: Array
    """Which of the model's outputs it gives."""

    def output_weights(self, solution: Solution) -> Floats:
        """Two classes are solved as one sigmoid however they are coded. With an output each, they split its logit."""
        if len(self.output_indices) > self.data_term.n_outputs:
            return np.hstack([-0.5 * solution.weights, 0.5 * solution.weights])
        return solution.weights


class FoldProblems:
    """A fold's subproblems: one for a single-label target, or one for each label of a multilabel target.

    Classes and labels that are constant on the fold are left out, and get a fixed logit.
    """

    def __init__(
        self, dataset: Dataset, rows: Rows, sample_weights: Floats, config: EncoderConfig, n_jobs: int | None
    ) -> None:
        """`sample_weights` weigh all the dataset's rows in the loss, and so include any class weights."""
        coding = dataset.coding
        rows = positive_weight_rows(rows, dataset.weights)
        self.encoder = dataset.encoder(config, rows, n_jobs)
        self.inputs, self.basis = StandardisedInputs.of(dataset, rows, self.encoder, sample_weights, n_jobs)
        self.subproblems: list[Subproblem] = []
        self._fixed_logits = np.zeros(coding.n_outputs)
        self._n_labels = coding.n_outputs if coding.is_multilabel else 1
        targets = dataset.targets[positive_weight_rows(rows, sample_weights)]
        if coding.is_multiclass:
            self._add_multiclass(targets)
        else:
            for output in range(coding.n_outputs):
                self._add_binary(coding.loss, targets[:, output : output + 1], output)

    def _add_binary(self, loss: Loss, targets: Floats, output: int) -> None:
        class_totals = self.inputs.sample_weights @ np.hstack([1 - targets, targets])
        if class_totals.all():
            self._add(loss, targets, class_totals, np.array([output]), has_hard_labels=True)
        else:
            self._fixed_logits[output] = _ABSENT_CLASS_LOGIT if class_totals[0] else -_ABSENT_CLASS_LOGIT

    def _add_multiclass(self, targets: Floats) -> None:
        """`targets` is a column of class indices, one-hot rows or rows of probabilities."""
        sample_weights = self.inputs.sample_weights
        has_hard_labels = targets.shape[1] == 1 or bool((targets.max(axis=1) == 1).all())
        class_totals: Array
        if has_hard_labels:
            labels = targets[:, 0].astype(np.intp) if targets.shape[1] == 1 else targets.argmax(axis=1)
            class_totals = np.bincount(labels, sample_weights, len(self._fixed_logits))
            index_among_present = np.cumsum(class_totals > 0) - 1.0
            targets = index_among_present[labels, None]
        else:
            class_totals = sample_weights @ targets
            targets = targets[:, class_totals > 0]
        self._fixed_logits[class_totals == 0] = _ABSENT_CLASS_LOGIT
        present = np.flatnonzero(class_totals)
        if len(present) == 2:
            loss = default_loss("binary", has_hard_labels)
            self._add(loss, targets[:, -1:], class_totals[present], present, has_hard_labels)
        elif len(present) > 2:
            loss = default_loss("multiclass", has_hard_labels)
            self._add(loss, targets, class_totals[present], present, has_hard_labels)

    def _add(
        self, loss: Loss, targets: Floats, class_totals: Array, output_indices: Array, has_hard_labels: bool
    ) -> None:
        frequencies = class_totals / class_totals.sum()
        entropy = -float(frequencies @ np.log(frequencies))
        n_outputs = 1 if len(frequencies) == 2 else len(frequencies)
        solver_targets = SolverTargets(loss, targets, n_outputs, entropy, frequencies, has_hard_labels)
        self.subproblems.append(Subproblem(LinearModelLoss(self.inputs, solver_targets), output_indices))

    @property
    def signature(self) -> tuple[int, list[list[int]]]:
        """Folds with equal signatures can warm-start from each other's solutions."""
        return self.inputs.width, [subproblem.output_indices.tolist() for subproblem in self.subproblems]

    def mean_loss(self, solutions: list[Solution]) -> float:
        return sum(solution.mean_loss for solution in solutions) / self._n_labels

    def weights(self, solutions: list[Solution]) -> Floats:
        """The basis's weights for every output, from a solution of each subproblem."""
        weights = np.zeros((self.inputs.width, len(self._fixed_logits)))
        weights[0] = self._fixed_logits
        for subproblem, solution in zip(self.subproblems, solutions, strict=True):
            weights[:, subproblem.output_indices] = subproblem.output_weights(solution)
        return self.inputs.to_basis(weights)

    def predictor(self, solutions: list[Solution], with_uncertainty: bool) -> LinearPredictor:
        uncertainty = self._uncertainty(solutions) if with_uncertainty else None
        return LinearPredictor(self.basis, self.weights(solutions), uncertainty=uncertainty)

    def _uncertainty(self, solutions: list[Solution]) -> Uncertainty | None:
        """`None` if there is a penalty, an output with a fixed logit, or more columns than rows."""
        roots = [solution.covariance_roots for solution in solutions if solution.covariance_roots is not None]
        if not roots or self._fixed_logits.any() or self.inputs.is_in_row_space:
            return None
        return Uncertainty(
            roots=self.inputs.to_basis(np.concatenate(roots)),
            spreads=np.ones(len(self._fixed_logits)),
            degrees_of_freedom=None,
            null_directions=self.inputs.to_basis(self.inputs.principal_axes.null_space),
        )
