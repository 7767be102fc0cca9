"""A linear model written out, as text that can be evaluated and as LaTeX."""

import json
import keyword
from dataclasses import dataclass, replace
from math import floor, log10
from typing import NamedTuple

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.table.column import Column
from foldwise.data.table.features import FIRST_LEVEL, MISSING
from foldwise.models.linear.coefficients import coefficients
from foldwise.models.linear.predictor import LinearPredictor
from foldwise.models.linear.terms import powers
from foldwise.models.model import Model
from foldwise.models.novelty.profile import shown

# Where the terms are this many times larger than their sum, plain powers lose too many digits to cancellation.
_MOST_CANCELLATION = 1e3
_LATEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"} | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}
)


@dataclass(frozen=True, repr=False)
class Formula:
    text: str
    """An equation a line, in Python's notation. A name that Python would not take stands in backticks."""
    latex: str
    spread: dict[str, float]
    """Each target's residual standard deviation, where it is known."""
    ranges: dict[str, list[float]]
    """The least and the greatest of each number in training. A date is in days since 1970."""
    remarks: tuple[str, ...]
    """The spread, the ranges and how to treat dates and gaps, as sentences."""

    def __repr__(self) -> str:
        return "\n".join((self.text, *self.remarks))

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


class _Written(NamedTuple):
    text: str
    latex: str


def write_formula(model: Model, predictor: LinearPredictor, digits: int) -> Formula:
    numbers, coding = model.schema.numbers, model.coding
    seen = np.full((2, len(numbers)), np.nan) if model.profile is None else model.profile.ranges.seen
    centres = _centres(predictor, np.nan_to_num(seen))
    inputs = [_shifted(_name(column.name), centre) for column, centre in zip(numbers, centres, strict=True)]
    terms = [*(_product(inputs, term) for term in predictor.basis.terms.positions), *_indicators(model)]
    sums = [_sum(values, terms, digits) for values in _coefficients_about(predictor, centres).T]
    targets = list(coding.names) or (["y"] if coding.outputs == 1 else [f"y{n}" for n in range(coding.outputs)])
    equations = (
        list(zip(map(_name, targets), sums, strict=True)) if not coding.is_classification else _odds(model, sums)
    )
    latex = r" \\ ".join(f"{left.latex} &= {right.latex}" for left, right in equations)
    spreads, source = _spreads(model, predictor)
    spread = dict(zip(targets, spreads, strict=False))
    known = [(column, ends) for column, ends in zip(numbers, seen.T.tolist(), strict=True) if not np.isnan(ends[0])]
    return Formula(
        text="\n".join(f"{left.text} = {right.text}" for left, right in equations),
        latex=rf"\begin{{aligned}} {latex} \end{{aligned}}",
        spread=spread,
        ranges={column.name: ends for column, ends in known},
        remarks=(*_threshold_remarks(model), *_spread_remarks(model, spread, source), *_input_remarks(model, known)),
    )


def _coefficients_about(predictor: LinearPredictor, centres: Floats) -> Floats:
    """The coefficients of the powers of (x − centre)."""
    return coefficients(replace(predictor, basis=replace(predictor.basis, nodes=predictor.basis.nodes - centres)))


def _centres(predictor: LinearPredictor, seen: Floats) -> Floats:
    """Zeros if plain powers will do. Otherwise a round number near the middle of each range."""
    widths = zip(seen.mean(axis=0).tolist(), (seen[1] - seen[0]).tolist(), strict=True)
    middles = np.array([round(middle, 1 - floor(log10(width))) if width else middle for middle, width in widths])

    def size(centres: Floats) -> Floats:
        reach = np.concatenate([[1], predictor.basis.terms.products(abs(seen - centres).max(axis=0))])
        sizes: Floats = reach @ abs(_coefficients_about(predictor, centres)[: len(reach)])
        return sizes

    zeros = np.zeros(len(middles))
    with np.errstate(over="ignore", invalid="ignore"):
        return zeros if not len(zeros) or (size(zeros) <= _MOST_CANCELLATION * size(middles)).all() else middles


def _words(text: object) -> str:
    return rf"\text{{{' '.join(str(text).split()).translate(_LATEX_ESCAPES)}}}"


def _name(name: str) -> _Written:
    is_plain = name.isidentifier() and not keyword.iskeyword(name)
    text = name if is_plain else f"`{' '.join(name.splitlines()).replace('`', '``')}`"
    return _Written(text, name if is_plain and name.isascii() and name.isalpha() and len(name) == 1 else _words(name))


def _number(value: float, digits: int) -> _Written:
    text = f"{value:.{digits}g}"
    mantissa, _, exponent = text.partition("e")
    return _Written(text, rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else text)


def _shifted(name: _Written, centre: float) -> _Written:
    if centre == 0:
        return name
    digits = next(count for count in (15, 16, 17) if float(f"{centre:.{count}g}") == centre)
    parts = zip(name, _number(abs(centre), digits), strict=True)
    return _Written(*(f"({written} {'-' if centre > 0 else '+'} {number})" for written, number in parts))


def _product(inputs: list[_Written], term: tuple[int, ...]) -> _Written:
    factors = [(inputs[column], power) for column, power in powers(term)]
    return _Written(
        "".join(f"*{name.text}" + f"**{power}" * (power > 1) for name, power in factors),
        "".join(rf" \cdot {name.latex}" + f"^{{{power}}}" * (power > 1) for name, power in factors),
    )


def _indicators(model: Model) -> list[_Written]:
    """A condition for each of the encoder's indicators, which counts as 1 where it holds; or the sparse columns."""
    encoder, schema = model.members[0].encoder, model.schema
    conditions = [_missing(c) for c, slot in zip(schema.numbers, encoder.missing_slots, strict=True) if slot >= 0]
    for column, slots in zip(
        schema.categories, np.split(encoder.level_slots, np.cumsum(encoder.code_counts)), strict=False
    ):
        used, codes, counts = np.unique(slots, return_index=True, return_counts=True)
        own = [code for slot, code, count in zip(used, codes, counts, strict=True) if slot >= 0 and count == 1]
        conditions += [_missing(column) if code == MISSING else _has_level(column, code) for code in own]
        if len(own) < np.count_nonzero(used >= 0):
            listed = [None if code == MISSING else column.levels[code - FIRST_LEVEL] for code in own]
            name = _name(column.name)
            conditions.append(_Written(f"({name.text} not in {listed})", rf"[{name.latex} \text{{ is another level}}]"))
    conditions += [_name(f"x{index}") for index in range(schema.sparse_width)]
    return [_Written(f"*{text}", rf" \cdot {latex}") for text, latex in conditions]


def _missing(column: Column) -> _Written:
    name = _name(column.name)
    return _Written(f"missing({name.text})", rf"[{name.latex} \text{{ is missing}}]")


def _has_level(column: Column, code: int) -> _Written:
    name, level = _name(column.name), column.levels[code - FIRST_LEVEL]
    return _Written(f"({name.text} == {json.dumps(level, ensure_ascii=False)})", f"[{name.latex} = {_words(level)}]")


def _sum(values: Floats, terms: list[_Written], digits: int) -> _Written:
    parts = [(value, term) for value, term in zip(values.tolist(), terms, strict=True) if value] or [(0.0, terms[0])]
    signed = [(" - " if value < 0 else " + ", _number(abs(value), digits), term) for value, term in parts]
    text, latex = ("".join(sign + number[form] + term[form] for sign, number, term in signed) for form in (0, 1))
    return _Written(*("-" * (parts[0][0] < 0) + whole[3:] for whole in (text, latex)))


def _odds(model: Model, sums: list[_Written]) -> list[tuple[_Written, _Written]]:
    """Each output's logit, and then the probabilities that follow."""
    coding = model.coding
    labels = coding.classes.tolist()[-len(sums) :]
    logits = [_Written(f"logit_{n}", f"z_{{{n}}}") for n in range(1, len(sums) + 1)]
    logits = logits if len(sums) > 1 else [_Written("logit", "z")]
    equations = list(zip(logits, sums, strict=True))
    total = _Written("total", "Z")
    if coding.is_multiclass:
        equations.append((total, _Written(" + ".join(f"exp({z.text})" for z in logits), r"\sum_k e^{z_k}")))
    for label, z in zip(labels, logits, strict=True):
        chance = _chance(label)
        if coding.is_multiclass:
            equations.append((chance, _Written(f"exp({z.text})/{total.text}", f"e^{{{z.latex}}} / {total.latex}")))
        else:
            equations.append((chance, _Written(f"1/(1 + exp(-{z.text}))", f"1 / (1 + e^{{-{z.latex}}})")))
    if coding.is_binary and model.decision is not None and model.decision.positive == 0:
        second, first = equations[-1][0], _chance(coding.classes.tolist()[0])
        equations.append((first, _Written("1/(1 + exp(logit))", f"1 - {second.latex}")))
    return equations


def _chance(label: object) -> _Written:
    return _Written(f"P({json.dumps(label, ensure_ascii=False, default=str)})", f"P({_words(label)})")


def _threshold_remarks(model: Model) -> list[str]:
    if (decision := model.decision) is None or decision.threshold is None:
        return []
    label = model.coding.classes.tolist()[decision.positive]
    return [f'The prediction is "{label}" where {_chance(label).text} is at least {decision.threshold:.15g}.']


def _spreads(model: Model, predictor: LinearPredictor) -> tuple[list[float], str]:
    if not model.coding.is_classification and (errors := predictor.uncertainty) is not None:
        return errors.spreads.tolist(), f"on {errors.degrees_of_freedom:,g} degrees of freedom"
    if model.residuals is not None:
        return model.residuals.spreads.tolist(), f"on {model.residuals.rows:,} held-out rows"
    return [], ""


def _spread_remarks(model: Model, spread: dict[str, float], source: str) -> list[str]:
    if not model.coding.is_classification and not spread:
        return ["The residual spread is unknown without held-out rows. calibrate(X, y) measures it."]
    return [f"The residual spread of {name} is {value:.4g}, {source}." for name, value in spread.items()]


def _input_remarks(model: Model, known: list[tuple[Column, list[float]]]) -> list[str]:
    encoder, numbers = model.members[0].encoder, model.schema.numbers
    spans = [f"{column.name} from {shown(column, low)} to {shown(column, high)}" for column, (low, high) in known]
    remarks = [f"It holds for {', '.join(spans)}."] if spans else []
    remarks += [f"Give {column.name} in days since 1970-01-01." for column in numbers if column.kind == "date"]
    fills = zip(numbers, encoder.centres.tolist(), encoder.missing_slots, strict=True)
    return remarks + [f"Where {c.name} is missing, use {fill!r} for its value." for c, fill, slot in fills if slot >= 0]
