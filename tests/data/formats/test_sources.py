"""Files of every format, valid and damaged, and the limits on them."""

import gzip
import io
import logging
import sys

import polars as pl
import pytest

import foldwise as fw
from foldwise import InputError
from foldwise.data.formats.encoding import EncodingDetected
from foldwise.data.formats.workbook import SheetChosen
from foldwise.data.table import limits
from tests.data.workbooks import workbook


def parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def test_a_path_is_not_a_glob(write):
    write("a\n1\n", "x1.csv")
    assert fw.read_table(write("a\n2\n", "x[1].csv")).item() == 2


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"a;b\n1,5;x\n"))))
    assert fw.read_table("-").rows() == [(1.5, "x")]


def test_read_table_takes_options_and_logs_what_it_decided(write, caplog):
    path = write("город,n\nМосква,1\n".encode("cp1251"))
    assert fw.read_table(path, encoding="cp1251", ignore=-1).to_dicts() == [{"город": "Москва"}]
    with caplog.at_level(logging.WARNING, "foldwise"):
        fw.read_table(write("a,b\n1,2\n".encode("utf-16")))
    assert "utf-16" in caplog.text


def test_the_whole_file_decides_its_encoding(load):
    text = "name,n\n" + "plain,1\n" * 40_000 + "Noël,2\n"
    assert load(text).frame["name"][-1] == "Noël"
    assert [type(note) for note in load(text.encode("cp1252")).notes] == [EncodingDetected]


def test_sheets(load):
    book = workbook(Cover=[["Read me"]], May=[[], ["a", "b"], [1, 2]], June=[["c", "d"], [3, "x"], [4, "y"]])
    first = load(book)
    assert (first.frame.rows(), first.lines.to_list()) == ([(1, 2)], [3])
    assert first.notes[0] == SheetChosen("May", other_sheets=("Cover", "June"))
    assert load(book, sheet="june").frame.columns == load(book, sheet=3).frame.columns == ["c", "d"]
    with pytest.raises(InputError, match='Did you mean "June"'):
        load(book, sheet="Juen")


def test_a_workbook_keeps_every_digit_and_its_numeric_cells(load):
    rows = [(1.23456789012345e-12, 1.234, "1,5", "007"), (0.1 + 0.2, 2.345, "2,5", "010")]
    expected = [(1.23456789012345e-12, 1.234, 1.5, "007"), (0.1 + 0.2, 2.345, 2.5, "010")]
    assert load(workbook(Data=[list("abcd"), *rows])).frame.rows() == expected


def test_numbers_typed_into_a_workbook_as_text_follow_the_other_text(load):
    book = workbook(Data=[list("abc"), [1.234, "1.433", "1.888,6"], [2.345, "12", "7,5"]])
    with pytest.raises(InputError, match=r'"b", "1\.433" in row 2 could be'):
        load(book)
    assert load(book, ignore="a").frame["b"].to_list() == [1433, 12]


def test_json_with_nested_missing_and_mixed_fields(load):
    table = load('{"a": 1, "b": {"c": "x"}}\n\n{"a": "2.5", "d": true}\n')
    assert table.frame.to_dicts() == [{"a": 1, "b.c": "x", "d": None}, {"a": 2.5, "b.c": None, "d": True}]
    assert table.lines.to_list() == [1, 3]


def test_json_with_comments_and_pythons_nan(load):
    assert load('// exported\n{"a": 1.5}\n{"a": NaN}\n').frame["a"].to_list() == [1.5, None]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (gzip.compress(b"a,b\n1,2\n" * 50)[:-9], {}, "damaged gzip"),
        (workbook(Data=[["a"], [1]])[:200], {}, "not a workbook"),
        (parquet(pl.DataFrame({"a": [1]}))[:-6], {}, "damaged Parquet"),
        (b'{"a": 1}\n{"a": \n', {}, "Line 2 is not valid JSON"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), {}, "not text"),
        (b"a\ncaf\xe9s\n", {"encoding": "utf-8"}, "not UTF-8"),
        (b"a\n1\n", {"encoding": "klingon"}, 'No encoding "klingon"'),
        (workbook(Data='<row r="1"><c r="A1"><v>1</v></c><c r="true1"><v>1</v></c></row>'), {}, "past Excel's"),
        (b"a\n1\n", {"sheet": 2}, "no sheets"),
        (b"a\n1\n", {"ignore": "b"}, 'No column "b"'),
    ],
    ids=range(10),
)
def test_an_error_names_the_file_and_the_cause(content, options, message, load):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        load(content, **options)


def test_no_file(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        fw.read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    "options", [{"decimal": ";"}, {"separator": "ab"}, {"types": {"a": "text"}}, {"skip_lines": -1}]
)
def test_options_are_checked(options):
    with pytest.raises(InputError):
        fw.ReadOptions(**options)


def test_too_many_columns(load):
    with pytest.raises(InputError, match="may have 100,000 columns"):
        load("1," * limits.MAX_COLUMNS + "1\n")


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("rows_before", [0, 400])
def test_too_long_a_cell(quote, rows_before, load):
    start = "a,b\n" + "1,x\n" * rows_before + f"2,{quote}" + "y" * limits.MAX_CELL_CHARACTERS
    assert len(load(f"{start}{quote}\n").frame["b"][-1]) == limits.MAX_CELL_CHARACTERS
    with pytest.raises(InputError, match=f"line {rows_before + 2} has more"):
        load(f"{start}y{quote}\n")


@pytest.mark.parametrize("pack", [lambda text: gzip.compress(text.encode()), lambda text: workbook(Data=text)])
def test_a_file_that_decompresses_beyond_the_limit(pack, load, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 2**20)
    with pytest.raises(InputError, match="may unpack to"):
        load(pack(" " * 2**22))


def test_a_sheet_with_a_far_cell(load):
    cells = '<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
    with pytest.raises(InputError, match="1,048,576 × 16,384 cells needs about"):
        load(workbook(Data=cells))


@pytest.mark.parametrize(
    "content", [lambda: "a,b\n" + "1,2\n" * 2 * 10**6, lambda: parquet(pl.select(a=pl.repeat(1, 3 * 10**6)))]
)
def test_a_table_that_cannot_fit_in_memory(content, load, monkeypatch):
    monkeypatch.setattr(limits, "memory_limit", lambda: 2**25)
    with pytest.raises(InputError, match=r"of memory, but there is 32\.0 MB"):
        load(content())


def test_too_many_classes():
    labels = pl.int_range(limits.MAX_CLASSES + 1, eager=True)
    with pytest.raises(InputError, match="may have 100,000 classes"):
        fw.SoftmaxClassifier().fit(labels.to_frame(), labels)
