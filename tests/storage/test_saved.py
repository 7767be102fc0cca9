"""Files that earlier versions wrote. A failure means that users' models would break: fix the code, not the file."""

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.storage.migrations import FORMAT_VERSION
from tests.storage.forgery import unpack
from tests.storage.write_saved import KINDS, SAVED, fixture_folder, predictions

pytestmark = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("kind", KINDS)
def test_it_loads_and_predicts_as_it_did(kind, version, tmp_path):
    path = fixture_folder(version) / f"{kind}.foldwise"
    header, _ = unpack(path.read_bytes())
    assert header["format"] == version
    model = fw.load(path)
    np.testing.assert_allclose(predictions(kind, model), np.loadtxt(path.with_suffix(".txt")), rtol=1e-5, atol=1e-6)
    fw.save(model, tmp_path / "again")
    np.testing.assert_array_equal(predictions(kind, fw.load(tmp_path / "again")), predictions(kind, model))


def test_the_blend_has_several_members_and_remembers_its_number_formats(version):
    model = fw.load(fixture_folder(version) / "blend.foldwise")
    as_text = pl.read_csv(SAVED / "rows.csv", separator=";", infer_schema=False)
    row_by_row = [model.predict_proba(as_text[row])[0] for row in range(20)]
    np.testing.assert_allclose(row_by_row, np.loadtxt(fixture_folder(version) / "blend.txt"), rtol=1e-5, atol=1e-6)
    assert len(model.members) > 1


def test_the_regression_blend_keeps_its_intervals_and_novelty_detection(version):
    model = fw.load(fixture_folder(version) / "regression_blend.foldwise")
    rows = fw.read_table(SAVED / "rows.csv")
    low, high = model.predict_interval(rows, 0.9).T
    weights = rows["weight"].to_numpy()
    assert 0.85 < ((low <= weights) & (weights <= high)).mean() < 1
    assert "price" in model.unusual(rows[:1].with_columns(price=1e7))[0]


def test_linear_models_keep_their_term_names(version):
    pooled = fw.load(fixture_folder(version) / "pooled_levels.foldwise")
    assert pooled.terms_ == ["colour=blue", "colour is another level", "grade=high", "grade is another level"]
    softmax = fw.load(fixture_folder(version) / "softmax.foldwise")
    assert softmax.terms_ == ["price", "width", "day", "width is missing", "colour=blue", "colour=green", "colour=red"]
