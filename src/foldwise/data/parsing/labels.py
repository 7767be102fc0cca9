"""Labels: which spellings are one label, which mean missing, and which trained label a later cell is."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import polars as pl

from foldwise.data.formats.cells import join_names, quoted
from foldwise.data.formats.options import ReadOptions
from foldwise.data.parsing.missing import LABEL_MARKS, PADDING, VALUE_MARKS
from foldwise.data.table.column import Column
from foldwise.data.table.forking import require_polars_threads

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), "true") | dict.fromkeys(("false", "f", "no", "n", "0"), "false")
_NUMBER = re.compile(r"[-+]?\d{1,30}(\.\d{0,30})?", re.A)
_CODE = re.compile(r"(?!YES$|NO$|MALE$|TRUE$|FALSE$|LOW$|HIGH$)[A-Z]{2,5}")
# A spelling is common beside another if it has at least this share of the other's rows.
_COMMON = 0.1
_MANY_LABELS = 10_000


@dataclass(frozen=True, eq=False)
class Labels:
    values: pl.Series
    notes: tuple[str, ...]


class _Label(NamedTuple):
    """A label as it was written, as it is shown, and as it is compared with its case and without."""

    raw: str
    tidy: str
    cased: str
    key: str

    @classmethod
    def of(cls, raw: str) -> "_Label":
        tidy = unicodedata.normalize("NFC", raw.strip(PADDING))
        cased = " ".join(unicodedata.normalize("NFKC", tidy).replace("\u200b", "").split())
        cased = cased[:-1] if cased[-1:] == "." and cased[-2:-1].isalpha() else cased
        return cls(raw, tidy, cased, cased.lower())

    def is_among(self, marks: Collection[str]) -> bool:
        return self.key in marks or self.tidy.lower() in marks


def as_text(values: pl.Series) -> pl.Series:
    """Any column as labels. pandas turns integers into floats beside a gap, so 1.0 is the label 1."""
    if not values.dtype.is_float():
        return values.cast(pl.String)
    whole = values.cast(pl.Int64, strict=False)
    return whole.cast(pl.String).zip_with(whole.is_not_null() & (whole == values), values.cast(pl.String))


def settle_labels(name: str, text: pl.Series, read: ReadOptions, na_marks_values: bool) -> Labels:
    """Give each label one spelling. `na_marks_values` says whether "NA" stands among the table's numbers."""
    marks = {mark.lower() for mark in ("", *(read.missing or LABEL_MARKS))}
    found = [_Label.of(raw) for raw in _worth_a_look(text, marks).to_list()]
    labels, notes = [label for label in found if not label.is_among(marks)], []
    if not read.missing and (doubtful := sorted(label for label in found if label.key == "na")):
        others = sorted(label.tidy for label in labels)[:500]
        if real := [label for label in doubtful if _is_label(label.tidy, others, na_marks_values)]:
            labels += real
            notes.append(f'In column "{name}", "{real[0].tidy}" was read as a label. If it is not, use --missing NA.')
        elif not na_marks_values:
            mark = doubtful[0].tidy
            notes.append(f'In column "{name}", "{mark}" was read as missing. If it is a label, use --missing "".')
    changes: dict[str, str | None] = dict.fromkeys(label.raw for label in found)
    changes |= {label.raw: label.tidy for label in labels}
    keys = Counter(label.key for label in labels)
    if alike := [label for label in labels if keys[label.key] > 1]:
        merges, merge_notes = _merge(name, text, alike, read.keep_case)
        changes |= merges
        notes += merge_notes
    return Labels(_replaced(text, {raw: new for raw, new in changes.items() if raw != new}), tuple(notes))


def _worth_a_look(text: pl.Series, marks: Collection[str]) -> pl.Series:
    """The distinct labels. Of a great many that are tidy ASCII, as identifiers are, only the marks need work."""
    # Finding the distinct ones among identifiers takes longer than checking them all.
    step = len(text) // (2 * _MANY_LABELS)
    labels = text if step > 1 and len(text.gather_every(step).unique()) > 1.8 * _MANY_LABELS else text.unique()
    if len(labels) > _MANY_LABELS:
        require_polars_threads()
        if not labels.str.contains(r"[^ -~]|^ | $|  |\.$").any() and not _differ_in_case(labels):
            labels = labels.filter(labels.str.contains(f"(?i)^(?:{'|'.join(map(pl.escape_regex, marks))})$"))
        labels = labels.unique()
    return labels.drop_nulls()


def _differ_in_case(labels: pl.Series) -> bool:
    has_both = labels.str.contains("[a-z]").any() and labels.str.contains("[A-Z]").any()
    return has_both and labels.str.to_lowercase().n_unique() < labels.n_unique()


def match_labels(values: pl.Series, column: Column, more_marks: Sequence[str] = ()) -> pl.Series:
    """Each cell as the trained label that it spells. A cell that spells none stays, and a missing one is null."""
    text = as_text(values)
    unknown = text.filter(~_among(text, column.levels)).drop_nulls()
    if unknown.is_empty():
        return text
    trained = TrainedLabels(column, more_marks, are_truths=values.dtype == pl.Boolean)
    return _replaced(text, {raw: trained.meant_by(raw) for raw in unknown.unique().to_list()})


class TrainedLabels:
    """A category's levels, under every spelling that can mean only one of them."""

    def __init__(self, column: Column, more_marks: Sequence[str] = (), are_truths: bool = False) -> None:
        spelling, levels = column.spelling, [_Label.of(level) for level in column.levels]
        self._keeps_case, self._are_truths = spelling.keep_case, are_truths or spelling.boolean
        self._keeps_short = spelling.keep_case is None and len({label.key for label in levels}) < len(levels)
        self._own_marks = {mark.lower() for mark in ("", *spelling.missing, *more_marks)}
        self._marks = VALUE_MARKS if spelling.boolean else frozenset() if spelling.missing else LABEL_MARKS
        self._owners: dict[object, list[str]] = defaultdict(list)
        for level in levels:
            for identity in self._identities(level):
                self._owners[identity].append(level.raw)

    def meant_by(self, cell: str) -> str | None:
        """The level that the cell spells, or else the cell itself; `None` if it is marked as missing."""
        label = _Label.of(cell)
        if label.is_among(self._own_marks):
            return None
        owners = (self._owners.get(identity, ()) for identity in self._identities(label))
        otherwise = None if label.is_among(self._marks) else label.tidy
        return next((levels[0] for levels in owners if len(levels) == 1), otherwise)

    def _identities(self, label: _Label) -> list[object]:
        """What a label may be known by, from the strictest to the loosest."""
        folds = not (self._keeps_case or (self._keeps_short and not _is_word(label.cased)))
        loose = (
            folds and ("key", label.key),
            _NUMBER.fullmatch(label.key) and ("number", Decimal(label.key)),
            self._are_truths and _TRUTHS.get(label.key),
        )
        return [("cased", label.cased), *filter(None, loose)]


def positions(text: pl.Series, labels: Iterable[str]) -> pl.Series:
    """Each cell's position among distinct `labels`, or null. Unlike `is_in` and `replace`, it works after a fork."""
    return text.cast(pl.Enum(list(labels)), strict=False).to_physical()


def _among(text: pl.Series, labels: Iterable[str]) -> pl.Series:
    return positions(text, labels).is_not_null()


def _replaced(text: pl.Series, changes: dict[str, str | None]) -> pl.Series:
    if not changes:
        return text
    where = positions(text, changes)
    return pl.Series(list(changes.values()), dtype=pl.String).gather(where).zip_with(where.is_not_null(), text)


def _is_label(mark: str, others: list[str], na_marks_values: bool) -> bool:
    """Whether "NA" is North America or Namibia among other codes, or "Na" is sodium among other elements."""
    if mark != "NA":
        alike = [label for label in others if len(label) <= 2 and label.istitle() == mark.istitle() and label != "No"]
        return 2 * len(alike) > len(others) > 2
    codes = [label for label in others if _CODE.fullmatch(label) and (len(label) == 2 or not na_marks_values)]
    return 2 * len(codes) > len(others)


def _is_word(label: str) -> bool:
    """Whether case is only style, as in "Yes" and "YES". In "a" and "A", or "AaBb" and "AABb", it may not be."""
    is_styled = all(word.islower() or word.isupper() or word.istitle() or not word.isalpha() for word in label.split())
    letters = [letter for letter in label.lower() if letter.isalpha()]
    is_genotype = letters[::2] == letters[1::2]
    return label.lower() in ("no", "ok") or (len(letters) > 2 and is_styled and not is_genotype)


def _merge(name: str, text: pl.Series, alike: list[_Label], keep_case: bool | None) -> tuple[dict[str, str], list[str]]:
    """The commonest spelling for each of the labels in `alike`, which share their key with another."""
    counts = _counts(text, [label.raw for label in alike])
    rows = sorted(alike, key=lambda label: (-counts[label.raw], label.tidy, label.raw))
    by_case: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for raw, _, cased, key in rows:
        by_case[key][cased] += counts[raw]
    apart = _kept_apart(by_case) if keep_case is None else set(by_case) if keep_case else set()
    groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for raw, tidy, cased, key in rows:
        groups[cased if key in apart else key].append((raw, tidy))
    merges = {raw: group[0][1] for group in groups.values() for raw, _ in group}
    notes = []
    merged = [raw for group in groups.values() if len(group) > 1 for raw, _ in group if raw != merges[raw]]
    if merged:
        hint = " To tell letter case apart, use --keep-case." * any(len(by_case[k]) > 1 for k in by_case.keys() - apart)
        pairs = join_names(f"{quoted(raw)} as {quoted(merges[raw])}" for raw in merged)
        notes.append(f'In column "{name}", spellings of one label were merged: {pairs}.{hint}')
    if apart and keep_case is None:
        pairs = join_names((" and ".join(map(quoted, by_case[key])) for key in sorted(apart)), 3)
        notes.append(f'In column "{name}", {pairs} were kept apart. If case means nothing, use --merge-case.')
    return merges, notes


def _counts(text: pl.Series, labels: list[str]) -> dict[str, int]:
    return dict(zip(labels, np.bincount(positions(text, labels).drop_nulls().to_numpy()).tolist(), strict=True))


def _kept_apart(by_case: dict[str, dict[str, int]]) -> set[str]:
    """If case carries meaning in any of a column's short labels, it does in all of them."""
    short = {key for key, cases in by_case.items() if len(cases) > 1 and not all(map(_is_word, cases))}
    return short if any(_both_common(sorted(by_case[key].values())) for key in short) else set()


def _both_common(counts: Sequence[int]) -> bool:
    return counts[-2] >= _COMMON * counts[-1] and (counts[-2] > 1 or counts[-1] <= 2)
