import numpy as np
import polars as pl
import pytest

from foldwise import InputError, ReadOptions
from foldwise.data.table.loading import load_table, useful_schema
from foldwise.data.table.schema import infer_schema

ROWS = 200
RNG = np.random.default_rng(0)
NOISE, COUNT = RNG.normal(size=ROWS), np.arange(ROWS)
SAMPLE = np.sort(RNG.permutation(ROWS)[:160])
SPARSE = np.sort(RNG.choice(10**6, ROWS, replace=False))


def reason(name, values, **options):
    """Why the column is ignored, judged on the rows that are left after a test set is drawn."""
    table = load_table(pl.DataFrame({name: values, "noise": NOISE}), ReadOptions(**options))
    return useful_schema(table.frame[SAMPLE], table).columns[0].reason


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("instant", COUNT + 1, "numbers the rows"),
        ("a", 5000 - COUNT, "numbers the rows"),
        ("a", RNG.permutation(ROWS), "numbers the rows"),
        ("Sample Number", COUNT % 70, "numbers the rows"),
        ("customer", SPARSE, "numbers the rows"),
        ("customerID", SPARSE, "identifier"),
        ("patient_id", COUNT // 2, "identifier"),
        ("name", [f"P{row}" for row in COUNT], "identifier"),
        ("Unnamed: 0", COUNT % 50, "index"),
        ("note", [f"seen again near nest {row % 150}" for row in COUNT], "free text"),
        ("a", [7] * ROWS, "constant"),
        ("a", [None] * ROWS, "no values"),
    ],
)
def test_columns_that_cannot_help_are_ignored(name, values, why):
    assert why in reason(name, values)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a", COUNT + 1820),
        ("dose", COUNT),
        ("day number", COUNT),
        ("a", COUNT * 5),
        ("a", COUNT / 10),
        ("income", SPARSE),
        ("store_id", COUNT % 6),
        ("paid", SPARSE),
        ("room number", RNG.integers(1, 9, ROWS)),
        ("ticked", ["x", None] * (ROWS // 2)),
        ("town", [f"T{row % 60}" for row in COUNT]),
        ("answer", ["I do not agree at all", "I agree in the main", "I have no view on it", "I fully agree"] * 50),
    ],
)
def test_real_inputs_are_kept(name, values):
    assert reason(name, values) == ""


def test_options_overrule():
    assert reason("id", COUNT, types={"id": "number"}) == ""
    assert reason("dose", COUNT, ignore=1) == "left out on request"


def test_a_count_that_is_the_only_input_is_kept():
    assert useful_schema(pl.DataFrame({"a": COUNT, "b": [1] * ROWS})).inputs[0].name == "a"
    with pytest.raises(InputError, match='No column is left to learn from: "id"'):
        useful_schema(pl.DataFrame({"id": COUNT}))


def test_arrays():
    X = np.column_stack([COUNT, NOISE, np.ones(ROWS)]).astype(np.float32)
    numbers = useful_schema(X).features(X).numbers
    np.testing.assert_array_equal(numbers, X[:, [1]], strict=True)
    assert infer_schema(X).features(X).numbers is X


def test_identifiers_too_long_for_a_float_are_still_identifiers():
    assert reason("account_id", 2**60 + COUNT) == "it is an identifier"
