"""Every degree and penalty from one triangular factor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.errors import FitError
from foldwise.kernels.linear.triangular import add_penalties
from foldwise.models.linear.basis import Basis
from foldwise.models.linear.polynomial.factor import BLOCKED_WIDTH, Factors, absorb, factor_grams, factor_rows, solved
from foldwise.models.linear.polynomial.penalty import Monomials
from foldwise.models.linear.sample import Columns
from foldwise.models.linear.steps import Steps

# A penalty of this share of the rows' weight swamps what a Gram matrix loses about nearly dependent columns.
_SWAMPING_PENALTY = 1e-9
_STACK_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class Ridge:
    """A stack of folds' problems in one basis."""

    basis: Basis
    factors: Factors

    @classmethod
    def of_rows(
        cls, columns: Columns, dataset: Dataset, rows: Rows, least_alphas: dict[int, float], n_jobs: int | None
    ) -> Steps["Ridge"]:
        """One problem, accurate for each of these degrees down to its least penalty."""
        gram = yield from columns.gram(dataset, rows, n_jobs)
        ridge = cls(columns.basis, factor_grams(gram[None], columns.basis))
        if ridge.are_accurate(least_alphas)[0]:
            return ridge
        return cls(columns.basis, (yield from factor_rows(columns, dataset, rows)))

    @cached_property
    def monomials(self) -> Monomials:
        return Monomials.of(self.basis, self.factors.matrices)

    def are_accurate(self, least_alphas: dict[int, float]) -> Array:
        """For each fold, whether a factor that came from a Gram matrix will do."""
        accurate = self.factors.are_safe(self.basis, self.basis.degree)
        if accurate.all():
            return accurate
        norms = self.factors.norms
        with np.errstate(over="ignore"):
            enough = _SWAMPING_PENALTY * (norms[:, 0] * self.monomials.error_growth(norms)) ** 2
        # A column that the factor has lost altogether shows as no growth, so it is looked for apart.
        lost = (self.monomials.spreads == 0) & (self.factors.shares == 0)
        enough[lost.any(axis=1)] = np.inf
        verdicts = [self.factors.are_safe(self.basis, d) | (alpha > enough) for d, alpha in least_alphas.items()]
        return np.asarray(np.all(verdicts, axis=0))

    def weights(self, degrees: Sequence[int], alphas: Floats) -> Steps[Floats]:
        """Folds × columns × degrees × penalties × targets. `alphas` ascend, and only the first may be 0."""
        folds, width, size = self.factors.matrices.shape
        ends = np.array([self.basis.width_at(degree) for degree in degrees])
        is_used = (np.arange(width)[:, None] < ends)[:, :, None]

        def by_degree(matrices: Floats) -> Floats:
            sides = matrices[..., None, width:] * is_used
            return solved(matrices, sides.reshape(*matrices.shape[:-1], -1)).reshape(sides.shape)

        out = np.empty((folds, width, len(degrees), len(alphas), size - width))
        unpenalised, step = int(alphas[0] == 0), max(1, _STACK_CELLS // self.factors.matrices.size)
        for first in range(unpenalised, len(alphas), step):
            chosen = slice(first, first + step)
            out[:, :, :, chosen] = by_degree(self.penalised(alphas[chosen])).transpose(0, 2, 3, 1, 4)
            yield
        if len(alphas) > unpenalised:
            out[:, :, :, :unpenalised] = 0
            self.monomials.to_basis(out)
        if unpenalised:
            out[:, :, :, 0] = by_degree(self.factors.matrices)
            for fold in np.flatnonzero((self.factors.shares == 0).any(axis=1)).tolist():
                for position, degree in enumerate(degrees):
                    chosen_weights = out[fold, :, position, 0]
                    chosen_weights -= self.excess(fold, degree, chosen_weights)
        return out

    def penalised(self, alphas: Floats) -> Floats:
        """Folds × penalties × columns × (columns + targets): the factors of the penalised monomials."""
        folds, width, size = self.factors.matrices.shape
        matrices = np.concatenate([self.monomials.columns.mT, self.factors.matrices[:, :, width:]], axis=2)
        spreads = np.where(self.monomials.spreads > 0, self.monomials.spreads, 1)
        diagonals = np.sqrt(alphas)[:, None] * spreads[:, None]
        diagonals[:, :, 0] = 0
        out = np.empty((folds, len(alphas), width, size))
        if width < BLOCKED_WIDTH:
            add_penalties(np.ascontiguousarray(matrices), diagonals, out, np.empty((width + 1, size)))
            return out
        for fold, penalty in np.ndindex(folds, len(alphas)):
            square, extra = np.zeros((size, size), order="F"), np.zeros((width, size), order="F")
            square[:width] = matrices[fold]
            np.fill_diagonal(extra, diagonals[fold, penalty])
            out[fold, penalty] = absorb(square, extra, are_triangular=True)[:width]
        return out

    def null_directions(self, fold: int, degree: int) -> Floats:
        """Columns × directions: the changes of the weights that leave every training row's fit as it is."""
        matrix, norms = self.factors.matrices[fold], self.factors.norms[fold]
        dependent = np.flatnonzero(self.factors.is_dependent(fold)[: self.basis.width_at(degree)])
        directions = -solved(matrix, matrix[:, dependent])
        # Rounding would tie a category's levels to the highest powers, whose penalised values are vast.
        directions[abs(directions) * norms[: len(matrix), None] < 1e-9 * norms[dependent]] = 0
        directions[dependent, np.arange(len(dependent))] = 1
        return directions

    def excess(self, fold: int, degree: int, weights: Floats) -> Floats:
        """What to take from least-squares weights to get those with the least penalty, the limit of ridge."""
        directions = self.null_directions(fold, degree)
        if not directions.size:
            return np.zeros_like(weights)
        penalised = self.monomials.standardised(fold, np.hstack([directions, weights]))
        freedom, current = np.hsplit(penalised, [directions.shape[1]])
        lengths = np.linalg.norm(freedom, axis=0)
        lengths[lengths == 0] = np.inf
        current[~freedom.any(axis=1)] = 0
        excess: Floats = directions / lengths @ np.linalg.lstsq(freedom / lengths, current)[0]
        return excess

    def undetermined(self, fold: int, degree: int) -> FitError | None:
        """Why the rows cannot determine this degree without a penalty, if they cannot.

        Terms that only repeat others are no reason: those of a constant or duplicated input, or a flag's square.
        """
        basis, first, end = self.basis, 1 + self.basis.indicators, self.basis.width_at(degree)
        dependent = self.factors.is_dependent(fold)[first:end]
        inputs_count = ~dependent[: len(basis.scales)]
        if degree == 1 or not dependent.any() or not inputs_count.any():
            return None
        needed = basis.terms.products(inputs_count)[: end - first] * self.factors.norms[fold, first:end] > 0
        if (dependent & needed).any() or dependent[basis.width_at(degree - 1) - first :].all():
            return too_few_rows(degree, len(dependent) + 1, f"determine only {1 + np.count_nonzero(~dependent):,}")
        return None

    def mean_squared_errors(self, weights: Floats) -> Floats:
        """Folds × candidates: the training loss of weights that are folds × columns × candidates × targets."""
        folds, width, _, targets = weights.shape
        triangles, projections = np.split(self.factors.matrices, [width], axis=2)
        misses = (triangles @ weights.reshape(folds, width, -1)).reshape(weights.shape) - projections[:, :, None]
        squares = np.einsum("fckt,fckt->fk", misses, misses) + self.factors.leftovers.sum(axis=1, keepdims=True)
        errors: Floats = squares / (targets * triangles[:, :1, 0] ** 2)
        return errors


def too_few_rows(degree: int, terms: int, shortfall: str) -> FitError:
    return FitError(
        f"Degree {degree} has {terms:,} coefficients, and the training rows {shortfall}. "
        "Lower the degree, or give a penalty with alpha."
    )
