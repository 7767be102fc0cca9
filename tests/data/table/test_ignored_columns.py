import numpy as np
import polars as pl
import pytest

from foldwise import InputError, ReadOptions
from foldwise.data.table.column import Column, IgnoreReason
from foldwise.data.table.ignored_columns import ignored_column_notes
from foldwise.data.table.loading import infer_training_schema, load_table
from foldwise.data.table.schema import infer_schema

ROWS = 200
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=ROWS)
COUNT = np.arange(ROWS)
SAMPLE = np.sort(RNG.permutation(ROWS)[:160])
SPARSE = np.sort(RNG.choice(10**6, ROWS, replace=False))


def reason(name, values, **options):
    """Why the column is ignored, judged on the rows that are left after a test set is drawn."""
    table = load_table(pl.DataFrame({name: values, "noise": NOISE}), ReadOptions(**options))
    return infer_training_schema(table.frame[SAMPLE], table).columns[0].reason


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("instant", COUNT + 1, IgnoreReason.ROW_NUMBER),
        ("a", 5000 - COUNT, IgnoreReason.ROW_NUMBER),
        ("a", RNG.permutation(ROWS), IgnoreReason.ROW_NUMBER),
        ("Sample Number", COUNT % 70, IgnoreReason.ROW_NUMBER),
        ("customer", SPARSE, IgnoreReason.ROW_NUMBER),
        ("customerID", SPARSE, IgnoreReason.IDENTIFIER),
        ("patient_id", COUNT // 2, IgnoreReason.IDENTIFIER),
        ("name", [f"P{row}" for row in COUNT], IgnoreReason.UNIQUE_LABELS),
        ("Unnamed: 0", COUNT % 50, IgnoreReason.SAVED_INDEX),
        ("note", [f"seen again near nest {row % 150}" for row in COUNT], IgnoreReason.FREE_TEXT),
        ("a", [7] * ROWS, IgnoreReason.CONSTANT),
        ("a", [None] * ROWS, IgnoreReason.EMPTY),
    ],
)
def test_columns_that_cannot_help_are_ignored(name, values, expected):
    assert reason(name, values) == expected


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


def test_options_override_detection():
    assert reason("id", COUNT, types={"id": "number"}) == ""
    assert reason("dose", COUNT, ignore=1) == IgnoreReason.REQUESTED


def test_a_count_that_is_the_only_input_is_kept():
    assert infer_training_schema(pl.DataFrame({"a": COUNT, "b": [1] * ROWS})).inputs[0].name == "a"
    with pytest.raises(InputError, match='No column is left to learn from: "id"'):
        infer_training_schema(pl.DataFrame({"id": COUNT}))


def test_arrays():
    X = np.column_stack([COUNT, NOISE, np.ones(ROWS)]).astype(np.float32)
    numbers = infer_training_schema(X).features(X).numbers
    np.testing.assert_array_equal(numbers, X[:, [1]], strict=True)
    assert infer_schema(X).features(X).numbers is X


def test_identifiers_too_long_for_a_float_are_still_identifiers():
    assert reason("account_id", 2**60 + COUNT) == IgnoreReason.IDENTIFIER


@pytest.mark.parametrize(
    ("saved_reason", "expected"),
    [
        ("it is an identifier", True),
        ("it is an identifier: nearly every row has its own value", True),
        ("it numbers the rows", True),
        ("it is the index that R or pandas wrote", True),
        ("left out on request", True),
        ("it is constant", False),
        ("it has no values", False),
        ("it is free text", False),
        ("it holds lists or objects", False),
    ],
)
def test_reasons_in_saved_models_are_recognised(saved_reason, expected):
    assert IgnoreReason(saved_reason) == saved_reason
    assert Column("a", "ignored", reason=saved_reason).identifies_rows is expected


def test_notes_group_the_columns_by_reason():
    constants = [Column(name, "ignored", reason=IgnoreReason.CONSTANT) for name in "abcdefghij"]
    columns = [Column("id", "ignored", reason=IgnoreReason.IDENTIFIER), Column("x", "number"), *constants]
    assert list(map(str, ignored_column_notes(columns))) == [
        'Ignored "id": it is an identifier.',
        'Ignored "a", "b", "c", "d", "e", "f", "g", "h" and 2 more: each is constant.',
    ]


@pytest.mark.parametrize("ignore_reason", IgnoreReason)
def test_every_reason_is_worded_for_several_columns(ignore_reason):
    [note] = ignored_column_notes(Column(name, "ignored", reason=ignore_reason) for name in "ab")
    assert str(note) == f'Ignored "a", "b": {ignore_reason.replace("it ", "each ", 1)}.'


def short_run_reason(name, y):
    table = pl.DataFrame({name: np.arange(1, len(y) + 1), "noise": NOISE[: len(y)]})
    return infer_training_schema(table, y=np.asarray(y)).columns[0].reason


@pytest.mark.parametrize("name", ["ppm", "Fe", "standard"])
@pytest.mark.parametrize("curve", [lambda x: 0.05 * x, np.sqrt, lambda x: np.exp(-x / 4), lambda x: (x - 4) ** 2])
def test_a_short_run_of_standards_is_an_input(name, curve):
    assert short_run_reason(name, curve(np.arange(1.0, 11)) + 0.002 * NOISE[:10]) == ""


@pytest.mark.parametrize(
    ("name", "y"),
    [
        ("row", np.arange(12.0)),
        ("a", np.sort(NOISE[:20])),
        ("a", np.repeat(["mid", "low", "top"], 6)),
        ("a", np.repeat([2, 0, 1], 6)),
        ("a", np.arange(60.0)),
    ],
)
def test_row_numbers_of_a_short_sorted_file_are_not(name, y):
    assert short_run_reason(name, y) == IgnoreReason.ROW_NUMBER
