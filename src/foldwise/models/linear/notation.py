"""The pieces of a formula, each written both as Python source and as LaTeX."""

import json
import keyword
from collections.abc import Sequence
from typing import NamedTuple

from foldwise.data.preprocessing.base import Indicator, OutputName

_LATEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"} | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}
)


class Expression(NamedTuple):
    text: str
    latex: str


def variable(name: str) -> Expression:
    """A name that is not a Python identifier is put in backticks. In LaTeX, only a single letter is in italics."""
    if not name.isidentifier() or keyword.iskeyword(name):
        escaped = " ".join(name.splitlines()).replace("`", "``")
        return Expression(f"`{escaped}`", _latex_text(name))
    is_letter = len(name) == 1 and name.isascii() and name.isalpha()
    return Expression(name, name if is_letter else _latex_text(name))


def centred(expression: Expression, centre: float) -> Expression:
    """(expression − centre), with enough digits to give back `centre` exactly."""
    if centre == 0:
        return expression
    sign = "-" if centre > 0 else "+"
    offset = _exact_number(abs(centre))
    return Expression(f"({expression.text} {sign} {offset.text})", f"({expression.latex} {sign} {offset.latex})")


def clipped(expression: Expression, low: float, high: float) -> Expression:
    ends = [_exact_number(low), _exact_number(high)]
    return Expression(
        f"min(max({expression.text}, {ends[0].text}), {ends[1].text})",
        rf"\min(\max({expression.latex}, {ends[0].latex}), {ends[1].latex})",
    )


def wave(function: str, time: Expression, period: float) -> Expression:
    """`function` is "sin" or "cos"."""
    return Expression(
        f"{function}(2*pi*{time.text}/{period!r})", rf"\{function}(2 \pi \cdot {time.latex} / {period:.6g})"
    )


def power(base: Expression, exponent: int) -> Expression:
    return base if exponent == 1 else Expression(f"{base.text}**{exponent}", f"{base.latex}^{{{exponent}}}")


def encoder_output(name: OutputName) -> Expression:
    """An indicator is written as its condition, which counts as 1 where it holds. In LaTeX, an Iverson bracket."""
    if not isinstance(name, Indicator):
        return variable(name)
    column = variable(name.column)
    if name.condition == "equals":
        level = name.levels[0]
        return Expression(f"({column.text} == {_literal(level)})", f"[{column.latex} = {_latex_text(level)}]")
    text = f"missing({column.text})" if name.condition == "missing" else f"({column.text} not in {list(name.levels)})"
    return Expression(text, rf"[{column.latex} \text{{{name.suffix}}}]")


def probability_of(label: object) -> Expression:
    return Expression(f"P({_literal(label)})", f"P({_latex_text(label)})")


def linear_combination(weights: Sequence[float], terms: Sequence[Sequence[Expression]], digits: int) -> Expression:
    """The sum of each weight times the factors of its term. Terms with a weight of 0 are left out."""
    text: list[str] = []
    latex: list[str] = []
    for weight, factors in zip(weights, terms, strict=True):
        if weight == 0:
            continue
        sign = " - " if weight < 0 else " + "
        if not text:
            sign = "-" if weight < 0 else ""
        product = [_number(abs(weight), digits), *factors]
        text.append(sign + "*".join(factor.text for factor in product))
        latex.append(sign + r" \cdot ".join(factor.latex for factor in product))
    return Expression("".join(text) or "0", "".join(latex) or "0")


def _number(value: float, digits: int) -> Expression:
    text = f"{value:.{digits}g}"
    mantissa, _, exponent = text.partition("e")
    return Expression(text, rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else text)


def _exact_number(value: float) -> Expression:
    return _number(value, next(digits for digits in (15, 16, 17) if float(f"{value:.{digits}g}") == value))


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _latex_text(value: object) -> str:
    escaped = " ".join(str(value).split()).translate(_LATEX_ESCAPES)
    return rf"\text{{{escaped}}}"
