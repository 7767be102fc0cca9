"""From a fold's rows and any kind of class target to fitted logits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.encoder import EncoderConfig
from foldwise.models.linear.logistic.inputs import Inputs
from foldwise.models.linear.logistic.loss import CrossEntropy
from foldwise.models.linear.logistic.objective import Newton, Penalised, Preconditioner
from foldwise.models.linear.logistic.optimum import check_hessian_size, polish
from foldwise.models.linear.logistic.quasi_newton import Memory, Point, minimise
from foldwise.models.linear.predictor import LinearPredictor, Uncertainty
from foldwise.models.linear.sample import counted_rows
from foldwise.models.linear.steps import Steps

# A class without training rows has its optimum at −∞. It gets this logit, where the others' mean is 0.
_ABSENT_LOGIT = -20.0
# Without a penalty, the descent only has to come near enough for Newton's method.
_NEAR = 1e-10
_HIDDEN_GAIN, _FINEST = 1e-4, 1e-18
# A Hessian that holds a penalty this many times too large would make a fit look finished too soon.
_STALE_RATIO = 30


class Curvature(NamedTuple):
    """What a descent learnt about the Hessian at one penalty."""

    alpha: float
    preconditioner: Preconditioner
    memory: Memory


class Solution(NamedTuple):
    """One problem's weights, and what will help to find those of a neighbouring penalty or fold."""

    weights: Floats
    mean_loss: float
    curvature: Curvature | None
    roots: Floats | None


@dataclass(frozen=True, eq=False)
class Problem:
    loss: CrossEntropy
    outputs: Array
    """The model's outputs that it gives."""

    @property
    def signs(self) -> Floats:
        """Two classes are one sigmoid however they are coded, and then share its logit."""
        return np.array([-0.5, 0.5] if len(self.outputs) > self.loss.units else [1.0])

    def solve(self, alpha: float, tolerance: float, start: Solution | None = None) -> Steps[Solution]:
        inputs = self.loss.inputs
        if alpha == 0:
            check_hessian_size(inputs.width, self.loss.units)
        # The slighter the penalty, the more gain can hide along the flat direction that an outlier makes.
        cautious = max(_HIDDEN_GAIN * alpha / inputs.total, _FINEST)
        if alpha == 0 or (cautious < tolerance and inputs.has_outliers):
            tolerance = cautious if alpha else _NEAR
        objective, point, memory = self._begin(alpha, start)
        position = yield from minimise(objective, point, memory, tolerance)
        weights, roots = position.reshape(inputs.width, -1), None
        if alpha == 0:
            weights, roots = yield from polish(self.loss, weights)
        if self.loss.units > 1:
            weights = weights - weights.mean(axis=1, keepdims=True)
        assert objective.preconditioner is not None
        return Solution(weights, objective.mean_loss, Curvature(alpha, objective.preconditioner, memory), roots)

    def _begin(self, alpha: float, start: Solution | None) -> tuple[Penalised, Point, Memory]:
        """From `start`, unless that is worse than ignoring the inputs."""
        objective, inputs = Penalised(self.loss, alpha), self.loss.inputs
        if start is not None:
            # Without a penalty, nothing would undo what a start holds along the directions that are idle here.
            weights = start.weights if alpha else inputs.axes.without_idle(start.weights)
            if (point := objective.at(weights.ravel())).value < self.loss.entropy * inputs.total:
                return objective, point, _inherit(objective, start.curvature) or Memory(weights.size)
        point = objective.at(self.loss.start().ravel())
        return objective, point, Memory(len(point.position))


def _inherit(objective: Penalised, known: Curvature | None) -> Memory | None:
    """Give `objective` a neighbour's preconditioner if that is of use, and return what goes with it."""
    if known is None or not 0 < known.alpha <= _STALE_RATIO * objective.alpha:
        return None
    if known.alpha == objective.alpha or isinstance(known.preconditioner, Newton):
        objective.preconditioner = known.preconditioner
        return known.memory if known.alpha == objective.alpha else None
    return known.memory.shifted(objective.alpha - known.alpha, objective.precondition)


class SoftmaxFold:
    """A fold's independent problems: one for a target of classes, or one for each of several labels."""

    def __init__(
        self, dataset: Dataset, rows: Rows, weights: Floats, recipe: EncoderConfig, n_jobs: int | None
    ) -> None:
        """`weights` are those of all the dataset's rows in the loss. Scaling follows the dataset's own."""
        rows = counted_rows(rows, dataset.weights)
        self.encoder = dataset.encoder(recipe, rows, n_jobs)
        self.inputs, self.basis = Inputs.of(dataset, rows, self.encoder, weights, n_jobs)
        self.problems: list[Problem] = []
        self._offsets = np.zeros(dataset.coding.outputs)
        self._labels = dataset.coding.outputs if dataset.coding.is_multilabel else 1
        targets = dataset.targets[rows[weights[rows] > 0]]
        if dataset.coding.is_multiclass:
            self._add_classes(targets)
        else:
            for output in range(targets.shape[1]):
                self._add_label(targets[:, output : output + 1], output)

    def _add_label(self, targets: Floats, output: int) -> None:
        totals = self.inputs.weights @ np.hstack([1 - targets, targets])
        if totals.all():
            self.problems.append(Problem(CrossEntropy(self.inputs, targets, totals), np.array([output])))
        else:
            self._offsets[output] = _ABSENT_LOGIT if totals[0] else -_ABSENT_LOGIT

    def _add_classes(self, targets: Floats) -> None:
        weights, classes = self.inputs.weights, len(self._offsets)
        if targets.shape[1] == 1 or (targets.max(axis=1) == 1).all():
            labels: Array = targets[:, 0].astype(np.intp) if targets.shape[1] == 1 else targets.argmax(axis=1)
            totals: Array = np.bincount(labels, weights, classes)
            targets = (np.cumsum(totals > 0) - 1.0)[labels, None]
        else:
            totals = weights @ targets
            targets = targets[:, totals > 0]
        present = np.flatnonzero(totals)
        self._offsets[totals == 0] = _ABSENT_LOGIT
        if len(present) > 1:
            loss = CrossEntropy(self.inputs, targets if len(present) > 2 else targets[:, -1:], totals[present])
            self.problems.append(Problem(loss, present))

    @property
    def shape(self) -> tuple[int, list[list[int]]]:
        """Folds of the same shape can start from each other's solutions."""
        return self.inputs.width, [problem.outputs.tolist() for problem in self.problems]

    def mean_loss(self, solutions: list[Solution]) -> float:
        return sum(solution.mean_loss for solution in solutions) / self._labels

    def weights(self, solutions: list[Solution]) -> Floats:
        """The basis's weights for every output, from a solution of each problem."""
        weights = np.zeros((self.inputs.width, len(self._offsets)))
        weights[0] = self._offsets
        for problem, solution in zip(self.problems, solutions, strict=True):
            weights[:, problem.outputs] = solution.weights * problem.signs
        return self.inputs.for_basis(weights)

    def predictor(self, solutions: list[Solution], with_errors: bool) -> LinearPredictor:
        is_whole = not self._offsets.any() and self.inputs.rotation is None
        roots = [solution.roots for solution in solutions if solution.roots is not None]
        if not (with_errors and is_whole and roots):
            return LinearPredictor(self.basis, self.weights(solutions))
        root, idle = map(self.inputs.for_basis, (np.concatenate(roots), self.inputs.axes.idle))
        uncertainty = Uncertainty(root, np.ones(len(self._offsets)), None, idle)
        return LinearPredictor(self.basis, self.weights(solutions), uncertainty=uncertainty)
