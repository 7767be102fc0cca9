"""A linear model's weights as named coefficients in the user's units, with standard errors and intervals."""

from collections.abc import Callable
from decimal import Decimal, localcontext

import numpy as np
import polars as pl
from scipy.special import ndtri, stdtrit

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.data.table.schema import Schema
from foldwise.models.linear.basis import Basis
from foldwise.models.linear.predictor import LinearPredictor, Uncertainty
from foldwise.models.model import Model

_to_decimals: Callable[[Floats], Array] = np.frompyfunc(Decimal, 1, 1)


def coefficients(predictor: LinearPredictor) -> Floats:
    """Coefficients × outputs. The rows are the intercept, the polynomial terms and then the indicators."""
    if predictor.remainders is None and predictor.basis.degree == 1:
        return _to_monomial_basis(predictor.basis, predictor.weights)
    # A coefficient can be many orders of magnitude smaller than the terms that it is summed from.
    with localcontext(prec=60):
        weights = _to_decimals(predictor.weights)
        if predictor.remainders is not None:
            weights += _to_decimals(predictor.remainders)
        return _to_monomial_basis(predictor.basis, weights).astype(np.float64)


def _to_monomial_basis(basis: Basis, weights: Array) -> Array:
    """Convert weights on the Newton basis, as floats or decimals, to coefficients of powers of the raw inputs."""
    nodes = basis.nodes
    scales = basis.scales
    if weights.dtype == object:
        nodes = _to_decimals(nodes)
        scales = _to_decimals(scales)
    indicator_rows = slice(1, 1 + basis.indicators)
    terms = np.delete(weights, indicator_rows, axis=0)
    terms[1:] *= basis.terms.products(scales)[:, None]
    for higher, lower, column, node in zip(*(steps.tolist() for steps in basis.terms.horner_steps), strict=True):
        terms[lower] -= terms[higher] * nodes[node, column]
    return np.concatenate([terms, weights[indicator_rows]])


def term_names(schema: Schema, encoder: Encoder, basis: Basis) -> list[str]:
    """The name of each row of `coefficients` after the intercept."""
    return basis.terms.names(encoder.dense_names(schema)) + [str(name) for name in encoder.sparse_names(schema)]


def summary(model: Model, predictor: LinearPredictor, level: float) -> pl.DataFrame:
    """The coefficient table. Where there are standard errors, it has Wald intervals and uses treatment coding."""
    encoder = model.members[0].encoder
    names = np.array(["intercept", *term_names(model.schema, encoder, predictor.basis)], object)
    values = coefficients(predictor)
    outputs = np.arange(model.coding.n_outputs)
    uncertainty = predictor.uncertainty
    if uncertainty is None:
        return _summary_frame(model.coding, names, outputs, values, np.full(values.shape, np.nan), np.nan)

    groups = _one_hot_rows(encoder, len(values))
    values = _treatment_coded(values, groups)
    standard_errors = _standard_errors(predictor.basis, uncertainty, groups)
    if model.coding.is_multiclass:
        # The first class is the reference.
        values = values - values[:, :1]
        outputs = outputs[1:]
    kept = np.delete(np.arange(len(values)), [group[0] for group in groups])
    critical_value = _critical_value(level, uncertainty.degrees_of_freedom)
    return _summary_frame(model.coding, names[kept], outputs, values[kept], standard_errors[kept], critical_value)


def _summary_frame(
    coding: TargetCoding, names: Array, outputs: Array, values: Floats, standard_errors: Floats, critical_value: float
) -> pl.DataFrame:
    """A row for each term of each of `outputs`."""
    estimates = values[:, outputs].T.ravel()
    errors = standard_errors[:, outputs].T.ravel()
    columns = {
        "term": names.tolist() * len(outputs),
        "coefficient": estimates,
        "se": errors,
        "low": estimates - critical_value * errors,
        "high": estimates + critical_value * errors,
    }
    frame = pl.DataFrame(columns, nan_to_null=True)
    if coding.n_outputs > 1:
        heading = "class" if coding.is_classification else "target"
        labels = coding.classes.tolist() if coding.is_classification else coding.names or range(coding.n_outputs)
        frame.insert_column(0, pl.Series(heading, [labels[output] for output in outputs for _ in names]))
    return frame


def _critical_value(level: float, degrees_of_freedom: float | None) -> float:
    """The two-sided quantile of Student's t, or of the normal distribution if there are no degrees of freedom."""
    probability = (1 + level) / 2
    return float(ndtri(probability) if degrees_of_freedom is None else stdtrit(degrees_of_freedom, probability))


def _one_hot_rows(encoder: Encoder, n_coefficients: int) -> list[Array]:
    """The rows of `coefficients` for each categorical column, with its reference level first."""
    return [group + (n_coefficients - encoder.width) for group in encoder.one_hot_groups()]


def _treatment_coded(values: Floats, one_hot_rows: list[Array]) -> Floats:
    """Move each reference level's coefficient into the intercept, so that other levels are differences from it."""
    values = values.copy()
    for rows in one_hot_rows:
        reference = values[rows[0]].copy()
        values[0] += reference
        values[rows] -= reference
    return values


def _standard_errors(basis: Basis, uncertainty: Uncertainty, one_hot_rows: list[Array]) -> Floats:
    """Coefficients × outputs, with NaN for a coefficient that is not identifiable from the training rows."""

    def to_reported(weights: Floats) -> Floats:
        return _treatment_coded(_to_monomial_basis(basis, weights), one_hot_rows)

    covariance_roots = uncertainty.roots
    null_space = uncertainty.null_directions
    unit_errors = np.array([np.hypot.reduce(to_reported(root), axis=1) for root in covariance_roots]).T
    if null_space.size:
        # In units of standard errors, a null vector moves a coefficient either by about its length or by rounding.
        weight_errors = np.linalg.norm(covariance_roots, axis=2).max(axis=0)[:, None]
        lengths = abs(null_space / np.where(weight_errors > 0, weight_errors, np.inf)).max(axis=0)
        is_moved = abs(to_reported(null_space)) > 1e-7 * unit_errors.max(axis=1, keepdims=True) * lengths
        unit_errors[is_moved.any(axis=1)] = np.nan
    standard_errors: Floats = np.where(unit_errors > 0, unit_errors, np.nan) * uncertainty.spreads
    return standard_errors
