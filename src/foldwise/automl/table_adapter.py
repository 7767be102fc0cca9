"""Feeding a table with text and gaps to another library's estimator."""

from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from foldwise.data.dataset.dataset import Dataset
from foldwise.data.preprocessing.config import MAX_LEVELS, EncoderConfig
from foldwise.data.preprocessing.encoder import fit_encoder
from foldwise.data.table.frames import as_frame
from foldwise.data.table.schema import Schema
from foldwise.data.table.stored import materialize


class TableColumns(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Picks the schema's columns from a table, and unless `raw` turns them into numbers by foldwise's encoder."""

    def __init__(self, schema: Schema, raw: bool = False) -> None:
        self.schema = schema
        self.raw = raw

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.raw:
            return self
        features = self.schema.features(X)
        rows = np.arange(len(features))
        self.encoder_ = fit_encoder(
            EncoderConfig(max_levels=MAX_LEVELS), self.schema, features, rows, np.ones(len(rows))
        )
        return self

    def transform(self, X: Any) -> Any:
        if self.raw:
            return _for_scikit_learn(
                as_frame(materialize(X)).select(c.name for c in self.schema.columns if c.kind != "ignored")
            )
        design = self.encoder_.transform(self.schema.features(X), dtype=np.float64)
        shape = (len(design.dense), self.encoder_.sparse_width)
        return np.hstack([design.dense, csr_array((design.values, design.indices, design.starts), shape).toarray()])


def _for_scikit_learn(frame: pl.DataFrame) -> Any:
    """`make_column_selector` takes only pandas frames, and whoever uses it has pandas."""
    try:
        import pandas as pd
    except ImportError:
        return frame
    return pd.DataFrame({series.name: series.to_numpy() for series in frame.iter_columns()})


def with_table_columns(estimator: Any, dataset: Dataset) -> Any:
    """The estimator, behind a step that gives it the columns in a form that it can take."""
    if not dataset.schema.named and dataset.features.is_complete and len(dataset.schema.numbers) == dataset.X.shape[1]:
        return estimator
    raw = dataset.schema.named and _prepares_columns(estimator)
    return Pipeline([("columns", TableColumns(dataset.schema, raw)), ("model", estimator)])


def _prepares_columns(estimator: Any) -> bool:
    """Whether it is a pipeline, or a search over one, whose first step expects the raw columns."""
    steps = getattr(getattr(estimator, "estimator", estimator), "steps", None)
    if not steps or isinstance(first := steps[0][1], str | None):
        return False
    return isinstance(first, ColumnTransformer) or bool(get_tags(first).input_tags.categorical)
