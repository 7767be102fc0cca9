"""`save` and `load`: a safetensors file with a JSON header, a format version and a checksum."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from foldwise.arrays import Array
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.table.limits import require_memory
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError
from foldwise.models.fitted import FittedModel
from foldwise.models.model import Model
from foldwise.models.unwrap import best_estimator, find_model
from foldwise.storage.atomic import write_files
from foldwise.storage.migrations import FORMAT_VERSION, MIGRATIONS, migrate
from foldwise.storage.serialization import from_json, to_json

# safetensors writes several metadata keys in no fixed order, so everything goes under one.
_METADATA_KEY = "foldwise"
# Loading holds both the file's memory-mapped pages and the arrays that are copied from them.
_MEMORY_PER_FILE_BYTE = 2


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted foldwise model to `path`. A failed save leaves any earlier file whole."""
    write_files({Path(path): model_bytes(model)})


def model_bytes(fitted: Any) -> bytes:
    """The contents of a model file. For a search it holds the best estimator, and for a `Result` its model."""
    fitted = best_estimator(getattr(fitted, "model", fitted))
    arrays: dict[str, Array] = {}
    estimator = None if isinstance(fitted, FittedModel) else to_json(fitted, arrays)
    model = find_model(fitted)
    if model is None:
        raise InputError(f"Only a fitted model can be saved, and this {type(fitted).__name__} is not one.")
    contents = {"estimator": estimator, "model": to_json(model, arrays)}
    header = {"format": FORMAT_VERSION, "sha256": _checksum(contents, arrays), "contents": contents}
    try:
        return safetensors.numpy.save(arrays, {_METADATA_KEY: json.dumps(header)})
    except safetensors.SafetensorError as error:
        raise InputError(f"This model cannot be saved ({error}). Does a column have millions of labels?") from None


def load(path: str | os.PathLike[str]) -> Any:
    """The model or estimator that `save` wrote. Loading runs no code from the file."""
    with _load_errors(path):
        contents, arrays = _read_contents(path)
        model = _build_model(contents["model"], arrays)
        return model if contents["estimator"] is None else _build_estimator(contents["estimator"], arrays, model)


def load_model(path: str | os.PathLike[str]) -> Model:
    """The fitted model alone, without the estimator around it, which would have to import scikit-learn."""
    with _load_errors(path):
        contents, arrays = _read_contents(path)
        return _build_model(contents["model"], arrays)


@contextmanager
def _load_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn any failure to load into an `InputError` that names the file."""
    if not Path(path).is_file():
        raise InputError(f'No file "{path}".')
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f'Cannot load "{path}". {error}') from None
    except Exception as error:  # An untrusted file can be malformed in any way at all.
        raise InputError(f'Cannot load "{path}". It is not a foldwise model, or it is damaged.') from error


def _read_contents(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Array]]:
    """The file's JSON contents and its arrays, verified against the checksum and migrated to the current format."""
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()[_METADATA_KEY])
        version = header["format"]
        if version > FORMAT_VERSION:
            raise InputError(f"It is in format {version}, from a newer foldwise. Upgrade to open it.")
        require_memory(_MEMORY_PER_FILE_BYTE * Path(path).stat().st_size, "Loading it", "Use a machine with more.")
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    is_known_version = version == FORMAT_VERSION or version in MIGRATIONS
    if not is_known_version or header["sha256"] != _checksum(header["contents"], arrays):
        raise InputError("It has been damaged or altered since it was saved.")
    return migrate(header["contents"], arrays, version), arrays


def _build_model(record: Any, arrays: dict[str, Array]) -> Model:
    model = from_json(record, arrays)
    if not isinstance(model, Model):
        raise InputError("It holds no model.")
    _check_schema(model.schema)
    _check_coding(model.coding)
    model.check()
    return model


def _build_estimator(record: Any, arrays: dict[str, Array], model: Model) -> Any:
    from foldwise.models.estimator import Estimator

    estimator = from_json(record, arrays)
    if not (isinstance(estimator, Estimator) and isinstance(getattr(estimator, "n_jobs", None), int | None)):
        raise InputError("Its estimator is not what foldwise writes.")
    estimator.model_ = model
    return estimator


def _check_schema(schema: Schema) -> None:
    names = [column.name for column in schema.columns]
    levels = [column.levels for column in (*schema.columns, *schema.targets)]
    if not all(map(_are_distinct, (names, schema.layout, *levels))):
        raise InputError("It repeats a column's name or a label.")


def _check_coding(coding: TargetCoding) -> None:
    labels = coding.classes.tolist()
    if not coding.is_classification:
        n_classes = 0
    elif coding.is_binary:
        n_classes = 2
    else:
        n_classes = coding.columns or max(2, len(labels))
    min_columns = 1 if coding.is_multilabel else 0
    if not (
        coding.classes.shape == (n_classes,)
        and _are_distinct(labels)
        and len({type(label) for label in labels}) <= 1
        and coding.columns >= min_columns
        and not (coding.is_binary and coding.columns)
        and _are_distinct(coding.names)
        and len(coding.names) in (0, max(1, coding.columns))
    ):
        raise InputError("Its classes do not fit its target.")


def _are_distinct(items: Collection[Any]) -> bool:
    return len(set(items)) == len(items)


def _checksum(contents: dict[str, Any], arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(contents).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {_dtype_name(array.dtype)} {list(array.shape)}".encode())
        digest.update(array.data)
    return digest.hexdigest()


@cache
def _dtype_name(dtype: Any) -> str:
    """NumPy computes `dtype.name` in Python on every access."""
    return str(dtype.name)
