"""From the grid of cells below a header to a `RawTable`: non-data rows and empty columns are dropped."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from foldwise.arrays import Array
from foldwise.data.formats.header import TableLayout
from foldwise.data.formats.non_data_rows import SkipReason, column_totals, find_non_data_rows, is_blank
from foldwise.data.formats.raw_table import RawTable
from foldwise.data.parsing.names import clean_names
from foldwise.data.parsing.numbers import try_cast
from foldwise.errors import InputError
from foldwise.notes import Interface, Note
from foldwise.wording import MAX_NAMES_NEEDED, join_names, plural

# A title or a footnote is recognised by the rows below it, so up to this many rows wait for the next block.
_LOOKAHEAD_ROWS = 1000
_SKIP_REASON_TEXTS = {
    SkipReason.EMPTY: "empty",
    SkipReason.REPEATED_HEADER: "a repeat of the header",
    SkipReason.TITLE_OR_COMMENT: "a title or a comment",
    SkipReason.TOTAL: "the total of the rows above",
}


@dataclass(frozen=True)
class LinesSkipped(Note):
    reason: SkipReason
    first_lines: tuple[int, ...]

    def text(self, interface: Interface) -> str:
        lines = join_names(self.first_lines)
        subject = f"Lines {lines} were" if len(self.first_lines) > 1 else f"Line {lines} was"
        return f"{subject} skipped as {_SKIP_REASON_TEXTS[self.reason]}."


def ragged_row_error(line: int, cell_count: int, width: int) -> InputError:
    return InputError(
        f"Line {line} has {plural(cell_count, 'cell')}, but the table has {width:,} columns. "
        "Mend that line, or use --separator or --skip-lines if the table was misjudged."
    )


class RowBlock(NamedTuple):
    """Consecutive rows below the header, before their columns are named."""

    frame: pl.DataFrame
    lines: Sequence[int]
    """The line that each row starts on."""
    single_cell_lines: Collection[int] = ()
    """The lines that had no separator. Each is an error, unless it turns out to be a title or a footnote."""


def concat_blocks(blocks: Sequence[RowBlock]) -> RowBlock:
    if len(blocks) == 1:
        return blocks[0]
    runs = [block.lines for block in blocks if block.lines]
    # Consecutive lines stay a range, which takes no memory.
    lines: Sequence[int] = range(runs[0][0], runs[-1][-1] + 1) if runs else ()
    if len(lines) != sum(map(len, runs)):
        lines = list(chain.from_iterable(runs))
    frame = pl.concat([block.frame for block in blocks], how="vertical_relaxed")
    return RowBlock(frame, lines, [line for block in blocks for line in block.single_cell_lines])


class RowFilter:
    """Filters a table's blocks, in order.

    `earlier_blocks` replays the blocks that `filter` has returned so far. It is called only to check a totals row.
    """

    def __init__(self, layout: TableLayout, earlier_blocks: Callable[[], Iterator[RowBlock]] = lambda: iter(())):
        self.block_count = 0
        self.output_indices: list[int] = []
        """The indices of the columns that `to_table` keeps. Its first call fixes them."""
        self._layout = layout
        self._earlier_blocks = earlier_blocks
        self._used_indices: list[int] = []
        self._pending: RowBlock | None = None
        self._skipped_lines: dict[SkipReason, list[int]] = defaultdict(list)
        self._last_kept_line = 0

    def filter(self, block: RowBlock, is_last: bool = True) -> RowBlock:
        """The rows that are data, with all their columns. Unless `is_last`, the last rows wait for the next call."""
        if self._pending is not None:
            block = _prepend(self._pending, block)
        skipped = self._find_non_data_rows(block, is_last)
        row_count = len(block.lines)
        ready_count = row_count if is_last else row_count - min(_LOOKAHEAD_ROWS, row_count // 2)

        pending_lines = set(block.lines[ready_count:])
        excused_lines = pending_lines.union(block.lines[row] for rows in skipped.values() for row in rows)
        if ragged_lines := set(block.single_cell_lines) - excused_lines:
            raise ragged_row_error(min(ragged_lines), 1, self._layout.width)
        self._pending = RowBlock(
            block.frame.slice(ready_count),
            block.lines[ready_count:],
            pending_lines.intersection(block.single_cell_lines),
        )

        kept = self._drop_rows(RowBlock(block.frame.head(ready_count), block.lines[:ready_count]), skipped)
        self.block_count += 1
        if kept.lines:
            self._last_kept_line = kept.lines[-1]
        return kept

    def to_table(self, block: RowBlock) -> RawTable:
        """Name a filtered block's columns, and drop those that have neither a name nor a value."""
        header = self._layout.header
        columns = block.frame.get_columns()
        self.output_indices = self.output_indices or self._used_indices
        # A column whose first value comes after the first batch cannot be put back. That is an error if it would have
        # shifted the other columns.
        for index in sorted(set(self._used_indices) - set(self.output_indices), reverse=True):
            if (header is None or index < self.output_indices[-1]) and not _is_empty(columns[index]):
                line = block.lines[int((~is_blank(columns[index])).arg_true()[0])]
                raise InputError(f"Column {index + 1} has no name, and no value before line {line}. Give it a name.")
        names, name_notes = clean_names([header[index] if header else "" for index in self.output_indices])
        named = [columns[index].alias(name) for index, name in zip(self.output_indices, names, strict=True)]
        notes = (*self._layout.notes, *name_notes, *self._notes())
        return RawTable(pl.DataFrame(named), block.lines, "line", has_header=header is not None, notes=notes)

    def _find_non_data_rows(self, block: RowBlock, is_last: bool) -> dict[SkipReason, list[int]]:
        all_columns = block.frame.get_columns()
        self._update_used_indices(all_columns)
        columns = [all_columns[index] for index in self._used_indices]
        header = [self._layout.header[index] for index in self._used_indices] if self._layout.header else None
        return find_non_data_rows(columns, block.lines, header, self._earlier_totals if is_last else None)

    def _update_used_indices(self, columns: list[pl.Series]) -> None:
        """A column is in use if it has a name, or has had a value in any block so far."""
        header = self._layout.header
        already_used = set(self._used_indices)
        self._used_indices = [
            index
            for index, series in enumerate(columns)
            if index in already_used or (header and header[index]) or not _is_empty(series)
        ]
        if header is None:
            # Columns without names are known by position, so an empty one must keep its place.
            self._used_indices = list(range(max(self._used_indices, default=0) + 1))

    def _drop_rows(self, block: RowBlock, skipped: dict[SkipReason, list[int]]) -> RowBlock:
        """Drop the `skipped` rows that lie within the block, and record their lines."""
        row_count = len(block.lines)
        keep = np.ones(row_count, bool)
        for reason, rows in skipped.items():
            dropped = [row for row in rows if row < row_count]
            keep[dropped] = False
            lines = self._skipped_lines[reason] + [block.lines[row] for row in dropped]
            self._skipped_lines[reason] = lines[:MAX_NAMES_NEEDED]
        if keep.all():
            return block
        return RowBlock(block.frame.filter(keep), np.asarray(block.lines)[keep].tolist())

    def _notes(self) -> Iterator[Note]:
        for reason, lines in self._skipped_lines.items():
            # Empty rows after the last row of data are not worth a note.
            if lines and (reason is not SkipReason.EMPTY or self._last_kept_line > lines[0]):
                yield LinesSkipped(reason, tuple(lines))

    def _earlier_totals(self, indices: list[int]) -> Array:
        """An `EarlierTotals`. `indices` count among the columns in use."""
        totals = np.zeros((len(indices), 2, 2))
        if self.block_count:
            for block in self._earlier_blocks():
                totals += [column_totals(block.frame.to_series(self._used_indices[index])) for index in indices]
        return totals


def _prepend(pending: RowBlock, block: RowBlock) -> RowBlock:
    """Put a few rows before a block. They take the block's dtypes where they can, so that it need not be converted."""
    frame = pending.frame
    if frame.dtypes != block.frame.dtypes:
        frame = pl.DataFrame(list(map(_cast_if_possible, frame, block.frame.dtypes)))
    return concat_blocks([pending._replace(frame=frame), block])


def _cast_if_possible(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The series as `dtype`, or unchanged if any cell would become null or not finite."""
    cast = series.cast(dtype) if dtype == pl.String else try_cast(series, dtype)
    return series if cast is None else cast


def _is_empty(series: pl.Series) -> bool:
    return bool(is_blank(series.head(20)).all() and is_blank(series).all())
