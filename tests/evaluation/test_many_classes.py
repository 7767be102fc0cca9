"""Files that are predicted and scored by a model of many classes."""

import io

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import foldwise as fw


@pytest.fixture
def labelled(tmp_path):
    random = np.random.default_rng(0)
    y = np.arange(900) % 70
    X = pl.DataFrame(random.normal(size=(70, 4))[y] + 0.5 * random.normal(size=(900, 4)))
    frame = X.with_columns(kind=np.char.add("c", y.astype(str)))
    frame.with_columns(kind=frame["kind"].scatter([5, 800], ["new", "newer"])).write_csv(tmp_path / "rows.csv")
    return fw.SoftmaxClassifier().fit(X, pl.Series("kind", np.char.add("c", y.astype(str)))), X, tmp_path / "rows.csv"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("decision_options", [{}, {"positive": "c3", "costs": (9, 1)}], ids=["plain", "costs"])
def test_a_long_file_gets_the_same_scores_except_auc(labelled, decision_options, in_batches, monkeypatch):
    model, _, path = labelled
    whole = fw.evaluate(model, path, **decision_options)
    in_batches()
    monkeypatch.setattr("foldwise.metrics.logit_summary._MAX_CELLS", 70 * 400)
    summarised = fw.evaluate(model, path, **decision_options)
    assert whole.keys() - summarised.keys() == {"roc_auc"}
    assert any("AUC is left out" in note for note in summarised.notes)
    assert_allclose([score.value for score in summarised.values()], [whole[name].value for name in summarised])


def test_predict_gives_the_top_classes(labelled, command, tmp_path):
    model, X, path = labelled
    saved = tmp_path / "model.foldwise"
    fw.save(model, saved)
    frame = pl.read_csv(io.StringIO(command("predict", saved, path, "--top", 2)[1]))
    assert frame.columns == ["prediction", "top_1", "top_1_probability", "top_2", "top_2_probability", "unusual"]
    assert_array_equal(frame["top_1", "top_2"].to_numpy(), model.predict(X, top=2))
    assert_allclose(frame["top_2_probability"], np.sort(model.predict_proba(X))[:, -2])
    code, _, message = command("predict", saved, path, "--top", 71)
    assert code != 0
    assert "at most 70" in message
