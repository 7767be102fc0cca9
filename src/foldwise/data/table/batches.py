"""Reading new rows for a fitted model, in batches, with the column names, types and formats of training."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import polars as pl

from foldwise.data.formats.options import ReadOptions, TrainedColumns
from foldwise.data.formats.raw_table import CellNoteCounter, CellsNote, RawTable
from foldwise.data.parsing.conform import TableEvidence, conform_columns, convention_evidence
from foldwise.data.parsing.inference import InferredColumn, infer_columns
from foldwise.data.parsing.labels import label_indices
from foldwise.data.parsing.names import find_name, name_key
from foldwise.data.table.column import Column
from foldwise.data.table.frames import has_names
from foldwise.data.table.loading import LoadedTable, open_table
from foldwise.data.table.schema import Schema, with_levels
from foldwise.errors import InputError
from foldwise.notes import Interface, Severity

BATCH_BYTES = 2**23
"""The size of a batch of text. Smaller batches are slower, and larger ones are no faster."""

RoleColumns = Mapping[str, Sequence[str | int]]
"""The columns of "target", "groups", "order_by" and "sample_weight", for those that are given by column."""


@dataclass(frozen=True)
class UnseenLevels(CellsNote):
    severity = Severity.WARNING

    def text(self, interface: Interface) -> str:
        return f'In column "{self.column}", {self.cells} was not seen in training.'


def load_rows(
    source: Any, schema: Schema, read: ReadOptions | None = None, roles: RoleColumns | None = None
) -> LoadedTable:
    """`row_batches` as a single batch."""
    [table] = row_batches(source, schema, read, roles, single_batch=True)
    return table


def row_batches(
    source: Any,
    schema: Schema,
    read: ReadOptions | None = None,
    roles: RoleColumns | None = None,
    single_batch: bool = False,
    verbatim_columns: Sequence[str] = (),
) -> Iterator[LoadedTable]:
    """Batches in which the model's inputs have their trained names and types. Other columns stay unparsed, except:

    - those of the role "target" are parsed as the trained targets, whatever their names;
    - that of "groups" may mix numbers and text, since its cells are only ids;
    - those of the other `roles` have their types inferred.

    `verbatim_columns` are those that `LoadedTable.as_written` will be asked for, so their text is kept.
    """
    read = read or ReadOptions()
    parser = _BatchParser(schema, read, roles or {}, has_names(source))
    names = schema.layout or [column.name for column in schema.columns]
    trained = TrainedColumns(names, _plain_number_columns(schema, verbatim_columns))
    with open_table(source, read, trained, None if single_batch else BATCH_BYTES) as read_batches:
        table_evidence = cache(lambda: parser.total_evidence(read_batches()))
        for index, raw in enumerate(read_batches()):
            is_only_batch = raw.is_last and index == 0
            yield parser.parse(raw, None if is_only_batch else table_evidence)


def _plain_number_columns(schema: Schema, verbatim_columns: Sequence[str]) -> set[str]:
    """The value for `TrainedColumns.plain_numbers`."""
    if any(name.lstrip("-").isdecimal() for name in verbatim_columns):
        return set()  # A position could be that of any column.
    names = {column.name for column in schema.numbers if column.kind == "number" and column.format.decimal == "."}
    verbatim_keys = set(map(name_key, verbatim_columns))
    return {name for name in names if name_key(name) not in verbatim_keys} if verbatim_keys else names


class _BatchParser:
    """Parses a table's batches in order, and accumulates their notes."""

    def __init__(self, schema: Schema, read: ReadOptions, roles: RoleColumns, frame_has_names: bool) -> None:
        self._schema = schema
        self._read = read
        targets = roles.get("target", ())
        others = [name for names in roles.values() for name in names if name not in targets]
        self._requested = [str(name) for name in (*targets, *others)]
        self._target_count = len(targets)
        # A column that also holds the weights or the times needs its type.
        self._groups = [name for name in roles.get("groups", ()) if others.count(name) == 1]
        self._frame_has_names = frame_has_names
        self._note_counter = CellNoteCounter()
        # The requested columns that training did not have. The first batch fixes their types for the later ones.
        self._inferred_columns: dict[str, Column] = {}

    def parse(self, raw: RawTable, table_evidence: TableEvidence | None) -> LoadedTable:
        raw = self._with_trained_names(raw)
        known = self._known_columns(raw)
        kinds = {find_name("column", name, raw.frame.columns): kind for name, kind in self._read.types.items()}
        lenient = self._lenient_columns(known, kinds)
        conformed = conform_columns(raw, list(known.values()), self._read, lenient, self._note_counter, table_evidence)
        self._count_unseen_levels(raw, conformed)

        inferred = self._infer_unknown(raw, known, kinds, is_only_batch=table_evidence is None)
        parsed = [_restore_booleans(series, known[series.name]) for series in conformed]
        parsed += [result.values for result in inferred]
        return LoadedTable(
            frame=raw.frame.with_columns(parsed),
            notes=(*raw.notes, *self._note_counter.notes),
            line_numbers=raw.lines,
            columns=known | {result.column.name: result.column for result in inferred},
            raw_frame=raw.frame,
            place=raw.place,
            is_last=raw.is_last,
            fraction_read=raw.fraction_read,
        )

    def total_evidence(self, batches: Iterator[RawTable]) -> Counter[str]:
        """`convention_evidence`, summed over the batches."""
        totals = Counter[str]()
        for raw in map(self._with_trained_names, batches):
            totals.update(convention_evidence(raw, list(self._known_columns(raw).values()), self._read))
        return totals

    def _lenient_columns(self, known: dict[str, Column], kinds: dict[str, str]) -> set[str]:
        """The known columns that the user gave their own type. Giving them another one is an error."""
        inputs = {column.name for column in self._schema.inputs}
        for name, kind in kinds.items():
            # A target that was trained as a category is recorded as numbers if its source held numbers.
            if name in known and kind != known[name].kind and (name in inputs or kind != "category"):
                raise InputError(
                    f'Column "{name}" was a {known[name].kind} in training, so it cannot be read as a {kind}. '
                    f'Leave out --{kind} "{name}", or fit the model again with it.'
                )
        return {name for name, column in known.items() if kinds.get(name) == column.kind}

    def _infer_unknown(
        self, raw: RawTable, known: dict[str, Column], kinds: dict[str, str], is_only_batch: bool
    ) -> list[InferredColumn]:
        """The requested columns that have no type yet."""
        unknown = [raw.frame[name] for name in dict.fromkeys(self._requested_names(raw)) if name not in known]
        groups = {find_name("column", name, raw.frame.columns): "category" for name in self._groups}
        raw = replace(raw, frame=pl.DataFrame(unknown))
        if is_only_batch:
            # Ids that have a type keep it, as in training, so that a test set's can be compared with those.
            with suppress(InputError):
                return infer_columns(raw, self._read, kinds)[0]
        inferred, _ = infer_columns(raw, self._read, groups | kinds)
        for index, result in enumerate(inferred):
            name = result.column.name
            if name in groups and (ids := _as_typed_ids(result.values)) is not None:
                inferred[index] = replace(result, values=ids)  # This fixes no type, so a later batch may hold text.
            elif not raw.is_last:
                self._inferred_columns[name] = with_levels(result.values, result.column)
        return inferred

    def _with_trained_names(self, raw: RawTable) -> RawTable:
        has_header = raw.has_header and (raw.from_file or self._frame_has_names)
        return replace(raw, frame=self._schema.with_trained_names(raw.frame, has_header, self._requested))

    def _requested_names(self, raw: RawTable) -> list[str]:
        """The names of the targets, and then of the other roles' columns."""
        return [find_name("column", name, raw.frame.columns) for name in self._requested]

    def _known_columns(self, raw: RawTable) -> dict[str, Column]:
        """The columns whose type and format are already fixed, by name."""
        names = self._requested_names(raw)
        trained_targets = self._schema.targets
        targets = {column.name: column for column in trained_targets if column.name in names}
        if not targets and self._target_count == len(trained_targets):
            # The targets have other names here, so they are matched by order.
            targets = {name: replace(column, name=name) for name, column in zip(names, trained_targets, strict=False)}
        return targets | {column.name: column for column in self._schema.inputs} | self._inferred_columns

    def _count_unseen_levels(self, raw: RawTable, conformed: list[pl.Series]) -> None:
        by_name = {series.name: series for series in conformed}
        for column in self._schema.categories:
            labels = by_name[column.name]
            is_unseen = labels.is_not_null() & label_indices(labels, column.levels).is_null()
            self._note_counter.add(UnseenLevels, column.name, raw, labels, is_unseen)


def _as_typed_ids(ids: pl.Series) -> pl.Series | None:
    """`None` for text, unless it is all integers as they would be printed. Those are far quicker to match and sort."""
    if ids.dtype != pl.String:
        return ids
    integers = ids.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.String).equals(ids) else None


def _restore_booleans(values: pl.Series, column: Column) -> pl.Series:
    """A column that was boolean in training was matched as text. It is converted back, unless it has another word."""
    if column.format.boolean and values.is_in(["true", "false"]).all():
        return values == "true"
    return values
