from datetime import date

import numpy as np
import polars as pl
import pytest

import foldwise as fw


def trained(table):
    return fw.select(
        table.with_columns(y=pl.int_range(pl.len()) ** 0.5), target="y", test_size=0, models="baseline"
    ).model


def people(rows, seed=0):
    random = np.random.default_rng(seed)
    height = random.normal(170, 10, rows)
    angle = random.uniform(0, 2 * np.pi, rows)
    works = random.random(rows) < 0.6
    return pl.DataFrame(
        {
            "height": height,
            "span": np.where(random.random(rows) < 0.1, np.nan, height + random.normal(size=rows)),
            "income": random.lognormal(10, 1, rows),
            "east": np.cos(angle),
            "north": np.sin(angle),
            "job": np.where(works, "works", "retired"),
            "commute": np.where(works, random.choice(["bus", "car"], rows), "home"),
            "joined": np.datetime64("2020-01-01") + random.integers(366, size=rows),
        },
        nan_to_null=True,
    )


ORDINARY = {"height": 170.0, "span": 170.0, "income": 2e4, "east": 0.0, "north": 1.0, "job": "works", "commute": "bus"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    fw.save(trained(people(2000)), path)
    return fw.load(path)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"height": 1.7, "span": None}, "height is 1.7, far outside the training range of 13"),
        ({"income": 1e300}, "income is 1e+300, far outside"),
        ({"joined": date(2031, 5, 1)}, "joined is 2031-05-01, far outside the training range of 2020-01-01 to 2020-12"),
        ({"commute": "boat"}, "commute is a category that training never saw"),
        ({"income": None}, "income is missing, which it never was in training"),
        ({"job": "retired"}, 'training never had job "retired" with commute "bus"'),
        ({"north": 0.0, "east": 0.1}, "training never had east above"),
        ({"height": 181.0, "span": 190.0}, "an unseen combination of values, chiefly in span"),
    ],
)
def test_each_kind_of_novelty_gets_its_reason(model, changes, reason):
    ordinary = ORDINARY | {"joined": date(2020, 6, 1)}
    found = model.unusual(pl.DataFrame([ordinary, ordinary | changes, ordinary | {"height": 190.0, "span": None}]))
    assert (found[0], found[2]) == (None, None)
    assert reason in found[1]


def test_few_ordinary_rows_are_flagged(model):
    assert model.unusual(people(20_000, seed=1)).is_not_null().mean() < 0.01
    assert np.mean([trained(people(120, s)).unusual(people(500, 99)).is_not_null().mean() for s in range(20)]) < 0.015


def test_one_training_outlier_does_not_mask_novel_rows():
    table = people(250).with_columns(income=pl.when(pl.int_range(250) == 0).then(1e12).otherwise("income"))
    odd = people(2, seed=1).with_columns(height=pl.Series([17.0, 180.0]), span=pl.Series([17.0, 165.0]))
    assert trained(table).unusual(odd).null_count() == 0


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    for rows in (2000, 30_000):
        fw.save(trained(people(rows)), tmp_path / str(rows))
    assert (tmp_path / "30000").stat().st_size < 1.3 * (tmp_path / "2000").stat().st_size < 40_000


@pytest.mark.parametrize("shape", [(7, 3), (1001, 1), (20_003, 110)])
def test_an_estimator_records_the_ranges_of_rows_with_positive_weight(shape):
    X = np.random.default_rng(0).normal(100, 1, size=shape).astype(np.float32)
    X[0] = 1e6
    X[1, 0] = np.nan
    model = fw.PolynomialRegressor(alpha=1).fit(X, np.arange(len(X)), np.arange(len(X)) > 0)
    np.testing.assert_array_equal(model.model_.profile.ranges.seen, [np.nanmin(X[1:], 0), np.nanmax(X[1:], 0)])
    assert model.unusual(X).is_not_null().arg_true().to_list() == [0]


def test_concrete_in_tonnes_and_with_everything_at_its_maximum(public_data):
    train, test = (fw.read_table(public_data / "practice" / "concrete" / f"{name}.csv") for name in ("train", "test"))
    model = fw.select(train, target="target", models="linear").model
    ingredients = pl.exclude("age", "target")
    assert model.unusual(test).is_not_null().mean() <= 0.01
    assert model.unusual(test.with_columns(ingredients / 1000)).str.contains("far outside").sum() == len(test)
    assert "combination" in model.unusual(train.select(ingredients.max() * 0.95, age=28))[0]
