"""A model's predictions for a file of any length, a block of rows at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foldwise.data.formats.options import ReadOptions
from foldwise.data.table.batches import row_batches
from foldwise.data.table.features import Features
from foldwise.errors import rows_counted_after
from foldwise.evaluation.prediction_table import beside, prediction_frame, target_columns
from foldwise.models.model import Model
from foldwise.notes import Interface, word_notes
from foldwise.progress import progress_bar

# A block is cut to suit the model alone, so the last digit of a prediction cannot depend on how the file was read.
_MOST_ROWS, _MOST_INPUT_CELLS, _MOST_OUTPUT_CELLS = 2**16, 2**20, 2**19


class _Rows(NamedTuple):
    features: Features
    copied: pl.DataFrame
    """Each row's line, and then the columns to keep, under their positions."""

    def part(self, rows: slice) -> "_Rows":
        return _Rows(self.features.take(rows), self.copied[rows])

    def then(self, later: "_Rows") -> "_Rows":
        one, other = self.features, later.features
        numbers, codes = np.concatenate([one.numbers, other.numbers]), np.concatenate([one.codes, other.codes])
        copied = pl.concat([self.copied, later.copied], how="vertical_relaxed")
        return _Rows(Features(numbers, codes, one.is_complete and other.is_complete), copied)


@dataclass(eq=False)
class FilePredictions:
    """Iterate for frames of predictions, in the file's order. After that, `rows` and `notes` are complete."""

    model: Model
    source: Any
    read: ReadOptions
    keep: Sequence[str] = ()
    level: float | None = None
    top: int | None = None
    rows: int = field(default=0, init=False)
    _reading_notes: tuple[str, ...] = ()
    _kept_names: Sequence[str] = ()
    _place: str = "row"
    _unusual_rows: int = 0
    _first_unusual: str = ""

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for block in self._blocks():
            with rows_counted_after(self.rows):
                frame = self._predicted(block)
            self.rows += len(frame)
            yield frame

    @property
    def notes(self) -> list[str]:
        if not (count := self._unusual_rows):
            return list(self._reading_notes)
        unusual = (
            f"{count:,} of {self.rows:,} rows {'is' if count == 1 else 'are'} unlike the training rows, "
            f'so the model may be far off there; see the column "unusual". In {self._first_unusual}.'
        )
        return [*self._reading_notes, unusual]

    def _blocks(self) -> Iterator[_Rows]:
        inputs, outputs = len(self.model.schema.inputs), self.model.coding.outputs
        most = min(_MOST_ROWS, _MOST_INPUT_CELLS // max(1, inputs), _MOST_OUTPUT_CELLS // outputs)
        size, waiting = 2 ** (max(1, most).bit_length() - 1), None
        for rows in self._batches():
            waiting = rows if waiting is None else waiting.then(rows)
            while len(waiting.copied) >= size:
                yield waiting.part(slice(size))
                waiting = waiting.part(slice(size, None))
        if waiting is not None and len(waiting.copied):
            yield waiting

    def _batches(self) -> Iterator[_Rows]:
        done = 0
        with progress_bar("Predicting") as report:
            for table in row_batches(self.source, self.model.schema, self.read, kept=self.keep):
                self._reading_notes, self._place = tuple(word_notes(table.notes, Interface.CLI)), table.place
                self._kept_names = list(dict.fromkeys(map(table.column, self.keep)))
                if table.frame.is_empty():
                    continue
                copied = [table.lines, *map(table.as_written, self._kept_names)]
                with rows_counted_after(done):
                    features = self.model.schema.features(table.frame)
                yield _Rows(features, pl.DataFrame([series.alias(str(place)) for place, series in enumerate(copied)]))
                done += len(features)
                if table.share is not None:
                    report(table.share)

    def _predicted(self, block: _Rows) -> pl.DataFrame:
        model, features, (lines, *kept) = self.model, block.features, block.copied
        outputs = model.outputs(features)
        predictions = prediction_frame(
            model.coding, outputs, model.decode(outputs), model.coding.probabilities, self.top
        )
        if self.level is not None:
            ends = model.interval_ends(outputs, model.interval_offsets(features, self.level))
            for side, header in enumerate(("low", "high")):
                predictions = predictions.with_columns(target_columns(header, model.coding.names, ends[..., side]))
        if model.profile is not None:
            predictions = predictions.with_columns(reasons := model.unusual(features))
            if len(marked := reasons.is_not_null().arg_true()):
                self._first_unusual = self._first_unusual or f"{self._place} {lines[marked[0]]}: {reasons[marked[0]]}"
                self._unusual_rows += len(marked)
        return beside(list(map(pl.Series.alias, kept, self._kept_names)), predictions)
