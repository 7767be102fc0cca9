"""The derivatives of a linear model's loss, and the solver on a loss that is not a cross-entropy."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import foldwise as fw
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.models.linear.chunking import run_to_completion
from foldwise.models.linear.logistic.inputs import StandardisedInputs
from foldwise.models.linear.logistic.loss import LinearModelLoss, SolverTargets
from foldwise.models.linear.logistic.problems import FoldProblems
from foldwise.models.linear.logistic.solver import solve

ROWS = 70


@pytest.mark.parametrize("n_classes", [2, 4])
def test_gradient_and_hessian_match_finite_differences(n_classes):
    random = np.random.default_rng(0)
    X = pl.DataFrame(random.normal(size=(ROWS, 3))).with_columns(kind=pl.Series(random.choice(list("pqr"), ROWS)))
    y = random.integers(n_classes, size=ROWS)
    dataset = Dataset.of(X, y, fw.SoftmaxClassifier.target_coding_for(y), sample_weight=random.uniform(0.5, 2, ROWS))
    data_term = FoldProblems(dataset, dataset.rows, dataset.weights, EncoderConfig(), 1).subproblems[0].data_term
    coef, direction = random.normal(size=(2, data_term.inputs.width, data_term.n_outputs))
    step = 1e-5
    ahead = data_term.loss_and_gradient(coef + step * direction)
    behind = data_term.loss_and_gradient(coef - step * direction)

    gradient = data_term.loss_and_gradient(coef).gradient
    assert (gradient * direction).sum() == pytest.approx((ahead.loss - behind.loss) / (2 * step), rel=1e-7)
    hessian = run_to_completion(data_term.hessian(coef))
    expected = (ahead.gradient - behind.gradient) / (2 * step)
    np.testing.assert_allclose(np.einsum("jckd,dk->cj", hessian, direction), expected, atol=1e-6)


@pytest.mark.parametrize("alpha", [0, 6])
def test_the_solver_minimises_any_single_output_loss(alpha):
    random = np.random.default_rng(0)
    X = StandardScaler().fit_transform(random.normal(size=(ROWS, 3)))
    y = X @ [1, -2, 0.5] + 4 + random.normal(size=ROWS)
    dataset = Dataset.of(X, y, fw.PolynomialRegressor.target_coding_for(y))
    encoder = dataset.encoder(EncoderConfig(), dataset.rows)
    inputs, _ = StandardisedInputs.of(dataset, dataset.rows, encoder, dataset.weights, 1)
    targets = SolverTargets(dataset.coding.loss, dataset.targets, 1, y.var(), np.ones(1), has_hard_labels=False)
    solution = run_to_completion(solve(LinearModelLoss(inputs, targets), alpha, 1e-14))

    expected = Ridge(alpha / 2).fit(X, y)
    np.testing.assert_allclose(solution.weights[:, 0], [expected.intercept_, *expected.coef_], rtol=1e-7)
