from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

import foldwise as fw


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
