import sys

import pytest

from foldwise.cli import main


@pytest.fixture
def in_batches(monkeypatch):
    """Call it to have even a small file read in many batches."""

    def shrink(size=4999):
        monkeypatch.setattr("foldwise.data.batches.BATCH_BYTES", size)
        monkeypatch.setattr("foldwise.data.reading.pieces._HEAD_LINES", 250)
        monkeypatch.setattr("foldwise.data.reading.pieces._BYTES_A_COLUMN", 100)

    return shrink


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["foldwise", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run
