"""Excel and OpenDocument workbooks, through fastexcel."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import replace

import fastexcel
import polars as pl

from foldwise.data.formats.cells import Cells, join_names, quoted
from foldwise.data.formats.delimited_records import Record, first_records
from foldwise.data.formats.header import find_layout
from foldwise.data.formats.options import ReadOptions
from foldwise.data.formats.rows import Body, Sieve
from foldwise.data.parsing.names import find_name
from foldwise.data.parsing.numbers import COULD_BE_THOUSANDS
from foldwise.data.table.limits import require_columns, require_memory, require_unpacked
from foldwise.errors import InputError

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]*)(\d*)[^<>]*(?<!/)>""")
_EXCEL_COLUMNS = 16_384
# A sheet is held as a full rectangle by the parser, and then twice as columns.
_BYTES_PER_CELL = 64


def read_workbook(data: bytes, read: ReadOptions, trained: Collection[str]) -> Cells:
    try:
        if data.startswith(b"PK"):
            _require_room(data)
        book = fastexcel.read_excel(data)
        name, notes = _choose_sheet(book, read.sheet)
        text, point_is_decimal = _sheet_text(book, name)
    except InputError:
        raise
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        raise InputError("It is not a workbook, or it is damaged or locked. If it is a zip file, unpack it.") from None
    skip = read.skip_lines or 0
    rows = enumerate(text.slice(skip).fill_null("").iter_rows(), skip + 1)
    head = list(first_records(Record(line, list(cells)) for line, cells in rows))
    layout = find_layout(head, read.header, read.skip_lines is not None, trained)
    sieve, body = Sieve(layout), Body(text.slice(layout.first_line - 1), range(layout.first_line, len(text) + 1))
    cells = sieve.named(sieve.sifted(body))
    return replace(cells, place="row", point_is_decimal=point_is_decimal, notes=(*notes, *cells.notes))


def _require_room(data: bytes) -> None:
    """A few kilobytes can unpack to gigabytes, or hold two cells with billions between them."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        require_unpacked(sum(member.file_size for member in archive.infolist()), len(data))
        for member in archive.infolist():
            if "worksheets/" in member.filename and member.filename.endswith(".xml"):
                letters, rows = set(), 0
                for found in _FILLED_CELL.finditer(archive.read(member)):
                    letters.add(found[1][:8].upper())
                    rows = max(rows, int(found[2][:12] or 0))
                columns = max((_column_number(name) for name in letters), default=0)
                if columns > _EXCEL_COLUMNS:
                    raise InputError(f"It is damaged: a cell lies past Excel's {_EXCEL_COLUMNS:,} columns.")
                hint = "Clear any stray cell far below or beside the table."
                require_memory(_BYTES_PER_CELL * rows * columns, f"A sheet of {rows:,} × {columns:,} cells", hint)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _choose_sheet(book: fastexcel.ExcelReader, wanted: str | int | None) -> tuple[str, list[str]]:
    """The wanted sheet, or else the first visible one that holds a table."""
    names = book.sheet_names
    if wanted is not None:
        return find_name("sheet", wanted, names), []
    sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in names)
    filled = [
        (sheet.visible != "visible", min(sheet.height, sheet.width) < 2, sheet.name) for sheet in sheets if sheet.height
    ]
    if not filled:
        raise InputError("It is empty.")
    name = min(filled, key=lambda sheet: sheet[:2])[2]
    others = join_names(quoted(other) for *_, other in filled if other != name)
    return name, [f"Sheet {quoted(name)} was read. To read another ({others}), use --sheet."] * bool(others)


def _sheet_text(book: fastexcel.ExcelReader, name: str) -> tuple[pl.DataFrame, bool]:
    """Every cell as text, from the sheet's first row, and whether each cell such as 1.234 is a number in the sheet."""

    def loaded(dtype: fastexcel.DType) -> pl.DataFrame:
        return pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))

    text = loaded("string")
    require_columns(text.width)
    columns = []
    for written, exact in zip(text, loaded("float"), strict=True):
        # fastexcel rounds numbers in text, so those are written anew.
        is_rounded = (written.cast(pl.Float64, strict=False) != exact).fill_null(False)
        columns.append(exact.cast(pl.String).zip_with(is_rounded, written) if is_rounded.any() else written)
    doubtful = [column.str.contains(rf"^\s*{COULD_BE_THOUSANDS.pattern}\s*$").fill_null(False) for column in columns]
    if not any(marked.any() for marked in doubtful):
        return pl.DataFrame(columns), True
    # Only a number converts to a boolean. Where typed text is in doubt too, a fourth decimal sets the numbers apart.
    numeric = [marked & truths.is_not_null() for marked, truths in zip(doubtful, loaded("boolean"), strict=True)]
    if all(map(pl.Series.equals, doubtful, numeric)):
        return pl.DataFrame(columns), True
    return pl.DataFrame(
        [(cells + "0").zip_with(mark, cells) for cells, mark in zip(columns, numeric, strict=True)]
    ), False
