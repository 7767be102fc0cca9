"""docs/api.md names everything that is public, with the signature that the code has."""

import inspect
import re
from dataclasses import MISSING, fields, is_dataclass
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import foldwise as fw

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
REFERENCE = re.sub(r"```python.*?```", "", PAGE, flags=re.DOTALL)
ARGUMENTS = r"(\((?:[^()]|\([^()]*\))*\))?"
DOCUMENTED = dict(re.findall(rf"fw\.([\w.]*\w){ARGUMENTS}", REFERENCE))
MODULES = ("info", "losses", "plot")
KINDS = {
    "networks": ["MLPClassifier", "MLPRegressor"],
    "linear models": ["SoftmaxClassifier", "PolynomialRegressor"],
    "classifiers": ["MLPClassifier", "SoftmaxClassifier"],
    "regressors": ["MLPRegressor", "PolynomialRegressor"],
    "estimators": ["MLPClassifier", "MLPRegressor", "SoftmaxClassifier", "PolynomialRegressor"],
}


def parameters(function):
    listed = inspect.signature(function).parameters.values()
    return {one.name: (one.kind, one.default) for one in listed if one.name != "self"}


def assert_signature(thing, written):
    actual = parameters(thing)
    for field in fields(thing) if is_dataclass(thing) else ():
        if field.default_factory is not MISSING:
            actual[field.name] = (actual[field.name][0], field.default_factory())
    assert list(parameters(eval(f"(lambda {written[1:-1]}: None)", {"np": np})).items()) == list(actual.items()), thing


def table_after(text):
    """Each row's cells."""
    lines = re.search(r"(?:^\|.*\n)+", PAGE[PAGE.index(text) :], re.MULTILINE)[0].splitlines()
    return [line.strip("| ").split(" | ") for line in lines[2:]]


def members_in(cell):
    return re.findall(rf"`(\w+){ARGUMENTS}`", cell)


def assert_members(thing, cell):
    for name, written in members_in(cell):
        member = getattr(thing, name)
        if written or inspect.ismethod(member):
            assert_signature(member, written)


@pytest.fixture(scope="module")
def fitted(penguins_path):
    table = fw.read_table(penguins_path).drop_nulls()
    X, labels, masses = table.select("bill_length_mm", "island"), table["sex"], table["body_mass_g"]
    models = {name: getattr(fw, name)().fit(X, labels if "Cl" in name else masses) for name in KINDS["estimators"]}
    result = fw.select(X, labels, models="network", cv=2)
    grid = fw.Search(fw.PolynomialRegressor(), {"degree": [1, 2]})
    return models | {"result": result, "blends": result.model, "search": grid.fit(X, masses)}


def test_every_public_name_is_there():
    public = {*fw.__all__, *(f"{module}.{name}" for module in MODULES for name in getattr(fw, module).__all__)}
    assert set(DOCUMENTED) - {"Search.fit"} == public


@pytest.mark.parametrize("name", [name for name in DOCUMENTED if not name.endswith((*MODULES, "Error", "Result"))])
def test_a_signature_is_the_codes(name):
    assert_signature(attrgetter(name)(fw), DOCUMENTED[name])


def test_the_results_members(fitted):
    cells = [row[0] for row in table_after("It returns a `fw.Result`")]
    assert_members(fitted["result"], ", ".join(cells))
    public = {name for name in dir(fitted["result"]) if not name.startswith("_")} - {"diagnostics"}
    assert {name for cell in cells for name, _ in members_in(cell)} == public


def test_the_members_of_fitted_models(fitted):
    for cell, kinds, _ in table_after("### Fitted models"):
        for kind in kinds.split(", "):
            for name in KINDS.get(kind, [kind]):
                assert_members(fitted[name], cell)


def test_a_searchs_attributes(fitted):
    for cell, _ in table_after("| Attribute |"):
        assert_members(fitted["search"], cell)
