"""Scores from batches, against those from the same rows in memory."""

import warnings

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.errors import InputError

ROWS = 6000


def table(seed, rows=ROWS):
    random = np.random.default_rng(seed)
    a, b, noise, more = random.normal(size=(4, rows))
    return pl.DataFrame(
        {
            "a": a,
            "b": b,
            "amount": 1e6 + a + noise,
            "other": b - more,
            "flag": np.where(a + noise > 1.5, "yes", "no"),
            "grade": np.array(list("pqrs"))[np.digitize(b + noise, [-1, 0, 1.5])],
            "tall": (a + more > 0).astype(int),
            "wide": (b + noise > 1).astype(int),
            "weight": random.integers(3, size=rows) * random.random(rows),
            "site": [f"s{site}" for site in random.integers(40, size=rows)],
            "time": random.integers(900, size=rows),
        }
    )


def fitted(target):
    rows = table(0, 500)
    kind = fw.PolynomialRegressor if "amount" in target else fw.SoftmaxClassifier
    return kind().fit(rows["a", "b"], rows[target])


@pytest.fixture
def both(tmp_path, in_batches, monkeypatch):
    def score(model, rows, **options):
        rows.write_parquet(path := tmp_path / "rows.parquet")
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            whole = fw.evaluate(model, rows, **options)
            in_batches(30_000)
            monkeypatch.setattr("foldwise.evaluation.streamed.score_model", None)
            batched = fw.evaluate(model, path, **options)
        assert (list(batched), batched.notes, batched.decision) == (list(whole), whole.notes, whole.decision)
        return np.array(list(batched.values())), np.array(list(whole.values()))

    return score


@pytest.mark.parametrize(
    "roles", [{"groups": "site", "sample_weight": "weight"}, {"order_by": "time"}, {"groups": ["tall", "site"]}]
)
@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("amount", {"metric": "mae"}),
        (["amount", "other"], {}),
        ("flag", {}),
        ("flag", {"positive": "no", "costs": (1, 4)}),
        ("grade", {}),
        ("grade", {"positive": "s", "threshold": 0.3}),
        (["tall", "wide"], {}),
    ],
)
def test_groups_and_times_give_the_same_values_and_intervals(target, options, roles, both):
    rows = table(1).sort(target)
    np.testing.assert_allclose(*both(fitted(target), rows, **options, **roles), rtol=1e-7)


@pytest.mark.parametrize("target", ["amount", "flag", "grade"])
@pytest.mark.parametrize("copies", [1, 6])
def test_loose_rows_give_the_same_values_and_intervals_as_wide(target, copies, both):
    batched, whole = both(fitted(target), pl.concat([table(1, ROWS // copies)] * copies))
    np.testing.assert_allclose(batched[:, 0], whole[:, 0], rtol=1e-9)
    np.testing.assert_allclose(np.diff(batched[:, 1:]), np.diff(whole[:, 1:]), rtol=0.12)


def test_late_labels_gaps_and_weightless_batches(both):
    rows = table(1)
    flag = rows["flag"].clone().scatter(range(4000, 5000), "maybe").scatter([5, *range(1000, 2500)], None)
    rows = rows.with_columns(flag, rows["weight"].clone().scatter(range(2500, 3900), 0))
    np.testing.assert_allclose(*both(fitted("flag"), rows, sample_weight="weight", groups="site"), rtol=1e-7)


def test_ranks_that_are_thinned_stay_within_the_bound(both, monkeypatch):
    monkeypatch.setattr("foldwise.evaluation.streamed_scores._MOST_MARKS", 256)
    batched, whole = both(fitted("flag"), table(1), groups="site")
    assert 0 < abs(batched - whole)[4, 0] < 1 / 256
    np.testing.assert_allclose(batched, whole, atol=0.01)


def test_the_training_file_is_recognised(tmp_path, in_batches):
    table(1)["a", "b", "amount"].write_csv(path := tmp_path / "rows.csv")
    model = fw.select(path, target="amount", models=["linear"]).model
    in_batches(30_000)
    with pytest.warns(UserWarning, match="training file"):
        fw.evaluate(model, path)


def test_a_late_fault_names_its_row(tmp_path, in_batches):
    in_batches(30_000)
    rows = table(1)
    rows.with_columns(rows["site"].clone().scatter(5000, None)).write_csv(path := tmp_path / "rows.csv")
    with pytest.raises(InputError, match="groups is missing in row 5001"):
        fw.evaluate(fitted("flag"), path, groups="site")
