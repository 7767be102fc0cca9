"""A new column transformer is one class and one registry entry. Models, names and the model file follow."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import foldwise as fw
from foldwise.arrays import Floats
from foldwise.data.preprocessing.base import DenseTransformer, SparseBlock, SparseTransformer
from foldwise.data.preprocessing.encoder import TRANSFORMERS
from foldwise.data.table.features import FIRST_LEVEL


@dataclass(frozen=True, eq=False)
class MeanTargetEncoder(DenseTransformer):
    """Replaces the first categorical column by its levels' mean targets."""

    level_means: Floats
    overall_mean: float

    @classmethod
    def applies_to(cls, config, schema):
        return bool(schema.categories)

    @classmethod
    def fit(cls, config, data):
        codes = data.features.codes[data.rows, 0]
        targets = data.targets[data.rows, 0]
        n_codes = FIRST_LEVEL + len(data.schema.categories[0].levels)
        counts = np.bincount(codes, minlength=n_codes)
        return cls(np.bincount(codes, targets, n_codes) / np.maximum(counts, 1), float(targets.mean()))

    @property
    def width(self):
        return 1

    @property
    def means(self):
        return np.array([self.overall_mean])

    def transform(self, features, rows):
        return self.level_means[features.codes[rows, :1]]

    def output_names(self, schema):
        return [f"{schema.categories[0].name}_mean"]

    def is_valid(self, config, schema):
        return self.level_means.shape == (FIRST_LEVEL + len(schema.categories[0].levels),)


@dataclass(frozen=True, eq=False)
class OddIndicator(SparseTransformer):
    """1 where the first numeric column is an odd number."""

    @classmethod
    def applies_to(cls, config, schema):
        return bool(schema.numbers)

    @classmethod
    def fit(cls, config, data):
        return cls()

    @property
    def width(self):
        return 1

    def transform(self, features, rows, dtype):
        matrix = csr_array(features.numbers[rows, :1] % 2 == 1, dtype=dtype)
        return SparseBlock(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data)

    def nonzeros_per_row(self, features):
        return 0.5

    def output_names(self, schema):
        return [f"{schema.numbers[0].name}_is_odd"]

    def is_valid(self, config, schema):
        return True


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(TRANSFORMERS, "MeanTargetEncoder", MeanTargetEncoder)
    monkeypatch.setitem(TRANSFORMERS, "OddIndicator", OddIndicator)


@pytest.fixture(scope="module")
def data():
    """No model can learn this parity from the built-in transformers' outputs."""
    rng = np.random.default_rng(0)
    n = rng.integers(10**6, size=400)
    level = rng.integers(4, size=400)
    return pl.DataFrame({"n": n, "kind": np.array(list("abcd"))[level]}), level + 5.0 * (n % 2)


def test_a_linear_model_uses_and_names_the_new_outputs(data):
    X, y = data
    model = fw.PolynomialRegressor(max_levels=1).fit(X, y)
    assert model.terms_[:2] == ["n", "kind_mean"]
    assert model.terms_[-1] == model.summary()["term"][-1] == "n_is_odd"
    assert model.formula().text.endswith("*n_is_odd")

    is_pooled = X["kind"] != model.terms_[2].removeprefix("kind=")
    kind_mean = X.with_columns(y=y).select(pl.col("y").mean().over("kind"))["y"]
    design = np.column_stack([np.ones(len(y)), X["n"], kind_mean, is_pooled, X["n"] % 2])
    np.testing.assert_allclose(model.predict(X), design @ np.linalg.lstsq(design, y)[0], atol=1e-8)


@pytest.mark.parametrize("model", [fw.PolynomialRegressor(2), fw.SoftmaxClassifier(), fw.MLPRegressor(8, epochs=60)])
def test_every_family_learns_from_them_and_is_saved_with_them(model, data, tmp_path):
    X, y = data
    target = y > 4 if isinstance(model, fw.SoftmaxClassifier) else y
    model.fit(X[:300], target[:300])
    assert model.score(X[300:], target[300:]) > 0.95
    fw.save(model, tmp_path / "model")
    np.testing.assert_array_equal(fw.load(tmp_path / "model").predict(X), model.predict(X))


def test_select_fits_them_on_each_fold(data):
    X, y = data
    result = fw.select(X, y, task="regression", models="linear", metric="rmse", n_jobs=1)
    assert result.estimate.value < 0.1


def test_a_file_with_an_unknown_transformer_asks_for_an_upgrade(data, tmp_path, monkeypatch):
    fw.save(fw.PolynomialRegressor().fit(*data), tmp_path / "model")
    monkeypatch.delitem(TRANSFORMERS, "OddIndicator")
    with pytest.raises(fw.InputError, match=r'"OddIndicator".*Upgrade'):
        fw.load(tmp_path / "model")
