"""Numbers as people write them."""

import re
from collections.abc import Sequence

import polars as pl

from foldwise.data.parsing.ambiguity import Readings
from foldwise.data.parsing.missing import blanked

_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|THB|KRW|JPY"
_SPELLED = (
    rf"^(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_CURRENCY})? ?(?P<inner>[-(])?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?P<exponent>[eE][-+]?[0-9]+)?(?P<trailing>-)?"
    r" ?(?P<after>[%‰]|\p{Sc}|[°\p{L}][\p{L}\p{M}/]{0,7}[23]?)?(?P<close>\))?$"
)
PLAIN_NUMBER = re.compile(r"-?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.A)
_PLAIN_WHOLE = re.compile(r"-?(0|[1-9]\d{0,17})", re.A)
COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})")
# Two digits are months and hours. Longer ones are postcodes and part numbers.
_ZERO_PADDED = r"^0[0-9]{2,}$"
_LAKHS = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
LARGEST_EXACT = 2**53


def read_numbers(
    text: pl.Series, decimal: str | None = None, trained_unit: str | None = None, point_is_decimal: bool = False
) -> Readings:
    """Both readings of cells that have no padding. Their unit is the trained one, or else the commonest.

    Where the cells prove the `decimal` mark that is expected, or none is, the losing reading is left empty.
    """
    first = text.head(1000).drop_nulls().to_list()[:200]
    if (plain := plain_numbers(text)) is not None:
        if point_is_decimal or not text.str.contains(".", literal=True).any():
            return Readings("number", text, plain, plain)
        if decimal != "," and _shows_decimal_point(first):
            return Readings("number", text, plain, plain.clear(len(plain)))
    elif decimal != "." and _shows_decimal_point([cell.replace(",", ".") for cell in first if "." not in cell]):
        plain = plain_numbers(text.str.replace(",", ".", literal=True))
        if plain is not None and not text.str.contains(".", literal=True).any():
            return Readings("number", text, plain.clear(len(plain)), plain)
    parts = _parts(text)
    found = parts["before"].fill_null(parts["after"]).fill_null("")
    commonest = _commonest_unit(found.filter(parts["digits"].is_not_null()))
    unit = commonest if trained_unit is None or (not trained_unit and _is_currency(commonest)) else trained_unit
    # Among per cents, a bare 0.5 could be 0.5% or 50%. Money may omit its sign, and so may a whole later file.
    may_be_bare = not commonest or _is_currency(unit)
    wrong = ~found.is_in([unit, ""] if may_be_bare else [unit])
    wrong |= parts["before"].is_not_null() & parts["after"].is_not_null()
    usual, other = (_values(parts, decimal) for decimal in ".,")
    return Readings("number", text, narrowed(blanked(usual, wrong)), narrowed(blanked(other, wrong)), unit)


def plain_numbers(text: pl.Series) -> pl.Series | None:
    """The cells as numbers, if all of them are finite and written as a program would."""
    for dtype in (pl.Int64, pl.Float64):
        if _converts(text.head(50), dtype) is not None and (numbers := _converts(text, dtype)) is not None:
            return narrowed(numbers) if numbers.is_finite().all() else None
    return None


def _converts(text: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    numbers = text.cast(dtype, strict=False)
    return numbers if numbers.null_count() == text.null_count() else None


def plain_type(cells: Sequence[str]) -> pl.DataType:
    """The type that Polars may parse a column as, if these first cells leave no doubt about their spelling."""
    filled = [cell for cell in cells if cell]
    if not (filled and all(map(PLAIN_NUMBER.fullmatch, filled))):
        return pl.String()
    if all(map(_PLAIN_WHOLE.fullmatch, filled)):
        return pl.Int64()
    is_fractional = _shows_decimal_point(filled) and not all(float(cell).is_integer() for cell in filled)
    return pl.Float64() if is_fractional else pl.String()


def _shows_decimal_point(plain_cells: Sequence[str]) -> bool:
    return any("." in cell and not COULD_BE_THOUSANDS.fullmatch(cell) for cell in plain_cells)


def are_codes(text: pl.Series) -> bool:
    """Whether the cells are digits whose leading zeros would be lost in a number."""
    if not all(cell.isdigit() for cell in text.head(20).drop_nulls()):
        return False
    text = text.cast(pl.String)
    padded = text.filter(text.str.starts_with("0"))
    return bool(padded.str.contains(_ZERO_PADDED).any() and text.str.contains("^[0-9]+$").all())


def narrowed(numbers: pl.Series) -> pl.Series:
    """Integers where every number is whole, so that 12 and 12.0 give the same column."""
    if numbers.dtype.is_float():
        for part in (numbers.head(50), numbers):
            if not ((part == part.floor()) & (part.abs() < LARGEST_EXACT)).all():
                return numbers
    return numbers.cast(pl.Int64)


def _parts(text: pl.Series) -> pl.DataFrame:
    # NFKC turns full-width digits and no-break spaces into plain ones.
    folded = text.str.normalize("NFKC").str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    return folded.str.extract_groups(_SPELLED).struct.unnest()


def _values(parts: pl.DataFrame, decimal: str) -> pl.Series:
    group = "," if decimal == "." else "."
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{group}' ][0-9]{{3}})+" + (f"|{_LAKHS}" if group == "," else "")
    digits, inner = pl.col("digits"), pl.col("inner").fill_null("")
    bare = digits.str.replace_many([group, "'", " ", decimal], ["", "", "", "."]) + pl.col("exponent").fill_null("")
    size = bare.cast(pl.Float64, strict=False)
    opened = pl.col("open").is_not_null() | (inner == "(")
    minuses = pl.sum_horizontal(opened, pl.col("sign") == "-", inner == "-", pl.col("trailing").is_not_null())
    is_sound = digits.str.contains(rf"^(?:{whole})(?:[{decimal}][0-9]*)?$") & size.is_finite()
    is_sound &= (opened == pl.col("close").is_not_null()) & (minuses <= 1)
    return parts.select(pl.when(is_sound).then(pl.when(minuses == 1).then(-size).otherwise(size))).to_series()


def _commonest_unit(units: pl.Series) -> str:
    """A word is the column's unit only if most numbers have it. A currency sign is often on the first row alone."""
    counts = sorted(units.alias("unit").value_counts().rows(), key=lambda row: (-row[1], row[0]))
    return next((unit for unit, count in counts if unit and (2 * count > len(units) or _is_currency(unit))), "")


def _is_currency(unit: str) -> bool:
    return bool(pl.Series([unit]).str.contains(f"^(?:{_CURRENCY})$").item())
