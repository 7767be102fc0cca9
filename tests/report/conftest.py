import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def table():
    """`strong` and `weak` drive every target, and `noise` and `kind` none."""
    random = np.random.default_rng(0)
    strong, weak, noise = random.normal(size=(3, 600))
    signal = 3 * strong + weak
    return pl.DataFrame(
        {
            "strong": strong,
            "weak": weak,
            "noise": noise,
            "kind": random.choice(["a", "b", "c"], 600),
            "amount": signal + random.normal(size=600),
            "answer": np.where(signal + random.logistic(size=600) > 1, "yes", "no"),
            "grade": np.array(["low", "mid", "top"])[np.digitize(signal + random.logistic(size=600), [-1.5, 1.5])],
            "warm": (signal + random.logistic(size=600) > 0).astype(int),
            "wet": (weak + random.logistic(size=600) > 0).astype(int),
        }
    )


@pytest.fixture(scope="session")
def posed(table):
    return lambda *targets: table.select("strong", "weak", "noise", "kind", *targets)
