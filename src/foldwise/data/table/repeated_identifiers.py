"""Detecting identifiers that repeat, as a patient's does over their visits: many values, of a few rows each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from foldwise.arrays import Array
from foldwise.data.formats.options import name_type_option
from foldwise.data.table.column import Column, IgnoreReason
from foldwise.data.table.ignored_columns import is_identifier_name, name_words
from foldwise.data.table.loading import LoadedTable
from foldwise.notes import Interface, Note
from foldwise.wording import join_quoted

_SUBJECT = (
    r"(u?subj(ect)?|patient|participant|person|individual|respondent|volunteer|donor|speaker|student|pupil|employee"
    r"|cust(omer)?|client|user|member|account|household|animal|mouse|rat|chick|specimen|sample|case)"
)
_NUMBER = r"(u?u?id|identifier|key|n[or]|nbr|num|number|#|code|ref|name|index|idx)"
# A register numbers its subjects. Other "numbers" may be quantities, such as a Reynolds number.
_REGISTER = r"(nhs|hospital|record|chart|study|screening|enrol?lment|registration|policy|insurance|passport|card)"
# This is matched against a name's words, with a space between each and the next.
_SUBJECT_NAME = re.compile(
    rf"(u?u?|[eps]|pt ?|pat ?)id( {_NUMBER})?|mrn|{_SUBJECT}|id {_SUBJECT}|(.+ )?{_SUBJECT} ?{_NUMBER}"
    rf"|(.+ )?{_REGISTER} ?(n[or]|nbr|num|number|#)"
)
_MIN_VALUES = 8
_MIN_REPEATED_FRACTION = 0.05


class _Limits(NamedTuple):
    """What "many values of a few rows each" means. Rows are counted for the value of the median row."""

    max_rows: int
    min_values_per_row: float


_SUBJECT_LIMITS = _Limits(max_rows=50, min_values_per_row=0.4)
# Any other identifier may be a store's or a product's, which new rows will have too, so it is sooner left an input.
_OTHER_LIMITS = _Limits(max_rows=15, min_values_per_row=2)


@dataclass(frozen=True, eq=False)
class RepeatedIdentifier:
    columns: tuple[str, ...]
    """Several, if one is nested in another, as samples are in patients."""
    groups: Array
    """A group index from 0 for each row. A row without an identifier is a group of its own."""

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def typical_size(self) -> float:
        """The size of the median row's group."""
        return float(np.median(np.bincount(self.groups)[self.groups]))

    def ignored_in(self, table: LoadedTable) -> LoadedTable:
        ignored = {name: Column(name, "ignored", reason=IgnoreReason.IDENTIFIER) for name in self.columns}
        return replace(table, columns={**table.columns, **ignored})

    def joined_with(self, groups: Array, columns: tuple[str, ...] = ()) -> "RepeatedIdentifier":
        """Keep these groups whole too, unless they cut across this one's and would chain most rows together."""
        n_nodes = self.n_groups + int(groups.max()) + 1
        links = coo_array((np.ones(len(groups), bool), (self.groups, self.n_groups + groups)), (n_nodes, n_nodes))
        joined = RepeatedIdentifier(self.columns + columns, connected_components(links, directed=False)[1][self.groups])
        largest = max(np.bincount(self.groups).max(), np.bincount(groups).max(), len(groups) / 20)
        is_nested = joined.n_groups >= _MIN_VALUES and np.bincount(joined.groups).max() <= 2 * largest
        return joined if is_nested else self


def find_repeated_identifiers(table: LoadedTable, names: Iterable[str], rows: Array) -> list[RepeatedIdentifier]:
    """Those among the columns `names`, judged on `rows`. The likeliest to stand for a subject comes first."""
    found = []
    for name in names:
        words = name_words(name)
        is_subject = bool(_SUBJECT_NAME.fullmatch(" ".join(words)))
        if not (is_subject or is_identifier_name(words) or words[0] == "id"):
            continue
        if name in table.forced_columns or table.columns[name].kind not in ("number", "category"):
            continue
        values = table.frame[name].gather(rows)
        if _repeat_as_identifiers(values, _SUBJECT_LIMITS if is_subject else _OTHER_LIMITS):
            groups = group_indices(values)
            rank = (not is_subject, not is_identifier_name(words), groups.max())
            found.append((rank, RepeatedIdentifier((name,), groups)))
    return [identifier for _, identifier in sorted(found, key=lambda pair: pair[0])]


def join_identifiers(identifiers: list[RepeatedIdentifier]) -> RepeatedIdentifier:
    """The first, with those of the others that are nested in it or around it."""
    joined = identifiers[0]
    for other in identifiers[1:]:
        joined = joined.joined_with(other.groups, other.columns)
    return joined


def group_indices(values: pl.Series) -> Array:
    """A group index from 0 for each row. A row without a value is a group of its own."""
    labels = values if values.dtype.is_numeric() else values.cast(pl.String)
    ranks = labels.rank("dense").fill_null(0).to_numpy().astype(np.intp)
    is_missing = ranks == 0
    ranks[is_missing] = ranks.max() + 1 + np.arange(np.count_nonzero(is_missing))
    return ranks - 1


def _repeat_as_identifiers(values: pl.Series, limits: _Limits) -> bool:
    present = values.drop_nulls()
    if present.is_empty() or (present.dtype.is_float() and (present != present.floor()).any()):
        return False
    groups = group_indices(present)
    n_values = groups.max() + 1
    sizes = np.bincount(groups)[groups]
    if n_values < _MIN_VALUES or np.count_nonzero(sizes > 1) < _MIN_REPEATED_FRACTION * len(values):
        return False
    return bool(np.median(sizes) <= min(limits.max_rows, n_values / limits.min_values_per_row))


@dataclass(frozen=True)
class GroupedByIdentifier(Note):
    columns: tuple[str, ...]
    n_groups: int

    def text(self, interface: Interface) -> str:
        verb = "repeats, so it is" if len(self.columns) == 1 else "repeat, so they are"
        option = interface.choose(python="groups", cli="--groups")
        return (
            f"{join_quoted(self.columns)} {verb} taken as {option}: the rows "
            f"of each of {self.n_groups:,} groups stay together, and the scores describe new ones. To use it as a "
            f"category instead, pass {name_type_option(interface, self.columns[0], 'category')}."
        )
