"""`python -m benchmarks`, on a page and suites of the test's own."""

import platform

import numpy as np
import pytest

from benchmarks.__main__ import main
from benchmarks.page import PAGE, sections

SUITES = {
    "sound": r"import sys; print('| 2× \\1 |', *sys.argv[1:])",
    "broken": "print('| half a table |'); raise SystemExit(1)",
    "silent": "",
}
NAMES = ("broken", "sound.first numpy", "sound.second", "silent")
BEFORE = "".join(f"Prose.\n\n<!-- suite {name} -->\nold\n<!-- end -->\n\n" for name in NAMES)


@pytest.fixture
def page(tmp_path, monkeypatch):
    (tmp_path / "benchmarks").mkdir()
    for name, source in {"__init__": "", **SUITES}.items():
        (tmp_path / "benchmarks" / f"{name}.py").write_text(source, "utf-8")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.md").write_text(BEFORE)
    return tmp_path / "page.md"


def test_a_suite_rewrites_only_its_own_section(page):
    main(["sound.first"], page)
    head, _, tail = BEFORE.partition("numpy -->\nold\n")
    written = page.read_text("utf-8")
    assert written.startswith(f"{head}numpy -->\n\n| 2× \\1 | first\n\n*")
    assert written.endswith(f"numpy {np.__version__}.*\n\n{tail}")
    assert f"Python {platform.python_version()}" in written
    main(["sound.first"], page)
    assert page.read_text("utf-8") == written


def test_a_suite_runs_all_its_parts(page):
    main(["sound"], page)
    assert "| first" in page.read_text("utf-8")
    assert "| second" in page.read_text("utf-8")


def test_a_failure_keeps_its_section_and_stops_no_other(page):
    with pytest.raises(SystemExit, match=r"left as they were: broken, silent\."):
        main([], page)
    written = page.read_text("utf-8")
    assert "broken -->\nold\n" in written
    assert "silent -->\nold\n" in written
    assert "| second" in written


def test_an_unknown_suite_is_refused_before_any_runs(page):
    with pytest.raises(SystemExit, match="no section for sond"):
        main(["sound", "sond"], page)
    assert page.read_text() == BEFORE


def test_the_real_page_has_a_section_for_every_suite_and_no_other():
    sources = {path.stem: path.read_text("utf-8") for path in (PAGE.parents[1] / "benchmarks").glob("[a-z]*.py")}
    suites = {name for name, source in sources.items() if '__name__ == "__main__"' in source}
    assert {name.split(".")[0] for name in sections(PAGE)} == suites
    assert PAGE.read_text("utf-8").count("<!-- end -->") == len(sections(PAGE))
