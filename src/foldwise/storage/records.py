"""A model as JSON and named arrays, and back. Only the types listed here can be built, so loading runs no code."""

import dataclasses
from collections.abc import Callable
from functools import cache
from importlib import import_module
from inspect import signature
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.column import Column, Spelling
from foldwise.data.encoder import Encoder, Recipe
from foldwise.data.fingerprint import Fingerprint
from foldwise.data.schema import Schema
from foldwise.data.target import TargetCoding
from foldwise.errors import InputError
from foldwise.models.decision import Costs, Decision
from foldwise.models.linear.basis import Basis
from foldwise.models.linear.predictor import LinearPredictor, Uncertainty
from foldwise.models.member import Member
from foldwise.models.model import Model
from foldwise.models.network.predictor import NetworkPredictor
from foldwise.models.residuals import Residuals
from foldwise.models.unusual.ellipsoid import Ellipsoid
from foldwise.models.unusual.pairs import Pairs
from foldwise.models.unusual.profile import Profile
from foldwise.models.unusual.ranges import Ranges

# These names and the fields of their types are the file format. A field may be added, with a default.
_TYPES: dict[str, type] = {
    "Model": Model,
    "Member": Member,
    "Decision": Decision,
    "Costs": Costs,
    "Residuals": Residuals,
    "Profile": Profile,
    "Ranges": Ranges,
    "Ellipsoid": Ellipsoid,
    "Pairs": Pairs,
    "Fingerprint": Fingerprint,
    "Schema": Schema,
    "Column": Column,
    "Spelling": Spelling,
    "TargetCoding": TargetCoding,
    "Encoder": Encoder,
    "Recipe": Recipe,
    "NetworkPredictor": NetworkPredictor,
    "LinearPredictor": LinearPredictor,
    "Basis": Basis,
    "Uncertainty": Uncertainty,
}
# The module of each further type. These bring in scikit-learn, which takes longer than most predictions do.
_LATER_TYPES = {
    "MLPClassifier": "foldwise.models.network.estimators",
    "MLPRegressor": "foldwise.models.network.estimators",
    "SGD": "foldwise.models.network.optimizers",
    "Adam": "foldwise.models.network.optimizers",
    "BaselineClassifier": "foldwise.models.baseline",
    "BaselineRegressor": "foldwise.models.baseline",
    "ConstantPredictor": "foldwise.models.baseline",
    "PolynomialRegressor": "foldwise.models.linear.polynomial_regressor",
    "SoftmaxClassifier": "foldwise.models.linear.softmax_classifier",
}
_PLAIN = frozenset({type(None), bool, int, float, str})


def _type_named(name: str) -> type | None:
    return getattr(import_module(_LATER_TYPES[name]), name) if name in _LATER_TYPES else _TYPES.get(name)


def describe(value: Any, arrays: dict[str, Array]) -> Any:
    """`value` as JSON. Its numeric arrays are added to `arrays` and referred to by name."""
    match value:
        case _ if type(value) in _PLAIN:
            return value
        case _ if _type_named(name := type(value).__name__) is type(value):
            fields = {field: describe(getattr(value, field), arrays) for field in _field_tests(name)}
            return {"type": name, "fields": fields}
        case np.generic() if value.dtype.kind in "biufU":
            return value.item()
        case int() | float() | str():
            return value
        case tuple():
            return [describe(item, arrays) for item in value]
        case list() | range():
            return {"list": describe(tuple(value), arrays)}
        case dict():
            return {"dict": describe(tuple(value.items()), arrays)}
        case np.ndarray() if value.dtype.kind in "biuf":
            # safetensors would silently save the wrong values from a strided array.
            arrays[name := str(len(arrays))] = np.array(value, order="C")
            return {"array": name}
        case np.ndarray() if value.dtype.kind in "OU":
            return {"labels": describe(tuple(value), arrays), "as_objects": value.dtype.kind == "O"}
        case np.random.RandomState() | np.random.Generator():
            return None
    raise InputError(
        f"A model that holds a {type(getattr(value, 'estimator', value)).__name__} cannot be saved, because the "
        "file holds no code. Only foldwise's own estimators and blends, with text or numbers as labels, can be."
    )


def build(description: Any, arrays: dict[str, Array]) -> Any:
    """The inverse of `describe`."""
    match description:
        case _ if type(description) in _PLAIN:
            return description
        case list():
            return tuple([build(item, arrays) for item in description])
        case {"type": name, "fields": fields}:
            return _record(name, {field: build(item, arrays) for field, item in fields.items()})
        case {"list": items}:
            return list(build(items, arrays))
        case {"dict": items}:
            return dict(build(items, arrays))
        case {"array": name}:
            return arrays[name]
        case {"labels": labels, "as_objects": as_objects}:
            return np.array(labels, object if as_objects else str)
    return description


def _record(name: str, fields: dict[str, Any]) -> Any:
    if (kind := _type_named(name)) is None or not fields.keys() <= (tests := _field_tests(name)).keys():
        raise InputError(f'It holds a "{name}" of a kind that this foldwise does not know. Upgrade to open it.')
    for field, value in fields.items():
        if not tests[field](value):
            raise InputError(f'The "{field}" of its {name} is not what foldwise writes.')
    return kind(**fields)


@cache
def _field_tests(name: str) -> dict[str, Callable[[Any], bool]]:
    """What a type is built from. An estimator checks its own arguments when it is fitted."""
    kind: Any = _type_named(name)
    annotations = get_type_hints(kind) if dataclasses.is_dataclass(kind) else {}
    return {field: _test_for(annotations.get(field, Any)) for field in signature(kind).parameters}


def _test_for(annotation: Any) -> Callable[[Any], bool]:
    """Whether a field has the type that its record declares. A protocol is left to the model's own check."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        choices = list(map(_test_for, arguments))
        return lambda value: any(suits(value) for suits in choices)
    if origin is Literal:
        return lambda value: isinstance(value, str) and value in arguments
    if origin is tuple and arguments[1:] == (...,):
        suits = _test_for(arguments[0])
        return lambda value: isinstance(value, tuple) and all(map(suits, value))
    if origin is np.ndarray and annotation == Floats:
        return lambda value: isinstance(value, np.ndarray) and value.dtype.char in "fd"
    is_open = origin is Any or getattr(origin, "_is_protocol", False)
    kinds = object if is_open else (int, float) if origin is float else origin
    return lambda value: isinstance(value, kinds)
