import os
from pathlib import Path

import pytest

from foldwise.selection import scheduler

ROOT = Path(__file__).parents[1]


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


@pytest.fixture(autouse=True)
def no_workers_from_earlier_tests(monkeypatch):
    """Otherwise a short search could go to another test's worker processes, where this one's patches do not hold."""
    monkeypatch.setattr(scheduler, "_workers", scheduler._Workers())
