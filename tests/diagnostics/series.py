"""Tables whose rows are not independent."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

import foldwise as fw


def days(n_rows):
    return pl.Series(np.datetime64("2020-01-01") + np.arange(n_rows))


def autoregressive(rng, shape):
    """AR(1) at 0.9 along the first axis, with unit variance."""
    return lfilter([np.sqrt(0.19)], [1, -0.9], rng.normal(size=(shape[0] + 100, *shape[1:])), axis=0)[100:]


def random_walks(seed=0, n_rows=600):
    x, y = np.random.default_rng(seed).normal(size=(n_rows, 2)).cumsum(axis=0).T
    return pl.DataFrame({"date": days(n_rows), "x": x, "y": y})


def findings_of(table, **options):
    result = fw.select(table, target="y", **{"models": "linear", "n_jobs": 1, "refit": False, **options})
    return {finding.title: str(finding) for finding in result.diagnostics.findings}
