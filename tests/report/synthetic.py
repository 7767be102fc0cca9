"""A synthetic table with a target of each kind, for the tests of the diagnostics, the figures and the report."""

import numpy as np
import polars as pl

N_ROWS = 600


def _make_table():
    """`strong` and `weak` drive the targets, and `noise` and `kind` do not."""
    rng = np.random.default_rng(0)
    strong, weak, noise = rng.normal(size=(3, N_ROWS))
    signal = 3 * strong + weak
    return pl.DataFrame(
        {
            "strong": strong,
            "weak": weak,
            "noise": noise,
            "kind": rng.choice(["a", "b", "c"], N_ROWS),
            "amount": signal + rng.normal(size=N_ROWS),
            "answer": np.where(signal + rng.logistic(size=N_ROWS) > 1, "yes", "no"),
            "grade": np.array(["low", "mid", "top"])[np.digitize(signal + rng.logistic(size=N_ROWS), [-1.5, 1.5])],
            "warm": (signal + rng.logistic(size=N_ROWS) > 0).astype(int),
            "wet": (weak + rng.logistic(size=N_ROWS) > 0).astype(int),
        }
    )


TABLE = _make_table()


def inputs_with(*targets):
    """The four input columns, and these targets."""
    return TABLE.select("strong", "weak", "noise", "kind", *targets)
