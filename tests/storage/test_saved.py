"""Files that earlier versions wrote. A failure here means that users' models would break: mend the code."""

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from tests.storage.write_saved import KINDS, SAVED, answers


@pytest.mark.parametrize("kind", KINDS)
def test_it_loads_and_predicts_as_it_did(kind):
    model, expected = fw.load(SAVED / f"{kind}.foldwise"), np.loadtxt(SAVED / f"{kind}.txt")
    np.testing.assert_allclose(answers(model, fw.read_table(SAVED / "rows.csv")[:20]), expected, rtol=1e-5, atol=1e-6)


def test_the_blend_has_several_members_and_remembers_its_spellings():
    model = fw.load(SAVED / "blend.foldwise")
    as_written = pl.read_csv(SAVED / "rows.csv", separator=";", infer_schema=False)
    alone = [model.predict_proba(as_written[row])[0] for row in range(20)]
    np.testing.assert_allclose(alone, np.loadtxt(SAVED / "blend.txt"), rtol=1e-5, atol=1e-6)
    assert len(model.members) > 1


def test_the_regression_blend_keeps_its_intervals_and_its_knowledge_of_the_rows():
    model, rows = fw.load(SAVED / "regression_blend.foldwise"), fw.read_table(SAVED / "rows.csv")
    low, high = model.predict_interval(rows, 0.9).T
    assert 0.85 < ((low <= rows["weight"].to_numpy()) & (rows["weight"].to_numpy() <= high)).mean() < 1
    assert "price" in model.unusual(rows[:1].with_columns(price=1e7))[0]
