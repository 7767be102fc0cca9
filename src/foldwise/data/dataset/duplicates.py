"""Finding duplicate rows, and repeated measures of one subject.

Low-cardinality inputs repeat by chance, and new rows will repeat them too. So equal rows count as duplicates only
where they are far commoner than independent columns would make them, and only in sets that are small beside the table.
"""

from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.row_hashes import RowValues, pair_count, value_counts
from foldwise.data.table.features import Features
from foldwise.data.table.frames import as_column, as_table, float_columns, is_sparse
from foldwise.data.table.schema import Schema
from foldwise.data.table.sparse import as_csr, random_projection
from foldwise.data.table.stored import row_blocks

# Correlated columns alone make rows agree two or three times as often as independent ones.
_MIN_RATIO_TO_EXPECTED = 4
_MAX_SET_FRACTION = 0.04
_MIN_CELL_ROWS = 8
_MAX_STOCK_RECORDS = 4
_MIN_STOCK_RATIO = 8
_SCREENED_COLUMNS = 3
# Repeated measures are reported when this fraction of the distinct rows belongs to at least this many subjects.
_MIN_REPEATED_FRACTION = 0.3
_MIN_SUBJECTS = 10


class Duplicates(NamedTuple):
    groups: Array
    """A group index for each row, which its duplicates share."""
    compares_targets: bool
    """Whether duplicates must have equal targets, as well as equal inputs."""
    common_hashes: Array
    """Rows that are so common that they repeat by nature. They are not kept together."""


def duplicate_groups(X: Any, targets: Array, schema: Schema | None = None) -> Array | None:
    """A group index for each row, which its duplicates share; or `None` if there are none.

    `X` is `Features` or any container. With a `schema`, the columns that it ignores need not be equal.
    """
    inputs = comparable_values(X, schema)
    duplicates = None if inputs is None else find_duplicates(inputs, targets)
    return None if duplicates is None else duplicates.groups


def find_duplicates(inputs: RowValues, targets: Floats) -> Duplicates | None:
    """Equal inputs make duplicates. Where those repeat by chance, the targets must be equal too."""
    if _are_distinct(inputs.hashes):
        return None
    rows = np.arange(len(inputs))
    whole_rows = RowValues((*inputs.parts, targets))
    for values in (inputs, whole_rows):
        hashes, firsts, sets, sizes = np.unique(
            values.hashes, return_index=True, return_inverse=True, return_counts=True
        )
        if values is inputs:
            is_stock = _are_stock_records(firsts, sets, sizes, whole_rows)
        elif _are_cells(sizes[sets], RowValues((targets[firsts],))):
            return None
        is_small = (sizes <= max(2, _MAX_SET_FRACTION * len(values))) & ~is_stock[firsts]
        in_small_set = is_small[sets]
        if in_small_set.any() and _exceeds_expected(sizes[is_small], values.match_probabilities(rows[in_small_set])):
            first_rows = np.where(in_small_set, firsts[sets], rows)
            groups = np.cumsum(first_rows == rows)[first_rows] - 1
            return Duplicates(groups, compares_targets=values is not inputs, common_hashes=hashes[~is_small])
    return None


def _are_stock_records(firsts: Array, sets: Array, sizes: Array, whole_rows: RowValues) -> Array:
    """Whether each row's inputs are one of a few that are far commoner than the rest, and come with several targets.

    A record of nothing but codes for "unknown" is one. Its rows are different cases, and held out together they would
    be new to the model as no later row will be. The arrays are `np.unique`'s, for the hashes of the inputs.
    """
    is_common = sizes > _MIN_STOCK_RATIO * np.sort(sizes)[-_MAX_STOCK_RECORDS - 1 :][0]
    if is_common.any():
        is_common &= np.bincount(sets, whole_rows.hashes != whole_rows.hashes[firsts][sets]) > 0
    return np.asarray(is_common[sets])


def _are_cells(set_size_of_row: Array, target_of_set: RowValues) -> bool:
    """Whether the sets of equal rows are those of a cross-tabulation: large, and sharing a few targets among them.

    Inputs that tell the class well make such rows agree far more often than independent columns would.
    """
    is_large = np.median(set_size_of_row) >= _MIN_CELL_ROWS
    return bool(is_large and 2 * len(value_counts(target_of_set.hashes)) <= len(target_of_set))


def comparable_values(X: Any, schema: Schema | None) -> RowValues | None:
    """The inputs as numbers, or `None` if they plainly hold no duplicates or are not a table of values."""
    if schema is None:
        return None if _floats_tell_rows_apart(X) else _values_without_schema(X)
    if isinstance(X, pl.DataFrame) and len(blocks := [X[rows] for rows in row_blocks(X.shape)]) > 1:
        # Most tables have no duplicates, and that shows without holding all their features.
        if _are_distinct(np.concatenate([RowValues.of(part).hashes for part in schema.iter_features(blocks)])):
            return None
        return RowValues.of(schema.concat_features(blocks, np.arange(len(X))))
    features = X if isinstance(X, Features) else schema.features(X)
    return None if _floats_tell_rows_apart(features.numbers) else RowValues.of(features)


def _values_without_schema(X: Any) -> RowValues | None:
    if is_sparse(X):
        return RowValues((random_projection(as_csr(X)),)) if X.ndim == 2 and X.shape[1] else None
    if isinstance(X, np.ndarray) and X.ndim and X.size and X.dtype.kind in "biuf":
        return RowValues((np.asarray(X).reshape(len(X), -1),))
    try:
        table = as_table(as_column(X))
    except (TypeError, ValueError):  # Another library's estimator may take anything, such as documents or graphs.
        return None
    if isinstance(table, np.ndarray):
        return RowValues((table,))
    if not table.width or any(dtype.is_nested() or dtype.is_object() for dtype in table.dtypes):
        return None
    columns = (series if series.dtype.is_float() else series.rank("dense") for series in table)
    return RowValues((np.column_stack([series.to_numpy() for series in columns]),))


def _floats_tell_rows_apart(X: Any) -> bool:
    """Whether the first few float columns already differ in every row, so that the others need not be hashed."""
    if isinstance(X, np.ndarray):
        columns = list(X.T[:_SCREENED_COLUMNS]) if X.ndim == 2 and X.dtype.kind == "f" else []
    else:
        columns = list(islice(float_columns(X), _SCREENED_COLUMNS))
    if not columns:
        return False
    projection = np.zeros(len(columns[0]))
    with np.errstate(over="ignore", invalid="ignore"):
        for index, column in enumerate(columns):
            term = column * np.sqrt(index + 2)
            projection += np.where(np.isnan(term), 0, term)
    projection.sort()
    return bool((projection[1:] > projection[:-1]).all())


def _are_distinct(hashes: Array) -> bool:
    return bool(value_counts(hashes).max() == 1)


def _exceeds_expected(set_sizes: Array, match_probabilities: Floats) -> bool:
    """Whether far more pairs of rows are equal than independent columns would give."""
    expected = pair_count(set_sizes.sum(keepdims=True)) * match_probabilities.prod()
    return bool(pair_count(set_sizes) > _MIN_RATIO_TO_EXPECTED * expected)


@dataclass(frozen=True)
class RepeatedMeasures:
    varying_column: str
    """The one input in which a subject's rows differ."""
    n_subjects: int
    fraction: float
    """Of the distinct rows, those that match another in every other input."""


def find_repeated_measures(features: Features, schema: Schema) -> RepeatedMeasures | None:
    columns = (*schema.numbers, *schema.categories)
    inputs = RowValues.of(features)
    if len(columns) < 3 or not _may_match_but_for_one_column(inputs):
        return None
    distinct = np.sort(np.unique(inputs.hashes, return_index=True)[1])
    probabilities = inputs.match_probabilities(distinct)
    found = []
    for index, column_hashes in enumerate(inputs.column_hashes()):
        sizes = value_counts((inputs.hashes - column_hashes)[distinct])
        fraction = float(sizes[sizes > 1].sum() / len(distinct))
        is_common = fraction >= _MIN_REPEATED_FRACTION and np.count_nonzero(sizes > 1) >= _MIN_SUBJECTS
        if is_common and _exceeds_expected(sizes, np.delete(probabilities, index)):
            found.append(RepeatedMeasures(columns[index].name, len(sizes), fraction))
    return max(found, key=lambda measures: measures.fraction, default=None)


def _may_match_but_for_one_column(inputs: RowValues) -> bool:
    """False once two disjoint sets of columns each hardly repeat, since leaving out one column leaves one set whole."""
    sets_found = 0
    hashes = np.zeros(len(inputs), np.uint64)
    for column_hashes in inputs.column_hashes():
        hashes += column_hashes
        sizes = value_counts(hashes)
        if sizes[sizes > 1].sum() < _MIN_REPEATED_FRACTION * len(sizes):
            sets_found += 1
            hashes[:] = 0
        if sets_found == 2:
            return False
    return True
