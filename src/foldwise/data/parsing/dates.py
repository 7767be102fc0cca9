"""Dates and times as people write them. A time with an offset becomes the same moment in UTC."""

import re
from datetime import date

import polars as pl

from foldwise.data.parsing.ambiguity import Readings

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* ")
_YEAR_FIRST = re.compile(
    r"(\d{4})([-/.]) ?(\d\d?)\2 ?(\d\d?)\.?|(\d{4})[년年]() ?(\d\d?)[월月] ?(\d\d?)[일日]|(\d{4})()(\d\d)(\d\d)", re.A
)
_YEAR_AND_MONTH = re.compile(r"((?:19|20)\d\d)[-/](\d\d)", re.A)
# With points and a short year, 1.2.10 is a version and only 01.02.10 a date.
_YEAR_LAST = re.compile(
    r"(\d\d?)([-/])(\d\d?)\2(\d{4}|\d\d)|(\d\d?)(\.) ?(\d\d?)\. ?(\d{4})|(\d\d)(\.)(\d\d)\.(\d\d)", re.A
)
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})", r"(?P<year>\d{4}|\d\d)"
_WITH_MONTH_NAME = [
    re.compile(r"[-/., ]{0,2}".join(parts), re.A)
    for parts in (
        (_DAY, _MONTH, _YEAR),
        (_MONTH, _DAY + r"\b", _YEAR),
        (r"(?P<year>\d{4})", _MONTH, _DAY),
        (_MONTH, r"(?P<year>\d{4})"),
    )
]
_CLOCK = (
    r"[t ,]+(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<east>[-+])(?P<hours>[01][0-9]):?(?P<minutes>[0-5][0-9])?)?$"
)
_CLOCK_PATTERN = re.compile(_CLOCK)
_ISO_DAY = r"^(?:1[0-9]|2[0-3])[0-9]{2}-[0-9]{2}-[0-9]{2}$"
# Thai dates count years from 543 BC.
_BUDDHIST_YEARS, _BUDDHIST_OFFSET = range(2400, 2700), 543
_LONGEST = 60

Days = tuple[date | None, date | None]


def read_dates(text: pl.Series) -> Readings:
    """Both readings of cells that have no padding: as dates, or as datetimes if any has a time of day."""
    if text.str.contains(_ISO_DAY).all():
        days = text.str.to_date("%Y-%m-%d", strict=False)
        return Readings("date", text, days, days)
    folded = text.str.normalize("NFKC").str.to_lowercase()
    day_text = folded.str.replace(_CLOCK, "")
    spellings = day_text.drop_nulls().unique()
    both = [days_meant(spelling) for spelling in spellings]
    usual, other = (
        day_text.replace_strict(spellings, pl.Series([days[side] for days in both], dtype=pl.Date), default=None)
        for side in (0, 1)
    )
    if (day_text != folded).any() and (clock := _time_of_day(folded)).cast(pl.Int64).ne(0).any():
        usual, other = (days.cast(pl.Datetime("us")) + clock for days in (usual, other))
    return Readings("date", text, usual, other)


def is_date(cell: str) -> bool:
    return len(cell) <= _LONGEST and any(days_meant(_CLOCK_PATTERN.sub("", cell.lower())))


def days_meant(spelling: str) -> Days:
    """The day if its month comes first, and if its day does."""
    if len(spelling) > _LONGEST:
        return None, None
    spelling = _WEEKDAY.sub("", spelling)
    if found := _YEAR_LAST.fullmatch(spelling):
        first, _, second, year = (part for part in found.groups() if part is not None)
        return _day(year, first, second), _day(year, second, first)
    day = None
    if found := _YEAR_FIRST.fullmatch(spelling):
        year, _, month, number = (part for part in found.groups() if part is not None)
        day = _day(year, month, number)
    elif found := _YEAR_AND_MONTH.fullmatch(spelling):
        day = _day(found[1], found[2], "1")
    elif found := next(filter(None, (pattern.fullmatch(spelling) for pattern in _WITH_MONTH_NAME)), None):
        day = _day(found["year"], str(_MONTHS.get(found["month"], 0)), found.groupdict().get("day", "1"))
    return day, day


def _day(year: str, month: str, day: str) -> date | None:
    number = int(year)
    if len(year) == 2:
        number += 2000 if number < 50 else 1900
    try:
        return date(number - _BUDDHIST_OFFSET * (number in _BUDDHIST_YEARS), int(month), int(day))
    except ValueError:
        return None


def _time_of_day(folded: pl.Series) -> pl.Series:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half")
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "pm"))
    offset = (60 * number("hours") + number("minutes")) * pl.when(pl.col("east") == "-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + number("minute") - offset) + number("second")
    parts = folded.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select((seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))).to_series()
