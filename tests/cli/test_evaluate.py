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
