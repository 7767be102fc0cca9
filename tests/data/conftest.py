import pytest

from foldwise import ReadOptions
from foldwise.data.table.loading import load_table


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load(write):
    return lambda content, **options: load_table(write(content), ReadOptions(**options))


@pytest.fixture
def column(load):
    """Read these cells as the column "x" of a table, and give its values and the notes."""

    def column(cells, separator=",", **options):
        lines = (f'r{row}{separator}"{cell}"\n' for row, cell in enumerate(cells))
        table = load(f"row{separator}x\n" + "".join(lines), **options)
        return table.frame["x"].to_list(), " ".join(table.notes)

    return column
