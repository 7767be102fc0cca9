"""pyproject.toml declares what the source imports, and nothing else. `make installs` tries the bounds."""

import ast
import re
import sys
from importlib.metadata import packages_distributions

from tests.installs import ROOT, SETTINGS

PROJECT = SETTINGS["project"]
# Imported only to give a pandas frame back to a pipeline whose user passed one.
THE_USERS_OWN = {"pandas"}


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
    distributions, extras = packages_distributions(), PROJECT["optional-dependencies"]
    imported = {normalised(distributions.get(package, [package])[0]) for package in packages}
    declared = {normalised(line) for line in (*PROJECT["dependencies"], *extras["dask"], *extras["export"])}
    assert imported - THE_USERS_OWN == declared
