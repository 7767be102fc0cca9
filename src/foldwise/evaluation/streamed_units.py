"""Assigning streamed rows to sampling units, in bounded memory.

A row's unit depends on all the other rows. So each batch is first reduced to keys, which are stored with its
predictions. The keys become units once the whole file has been read.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from foldwise.arrays import Array
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.duplicates import Duplicates, find_duplicates
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.dataset.row_hashes import RowValues
from foldwise.data.parsing.labels import as_text
from foldwise.data.table.sampling import Reservoir
from foldwise.metrics.metric import MAX_UNITS
from foldwise.metrics.sampling_units import RowDependence, time_blocks
from foldwise.models.model import Model

_SAMPLE_CELLS = 2**20
_MAX_DISTINCT_KEYS = 2**16


@dataclass(frozen=True, eq=False)
class RowKeys:
    input_hashes: Array
    row_hashes: Array
    """Of the inputs with the target."""
    random_units: Array
    """For a row that belongs with no other."""
    clusters: pl.Series | None
    """The hash of each row's group, or else its time, if the user gave either."""

    def take(self, rows: slice) -> "RowKeys":
        clusters = None if self.clusters is None else self.clusters[rows]
        return RowKeys(self.input_hashes[rows], self.row_hashes[rows], self.random_units[rows], clusters)


class UnitAssigner:
    """`observe` every batch, and only then `assign`."""

    def __init__(self, model: Model, seed: int = 0) -> None:
        self._n_inputs = len(model.schema.inputs)
        self._rng = np.random.default_rng(seed)
        self._sample = Reservoir(max(1, _SAMPLE_CELLS // (self._n_inputs + model.coding.columns + 1)), seed)
        self._distinct_clusters: pl.Series | None = None
        self._has_groups = False

    def observe(self, batch: LabelledData, dataset: Dataset) -> RowKeys:
        """`dataset` is the batch, encoded."""
        features = dataset.features
        self._has_groups = "groups" in batch.role_columns
        clusters = _cluster_keys(batch)
        if clusters is None:
            values = np.hstack([features.numbers, features.codes, dataset.targets])
            self._sample.add(pl.DataFrame(values, orient="row"))
        else:
            self._add_clusters(clusters.filter(dataset.weights > 0))
        return RowKeys(
            input_hashes=RowValues.of(features).hashes,
            row_hashes=RowValues.of(features, dataset.targets).hashes,
            random_units=self._rng.integers(MAX_UNITS, size=len(dataset), dtype=np.int16),
            clusters=clusters,
        )

    def assign(self, keys: RowKeys) -> Array:
        """Each row's unit, below `MAX_UNITS`."""
        units = self._by_duplicates(keys) if keys.clusters is None else self._by_cluster(keys.clusters)
        return units.astype(np.intp)

    @property
    def dependence(self) -> RowDependence:
        if self._distinct_clusters is None:
            return RowDependence.of(has_groups=self._sample_duplicates is not None, has_times=False)
        return RowDependence.of(self._has_groups, has_times=True)

    def _add_clusters(self, clusters: pl.Series) -> None:
        """Keep the distinct keys. If they are too many, those with the lowest hashes are a uniform sample of them."""
        if self._distinct_clusters is not None:
            clusters = pl.concat([self._distinct_clusters, clusters])
        distinct = clusters.unique()
        self._distinct_clusters = distinct[distinct.hash().arg_sort()[:_MAX_DISTINCT_KEYS]]

    @cached_property
    def _sorted_clusters(self) -> pl.Series:
        assert self._distinct_clusters is not None
        return self._distinct_clusters.sort()

    def _by_cluster(self, clusters: pl.Series) -> Array:
        known = self._sorted_clusters
        if self._has_groups and len(known) == _MAX_DISTINCT_KEYS:
            return (clusters % MAX_UNITS).to_numpy()
        ranks = np.minimum(known.search_sorted(clusters).to_numpy().astype(np.int64), len(known) - 1)
        return ranks % MAX_UNITS if self._has_groups else time_blocks(ranks, len(known), MAX_UNITS)

    @cached_property
    def _sample_duplicates(self) -> Duplicates | None:
        """Those in a random sample of the rows. What makes a duplicate there is applied to every row."""
        inputs, targets = np.hsplit(self._sample.sample()[0].to_numpy(), [self._n_inputs])
        return find_duplicates(RowValues((inputs,)), targets)

    def _by_duplicates(self, keys: RowKeys) -> Array:
        duplicates = self._sample_duplicates
        if duplicates is None:
            return keys.random_units
        hashes = keys.row_hashes if duplicates.compares_targets else keys.input_hashes
        return np.where(np.isin(hashes, duplicates.common_hashes), keys.random_units, hashes % MAX_UNITS)


def _cluster_keys(batch: LabelledData) -> pl.Series | None:
    """Each row's group, or else its time, in a form that is the same in every batch."""
    assert batch.table is not None
    frame = batch.table.frame
    groups = batch.role_columns.get("groups")
    if groups is not None:
        names = [groups] if isinstance(groups, str) else groups
        return pl.DataFrame([as_text(frame[name]) for name in names]).hash_rows().gather(batch.positions)
    order_by = batch.role_columns.get("order_by")
    if not isinstance(order_by, str):
        return None
    times = frame[order_by].gather(batch.positions)
    if times.dtype.is_temporal():
        return times.cast(pl.Datetime("us")).to_physical()
    return times.cast(pl.Float64 if times.dtype.is_numeric() else pl.String)
