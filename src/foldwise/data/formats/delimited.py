"""Reading delimited text such as CSV. It is always parsed in chunks, so the file's bytes are never all in memory."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from foldwise.data.formats.chunk_parser import parse_chunk
from foldwise.data.formats.chunking import ChunkSplitter, TextChunk
from foldwise.data.formats.concatenation import ChunkAccumulator, guess_storage_types, next_chunk_dtype
from foldwise.data.formats.header import TableLayout, detect_layout
from foldwise.data.formats.options import ReadOptions, TrainedColumns
from foldwise.data.formats.raw_table import RawTable
from foldwise.data.formats.records import head_records, read_records
from foldwise.data.formats.row_filter import RowBlock, RowFilter, ragged_row_error
from foldwise.data.formats.separator import declared_separator, detect_separator
from foldwise.data.table.limits import require_memory
from foldwise.threads import thread_pool

_PARSED_CELL_BYTES = 24
_MAX_BYTES_IN_FLIGHT = 10 * 2**20


class _Dialect(NamedTuple):
    separator: str
    layout: TableLayout
    sample: list[list[str]]
    """The cells of the first rows of data."""


@dataclass(frozen=True)
class DelimitedReader:
    blocks: Iterator[bytes]
    """The text in UTF-8."""
    reread: Callable[[], Iterator[bytes]]
    """Returns the same blocks again, from the start."""
    read: ReadOptions
    trained: TrainedColumns

    def read_batches(self) -> Iterator[RawTable]:
        """About one batch for each block. The cells are text, except in `trained.plain_numbers`."""
        splitter = self._splitter(self.blocks)
        separator, layout, sample = _detect_dialect(splitter.head, self.read, self.trained.names)
        sample = sample if self.trained.plain_numbers else []
        storage_types = guess_storage_types(sample, layout, self.read, self.trained)

        def filtered_blocks(splitter: ChunkSplitter, row_filter: RowFilter) -> Iterator[tuple[RowBlock, bool]]:
            dtypes = [storage_type.dtype for storage_type in storage_types]
            for chunk in splitter.chunks(separator, layout):
                block = parse_chunk(chunk, separator, dtypes)
                dtypes = list(map(next_chunk_dtype, block.frame, dtypes))
                yield row_filter.filter(block, chunk.is_last), chunk.is_last

        def earlier_blocks() -> Iterator[RowBlock]:
            replay = filtered_blocks(self._splitter(self.reread()), RowFilter(layout))
            return (block for block, _ in islice(replay, row_filter.block_count))

        row_filter = RowFilter(layout, earlier_blocks)
        for block, is_last in filtered_blocks(splitter, row_filter):
            yield replace(row_filter.to_table(block), separator=separator, is_last=is_last)

    def read_whole(self, file_bytes: int, low_memory: bool) -> RawTable:
        """The whole table, with columns of plain numbers already parsed. `file_bytes` is 0 if it is unknown."""
        splitter = self._splitter(self.blocks)
        separator, layout, sample = _detect_dialect(splitter.head, self.read, self.trained.names)
        storage_types = guess_storage_types(sample, layout, self.read, self.trained)
        while True:
            accumulator = ChunkAccumulator(storage_types, self.read.missing, low_memory)
            row_filter = RowFilter(layout, accumulator.blocks.__iter__)
            chunks = splitter.chunks(separator, layout, file_bytes)
            bytes_read = 0
            for chunk, block in _parse_in_parallel(chunks, separator, accumulator, low_memory):
                accumulator.add(row_filter.filter(block, chunk.is_last), chunk.is_last)
                bytes_read += len(chunk.text)
                require_memory(accumulator.estimated_bytes * max(1, file_bytes / bytes_read), "Reading this table")
            if not accumulator.needs_reread:
                return replace(accumulator.to_table(row_filter), separator=separator)
            # Some column turned out not to be plain numbers, and type inference needs the text that was discarded.
            splitter = self._splitter(self.reread())
            storage_types = accumulator.storage_types

    def _splitter(self, blocks: Iterator[bytes]) -> ChunkSplitter:
        return ChunkSplitter(blocks, self.read.skip_lines or 0)


def _parse_in_parallel(
    chunks: Iterator[TextChunk], separator: str, accumulator: ChunkAccumulator, low_memory: bool
) -> Iterator[tuple[TextChunk, RowBlock]]:
    """Parse several chunks at once while the next is read, since Polars keeps few cores busy with one of this size.

    The first chunk is parsed alone, because it shows which columns the others must parse as text. With `low_memory`
    every chunk is, since each thread retains some memory.
    """
    for chunk in chunks if low_memory else islice(chunks, 1):
        yield chunk, parse_chunk(chunk, separator, accumulator.parser_dtypes)
    in_flight: deque[tuple[TextChunk, Future[RowBlock]]] = deque()
    for chunk in chunks:
        in_flight.append((chunk, thread_pool().submit(parse_chunk, chunk, separator, list(accumulator.parser_dtypes))))
        while in_flight and (chunk.is_last or sum(len(queued.text) for queued, _ in in_flight) > _MAX_BYTES_IN_FLIGHT):
            oldest, future = in_flight.popleft()
            yield oldest, future.result()


def _detect_dialect(text: bytes, read: ReadOptions, trained_names: Collection[str]) -> _Dialect:
    declared = declared_separator(text)
    skip_lines = max(read.skip_lines or 0, 1 if declared else 0)
    separator = read.separator or declared or detect_separator(text, skip_lines)
    head = list(head_records(read_records(text, separator, skip_lines)))
    layout = detect_layout(head, read.header, read.skip_lines is not None, trained_names)
    # R quotes its row labels. Without quotes, the extra cell is likelier the end of a number with a decimal comma.
    if layout.has_row_labels and separator == "," and b'"' not in text:
        raise ragged_row_error(layout.first_line, layout.width, layout.width - 1)
    sample = [record.cells for record in head if record.line >= layout.first_line]
    sample_characters = sum(len(cell) + 1 for cells in sample for cell in cells)
    estimated_rows = len(text) * len(sample) / sample_characters
    require_memory(len(text) + estimated_rows * layout.width * _PARSED_CELL_BYTES, "Reading this table")
    return _Dialect(separator, layout, sample)
