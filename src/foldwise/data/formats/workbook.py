"""Reading Excel and OpenDocument workbooks, through fastexcel."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import dataclass, replace

import fastexcel
import polars as pl

from foldwise.data.formats.header import detect_layout
from foldwise.data.formats.options import ReadOptions, name_read_option
from foldwise.data.formats.raw_table import RawTable
from foldwise.data.formats.records import RawRecord, head_records
from foldwise.data.formats.row_filter import RowBlock, RowFilter
from foldwise.data.parsing.names import find_name
from foldwise.data.parsing.numbers import COULD_BE_THOUSANDS
from foldwise.data.table.limits import require_columns, require_memory, require_unpacked
from foldwise.errors import InputError
from foldwise.notes import Interface, Note
from foldwise.wording import join_quoted, quoted

# The opening tag of a cell that is not empty, with the two parts of its reference, such as "AB" and "12".
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["'](?P<column>[A-Za-z]*)(?P<row>\d*)[^<>]*(?<!/)>""")
_MAX_EXCEL_COLUMNS = 16_384
# The parser holds a sheet as a dense grid, and it is then loaded twice as columns.
_BYTES_PER_CELL = 64


@dataclass(frozen=True)
class SheetChosen(Note):
    sheet: str
    other_sheets: tuple[str, ...]

    def text(self, interface: Interface) -> str:
        option = name_read_option(interface, python="sheet=…", cli="--sheet")
        others = join_quoted(self.other_sheets)
        return f"Sheet {quoted(self.sheet)} was read. To read another ({others}), use {option}."


def read_workbook(data: bytes, read: ReadOptions, trained_names: Collection[str]) -> RawTable:
    try:
        if data.startswith(b"PK"):
            _require_sheets_fit(data)
        book = fastexcel.read_excel(data)
        sheet, notes = _choose_sheet(book, read.sheet)
        text, point_is_decimal = _read_sheet_as_text(book, sheet)
    except InputError:
        raise
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        raise InputError("It is not a workbook, or it is damaged or locked. If it is a zip file, unpack it.") from None
    skip_lines = read.skip_lines or 0
    rows = enumerate(text.slice(skip_lines).fill_null("").iter_rows(), skip_lines + 1)
    head = list(head_records(RawRecord(line, list(cells)) for line, cells in rows))
    layout = detect_layout(head, read.header, read.skip_lines is not None, trained_names)
    block = RowBlock(text.slice(layout.first_line - 1), range(layout.first_line, len(text) + 1))
    row_filter = RowFilter(layout)
    raw = row_filter.to_table(row_filter.filter(block))
    return replace(raw, place="row", point_is_decimal=point_is_decimal, notes=(*notes, *raw.notes))


def _require_sheets_fit(data: bytes) -> None:
    """A few kilobytes can unpack to gigabytes, or hold two cells with billions of empty ones between them."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        require_unpacked(sum(member.file_size for member in archive.infolist()), len(data))
        for member in archive.infolist():
            if "worksheets/" not in member.filename or not member.filename.endswith(".xml"):
                continue
            rows, columns = _sheet_shape(archive.read(member))
            if columns > _MAX_EXCEL_COLUMNS:
                raise InputError(f"It is damaged: a cell lies past Excel's {_MAX_EXCEL_COLUMNS:,} columns.")
            hint = "Clear any stray cell far below or beside the table."
            require_memory(_BYTES_PER_CELL * rows * columns, f"A sheet of {rows:,} × {columns:,} cells", hint)


def _sheet_shape(xml: bytes) -> tuple[int, int]:
    """The last row and the last column that have a filled cell."""
    column_letters = set()
    rows = 0
    for match in _FILLED_CELL.finditer(xml):
        letters, digits = match.groups()
        column_letters.add(letters[:8].upper())
        rows = max(rows, int(digits[:12] or 0))
    return rows, max(map(_column_number, column_letters), default=0)


def _column_number(letters: bytes) -> int:
    """A is 1, Z is 26 and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _choose_sheet(book: fastexcel.ExcelReader, requested: str | int | None) -> tuple[str, list[Note]]:
    """The name of the requested sheet, or else of the first visible one that holds a table."""
    if requested is not None:
        return find_name("sheet", requested, book.sheet_names), []
    ranks = {}
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, dtypes="string")
        if sheet.height:
            is_hidden = sheet.visible != "visible"
            is_too_small = min(sheet.height, sheet.width) < 2
            ranks[sheet.name] = (is_hidden, is_too_small)
    if not ranks:
        raise InputError("It is empty.")
    best = min(ranks, key=ranks.__getitem__)
    others = tuple(name for name in ranks if name != best)
    return best, [SheetChosen(best, others)] if others else []


def _read_sheet_as_text(book: fastexcel.ExcelReader, name: str) -> tuple[pl.DataFrame, bool]:
    """Every cell as text, from the sheet's first row, and the value for `RawTable.point_is_decimal`."""

    def load_as(dtype: fastexcel.DType) -> pl.DataFrame:
        return pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))

    text = load_as("string")
    require_columns(text.width)
    columns = []
    for written, exact in zip(text, load_as("float"), strict=True):
        # fastexcel rounds a number that it converts to text, so those are formatted again from the float.
        is_rounded = (written.cast(pl.Float64, strict=False) != exact).fill_null(False)
        columns.append(exact.cast(pl.String).zip_with(is_rounded, written) if is_rounded.any() else written)

    # 1.234 is ambiguous if it was typed as text, but not if the sheet holds it as a number.
    ambiguous = [column.str.contains(rf"^\s*{COULD_BE_THOUSANDS.pattern}\s*$").fill_null(False) for column in columns]
    if not any(mask.any() for mask in ambiguous):
        return pl.DataFrame(columns), True
    # Of these cells, only the true numbers convert to booleans.
    numeric = [mask & booleans.is_not_null() for mask, booleans in zip(ambiguous, load_as("boolean"), strict=True)]
    if all(map(pl.Series.equals, ambiguous, numeric)):
        return pl.DataFrame(columns), True
    # Some are text. The true numbers get a fourth decimal place, which no group of thousands has.
    padded = [(column + "0").zip_with(mask, column) for column, mask in zip(columns, numeric, strict=True)]
    return pl.DataFrame(padded), False
