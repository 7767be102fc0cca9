"""Permutation importance, against what theory says it should be."""

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import ExtraTreesRegressor

import foldwise as fw
from foldwise.diagnostics.importance import permutation_importance
from tests.report.synthetic import inputs_with


def importances(result):
    return dict(permutation_importance(result.diagnostics).table.select("column", "importance").rows())


def test_importance_matches_a_linear_truth():
    result = fw.select(inputs_with("amount"), target="amount", models="linear", test_size=0.6)
    found = importances(result)
    # Shuffling a column of unit variance adds twice its squared coefficient to the squared error.
    assert [found["strong"], found["weak"], found["noise"]] == pytest.approx([18, 2, 0], rel=0.25, abs=0.05)


def test_importance_is_in_bits():
    result = fw.select(inputs_with("answer").drop("weak", "noise", "kind"), target="answer", models="linear")
    tested = result.predictions.filter(fold="test")
    probabilities = tested["probability_yes"].to_numpy()
    is_yes = (tested["actual"] == "yes").to_numpy()
    bits = -np.log2(np.where(is_yes[:, np.newaxis], probabilities, 1 - probabilities))
    assert importances(result)["strong"] == pytest.approx(bits.mean() - np.diag(bits).mean(), rel=0.1)


@pytest.mark.parametrize(
    "options", [{}, {"refit": True}, {"test_size": 0}, {"test_size": 0, "refit": True}, {"test_size": 0, "cv": "loo"}]
)
def test_a_model_that_memorises_noise_gives_it_no_importance(options):
    rng = np.random.default_rng(0)
    rows = 40 if "cv" in options else 300
    frame = pl.DataFrame({"noise": rng.normal(size=rows), "y": rng.normal(size=rows)})
    result = fw.select(frame, target="y", models=[ExtraTreesRegressor(1, random_state=0)], **options)
    # On rows that it trained on the tree is exact, so its error there would be 0 and shuffling would add 2.
    for holdout in result.diagnostics.holdout_samples:
        assert np.abs(holdout.fitted.predict(holdout.rows.X) - holdout.rows.y).min() > 0
    assert abs(importances(result)["noise"]) < 1.2


def test_without_a_test_set_importance_uses_the_fold_models():
    frame = inputs_with("amount").with_columns(pl.col("amount") + 3 * pl.col("weak").abs())
    result = fw.select(frame, target="amount", test_size=0, models=["linear", "network"])
    held_out = dict(result.predictions.select("actual", "prediction").rows())
    assert result.winner == "blend"
    for holdout in result.diagnostics.holdout_samples:
        np.testing.assert_allclose(
            holdout.fitted.predict(holdout.rows.X), [held_out[y] for y in holdout.rows.y], atol=1e-4
        )


def test_screening_finds_the_informative_columns_among_hundreds():
    X = np.random.default_rng(0).normal(size=(1500, 300))
    found = permutation_importance(
        fw.select(X, 2 * X[:, 211] + X[:, 7] + np.sin(X[:, 0] * 99), models="linear").diagnostics
    )
    assert found.is_screened
    assert found.table["column"].to_list()[:2] == ["x211", "x7"]
