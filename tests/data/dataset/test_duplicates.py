import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import foldwise as fw


def noise(rows, seed=0):
    return pl.DataFrame(np.random.default_rng(seed).normal(size=(rows, 4)), schema=list("abcy"))


def sides(table, result, keys):
    """The most folds that the rows of one key are spread over."""
    return table.with_columns(result.predictions["fold"]).group_by(keys).agg(pl.col("fold").n_unique())["fold"].max()


def notes(result, word):
    return [note for note in result.notes if word in note]


@pytest.mark.parametrize("cv", [5, "loo"])
def test_duplicates_stay_together_though_their_identifiers_differ(cv):
    table = noise(60)[np.tile(np.arange(60), 3)].with_columns(id=pl.int_range(180))
    result = fw.select(table, target="y", cv=cv, models=[KNeighborsRegressor(1)])
    assert sides(table, result, "a") == 1
    assert min(result.estimate.value, result.test["mse"].value) > 0.7
    assert notes(result, "96 of the training rows are duplicates")


def test_equal_inputs_are_enough_whatever_their_gaps_and_zeros():
    once = noise(100).with_columns(b=pl.when(pl.col("b") > 0).then("b"), zero=(pl.col("c") > 0) * 1.0)
    again = once.with_columns(pl.col("y") + 0.1, zero=pl.when(pl.col("zero") == 0).then(-0.0).otherwise(1))
    table = pl.concat([once, again])
    assert sides(table, fw.select(table, target="y", models="baseline"), "a") == 1


@pytest.mark.parametrize("levels", [(2, 2), (10, 10), (3, 4, 5)])
@pytest.mark.parametrize("is_binary", [False, True])
def test_inputs_that_repeat_by_nature_are_split_as_usual(levels, is_binary):
    random = np.random.default_rng(0)
    X = random.integers(levels, size=(1000, len(levels))).astype(float)
    y = X[:, 0] + random.normal(size=1000)
    y = y > y.mean() if is_binary else y
    result = fw.select(X, y, models="linear")
    assert sorted(result.predictions["fold"].value_counts()["count"]) == [160] * 5 + [200]
    assert not notes(result, "duplicate") + notes(result, "specimen") + notes(result, "optimistic")


def test_a_few_treatments_with_many_descriptors_are_not_duplicates():
    table = noise(9)[np.arange(900) % 9].with_columns(y=pl.col("y") + noise(900, seed=1)["y"])
    assert fw.select(table, target="y", models="linear").test_rows == 180


@pytest.mark.parametrize("kind", ["splitter", "pairs", "split", "groups"])
def test_the_users_own_folds_stand_with_a_note(kind):
    table = noise(100)[np.tile(np.arange(100), 2)]
    pairs, parts = list(KFold(2).split(table)), fw.Split(np.arange(100), np.arange(100, 200), np.arange(0))
    options = (
        {"groups": np.arange(200)}
        if kind == "groups"
        else {"cv": {"splitter": KFold(2), "pairs": pairs, "split": parts}[kind]}
    )
    result = fw.select(table, target="y", test_size=0, models="baseline", **options)
    assert sides(table, result, "a") == 2
    assert notes(result, "scores are optimistic")


@pytest.fixture(scope="module")
def mixes():
    table = noise(80)[np.arange(320) // 4].with_columns(age=pl.int_range(320) % 4 * 7.5)
    return table.with_columns(y=pl.col("y") + pl.col("age") / 10)


def test_specimens_are_noted_with_the_groups_that_test_new_ones(mixes):
    (note,) = notes(fw.select(mixes, target="y", models="baseline"), "specimens")
    assert 'every input but "age"' in note
    assert 'groups=["a", "b", "c"].' in note
    grouped = fw.select(mixes, target="y", groups=["a", "b", "c"], models=[fw.PolynomialRegressor()])
    assert sides(mixes, grouped, "a") == 1
    assert grouped.model.terms_ == ["a", "b", "c", "age"]
    assert not notes(grouped, "specimens")
    assert not notes(fw.select(noise(300), target="y", models="baseline"), "specimens")


def test_an_arrays_specimens_are_grouped_by_several_columns_of_values(mixes):
    X, y = mixes.drop("y").to_numpy(), mixes["y"].to_numpy()
    assert notes(fw.select(X, y, models="baseline"), "groups=np.delete(X, [3], axis=1)")
    assert sides(mixes, fw.select(X, y, groups=np.delete(X, [3], axis=1), models="baseline"), "a") == 1


def test_a_list_of_text_is_still_a_group_for_each_row(mixes):
    labels = [f"mix {row // 4}" for row in range(320)]
    assert sides(mixes, fw.select(mixes, target="y", groups=labels, models="baseline"), "a") == 1
    with pytest.raises(fw.InputError, match='No column "aeg"'):
        fw.select(mixes, target="y", groups=["a", "aeg"])


def test_held_out_predictions_have_each_rows_line_and_identifier(tmp_path):
    table = noise(150).select(pl.format("C-{}", pl.int_range(150)).alias("customer_id"), pl.all())
    table = table.with_columns(y=pl.when(pl.int_range(150) != 1).then("y"))
    (tmp_path / "table.csv").write_text("# exported today\n" + table.write_csv())
    found = fw.select(tmp_path / "table.csv", target="y", models="linear").predictions
    assert found.columns == ["row", "line", "customer_id", "fold", "prediction", "actual"]
    assert found["line"].to_list() == list(range(3, 153))
    assert found["customer_id"].equals(table["customer_id"])
    assert found["actual"].to_list() == table["y"].to_list()
    assert found["prediction"].is_null().arg_true().to_list() == [1]


@pytest.mark.parametrize("rows", [30, 3000])
def test_evaluate_knows_the_training_file_in_any_order_and_no_other(rows, tmp_path):
    table = noise(rows)
    fw.save(fw.select(table, target="y", models="linear"), tmp_path / "model")
    model = fw.load(tmp_path / "model")
    for given in (table, table.reverse().select("y", "c", "b", "a"), table.head(rows // 2)):
        with pytest.warns(UserWarning, match="the training file"):
            fw.evaluate(model, given)
    with warnings.catch_warnings(action="error"):
        for seed in range(1, 9):
            fw.evaluate(model, noise(5 * seed**3, seed))


@pytest.mark.parametrize("as_array", [False, True])
def test_the_other_ways_to_split_keep_duplicates_together_too(as_array):
    table = noise(100)[np.tile(np.arange(100), 3)]
    X, y, nearest = table.drop("y").to_numpy() if as_array else table.drop("y"), table["y"], KNeighborsRegressor(1)
    parts = fw.split(X, y)
    assert not set(parts.train % 100) & {*parts.validation % 100, *parts.test % 100}
    assert fw.cross_validate(nearest, X, y).score.value > 1
    assert fw.Search(nearest, {"p": [1, 2]}).fit(X, y).best_score_ > 1


@pytest.mark.parametrize("cv", [5, "loo", LeaveOneOut()], ids=str)
@pytest.mark.parametrize("container", [np.ndarray.tolist, np.asarray, pd.DataFrame, pl.DataFrame, csr_array])
def test_duplicated_noise_scores_at_chance_in_any_container(container, cv):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    y = rng.integers(2, size=60)
    nearest = KNeighborsClassifier(1)
    found = fw.cross_validate(nearest, container(X.repeat(3, axis=0)), y.repeat(3), cv=cv, metric="accuracy", n_jobs=1)
    without_duplicates = cross_val_score(nearest, X, y, cv=LeaveOneOut()).mean()
    assert found.score.value == pytest.approx(without_duplicates, abs=0.1 if cv == 5 else 1e-9)


def test_cross_validate_and_search_warn_if_the_users_folds_split_duplicates():
    table = noise(50)[np.tile(np.arange(50), 2)]
    arguments = (table.drop("y"), table["y"])
    assert notes(fw.cross_validate(fw.PolynomialRegressor(), *arguments, cv=KFold(2)), "100% of the held-out rows")
    search = fw.Search(fw.PolynomialRegressor(), {"degree": [1]}, cv=KFold(2)).fit(*arguments)
    assert "100% of the held-out rows" in search.notes_[0]
    assert not fw.cross_validate(fw.PolynomialRegressor(), *arguments).notes


def test_the_command_line_names_its_own_flags(mixes, command, tmp_path):
    mixes.write_csv(tmp_path / "mixes.csv")
    printed = command("fit", tmp_path / "mixes.csv", "--target", "y", "--models", "baseline", "--out", tmp_path)[1]
    for text in (printed, *((tmp_path / name).read_text("utf-8") for name in ("result.json", "report.html"))):
        assert "pass --groups a,b,c." in text


@pytest.mark.parametrize("is_one_case", [False, True])
def test_a_record_of_unknowns_is_split_as_usual_but_copies_of_one_case_are_not(is_one_case):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    y = rng.integers(2, size=1500)
    X[:40] = -9
    if is_one_case:
        y[:40] = 1
    folds = fw.select(X, y, models="linear").predictions["fold"][:40]
    assert (folds.n_unique() == 1) == is_one_case
