import os
from pathlib import Path

import pytest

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
