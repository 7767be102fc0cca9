from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

import foldwise as fw
from foldwise.data.table.conversion import convert_table
from foldwise.data.table.frames import as_frame
from foldwise.data.table.loading import infer_training_schema, load_table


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
        reformatted = record | {"island": f" {record['island'].upper()}", "year": str(record["year"])}
        for form in (record, [record], reformatted, table[row], frame[row : row + 1]):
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


def random_number(rng):
    value = rng.normal() * 10.0 ** rng.integers(-5, 18)
    formats = ("{:.0f}", "{:.1f}", "{:.3f}", "{:e}", "{:,.2f}", " {:g}\t", "+{:.0f}", "{:05.0f}", "{:.0f}.", "{:.1f}%")
    text = str(rng.choice(formats)).format(value)
    return [value, round(value), np.float32(value), text, text, text.replace(".", ",")][rng.integers(6)]


def random_timestamp(rng):
    naive = datetime(1900, 1, 1) + timedelta(days=rng.uniform(0, 70_000))
    aware = naive.replace(tzinfo=timezone(timedelta(minutes=15 * int(rng.integers(-48, 49)))))
    formats = ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y", "%A %d %B %Y", "%Y%m%d", "%Y-%m-%d %H:%M")
    text = naive.strftime(str(rng.choice(formats)))
    return [naive, naive.date(), aware, naive.isoformat(), aware.isoformat(), text, text][rng.integers(7)]


def random_label(rng):
    label = str(rng.choice(["Bonn", "Köln", "7", "a", "Mars", "true", "no", "n/a", "-"]))
    variants = [label, label.upper(), f" {label} ", f"{label}.", f"{label}.0", int(rng.integers(9)), rng.normal()]
    return variants[rng.integers(len(variants))]


GENERATORS = {"size": random_number, "price": random_number, "day": random_timestamp, "moment": random_timestamp}


@pytest.fixture(params=[(), (-999,)], ids=["default markers", "user markers"])
def trained(request):
    """The training table and its schema."""
    read = fw.ReadOptions(missing=request.param, types=dict.fromkeys(["size", "price"], "number"))
    table = load_table(TRAINING, read)
    schema = infer_training_schema(table.frame, table)
    assert len(schema.inputs) == TRAINING.width
    return table, schema


@pytest.mark.parametrize("name", CELLS)
def test_a_record_is_read_or_refused_as_it_is_in_a_table(name, trained):
    table, schema = trained

    def features(records):
        try:
            found = schema.features(records)
        except fw.InputError:
            return "refused"
        return found.numbers[0].tolist(), found.codes[0].tolist()

    for cell in CELLS[name]:
        record = table.frame.row(0, named=True) | {name: cell}
        np.testing.assert_equal(features(record), features([record] * 2), err_msg=repr(cell))


@pytest.mark.parametrize("name", CELLS)
def test_the_fast_path_agrees_with_the_table_parser_or_defers_to_it(name, trained):
    table, schema = trained
    rng = np.random.default_rng(0)
    generate = GENERATORS.get(name, random_label)
    cells = [*CELLS[name], *(generate(rng) for _ in range(150))]

    n_deferred = 0
    for cell in cells:
        record = table.frame.row(0, named=True) | {name: cell}
        fast = schema.record_reader.read(record)
        if fast is None:
            n_deferred += 1
        else:
            np.testing.assert_equal(fast, convert_table(schema, as_frame(record), True, "it"), err_msg=repr(cell))
    assert n_deferred < len(cells) / 2
