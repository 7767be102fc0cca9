"""A repeating identifier becomes `groups`."""

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import GroupKFold, KFold
from sklearn.neighbors import KNeighborsClassifier

import foldwise as fw
from foldwise.api.inspect import inspect_table

QUICK = {"target": "y", "models": "linear", "n_jobs": 1}


def visits(name="patient_id", n=90, most=6, text=False, seed=0):
    """Each patient's visits are alike and have one label, which is noise."""
    rng = np.random.default_rng(seed)
    patient = rng.permutation(np.repeat(np.arange(n), rng.integers(2, most + 1, n)))
    x = rng.normal(size=(n, 4))[patient] + 0.01 * rng.normal(size=(len(patient), 4))
    ids = pl.Series(name, [f"P{each:03}" for each in patient] if text else 100 + patient)
    return pl.DataFrame(x, schema=list("abcd")).with_columns(ids, y=rng.choice(["yes", "no"], n)[patient])


def kind(result, name):
    return next(column["kind"] for column in result.columns if column["name"] == name)


def are_whole(result, ids):
    folds = pl.DataFrame({"id": ids, "fold": result.predictions["fold"]}).drop_nulls()
    return folds.group_by("id").n_unique()["fold"].max() == 1


def said(result):
    return " ".join(result.notes)


@pytest.mark.parametrize(
    ("name", "text", "most"),
    [("id", False, 4), ("PatientID", True, 6), ("subject", False, 40), ("customer_no", True, 12), ("eye_id", False, 5)],
)
def test_a_model_that_memorises_scores_as_chance(name, text, most):
    table = visits(name, most=most, text=text)
    result = fw.select(table, target="y", models=KNeighborsClassifier(1), metric="accuracy", n_jobs=1)
    assert result.estimate.value < 0.7
    assert kind(result, name) == "ignored"
    assert are_whole(result, table[name])
    assert result.predictions[name].to_list() == table[name].to_list()
    assert f'"{name}" repeats' in said(result)


def test_it_is_the_same_as_naming_the_groups_and_the_column_is_not_needed_later(tmp_path):
    table = visits()
    guessed = fw.select(table, **QUICK)
    named = fw.select(table, groups="patient_id", **QUICK)
    assert guessed.estimate == named.estimate
    assert guessed.test["log_loss"] == named.test["log_loss"]
    fw.save(guessed.model, tmp_path / "model")
    for rows in (table, table.drop("patient_id")):
        np.testing.assert_allclose(fw.load(tmp_path / "model").predict_proba(rows), named.model.predict_proba(table))


@pytest.mark.parametrize(
    ("name", "values", "each"),
    [("store_id", 12, 50), ("store_id", 40, 25), ("region_code", 60, 6), ("age", 60, 6), ("subject", 6, 50),
     ("zipcode", 90, 4), ("n_patients", 60, 5), ("paid", 60, 5)],
)  # fmt: skip
def test_codes_and_quantities_stay_inputs(name, values, each):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(values * each, 2)), schema=["x", "y"])
    result = fw.select(table.with_columns(pl.Series(name, rng.permutation(len(table)) % values)), **QUICK)
    assert kind(result, name) == "number"


def test_it_is_an_input_on_request_under_order_by_and_when_alone(command, tmp_path):
    table = visits(most=2, text=True)
    as_category = fw.ReadOptions(types={"patient_id": "category"})
    for result in (
        fw.select(table, read=as_category, **QUICK),
        fw.select(table, order_by=np.arange(len(table)), **QUICK),
        fw.select(visits(text=True).select("patient_id", "y"), **QUICK),
    ):
        assert kind(result, "patient_id") == "category"
        assert "repeats" not in said(result)
    table.write_csv(tmp_path / "visits.csv")
    fit = ("fit", tmp_path / "visits.csv", "--target", "y", "--models", "linear", "--out", tmp_path / "out")
    assert '--category "patient_id"' in " ".join(command(*fit)[1].split())
    assert "repeats" not in command(*fit, "--category", "patient_id")[1]


def test_rows_without_an_identifier_and_duplicates_under_another():
    table = visits()
    copies = table[:10].with_columns(patient_id=pl.int_range(10) + 900)
    table = pl.concat([table, copies]).with_columns(pl.when(pl.int_range(pl.len()) % 9 > 0).then("patient_id"))
    result = fw.select(table, **QUICK)
    assert are_whole(result, table["patient_id"])
    assert are_whole(result, table["a"])
    assert result.predictions.filter(pl.col("patient_id").is_null())["fold"].n_unique() == 6


def test_nested_identifiers_are_joined_and_a_crossed_one_stays_an_input():
    table = visits(n=120, most=8).with_columns(family_id=pl.col("patient_id") // 2, item_id=pl.int_range(pl.len()) % 80)
    result = fw.select(table, **QUICK)
    assert are_whole(result, table["family_id"])
    assert [kind(result, name) for name in ("patient_id", "family_id", "item_id")] == ["ignored", "ignored", "number"]


def test_the_users_own_splits_stand_with_a_warning():
    table = visits()
    for options in (
        {"cv": KFold(3)},
        {"cv": list(KFold(3).split(table))},
        {"cv": fw.split(table.drop("y"))},
        {"test_data": table[:40].with_columns(pl.col("a") + 0.01)},
    ):
        assert "optimistic for new groups" in said(fw.select(table, refit=True, **options, **QUICK))
    whole = list(GroupKFold(3).split(table, groups=table["patient_id"]))
    new = visits(seed=1).with_columns(pl.col("patient_id") + 1000)
    for options in ({"cv": whole}, {"test_data": new}, {"test_data": new.drop("patient_id")}, {"cv": 100}):
        assert "optimistic" not in said(fw.select(table, refit=True, **options, **QUICK))
    assert "repeats" not in said(fw.select(table, groups=np.arange(len(table)), **QUICK))


def test_inspect_agrees():
    inspection = inspect_table(visits(), ["y"])
    assert inspection.columns[4]["reason"] == "it is an identifier"
    assert "taken as --groups" in inspection.notes[0]


@pytest.mark.parametrize(("name", "is_group"), [("nhs_number", True), ("chart_no", True), ("mach_number", False)])
def test_a_registers_number_is_an_identifier_with_one_note(name, is_group):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({name: rng.permutation(900)[:50].repeat(4), "x": rng.normal(size=200), "y": rng.random(200)})
    notes = [note for note in fw.select(table, target="y", models="linear").notes if name in note]
    assert ["taken as groups" in note for note in notes] == [True] * is_group
