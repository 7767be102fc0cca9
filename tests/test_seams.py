"""Code asks a loss, a family or a metric for what it needs, and never which one it has."""

import ast
from pathlib import Path

import pytest

import foldwise
from foldwise.automl.portfolio import FAMILIES
from foldwise.losses.definitions import LOSSES
from foldwise.metrics.definitions import METRICS

SOURCE = Path(foldwise.__file__).parent
LOSS_WORDS = {*LOSSES, *(type(loss).__name__ for loss in LOSSES.values()), "fused_loss"}


def words_tested(source):
    """The strings, class names and `fused_loss`s in each comparison, `isinstance` call and `case`, with its line."""
    for node in ast.walk(ast.parse(source)):
        is_type_test = isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("isinstance", "issubclass")
        if is_type_test or isinstance(node, ast.Compare | ast.MatchValue | ast.MatchClass):
            for part in ast.walk(node):
                name = getattr(part, "id", None) or getattr(part, "attr", "")
                if isinstance(part, ast.Constant):
                    yield part.value, node.lineno
                elif name[:1].isupper() or name == "fused_loss":
                    yield name, node.lineno


@pytest.mark.parametrize(
    ("words", "own_modules"),
    [
        (LOSS_WORDS, ("losses/",)),
        ({*FAMILIES, *(type(family).__name__ for family in FAMILIES.values())}, ()),
        (set(METRICS), ()),
    ],
    ids=["loss", "family", "metric"],
)
def test_no_code_asks_which_one_it_has(words, own_modules):
    found = [
        f"{name}:{line} tests {word}"
        for path in SOURCE.rglob("*.py")
        if not (name := path.relative_to(SOURCE).as_posix()).startswith(own_modules)
        for word, line in words_tested(path.read_text("utf-8"))
        if word in words
    ]
    assert found == []


@pytest.mark.parametrize(
    "source",
    [
        'loss.name in ("binary_crossentropy", "other")',
        "isinstance(loss, SquaredError)",
        "coding.loss.fused_loss == 3",
        'match name:\n    case "mean_squared_error": pass',
    ],
)
def test_the_check_sees_each_way_of_asking(source):
    assert LOSS_WORDS & {word for word, _ in words_tested(source)}
