"""A table drawn from a seed, in each form that users hold one, and the scikit-learn pipelines that read it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

NUMERIC = ("array", "pandas", "Polars")
FORMS = (*NUMERIC, "pandas, mixed", "Polars, mixed")


@dataclass(frozen=True)
class Shape:
    columns: int
    classes: int
    levels: tuple[int, ...]
    """Of each text column in the mixed forms."""
    hidden: tuple[int, ...]

    @classmethod
    def drawn(cls, seed):
        random = np.random.default_rng(seed)
        levels, hidden = random.integers(3, 16, 2), random.integers(16, 65, random.integers(1, 3))
        return cls(int(random.integers(6, 25)), int(random.integers(3, 9)), (*levels.tolist(),), (*hidden.tolist(),))


@dataclass(frozen=True)
class Table:
    """Correlated columns of unlike scales. A mixed form adds text, gaps in two columns, and labels in text."""

    shape: Shape
    rows: int
    form: str

    @property
    def is_mixed(self):
        return self.form not in NUMERIC

    @cached_property
    def _draws(self):
        random, width = np.random.default_rng(0), self.shape.columns
        mixture, slopes = random.normal(size=(width, width)), random.normal(size=(width, self.shape.classes))
        causes = random.standard_normal((self.rows, width))
        numbers = causes @ ((np.eye(width) + mixture / width**0.5 / 2) * np.geomspace(0.1, 100, width)) + 5
        return numbers, causes @ (slopes * 2 / width**0.5) + random.gumbel(size=(self.rows, self.shape.classes))

    @cached_property
    def X(self):
        numbers, random = self._draws[0], np.random.default_rng(1)
        if self.form == "array":
            return numbers
        columns = {f"x{place}": column.copy() for place, column in enumerate(numbers.T)}
        for place, count in enumerate(self.shape.levels if self.is_mixed else ()):
            columns[f"x{place}"][random.random(self.rows) < 0.05] = np.nan
            columns[f"text{place}"] = _words(count).gather(random.integers(count, size=self.rows))
        frame = pl.DataFrame(columns, nan_to_null=True)
        return frame.to_pandas() if self.form.startswith("pandas") else frame

    @cached_property
    def labels(self):
        numbers = self._draws[1].argmax(axis=1)
        return self._column(_words(self.shape.classes).gather(numbers) if self.is_mixed else pl.Series(numbers))

    @cached_property
    def values(self):
        return self._column(pl.Series(self._draws[1][:, 0]))

    def _column(self, series):
        if self.form == "array":
            return series.to_numpy().copy()
        return pd.Series(series.to_pandas(), name="y") if self.form.startswith("pandas") else series.alias("y")

    def pipeline(self, *steps):
        """scikit-learn's way to the same inputs, and then `steps`."""
        if not self.is_mixed:
            return make_pipeline(StandardScaler(), *steps)
        numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        names, width = list(self.X.columns), self.shape.columns
        return make_pipeline(make_column_transformer((numbers, names[:width]), (levels, names[width:])), *steps)


def _words(count):
    return pl.Series([f"kind {chr(ord('a') + place)}" for place in range(count)])
