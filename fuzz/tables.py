"""Tables in every format, damaged at random."""

import gzip
import io
import zipfile
from datetime import date

import numpy as np
import polars as pl

from foldwise import ReadOptions
from foldwise.data.table.batches import load_rows
from foldwise.data.table.loading import infer_training_schema, load_table
from foldwise.evaluation.prediction_table import csv_chunks
from tests.data.workbooks import workbook

CELLS = [
    *("1", "-2.5", "1,234", "1.234", "1.234,5", "$5", "(3)", "7%", "3 kg", "007", "1e999", "inf", "9" * 30, "−1", "٣"),
    *("2024-02-30", "01/02/24", "13/1/2024 1:05 pm", "9999-12-31T23:59-11:00", "0000-01-01", "Jan 2024", "20240131"),
    *("", " ", "NA", "None", "?", "true", "FALSE", "a", "A", "é", "ไทย", "Total", "#", "# x", "*", "^a$", "column_1"),
]
INSERTIONS = [
    *(cell.encode() for cell in CELLS),
    *(bytes([byte]) for byte in b',;\t|"\r\n\0\xff {}[]:<>'),
    *(b"\n\n", b'""'),
]
OPTIONS = [
    *[{}] * 12,
    *({"header": value} for value in (True, False)),
    *({"types": {1: kind}} for kind in ("number", "category", "date")),
    *({"separator": separator} for separator in ("space", ";")),
    *({"decimal": ","}, {"day_first": True}, {"skip_lines": 2}, {"missing": ["1"]}, {"ignore": [1]}),
    *({"encoding": "utf-8"}, {"keep_case": True}),
]
FRAME = pl.DataFrame(
    {
        "x": [1.5, None, 2500.0, -4.0] * 3,
        "day": [date(2024, 1, day) for day in range(8, 20)],
        "label": ["a b", "é", 'c,"d"', None] * 3,
        "ok": [True, False] * 6,
    }
)


def damaged(content, rng):
    """The bytes with a few spans deleted or replaced, and sometimes truncated."""
    data = bytearray(content)
    for _ in range(rng.choice([0, 1, 1, 2, 4, 12])):
        start = rng.randrange(len(data) + 1)
        length = rng.choice([0, 1, 1, 4, 40])
        source = rng.randrange(len(data) + 1)
        choices = [b"", rng.choice(INSERTIONS), rng.randbytes(length), data[source : source + length]]
        data[start : start + length] = rng.choice(choices)
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.05 else data)


def _random_rows(rng):
    """A header and rows, in which each column draws on a few of `CELLS`."""
    pools = [rng.sample(CELLS, rng.randint(1, 3)) for _ in range(rng.randint(1, 5))]
    rows = [[rng.choice(pool) for pool in pools] for _ in range(rng.choice([1, 2, 5, 30, 250]))]
    return [[rng.choice([f"c{index}", rng.choice(CELLS)]) for index in range(len(pools))], *rows]


def _damaged_workbook(book, rng):
    """A workbook with damage inside one part, zipped again so that its checksums are valid."""
    source = zipfile.ZipFile(io.BytesIO(book))
    content = io.BytesIO()
    damaged_part = rng.choice([*source.namelist(), *source.namelist()[-1:] * 5])
    with zipfile.ZipFile(content, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, damaged(source.read(name), rng) if name == damaged_part else source.read(name))
    return content.getvalue()


class TableCases:
    def __init__(self):
        parquet = io.BytesIO()
        FRAME.write_parquet(parquet, compression="uncompressed")
        texts = [FRAME.write_csv(), FRAME.write_csv(separator=";"), FRAME.write_ndjson(), FRAME.write_json()]
        self.book = workbook(Data=[FRAME.columns, *FRAME.rows()])
        self.samples = [*(text.encode() for text in texts), texts[0].encode("utf-16"), parquet.getvalue(), self.book]
        self.samples.append(gzip.compress(self.samples[0]))
        self.schema = infer_training_schema(FRAME)

    def draw(self, rng):
        match rng.randrange(8):
            case 0:
                return _damaged_workbook(self.book, rng)
            case 1:
                return workbook(Data=_random_rows(rng))
            case 2 | 3 | 4:
                separator = rng.choice([",", ";", "\t", " "])
                return damaged("\n".join(separator.join(row) for row in _random_rows(rng)).encode(), rng)
        return damaged(rng.choice(self.samples), rng)

    def use(self, path, rng):
        read = ReadOptions(**rng.choice(OPTIONS))
        if rng.random() < 0.15:
            self.schema.features(load_rows(path, self.schema, read).frame)
            return
        table = load_table(path, read)
        assert len(table.lines) == len(table.frame)
        schema = infer_training_schema(table.frame, table)
        trained = schema.features(table.frame)
        rows = load_rows(path, schema, read)
        if rows.lines.equals(table.lines):  # With trained names, another row may be taken for the header.
            again = schema.features(rows.frame)
            np.testing.assert_array_equal(again.numbers, trained.numbers)
            np.testing.assert_array_equal(again.codes, trained.codes)
        list(csv_chunks([pl.DataFrame([rows.as_written(name) for name in rows.frame.columns])]))
