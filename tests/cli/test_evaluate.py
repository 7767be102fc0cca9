import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_squared_error

import foldwise as fw


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    country = rng.integers(12, size=n_rows)
    size = rng.uniform(1, 3, n_rows)
    y = country / 4 + size + rng.normal(size=n_rows) * (1 + country % 3)
    return pl.DataFrame({"country": [f"c{index}" for index in country], "size": size, "y": y})


@pytest.fixture
def model(tmp_path):
    train = table(300, seed=0)
    model = fw.PolynomialRegressor().fit(train.drop("y"), train["y"])
    fw.save(model, tmp_path / "model.foldwise")
    return model


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(("role", "column"), [("groups", "country"), ("sample_weight", "size")])
def test_an_input_may_also_be_the_groups_or_the_weights(
    role, column, is_streamed, model, command, in_batches, tmp_path
):
    test = table(2000, seed=1)
    test.write_csv(tmp_path / "test.csv")
    from_values = fw.evaluate(model, test.drop("y"), test["y"], **{role: test[column].to_numpy()})["mse"]
    assert fw.evaluate(model, test, **{role: column})["mse"] == from_values
    if is_streamed:
        in_batches()

    flag = "--" + role.replace("_", "-")
    status, printed, _ = command("evaluate", tmp_path / "model.foldwise", tmp_path / "test.csv", flag, column, "--json")

    assert status == 0
    score = json.loads(printed)["mse"]
    weights = test[column] if role == "sample_weight" else None
    expected = mean_squared_error(test["y"], model.predict(test.drop("y")), sample_weight=weights)
    assert score["value"] == pytest.approx(expected)
    if role == "groups":
        assert score == pytest.approx(from_values._asdict())


@pytest.mark.usefixtures("model")
def test_notes_go_to_standard_error(command, tmp_path):
    test = table(50, seed=1)
    test.with_columns(test["y"].clone().scatter(3, None)).write_csv(tmp_path / "test.csv")
    status, printed, messages = command("evaluate", tmp_path / "model.foldwise", tmp_path / "test.csv")
    assert status == 0
    assert messages == "Note: Left out 1 row that has no target (line 5).\n"
    assert [line.split()[0] for line in printed.splitlines()[2:]] == ["mse", "rmse", "mae", "r2"]


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def run(request, model, command, in_batches, tmp_path):
    """Run a command with the model on these rows."""

    def run(name, rows, *flags):
        rows.write_csv(tmp_path / "test.csv")
        if request.param:
            in_batches()
        return command(name, tmp_path / "model.foldwise", tmp_path / "test.csv", *flags)

    return run


def with_cells(rows, name, positions, value):
    return rows.with_columns(rows[name].cast(pl.String).scatter(positions, value))


@pytest.mark.parametrize("flags", [(), ("--category", "g")])
@pytest.mark.parametrize("position", [3, 1500])
def test_a_group_may_be_any_text(position, flags, model, run):
    test = with_cells(table(2000, seed=1).with_columns(g=np.arange(2000) % 100), "g", position, "A12")
    status, printed, _ = run("evaluate", test, "--groups", "g", "--json", *flags)
    assert status == 0
    expected = fw.evaluate(model, test, groups=np.unique(test["g"], return_inverse=True)[1])["mse"]
    assert json.loads(printed)["mse"] == pytest.approx(expected._asdict())


@pytest.mark.parametrize("name", ["predict", "evaluate"])
def test_only_the_flag_of_the_trained_type_excuses_a_bad_cell(name, run):
    test = with_cells(table(2000, seed=1), "size", 1500, "oops")
    status, _, messages = run(name, test, "--number", "size")
    assert status == 0
    assert "oops" in messages
    for flag, column, trained in [("--category", "size", "number"), ("--number", "country", "category")]:
        status, _, messages = run(name, test, flag, column)
        assert status != 0
        assert f'"{column}" was a {trained} in training' in messages


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(
    ("column", "cell", "roles"),
    [("g", None, {"groups": "g"}), ("g", None, {"order_by": "g"}), ("y", np.inf, {}), ("size", np.inf, {})],
)
def test_an_error_counts_the_rows_without_a_target(column, cell, roles, is_streamed, model, in_batches, tmp_path):
    test = table(2000, seed=1).with_columns(g=np.arange(2000))
    test = test.with_columns(test["y"].clone().scatter([2, 700, 1498], None))
    test.with_columns(test[column].clone().scatter(1500, cell)).write_parquet(tmp_path / "test.parquet")
    if is_streamed:
        in_batches()
    with pytest.raises(fw.InputError, match="row 1501"):
        fw.evaluate(model, tmp_path / "test.parquet", **roles)


def test_weights_that_are_all_zero_are_refused(run):
    _, _, messages = run("evaluate", table(2000, seed=1).with_columns(w=0), "--sample-weight", "w")
    assert "Every sample_weight is zero. At least one row needs a weight" in messages


def test_test_data_cannot_share_groups_that_are_numbers_in_another_spelling(tmp_path):
    rows = table(200, seed=1).with_columns(g=pl.Series([f"{index % 40}.50" for index in range(200)]))
    rows.write_csv(path := tmp_path / "rows.csv")
    with pytest.raises(fw.InputError, match="shares groups"):
        fw.select(path, target="y", groups="g", test_data=path)
