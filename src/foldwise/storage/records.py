"""A model as JSON and named arrays, and back. Only the types listed here can be built, so loading runs no code."""

import dataclasses
from collections.abc import Callable
from functools import cache
from inspect import signature
from pkgutil import resolve_name
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.errors import InputError

# Each type's name in the file, and where it is defined. Those names and the types' fields are the file format; the
# classes may be renamed and moved. They are imported on demand, since the estimators bring in scikit-learn.
_TYPES = {
    "Model": "foldwise.models.model:Model",
    "Member": "foldwise.models.member:Member",
    "Decision": "foldwise.models.decision:Decision",
    "Costs": "foldwise.models.decision:Costs",
    "Residuals": "foldwise.models.conformal:Residuals",
    "Profile": "foldwise.models.novelty.profile:Profile",
    "Ranges": "foldwise.models.novelty.ranges:Ranges",
    "Ellipsoid": "foldwise.models.novelty.ellipsoid:Ellipsoid",
    "Pairs": "foldwise.models.novelty.pairs:Pairs",
    "Fingerprint": "foldwise.data.dataset.fingerprint:Fingerprint",
    "Schema": "foldwise.data.table.schema:Schema",
    "Column": "foldwise.data.table.column:Column",
    "Spelling": "foldwise.data.table.column:Spelling",
    "TargetCoding": "foldwise.data.dataset.target:TargetCoding",
    "Encoder": "foldwise.data.preprocessing.encoder:Encoder",
    "Recipe": "foldwise.data.preprocessing.encoder:EncoderConfig",
    "NetworkPredictor": "foldwise.models.mlp.predictor:NetworkPredictor",
    "LinearPredictor": "foldwise.models.linear.predictor:LinearPredictor",
    "Basis": "foldwise.models.linear.basis:Basis",
    "Uncertainty": "foldwise.models.linear.predictor:Uncertainty",
    "MLPClassifier": "foldwise.models.mlp.estimators:MLPClassifier",
    "MLPRegressor": "foldwise.models.mlp.estimators:MLPRegressor",
    "SGD": "foldwise.models.mlp.optimizers:SGD",
    "Adam": "foldwise.models.mlp.optimizers:Adam",
    "BaselineClassifier": "foldwise.models.baseline:BaselineClassifier",
    "BaselineRegressor": "foldwise.models.baseline:BaselineRegressor",
    "ConstantPredictor": "foldwise.models.baseline:ConstantPredictor",
    "PolynomialRegressor": "foldwise.models.linear.polynomial.regressor:PolynomialRegressor",
    "SoftmaxClassifier": "foldwise.models.linear.logistic.classifier:SoftmaxClassifier",
}
_NAMES = {location: name for name, location in _TYPES.items()}
_PLAIN = frozenset({type(None), bool, int, float, str})


@cache
def _type_named(name: str) -> type | None:
    return resolve_name(_TYPES[name]) if name in _TYPES else None


def describe(value: Any, arrays: dict[str, Array]) -> Any:
    """`value` as JSON. Its numeric arrays are added to `arrays` and referred to by name."""
    match value:
        case _ if type(value) in _PLAIN:
            return value
        case _ if name := _NAMES.get(f"{type(value).__module__}:{type(value).__qualname__}"):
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
