"""New rows are parsed with the types and formats that were inferred in training."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import foldwise as fw
from foldwise import InputError, ReadOptions
from foldwise.data.table.batches import load_rows
from foldwise.data.table.features import FIRST_LEVEL, MISSING, UNSEEN
from foldwise.data.table.loading import infer_training_schema
from foldwise.data.table.schema import infer_schema

HEADER = "id;Pay;day;zone;size;y\n"
LINES = [
    "A1;1.234,5 €;25/01/2024;NA;01;Yes\n",
    "A2;2.000 €;01/02/2024;EU;02;no\n",
    "A3;?;03/04/2024;eu ;3+;yes\n",
    "A4;7,25 €;;EU;3+;Yes\n",
    "A5;8 €;05/06/2024;NA;01;no\n",
    "A6;9 €;05/07/2024;EU;02;no\n",
]
CLEAN = "x,day,y\n1.5,2024-01-31,a\n2.25,2024-02-01,b\n"


def train(table):
    return infer_training_schema(table.frame.drop(table.frame.columns[-1]), table, table.frame.columns[-1:])


@pytest.fixture
def table(load):
    return load(HEADER + "".join(LINES), types={"size": "category"}, keep_case=False)


@pytest.fixture
def load_new(write):
    return lambda schema, text, **options: load_rows(write(text, "new.csv"), schema, ReadOptions(**options))


@pytest.mark.parametrize("row", range(len(LINES)))
def test_one_row_alone_parses_as_it_did_in_training(row, table, load_new):
    schema = train(table)
    cells = LINES[row].strip().split(";")
    whole = schema.features(table.frame)
    for rows in (
        load_new(schema, HEADER + LINES[row]).frame,
        load_new(schema, LINES[row]).frame,
        load_new(schema, ";".join(cells[:-1])).frame,
        pd.DataFrame([cells], columns=HEADER.strip().split(";")),
        np.array([cells[:-1]], object),
    ):
        alone = schema.features(rows)
        np.testing.assert_array_equal(alone.numbers, whole.numbers[[row]])
        np.testing.assert_array_equal(alone.codes, whole.codes[[row]])


def test_columns_are_matched_by_name(table, load_new):
    schema = train(table)
    rows = load_new(schema, "size,notes,ZONE,day,pay \n2,1.2.3 or so,Mars,2024-02-01,5\n")
    assert rows.frame.select("Pay", "day", "size").row(0) == (5, date(2024, 2, 1), "02")
    assert schema.features(rows.frame).codes.tolist() == [[UNSEEN, FIRST_LEVEL + 1]]
    assert '"Mars" in line 2 was not seen' in str(rows.notes[0])
    with pytest.raises(InputError, match='lack "day", which'):
        load_new(schema, "size,zone,Pay\n2,EU,5\n")
    with pytest.raises(InputError, match="needs 5 or 6 columns, but these rows have 2"):
        load_new(schema, "1,2\n")


def test_a_model_trained_without_a_header_takes_one_row_of_labels(load, load_new):
    table = load("p,e,x\nq,f,y\np,f,x\nq,e,y\np,e,y\nq,f,x\n")
    schema = infer_training_schema(table.frame.drop("column_2"), table, ["column_2"])
    assert load_new(schema, "q,x\n").frame.to_dicts() == [{"column_1": "q", "column_3": "x"}]


def test_a_target_is_read_by_its_trained_labels(table, write):
    path = write("Pay,day,zone,size,answer\n1,,,,YES\n2,,,, No\n3,,,,?\n", "new.csv")
    assert load_rows(path, train(table), roles={"target": ["answer"]}).frame["answer"].to_list() == ["Yes", "no", None]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,234;2024-03-01", r"could be 1234 or 1\.234"),
        ("2,5;2024-03-01\n1.234;2024-03-01", r"line 3 could be 1\.234 or 1234"),
        ("1;01/03/2024", "--month-first or --day-first"),
        ("ten;2024-03-01", '"ten" in line 2'),
        ("10%;2024-03-01", '"10%" in line 2'),
        ("1;45306", 'held dates in training, but here it holds "45306"'),
    ],
)
def test_an_ambiguous_or_invalid_cell_is_cited(rows, message, load, load_new):
    with pytest.raises(InputError, match=message):
        load_new(train(load(CLEAN)), f"x;day\n{rows}\n")


def test_another_format_is_accepted_if_unambiguous_or_requested(load, load_new):
    schema = train(load(CLEAN))
    assert load_new(schema, "x;day\n2,5;25/03/2024\n").frame.row(0) == (2.5, date(2024, 3, 25))
    assert load_new(schema, "x;day\n1,234;1/3/24\n", decimal=",", day_first=True).frame.row(0) == (
        1.234,
        date(2024, 3, 1),
    )
    assert load_new(schema, "x;day\nten;2024-03-01\n", types={"x": "number"}).frame["x"].to_list() == [None]


def test_dates_in_the_other_order_are_not_silently_swapped(table, load_new):
    with pytest.raises(InputError, match="line 3 could be"):
        load_new(train(table), "Pay,day,zone,size\n1,01/25/2024,EU,01\n1,01/02/2024,EU,01\n")


def test_decimal_points_do_not_silently_override_trained_decimal_commas(table, load_new):
    with pytest.raises(InputError, match="line 3 could be"):
        load_new(train(table), "Pay,day,zone,size\n12.5,,EU,01\n1.234,,EU,01\n")


def test_options_given_in_training_apply_to_new_rows(load):
    text = "x,z,y\n1.5,1,a\n-999,2,b\n2.5,low,a\n"
    schema = train(load(text, missing=[-999], types={"z": "number"}))
    for rows in (pl.DataFrame({"x": [-999.0], "z": ["high"]}), np.array([[-999, np.nan]])):
        assert np.isnan(schema.features(rows).numbers).all()


def test_labels_match_whatever_type_they_come_in():
    schema = infer_schema(pd.DataFrame({"zone": pd.Categorical([1, 2, 1]), "ok": [True, False, True]}))
    codes = schema.features(pd.DataFrame({"zone": [2.0, np.nan, 2.5], "ok": ["TRUE", "0", "yes"]})).codes
    assert codes.T.tolist() == [[FIRST_LEVEL + 1, MISSING, UNSEEN], [FIRST_LEVEL + 1, FIRST_LEVEL, FIRST_LEVEL + 1]]


def test_case_sensitive_labels_stay_case_sensitive():
    schema = infer_schema(pl.DataFrame({"x": ["a", "A", "b"] * 3}))
    assert schema.features(pl.DataFrame({"x": ["A ", "B"]})).codes.ravel().tolist() == [FIRST_LEVEL, UNSEEN]


def test_an_estimator_does_not_turn_numbers_into_labels_for_one_invalid_cell():
    with pytest.raises(InputError, match=r'"n\.d\." in row 31'):
        infer_schema(pd.DataFrame({"x": [*np.linspace(0, 1, 30), "n.d."]}))


@pytest.mark.parametrize(
    ("trained", "scored"),
    [(["Yes", "No", "No"], ["YES", " no", "no"]), (["TRUE", "FALSE", "FALSE"], ["1", "false", "False"])],
)
def test_scoring_a_file_with_variants_of_the_target_labels(trained, scored, write):
    def labelled(labels, name):
        return write("x,y\n" + "".join(f"{row}.5,{label}\n" for row, label in enumerate(labels * 10)), name)

    model = fw.select(labelled(trained, "a.csv"), target="y", models=["baseline"]).model
    assert fw.evaluate(model, labelled(scored, "b.csv"))["accuracy"].value == pytest.approx(2 / 3)


def test_a_plain_estimator_scores_a_file_by_its_own_labels(write):
    model = fw.SoftmaxClassifier().fit(pl.DataFrame({"x": [0, 1, 8, 9]}), pl.Series("y", ["1", "1", "2", "2"]))
    assert fw.evaluate(model, write("x,y\n0,1\n9,2\n8,1\n1,1\n"))["accuracy"].value == 0.75


def test_rows_without_a_target_are_named_and_test_rows_join_a_refit(write):
    lines = [f"{row + 1},{row % 7}.5,{row % 5}.25\n" for row in range(60)]
    training = write("id,x,y\n0,1.5,\n" + "".join(lines[:40]), "a.csv")
    test = write("id,x,y\n" + "".join(lines[40:]))
    result = fw.select(training, target="y", test_data=test, refit=True, models=["baseline"])
    assert "Left out 1 row that has no target (line 2)." in result.notes
    assert [column.name for column in result.model.model_.schema.inputs] == ["x"]
