"""A linear model written out as equations, in text that can be evaluated and in LaTeX."""

from dataclasses import dataclass, replace
from math import floor, log10
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.preprocessing.calendar import CalendarEncoder
from foldwise.models.forecasting.trend import Trend
from foldwise.models.linear import notation
from foldwise.models.linear.basis import term_powers
from foldwise.models.linear.coefficients import coefficients
from foldwise.models.linear.notation import Expression
from foldwise.models.linear.predictor import LinearPredictor
from foldwise.models.model import Model
from foldwise.models.novelty.profile import format_value

# Plain powers lose too many digits to cancellation if their terms are this many times larger than centred ones.
_MAX_CANCELLATION = 1e3


@dataclass(frozen=True, repr=False)
class Formula:
    text: str
    """One equation a line, in Python's notation. A name that is not an identifier is in backticks."""
    latex: str
    spread: dict[str, float]
    """Each target's residual standard deviation, where it is known."""
    ranges: dict[str, list[float]]
    """Each numeric column's minimum and maximum in training. A date is in days since 1970."""
    remarks: tuple[str, ...]
    """The spread, the ranges and how to treat dates and missing values, as sentences."""

    def __repr__(self) -> str:
        return "\n".join((self.text, *self.remarks))

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


class _Equation(NamedTuple):
    left: Expression
    right: Expression


def write_formula(model: Model, predictor: LinearPredictor, digits: int) -> Formula:
    write_equations = _EQUATIONS_BY_LINK[model.coding.loss.link_name]
    ranges = _training_ranges(model)
    equations = write_equations(model, _linear_predictors(model, predictor, ranges, digits))
    latex = r" \\ ".join(f"{left.latex} &= {right.latex}" for left, right in equations)
    stds, source = _residual_stds(model, predictor)
    spread = dict(zip(_target_names(model.coding), stds, strict=False))
    return Formula(
        text="\n".join(f"{left.text} = {right.text}" for left, right in equations),
        latex=rf"\begin{{aligned}} {latex} \end{{aligned}}",
        spread=spread,
        ranges=ranges,
        remarks=(*_threshold_remarks(model), *_spread_remarks(model, spread, source), *_input_remarks(model, ranges)),
    )


def _training_ranges(model: Model) -> dict[str, list[float]]:
    if model.profile is None:
        return {}
    columns = zip(model.schema.numbers, model.profile.ranges.seen.T.tolist(), strict=True)
    return {column.name: bounds for column, bounds in columns if not np.isnan(bounds[0])}


def _linear_predictors(
    model: Model, predictor: LinearPredictor, known_ranges: dict[str, list[float]], digits: int
) -> list[Expression]:
    """Each output as a sum of terms, before the inverse link."""
    encoder = model.members[0].encoder
    names = encoder.dense_names(model.schema)
    ranges = np.array([known_ranges.get(name, [0.0, 0.0]) for name in names]).reshape(-1, 2).T
    centres = _choose_centres(predictor, ranges)
    variables = [notation.variable(name) for name in names]
    for position, (low, high) in enumerate([] if encoder.scaler.limits is None else encoder.scaler.limits.T.tolist()):
        if np.isfinite(low):
            variables[position] = notation.clipped(variables[position], low, high)
    inputs = [notation.centred(variable, centre) for variable, centre in zip(variables, centres, strict=True)]
    terms = [
        [notation.power(inputs[column], exponent) for column, exponent in term_powers(term)]
        for term in predictor.basis.terms.positions
    ]
    terms += [[notation.encoder_output(name)] for name in encoder.sparse_names(model.schema)]
    weights = _centred_coefficients(predictor, centres)
    for index, term in enumerate(predictor.basis.terms.positions):
        if any(column in encoder.config.hidden for column, _ in term_powers(term)):
            weights[index] = 0
    if (trend := model.members[0].trend) is not None:
        trend_terms, trend_weights = _trend_terms(trend, names)
        terms += trend_terms
        weights = np.vstack([weights, trend_weights])
    return [notation.linear_combination(column, terms, digits) for column in weights.T.tolist()]


def _trend_terms(trend: Trend, names: list[str]) -> tuple[list[list[Expression]], Floats]:
    """The terms of its line and its season, and their weights. Its level is 0 for later rows, and is left out."""
    lines = zip(trend.columns.tolist(), trend.centres.tolist(), strict=True)
    terms = [[notation.centred(notation.variable(names[column]), centre)] for column, centre in lines]
    if trend.season is None or trend.clock is None:
        return terms, trend.slopes
    clock = notation.variable(names[trend.clock])
    periods = trend.season.periods.tolist()
    terms += [[notation.wave(function, clock, period)] for function in ("sin", "cos") for period in periods]
    return terms, np.vstack([trend.slopes, trend.season.weights])


def _centred_coefficients(predictor: LinearPredictor, centres: Floats) -> Floats:
    """The coefficients of the powers of (x − centre)."""
    basis = replace(predictor.basis, nodes=predictor.basis.nodes - centres)
    return coefficients(replace(predictor, basis=basis))


def _choose_centres(predictor: LinearPredictor, ranges: Floats) -> Floats:
    """Zeros if plain powers are accurate enough. Otherwise a round number near the middle of each input's range."""

    def summed_magnitudes(centres: Floats) -> Floats:
        max_terms = np.concatenate([[1], predictor.basis.terms.products(abs(ranges - centres).max(axis=0))])
        magnitudes: Floats = max_terms @ abs(_centred_coefficients(predictor, centres)[: len(max_terms)])
        return magnitudes

    zeros = np.zeros(ranges.shape[1])
    if not zeros.size:
        return zeros
    midpoints = np.array([_round_midpoint(minimum, maximum) for minimum, maximum in ranges.T.tolist()])
    with np.errstate(over="ignore", invalid="ignore"):
        is_accurate = (summed_magnitudes(zeros) <= _MAX_CANCELLATION * summed_magnitudes(midpoints)).all()
    return zeros if is_accurate else midpoints


def _round_midpoint(minimum: float, maximum: float) -> float:
    """The midpoint, to the second significant digit of the range's width."""
    midpoint = (minimum + maximum) / 2
    width = maximum - minimum
    return round(midpoint, 1 - floor(log10(width))) if width else midpoint


def _target_names(coding: TargetCoding) -> list[str]:
    if coding.names:
        return list(coding.names)
    return ["y"] if coding.n_outputs == 1 else [f"y{output}" for output in range(coding.n_outputs)]


def _identity_equations(model: Model, outputs: list[Expression]) -> list[_Equation]:
    targets = zip(_target_names(model.coding), outputs, strict=True)
    return [_Equation(notation.variable(name), output) for name, output in targets]


def _logit_equations(outputs: list[Expression]) -> list[_Equation]:
    if len(outputs) == 1:
        return [_Equation(Expression("logit", "z"), outputs[0])]
    return [_Equation(Expression(f"logit_{n}", f"z_{{{n}}}"), output) for n, output in enumerate(outputs, 1)]


def _sigmoid_equations(model: Model, outputs: list[Expression]) -> list[_Equation]:
    """Two classes have one output, for the second. The first's probability is added if it is the positive class."""
    labels = model.coding.classes.tolist()
    logits = _logit_equations(outputs)
    probabilities = []
    for label, (logit, _) in zip(labels[-len(outputs) :], logits, strict=True):
        sigmoid = Expression(f"1/(1 + exp(-{logit.text}))", f"1 / (1 + e^{{-{logit.latex}}})")
        probabilities.append(_Equation(notation.probability_of(label), sigmoid))
    if model.coding.is_binary and model.decision is not None and model.decision.positive == 0:
        complement = Expression("1/(1 + exp(logit))", f"1 - {probabilities[0].left.latex}")
        probabilities.append(_Equation(notation.probability_of(labels[0]), complement))
    return logits + probabilities


def _softmax_equations(model: Model, outputs: list[Expression]) -> list[_Equation]:
    logits = _logit_equations(outputs)
    total = Expression("total", "Z")
    sum_of_exponentials = Expression(" + ".join(f"exp({logit.text})" for logit, _ in logits), r"\sum_k e^{z_k}")
    probabilities = []
    for label, (logit, _) in zip(model.coding.classes.tolist(), logits, strict=True):
        softmax = Expression(f"exp({logit.text})/{total.text}", f"e^{{{logit.latex}}} / {total.latex}")
        probabilities.append(_Equation(notation.probability_of(label), softmax))
    return [*logits, _Equation(total, sum_of_exponentials), *probabilities]


_EQUATIONS_BY_LINK = {
    "identity": _identity_equations,
    "logit": _sigmoid_equations,
    "multinomial_logit": _softmax_equations,
}


def _residual_stds(model: Model, predictor: LinearPredictor) -> tuple[list[float], str]:
    """Each target's residual standard deviation, and a phrase for what they were measured on."""
    uncertainty = predictor.uncertainty
    if not model.coding.is_classification and uncertainty is not None:
        return uncertainty.spreads.tolist(), f"on {uncertainty.degrees_of_freedom:,g} degrees of freedom"
    if model.residuals is not None:
        return model.residuals.spreads.tolist(), f"on {model.residuals.rows:,} held-out rows"
    return [], ""


def _threshold_remarks(model: Model) -> list[str]:
    decision = model.decision
    if decision is None or decision.threshold is None:
        return []
    label = model.coding.classes.tolist()[decision.positive]
    probability = notation.probability_of(label).text
    return [f'The prediction is "{label}" where {probability} is at least {decision.threshold:.15g}.']


def _spread_remarks(model: Model, spread: dict[str, float], source: str) -> list[str]:
    if not model.coding.is_classification and not spread:
        return ["The residual spread is unknown without held-out rows. calibrate(X, y) measures it."]
    return [f"The residual spread of {name} is {value:.4g}, {source}." for name, value in spread.items()]


def _input_remarks(model: Model, ranges: dict[str, list[float]]) -> list[str]:
    encoder = model.members[0].encoder
    columns = model.schema.numbers
    trend = model.members[0].trend
    carried_on = sorted({*encoder.config.extrapolated, *([] if trend is None else trend.columns.tolist())})
    spans = []
    for position, column in enumerate(columns):
        # A hidden column has no effect but the trend's, so no value of it is out of range.
        if column.name in ranges and position not in (*carried_on, *encoder.config.hidden):
            minimum, maximum = ranges[column.name]
            spans.append(f"{column.name} from {format_value(column, minimum)} to {format_value(column, maximum)}")
    remarks = [f"It holds for {', '.join(spans)}."] if spans else []
    remarks += [f"Its trend in {columns[position].name} carries on past the training rows." for position in carried_on]
    remarks += [f"Give {column.name} in days since 1970-01-01." for column in columns if column.kind == "date"]
    if (calendar := encoder.find(CalendarEncoder)) and calendar.width:
        remarks.append("A date's month and weekday are the first three letters of their names, and its hour is text.")
    if trend is not None and trend.level is not None and trend.clock is not None:
        clock = columns[trend.clock]
        latest = format_value(clock, trend.level.knots[-1])
        remarks.append(f"It is for later rows. Where {clock.name} is up to {latest}, predict uses the level then.")
    for position in np.flatnonzero(encoder.missing_indices >= 0).tolist():
        fill_value = float(encoder.centres[position])
        remarks.append(f"Where {columns[position].name} is missing, use {fill_value!r} for its value.")
    return remarks
