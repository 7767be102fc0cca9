"""`save` and `load`: safetensors with one JSON description, a format version and a checksum."""

import hashlib
import json
import os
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
from foldwise.models.model import Model
from foldwise.storage.atomic import write_files
from foldwise.storage.records import build, describe

FORMAT_VERSION = 1
# safetensors writes several metadata keys in no fixed order, so everything goes under one.
_KEY = "foldwise"
# The file's pages, and the arrays that are made of them.
_COPIES = 2
_type_name = cache(lambda dtype: dtype.name)  # NumPy works it out anew each time.


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted foldwise model to `path`. A failed save leaves any earlier file whole."""
    write_files({Path(path): model_bytes(model)})


def model_bytes(model: Any) -> bytes:
    """The contents of a model file. For a search it holds the best estimator, and for a result its model."""
    model = getattr(model, "best_estimator_", getattr(model, "model", model))
    arrays: dict[str, Array] = {}
    estimator = None if isinstance(model, Model) else describe(model, arrays)
    fitted = getattr(model, "model_", model)
    if not isinstance(fitted, Model):
        raise InputError(f"Only a fitted model can be saved, and this {type(model).__name__} is not one.")
    contents = {"estimator": estimator, "model": describe(fitted, arrays)}
    header = {"format": FORMAT_VERSION, "sha256": _checksum(contents, arrays), "contents": contents}
    try:
        return safetensors.numpy.save(arrays, {_KEY: json.dumps(header)})
    except safetensors.SafetensorError as error:
        raise InputError(f"This model cannot be saved ({error}). Does a column have millions of labels?") from None


def load(path: str | os.PathLike[str]) -> Any:
    """The model or estimator that `save` wrote. Loading runs no code from the file."""
    return _loaded(path, with_estimator=True)


def load_model(path: str | os.PathLike[str]) -> Model:
    """The fitted model alone, without the estimator around it, which would have to import scikit-learn."""
    model: Model = _loaded(path, with_estimator=False)
    return model


def _loaded(path: str | os.PathLike[str], with_estimator: bool) -> Any:
    if not Path(path).is_file():
        raise InputError(f'No file "{path}".')
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[_KEY])
            if header["format"] > FORMAT_VERSION:
                raise InputError(f"It is in format {header['format']}, from a newer foldwise. Upgrade to open it.")
            require_memory(_COPIES * Path(path).stat().st_size, "Loading it", "Use a machine with more.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return _restore(header, arrays, with_estimator)
    except (InputError, OSError) as error:
        raise InputError(f'Cannot load "{path}". {error}') from None
    except Exception as error:  # A stranger's file can be wrong in any way at all.
        raise InputError(f'Cannot load "{path}". It is not a foldwise model, or it is damaged.') from error


def _restore(header: dict[str, Any], arrays: dict[str, Array], with_estimator: bool) -> Any:
    contents = header["contents"]
    if header["format"] != FORMAT_VERSION or header["sha256"] != _checksum(contents, arrays):
        raise InputError("It has been damaged or altered since it was saved.")
    model = build(contents["model"], arrays)
    if not isinstance(model, Model):
        raise InputError("It holds no model.")
    _check_schema(model.schema)
    _check_coding(model.coding)
    model.check()
    if contents["estimator"] is None or not with_estimator:
        return model
    from foldwise.models.estimator import Estimator

    estimator = build(contents["estimator"], arrays)
    if not (isinstance(estimator, Estimator) and isinstance(getattr(estimator, "n_jobs", None), int | None)):
        raise InputError("Its estimator is not what foldwise writes.")
    estimator.model_ = model
    return estimator


def _check_schema(schema: Schema) -> None:
    names = [column.name for column in schema.columns]
    lists = (names, schema.layout, *(column.levels for column in (*schema.columns, *schema.targets)))
    if any(len(set(items)) < len(items) for items in lists):
        raise InputError("It repeats a column's name or a label.")


def _check_coding(coding: TargetCoding) -> None:
    labels = coding.classes.tolist()
    count = {"regression": 0, "binary": 2}.get(coding.task, coding.columns or max(2, len(labels)))
    is_sound = coding.classes.shape == (count,) and len(set(labels)) == count and len(set(map(type, labels))) <= 1
    is_sound &= coding.columns >= (coding.is_multilabel) and not (coding.is_binary and coding.columns)
    if not (is_sound and len(set(coding.names)) == len(coding.names) in (0, max(1, coding.columns))):
        raise InputError("Its classes do not fit its target.")


def _checksum(contents: dict[str, Any], arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(contents).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {_type_name(array.dtype)} {list(array.shape)}".encode())
        digest.update(array.data)
    return digest.hexdigest()
