"""From the rectangle below a header to the table's rows: what is not data is taken out, and reported."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from foldwise.arrays import Array
from foldwise.data.reading.cells import Cells, listed
from foldwise.data.reading.header import Layout
from foldwise.data.reading.kinds import cell_kind
from foldwise.data.reading.marks import PADDING, without_marks
from foldwise.data.reading.names import usable_names
from foldwise.data.reading.numbers import read_numbers
from foldwise.data.reading.records import Record
from foldwise.errors import InputError

_TOTAL = re.compile(r"(grand )?totals?\b.*|sum|summe|gesamt|รวม.*|합계|총계|계", re.I)
# A title or a footnote is known by the rows below it, so this many of a batch wait for the next.
_HELD_ROWS = 1000
_LINES_NOTED = 7

EarlierSums = Callable[[int], Array]
"""For a column of the earlier batches, in each of its two readings: the sum, and how many values are not zero."""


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
        return Body(pl.concat([self.frame, later.frame]), [*self.lines, *later.lines], [*self.lone, *later.lone])


class Sieve:
    """Takes the rectangle in one part or several. `again` gives its earlier batches once more, to check a total."""

    def __init__(self, layout: Layout, again: Callable[[], Iterator[Cells]] = lambda: iter(())) -> None:
        self._layout, self._again, self._batches = layout, again, 0
        self._used: list[int] = []
        self._held: Body | None = None
        self._skipped: dict[str, list[int]] = defaultdict(list)
        self._last_kept = 0

    def cells(self, body: Body, is_last: bool = True) -> Cells:
        layout, body = self._layout, body if self._held is None else self._held.then(body)
        columns, lines = self._used_columns(body), body.lines
        header = [(layout.header or [""] * layout.width)[index] for index in self._used]
        names, notes = usable_names(header)
        skipped = _rows_to_skip(columns, lines, header if layout.header else None, self._sums if is_last else None)
        count = len(lines) if is_last else len(lines) - min(_HELD_ROWS, len(lines) // 2)
        waiting = set(lines[count:])
        explained = waiting.union(lines[row] for rows in skipped.values() for row in rows)
        if unexplained := set(body.lone) - explained:
            raise ragged_error(min(unexplained), 1, layout.width)
        self._held = Body(body.frame[count:], lines[count:], waiting.intersection(body.lone))
        frame = pl.DataFrame([series[:count].alias(name) for series, name in zip(columns, names, strict=True)])
        lines, kept = lines[:count], np.ones(count, bool)
        for what, rows in skipped.items():
            kept[gone := [row for row in rows if row < count]] = False
            self._skipped[what] = [*self._skipped[what], *(lines[row] for row in gone)][:_LINES_NOTED]
        if not kept.all():
            frame, lines = frame.filter(kept), np.asarray(lines)[kept].tolist()
        self._batches, self._last_kept = self._batches + 1, lines[-1] if lines else self._last_kept
        all_notes = (*layout.notes, *notes, *self._notes())
        return Cells(frame, lines, "line", has_header=layout.header is not None, notes=all_notes, is_last=is_last)

    def _used_columns(self, body: Body) -> list[pl.Series]:
        """Without those that have neither a name nor a value."""
        columns, header = [series.alias("") for series in body.frame.iter_columns()], self._layout.header
        used = [index for index, series in enumerate(columns) if (header and header[index]) or not _is_empty(series)]
        if header is None:
            used = list(range(max(used, default=0) + 1))  # Without names, a gap must keep its place.
        self._used = self._used or used
        # A column that appears late cannot be put back, which matters if it would have moved or named others.
        for index in sorted(set(used) - set(self._used), reverse=True):
            if header is None or index < self._used[-1]:
                line = body.lines[int((~_is_blank(columns[index])).arg_true()[0])]
                raise InputError(f"Column {index + 1} has no name, and no value before line {line}. Give it a name.")
        return [columns[index] for index in self._used]

    def _notes(self) -> Iterator[str]:
        for what, lines in self._skipped.items():
            if lines and (what != "empty" or self._last_kept > lines[0]):
                yield f"{f'Lines {listed(lines)} were' if lines[1:] else f'Line {lines[0]} was'} skipped as {what}."

    def _sums(self, place: int) -> Array:
        return self._earlier_sums[place] if self._batches else np.zeros((2, 2))

    @cached_property
    def _earlier_sums(self) -> Array:
        batches = islice(self._again(), self._batches)
        return np.sum([[_tally(_as_numbers(series)) for series in cells.frame] for cells in batches], axis=0)  # type: ignore[no-any-return]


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
    are_sums = (_is_sum(columns[place], row, earlier(place)) for place in numbers)
    if len(words) == 1 and _TOTAL.fullmatch(words[0]):
        return any(are_sums)
    return not (words or cells[0]) and row > 4 and len(numbers) > 1 and all(are_sums)


def _as_numbers(series: pl.Series) -> list[pl.Series]:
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
