"""Parsing dates and times in common written formats. A time with a UTC offset is converted to UTC."""

import re
from datetime import date

import polars as pl

from foldwise.data.parsing.ambiguity import ColumnParse

_MONTH_NAMES = "january february march april may june july august september october november december"
# By the full name, and by its first three or four letters.
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* ")

# Each branch of these two patterns has four groups, of which the second is the separator.
_YEAR_FIRST = re.compile(
    r"(\d{4})([-/.]) ?(\d\d?)\2 ?(\d\d?)\.?"  # 2024-01-31, 2024. 1. 31.
    r"|(\d{4})[년年]() ?(\d\d?)[월月] ?(\d\d?)[일日]"  # Korean, Chinese and Japanese
    r"|(\d{4})()(\d\d)(\d\d)",  # 20240131
    re.A,
)
_YEAR_LAST = re.compile(
    r"(\d\d?)([-/])(\d\d?)\2(\d{4}|\d\d)"  # 1/31/2024, 31-01-24
    r"|(\d\d?)(\.) ?(\d\d?)\. ?(\d{4})"  # 31.1.2024
    r"|(\d\d)(\.)(\d\d)\.(\d\d)",  # 01.02.10, but not 1.2.10, which is a version number
    re.A,
)
_YEAR_AND_MONTH = re.compile(r"((?:19|20)\d\d)[-/](\d\d)", re.A)

_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH_NAME = r"(?P<month>[a-z]{3,9})"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FULL_YEAR = r"(?P<year>\d{4})"
_WITH_MONTH_NAME = [
    re.compile(r"[-/., ]{0,2}".join(parts), re.A)
    for parts in (
        (_DAY, _MONTH_NAME, _YEAR),
        (_MONTH_NAME, _DAY + r"\b", _YEAR),
        (_FULL_YEAR, _MONTH_NAME, _DAY),
        (_MONTH_NAME, _FULL_YEAR),
    )
]

# A time of day at the end of a cell. Both Polars and `re` use this pattern.
_TIME = re.compile(
    r"[t ,]+(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?P<am_pm>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<offset_sign>[-+])(?P<offset_hours>[01][0-9]):?(?P<offset_minutes>[0-5][0-9])?)?$"
)
_ISO_DATE = r"^(?:1[0-9]|2[0-3])[0-9]{2}-[0-9]{2}-[0-9]{2}$"
# Thai dates use the Buddhist Era, which counts from 543 BC.
_BUDDHIST_YEARS = range(2400, 2700)
_BUDDHIST_OFFSET = 543
_MAX_DATE_CHARACTERS = 60


def parse_dates(text: pl.Series) -> ColumnParse:
    """Parse stripped cells as dates, or as datetimes if any has a time other than midnight."""
    if text.str.contains(_ISO_DATE).all():
        dates = text.str.to_date("%Y-%m-%d", strict=False)
        return ColumnParse("date", text, dates, dates)

    normalized = text.str.normalize("NFKC").str.to_lowercase()
    date_text = normalized.str.replace(_TIME.pattern, "")
    distinct = date_text.drop_nulls().unique()
    candidates = [date_candidates(cell) for cell in distinct]
    month_first, day_first = (
        date_text.replace_strict(distinct, pl.Series([pair[index] for pair in candidates], dtype=pl.Date), default=None)
        for index in (0, 1)
    )
    if (date_text != normalized).any():
        time_of_day = _parse_time_of_day(normalized)
        if time_of_day.cast(pl.Int64).ne(0).any():
            month_first = month_first.cast(pl.Datetime("us")) + time_of_day
            day_first = day_first.cast(pl.Datetime("us")) + time_of_day
    return ColumnParse("date", text, month_first, day_first)


def is_date(cell: str) -> bool:
    return len(cell) <= _MAX_DATE_CHARACTERS and any(date_candidates(_TIME.sub("", cell.lower())))


def date_candidates(text: str) -> tuple[date | None, date | None]:
    """The date with the month first, and with the day first. `text` is in lower case and has no time of day.

    >>> date_candidates("01/02/2024")
    (datetime.date(2024, 1, 2), datetime.date(2024, 2, 1))
    >>> date_candidates("31/01/2024")
    (None, datetime.date(2024, 1, 31))
    """
    if len(text) > _MAX_DATE_CHARACTERS:
        return None, None
    text = _WEEKDAY.sub("", text)
    if match := _YEAR_LAST.fullmatch(text):
        first, _, second, year = (group for group in match.groups() if group is not None)
        return _make_date(year, first, second), _make_date(year, second, first)
    parsed = _parse_unambiguous_date(text)
    return parsed, parsed


def _parse_unambiguous_date(text: str) -> date | None:
    """A date that puts the year first or names the month. A month without a day stands for its first day."""
    if match := _YEAR_FIRST.fullmatch(text):
        year, _, month, day = (group for group in match.groups() if group is not None)
        return _make_date(year, month, day)
    if match := _YEAR_AND_MONTH.fullmatch(text):
        return _make_date(match[1], match[2], 1)
    for pattern in _WITH_MONTH_NAME:
        if match := pattern.fullmatch(text):
            return _make_date(match["year"], _MONTH_NUMBERS.get(match["month"], 0), match.groupdict().get("day", 1))
    return None


def _make_date(year: str, month: str | int, day: str | int) -> date | None:
    """`None` if there is no such date. Two-digit years are 1950 to 2049."""
    full_year = int(year)
    if len(year) == 2:
        full_year += 2000 if full_year < 50 else 1900
    if full_year in _BUDDHIST_YEARS:
        full_year -= _BUDDHIST_OFFSET
    try:
        return date(full_year, int(month), int(day))
    except ValueError:
        return None


def _parse_time_of_day(normalized: pl.Series) -> pl.Series:
    """Each cell's time as a duration since midnight UTC. It is zero for a cell without a time."""

    def number(group: str) -> pl.Expr:
        return pl.col(group).cast(pl.Float64).fill_null(0)

    am_pm = pl.col("am_pm")
    hour = pl.when(am_pm.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (am_pm == "pm"))
    offset_sign = pl.when(pl.col("offset_sign") == "-").then(-1).otherwise(1)
    offset_minutes = offset_sign * (60 * number("offset_hours") + number("offset_minutes"))
    seconds = 60 * (60 * hour + number("minute") - offset_minutes) + number("second")
    groups = normalized.str.extract_groups(_TIME.pattern).struct.unnest()
    return groups.select((seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))).to_series()
