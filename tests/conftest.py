import os
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest

from foldwise.cli import main
from foldwise.execution import scheduler

ROOT = Path(__file__).parents[1]
_QUIET = ("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update")


@pytest.fixture(scope="session")
def penguins_path():
    return ROOT / "examples" / "penguins.csv"


@pytest.fixture(scope="session")
def public_data():
    """The folder of published, practice and everyday tables, which belong to others and are not shipped."""
    folder = Path(os.environ.get("FOLDWISE_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no public data at {folder}; set FOLDWISE_DATA")
    return folder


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


@pytest.fixture(scope="module")
def cluster():
    """Two worker processes on this machine."""
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with pytest.importorskip("distributed").LocalCluster(2, threads_per_worker=1, silence_logs=50, **loopback) as local:
        yield local


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would then never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def no_workers_from_earlier_tests(monkeypatch):
    """Otherwise a short search could go to another test's worker processes, where this one's patches do not hold."""
    monkeypatch.setattr(scheduler, "_workers", scheduler._WorkerProcesses())


@pytest.fixture
def in_batches(monkeypatch):
    """Call it to have even a small file read in many batches."""

    def shrink(size=4999):
        monkeypatch.setattr("foldwise.data.table.batches.BATCH_BYTES", size)
        monkeypatch.setattr("foldwise.data.formats.chunking._HEAD_LINES", 250)
        monkeypatch.setattr("foldwise.data.formats.chunking._BYTES_PER_COLUMN", 100)

    return shrink


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["foldwise", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run
