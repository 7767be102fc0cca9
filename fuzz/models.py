"""Model files with corrupted bytes, and with mutated contents under a valid checksum."""

import copy
import warnings

import numpy as np

import foldwise as fw
from foldwise.evaluation.prediction_table import prediction_frame
from foldwise.models.unwrap import find_model
from fuzz.tables import damaged
from tests.storage.forgery import repack, unpack
from tests.storage.write_saved import SAVED, as_sparse

JSON_VALUES = [
    None,
    True,
    0,
    -1,
    3,
    10**9,
    10**30,
    0.5,
    float("nan"),
    "",
    "x",
    "category",
    "number",
    [],
    [1],
    {"array": "0"},
]


def _json_locations(node):
    """Every (container, key) in a JSON value."""
    if not isinstance(node, dict | list):
        return
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        yield from _json_locations(node[key])


def _mutate_array(array, rng):
    if array.size and rng.random() < 0.5:
        array = array.copy()
        extremes = [np.nan, np.inf, -1e30, 0] if array.dtype.kind == "f" else [-(2**31), -2, 0, 7, 2**31 - 1]
        array.flat[rng.randrange(array.size)] = np.array(rng.choice(extremes)).astype(array.dtype)
        return array
    flat = array.ravel()
    dtype = rng.choice([np.float16, np.float32, np.float64, np.int8, np.int64, bool])
    return rng.choice([flat, flat[:-1], flat[:0], np.tile(flat, 2), array.T, array[None], array.astype(dtype)])


class ModelCases:
    def __init__(self):
        self.samples = [path.read_bytes() for path in sorted(SAVED.rglob("*.foldwise"))]
        self.rows = fw.read_table(SAVED / "rows.csv")
        warnings.simplefilter("ignore", RuntimeWarning)

    def draw(self, rng):
        content = rng.choice(self.samples)
        if rng.random() < 0.2:
            return damaged(content, rng)
        header, arrays = unpack(content)
        if rng.random() < 0.5:
            name = rng.choice(sorted(arrays))
            return repack(header, arrays | {name: _mutate_array(arrays[name], rng)})
        locations = list(_json_locations(header["contents"]))
        node, key = rng.choice(locations)
        donor, donor_key = rng.choice(locations)
        if rng.random() < 0.25:
            del node[key]
        else:
            node[key] = copy.deepcopy(donor[donor_key]) if rng.random() < 0.3 else rng.choice(JSON_VALUES)
        return repack(header, arrays)

    def use(self, path, rng):
        loaded = fw.load(path)
        model = find_model(loaded)
        rows = as_sparse(self.rows) if model.schema.sparse_width else self.rows
        loaded.predict(rows)
        features = model.schema.features(rows)
        outputs = model.outputs(features)
        prediction_frame(model.coding, outputs, model.decode(outputs), model.coding.probabilities)
        if model.profile is not None:
            model.unusual(features)
