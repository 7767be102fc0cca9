"""Comparing a category's levels, and matching new cells to those that a column had in training."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import polars as pl

from foldwise.data.parsing.missing import LABEL_MISSING_MARKERS, MISSING_MARKERS, PADDING
from foldwise.data.table.column import Column

_BOOLEAN_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
_NUMBER = re.compile(r"[-+]?\d{1,30}(\.\d{0,30})?", re.A)


class LabelForms(NamedTuple):
    """One level at each stage of normalization.

    >>> LabelForms.of(" New  York. ")
    LabelForms(raw=' New  York. ', display='New  York.', cased_key='New York', key='new york')
    """

    raw: str
    display: str
    """Stripped, in Unicode form NFC."""
    cased_key: str
    """For case-sensitive comparison: in form NFKC, with single spaces, and without a full stop after a last letter."""
    key: str
    """For case-insensitive comparison."""

    @classmethod
    def of(cls, raw: str) -> "LabelForms":
        display = unicodedata.normalize("NFC", raw.strip(PADDING))
        cased_key = " ".join(unicodedata.normalize("NFKC", display).replace("\u200b", "").split())
        if cased_key[-1:] == "." and cased_key[-2:-1].isalpha():
            cased_key = cased_key[:-1]
        return cls(raw, display, cased_key, cased_key.lower())

    def is_marker(self, markers: Collection[str]) -> bool:
        """`markers` are in lower case."""
        return self.key in markers or self.display.lower() in markers


def is_ordinary_word(label: str) -> bool:
    """Whether letter case is mere style, as in "Yes" and "YES". In "a" and "A", or "AaBb" and "AABb", it may not be."""
    words = label.split()
    has_usual_case = all(word.islower() or word.isupper() or word.istitle() or not word.isalpha() for word in words)
    letters = [letter for letter in label.lower() if letter.isalpha()]
    is_genotype = letters[::2] == letters[1::2]
    return label.lower() in ("no", "ok") or (len(letters) > 2 and has_usual_case and not is_genotype)


def as_text(values: pl.Series) -> pl.Series:
    """Any column as levels. pandas turns integers into floats if one is missing, so 1.0 becomes the level "1"."""
    if not values.dtype.is_float():
        return values.cast(pl.String)
    integers = values.cast(pl.Int64, strict=False)
    is_integer = integers.is_not_null() & (integers == values)
    return integers.cast(pl.String).zip_with(is_integer, values.cast(pl.String))


def label_indices(text: pl.Series, labels: Iterable[str]) -> pl.Series:
    """Each cell's index among the distinct `labels`, or null. Unlike `is_in` and `replace`, it works after a fork."""
    return text.cast(pl.Enum(list(labels)), strict=False).to_physical()


def replace_labels(text: pl.Series, replacements: Mapping[str, str | None]) -> pl.Series:
    """`Series.replace`, in a form that works after a fork."""
    if not replacements:
        return text
    indices = label_indices(text, replacements)
    return pl.Series(list(replacements.values()), dtype=pl.String).gather(indices).zip_with(indices.is_not_null(), text)


def match_labels(values: pl.Series, column: Column, user_markers: Sequence[str] = ()) -> pl.Series:
    """Each cell as the trained level that it matches. An unseen level is kept, and a missing one becomes null."""
    text = as_text(values)
    inexact = text.filter(label_indices(text, column.levels).is_null()).drop_nulls()
    if inexact.is_empty():
        return text
    matcher = LabelMatcher(column, user_markers, from_booleans=values.dtype == pl.Boolean)
    return replace_labels(text, {cell: matcher.match_level(cell) for cell in inexact.unique().to_list()})


class LabelMatcher:
    """Matches variants such as "YES " for "Yes", or "1.0" for "01", if they can mean only one of a column's levels."""

    def __init__(self, column: Column, user_markers: Sequence[str] = (), from_booleans: bool = False) -> None:
        levels = [LabelForms.of(level) for level in column.levels]
        levels_differ_in_case = len({level.key for level in levels}) < len(levels)
        self._keep_case = column.format.keep_case
        self._keep_case_of_codes = column.format.keep_case is None and levels_differ_in_case
        self._is_boolean = from_booleans or column.format.boolean
        self._user_markers = {marker.lower() for marker in ("", *column.format.missing, *user_markers)}
        self._default_markers = _default_markers(column)
        self._levels_by_key: dict[Hashable, list[str]] = defaultdict(list)
        for level in levels:
            for key in self._lookup_keys(level):
                self._levels_by_key[key].append(level.raw)

    def match_level(self, cell: str) -> str | None:
        """The matching level, `None` for a missing value, or else the stripped cell."""
        label = LabelForms.of(cell)
        if label.is_marker(self._user_markers):
            return None
        for key in self._lookup_keys(label):
            levels = self._levels_by_key.get(key, ())
            if len(levels) == 1:
                return levels[0]
        return None if label.is_marker(self._default_markers) else label.display

    def _lookup_keys(self, label: LabelForms) -> list[Hashable]:
        """From the strictest comparison to the loosest."""
        keys: list[Hashable] = [("cased", label.cased_key)]
        case_matters = self._keep_case or (self._keep_case_of_codes and not is_ordinary_word(label.cased_key))
        if not case_matters:
            keys.append(("caseless", label.key))
        if _NUMBER.fullmatch(label.key):
            keys.append(("number", Decimal(label.key)))
        if self._is_boolean and label.key in _BOOLEAN_WORDS:
            keys.append(("boolean", _BOOLEAN_WORDS[label.key]))
        return keys


def _default_markers(column: Column) -> frozenset[str]:
    if column.format.boolean:
        return MISSING_MARKERS
    # Among levels, the user's markers replace the default ones.
    return frozenset() if column.format.missing else LABEL_MISSING_MARKERS
