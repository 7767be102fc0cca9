"""Every container gives the same features, whether a fast path or the general route converts it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

import foldwise as fw
from foldwise.data.table import conversion
from foldwise.data.table.column import Column
from foldwise.data.table.features import FIRST_LEVEL, MISSING, UNSEEN
from foldwise.data.table.frames import as_table, has_names
from foldwise.data.table.schema import Schema

LEVELS = ("7", "apple", "fig")


def random_numeric_columns(rng):
    n_rows = rng.choice([1, 2, 50, 1500])
    columns = {}
    for index in range(rng.integers(2, 7)):
        dtype = np.dtype(rng.choice(["float64", "float32", "int64", "int16", "uint8"]))
        values = rng.uniform(0, 200, n_rows).astype(dtype)
        if dtype.kind == "f":
            values[rng.random(n_rows) < rng.choice([0, 0.3])] = np.nan
        columns[f"c{index}"] = values
    return columns


@pytest.mark.parametrize("seed", range(20))
def test_numbers_give_the_same_features_from_any_container_by_any_route(seed):
    rng = np.random.default_rng(seed)
    columns = random_numeric_columns(rng)
    is_input = rng.random(len(columns)) < 0.8
    is_input[0] = True
    kinds = np.where(is_input, "number", "ignored").tolist()
    schema = Schema(tuple(map(Column, columns, kinds)), named=True)
    matrix = np.column_stack(list(columns.values())).astype(np.float64)
    expected = matrix[:, is_input]
    shuffled = {name: columns[name] for name in rng.permutation(list(columns)).tolist()}
    by_position = [matrix, np.asfortranarray(matrix), matrix.tolist(), pd.DataFrame(matrix)]
    by_name = [pd.DataFrame(columns), pd.DataFrame(shuffled), pl.DataFrame(shuffled), pl.DataFrame(shuffled).to_dicts()]

    for data in (*by_position, *by_name):
        features = schema.features(data)
        np.testing.assert_array_equal(features.numbers, expected)
        assert features.is_complete == (not np.isnan(expected).any())
        parsed, _ = conversion.convert_table(schema, as_table(data), has_names(data), "it")
        np.testing.assert_array_equal(parsed, expected)
    np.testing.assert_array_equal(schema.features(csr_array(matrix)).numbers, expected)


@pytest.mark.parametrize("seed", range(10))
def test_typed_columns_that_skip_the_parser_get_what_it_would_give(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    numbers = random_numeric_columns(rng)
    choices = [*LEVELS, None, *(["kiwi"] if seed % 2 else [])]
    labels = [choices[index] for index in rng.integers(len(choices), size=len(numbers["c0"]))]
    frame = pl.DataFrame(numbers).with_columns(fruit=pl.Series(labels, dtype=pl.String))
    schema = Schema((*(Column(name, "number") for name in numbers), Column("fruit", "category", LEVELS)), named=True)
    code_of = {None: MISSING, "kiwi": UNSEEN} | {level: FIRST_LEVEL + index for index, level in enumerate(LEVELS)}

    fast = conversion.convert_table(schema, frame, True, "it")
    monkeypatch.setattr(conversion, "_typed_values", lambda series, column: None)
    np.testing.assert_equal(fast, conversion.convert_table(schema, frame, True, "it"))
    assert fast[1][:, 0].tolist() == [code_of[label] for label in labels]


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist, pd.DataFrame, csr_array])
@pytest.mark.parametrize(
    "schema",
    [Schema((Column("a", "number"), Column("b", "number")), named=True), Schema((), named=False, sparse_width=2)],
    ids=["dense", "sparse"],
)
def test_the_wrong_width_is_one_error_for_every_container(schema, container):
    with pytest.raises(fw.InputError, match="X has 3 features, but Ridge is expecting 2"):
        schema.features(container(np.ones((4, 3))), "Ridge")
