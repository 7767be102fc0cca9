"""From the rectangle below a header to the table's rows: what is not data is taken out, and reported."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from foldwise.arrays import Array
from foldwise.data.formats.cells import Cells, join_names
from foldwise.data.formats.delimited_records import Record
from foldwise.data.formats.header import Layout
from foldwise.data.parsing.kinds import cell_kind
from foldwise.data.parsing.missing import PADDING, without_marks
from foldwise.data.parsing.names import usable_names
from foldwise.data.parsing.numbers import read_numbers
from foldwise.errors import InputError

_TOTAL = re.compile(r"(grand )?totals?\b.*|sum|summe|gesamt|รวม.*|합계|총계|계", re.I)
# A title or a footnote is known by the rows below it, so this many of a batch wait for the next.
_HELD_ROWS = 1000
_LINES_NOTED = 7

EarlierSums = Callable[[list[int]], Array]
"""For some columns of the earlier parts, in each of two readings: the sum, and how many values are not zero."""


def ragged_error(line: int, count: int, width: int) -> InputError:
    return InputError(
        f"Line {line} has {count} cell{'s' * (count != 1)}, but the table has {width} columns. Mend that line, "
        "or use --separator or --skip-lines if the table was misjudged."
    )


class Body(NamedTuple):
    frame: pl.DataFrame
    lines: Sequence[int]
    lone: Collection[int] = ()
    """The lines that held one cell and no separator, which only a title or a footnote may."""

    def then(self, later: "Body") -> "Body":
        """A few rows, and the piece that follows them. They take its types where they can."""
        frame = self.frame
        if frame.dtypes != later.frame.dtypes:
            frame = pl.DataFrame(list(map(_cast_if_plain, frame, later.frame.dtypes)))
        return joined_bodies([self._replace(frame=frame), later])


def _cast_if_plain(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    cast = cells.cast(dtype, strict=False)
    is_plain = cast.null_count() == cells.null_count() and (dtype == pl.String or cast.is_finite().all())
    return cast if is_plain else cells


def joined_bodies(parts: Sequence[Body]) -> Body:
    if len(parts) == 1:
        return parts[0]
    runs = [part.lines for part in parts if part.lines]
    lines: Sequence[int] = range(runs[0][0], runs[-1][-1] + 1) if runs else ()
    if len(lines) != sum(map(len, runs)):
        lines = list(chain.from_iterable(runs))
    frame = pl.concat([part.frame for part in parts], how="vertical_relaxed")
    return Body(frame, lines, [line for part in parts for line in part.lone])


class Sieve:
    """Takes the rectangle in one part or several. `earlier` gives what it let through before, to check a total."""

    def __init__(self, layout: Layout, earlier: Callable[[], Iterator[Body]] = lambda: iter(())) -> None:
        self._layout, self._earlier = layout, earlier
        self.parts = 0
        self._used: list[int] = []
        self.named_places: list[int] = []
        self._held: Body | None = None
        self._skipped: dict[str, list[int]] = defaultdict(list)
        self._last_kept = 0

    def sifted(self, body: Body, is_last: bool = True) -> Body:
        """The rows that are data, with all their columns."""
        layout, body = self._layout, body if self._held is None else self._held.then(body)
        columns, lines = self._used_columns(body.frame), body.lines
        header = [layout.header[index] for index in self._used] if layout.header else None
        skipped = _rows_to_skip(columns, lines, header, self._sums if is_last else None)
        count = len(lines) if is_last else len(lines) - min(_HELD_ROWS, len(lines) // 2)
        waiting = set(lines[count:])
        explained = waiting.union(lines[row] for rows in skipped.values() for row in rows)
        if unexplained := set(body.lone) - explained:
            raise ragged_error(min(unexplained), 1, layout.width)
        self._held = Body(body.frame.slice(count), lines[count:], waiting.intersection(body.lone))
        frame, lines, kept = body.frame.head(count), lines[:count], np.ones(count, bool)
        for what, rows in skipped.items():
            kept[gone := [row for row in rows if row < count]] = False
            self._skipped[what] = [*self._skipped[what], *(lines[row] for row in gone)][:_LINES_NOTED]
        if not kept.all():
            frame, lines = frame.filter(kept), np.asarray(lines)[kept].tolist()
        self.parts, self._last_kept = self.parts + 1, lines[-1] if lines else self._last_kept
        return Body(frame, lines)

    def named(self, body: Body) -> Cells:
        """Sifted rows under their names, without the columns that have neither a name nor a value."""
        layout, columns, self.named_places = self._layout, body.frame.get_columns(), self.named_places or self._used
        # A column that appears after the first batch cannot be put back, which matters if it would have moved others.
        for index in sorted(set(self._used) - set(self.named_places), reverse=True):
            if (layout.header is None or index < self.named_places[-1]) and not _is_empty(columns[index]):
                line = body.lines[int((~_is_blank(columns[index])).arg_true()[0])]
                raise InputError(f"Column {index + 1} has no name, and no value before line {line}. Give it a name.")
        names, notes = usable_names([layout.header[index] if layout.header else "" for index in self.named_places])
        frame = pl.DataFrame([columns[index].alias(name) for index, name in zip(self.named_places, names, strict=True)])
        all_notes = (*layout.notes, *notes, *self._notes())
        return Cells(frame, body.lines, "line", has_header=layout.header is not None, notes=all_notes)

    def _used_columns(self, frame: pl.DataFrame) -> list[pl.Series]:
        columns, header, known = frame.get_columns(), self._layout.header, set(self._used)
        self._used = [
            n for n, series in enumerate(columns) if n in known or (header and header[n]) or not _is_empty(series)
        ]
        if header is None:
            self._used = list(range(max(self._used, default=0) + 1))  # Without names, a gap must keep its place.
        return [columns[index] for index in self._used]

    def _notes(self) -> Iterator[str]:
        for what, lines in self._skipped.items():
            if lines and (what != "empty" or self._last_kept > lines[0]):
                yield f"{f'Lines {join_names(lines)} were' if lines[1:] else f'Line {lines[0]} was'} skipped as {what}."

    def _sums(self, places: list[int]) -> Array:
        sums = np.zeros((len(places), 2, 2))
        for body in self._earlier() if self.parts else ():
            sums += [_tally(_as_numbers(body.frame.to_series(self._used[place]))) for place in places]
        return sums


def _is_blank(series: pl.Series) -> pl.Series:
    return (series.str.strip_chars(PADDING) == "").fill_null(True) if series.dtype == pl.String else series.is_null()


def _is_empty(series: pl.Series) -> bool:
    return bool(_is_blank(series.head(20)).all() and _is_blank(series).all())


def _rows_where(tests: Iterable[tuple[pl.Series, Callable[[pl.Series], pl.Series]]], count: int) -> Array:
    """The rows that pass every column's test. Few pass the first, so the others cost little."""
    rows = None
    for series, test in tests:
        passed = test(series if rows is None else series.gather(rows)).fill_null(False)
        if not passed.any():
            return np.empty(0, np.intp)
        rows = passed.arg_true().to_numpy() if rows is None else rows[passed.to_numpy()]
    return np.arange(count) if rows is None else rows


def _rows_to_skip(
    columns: list[pl.Series], lines: Sequence[int], header: list[str] | None, earlier: EarlierSums | None
) -> dict[str, list[int]]:
    """`earlier` is `None` if more rows follow, so that none of these can be a footnote or a total."""
    first, count = columns[0], len(columns[0])
    rest = sorted(columns[1:], key=lambda series: (series.dtype == pl.String, series.null_count()))
    sparse = _rows_where(((series, _is_blank) for series in rest), count) if rest else np.empty(0, np.intp)
    openers = dict(zip(sparse.tolist(), first.gather(sparse).cast(pl.String).fill_null(""), strict=True))
    empty = [row for row, cell in openers.items() if not cell.strip(PADDING)]
    texts = {row: cell for row, cell in openers.items() if cell_kind(cell.strip(PADDING)) == "text"}
    repeats = _repeated_headers(columns, header)
    comments = _comments(columns)
    gone = {*empty, *repeats, *comments}
    titles = [row for repeat in repeats for row in _run_above(repeat, texts, gone)]
    footnotes = _footnotes(first, lines, _run_above(count, texts, gone), set(empty)) if earlier else []
    gone.update(titles, footnotes)
    last = next((row for row in range(count - 1, -1, -1) if row not in gone), 0)
    return {
        "empty": empty,
        "a repeat of the header": repeats,
        "a title or a comment": sorted({*titles, *comments, *footnotes}),
        "the total of the rows above": [last] if earlier and _is_total(columns, last, earlier) else [],
    }


def _repeated_headers(columns: list[pl.Series], header: list[str] | None) -> list[int]:
    if header is None or all(cell_kind(name) != "text" for name in header):
        return []
    pairs = [(series, name) for series, name in zip(columns, header, strict=True) if name]
    if any(series.dtype != pl.String and cell_kind(name) == "text" for series, name in pairs):
        return []

    def equals(name: str) -> Callable[[pl.Series], pl.Series]:
        return lambda series: series.cast(pl.String).str.strip_chars(PADDING) == name

    rows: list[int] = _rows_where(((series, equals(name)) for series, name in pairs), 0).tolist()
    return rows


def _comments(columns: list[pl.Series]) -> list[int]:
    """Where most rows open with the mark, it is part of their values."""
    if columns[0].dtype != pl.String:
        return []
    rows = columns[0].str.starts_with("#").arg_true()
    if rows.is_empty() or 2 * len(rows) > len(columns[0]):
        return []
    cells = zip(*(series.gather(rows).cast(pl.String).fill_null("") for series in columns), strict=True)
    return [row for row, found in zip(rows, cells, strict=True) if Record(0, list(found)).is_comment(len(columns))]


def _run_above(row: int, texts: Collection[int], gone: Collection[int]) -> list[int]:
    """The rows of lone text that stand directly above `row`, from the highest."""
    start = row
    while start - 1 in texts or start - 1 in gone:
        start -= 1
    return [above for above in range(start, row) if above not in gone]


def _footnotes(first: pl.Series, lines: Sequence[int], closing: list[int], empty: Collection[int]) -> list[int]:
    """Lone text at the end is a row with gaps, unless a blank line sets it off or its column is not text."""
    for index, row in enumerate(closing):
        is_set_off = row > 0 and (row - 1 in empty or lines[row] > lines[row - 1] + 1)
        if is_set_off or (row > 0 and all(cell_kind(str(cell or "1").strip()) != "text" for cell in first[:row][-20:])):
            return closing[index:]
    return []


def _is_total(columns: list[pl.Series], row: int, earlier: EarlierSums) -> bool:
    """Whether the row holds sums: of one column if it says so, and of all its numbers if its first cell is empty."""
    if row < 2:
        return False
    cells = ["" if series[row] is None else str(series[row]).strip(PADDING) for series in columns]
    words = [cell for cell in cells if cell_kind(cell) == "text"]
    numbers = [place for place, cell in enumerate(cells) if cell[-12:].strip() and cell not in words]
    says_so = len(words) == 1 and _TOTAL.fullmatch(words[0])
    if not (numbers and (says_so or (not (words or cells[0]) and row > 4 and len(numbers) > 1))):
        return False
    are_sums = (_is_sum(columns[place], row, sums) for place, sums in zip(numbers, earlier(numbers), strict=True))
    return any(are_sums) if says_so else all(are_sums)


def _as_numbers(series: pl.Series) -> list[pl.Series]:
    if series.dtype.is_numeric():
        return [series.cast(pl.Float64)] * 2
    readings = read_numbers(without_marks(series.cast(pl.String), ()))
    return [readings.usual.cast(pl.Float64), readings.other.cast(pl.Float64)]


def _tally(readings: Iterable[pl.Series]) -> Array:
    return np.array([(values.sum(), (values != 0).sum()) for values in readings], np.float64)


def _is_sum(series: pl.Series, row: int, earlier: Array) -> bool:
    readings = _as_numbers(series.head(row + 1))
    above = earlier + _tally(values.head(row) for values in readings)
    return any(
        values[row] and count > 1 and abs(total - values[row]) <= 1e-3 * abs(values[row])
        for values, (total, count) in zip(readings, above, strict=True)
    )
