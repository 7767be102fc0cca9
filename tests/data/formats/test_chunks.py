"""A table read in many chunks equals the same table read in one."""

import io
import sys

import polars as pl
import pytest

from foldwise import ReadOptions
from foldwise.data.table.loading import load_table
from foldwise.errors import InputError
from tests.data.table.test_batches import FILES, HEADER, ROWS, every, text


def late(row):
    """A table with this row beyond its first chunk."""
    return text([*ROWS[:900], row, *ROWS[900:]])


LATE_CHANGES = {
    "late missing": late("NA,NA,?"),
    "missing throughout": text(every(40, ["r1,NA, n/a"])),
    "a row of markers": late("NA,NA,NA"),
    "late fraction": late("r1,2.25,1.5"),
    "late thousands": late('r1,"1,200",1.5'),
    "late word": late("r1,many,1.5"),
    "late infinity": late("r1,2,inf"),
    "late nan": late("r1,2,NaN"),
    "late padding": late(" R1 , 2 , 1.5"),
    "late huge": late(f"r1,{10**30},1.5"),
    "late labels": text([*(f"r1,{row % 3},0.5" for row in range(900)), *["r1,3+,0.5"] * 90]),
    "codes beside missing numbers": text(
        [f"{['EU', 'AS', 'NA'][row % 3]},{row if row % 500 else 'NA'},1" for row in range(999)]
    ),
    "late unnamed column": text([*(f"{row}," for row in ROWS), "r1,2,3.5,x"], header=f"{HEADER},"),
    "unlabelled total": text([*ROWS, f",{sum(range(1200))},{sum(row % 13 + 0.5 for row in range(1200))}"]),
    "booleans": text([f"{row % 2 == 0},{row},2024-01-{row % 28 + 1:02}" for row in range(999)]),
    "decimal commas": text([row.replace(",", ";").replace(".", ",") for row in ROWS], header="name;count;size"),
    "commas, then a point": text([*(f"r1;{row};{row},25" for row in range(999)), "r1;1;1.234"], header="a;b;c"),
    "commas beside an ambiguous column": text([f"r1;{row + 1},500;{row},25" for row in range(950)], header="a;b;c"),
}
OPTIONS = [{}, {"missing": ["7", "r2"]}, {"types": {2: "category"}}, {"types": {-1: "number"}, "ignore": [1]}]
OPTIONS += [{"decimal": ","}, {"ignore": [-1]}]


@pytest.fixture
def in_chunks(monkeypatch, in_batches):
    def shrink():
        in_batches()
        monkeypatch.setattr("foldwise.data.formats.source._BLOCK_BYTES", 3001)

    return shrink


def outcome(path, low_memory=False, **options):
    try:
        table = load_table(path, ReadOptions(**options), low_memory)
    except InputError as error:
        return str(error)
    frame = table.frame.cast({pl.Categorical: pl.String})
    return frame.schema, frame.rows(), table.lines.to_list(), table.notes, table.columns


@pytest.mark.parametrize("name", FILES | LATE_CHANGES)
def test_chunk_size_does_not_change_the_table(name, write, in_chunks):
    path = write((FILES | LATE_CHANGES)[name])
    tried = OPTIONS if name in LATE_CHANGES else OPTIONS[:1]
    expected = [outcome(path, **options) for options in tried]
    in_chunks()
    assert [outcome(path, **options) for options in tried] == expected
    assert outcome(path, low_memory=True) == expected[0]


def test_everyday_files(public_data, in_chunks):
    paths = [path for path in sorted((public_data / "everyday").iterdir()) if path.stat().st_size < 100_000]
    expected = list(map(outcome, paths))
    in_chunks()
    for path, whole in zip(paths, expected, strict=True):
        assert outcome(path, low_memory=True) == whole, path.name


def test_a_pipe_is_read_again_for_a_column_that_turns_out_to_be_text(monkeypatch, in_chunks):
    in_chunks()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(LATE_CHANGES["late labels"])))
    assert load_table("-").frame["count"].gather([0, 1, -1]).to_list() == ["0", "1", "3+"]


@pytest.mark.parametrize(
    ("name", "row", "note"),
    [
        ("late missing", (None, None, None), ""),
        ("late thousands", ("r1", 1200, 1.5), 'Commas were read as thousands separators in "count".'),
        ("decimal commas", ("r4", 900, 3.5), 'Commas were read as decimal marks in "size".'),
        ("commas beside an ambiguous column", ("r1", 901.5, 900.25), 'Commas were read as decimal marks in "b", "c".'),
    ],
)
def test_values_and_notes_from_a_late_chunk(name, row, note, write, in_chunks):
    in_chunks()
    path = write(LATE_CHANGES[name])
    table = load_table(path)
    assert (table.frame.row(900), " ".join(map(str, table.notes))) == (row, note)
