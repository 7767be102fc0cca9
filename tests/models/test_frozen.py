"""The model that `select` returns, in scikit-learn's hands."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import cross_val_score

import foldwise as fw

X = np.random.default_rng(0).normal(size=(300, 3))
VALUES = 2 * X[:, 0] + np.random.default_rng(1).normal(size=300)
LABELS = np.where(VALUES > 0, "high", "low")


@pytest.fixture(scope="module")
def classifier():
    return fw.select(X, LABELS, models="network", cv=2).model


def test_it_is_its_own_clone_and_says_why_it_cannot_be_refitted(classifier):
    assert clone(classifier) is classifier
    with pytest.raises(ValueError, match="FrozenEstimator"):
        cross_val_score(classifier, X, LABELS)
    with pytest.raises(fw.InputError, match="call select again"):
        fw.cross_validate(classifier, X, LABELS)


def test_scorers_and_calibration(classifier):
    assert is_classifier(classifier)
    expected = log_loss(LABELS, classifier.predict_proba(X))
    assert get_scorer("neg_log_loss")(classifier, X, LABELS) == pytest.approx(-expected)
    calibrated = CalibratedClassifierCV(FrozenEstimator(classifier)).fit(X, LABELS)
    assert log_loss(LABELS, calibrated.predict_proba(X)) == pytest.approx(expected, rel=0.1)


def test_inspection():
    model = fw.select(X, VALUES, models="network", cv=2).model
    assert is_regressor(model)
    assert permutation_importance(model, X, VALUES, random_state=0).importances_mean.argmax() == 0
    curve = partial_dependence(model, X, [0])
    assert np.polyfit(curve.grid_values[0], curve.average[0], 1)[0] == pytest.approx(2, abs=0.2)
