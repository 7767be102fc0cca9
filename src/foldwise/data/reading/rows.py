"""From the rectangle below a header to the table's rows: what is not data is taken out, and reported."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence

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


def ragged_error(line: int, count: int, width: int) -> InputError:
    return InputError(
        f"Line {line} has {count} cell{'s' * (count != 1)}, but the table has {width} columns. Mend that line, "
        "or use --separator or --skip-lines if the table was misjudged."
    )


def table_cells(body: pl.DataFrame, lines: Sequence[int], layout: Layout, lone: Collection[int] = ()) -> Cells:
    """`lone` has the lines that held one cell and no separator, which only a title or a footnote may."""
    columns = [series.alias("") for series in body.iter_columns()]
    header = layout.header or [""] * layout.width
    used = [index for index, name in enumerate(header) if name or not _is_empty(columns[index])]
    if layout.header is None:
        used = list(range(max(used, default=0) + 1))  # Without names, a gap must keep its place.
    columns, header = [columns[index] for index in used], [header[index] for index in used]
    names, notes = usable_names(header)
    skipped = _rows_to_skip(columns, lines, header if layout.header else None)
    if unexplained := set(lone).difference(lines[row] for rows in skipped.values() for row in rows):
        raise ragged_error(min(unexplained), 1, layout.width)
    frame = pl.DataFrame([series.alias(name) for series, name in zip(columns, names, strict=True)])
    if any(skipped.values()):
        kept = np.ones(len(frame), bool)
        kept[[row for rows in skipped.values() for row in rows]] = False
        for what, rows in skipped.items():
            if rows and (what != "empty" or kept[rows[0] :].any()):
                where = f"Lines {listed(lines[row] for row in rows)} were" if rows[1:] else f"Line {lines[rows[0]]} was"
                notes.append(f"{where} skipped as {what}.")
        frame, lines = frame.filter(kept), np.asarray(lines)[kept].tolist()
    return Cells(frame, lines, "line", has_header=layout.header is not None, notes=(*layout.notes, *notes))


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


def _rows_to_skip(columns: list[pl.Series], lines: Sequence[int], header: list[str] | None) -> dict[str, list[int]]:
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
    footnotes = _footnotes(first, lines, _run_above(count, texts, gone), set(empty))
    gone.update(titles, footnotes)
    last = next((row for row in range(count - 1, -1, -1) if row not in gone), 0)
    return {
        "empty": empty,
        "a repeat of the header": repeats,
        "a title or a comment": sorted({*titles, *comments, *footnotes}),
        "the total of the rows above": [last] if _is_total(columns, last) else [],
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


def _is_total(columns: list[pl.Series], row: int) -> bool:
    """Whether the row holds sums: of one column if it says so, and of all its numbers if its first cell is empty."""
    if row < 2:
        return False
    cells = ["" if series[row] is None else str(series[row]).strip(PADDING) for series in columns]
    words = [cell for cell in cells if cell_kind(cell) == "text"]
    numbers = [series for series, cell in zip(columns, cells, strict=True) if cell[-12:].strip() and cell not in words]
    if len(words) == 1 and _TOTAL.fullmatch(words[0]):
        return any(_sums(series, row) for series in numbers)
    return not (words or cells[0]) and row > 4 and len(numbers) > 1 and all(_sums(series, row) for series in numbers)


def _sums(series: pl.Series, row: int) -> bool:
    readings = read_numbers(without_marks(series.head(row + 1).cast(pl.String), ()))
    for values in (readings.usual.cast(pl.Float64), readings.other.cast(pl.Float64)):
        above = values.head(row)
        if values[row] and (above != 0).sum() > 1 and abs(float(above.sum()) - values[row]) <= 1e-3 * abs(values[row]):
            return True
    return False
