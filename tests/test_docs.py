"""Every example in the README and the manual runs, and every link and make target is there."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# tests/report/test_examples.py runs the pages under docs/examples, from their notebooks.
MANUAL = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*MANUAL, *sorted((ROOT / "docs" / "examples").glob("*.md")), ROOT / "examples" / "README.md"]
# tests/installs.py does the installing, and these tests run under make.
SETTING_UP = re.compile(r"^(pip install|make) .*\n", re.MULTILINE)


def text_of(page):
    return page.read_text("utf-8")


def shell(script):
    program = f'foldwise() {{ "$PYTHON" -m foldwise "$@"; }}\n{SETTING_UP.sub("", script)}'
    environment = os.environ | {"PYTHON": sys.executable, "COLUMNS": "120"}
    return subprocess.run(["sh", "-ec", program], env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def words(output):
    return output.replace("─", " ").split()


@pytest.mark.parametrize("page", [page for page in MANUAL if BLOCK.search(text_of(page))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    """A page's blocks run in order, in one folder and one namespace."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, block in BLOCK.findall(text_of(page)):
        if "SCHEDULER" in block:
            monkeypatch.setenv("SCHEDULER", request.getfixturevalue("cluster").scheduler_address)
        if "plot.save(" in block:
            monkeypatch.setenv("BROWSER_PATH", str(request.getfixturevalue("chromium")))
        if language == "sh":
            shell(block)
        elif language == "console":
            command, _, printed = block.removeprefix("$ ").partition("\n")
            assert words(shell(command)) == words(printed)
        elif "import keras" not in block:
            exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.peers
def test_the_keras_script_and_its_translation_agree(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    namespace, losses = {}, []
    for _, block in BLOCK.findall(text_of(ROOT / "docs" / "translating.md"))[:3]:
        exec(block, namespace)
        losses.append(namespace.get("loss"))
    assert losses[1] == pytest.approx(losses[2], rel=0.15)


def test_no_example_hides_from_the_tests():
    """The only blocks that do not run are the API's signatures, which test_api_page.py checks."""
    fences = {(page.name, kind) for page in MANUAL for kind in re.findall(r"^```(.*)", text_of(page), re.M)[::2]}
    assert {fence for fence in fences if fence[1] not in ("python", "sh", "console")} == {("api.md", "text")}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_what_a_page_names_is_there(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
    for goal in re.findall(r"(?:^|`)make ([\w-]+)", text_of(page), re.MULTILINE):
        assert f"\n{goal}:" in text_of(ROOT / "Makefile")
    for path in re.findall(r"`(\w+/[\w/]+\.py)`", text_of(page)):
        assert (ROOT / path).exists() or (ROOT / "src" / "foldwise" / path).exists(), path
