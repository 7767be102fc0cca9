import pytest

from foldwise import ReadOptions
from foldwise.data.table.loading import load_table
from foldwise.notes import Interface, word_notes


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load(write):
    """Load text or bytes as a file, with these read options."""
    return lambda content, **options: load_table(write(content), ReadOptions(**options))


@pytest.fixture
def column(load):
    """Read these cells as the column "x" of a table, and return its values and the notes as the CLI words them."""

    def column(cells, separator=",", **options):
        lines = (f'r{row}{separator}"{cell}"\n' for row, cell in enumerate(cells))
        table = load(f"row{separator}x\n" + "".join(lines), **options)
        return table.frame["x"].to_list(), " ".join(word_notes(table.notes, Interface.CLI))

    return column
