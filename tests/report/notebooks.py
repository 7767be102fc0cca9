"""Running the example notebooks. As a program, this writes their pages and pictures under docs/."""

import ast
import io
import os
import shutil
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import jupytext
from PIL import Image
from playwright.sync_api import sync_playwright

import foldwise as fw

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "examples").glob("*.py"))


class Cell(NamedTuple):
    source: str
    is_code: bool
    printed: str = ""
    figure: Any = None


def run(notebook):
    """As Jupyter would: a cell that ends in an expression shows its value."""
    namespace = {"__name__": "__main__"}
    cells = []
    for cell in jupytext.read(notebook).cells:
        if cell.cell_type != "code":
            cells.append(Cell(cell.source, is_code=False))
            continue
        tree = ast.parse(cell.source)
        last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.parse("None", mode="eval").body
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(tree, notebook.name, "exec"), namespace)
            value = eval(compile(ast.Expression(last), notebook.name, "eval"), namespace)
        cells.append(Cell(cell.source, True, printed.getvalue(), value))
    return cells


def page_of(notebook):
    return ROOT / "docs" / "examples" / f"{notebook.stem}.md"


def pictures(notebook, cells):
    figures = [cell.figure for cell in cells if cell.figure is not None]
    return {f"{notebook.stem}_{number}.png": figure for number, figure in enumerate(figures, 1)}


def markdown(notebook, cells):
    parts = []
    names = iter(pictures(notebook, cells))
    for cell in cells:
        parts.append(f"```py\n{cell.source}\n```" if cell.is_code else cell.source)
        if cell.printed:
            parts.append(f"```text\n{cell.printed}```")
        if cell.figure is not None:
            parts.append(f"![{cell.figure.layout.title.text}](../pictures/{next(names)})")
    parts.append(f"This page is the output of [examples/{notebook.name}](../../examples/{notebook.name}).")
    return "\n\n".join(parts) + "\n"


def shrink(picture):
    """Quantise to 256 colours, which makes a figure's file much smaller."""
    Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(picture, optimize=True)


def screenshot_report(picture):
    """The top of the penguins' report, down to its first figures."""
    result = fw.select(ROOT / "examples" / "penguins.csv", target="body_mass_g")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ.get("BROWSER_PATH") or shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1040, "height": 800}, device_scale_factor=1.5, offline=True)
        page.set_content(result.to_html())
        page.wait_for_selector("body.drawn")
        first = page.locator("figure").first.bounding_box()
        top = {"x": 0, "y": 0, "width": 1040, "height": first["y"] + first["height"] + 20}
        page.screenshot(path=picture, full_page=True, clip=top)
    shrink(picture)


if __name__ == "__main__":
    screenshot_report(ROOT / "docs" / "pictures" / "report.png")
    for notebook in NOTEBOOKS:
        cells = run(notebook)
        page_of(notebook).write_text(markdown(notebook, cells), "utf-8")
        for name, figure in pictures(notebook, cells).items():
            fw.plot.save(figure, ROOT / "docs" / "pictures" / name, scale=1.25)
            shrink(ROOT / "docs" / "pictures" / name)
