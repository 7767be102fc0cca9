"""A model's answers on more rows than memory holds. They wait in a temporary file, to be gone through as needed."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.duplicates import find_duplicates
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.dataset.row_hashes import RowValues
from foldwise.data.dataset.target import target_array
from foldwise.data.table.limits import require_classes
from foldwise.data.table.sampling import Reservoir
from foldwise.errors import rows_counted_after
from foldwise.evaluation.scores import strangers_among, widened, with_strangers
from foldwise.metrics.logit_summary import is_summary, needs_summary, summarise_logits, summarise_model
from foldwise.metrics.pooled import Predictions
from foldwise.models.model import Model
from foldwise.resampling.plan import time_blocks

UNITS = 1024
_PAGE_CELLS, _SAMPLE_CELLS = 2**20, 2**20
_MOST_KEYS, _MOST_HASHES = 2**16, 2**19


class _Page(NamedTuple):
    targets: Floats
    outputs: Floats
    weights: Floats
    lots: Array
    """A unit drawn at random, for a row that belongs with no other."""
    hashes: Array
    """Two rows: of the inputs, and of the inputs with the target."""
    keys: pl.Series | None


class PredictionSpill:
    """`add` every batch, and then iterate as often as needed. `file` must be private, since it holds pickles."""

    def __init__(self, model: Model, file: IO[bytes], keys_are_times: bool, seed: int = 0) -> None:
        self.model, self.coding, self.rows = model, model.coding, 0
        self.strangers = Counter[Any]()
        self.has_keys, self._keys_are_times = False, keys_are_times
        self._file, self._pages, self._random = file, 0, np.random.default_rng(seed)
        self._sample = Reservoir(max(1, _SAMPLE_CELLS // (len(model.schema.inputs) + model.coding.columns + 1)), seed)
        self._distinct_keys: pl.Series | None = None

    def add(self, batch: LabelledData, keys: pl.Series | None) -> None:
        """`keys` are the rows' times, or hashes of their groups."""
        with rows_counted_after(self.rows):
            self.strangers += strangers_among(self.model.coding, target_array(batch.target))
            self.coding = with_strangers(self.model.coding, self.strangers)
            require_classes(len(self.coding.classes))
            dataset = batch.dataset(self.coding, self.model.schema)
            features, targets = dataset.features, dataset.targets
        if keys is None:
            self._sample.add(pl.DataFrame(np.hstack([features.numbers, features.codes, targets]), orient="row"))
        else:
            self._note_keys(keys.filter(dataset.weights > 0))
        hashes = np.stack([RowValues.of(features).hashes, RowValues.of(features, targets).hashes])
        is_digested = needs_summary(self.model.coding, self.rows + len(batch))
        size = len(batch) if is_digested else max(1, _PAGE_CELLS // self.coding.outputs)
        for start in range(0, len(batch), size):
            rows = slice(start, start + size)
            with rows_counted_after(self.rows + start):
                outputs = (
                    summarise_model(self.model, dataset) if is_digested else self.model.outputs(features.take(rows))
                )
            lots = self._random.integers(UNITS, size=len(outputs), dtype=np.int16)
            own_keys = None if keys is None else keys[rows]
            pickle.dump(
                _Page(targets[rows], outputs, dataset.weights[rows], lots, hashes[:, rows], own_keys), self._file
            )
            self._pages += 1
        self.rows += len(batch)

    def _note_keys(self, keys: pl.Series) -> None:
        """All the distinct keys, or if they are too many, those with the lowest hashes: a fair sample of them."""
        distinct = (keys if self._distinct_keys is None else pl.concat([self._distinct_keys, keys])).unique()
        self._distinct_keys, self.has_keys = distinct[distinct.hash().arg_sort()[:_MOST_KEYS]], True

    def _read(self) -> Iterator[_Page]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._pages))

    def __iter__(self) -> Iterator[Predictions]:
        units_of = self._units_by_key if self.has_keys else self._units_by_copies
        for page in self._read():
            outputs = np.asfortranarray(self._outputs(page))
            units = page.lots if units_of is None else units_of(page)
            folds = np.zeros(len(outputs), np.intp)
            yield Predictions(self.coding, page.targets, outputs, page.weights, folds, units.astype(np.intp))

    def _outputs(self, page: _Page) -> Floats:
        if not self.is_digested:
            return widened(page.outputs, self.model.coding, self.coding)
        # The first pages were written before the rows were known to be so many.
        is_ready = is_summary(self.model.coding, page.outputs)
        return (
            page.outputs
            if is_ready
            else summarise_logits(self.model.coding, page.targets, page.outputs, self.model.decision)
        )

    @property
    def is_digested(self) -> bool:
        return needs_summary(self.model.coding, self.rows)

    @property
    def is_empty(self) -> bool:
        return self._pages == 0

    @property
    def has_groups(self) -> bool:
        """Whether rows were bundled because they resemble each other."""
        return self.has_keys or self._units_by_copies is not None

    def some_hashes(self) -> Array:
        """Of evenly spaced rows, with their targets."""
        return np.concatenate([page.hashes[1, :: self.rows // _MOST_HASHES + 1].copy() for page in self._read()])

    @cached_property
    def _units_by_key(self) -> Callable[[_Page], Array]:
        assert self._distinct_keys is not None
        known = self._distinct_keys.sort()

        def units(page: _Page) -> Array:
            assert page.keys is not None
            if len(known) == _MOST_KEYS and not self._keys_are_times:
                return (page.keys % UNITS).to_numpy()
            ranks = np.minimum(known.search_sorted(page.keys).to_numpy().astype(np.int64), len(known) - 1)
            return time_blocks(ranks, len(known), UNITS) if self._keys_are_times else ranks % UNITS

        return units

    @cached_property
    def _units_by_copies(self) -> Callable[[_Page], Array] | None:
        """If a sample shows that rows were copied, equal rows share a unit, unless they are very common."""
        inputs, targets = np.hsplit(self._sample.sample()[0].to_numpy(), [len(self.model.schema.inputs)])
        for kind, values in enumerate((RowValues((inputs,)), RowValues((inputs, targets)))):
            if (copies := find_duplicates(values, targets[:, :0])) is not None:
                distinct, sizes = np.unique(values.hashes[np.unique(copies, return_index=True)[1]], return_counts=True)
                return _by_hash(kind, distinct[sizes > 1])
        return None


def _by_hash(kind: int, common: Array) -> Callable[[_Page], Array]:
    return lambda page: np.where(np.isin(page.hashes[kind], common), page.lots, page.hashes[kind] % UNITS)
