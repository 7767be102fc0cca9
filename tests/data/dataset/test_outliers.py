"""A wild value decides nothing, and a real extreme stays."""

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.automl.partition import split_train_test
from foldwise.data.dataset.loading import load_xy
from foldwise.data.dataset.outliers import find_wild_rows

QUICK = {"target": "y", "models": "polynomial", "n_jobs": 1, "refit": True}


def lengths(n=200, seed=0):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame({"length": rng.normal(200, 14, n), "width": rng.normal(size=n)})
    return table.with_columns(y=0.5 * pl.col("length") + pl.col("width") + rng.normal(size=n))


def typed(table, name, rows, values):
    return table.with_columns(table[name].clone().scatter(rows, values))


def wild_rows(X, y, is_classification=False):
    data = load_xy(X, y)
    return find_wild_rows(data, None, data.schema(), is_classification).rows.tolist()


@pytest.mark.parametrize("part", ["1", "test"])
@pytest.mark.parametrize(("name", "value"), [("length", 1950), ("length", -9999), ("width", 1e9), ("y", 999999)])
def test_a_slip_changes_neither_the_scores_nor_the_model(name, value, part, tmp_path):
    table = lengths()
    clean = fw.select(table, **QUICK)
    row = clean.predictions["fold"].index_of(part)
    typed(table, name, row, value).write_csv(tmp_path / "table.csv")
    result = fw.select(tmp_path / "table.csv", **QUICK)
    assert f'"{name}" is {value:.0f} in line {row + 2}' in " ".join(result.notes)
    assert result.estimate.value == pytest.approx(clean.estimate.value, rel=0.1)
    assert result.test["mse"].value == pytest.approx(clean.test["mse"].value, rel=0.15)
    np.testing.assert_allclose(result.model.predict(table), clean.model.predict(table), atol=0.3)
    assert (result.rows, result.predictions["fold"].is_null().arg_true().to_list()) == (200, [row])


def test_slips_in_the_users_test_rows_and_under_the_users_folds():
    result = fw.select(lengths(), test_data=typed(lengths(50, seed=1), "length", 7, 1950), **QUICK)
    assert '"length" is 1950 in test row 8' in " ".join(result.notes)
    assert result.test["mse"].value < 1.5
    table = typed(lengths(), "y", [3, 150], [-999, -999])
    for cv in (fw.split(table), [(range(100), range(100, 200))]):
        assert fw.select(table, cv=cv, **QUICK).estimate.value < 2


def test_they_can_be_kept():
    data = load_xy(typed(lengths(), "y", 3, 999999), target="y")
    options = {"task": None, "cv": 5, "test_size": 0, "test_data": None, "read": None, "seed": 0}
    assert split_train_test(data, keep_outliers=True, **options).full_dataset().targets.max() == 999999


def test_several_slips_and_a_row_of_sentinels_in_arrays():
    rng = np.random.default_rng(0)
    X = rng.normal(200, 14, (300, 3))
    X[[4, 9, 20], 0] = [1950, 1e9, -9999]
    X[30] = -9999
    X[40:50, 1] = np.nan
    assert wild_rows(X, rng.random(300) < 0.5, is_classification=True) == [4, 9, 20, 30]


@pytest.mark.parametrize("response", [lambda x: 3 * x, np.log, lambda x: x / (x + 8)])
@pytest.mark.parametrize("standards", [[1, 2, 5, 1000], [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1000]])
def test_a_far_standard_is_borne_out_by_its_response(standards, response):
    x = np.array(standards, float)
    assert wild_rows(x, response(x)) == []


def test_far_rows_that_are_a_kind_of_their_own_stay():
    table = typed(lengths(), "length", [1, 2], [9000, 9500]).drop("y")
    is_whale = np.isin(np.arange(200), [1, 2])
    assert wild_rows(table, is_whale, is_classification=True) == []
    assert wild_rows(table.with_columns(kind=np.where(is_whale, "whale", "fish")), np.sin(np.arange(200))) == []


@pytest.mark.parametrize("n", [30, 300, 3000])
def test_long_tails_and_zero_inflation_are_left_alone(n):
    rng = np.random.default_rng(n)
    n_alarms = 0
    for _ in range(40):
        claims = rng.lognormal(8, 1.5, n) * (rng.random(n) < 0.05)
        X = np.column_stack([rng.standard_t(3, n), rng.lognormal(0, 1, n), rng.poisson(0.2, n), claims])
        n_alarms += bool(wild_rows(X, rng.lognormal(0, 1.5, n)))
    assert n_alarms <= 1


@pytest.mark.parametrize("name", ["jm1", "polish_bankruptcy", "motorcycle_claim_cost", "amazon_access"])
def test_real_heavy_tails_are_left_alone(name, public_data):
    data = load_xy(public_data / "work" / name / "train.csv.gz", target="target")
    assert not find_wild_rows(data, None, data.schema(), name != "motorcycle_claim_cost").notes


@pytest.mark.parametrize("value", [999, 1950, 1200, -9999])
def test_a_slip_among_rounded_values(value, penguins_path):
    table = typed(fw.read_table(penguins_path).drop_nulls(), "flipper_length_mm", 3, value)
    assert wild_rows(table.drop("body_mass_g"), table["body_mass_g"]) == [3]


def test_a_slip_among_class_codes_is_no_class_but_a_code_that_recurs_is():
    X = lengths().drop("y")
    grades = np.arange(200) % 4
    grades[[5, 9]] = 999
    assert wild_rows(X, grades, is_classification=True) == []
    grades[9] = 1
    assert fw.select(X, grades, models="linear").model.classes_.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("n_rows", [12, 40, 150])
@pytest.mark.parametrize("factor", [10, 0.1, 0.01])
@pytest.mark.parametrize("column", ["height", "span"])
def test_a_slipped_decimal_point_is_named_and_leaves_the_line(column, factor, n_rows):
    rng = np.random.default_rng(n_rows)
    heights = rng.normal(170, 7, n_rows)
    values = {"height": heights, "span": heights + rng.normal(0, 2, n_rows)}
    values[column][4] *= factor
    result = fw.select(pl.DataFrame(values), target="span", models=["baseline", "linear"])
    assert any(f'"{column}" is' in note and "row 5" in note for note in result.notes)
    assert result.model.predict({"height": 180.0})[0] == pytest.approx(180, abs=2.5)
