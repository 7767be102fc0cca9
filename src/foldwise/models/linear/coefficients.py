"""A linear model's weights as named coefficients in the user's units, with their errors."""

from collections.abc import Callable
from decimal import Decimal, localcontext

import numpy as np
import polars as pl
from scipy.special import ndtri, stdtrit

from foldwise.arrays import Array, Floats
from foldwise.data.preprocessing.encoder import Encoder
from foldwise.data.table.features import FIRST_LEVEL
from foldwise.data.table.schema import Schema
from foldwise.models.linear.basis import Basis
from foldwise.models.linear.predictor import LinearPredictor, Uncertainty
from foldwise.models.model import Model

_as_decimals: Callable[[Floats], Array] = np.frompyfunc(Decimal, 1, 1)


def coefficients(predictor: LinearPredictor) -> Floats:
    """A row for the intercept, each term and then each indicator, and a column for each output."""
    if predictor.remainders is None and predictor.basis.degree == 1:
        return _in_user_units(predictor.basis, predictor.weights.copy())
    # The terms of a coefficient can be many orders of magnitude larger than their sum.
    with localcontext(prec=60):
        weights = _as_decimals(predictor.weights)
        if predictor.remainders is not None:
            weights += _as_decimals(predictor.remainders)
        return _in_user_units(predictor.basis, weights).astype(np.float64)


def _in_user_units(basis: Basis, weights: Array) -> Array:
    """Multiply out weights, which are floats or decimals and are overwritten, into plain powers of the inputs."""
    nodes, scales = basis.nodes, basis.scales
    if weights.dtype == object:
        nodes, scales = _as_decimals(nodes), _as_decimals(scales)
    indicators, terms = weights[1 : 1 + basis.indicators], np.delete(weights, np.s_[1 : 1 + basis.indicators], axis=0)
    terms[1:] *= basis.terms.products(scales)[:, None]
    for higher, lower, column, node in zip(*(steps.tolist() for steps in basis.terms.shears), strict=True):
        terms[lower] -= terms[higher] * nodes[node, column]
    return np.concatenate([terms, indicators])


def term_names(schema: Schema, encoder: Encoder, basis: Basis) -> list[str]:
    """The name of each row of `coefficients` after the intercept."""
    numbers = [column.name for column in schema.numbers]
    names = [f"{name} is missing" for name, slot in zip(numbers, encoder.missing_slots, strict=True) if slot >= 0]
    for column, slots in zip(schema.categories, _slots_by_category(encoder), strict=True):
        labels = [f"{column.name} is missing", f"{column.name} is another level"]
        labels[FIRST_LEVEL:] = [f"{column.name}={level}" for level in column.levels]
        _, codes, counts = np.unique(slots, return_index=True, return_counts=True)
        names += [
            labels[code if count == 1 else 1] for code, count in zip(codes, counts, strict=True) if slots[code] >= 0
        ]
    return basis.terms.names(numbers) + names + [f"x{index}" for index in range(schema.sparse_width)]


def _slots_by_category(encoder: Encoder) -> list[Array]:
    return np.split(encoder.level_slots, np.cumsum(encoder.code_counts))[:-1]


def summary(model: Model, predictor: LinearPredictor, level: float) -> pl.DataFrame:
    encoder, coding, errors = model.members[0].encoder, model.coding, predictor.uncertainty
    names = np.array(["intercept", *term_names(model.schema, encoder, predictor.basis)], object)
    values = coefficients(predictor)
    labels = (coding.names or range(coding.outputs)) if not coding.is_classification else coding.classes.tolist()
    outputs = np.arange(coding.outputs)
    spreads, reach = np.full(values.shape, np.nan), np.nan
    if errors is not None:
        values, kept = _against_baselines(encoder, values)
        if coding.is_multiclass:
            values, outputs = values - values[:, :1], outputs[1:]
        spreads = _standard_errors(encoder, predictor.basis, errors)
        names, values, spreads = names[kept], values[kept], spreads[kept]
        tail = (1 + level) / 2
        reach = ndtri(tail) if errors.degrees_of_freedom is None else stdtrit(errors.degrees_of_freedom, tail)

    value, spread = values[:, outputs].T.ravel(), spreads[:, outputs].T.ravel()
    numbers = {"coefficient": value, "se": spread, "low": value - reach * spread, "high": value + reach * spread}
    frame = pl.DataFrame({"term": names.tolist() * len(outputs), **numbers}, nan_to_null=True)
    if coding.outputs > 1:
        owners = [labels[output] for output in outputs for _ in names]
        frame.insert_column(0, pl.Series("target" if not coding.is_classification else "class", owners))
    return frame


def _against_baselines(encoder: Encoder, values: Floats) -> tuple[Floats, Array]:
    """Coefficients with each category's first level moved into the intercept, and which rows are not such levels."""
    values, kept, offset = values.copy(), np.ones(len(values), bool), len(values) - encoder.sparse_width
    for slots in _slots_by_category(encoder):
        in_order = np.roll(slots, -FIRST_LEVEL)
        rows = offset + in_order[in_order >= 0]
        baseline, kept[rows[0]] = values[rows[0]].copy(), False
        values[0] += baseline
        values[np.unique(rows)] -= baseline
    return values, kept


def _standard_errors(encoder: Encoder, basis: Basis, errors: Uncertainty) -> Floats:
    """Coefficients × outputs, with NaN for a coefficient that the training rows do not determine."""

    def shown(weights: Floats) -> Floats:
        return _against_baselines(encoder, _in_user_units(basis, weights.copy()))[0]

    spreads = np.array([np.hypot.reduce(shown(root), axis=1) for root in errors.roots]).T
    if errors.null_directions.size:
        # Measured in standard errors, a null direction moves a coefficient by about its length or by rounding.
        own = np.linalg.norm(errors.roots, axis=2).max(axis=0)[:, None]
        lengths = abs(errors.null_directions / np.where(own > 0, own, np.inf)).max(axis=0)
        moved = abs(shown(errors.null_directions)) > 1e-7 * spreads.max(axis=1, keepdims=True) * lengths
        spreads[moved.any(axis=1)] = np.nan
    scaled: Floats = np.where(spreads > 0, spreads, np.nan) * errors.spreads
    return scaled
