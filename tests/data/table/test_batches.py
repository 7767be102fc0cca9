"""A table that is read in batches has the cells, lines, notes and errors that it has when read whole."""

import gzip

import polars as pl
import pytest

from foldwise import ReadOptions
from foldwise.data.formats.encoding import Utf8Transcoder
from foldwise.data.table.loading import open_table
from foldwise.errors import InputError

HEADER = "name,count,size"
ROWS = [f"r{row % 7},{row},{row % 13}.5" for row in range(1200)]


def text(rows, end="\n", header=HEADER):
    return "".join(line + end for line in [header, *rows]).encode()


def every(step, extra):
    """`ROWS`, with the `extra` lines before one row in every `step`."""
    return [line for index, row in enumerate(ROWS) for line in ([*extra, row] if index % step == step - 1 else [row])]


FILES = {
    "plain": text(ROWS),
    "no last line end": text(ROWS)[:-1],
    "windows": text(ROWS, "\r\n"),
    "old mac": text(ROWS, "\r"),
    "double spaced": text(ROWS, "\r\r\n"),
    "no header": text(ROWS[1:], header=ROWS[0]),
    "title": b"A table\n\n" + text(ROWS),
    "blank lines": text([*every(9, ["", ""]), "", ""]),
    "empty rows": text([*every(17, [",,"]), *[",,"] * 700]),
    "empty rows at the end only": text([*ROWS, *[",,"] * 3000]),
    "comments": text(every(31, ["# it's 5\" long"])),
    "header again": text(every(250, ["Another region", HEADER])),
    "footnote": text([*ROWS, "", "Source: a survey"]),
    "total": text([*ROWS, f"Total,{sum(range(1200))},1"]),
    "no total": text([*ROWS, "Total,17,1"]),
    "quoted lines": text(every(3, ['"a\nb,\n\n""c""",1,2.5'])),
    "stray quotes": text(every(4, ['5" disk,1,2.5', '"a\nb",1,2.5'])),
    "one column with blanks": text([str(row) if row % 3 or row < 30 else "" for row in range(3002)], header="x"),
    "spaces": text([row.replace(",", "  ") for row in ROWS], header="name count size"),
    "trailing commas": text([f"{row}," for row in ROWS], header=f"{HEADER},"),
    "utf-8": text(["ก" * 9 + row for row in ROWS]),
    "utf-16": text(ROWS).decode().encode("utf-16"),
    "late utf-8": text([*ROWS, "crème brûlée,1,2.5"]),
    "gzip": gzip.compress(text(ROWS)),
    "short line": text([*ROWS[:900], "r1,2", *ROWS[900:]]),
    "single-cell line": text([*ROWS[:900], "oops", *ROWS[900:]]),
    "open quotation": text([*ROWS[:900], '"r1,2,3', *ROWS[900:]]),
    "cut gzip": gzip.compress(text(ROWS))[:-20],
}


@pytest.fixture(autouse=True)
def cells_stay_text(monkeypatch):
    """A batch's cells are text, so keep the whole table's as text too. test_chunks.py compares parsed values."""
    monkeypatch.setattr("foldwise.data.formats.concatenation.plain_number_dtype", lambda cells: pl.String())


def outcome(path, batch_bytes):
    """The names, rows, lines and notes, or else the error message; and the number of batches."""
    try:
        with open_table(path, ReadOptions(), batch_bytes=batch_bytes) as batches:
            parts = list(batches())
    except InputError as error:
        return str(error), 2
    frame = pl.concat([raw.frame for raw in parts])
    rows = [[None if cell == "" else cell for cell in row] for row in frame.rows()]
    assert [raw.is_last for raw in parts] == [False] * (len(parts) - 1) + [True]
    return (frame.columns, rows, [line for raw in parts for line in raw.lines], parts[-1].notes), len(parts)


@pytest.mark.parametrize("size", [701, 2048])
@pytest.mark.parametrize("name", FILES)
def test_batch_size_does_not_change_the_table(name, size, write, in_batches):
    in_batches()
    path = write(FILES[name])
    batched, count = outcome(path, size)
    assert batched == outcome(path, None)[0]
    assert count > 1


@pytest.mark.parametrize(("label", "encoding"), [("Müller Straße", "cp1252"), ("서울특별시 강남구", "cp949")])
def test_a_legacy_encoding_may_show_only_after_the_first_batch(label, encoding, write, in_batches):
    in_batches()
    path = write(text(ROWS) + f"{label},1,2.5\n".encode(encoding))
    _, rows, _, notes = outcome(path, 701)[0]
    assert rows[-1][0] == label
    assert notes[0].encoding == encoding


def test_an_encoding_that_changes_is_refused(write, in_batches):
    in_batches()
    path = write(text(["é,1,2.5", *ROWS]) + "crème brûlée,1,2.5\n".encode("cp1252"))
    assert "Name its encoding with --encoding" in outcome(path, 701)[0]


def test_everyday_files(public_data, in_batches):
    in_batches()
    for path in (public_data / "everyday").iterdir():
        assert outcome(path, 8191)[0] == outcome(path, None)[0], path.name


@pytest.mark.parametrize(("words", "encoding"), [("é", "utf-8"), ("กขค", "utf-8"), ("서울 강남구", "cp949")])
def test_a_block_may_end_within_a_character(words, encoding):
    data = f"{words},1\n".encode(encoding) * 50
    for end in range(200, 215):
        blocks = [data[:end], data[end:]]
        assert b"".join(Utf8Transcoder(None).transcode(iter(blocks))) == data.decode(encoding).encode()


def test_an_unnamed_column_whose_first_value_comes_late_is_refused(write, in_batches):
    in_batches()
    path = write(text([*(f",{row}" for row in ROWS), "x,r1,2,3.5"], header=f",{HEADER}"))
    assert "Column 1 has no name, and no value before line 1202" in outcome(path, 701)[0]


def test_a_folder_of_parquet_is_one_table(tmp_path):
    frame = pl.DataFrame({"x": range(300), "y": [0.5] * 300, "region": ["a b"] * 100 + ["c"] * 200})
    frame.write_parquet(tmp_path / "table", partition_by="region")
    (tmp_path / "table" / "_SUCCESS").touch()
    for size in (None, 200):
        names, rows, lines, _ = outcome(tmp_path / "table", size)[0]
        assert (names, rows, lines) == (frame.columns, [list(row) for row in frame.rows()], list(range(1, 301)))


def test_parquet_files_may_differ_in_order_and_type_but_not_in_columns(tmp_path):
    pl.DataFrame({"x": [1], "y": [2]}).write_parquet(tmp_path / "a.parquet")
    (tmp_path / "k=v").mkdir()
    pl.DataFrame({"y": [4.5], "x": [3]}).write_parquet(tmp_path / "b[1].parquet")
    assert outcome(tmp_path, None)[0][1] == [[1, 2], [3, 4.5]]
    pl.DataFrame({"x": [1], "y": [2]}).write_parquet(tmp_path / "k=v" / "c.parquet")
    assert 'c.parquet" and the files before it differ in "k"' in outcome(tmp_path, None)[0]
    (tmp_path / "k=v" / "c.parquet").write_bytes(b"")
    assert 'c.parquet" is damaged Parquet' in outcome(tmp_path, None)[0]
