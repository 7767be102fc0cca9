"""The classification curves and counts, against scikit-learn and statsmodels."""

import numpy as np
import pytest
from sklearn import calibration, metrics
from statsmodels.stats.proportion import proportion_confint

from foldwise.data.dataset.target import classification_coding
from foldwise.diagnostics import classification
from foldwise.diagnostics.scored_rows import ScoredRows


def scored_rows(labels, probabilities, weights=None):
    coding = classification_coding(labels)
    weights = np.ones(len(labels)) if weights is None else weights
    return ScoredRows(coding, coding.encode(labels), coding.logits(probabilities), weights)


@pytest.fixture
def binary():
    """Labels, and probabilities of the positive class that have many ties and lie on no bin's edge."""
    rng = np.random.default_rng(0)
    positive = (rng.integers(20, size=500) + 0.5) / 20
    return (rng.random(500) < positive).astype(int), positive


def test_the_roc_curve_with_ties_and_weights(binary):
    labels, positive = binary
    weights = np.random.default_rng(1).random(len(labels))
    curve = classification.roc_curve(scored_rows(labels, np.column_stack([1 - positive, positive]), weights), 1)
    expected = metrics.roc_curve(labels, positive, sample_weight=weights, drop_intermediate=False)
    np.testing.assert_allclose(curve, expected[:2])


def test_the_calibration_curve_and_its_wilson_intervals(binary):
    labels, positive = binary
    curve = classification.calibration_curve(scored_rows(labels, np.column_stack([1 - positive, positive])))
    expected = calibration.calibration_curve(labels, positive, n_bins=10)
    np.testing.assert_allclose([curve.observed_frequency, curve.mean_probability], expected)
    bins = (positive * 10).astype(int)
    interval = proportion_confint(np.bincount(bins, labels), np.bincount(bins), method="wilson")
    np.testing.assert_allclose([curve.low, curve.high], interval, atol=1e-4)


def test_unlisted_classes_share_the_last_row_and_column_of_the_confusion_matrix():
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=200)
    probabilities = rng.dirichlet([1] * 5, 200)
    counts = classification.confusion_counts(scored_rows(labels, probabilities), [1, 3])
    merged = np.array([2, 0, 2, 1, 2])
    np.testing.assert_array_equal(
        counts, metrics.confusion_matrix(merged[labels], merged[probabilities.argmax(axis=1)])
    )


def test_a_multilabel_rows_bits_are_summed_over_its_labels():
    labels = np.array([[1, 0], [1, 1], [0, 0]])
    probabilities = np.array([[0.5, 0.5], [0.25, 0.5], [0.75, 0.875]])
    np.testing.assert_allclose(scored_rows(labels, probabilities).cross_entropy_bits, [2, 3, 5])
