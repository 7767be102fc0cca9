"""Further rows for a trained model, read as its training rows were, a batch at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import polars as pl

from foldwise.data.formats.cells import Cells, Findings
from foldwise.data.formats.options import ReadOptions, Trained
from foldwise.data.parsing.conform import conform_columns, leads
from foldwise.data.parsing.inference import settle_columns
from foldwise.data.parsing.labels import positions
from foldwise.data.parsing.names import find_name, name_key
from foldwise.data.table.column import Column
from foldwise.data.table.frames import has_names
from foldwise.data.table.loading import Table, reading
from foldwise.data.table.schema import Schema, described

BATCH_BYTES = 2**23
"""Of text. Smaller batches are slower, and larger ones are no faster."""


def load_rows(
    source: Any,
    schema: Schema,
    read: ReadOptions | None = None,
    also: Sequence[str | int] = (),
    targets: Sequence[str | int] = (),
) -> Table:
    """All of `row_batches` as one."""
    [table] = row_batches(source, schema, read, also, targets, is_whole=True)
    return table


def row_batches(
    source: Any,
    schema: Schema,
    read: ReadOptions | None = None,
    also: Sequence[str | int] = (),
    targets: Sequence[str | int] = (),
    is_whole: bool = False,
    kept: Sequence[str] = (),
) -> Iterator[Table]:
    """The model's inputs get their trained names and types, and other columns stay unread.

    The columns in `also` are typed too. Those in `targets` are read as the trained targets, whatever their names.
    Those in `kept` will be asked for as they were written.
    """
    read, layout = read or ReadOptions(), schema.layout or [column.name for column in schema.columns]
    reader = _Reader(schema, read, [str(name) for name in (*targets, *also)], len(targets), has_names(source))
    with reading(
        source, read, Trained(layout, _plain_numbers(schema, kept)), None if is_whole else BATCH_BYTES
    ) as batches:
        table_leads = cache(lambda: reader.leads(batches()))
        for number, cells in enumerate(batches()):
            yield reader.table(cells, None if cells.is_last and number == 0 else table_leads)


def _plain_numbers(schema: Schema, kept: Sequence[str]) -> set[str]:
    if any(name.lstrip("-").isdecimal() for name in kept):  # A position could be that of any column.
        return set()
    keys = set(map(name_key, kept))
    pointed = (column.name for column in schema.numbers if column.kind == "number" and column.spelling.decimal == ".")
    return {name for name in pointed if not keys or name_key(name) not in keys}


@dataclass(eq=False)
class _Reader:
    schema: Schema
    read: ReadOptions
    wanted: list[str]
    """The targets, and then the other columns that are to be typed."""
    target_count: int
    has_names: bool
    _findings: Findings = field(default_factory=Findings)
    _fresh: dict[str, Column] = field(default_factory=dict)
    """Those that training did not settle. The first batch does so for the rest."""

    def table(self, given: Cells, table_leads: Callable[[], Counter[str]] | None) -> Table:
        cells, known, names = self._named(given)
        lenient = {find_name("column", name, cells.frame.columns) for name in self.read.types}
        values = conform_columns(cells, list(known.values()), self.read, lenient, self._findings, table_leads)
        by_name = {series.name: series for series in values}
        for column in self.schema.categories:
            labels = by_name[column.name]
            unseen = labels.is_not_null() & positions(labels, column.levels).is_null()
            self._findings.add(column.name, "was not seen in training", cells, labels, unseen)
        fresh = pl.DataFrame([cells.frame[name] for name in dict.fromkeys(names) if name not in known])
        settled, _ = settle_columns(replace(cells, frame=fresh), self.read, {})
        if not cells.is_last:
            self._fresh |= {one.column.name: described(one.values, one.column) for one in settled}
        typed = [_as_trained(series, known[series.name]) for series in values] + [one.values for one in settled]
        return Table(
            cells.frame.with_columns(typed),
            (*cells.notes, *self._findings.notes),
            cells.lines,
            known | {one.column.name: one.column for one in settled},
            written=cells.frame,
            place=cells.place,
            is_last=cells.is_last,
            share=cells.share,
        )

    def leads(self, batches: Iterator[Cells]) -> Counter[str]:
        totals = Counter[str]()
        for cells, known, _ in map(self._named, batches):
            totals.update(leads(cells, list(known.values()), self.read))
        return totals

    def _named(self, cells: Cells) -> tuple[Cells, dict[str, Column], list[str]]:
        """The cells under their trained names, the columns whose spelling is settled, and the wanted names."""
        schema, has_header = self.schema, cells.has_header and (cells.from_file or self.has_names)
        cells = replace(cells, frame=schema.with_trained_names(cells.frame, has_header, self.wanted))
        names = [find_name("column", name, cells.frame.columns) for name in self.wanted]
        known = {column.name: column for column in schema.targets if column.name in names}
        if self.target_count == len(schema.targets) and not known:
            known = {name: replace(column, name=name) for name, column in zip(names, schema.targets, strict=False)}
        return cells, known | {column.name: column for column in schema.inputs} | self._fresh, names


def _as_trained(values: pl.Series, column: Column) -> pl.Series:
    if column.spelling.boolean and values.is_in(["true", "false"]).all():
        return values == "true"
    return values
