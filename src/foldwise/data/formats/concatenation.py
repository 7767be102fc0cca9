"""Putting a table's pieces together. Text takes 16 bytes a cell at the least, so little is kept as text."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap
from typing import NamedTuple

import polars as pl

from foldwise.data.formats.cells import Cells
from foldwise.data.formats.header import Layout
from foldwise.data.formats.options import ReadOptions, Trained
from foldwise.data.formats.packing import packed
from foldwise.data.formats.rows import Body, Sieve, joined_bodies
from foldwise.data.parsing.missing import VALUE_MARKS, without_marks
from foldwise.data.parsing.names import find_name, usable_names
from foldwise.data.parsing.numbers import are_codes, plain_type

_TEXT_CELL_BYTES = 16
"""Beside its letters, which are all that Polars counts."""


class Plain(NamedTuple):
    """What a column's first cells show it to be: plain numbers with this decimal mark, or else text."""

    dtype: pl.DataType = pl.String()
    decimal: str = "."


def plain_columns(sample: list[list[str]], layout: Layout, read: ReadOptions, trained: Trained) -> list[Plain]:
    header = layout.header or [""] * layout.width
    # A column without a name may be dropped, and that would move the positions that the user counts by.
    may_move = not all(map(any, zip(header, *sample, strict=False)))
    if {len(cells) for cells in sample} != {layout.width} or (read.types and (may_move or trained.names)):
        return [Plain()] * layout.width
    names, marks = usable_names(header)[0], VALUE_MARKS | {mark.lower() for mark in read.missing}
    chosen = {find_name("column", column, names) for column in read.types}
    asked = read.decimal
    if trained.names:
        chosen, asked = set(names).difference(trained.numbers if asked != "," else ()), "."
    return [
        Plain() if name in chosen else _plain([cell for cell in cells if cell.lower() not in marks], asked)
        for name, cells in zip(names, zip(*sample, strict=True), strict=True)
    ]


def _plain(cells: list[str], asked: str | None) -> Plain:
    joined = "".join(cells)
    decimal = "," if "," in joined and "." not in joined else "."
    dtype = plain_type([cell.replace(decimal, ".") for cell in cells])
    return Plain(dtype, decimal) if dtype == pl.Int64 or (dtype == pl.Float64 and asked in (None, decimal)) else Plain()


def still_plain(cells: pl.Series, dtype: pl.DataType) -> pl.DataType:
    """The type to parse a column's next piece as, which is text if this one would have had to be."""
    return pl.String() if cells.dtype != dtype and _converted(cells, Plain(dtype)) is None else dtype


class Stack:
    """The rows so far. A column stays plain for as long as each cell is such a number or is marked as missing."""

    def __init__(self, columns: Sequence[Plain], own_marks: Sequence[str], is_packed: bool) -> None:
        self.columns = list(columns)
        self.parsed_as = [pl.String() if own_marks or decimal == "," else dtype for dtype, decimal in columns]
        self.parts: list[Body] = []
        self.size = 0
        self.has_lost_text = False
        self._own_marks, self._is_packed = own_marks, is_packed
        self._na_marks_values = False

    def add(self, body: Body, is_last: bool) -> None:
        if pl.String in body.frame.dtypes:
            body = body._replace(frame=pl.DataFrame(list(starmap(self._shrunk, enumerate(body.frame)))))
        if self._is_packed and (self.parts or not is_last):
            body = body._replace(frame=packed(body.frame, self.parts[0].frame if self.parts else None))
        self.parts.append(body)
        texts = body.frame.dtypes.count(pl.String())
        self.size += int(body.frame.estimated_size()) + _TEXT_CELL_BYTES * texts * len(body.lines)

    def _shrunk(self, place: int, cells: pl.Series) -> pl.Series:
        if cells.dtype != pl.String or self.columns[place].dtype == pl.String:
            return cells
        if (numbers := self._numbers(place, cells)) is not None:
            return numbers
        self.columns[place], self.parsed_as[place] = Plain(), pl.String()
        self.has_lost_text |= bool(self.parts)
        return cells

    def _numbers(self, place: int, cells: pl.Series) -> pl.Series | None:
        if not self._own_marks and (numbers := _converted(cells, self.columns[place])) is not None:
            return numbers
        self.parsed_as[place] = pl.String()  # Polars would give up on the next piece too.
        if (numbers := _converted(without_marks(cells, self._own_marks), self.columns[place])) is not None:
            self._na_marks_values |= (cells == "NA").any()
        return numbers

    def cells(self, sieve: Sieve) -> Cells:
        """The whole table, with what the text that is gone showed about it."""
        body = joined_bodies(self.parts)
        cells, commas = sieve.named(body), {place for place, plain in enumerate(self.columns) if plain.decimal == ","}
        columns = zip(sieve.named_places, cells.frame, strict=True)
        had_commas = frozenset(series.name for place, series in columns if place in commas and series.dtype.is_float())
        return replace(cells, had_commas=had_commas, na_marks_values=self._na_marks_values)


def _converted(text: pl.Series, plain: Plain) -> pl.Series | None:
    if plain.dtype == pl.Int64 and are_codes(text):
        return None
    if plain.decimal == ",":
        if text.str.contains(".", literal=True).any():
            return None
        text = text.str.replace(",", ".", literal=True)
    numbers = text.cast(plain.dtype, strict=False)
    return numbers if numbers.null_count() == text.null_count() and numbers.is_finite().all() else None
