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
def score_both_ways(tmp_path, in_batches, monkeypatch):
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
def test_groups_and_times_give_the_same_values_and_intervals(target, options, roles, score_both_ways):
    rows = table(1).sort(target)
    np.testing.assert_allclose(*score_both_ways(fitted(target), rows, **options, **roles), rtol=1e-7)


@pytest.mark.parametrize("target", ["amount", "flag", "grade"])
@pytest.mark.parametrize("repeats", [1, 6])
def test_ungrouped_rows_give_the_same_values_and_similar_intervals(target, repeats, score_both_ways):
    batched, whole = score_both_ways(fitted(target), pl.concat([table(1, ROWS // repeats)] * repeats))
    np.testing.assert_allclose(batched[:, 0], whole[:, 0], rtol=1e-9)
    np.testing.assert_allclose(np.diff(batched[:, 1:]), np.diff(whole[:, 1:]), rtol=0.12)


def test_late_unseen_labels_missing_targets_and_zero_weight_batches(score_both_ways):
    rows = table(1)
    flag = rows["flag"].clone().scatter(range(4000, 5000), "maybe").scatter([5, *range(1000, 2500)], None)
    rows = rows.with_columns(flag, rows["weight"].clone().scatter(range(2500, 3900), 0))
    np.testing.assert_allclose(*score_both_ways(fitted("flag"), rows, sample_weight="weight", groups="site"), rtol=1e-7)


def test_binned_auc_stays_within_its_error_bound(score_both_ways, monkeypatch):
    monkeypatch.setattr("foldwise.metrics.ranking._MAX_THRESHOLDS", 256)
    batched, whole = score_both_ways(fitted("flag"), table(1), groups="site")
    assert 0 < abs(batched - whole)[4, 0] < 1 / 256
    np.testing.assert_allclose(batched, whole, atol=0.01)


def test_the_training_file_is_recognised(tmp_path, in_batches):
    table(1)["a", "b", "amount"].write_csv(path := tmp_path / "rows.csv")
    model = fw.select(path, target="amount", models=["linear"]).model
    in_batches(30_000)
    with pytest.warns(UserWarning, match="training file"):
        fw.evaluate(model, path)


def test_an_error_in_a_late_batch_names_its_row(tmp_path, in_batches):
    in_batches(30_000)
    rows = table(1)
    rows.with_columns(rows["site"].clone().scatter(5000, None)).write_csv(path := tmp_path / "rows.csv")
    with pytest.raises(InputError, match="groups is missing in row 5001"):
        fw.evaluate(fitted("flag"), path, groups="site")


def test_precision_is_left_out_when_no_row_is_predicted_positive(score_both_ways):
    rows = table(1).filter(pl.col("a") < 1)
    model = fitted("flag")
    assert "precision" not in fw.evaluate(model, rows, threshold=0.99)
    np.testing.assert_allclose(*score_both_ways(model, rows, threshold=0.99, groups="site"), rtol=1e-7, atol=1e-12)


def test_r2_is_left_out_for_a_constant_target(score_both_ways):
    rows = table(1).with_columns(amount=1e6 + 0.1)
    model = fitted("amount")
    assert list(fw.evaluate(model, rows)) == ["mse", "rmse", "mae"]
    np.testing.assert_allclose(*score_both_ways(model, rows, groups="site"), rtol=1e-7)
