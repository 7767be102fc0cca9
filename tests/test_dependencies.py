"""pyproject.toml declares what the source imports, and nothing else. `make installs` tests the version bounds."""

import ast
import re
import sys
from importlib.metadata import packages_distributions

from tests.installs import ROOT, SETTINGS

PROJECT = SETTINGS["project"]
# Imported only to return a pandas frame to a user who passed one, and so has it installed.
NOT_REQUIRED = {"pandas"}


def normalised(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def imported_modules():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_imports_and_declarations_agree():
    packages = {name.partition(".")[0] for name in imported_modules()} - sys.stdlib_module_names - {"foldwise"}
    distributions = packages_distributions()
    extras = PROJECT["optional-dependencies"]
    imported = {normalised(distributions.get(package, [package])[0]) for package in packages}
    declared = {normalised(line) for line in (*PROJECT["dependencies"], *extras["dask"], *extras["export"])}
    assert imported - NOT_REQUIRED == declared


def test_every_dependency_is_pinned_for_development():
    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    pinned = {normalised(line) for line in lines if not line.startswith("#")}
    assert set(map(normalised, PROJECT["dependencies"])) <= pinned


def test_packages_whose_private_parts_are_overridden_have_upper_bounds():
    bounded = {normalised(line) for line in PROJECT["dependencies"] if "<" in line}
    assert {"numba", "llvmlite"} <= bounded
