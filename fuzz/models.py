"""Model files with damaged bytes, and with changed contents under a right checksum."""

import copy
import warnings
from pathlib import Path

import numpy as np

import foldwise as fw
from foldwise.evaluation.prediction_table import prediction_frame
from fuzz.tables import damaged
from tests.storage.forgery import forged, opened

SAVED = Path(__file__).parents[1] / "tests" / "storage" / "saved"
VALUES = [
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


def _places(node):
    """Every (container, key) in a JSON value."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


def _changed(array, rng):
    if array.size and rng.random() < 0.5:
        array = array.copy()
        extremes = [np.nan, np.inf, -1e30, 0] if array.dtype.kind == "f" else [-(2**31), -2, 0, 7, 2**31 - 1]
        array.flat[rng.randrange(array.size)] = np.array(rng.choice(extremes)).astype(array.dtype)
        return array
    flat, dtype = array.ravel(), rng.choice([np.float16, np.float32, np.float64, np.int8, np.int64, bool])
    return rng.choice([flat, flat[:-1], flat[:0], np.tile(flat, 2), array.T, array[None], array.astype(dtype)])


class ModelCases:
    def __init__(self):
        self.samples = [path.read_bytes() for path in sorted(SAVED.glob("*.foldwise"))]
        self.rows = fw.read_table(SAVED / "rows.csv")
        warnings.simplefilter("ignore", RuntimeWarning)

    def draw(self, rng):
        content = rng.choice(self.samples)
        if rng.random() < 0.2:
            return damaged(content, rng)
        header, arrays = opened(content)
        if rng.random() < 0.5:
            name = rng.choice(sorted(arrays))
            return forged(header, arrays | {name: _changed(arrays[name], rng)})
        places = list(_places(header["contents"]))
        (node, key), (other, its_key) = rng.choice(places), rng.choice(places)
        if rng.random() < 0.25:
            del node[key]
        else:
            node[key] = copy.deepcopy(other[its_key]) if rng.random() < 0.3 else rng.choice(VALUES)
        return forged(header, arrays)

    def use(self, path, rng):
        loaded = fw.load(path)
        loaded.predict(self.rows)
        model = getattr(loaded, "model_", loaded)
        features = model.schema.features(self.rows)
        outputs = model.outputs(features)
        prediction_frame(model.coding, outputs, model.decode(outputs), model.chances)
        if model.profile is not None:
            model.novelty_reasons(features)
