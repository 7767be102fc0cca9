"""A model's predictions on more rows than memory holds, spilled to a temporary file and scored from there."""

import pickle
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any, NamedTuple

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.table.limits import require_classes
from foldwise.errors import offset_row_errors
from foldwise.evaluation.streamed_units import RowKeys, UnitAssigner
from foldwise.evaluation.unseen_labels import count_unseen_labels, encode_for_model
from foldwise.metrics.logit_summary import is_summary, needs_summary, summarise_logits, summarise_model
from foldwise.metrics.loss_sample import LossSample
from foldwise.metrics.metric import MAX_UNITS, Metric
from foldwise.metrics.predictions import Predictions, count_classes
from foldwise.metrics.sampling_units import SamplingUnits
from foldwise.models.decision import Decision
from foldwise.models.model import Model

_PAGE_CELLS = 2**20
_MAX_HASHES = 2**19


class _SpilledBatch(NamedTuple):
    """The rows that are written and read at one time."""

    targets: Floats
    outputs: Floats
    weights: Floats
    keys: RowKeys


class PredictionSpill:
    """`add` every batch. After that it is an `EvaluationSet`, and iterating over it gives a metric's `Batches`.

    `file` must be private to this process, since it holds pickles.
    """

    def __init__(self, model: Model, file: IO[bytes]) -> None:
        self.model = model
        self.coding = model.coding
        self.n_rows = 0
        self.n_weighted_rows = 0
        self.unseen_labels = Counter[Any]()
        self._file = file
        self._page_offsets: list[int] = []
        self._assigner = UnitAssigner(model)

    @property
    def is_summarised(self) -> bool:
        return needs_summary(self.model.coding, self.n_rows)

    def add(self, batch: LabelledData) -> None:
        """Predict a batch, and write it to the file."""
        self.n_rows += len(batch)
        if "sample_weight" in batch.roles and (batch.roles["sample_weight"] == 0).all():
            return
        with batch.source_row_errors():
            dataset = encode_for_model(batch, self.model)
            self.unseen_labels += count_unseen_labels(dataset)
            require_classes(len(self.coding.classes) + len(self.unseen_labels))
            self.n_weighted_rows += int(np.count_nonzero(dataset.weights))
            keys = self._assigner.observe(batch, dataset)
            for rows, outputs in self._predict_pages(dataset):
                self._page_offsets.append(self._file.tell())
                page = _SpilledBatch(dataset.targets[rows], outputs, dataset.weights[rows], keys.take(rows))
                pickle.dump(page, self._file)

    def __iter__(self) -> Iterator[Predictions]:
        for spilled in self._read_batches():
            outputs = np.asfortranarray(self._final_outputs(spilled))
            folds = np.zeros(len(outputs), np.intp)
            yield Predictions(
                self.coding, spilled.targets, outputs, spilled.weights, folds, self._assigner.assign(spilled.keys)
            )

    def losses(self, metric: Metric) -> LossSample:
        units, is_used, _ = self._counts
        return LossSample.of(metric, units, self, is_used)

    def count_positives(self, decision: Decision) -> tuple[int, int]:
        *_, class_sizes = self._counts
        return int(class_sizes[decision.positive]), self.n_weighted_rows

    def row_hashes(self) -> Array:
        stride = self.n_rows // _MAX_HASHES + 1
        return np.concatenate([spilled.keys.row_hashes[::stride].copy() for spilled in self._read_batches()])

    def _predict_pages(self, dataset: Dataset) -> Iterator[tuple[slice, Floats]]:
        page_rows = len(dataset) if self.is_summarised else max(1, _PAGE_CELLS // self.coding.n_outputs)
        for start in range(0, len(dataset), page_rows):
            rows = slice(start, start + page_rows)
            with offset_row_errors(start):
                if self.is_summarised:
                    outputs = summarise_model(self.model, dataset)
                else:
                    outputs = self.model.outputs(dataset.features.take(rows))
            yield rows, outputs

    def _read_batches(self) -> Iterator[_SpilledBatch]:
        for offset in self._page_offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)

    def _final_outputs(self, spilled: _SpilledBatch) -> Floats:
        """The batch may have been written before summaries became necessary."""
        if not self.is_summarised or is_summary(self.coding, spilled.outputs):
            return spilled.outputs
        return summarise_logits(self.coding, spilled.targets, spilled.outputs, self.model.decision)

    @cached_property
    def _counts(self) -> tuple[SamplingUnits, Array, Array]:
        """The units that have any weight, which of the `MAX_UNITS` those are, and each class's number of rows."""
        unit_weights = np.zeros(MAX_UNITS)
        sum_of_squared_weights = 0.0
        class_sizes = np.zeros(len(self.coding.classes), np.int64)
        for batch in self:
            unit_weights += np.bincount(batch.units, batch.weights, MAX_UNITS)
            sum_of_squared_weights += np.square(batch.weights).sum()
            classes = self.coding.class_indices(batch.targets)
            if classes is not None:
                class_sizes += count_classes(self.coding, classes[batch.weights > 0])
        is_used = unit_weights > 0
        units = SamplingUnits.from_totals(unit_weights[is_used], sum_of_squared_weights, self._assigner.dependence)
        return units, is_used, class_sizes
