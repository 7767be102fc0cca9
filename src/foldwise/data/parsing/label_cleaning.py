"""Cleaning a training column's levels: variants of one level are merged, and missing-value markers become null."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from foldwise.data.formats.options import ReadOptions, name_read_option
from foldwise.data.parsing.labels import LabelForms, is_ordinary_word, label_indices, replace_labels
from foldwise.data.parsing.missing import LABEL_MISSING_MARKERS
from foldwise.data.table.forking import require_polars_threads
from foldwise.notes import Interface, Note
from foldwise.wording import join_names, quoted

# An abbreviation such as "EU" or "APAC", but not a common word in capitals.
_ABBREVIATION = re.compile(r"(?!YES$|NO$|MALE$|TRUE$|FALSE$|LOW$|HIGH$)[A-Z]{2,5}")
# Anything that normalization would change, apart from case: non-ASCII, padding, double spaces, a final full stop.
_NEEDS_NORMALIZING = r"[^ -~]|^ | $|  |\.$"
# A variant with under this fraction of the commonest variant's rows is taken for a typo.
_MIN_VARIANT_FRACTION = 0.1
_HIGH_CARDINALITY = 10_000
_MAX_LABELS_COMPARED_WITH_NA = 500

_CaseCounts = Mapping[str, Mapping[str, int]]
"""Row counts, by a level's `key` and then by its `cased_key`."""


@dataclass(frozen=True)
class NAReadAsLabel(Note):
    column: str
    label: str

    def text(self, interface: Interface) -> str:
        option = name_read_option(interface, python='missing="NA"', cli="--missing NA")
        return f'In column "{self.column}", "{self.label}" was read as a label. If it is not, use {option}.'


@dataclass(frozen=True)
class NAReadAsMissing(Note):
    column: str
    marker: str

    def text(self, interface: Interface) -> str:
        option = name_read_option(interface, python='missing=""', cli='--missing ""')
        return f'In column "{self.column}", "{self.marker}" was read as missing. If it is a label, use {option}.'


@dataclass(frozen=True)
class LabelsMerged(Note):
    column: str
    replacements: tuple[tuple[str, str], ...]
    """Each variant, and the level that replaced it."""
    merged_case: bool
    """True if some of the variants differed in letter case."""

    def text(self, interface: Interface) -> str:
        pairs = join_names(f"{quoted(variant)} as {quoted(label)}" for variant, label in self.replacements)
        text = f'In column "{self.column}", spellings of one label were merged: {pairs}.'
        if not self.merged_case:
            return text
        option = name_read_option(interface, python="keep_case=True", cli="--keep-case")
        return f"{text} To tell letter case apart, use {option}."


@dataclass(frozen=True)
class LetterCaseKept(Note):
    column: str
    groups: tuple[tuple[str, ...], ...]
    """Each group's levels differ only in letter case."""

    def text(self, interface: Interface) -> str:
        groups = join_names((" and ".join(map(quoted, group)) for group in self.groups), limit=3)
        option = name_read_option(interface, python="keep_case=False", cli="--merge-case")
        return f'In column "{self.column}", {groups} were kept apart. If case means nothing, use {option}.'


class NormalizedLabels(NamedTuple):
    values: pl.Series
    notes: tuple[Note, ...]


def normalize_labels(name: str, text: pl.Series, read: ReadOptions, na_in_numbers: bool) -> NormalizedLabels:
    """`na_in_numbers` is true if "NA" marks missing values in the table's numeric columns."""
    markers = {marker.lower() for marker in ("", *(read.missing or LABEL_MISSING_MARKERS))}
    distinct = [LabelForms.of(cell) for cell in _cells_to_normalize(text, markers).to_list()]
    labels = [label for label in distinct if not label.is_marker(markers)]
    notes: list[Note] = []

    na_variants = [] if read.missing else sorted(label for label in distinct if label.key == "na")
    if na_variants:
        others = sorted(label.display for label in labels)[:_MAX_LABELS_COMPARED_WITH_NA]
        na_labels = [label for label in na_variants if _is_na_a_label(label.display, others, na_in_numbers)]
        if na_labels:
            labels += na_labels
            notes.append(NAReadAsLabel(name, na_labels[0].display))
        elif not na_in_numbers:
            notes.append(NAReadAsMissing(name, na_variants[0].display))

    # Whatever is not a level is a marker, and becomes null.
    replacements: dict[str, str | None] = dict.fromkeys(label.raw for label in distinct)
    replacements |= {label.raw: label.display for label in labels}
    key_counts = Counter(label.key for label in labels)
    variants = [label for label in labels if key_counts[label.key] > 1]
    if variants:
        merged, merge_notes = _merge_variants(name, text, variants, read.keep_case)
        replacements |= merged
        notes += merge_notes
    changed = {cell: label for cell, label in replacements.items() if cell != label}
    return NormalizedLabels(replace_labels(text, changed), tuple(notes))


def _cells_to_normalize(text: pl.Series, markers: Collection[str]) -> pl.Series:
    """The distinct cells. If they are many and already clean, as identifiers are, only the markers among them."""
    # For a column of identifiers, checking every cell is quicker than deduplicating first.
    step = len(text) // (2 * _HIGH_CARDINALITY)
    is_mostly_distinct = step > 1 and len(text.gather_every(step).unique()) > 1.8 * _HIGH_CARDINALITY
    cells = text if is_mostly_distinct else text.unique()
    if len(cells) > _HIGH_CARDINALITY:
        require_polars_threads()
        if not cells.str.contains(_NEEDS_NORMALIZING).any() and not _has_case_variants(cells):
            any_marker = "|".join(map(pl.escape_regex, markers))
            cells = cells.filter(cells.str.contains(f"(?i)^(?:{any_marker})$"))
        cells = cells.unique()
    return cells.drop_nulls()


def _has_case_variants(cells: pl.Series) -> bool:
    has_both_cases = cells.str.contains("[a-z]").any() and cells.str.contains("[A-Z]").any()
    return has_both_cases and cells.str.to_lowercase().n_unique() < cells.n_unique()


def _is_na_a_label(variant: str, others: list[str], na_in_numbers: bool) -> bool:
    """Whether "NA" is North America or Namibia among other codes, or "Na" is sodium among other elements."""
    if variant == "NA":
        codes = [label for label in others if _ABBREVIATION.fullmatch(label) and (len(label) == 2 or not na_in_numbers)]
        return 2 * len(codes) > len(others)
    symbols = [label for label in others if len(label) <= 2 and label.istitle() == variant.istitle() and label != "No"]
    return 2 * len(symbols) > len(others) > 2


def _merge_variants(
    name: str, text: pl.Series, variants: list[LabelForms], keep_case: bool | None
) -> tuple[dict[str, str], list[Note]]:
    """Map each of `variants`, which share their `key` with another, to the commonest form of its level."""
    counts = _count_rows(text, [label.raw for label in variants])
    commonest_first = sorted(variants, key=lambda label: (-counts[label.raw], label.display, label.raw))
    case_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for label in commonest_first:
        case_counts[label.key][label.cased_key] += counts[label.raw]
    case_sensitive = _case_sensitive_keys(case_counts, keep_case)

    groups: dict[str, list[LabelForms]] = defaultdict(list)
    for label in commonest_first:
        groups[label.cased_key if label.key in case_sensitive else label.key].append(label)
    replacements = {label.raw: group[0].display for group in groups.values() for label in group}

    notes: list[Note] = []
    merged = [label.raw for group in groups.values() if len(group) > 1 for label in group]
    changed = tuple((cell, replacements[cell]) for cell in merged if cell != replacements[cell])
    if changed:
        merged_case = any(len(case_counts[key]) > 1 for key in case_counts.keys() - case_sensitive)
        notes.append(LabelsMerged(name, changed, merged_case))
    if case_sensitive and keep_case is None:
        notes.append(LetterCaseKept(name, tuple(tuple(case_counts[key]) for key in sorted(case_sensitive))))
    return replacements, notes


def _count_rows(text: pl.Series, cells: list[str]) -> dict[str, int]:
    counts = np.bincount(label_indices(text, cells).drop_nulls().to_numpy())
    return dict(zip(cells, counts.tolist(), strict=True))


def _case_sensitive_keys(case_counts: _CaseCounts, keep_case: bool | None) -> set[str]:
    """The keys whose case variants stay distinct. If case matters in one of a column's codes, it does in all."""
    if keep_case is not None:
        return set(case_counts) if keep_case else set()
    codes = {key for key, cases in case_counts.items() if len(cases) > 1 and not all(map(is_ordinary_word, cases))}
    return codes if any(_has_two_common_variants(case_counts[key].values()) for key in codes) else set()


def _has_two_common_variants(counts: Iterable[int]) -> bool:
    *_, second, first = sorted(counts)
    return second >= _MIN_VARIANT_FRACTION * first and (second > 1 or first <= 2)
