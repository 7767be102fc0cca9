"""Serialising a model to JSON and named arrays, and back. Only registered types are built, so loading runs no code."""

import dataclasses
from collections.abc import Callable
from functools import cache
from inspect import signature
from pkgutil import resolve_name
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.preprocessing.base import ColumnTransformer
from foldwise.data.preprocessing.encoder import TRANSFORMERS
from foldwise.errors import InputError

# Each type's name in the file, and where it is defined; `TRANSFORMERS` adds the column transformers. Those names and
# the types' fields are the file format, so changing one needs a migration. The classes may be renamed and moved.
# They are imported on demand, because the estimators import scikit-learn.
_TYPES = {
    "Model": "foldwise.models.model:Model",
    "Member": "foldwise.models.member:Member",
    "Trend": "foldwise.models.forecasting.trend:Trend",
    "Level": "foldwise.models.forecasting.trend:Level",
    "Season": "foldwise.models.forecasting.trend:Season",
    "Decision": "foldwise.models.decision:Decision",
    "Costs": "foldwise.models.decision:Costs",
    "Residuals": "foldwise.models.conformal:Residuals",
    "Profile": "foldwise.models.novelty.profile:Profile",
    "Ranges": "foldwise.models.novelty.ranges:Ranges",
    "Ellipsoid": "foldwise.models.novelty.ellipsoid:Ellipsoid",
    "Pairs": "foldwise.models.novelty.pairs:UnseenPairs",
    "Fingerprint": "foldwise.data.dataset.fingerprint:Fingerprint",
    "Schema": "foldwise.data.table.schema:Schema",
    "Column": "foldwise.data.table.column:Column",
    "Spelling": "foldwise.data.table.column:ColumnFormat",
    "TargetCoding": "foldwise.data.dataset.target:TargetCoding",
    "Encoder": "foldwise.data.preprocessing.encoder:Encoder",
    "EncoderConfig": "foldwise.data.preprocessing.config:EncoderConfig",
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
_NAMES_BY_LOCATION = {location: name for name, location in _TYPES.items()}
_JSON_SCALARS = frozenset({type(None), bool, int, float, str})

Validator = Callable[[Any], bool]


def saved_fields() -> dict[str, list[str]]:
    """The name of every type that a file can hold, with the names of its fields."""
    return {name: list(_field_validators(_type_named(name))) for name in (*_TYPES, *TRANSFORMERS)}


def to_json(value: Any, arrays: dict[str, Array]) -> Any:
    """`value` as JSON. Its numeric arrays are added to `arrays` and referred to by name."""
    if type(value) in _JSON_SCALARS:
        return value
    kind: type = type(value)
    type_name = _name_of_type(kind)
    if type_name is not None:
        fields = {field: to_json(getattr(value, field), arrays) for field in _field_validators(kind)}
        return {"type": type_name, "fields": fields}
    match value:
        case np.generic() if value.dtype.kind in "biufU":
            return value.item()
        case int() | float() | str():
            return value
        case tuple():
            return [to_json(item, arrays) for item in value]
        case list() | range():
            return {"list": to_json(tuple(value), arrays)}
        case dict():
            return {"dict": to_json(tuple(value.items()), arrays)}
        case np.ndarray() if value.dtype.kind in "biuf":
            name = str(len(arrays))
            # safetensors would silently save the wrong values from a strided array.
            arrays[name] = np.array(value, order="C")
            return {"array": name}
        case np.ndarray() if value.dtype.kind in "OU":
            return {"labels": to_json(tuple(value), arrays), "as_objects": value.dtype.kind == "O"}
        case np.random.RandomState() | np.random.Generator():
            return None
    raise InputError(
        f"A model that holds a {type(getattr(value, 'estimator', value)).__name__} cannot be saved, because the "
        "file holds no code. Only foldwise's own estimators and blends, with text or numbers as labels, can be."
    )


def from_json(node: Any, arrays: dict[str, Array]) -> Any:
    """The inverse of `to_json`."""
    if type(node) in _JSON_SCALARS:
        return node
    match node:
        case list():
            return tuple([from_json(item, arrays) for item in node])
        case {"type": name, "fields": fields}:
            return _build_record(name, {field: from_json(item, arrays) for field, item in fields.items()})
        case {"list": items}:
            return list(from_json(items, arrays))
        case {"dict": items}:
            return dict(from_json(items, arrays))
        case {"array": name}:
            return arrays[name]
        case {"labels": labels, "as_objects": as_objects}:
            return np.array(labels, object if as_objects else str)
    return node


def _name_of_type(kind: type) -> str | None:
    if issubclass(kind, ColumnTransformer):
        return next((name for name, transformer in TRANSFORMERS.items() if transformer is kind), None)
    return _NAMES_BY_LOCATION.get(f"{kind.__module__}:{kind.__qualname__}")


def _type_named(name: str) -> type | None:
    return _import_type(_TYPES[name]) if name in _TYPES else TRANSFORMERS.get(name)


_import_type: Callable[[str], type] = cache(resolve_name)


def _build_record(name: str, fields: dict[str, Any]) -> Any:
    kind = _type_named(name)
    validators = {} if kind is None else _field_validators(kind)
    if kind is None or not fields.keys() <= validators.keys():
        raise InputError(f'It holds a "{name}" of a kind that this foldwise does not know. Upgrade to open it.')
    for field, value in fields.items():
        if not validators[field](value):
            raise InputError(f'The "{field}" of its {name} is not what foldwise writes.')
    return kind(**fields)


@cache
def _field_validators(kind: Any) -> dict[str, Validator]:
    """A type check for each constructor argument. An estimator's accept anything, since it validates them in `fit`."""
    annotations = get_type_hints(kind) if dataclasses.is_dataclass(kind) else {}
    return {field: _validator(annotations.get(field, Any)) for field in signature(kind).parameters}


def _validator(annotation: Any) -> Validator:
    """A test of whether a value has the annotated type. A protocol accepts anything, and is left to `Model.check`."""
    origin = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if origin in (Union, UnionType):
        alternatives = [_validator(argument) for argument in arguments]
        return lambda value: any(is_valid(value) for is_valid in alternatives)
    if origin is Literal:
        return lambda value: isinstance(value, str) and value in arguments
    if origin is tuple and arguments[1:] == (...,):
        is_valid_item = _validator(arguments[0])
        return lambda value: isinstance(value, tuple) and all(map(is_valid_item, value))
    if origin is np.ndarray and annotation == Floats:
        return lambda value: isinstance(value, np.ndarray) and value.dtype.char in "fd"
    if origin is Any or getattr(origin, "_is_protocol", False):
        return lambda value: True
    accepted = (int, float) if origin is float else origin
    return lambda value: isinstance(value, accepted)
