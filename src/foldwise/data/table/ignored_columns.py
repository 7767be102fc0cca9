"""Detecting the columns that cannot help a model: constants, identifiers, row numbers and free text."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Array
from foldwise.data.table.column import Column, IgnoreReason
from foldwise.data.table.frames import as_array
from foldwise.data.table.schema import Schema
from foldwise.notes import Interface, Note

# These two are matched against the last word of a name.
_IDENTIFIER_WORD = re.compile(r"u?u?id|guid|idx|key|pk|serial|rowid|รหัส.*|ลำดับ.*|.*번호")
_ROW_NUMBER_WORD = re.compile(
    r"n[or]|num|number|#|index|code|ref|row|obs|record|case|sample|subject|patient|customer|account|invoice|ticket"
)
# This is matched against every word of a name.
_QUANTITY_WORD = re.compile(
    r"x\d*|t|n|(year|yr|quarter|month|week|day|hour|minute|second|period|age|dose|step|epoch|cycle|size|degree)s?"
    r"|time|temp|temperature|depth|distance|length|height|weight|speed|level|angle|position|ปี|อายุ|연도|년도|나이"
    r"|pp[mbt]|conc|concentration|dosage|dilution|[mµunk]g|[mµu]l|[mµu]?mol|[mck]m|ph|volts?|voltage|volume|mass"
)
_MIN_YEAR = 1500
_MAX_YEAR = 2700
# With fewer rows, integers may be distinct by chance. Unsorted ones need more rows than sorted ones.
_MIN_ROWS = 8
_MIN_UNSORTED_ROWS = 50
# Up to this many consecutive integers may be the levels of an experiment, such as standards of 0 to 7 ppm.
_MAX_SHORT_RUN = 30
# The steps of a sorted random sample differ from one to the next by about their own size, and a curve's by far less.
_MAX_CURVE_ROUGHNESS = 0.55
# Noisy standards are rough too, but stay within this many steps of a straight line, from which a sorted sample wanders.
_MAX_LINE_SCATTER = 0.4
# The rows may be a sample of the table's, so only this fraction of a row number's steps need be 1.
_MIN_UNIT_STEP_FRACTION = 0.4
_MIN_WORDS_IN_FREE_TEXT = 4
# A test of a whole column is tried on this many cells first, since it usually fails there if it fails at all.
_PRECHECK_CELLS = 64

_MAX_NAMES_NOTED = 8
_REASONS_FOR_SEVERAL = {
    IgnoreReason.REQUESTED: "left out on request",
    IgnoreReason.NESTED: "each holds lists or objects",
    IgnoreReason.EMPTY: "each has no values",
    IgnoreReason.CONSTANT: "each is constant",
    IgnoreReason.FREE_TEXT: "each is free text",
    IgnoreReason.UNIQUE_LABELS: "each is an identifier: nearly every row has its own value",
    IgnoreReason.IDENTIFIER: "each is an identifier",
    IgnoreReason.ROW_NUMBER: "each numbers the rows",
    IgnoreReason.SAVED_INDEX: "each is the index that R or pandas wrote",
}


@dataclass(frozen=True)
class ColumnsIgnored(Note):
    columns: tuple[str, ...]
    reason: IgnoreReason

    def text(self, interface: Interface) -> str:
        names = ", ".join(f'"{name}"' for name in self.columns[:_MAX_NAMES_NOTED])
        if len(self.columns) > _MAX_NAMES_NOTED:
            names += f" and {len(self.columns) - _MAX_NAMES_NOTED} more"
        reason = self.reason if len(self.columns) == 1 else _REASONS_FOR_SEVERAL[self.reason]
        return f"Ignored {names}: {reason}."


def ignored_column_notes(columns: Iterable[Column]) -> list[Note]:
    """One note for each reason that some of `columns` are ignored for."""
    names = defaultdict(list)
    for column in columns:
        if column.kind == "ignored":
            names[IgnoreReason(column.reason)].append(column.name)
    return [ColumnsIgnored(tuple(ignored), reason) for reason, ignored in names.items()]


def find_ignored_columns(
    schema: Schema, columns: Iterable[pl.Series | Array], forced_columns: Collection[str], target: Any = None
) -> dict[str, IgnoreReason]:
    """The columns to ignore, by name. `columns` are the values of `schema.columns`. `forced_columns` are all kept.

    `target` has a value for each row. It tells a short run of standards from the row numbers of a sorted file.
    """
    reasons = {}
    integer_identifiers = {}
    for column, cells in zip(schema.columns, columns, strict=True):
        if column.kind == "ignored" or column.name in forced_columns:
            continue
        values = cells if isinstance(cells, np.ndarray) else cells.alias("")
        words = name_words(column.name) if schema.named else []
        reason = _detect_constant(values)
        if reason is None and column.kind == "category":
            reason = _detect_text_or_identifier(pl.Series(values), column, words)
        if reason:
            reasons[column.name] = reason
        elif column.kind == "number":
            reason = detect_integer_identifier(values, words)
            if reason and not _is_short_run_of_levels(values, words, target):
                integer_identifiers[column.name] = reason
    # If no other input is left, a column that counts up is the x of a curve, unless it is named as an identifier.
    if len(reasons) + len(integer_identifiers) == len(schema.inputs):
        integer_identifiers = {
            name: reason for name, reason in integer_identifiers.items() if is_identifier_name(name_words(name))
        }
    return reasons | integer_identifiers


def are_row_labels(values: pl.Series) -> bool:
    """Whether a column with an index's name holds row numbers or row names, and not dates or measurements."""
    return values.dtype.is_integer() or (values.dtype == pl.String and values.n_unique() == len(values))


def name_words(name: str) -> list[str]:
    """The words of a name, in lower case.

    >>> name_words("customerID"), name_words("body_mass (g)")
    (['customer', 'id'], ['body', 'mass', 'g'])
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return [word for word in re.split(r"[\s_.\-()\[\]/:]+", spaced) if word] or [""]


def detect_integer_identifier(values: pl.Series | Array, words: list[str]) -> IgnoreReason | None:
    """Whether a numeric column is an identifier or a row number. `words` are its `name_words`, if it has a name."""
    integers = _as_integers(values)
    if integers is None:
        return None
    if is_identifier_name(words):
        distinct = np.unique(integers)
        if len(distinct) == len(integers) or _are_many_for_an_identifier(len(distinct), len(integers)):
            return IgnoreReason.IDENTIFIER
    elif len(integers) < _MIN_ROWS or any(map(_QUANTITY_WORD.fullmatch, words)):
        return None
    has_row_number_name = bool(words and _ROW_NUMBER_WORD.fullmatch(words[-1]))
    return IgnoreReason.ROW_NUMBER if _are_row_numbers(integers, has_row_number_name) else None


def _are_row_numbers(integers: Array, has_row_number_name: bool) -> bool:
    """With a name such as "Sample Number", it is enough that they mostly count up, or are many and distinct."""
    head = integers[:1000]
    if not has_row_number_name and len(np.unique(head)) < len(head):
        return False
    distinct = np.unique(integers)
    steps = np.diff(integers)
    are_distinct = len(distinct) == len(integers)
    are_many = len(integers) >= _MIN_UNSORTED_ROWS
    if has_row_number_name:
        count_up = np.mean(steps == 1) > _MIN_UNIT_STEP_FRACTION and np.mean(steps > 0) > 0.9
        if count_up or (are_distinct and are_many):
            return True
    are_consecutive = are_distinct and np.mean(np.diff(distinct) == 1) > _MIN_UNIT_STEP_FRACTION
    are_sorted = (steps > 0).all() or (steps < 0).all()
    return bool(are_consecutive and (are_sorted or are_many) and not are_years(distinct))


def _is_short_run_of_levels(values: pl.Series | Array, words: list[str], target: Any) -> bool:
    """Were they row numbers after all, they could do harm only in a file that is sorted by its target."""
    if target is None or len(values) > _MAX_SHORT_RUN:
        return False
    if is_identifier_name(words) or (words and _ROW_NUMBER_WORD.fullmatch(words[-1])):
        return False
    in_order = as_array(target).reshape(len(values), -1)[np.argsort(np.asarray(values, np.float64))]
    return not any(map(_is_sorted_sample, in_order.T))


def _is_sorted_sample(target: Array) -> bool:
    """Whether the values only rise or only fall, and in the uneven steps that sorting leaves."""
    if target.dtype.kind not in "iuf" or 2 * len(set(target)) <= len(target):
        # Classes may be sorted in any order, so each stands for the row where it first comes.
        labels = target.tolist()
        target = np.array([labels.index(label) for label in labels])
    steps = np.diff(target.astype(np.float64))
    if not ((steps >= 0).all() or (steps <= 0).all()):
        return False
    rows = np.arange(len(target))
    levels = np.append(0, steps.cumsum())
    scatter = np.std(levels - np.polyval(np.polyfit(rows, levels, 1), rows))
    step = abs(steps).mean()
    return bool(scatter > _MAX_LINE_SCATTER * step and abs(np.diff(steps)).mean() > _MAX_CURVE_ROUGHNESS * step)


def are_years(values: Array) -> bool:
    return bool(values.min() >= _MIN_YEAR and values.max() <= _MAX_YEAR)


def _as_integers(values: pl.Series | Array) -> Array | None:
    """The values that are not missing, if they are all whole, and are at least 3 and nine in ten of the rows."""
    if not _are_whole_or_nan(np.asarray(values[:_PRECHECK_CELLS], np.float64)):
        return None
    if isinstance(values, pl.Series) and values.dtype in (pl.Int64, pl.UInt64):
        numbers = values.drop_nulls().to_numpy().astype(np.int64)  # As floats, long ones would collide.
    else:
        numbers = np.asarray(values, np.float64)
        numbers = numbers[~np.isnan(numbers)]
    return numbers if len(numbers) >= max(3, 0.9 * len(values)) and _are_whole_or_nan(numbers) else None


def _are_whole_or_nan(numbers: Array) -> bool:
    is_whole = (numbers == np.floor(numbers)) & ~np.isinf(numbers)
    return bool((is_whole | np.isnan(numbers)).all())


def is_identifier_name(words: list[str]) -> bool:
    return bool(words and _IDENTIFIER_WORD.fullmatch(words[-1]))


def _are_many_for_an_identifier(distinct_count: int, row_count: int) -> bool:
    """A column such as "store_id", with few values that recur, is a useful category."""
    return distinct_count > max(_MIN_ROWS, row_count / 3)


def _detect_constant(values: pl.Series | Array) -> IgnoreReason | None:
    """Missing counts as a value, since a column of ticks and blanks is informative."""
    for part in (values[:_PRECHECK_CELLS], values):
        distinct_count = len(np.unique(part)) if isinstance(part, np.ndarray) else part.n_unique()
        if distinct_count > 1:
            return None
    return IgnoreReason.EMPTY if pl.Series(values[:1], nan_to_null=True).has_nulls() else IgnoreReason.CONSTANT


def _detect_text_or_identifier(labels: pl.Series, column: Column, words: list[str]) -> IgnoreReason | None:
    filled_count = labels.count()
    level_count = len(column.levels)
    sample = column.levels[:: level_count // 200 + 1]
    are_long = sum(len(level.split()) for level in sample) >= _MIN_WORDS_IN_FREE_TEXT * len(sample)
    if level_count > 2 and are_long:
        are_sentences = 2 * sum(level.endswith((".", "!", "?")) for level in sample) > len(sample)
        is_mostly_missing = 2 * filled_count < len(labels)
        if 2 * level_count > filled_count or (are_sentences and is_mostly_missing):
            return IgnoreReason.FREE_TEXT
    if level_count > 0.8 * filled_count and 2 * filled_count > len(labels):
        return IgnoreReason.UNIQUE_LABELS
    if is_identifier_name(words) and _are_many_for_an_identifier(level_count, filled_count):
        return IgnoreReason.IDENTIFIER
    return None
