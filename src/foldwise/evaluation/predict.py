"""A model's predictions for a file of any length, a block of rows at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from foldwise.arrays import Floats
from foldwise.data.formats.options import ReadOptions
from foldwise.data.table.batches import row_batches
from foldwise.data.table.features import Features
from foldwise.errors import offset_row_errors
from foldwise.evaluation.prediction_table import prediction_frame, prepend_columns, target_columns
from foldwise.evaluation.streamed import with_progress
from foldwise.models.model import Model
from foldwise.notes import Interface, Note, Severity

# A block's size depends on the model alone, so the last digit of a prediction cannot depend on how the file was read.
_MAX_BLOCK_ROWS = 2**16
_MAX_BLOCK_INPUT_CELLS = 2**20
_MAX_BLOCK_OUTPUT_CELLS = 2**19


@dataclass(frozen=True)
class UnusualRows(Note):
    """Novelty detection has marked some of the rows."""

    count: int
    n_rows: int
    first_location: str
    """Such as "line 12"."""
    first_reason: str
    severity = Severity.WARNING

    def text(self, interface: Interface) -> str:
        return (
            f"{self.count:,} of {self.n_rows:,} rows {'is' if self.count == 1 else 'are'} unlike the training rows, "
            f'so the model may be far off there; see the column "unusual". '
            f"In {self.first_location}: {self.first_reason}."
        )


@dataclass(frozen=True, eq=False)
class _InputRows:
    features: Features
    passthrough: pl.DataFrame
    """Each row's line number, and then the columns to keep. They are named by position, so that no names clash."""

    def __len__(self) -> int:
        return len(self.passthrough)

    def take(self, rows: slice) -> "_InputRows":
        return _InputRows(self.features.take(rows), self.passthrough[rows])

    def concat(self, other: "_InputRows") -> "_InputRows":
        numbers = np.concatenate([self.features.numbers, other.features.numbers])
        codes = np.concatenate([self.features.codes, other.features.codes])
        is_complete = self.features.is_complete and other.features.is_complete
        passthrough = pl.concat([self.passthrough, other.passthrough], how="vertical_relaxed")
        return _InputRows(Features(numbers, codes, is_complete), passthrough)


class FilePredictions:
    """Iterate once for frames of predictions, in the file's order. After that, `n_rows` and `notes` are complete."""

    def __init__(
        self,
        model: Model,
        source: Any,
        read: ReadOptions,
        keep: Sequence[str] = (),
        interval_level: float | None = None,
        top: int | None = None,
    ) -> None:
        self.n_rows = 0
        self._model = model
        self._source = source
        self._read = read
        self._keep = keep
        self._interval_level = interval_level
        self._top = top
        self._reading_notes: Sequence[Note] = ()
        self._kept_names: Sequence[str] = ()
        self._line_word = "row"
        self._n_unusual = 0
        self._first_unusual: tuple[str, str] | None = None

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for block in self._blocks():
            with offset_row_errors(self.n_rows):
                frame = self._predict(block)
            self.n_rows += len(frame)
            yield frame

    @property
    def notes(self) -> list[Note]:
        if self._first_unusual is None:
            return list(self._reading_notes)
        return [*self._reading_notes, UnusualRows(self._n_unusual, self.n_rows, *self._first_unusual)]

    def _blocks(self) -> Iterator[_InputRows]:
        """The file's batches, regrouped into blocks of one size."""
        size = _block_rows(self._model)
        pending = None
        for batch in self._batches():
            pending = batch if pending is None else pending.concat(batch)
            while len(pending) >= size:
                yield pending.take(slice(size))
                pending = pending.take(slice(size, None))
        if pending is not None and len(pending):
            yield pending

    def _batches(self) -> Iterator[_InputRows]:
        n_read = 0
        tables = row_batches(self._source, self._model.schema, self._read, verbatim_columns=self._keep)
        for table in with_progress(tables, "Predicting"):
            self._reading_notes = table.notes
            self._line_word = table.place
            self._kept_names = list(dict.fromkeys(map(table.column, self._keep)))
            if table.frame.is_empty():
                continue
            columns = [table.lines, *map(table.as_written, self._kept_names)]
            passthrough = pl.DataFrame([series.alias(str(index)) for index, series in enumerate(columns)])
            with offset_row_errors(n_read):
                features = self._model.schema.features(table.frame)
            yield _InputRows(features, passthrough)
            n_read += len(features)

    def _predict(self, block: _InputRows) -> pl.DataFrame:
        model = self._model
        lines, *kept = block.passthrough
        outputs = model.outputs(block.features)
        frame = prediction_frame(model.coding, outputs, model.decode(outputs), model.coding.probabilities, self._top)
        if self._interval_level is not None:
            frame = frame.with_columns(_interval_columns(model, block.features, outputs, self._interval_level))
        if model.profile is not None:
            reasons = model.unusual(block.features)
            self._count_unusual(reasons, lines)
            frame = frame.with_columns(reasons)
        return prepend_columns([series.alias(name) for series, name in zip(kept, self._kept_names, strict=True)], frame)

    def _count_unusual(self, reasons: pl.Series, lines: pl.Series) -> None:
        unusual = reasons.is_not_null().arg_true()
        self._n_unusual += len(unusual)
        if self._first_unusual is None and len(unusual):
            self._first_unusual = (f"{self._line_word} {lines[unusual[0]]}", reasons[unusual[0]])


def _block_rows(model: Model) -> int:
    """The largest power of two within the limits."""
    by_inputs = _MAX_BLOCK_INPUT_CELLS // max(1, len(model.schema.inputs))
    by_outputs = _MAX_BLOCK_OUTPUT_CELLS // model.coding.n_outputs
    limit = max(1, min(_MAX_BLOCK_ROWS, by_inputs, by_outputs))
    return 1 << (limit.bit_length() - 1)


def _interval_columns(model: Model, features: Features, outputs: Floats, level: float) -> list[pl.Series]:
    ends = model.interval_ends(outputs, model.interval_offsets(features, level))
    names = model.coding.names
    return [*target_columns("low", names, ends[..., 0]), *target_columns("high", names, ends[..., 1])]
