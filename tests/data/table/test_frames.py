"""Frames, series and records from each library, as inputs and as targets."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import foldwise as fw
from foldwise.data.dataset.target import classification_coding
from foldwise.data.table.features import FIRST_LEVEL, MISSING, UNSEEN
from foldwise.data.table.frames import as_frame
from foldwise.data.table.schema import infer_schema

RANDOM = np.random.default_rng(0)
COLUMNS = {"a": RANDOM.normal(size=3000), "b": RANDOM.integers(-9, 9, 3000), "c": np.float32(RANDOM.normal(size=3000))}
COLUMNS["a"][::7] = np.nan
WORDS = np.array(["pear", "apple", "fig"], object)[RANDOM.integers(3, size=3000)]
TEXT = {
    "object": lambda words: pd.Series(words, dtype=object),
    "string": lambda words: pd.Series(words, dtype="string"),
    "category": lambda words: pd.Series(pd.Categorical(words, ["unused", *dict.fromkeys(filter(None, words))])),
    "Polars": lambda words: pl.Series(list(words)),
    "Polars category": lambda words: pl.Series(list(words), dtype=pl.Categorical),
}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_numbers_are_found_by_name(frame):
    schema = infer_schema(frame(COLUMNS))
    expected = np.column_stack(list(COLUMNS.values()))
    shuffled = dict(reversed(COLUMNS.items()))
    for columns in (COLUMNS, shuffled, shuffled | {"more": COLUMNS["b"]}, shuffled | {"more": list(WORDS)}):
        features = schema.features(frame(columns))
        np.testing.assert_array_equal(features.numbers, expected)
        assert not features.is_complete
    with pytest.raises(fw.InputError, match='lack "b"'):
        schema.features(frame({"a": COLUMNS["a"], "c": COLUMNS["c"]}))
    with pytest.raises(fw.InputError, match='"b" holds an infinite value in row 3'):
        schema.features(frame(COLUMNS | {"b": np.where(np.arange(3000) == 2, np.inf, 0)}))


def test_an_infinite_value_far_down_is_named_by_its_row():
    numbers = np.zeros((300_000, 2))
    numbers[5, 0] = np.nan
    numbers[299_000, 1] = -np.inf
    with pytest.raises(fw.InputError, match='"x1" holds an infinite value in row 299001'):
        infer_schema(numbers).features(numbers)


def test_numbers_in_either_byte_order():
    numbers = np.column_stack(list(COLUMNS.values()))
    values = COLUMNS["c"] * 2
    plain, swapped = (
        fw.PolynomialRegressor().fit(X, values).predict(X)
        for X in (numbers, numbers.astype(numbers.dtype.newbyteorder()))
    )
    np.testing.assert_array_equal(plain, swapped)


def test_plain_numbers_take_the_decimal_mark_of_the_text_beside_them():
    schema = infer_schema(pl.DataFrame({"a": [1.0, 2.0], "b": [3, 4], "price": ["1,5", "2,25"]}))
    assert [column.format.decimal for column in schema.columns] == [","] * 3


@pytest.mark.parametrize("series", TEXT.values(), ids=TEXT)
def test_labels_in_text(series):
    coding = classification_coding(series(WORDS))
    assert coding.classes.tolist() == ["apple", "fig", "pear"]
    np.testing.assert_array_equal(coding.classes[coding.encode(series(WORDS))[:, 0].astype(int)], WORDS)
    with pytest.raises(fw.InputError, match=r"missing .* in row 3001"):
        classification_coding(series([*WORDS, None]))

    schema = infer_schema(series(WORDS).to_frame("fruit"))
    for later, codes in ((["fig", None], [FIRST_LEVEL + 1, MISSING]), (["Apple ", "kiwi"], [FIRST_LEVEL, UNSEEN])):
        assert schema.features(series(later).to_frame("fruit")).codes[:, 0].tolist() == codes


@pytest.mark.parametrize("dtype", [object, "string[python]", "category"])
def test_labels_that_differ_after_a_null_character(dtype):
    words = pd.Series(["a\0b", "a\0c", "a"], dtype=object)
    given = words.astype(pd.CategoricalDtype(words.tolist()) if dtype == "category" else dtype)
    assert as_frame(given.to_frame("x"))["x"].to_list() == given.tolist()


def test_an_arrow_table_is_read_quietly():
    table = pytest.importorskip("pyarrow").table({"a": [1.5, None], "b": ["x", "y"]})
    with warnings.catch_warnings(action="error"):
        assert as_frame(table).to_dicts() == [{"a": 1.5, "b": "x"}, {"a": None, "b": "y"}]


@pytest.mark.parametrize(
    "labels",
    [lambda x: pd.Series(x > 0, dtype=object), lambda x: pd.cut(pd.Series(x), 3), lambda x: (x > 0) / 2],
    ids=["booleans as objects", "intervals", "halves"],
)
def test_any_labels_that_can_be_fitted_can_be_scored(labels):
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = labels(X[:, 0] + X[:, 1])
    weights = np.arange(200.0)
    model = fw.SoftmaxClassifier().fit(X[:, :1], y)
    is_right = [str(given) == str(found) for given, found in zip(y, model.predict(X[:, :1]), strict=True)]
    assert 0.5 < model.score(X[:, :1], y, weights) == pytest.approx(np.average(is_right, weights=weights))
    with pytest.raises(fw.InputError, match="was not there in training"):
        model.score(X[:, :1], ["other"] * 200)


@pytest.mark.parametrize("gap", [pd.NA, pd.NaT, np.float32("nan"), np.datetime64("NaT")], ids=repr)
def test_every_kind_of_null_in_a_record_is_missing(gap):
    frame = pl.DataFrame({"x": [1.0, 2.0, None, 4.0, 7.0, 3.0], "c": ["a", "b", "a", None, "b", "a"]})
    model = fw.PolynomialRegressor(alpha=1).fit(frame, [1, 2, 9, 4, 5, 3])
    expected = model.predict([{"x": None, "c": None}, {"x": 2.0, "c": "a"}])
    np.testing.assert_allclose(model.predict([{"x": gap, "c": gap}, {"x": 2.0, "c": "a"}]), expected)
    np.testing.assert_allclose(model.predict({"x": gap, "c": gap}), expected[:1])


def test_an_integer_of_any_size_is_read_or_refused():
    model = fw.PolynomialRegressor().fit(pl.DataFrame({"x": [1.0, 2.0, 4.0]}), [1, 2, 4])
    np.testing.assert_allclose(model.predict([{"x": 10**40}, {"x": 3}]), [1e40, 3])
    for records in ({"x": 10**400}, [{"x": 10**400}, {"x": 3}], [{"x": 10**400}, {"x": 3.5}]):
        with pytest.raises(fw.InputError, match='"x"'):
            model.predict(records)
