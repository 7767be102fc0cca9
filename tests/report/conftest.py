import os
import shlex
import shutil

import numpy as np
import polars as pl
import pytest

_QUIET = ("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update")


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """A launcher for the installed browser that keeps it from calling home."""
    names = (os.environ.get("BROWSER_PATH", ""), "chromium", "chromium-browser", "google-chrome")
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("no Chromium or Chrome on PATH; install one or set BROWSER_PATH")
    launcher = tmp_path_factory.mktemp("browser") / "chromium"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join([found, *_QUIET, "--disable-sync"])} "$@"\n')
    launcher.chmod(0o755)
    return launcher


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
