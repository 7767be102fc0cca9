"""Labels: which spellings are one label, which mean missing, and which trained label a later cell is."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import polars as pl

from foldwise.data.column import Column
from foldwise.data.reading.cells import listed, quoted
from foldwise.data.reading.marks import LABEL_MARKS, PADDING, VALUE_MARKS
from foldwise.data.reading.options import ReadOptions

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), "true") | dict.fromkeys(("false", "f", "no", "n", "0"), "false")
_NUMBER = re.compile(r"[-+]?\d{1,30}(\.\d{0,30})?", re.A)
_CODE = re.compile(r"(?!YES$|NO$|MALE$|TRUE$|FALSE$|LOW$|HIGH$)[A-Z]{2,5}")
# A spelling is common beside another if it has at least this share of the other's rows.
_COMMON = 0.1


@dataclass(frozen=True, eq=False)
class Labels:
    values: pl.Series
    notes: tuple[str, ...]


class _Spellings(NamedTuple):
    """Labels as they were written, as they are shown, and as they are compared with their case and without."""

    raw: pl.Series
    tidy: pl.Series
    cased: pl.Series
    key: pl.Series

    def rows(self, where: pl.Series | None = None) -> list[tuple[str, ...]]:
        return list(zip(*((part if where is None else part.filter(where)).to_list() for part in self), strict=True))


def as_text(values: pl.Series) -> pl.Series:
    """Any column as labels. pandas turns integers into floats beside a gap, so 1.0 is the label 1."""
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def settle_labels(name: str, text: pl.Series, read: ReadOptions, na_marks_values: bool) -> Labels:
    """Give each label one spelling. `na_marks_values` says whether "NA" stands among the table's numbers."""
    found = _spellings(text.unique().drop_nulls())
    marks = {mark.lower() for mark in ("", *(read.missing or LABEL_MARKS))}
    is_mark = _among(found.key, marks) | _among(found.tidy.str.to_lowercase(), marks)
    notes = []
    if not read.missing and (doubtful := found.tidy.filter(found.key == "na").to_list()):
        others = found.tidy.filter(~is_mark)
        if real := {mark for mark in doubtful if _is_label(mark, others, na_marks_values)}:
            is_mark &= ~_among(found.tidy, real)
            notes.append(f'In column "{name}", "{min(real)}" was read as a label. If it is not, use --missing NA.')
        elif not na_marks_values:
            notes.append(
                f'In column "{name}", "{min(doubtful)}" was read as missing. If it is a label, use --missing "".'
            )
    changes: dict[str, str | None] = {raw: tidy for raw, tidy, _, _ in found.rows(found.raw != found.tidy)}
    changes |= dict.fromkeys(found.raw.filter(is_mark))
    if found.key.n_unique() < len(found.key):
        merges, merge_notes = _merge(name, text, found.rows(found.key.is_duplicated() & ~is_mark), read.keep_case)
        changes |= merges
        notes += merge_notes
    return Labels(_replaced(text, changes), tuple(notes))


def match_labels(values: pl.Series, column: Column, more_marks: Sequence[str] = ()) -> pl.Series:
    """Each cell as the trained label that it spells. A cell that spells none stays, and a missing one is null."""
    text = as_text(values)
    unknown = text.filter(~_among(text, column.levels)).drop_nulls()
    if unknown.is_empty():
        return text
    spelling, trained = column.spelling, _spellings(pl.Series(column.levels, dtype=pl.String))
    keeps_short = spelling.keep_case is None and trained.key.n_unique() < len(trained.key)
    usual_marks = VALUE_MARKS if spelling.boolean else LABEL_MARKS
    marks = {mark.lower() for mark in ("", *(spelling.missing or usual_marks), *more_marks)}

    def identities(cased: str, key: str) -> list[object]:
        """What a label may be known by, from the strictest to the loosest."""
        folds = not (spelling.keep_case or (keeps_short and not _is_word(cased)))
        number = Decimal(key) if _NUMBER.fullmatch(key) else None
        truth = _TRUTHS.get(key) if spelling.boolean or values.dtype == pl.Boolean else None
        return [("cased", cased), folds and ("folded", key), number is not None and ("number", number), truth]

    owners: dict[object, list[str]] = defaultdict(list)
    for level, _, cased, key in trained.rows():
        for identity in filter(None, identities(cased, key)):
            owners[identity].append(level)
    changes: dict[str, str | None] = {}
    for raw, tidy, cased, key in _spellings(unknown.unique()).rows():
        matches = (owners[identity][0] for identity in identities(cased, key) if len(owners.get(identity, ())) == 1)
        changes[raw] = next(matches, None if key in marks or tidy.lower() in marks else tidy)
    return _replaced(text, changes)


def _spellings(raw: pl.Series) -> _Spellings:
    # Most labels are ASCII with single spaces inside, which spares an identifier column the Unicode work.
    if not raw.str.contains(r"[^ -~]|^ | $|  |\.$").any():
        return _Spellings(raw, raw, raw, raw.str.to_lowercase())
    tidy = raw.str.strip_chars(PADDING).str.normalize("NFC")
    spaced = tidy.str.normalize("NFKC").str.replace_all("\u200b", "", literal=True).str.replace_all(r"\s+", " ")
    cased = spaced.str.replace(r"(\p{L})\.$", "$1")
    return _Spellings(raw, tidy, cased, cased.str.to_lowercase())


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


def _is_label(mark: str, others: pl.Series, na_marks_values: bool) -> bool:
    """Whether "NA" is North America or Namibia among other codes, or "Na" is sodium among other elements."""
    sample = sorted(others.to_list())[:500]
    if mark != "NA":
        alike = [label for label in sample if len(label) <= 2 and label.istitle() == mark.istitle() and label != "No"]
        return 2 * len(alike) > len(sample) > 2
    codes = [label for label in sample if _CODE.fullmatch(label) and (len(label) == 2 or not na_marks_values)]
    return 2 * len(codes) > len(sample)


def _is_word(label: str) -> bool:
    """Whether case is only style, as in "Yes" and "YES". In "a" and "A", or "AaBb" and "AABb", it may not be."""
    is_styled = all(word.islower() or word.isupper() or word.istitle() or not word.isalpha() for word in label.split())
    letters = [letter for letter in label.lower() if letter.isalpha()]
    is_genotype = letters[::2] == letters[1::2]
    return label.lower() in ("no", "ok") or (len(letters) > 2 and is_styled and not is_genotype)


def _merge(
    name: str, text: pl.Series, alike: list[tuple[str, ...]], keep_case: bool | None
) -> tuple[dict[str, str], list[str]]:
    """The commonest spelling for each of the labels in `alike`, which share their key with another."""
    counts = dict(text.filter(_among(text, (raw for raw, *_ in alike))).alias("raw").value_counts().iter_rows())
    rows = sorted(alike, key=lambda row: (-counts[row[0]], row[1]))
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
        pairs = listed(f"{quoted(raw)} as {quoted(merges[raw])}" for raw in merged)
        notes.append(f'In column "{name}", spellings of one label were merged: {pairs}.{hint}')
    if apart and keep_case is None:
        pairs = listed((" and ".join(map(quoted, by_case[key])) for key in sorted(apart)), 3)
        notes.append(f'In column "{name}", {pairs} were kept apart. If case means nothing, use --merge-case.')
    return merges, notes


def _kept_apart(by_case: dict[str, dict[str, int]]) -> set[str]:
    """If case carries meaning in any of a column's short labels, it does in all of them."""
    short = {key for key, cases in by_case.items() if len(cases) > 1 and not all(map(_is_word, cases))}
    return short if any(_both_common(sorted(by_case[key].values())) for key in short) else set()


def _both_common(counts: Sequence[int]) -> bool:
    return counts[-2] >= _COMMON * counts[-1] and (counts[-2] > 1 or counts[-1] <= 2)
