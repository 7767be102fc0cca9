"""The built-in column transformers, against scikit-learn, SciPy and Polars."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn import impute, preprocessing

from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.encoder import fit_encoder
from foldwise.data.preprocessing.new_levels import with_new_levels
from foldwise.data.preprocessing.piecewise_linear import PiecewiseLinearEmbedding
from foldwise.data.preprocessing.training_data import EarlierChunks, TrainingData
from foldwise.data.table.schema import infer_schema

N_ROWS = 301
CONFIGS = [EncoderConfig(), EncoderConfig("standard", max_levels=2), EncoderConfig("robust", 4, 3, calendar=True)]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    hours = rng.integers(20_000, size=N_ROWS).tolist()
    columns = {
        "x": rng.lognormal(size=N_ROWS),
        "z": np.where(rng.random(N_ROWS) < 0.2, np.nan, rng.normal(size=N_ROWS)),
        "kind": rng.choice(list("bcde"), N_ROWS, p=[0.1, 0.5, 0.3, 0.1]),
        "when": [datetime(2020, 1, 1) + timedelta(hours=hour) for hour in hours],
    }
    return pl.DataFrame(columns)


def fit(config, X, rows=None, weights=None):
    schema = infer_schema(X)
    features = schema.features(X)
    rows = np.arange(len(features)) if rows is None else rows
    weights = np.ones(len(features)) if weights is None else weights
    return fit_encoder(config, schema, features, rows, weights), schema


def sparse_block(encoder, design):
    shape = (len(design.starts) - 1, encoder.sparse_width)
    return csr_array((design.values, design.indices, design.starts), shape).toarray()


def encode(encoder, schema, X):
    """The design matrix as a frame, with the outputs' names."""
    design = encoder.transform(schema.features(X), dtype=np.float64)
    names = encoder.dense_names(schema) + [str(name) for name in encoder.sparse_names(schema)]
    return pl.DataFrame(np.hstack([design.dense, sparse_block(encoder, design)]), names, orient="row")


def test_imputation_scaling_and_one_hot_encoding_match_scikit_learn(table):
    X = table.drop("when")
    encoded = encode(*fit(EncoderConfig("standard"), X), X)
    imputed = impute.SimpleImputer(add_indicator=True).fit_transform(X["x", "z"].to_numpy())
    one_hot = preprocessing.OneHotEncoder(sparse_output=False).fit_transform(X.select("kind").to_numpy())
    assert encoded.columns == ["x", "z", "z is missing", "kind=b", "kind=c", "kind=d", "kind=e"]
    expected = np.hstack([preprocessing.scale(imputed[:, :2]), imputed[:, 2:], one_hot])
    np.testing.assert_allclose(encoded, expected, atol=1e-6)


def test_robust_scaling_is_scikit_learns_with_a_soft_clip(table):
    X = table.select("x")
    scaled = preprocessing.robust_scale(X.to_numpy())
    expected = scaled / np.sqrt(1 + (scaled / 3) ** 2)
    np.testing.assert_allclose(encode(*fit(EncoderConfig("robust"), X), X), expected, atol=1e-6)


def test_the_piecewise_linear_embedding_is_a_linear_spline_basis(table):
    X = table.select("x")
    encoder, schema = fit(EncoderConfig(bins=5), X)
    knots = encoder.find(PiecewiseLinearEmbedding).knots
    np.testing.assert_allclose(knots, np.quantile(X["x"], np.linspace(0, 1, 6), method="inverted_cdf"))
    new_rows = pl.DataFrame({"x": np.linspace(-1, 30, 200)})
    spline = preprocessing.SplineTransformer(degree=1, knots=knots[:, None], extrapolation="constant")
    expected = spline.fit(X.to_numpy()).transform(new_rows.to_numpy())
    np.testing.assert_allclose(encode(encoder, schema, new_rows).drop("x"), expected, atol=1e-6)


def test_calendar_outputs_are_named_for_the_dates_that_set_them(table):
    X = table.select("when", "kind", later=pl.col("when") + timedelta(days=40, hours=5))
    encoded = encode(*fit(EncoderConfig(calendar=True), X), X)
    for name in ("when", "later"):
        for part, pattern in (("month", "%b"), ("weekday", "%a"), ("hour", "%-H")):
            levels = X[name].dt.strftime(pattern)
            for level in levels.unique():
                np.testing.assert_array_equal(encoded[f"{name} {part}={level}"], levels == level)


def test_an_unseen_level_is_all_zeros_unless_infrequent_levels_are_pooled(table):
    X = table.select("kind")
    new_rows = pl.DataFrame({"kind": ["c", "b", "unseen"]})
    assert encode(*fit(EncoderConfig(), X), new_rows).rows() == [(0, 1, 0, 0), (1, 0, 0, 0), (0, 0, 0, 0)]
    pooled = encode(*fit(EncoderConfig(max_levels=2), X), new_rows)
    assert pooled.columns == ["kind=c", "kind=d", "kind is another level"]
    assert pooled.rows() == [(1, 0, 0), (0, 0, 1), (0, 0, 1)]


def test_a_sparse_matrix_is_scaled_without_centring():
    X = csr_array(np.array([[0, -4.0, 0], [2, 0, 0], [1, 1, 0]]))
    encoded = encode(*fit(EncoderConfig("peak"), X), X)
    assert encoded.columns == ["x0", "x1", "x2"]
    np.testing.assert_array_equal(encoded, preprocessing.maxabs_scale(X.toarray()))


@pytest.mark.parametrize("config", CONFIGS)
def test_it_learns_only_from_the_folds_rows_that_have_weight(config, table):
    weights = (np.arange(N_ROWS) >= 50).astype(float)
    on_fold = fit(config, table, np.arange(100), weights)
    on_copy = fit(config, table[50:100])
    assert encode(*on_fold, table).equals(encode(*on_copy, table))


@pytest.mark.parametrize("config", CONFIGS)
def test_transform_sparse_gives_the_sparse_block_of_transform(config, table, monkeypatch):
    monkeypatch.setattr("foldwise.data.preprocessing.fused._BLOCK_CELLS", 100)
    encoder, schema = fit(config, table)
    features = schema.features(table)
    rows = np.arange(N_ROWS)[::-2].copy()
    expected = sparse_block(encoder, encoder.transform(features, rows))
    np.testing.assert_array_equal(sparse_block(encoder, encoder.transform_sparse(features, rows, np.float32)), expected)
    assert np.count_nonzero(expected, axis=1).max() <= encoder.nonzeros_per_row(features)


@pytest.mark.parametrize("config", [EncoderConfig(), EncoderConfig("robust", 4, calendar=True)])
def test_growing_adds_outputs_and_keeps_the_old_ones(config, table):
    first = table[:20]
    encoder, schema = fit(config, first)
    later = table[20:].with_columns(pl.col("kind").replace("e", "a"), x=pl.when(pl.col("x") < 3).then("x"))
    new_schema = with_new_levels(schema, later)
    chunk = TrainingData(new_schema, new_schema.features(later), np.arange(len(later)), np.ones(len(later)))
    numbers = schema.features(first).numbers
    extremes = np.stack([np.nanmin(numbers, axis=0), np.nanmax(numbers, axis=0)])
    grown, new_positions = encoder.grow(chunk, EarlierChunks(schema, extremes))
    grown.check(new_schema)
    before = encode(encoder, schema, first)
    after = encode(grown, new_schema, first)
    assert after[:, new_positions.tolist()].equals(before)
    added = after.drop(before.columns)
    assert {"x is missing", "kind=a"} <= set(added.columns)
    assert not added.to_numpy().any()
