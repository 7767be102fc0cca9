"""Which columns cannot help a model: constants, identifiers and free text."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from foldwise.arrays import Array
from foldwise.data.table.column import Column
from foldwise.data.table.schema import Schema

# Each is matched against the last word of a name.
_IDENTIFIER = re.compile(r"u?u?id|guid|idx|key|pk|serial|rowid|รหัส.*|ลำดับ.*|.*번호")
_NUMBERING = re.compile(
    r"n[or]|num|number|#|index|code|ref|row|obs|record|case|sample|subject|patient|customer|account|invoice|ticket"
)
# Matched against any word of a name.
_QUANTITY = re.compile(
    r"x\d*|t|n|(year|yr|quarter|month|week|day|hour|minute|second|period|age|dose|step|epoch|cycle|size|degree)s?"
    r"|time|temp|temperature|depth|distance|length|height|weight|speed|level|angle|position|ปี|อายุ|연도|년도|나이"
)
_YEARS = (1500, 2700)
# With fewer rows, distinct whole numbers prove nothing.
_FEWEST_ROWS = 8
_SENTENCE_WORDS = 4


def useless_columns(schema: Schema, columns: Iterable[pl.Series | Array], chosen: Collection[str]) -> dict[str, str]:
    """The reason for each column that should be ignored. Those in `chosen` are used whatever they look like."""
    reasons, counters = {}, {}
    for column, cells in zip(schema.columns, columns, strict=True):
        if column.kind == "ignored" or column.name in chosen:
            continue
        values = cells if isinstance(cells, np.ndarray) else cells.alias("")
        words = name_words(column.name) if schema.named else []
        if (reason := _why_empty(values)) or (
            column.kind == "category" and (reason := _why_not_labels(pl.Series(values), column, words))
        ):
            reasons[column.name] = reason
        elif column.kind == "number" and (reason := why_not_a_quantity(values, words)):
            counters[column.name] = reason
    # Where nothing else is left, a column that counts up is the x of a curve.
    if len(reasons) + len(counters) == len(schema.inputs):
        counters = {name: why for name, why in counters.items() if _IDENTIFIER.fullmatch(name_words(name)[-1])}
    return reasons | counters


def are_row_labels(values: pl.Series) -> bool:
    """Whether a column without a name holds row numbers or row names, and not dates or measurements."""
    return values.dtype.is_integer() or (values.dtype == pl.String and values.n_unique() == len(values))


def name_words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return [word for word in re.split(r"[\s_.\-()\[\]/:]+", spaced) if word] or [""]


def _why_empty(values: pl.Series | Array) -> str | None:
    """A value beside gaps still tells something, as a tick does."""
    for part in (values[:64], values):
        if (len(np.unique(part)) if isinstance(part, np.ndarray) else part.n_unique()) > 1:
            return None
    return "it has no values" if pl.Series(values[:1], nan_to_null=True).has_nulls() else "it is constant"


def _why_not_labels(values: pl.Series, column: Column, words: list[str]) -> str | None:
    filled, distinct = len(values) - values.null_count(), len(column.levels)
    sample = column.levels[:: distinct // 200 + 1]
    if distinct > 2 and sum(len(label.split()) for label in sample) >= _SENTENCE_WORDS * len(sample):
        are_sentences = 2 * sum(label.endswith((".", "!", "?")) for label in sample) > len(sample)
        if 2 * distinct > filled or (are_sentences and 2 * filled < len(values)):
            return "it is free text"
    if distinct > 0.8 * filled and 2 * filled > len(values):
        return "it is an identifier: nearly every row has its own value"
    if words and _IDENTIFIER.fullmatch(words[-1]) and distinct > max(_FEWEST_ROWS, filled / 3):
        return "it is an identifier"
    return None


def why_not_a_quantity(values: pl.Series | Array, words: list[str]) -> str | None:
    """The rows may be a sample of the table's, so a row number can have gaps."""
    if not _are_whole(np.asarray(values[:64], np.float64)):
        return None
    numbers = np.asarray(values, np.float64)
    numbers = numbers[~np.isnan(numbers)]
    if isinstance(values, pl.Series) and values.dtype in (pl.Int64, pl.UInt64):
        numbers = values.drop_nulls().to_numpy().astype(np.int64)  # As floats, long ones would run together.
    if len(numbers) < max(3, 0.9 * len(values)) or not _are_whole(numbers):
        return None
    is_identifier = bool(words and _IDENTIFIER.fullmatch(words[-1]))
    is_numbering = bool(words and _NUMBERING.fullmatch(words[-1]))
    if not is_identifier and (len(numbers) < _FEWEST_ROWS or any(map(_QUANTITY.fullmatch, words))):
        return None
    if not (is_identifier or is_numbering) and len(np.unique(numbers[:1000])) < min(1000, len(numbers)):
        return None
    ordered, steps = np.unique(numbers), np.diff(numbers)
    is_distinct, counts_up = len(ordered) == len(numbers), np.mean(steps == 1) > 0.4 and np.mean(steps > 0) > 0.9
    if is_identifier and (is_distinct or len(ordered) > max(_FEWEST_ROWS, len(numbers) / 3)):
        return "it is an identifier"
    if is_numbering and (counts_up or (is_distinct and len(numbers) >= 50)):
        return "it numbers the rows"
    is_dense = np.mean(np.diff(ordered) == 1) > 0.4 if is_distinct else False
    is_sorted = bool((steps > 0).all() or (steps < 0).all())
    are_years = _YEARS[0] <= ordered[0] and ordered[-1] <= _YEARS[1]
    return "it numbers the rows" if is_dense and (is_sorted or len(numbers) >= 50) and not are_years else None


def _are_whole(numbers: Array) -> bool:
    return bool(((numbers == np.floor(numbers)) & ~np.isinf(numbers) | np.isnan(numbers)).all())


def ignored_column_notes(columns):
    import re

    ignored = [column for column in columns if column.kind == "ignored"]
    notes = []
    for reason in dict.fromkeys(column.reason for column in ignored):
        names = [f'"{column.name}"' for column in ignored if column.reason == reason]
        listed = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
        notes.append(f"Ignored {listed}: {reason if len(names) == 1 else re.sub('^it ', 'each ', reason)}.")
    return notes
