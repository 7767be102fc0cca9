"""Running foldwise without a writable folder, in concurrent processes, after a fork, and in threads."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import foldwise as fw

# Of the kernels that a fit needs, the encoder's is the quickest to compile.
ENCODE = """
import numpy as np
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.preprocessing.encoder import fit_encoder
from foldwise.data.table.schema import infer_schema
X = np.array([["a"], ["b"], ["a"]])
schema = infer_schema(X)
features = schema.features(X)
print(*fit_encoder(EncoderConfig(), schema, features, np.arange(3), np.ones(3)).transform(features).indices)
"""
FORK = """
import multiprocessing, sys
import numpy as np, polars as pl, foldwise as fw
from foldwise.data.table import forking

X = np.random.default_rng(0).normal(size=(9000, 3))
frame = pl.DataFrame({"x": X[:, 0], "label": ["red", "Red ", "blue", None] * 2250})
forking._PROBE_TIMEOUT_SECONDS = 1

def fit(rows):
    return fw.MLPRegressor(hidden=(4,), epochs=1).fit(rows, X[:, 1]).predict(rows).sum()

def work(job):
    try:
        return fw.read_table(sys.argv[1]).shape if job == "read" else fit({"array": X, "frame": frame}[job])
    except fw.InputError as error:
        return str(error)

def in_child(job):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(work, [job]).get(60)

assert in_child("read") == work("read") == (344, 8)
assert work("array") == in_child("array")
assert work("frame") == in_child("frame")
assert "spawn" in in_child("read")
"""


def start(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(process):
    out, errors = process.communicate()
    assert process.returncode == 0, errors
    return out.strip(), errors


def test_without_a_writable_folder(tmp_path):
    """Files block the cache folders' paths, because permissions would not stop the root user."""
    install = shutil.copytree(
        Path(fw.__file__).parent, tmp_path / "foldwise", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in (install, *(path for path in install.rglob("*") if path.is_dir())):
        (folder / "__pycache__").touch()
    home = tmp_path / "home"
    home.touch()
    before = set(tmp_path.rglob("*"))
    folders = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "FOLDWISE_CACHE_DIR": "", "TMPDIR": str(tmp_path)}
    assert finish(start(ENCODE, PYTHONPATH=str(tmp_path), **folders))[0] == "0 1 0"
    assert set(tmp_path.rglob("*")) == before


def test_several_processes_fill_a_cold_cache(tmp_path):
    processes = [start(ENCODE, FOLDWISE_CACHE_DIR=str(tmp_path)) for _ in range(3)]
    assert [finish(process)[0] for process in processes] == ["0 1 0"] * 3
    assert finish(start(ENCODE, FOLDWISE_CACHE_DIR=str(tmp_path))) == ("0 1 0", "")
    assert [path.suffix for path in tmp_path.rglob("*") if path.is_file()] == [".bin"]


@pytest.mark.skipif(sys.platform != "linux", reason="fork is the default start method only on Linux")
def test_after_a_fork(penguins_path):
    finish(start(FORK, penguins_path))


def test_from_the_users_threads(penguins_path):
    def work(seed):
        table = fw.read_table(penguins_path)
        model = fw.MLPClassifier(hidden=(8,), epochs=5, random_state=seed).fit(table.drop("species"), table["species"])
        return model.predict_proba(table)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(work, range(8))), [work(seed) for seed in range(8)])
