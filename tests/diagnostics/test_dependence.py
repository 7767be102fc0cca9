"""Partial dependence, against a linear model's coefficients and against brute force."""

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import ExtraTreesRegressor

import foldwise as fw
from foldwise.diagnostics.dependence import partial_dependence
from tests.report.synthetic import inputs_with


def test_a_linear_models_dependence_has_its_coefficient_as_slope():
    result = fw.select(inputs_with("amount"), target="amount", models="linear", refit=False)
    dependence = partial_dependence(result.diagnostics, "strong")
    np.testing.assert_allclose(np.diff(dependence.curves[0]) / np.diff(dependence.grid), result.model.coef_[0])


def test_an_external_models_dependence_is_its_mean_prediction_with_the_column_replaced():
    frame = inputs_with("amount").drop("kind").head(100)
    result = fw.select(
        frame, target="amount", models=[ExtraTreesRegressor(3, random_state=0)], test_size=10, refit=False
    )
    dependence = partial_dependence(result.diagnostics, "weak")
    sample = result.diagnostics.background.X
    expected = [result.model.predict(sample.with_columns(weak=pl.lit(value))).mean() for value in dependence.grid]
    np.testing.assert_allclose(dependence.curves[0], expected)


def test_an_unknown_column_is_named():
    result = fw.select(inputs_with("amount"), target="amount", models="linear", refit=False)
    with pytest.raises(fw.InputError, match="strong"):
        partial_dependence(result.diagnostics, "strnog")
