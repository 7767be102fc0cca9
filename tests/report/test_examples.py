import pytest

from tests.report import notebooks

EXPECTED = {
    "information": [
        "[1.    3.322]",
        "2.585 bits",
        "mean length 1.75 bits",
        "Cross-entropy 2.5 bits",
        "nats = 2.5 bits",
    ],
    "three_losses": ["accuracy 8", "validation loss 0.00, accuracy 100%"],
    "softmax_regression": ["Loss 0.1588", "[1 0 2]"],
    "choosing_a_degree": ["leave-one-out: 3", "Test MSE 0.0118"],
}


@pytest.mark.parametrize("notebook", notebooks.NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_its_page_follows_it(notebook, monkeypatch):
    monkeypatch.chdir(notebook.parent)
    monkeypatch.delenv("ZOO_CSV", raising=False)
    cells = notebooks.run(notebook)
    printed = "".join(cell.printed for cell in cells)
    page = notebooks.page_of(notebook).read_text("utf-8")
    assert [text for text in EXPECTED[notebook.stem] if text not in printed] == []
    assert [cell.source for cell in cells if cell.source not in page] == [], "run `make example-pages`"
    assert page.count("![") == len(notebooks.pictures(notebook, cells)) > 0


def test_softmax_regression_on_the_zoo_table(public_data, monkeypatch):
    monkeypatch.setenv("ZOO_CSV", str(public_data / "published" / "data-04-zoo.csv"))
    cells = notebooks.run(notebooks.ROOT / "examples" / "softmax_regression.py")
    assert "Loss 0.0549; 100%" in "".join(cell.printed for cell in cells)
