"""What the estimators share: fitted attributes, class weights, and the losses that they accept."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.class_weight import compute_class_weight

import foldwise as fw
from foldwise.kernels.loss.fused import FusedLoss
from foldwise.losses.definitions.crossentropy import BinaryCrossEntropy
from foldwise.losses.definitions.squared_error import SquaredError

X = np.random.default_rng(0).normal(size=(60, 2))
Y = X[:, 0] + np.sin(5 * X[:, 1])


@pytest.mark.parametrize("kind", [fw.MLPClassifier, fw.MLPRegressor, fw.SoftmaxClassifier, fw.PolynomialRegressor])
def test_every_fitted_attribute_says_that_the_estimator_is_not_fitted(kind):
    for name in dir(kind):
        if name.endswith("_") and not name.startswith("_"):
            with pytest.raises(NotFittedError):
                getattr(kind(), name)


@pytest.mark.parametrize("estimator", [fw.SoftmaxClassifier(0), fw.MLPClassifier(4, epochs=3, preprocess=None)])
def test_balanced_class_weights_count_soft_labels_by_their_sums(estimator):
    rng = np.random.default_rng(1)
    probabilities = rng.dirichlet([40, 30, 5], len(X))  # The last class is never the likeliest.
    weights = rng.uniform(0.5, 2, len(X))
    classes = np.arange(3)
    # A soft label is a row for each class, weighted by its probability.
    split_weights = (weights[:, np.newaxis] * probabilities).ravel()
    factors = compute_class_weight("balanced", classes=classes, y=np.tile(classes, len(X)), sample_weight=split_weights)
    expected = clone(estimator).fit(X, probabilities, weights * (probabilities @ factors))
    balanced = clone(estimator).set_params(class_weight="balanced").fit(X, probabilities, weights)
    np.testing.assert_allclose(balanced.predict_proba(X), expected.predict_proba(X), atol=1e-6)


def test_a_class_weight_may_single_out_a_class_that_is_never_the_likeliest():
    probabilities = np.random.default_rng(1).dirichlet([40, 30, 5], len(X))
    weighted = fw.SoftmaxClassifier(0, class_weight={0: 0, 1: 0}).fit(X, probabilities)
    expected = fw.SoftmaxClassifier(0).fit(X, probabilities, probabilities[:, 2])
    np.testing.assert_allclose(weighted.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("estimator", [fw.SoftmaxClassifier(), fw.SoftmaxClassifier(0), fw.MLPClassifier(4)])
def test_a_loss_that_the_kernels_lack_ends_the_fit(monkeypatch, estimator):
    monkeypatch.setattr(BinaryCrossEntropy, "fused_loss", FusedLoss(-1))
    with pytest.raises(fw.FitError):
        estimator.fit(X, Y > 0)


def test_polynomials_and_t_intervals_are_only_for_least_squares(monkeypatch):
    fitted = fw.PolynomialRegressor().fit(X, Y)
    monkeypatch.setattr(SquaredError, "is_least_squares", False)
    assert not fitted.model_.has_t_intervals
    unfitted = fw.PolynomialRegressor()
    for fit in (unfitted.fit, unfitted.partial_fit, fw.Search(unfitted, {"degree": [1, 2]}).fit):
        with pytest.raises(fw.FoldwiseError, match="only least squares"):
            fit(X, Y)
