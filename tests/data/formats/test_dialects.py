"""One table, written in many ways by other writers, reads back as the same frame."""

import csv
import gzip
import io
import json
import random
from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.data.workbooks import workbook

LABELS = {
    "cp1252": ["café crème", "thé glacé", "bière légère"],
    "cp874": ["กรุงเทพมหานคร", "เชียงใหม่", "ภูเก็ต"],
    "cp949": ["서울특별시", "부산광역시", "제주도"],
}
AWKWARD = ["plain", "a, b", "c; d", 'say "hi"', "two\nlines", "e|f", "None", "-"]


def random_table(rng, labels, awkward=AWKWARD):
    rows = rng.choice([12, 40, 450])

    def column(draw, first):
        """`first` is an unambiguous value, which shows the format wherever the shuffle puts it."""
        missing_fraction = rng.choice([0, 0.1])
        values = [first, *(None if rng.random() < missing_fraction else draw() for _ in range(rows - 1))]
        return rng.sample(values, rows)

    columns = {
        "amount": column(lambda: round(rng.uniform(-9000, 90000), rng.choice([0, 1, 2, 3])), 1234.5),
        "count": [rng.randrange(3000) for _ in range(rows)],
        "day": column(lambda: date(2020, 1, 1) + timedelta(rng.randrange(900)), date(2021, 3, 25)),
        "place": column(lambda: rng.choice(labels), labels[0]),
        "remark": column(lambda: rng.choice(awkward), "plain"),
        "passed": column(lambda: rng.random() < 0.5, True),
    }
    return pl.DataFrame(dict(rng.sample(sorted(columns.items()), len(columns))))


def formatted_rows(frame, rng):
    decimal, group = rng.choice([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\u00a0")])
    date_format = rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d"])
    missing = rng.choice(["", "NA", "N/A", "?", "NULL"])
    boolean_case = rng.choice([str.upper, str.lower, str.title])
    money = rng.choice(["{}", "{}", "${}", "{} USD"])

    def format_cell(value):
        if value is None:
            return missing
        if isinstance(value, bool):
            return boolean_case(str(value))
        if isinstance(value, int | float):
            digits = f"{value:,}".translate({ord(","): group if group.isascii() else " ", ord("."): decimal})
            return money.format(digits) if isinstance(value, float) else digits
        return value.strftime(date_format) if isinstance(value, date) else value

    return [[format_cell(value) for value in row] for row in frame.iter_rows()]


def with_clutter(header, rows, rng):
    """The records with titles, comments, blanks and repeated headers added, and the index of each real row."""
    width = len(header)
    above = rng.choice([[], [["Survey"], []], [["Survey"] + [""] * (width - 1)], [["# by hand"], ["# in May"]]])
    records = [*above, [f"{name} " if rng.random() < 0.2 else name for name in header]]
    row_indices = []
    interruption = rng.choice([None, None, [], [""] * width, header])
    for index, row in enumerate(rows):
        if interruption is not None and index == len(rows) // 2:
            records.append(interruption)
        row_indices.append(len(records))
        records.append(row)
    records += rng.choice([[], [], [[], []], [[""] * width]])
    if rng.random() < 0.2:
        records = [[*record, ""] if record else record for record in records]
    return records, row_indices


@pytest.mark.parametrize("seed", range(150))
def test_delimited_text(seed, load):
    rng = random.Random(seed)
    script = rng.choice(sorted(LABELS))
    frame = random_table(rng, LABELS[script], rng.choice([AWKWARD, ["plain", "other"]]))
    records, row_indices = with_clutter(frame.columns, formatted_rows(frame, rng), rng)
    dialect = {"delimiter": rng.choice(",;\t|"), "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])}
    ending = rng.choice(["\n", "\r\n", "\r"])
    record_texts = []
    for record in records:
        buffer = io.StringIO()
        csv.writer(buffer, **dialect).writerow(record)
        record_texts.append(buffer.getvalue().removesuffix("\r\n") + "\n")
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", script])
    content = "".join(record_texts).replace("\n", ending).encode(encoding)

    table = load(gzip.compress(content) if rng.random() < 0.2 else content)

    assert_frame_equal(table.frame, frame, check_exact=True)
    assert table.lines.to_list() == [1 + "".join(record_texts[:index]).count("\n") for index in row_indices]
    assert any(encoding in str(note) for note in table.notes) == (not encoding.startswith("utf-8"))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("form", ["xlsx", "parquet", "jsonl", "json", "aligned", "aligned with spaces in labels"])
def test_other_formats(form, seed, load):
    rng = random.Random(seed)
    labels = ["New York", "Oslo", "La Paz"] if form == "aligned with spaces in labels" else LABELS["cp874"]
    frame = random_table(rng, labels, ["plain", "other"] if form.startswith("aligned") else AWKWARD)
    if form == "xlsx":
        content = workbook(Empty=[], Data=[["Survey"], [], *([None, *row] for row in (frame.columns, *frame.rows()))])
    elif form == "parquet":
        buffer = io.BytesIO()
        frame.write_parquet(buffer)
        content = buffer.getvalue()
    elif form == "jsonl":
        content = "".join(json.dumps(row, default=str) + "\n" for row in frame.to_dicts())
    elif form == "json":
        content = json.dumps(frame.to_dicts(), default=str, indent=2)
    else:
        rows = (frame.columns, *frame.rows())
        content = "".join("".join(f"{'NA' if cell is None else str(cell):>18}" for cell in row) + "\n" for row in rows)
    assert_frame_equal(load(content).frame, frame, check_exact=True)
