"""Parsing numbers: plain ones such as -12.5, and formatted ones such as "($1,200.50)" or "3,5 kg"."""

import re
from collections.abc import Sequence

import polars as pl

from foldwise.data.parsing.ambiguity import ColumnParse
from foldwise.data.parsing.missing import set_null

PLAIN_NUMBER = re.compile(r"-?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.A)
"""A number as a program writes it."""
COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})")
"""A number such as 1.234, whose point may be a thousands separator."""
MAX_EXACT_INTEGER = 2**53
"""Above this, not every integer has a float64."""

_PLAIN_INTEGER = re.compile(r"-?(0|[1-9]\d{0,17})", re.A)
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|THB|KRW|JPY"
_FORMATTED_NUMBER = (
    rf"^(?P<open_paren>\()?(?P<sign>[-+])? ?(?P<prefix>{_CURRENCY})? ?(?P<inner_sign>[-(])?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?P<exponent>[eE][-+]?[0-9]+)?(?P<trailing_minus>-)?"
    r" ?(?P<suffix>[%‰]|\p{Sc}|[°\p{L}][\p{L}\p{M}/]{0,7}[23]?)?(?P<close_paren>\))?$"
)
# Two digits are months and hours. Longer ones are postcodes and part numbers.
_ZERO_PADDED_CODE = r"^0[0-9]{2,}$"
# Lakhs and crores, as in 12,34,567.
_INDIAN_GROUPING = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
# A test of a whole column is tried on this many cells first, since it usually fails there if it fails at all.
_PRECHECK_CELLS = 50


def parse_numbers(
    text: pl.Series, decimal: str | None = None, trained_unit: str | None = None, point_is_decimal: bool = False
) -> ColumnParse:
    """Parse stripped cells with decimal points and with decimal commas.

    `decimal` is the expected mark, if any. As a shortcut, if the cells are plain numbers that show a mark which does
    not contradict it, the other convention's values are left null. The unit is `trained_unit`, or else the commonest.
    """
    return _parse_if_plain(text, decimal, point_is_decimal) or _parse_formatted(text, trained_unit)


def parse_plain_numbers(text: pl.Series) -> pl.Series | None:
    """The cells as numbers, or `None` unless all are plain and finite."""
    head = text.head(_PRECHECK_CELLS)
    for dtype in (pl.Int64(), pl.Float64()):
        if head.cast(dtype, strict=False).null_count() > head.null_count():
            continue
        numbers = try_cast(text, dtype)
        if numbers is not None:
            return _to_integers_if_whole(numbers)
    return None


def try_cast(series: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """The series as a numeric `dtype`, or `None` if any cell would become null or is not finite."""
    numbers = series.cast(dtype, strict=False)
    return numbers if numbers.null_count() == series.null_count() and numbers.is_finite().all() else None


def plain_number_dtype(sample: Sequence[str]) -> pl.DataType:
    """The dtype that Polars may parse a column as: numeric only if the sample is plain, unambiguous numbers."""
    cells = [cell for cell in sample if cell]
    if not cells or not all(map(PLAIN_NUMBER.fullmatch, cells)):
        return pl.String()
    if all(map(_PLAIN_INTEGER.fullmatch, cells)):
        return pl.Int64()
    has_fractions = _shows_decimal_point(cells) and not all(float(cell).is_integer() for cell in cells)
    return pl.Float64() if has_fractions else pl.String()


def are_zero_padded_codes(text: pl.Series) -> bool:
    """Whether the cells are all digits, and some have leading zeros that a number would lose."""
    if not all(cell.isdigit() for cell in text.head(20).drop_nulls()):
        return False
    text = text.cast(pl.String)
    padded = text.filter(text.str.starts_with("0"))
    return bool(padded.str.contains(_ZERO_PADDED_CODE).any() and text.str.contains("^[0-9]+$").all())


def _parse_if_plain(text: pl.Series, decimal: str | None, point_is_decimal: bool) -> ColumnParse | None:
    """The fast path, for plain numbers whose decimal mark is clear or absent."""
    sample = text.head(1000).drop_nulls().to_list()[:200]
    numbers = parse_plain_numbers(text)
    if numbers is not None:
        if point_is_decimal or not text.str.contains(".", literal=True).any():
            return ColumnParse("number", text, numbers, numbers)
        if decimal != "," and _shows_decimal_point(sample):
            return ColumnParse("number", text, default=numbers, alternative=numbers.clear(len(numbers)))
    elif decimal != "." and _shows_decimal_point([cell.replace(",", ".") for cell in sample if "." not in cell]):
        numbers = parse_plain_numbers(text.str.replace(",", ".", literal=True))
        if numbers is not None and not text.str.contains(".", literal=True).any():
            return ColumnParse("number", text, default=numbers.clear(len(numbers)), alternative=numbers)
    return None


def _shows_decimal_point(plain_cells: Sequence[str]) -> bool:
    """Whether any cell has a point that cannot be a thousands separator."""
    return any("." in cell and not COULD_BE_THOUSANDS.fullmatch(cell) for cell in plain_cells)


def _parse_formatted(text: pl.Series, trained_unit: str | None) -> ColumnParse:
    # NFKC turns full-width digits and no-break spaces into plain ones.
    normalized = text.str.normalize("NFKC").str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    groups = normalized.str.extract_groups(_FORMATTED_NUMBER).struct.unnest()
    cell_units = groups["prefix"].fill_null(groups["suffix"]).fill_null("")
    commonest = _commonest_unit(cell_units.filter(groups["digits"].is_not_null()))
    # A column that had no unit in training may gain a currency sign.
    unit = commonest if trained_unit is None or (not trained_unit and _is_currency(commonest)) else trained_unit
    # Among percentages, a bare 0.5 could be 0.5% or 50%. But money may omit its sign, and a whole new file its unit.
    is_unit_optional = not commonest or _is_currency(unit)
    has_wrong_unit = ~cell_units.is_in([unit, ""] if is_unit_optional else [unit])
    has_wrong_unit |= groups["prefix"].is_not_null() & groups["suffix"].is_not_null()

    def values(decimal: str) -> pl.Series:
        return _to_integers_if_whole(set_null(_evaluate_groups(groups, decimal), has_wrong_unit))

    return ColumnParse("number", text, values("."), values(","), unit)


def _evaluate_groups(groups: pl.DataFrame, decimal: str) -> pl.Series:
    """The value of each match of `_FORMATTED_NUMBER`, or null if it is malformed under this decimal mark."""
    thousands = "," if decimal == "." else "."
    integer_part = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{thousands}' ][0-9]{{3}})+"
    if thousands == ",":
        integer_part += f"|{_INDIAN_GROUPING}"
    digits = pl.col("digits")
    mantissa = digits.str.replace_many([thousands, "'", " ", decimal], ["", "", "", "."])
    magnitude = (mantissa + pl.col("exponent").fill_null("")).cast(pl.Float64, strict=False)

    # In accounting, parentheses mean a negative number.
    inner_sign = pl.col("inner_sign").fill_null("")
    has_open_paren = pl.col("open_paren").is_not_null() | (inner_sign == "(")
    minus_count = pl.sum_horizontal(
        has_open_paren, pl.col("sign") == "-", inner_sign == "-", pl.col("trailing_minus").is_not_null()
    )
    is_valid = digits.str.contains(rf"^(?:{integer_part})(?:[{decimal}][0-9]*)?$") & magnitude.is_finite()
    is_valid &= (has_open_paren == pl.col("close_paren").is_not_null()) & (minus_count <= 1)
    value = pl.when(minus_count == 1).then(-magnitude).otherwise(magnitude)
    return groups.select(pl.when(is_valid).then(value)).to_series()


def _to_integers_if_whole(numbers: pl.Series) -> pl.Series:
    """So that "12" and "12.0" give the same column."""
    if numbers.dtype.is_float():
        for part in (numbers.head(_PRECHECK_CELLS), numbers):
            if not ((part == part.floor()) & (part.abs() < MAX_EXACT_INTEGER)).all():
                return numbers
    return numbers.cast(pl.Int64)


def _commonest_unit(units: pl.Series) -> str:
    """A word is the column's unit only if most numbers have it. A currency sign is often on the first row alone."""
    counts = sorted(units.alias("unit").value_counts().rows(), key=lambda row: (-row[1], row[0]))
    return next((unit for unit, count in counts if unit and (2 * count > len(units) or _is_currency(unit))), "")


def _is_currency(unit: str) -> bool:
    # Python's `re` lacks Unicode properties.
    return bool(pl.Series([unit]).str.contains(f"^(?:{_CURRENCY})$").item())
