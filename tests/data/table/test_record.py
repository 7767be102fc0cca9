from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

import foldwise as fw
from foldwise.data.table.loading import load_table, useful_schema


@pytest.fixture(scope="module")
def served(penguins_path):
    table = fw.read_table(penguins_path)
    model = fw.select(table, target="species", models="network").model
    return model, table, model.predict_proba(table)


def test_a_record_in_any_form_gets_the_answer_that_its_row_gets_in_a_table(served, penguins_path):
    model, table, expected = served
    frame = pd.read_csv(penguins_path)
    for row in (0, 3, 8, 200):
        record = table.row(row, named=True)
        spelt = record | {"island": f" {record['island'].upper()}", "year": str(record["year"])}
        for form in (record, [record], spelt, table[row], frame[row : row + 1]):
            np.testing.assert_array_equal(model.predict_proba(form), expected[row : row + 1])
    np.testing.assert_array_equal(model.predict_proba(table.to_dicts()), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"year": float("inf")}, "infinite"), ({"year": "soon"}, '"soon"'), ({"year": [1, 2]}, "lists or objects")],
)
def test_a_bad_record_gets_the_tables_message(served, change, message):
    model, table, _ = served
    with pytest.raises(fw.InputError, match=message):
        model.predict(table.row(0, named=True) | change)
    with pytest.raises(fw.InputError, match='lack "island"'):
        model.predict(table.drop("island").row(0, named=True))


def test_a_row_may_carry_a_date_that_python_cannot_hold(served):
    model, table, expected = served
    row = table[0].with_columns(due=pl.lit(2_940_000).cast(pl.Date))
    np.testing.assert_array_equal(model.predict_proba(row), expected[:1])


def test_many_threads_can_share_a_model(served):
    model, table, expected = served
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(model.predict_proba, table.to_dicts() * 3))
    np.testing.assert_array_equal(np.vstack(answers), np.tile(expected, (3, 1)))


DAYS = [date(2021, 1, 1) + timedelta(11 * row) for row in range(40)]
TRAINING = pl.DataFrame(
    {
        "size": [f"{row}.25" for row in range(40)],
        "price": [f"{row},5" for row in range(40)],
        "day": [f"{day:%d/%m/%Y}" for day in DAYS],
        "moment": [datetime(2020, 1, 1) + timedelta(seconds=99_991 * row) for row in range(40)],
        "town": ["Bonn", "Köln", "7", "a", "A"] * 8,
        "paid": [True, False] * 20,
    }
)
NUMBERS = [
    None,
    np.nan,
    3,
    2.5,
    np.float32(0.1),
    -999,
    "12",
    " 1.234 ",
    "1,234",
    "1e3",
    "1e999",
    "NA",
    "-999.0",
    "x",
    True,
]
MOMENTS = [
    *(None, np.nan, "", "soon", 20240131, date(1815, 6, 18), datetime(2024, 2, 29, 7, 1, 3, 17), pd.NaT),
    *(pd.Timestamp("2024-02-29 07:01:03.000017"), datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=7)))),
    *("2024-01-31", "2024-02-30", "2567-01-31", "01/02/2024", "31/01/2024", "01/31/2024", "March 4, 2022"),
    *("2024-01-31T10:11:12.345Z", "2024-01-31 23:59-03:30", "2024-01-31T24:00", "2024-01-31T10:61", "1/2/24 3:04 pm"),
]
LABELS = [None, np.nan, "Bonn", " BONN", "Mars", "", "NA", "-999", "a", "7.0", 7, 7.0, 7.5, True, np.False_, "yes", "F"]
CELLS = dict(zip(TRAINING.columns, [NUMBERS, NUMBERS, MOMENTS, MOMENTS, LABELS, LABELS], strict=True))


@pytest.mark.parametrize("marks", [(), (-999,)])
@pytest.mark.parametrize("name", CELLS)
def test_a_record_is_read_as_a_table_reads_it(name, marks):
    table = load_table(TRAINING, fw.ReadOptions(missing=marks, types=dict.fromkeys(["size", "price"], "number")))
    schema = useful_schema(table.frame, table)
    assert len(schema.inputs) == TRAINING.width

    def features(records):
        try:
            found = schema.features(records)
        except fw.InputError:
            return "refused"
        return found.numbers[0].tolist(), found.codes[0].tolist()

    for cell in CELLS[name]:
        record = table.frame.row(0, named=True) | {name: cell}
        in_a_table = record | {name: None} if cell is pd.NaT else record
        np.testing.assert_equal(features(record), features([in_a_table] * 2), err_msg=repr(cell))
