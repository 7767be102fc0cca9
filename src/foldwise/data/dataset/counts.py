"""Tables of counts, in which a row's weight is the number of cases that it stands for.

Holding out such a row would hold out every case of its kind, and leave the model only the other outcomes of the same
inputs. So each row is cut into pieces, which are split as the cases themselves would be.
"""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.arrays import Array
from foldwise.data.dataset.duplicates import comparable_values
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.dataset.row_hashes import RowValues, pair_count, value_counts
from foldwise.data.table.frames import as_array
from foldwise.data.table.schema import Schema
from foldwise.notes import Interface, Note

# Up to this many cases are a piece each. More share about this many pieces, or so many for each row of a long table.
_MAX_PIECES = 20_000
_MAX_PIECES_PER_ROW = 5
_MIN_FILLED_FRACTION = 2 / 3
_MAX_CODES_PER_ROW = 0.75
_MIN_PAIRS_BY_CHANCE = 3
# A table that was also counted by a column that it no longer has lists each combination a few times, and evenly.
_MAX_LISTINGS = 10
_MIN_EVENNESS = 0.8


def as_table_of_counts(data: LabelledData) -> LabelledData | None:
    """The data, if it is such a table. A code that is on a few of its rows stands for many cases, so it is an input."""
    if (table := data.table) is not None and _has_counts(data):
        codes = {
            series.name
            for series in data.inputs
            if table.columns[series.name].kind != "ignored" and 1 < series.n_unique() <= _MAX_CODES_PER_ROW * len(data)
        }
        data = replace(data, table=replace(table, forced_columns=table.forced_columns | codes))
    return data if is_table_of_counts(data) else None


def is_table_of_counts(data: LabelledData, schema: Schema | None = None) -> bool:
    """Whether the weights count cases. Survey weights may be whole too, but their rows are distinct people.

    Counting leaves a mark: the same inputs come with several targets, yet whole rows do not repeat as chance would
    have them.
    """
    if not _has_counts(data):
        return False
    targets = _target_codes(data)
    target_sizes = value_counts(RowValues((targets,)).hashes)
    if len(target_sizes) == len(data) or (inputs := comparable_values(data.inputs, schema or data.schema())) is None:
        return False
    input_sizes = value_counts(inputs.hashes)
    row_sizes = value_counts(RowValues((*inputs.parts, targets)).hashes)
    if row_sizes.max() > _MAX_LISTINGS or row_sizes.mean() < _MIN_EVENNESS * row_sizes.max():
        return False
    is_filled = len(row_sizes) >= _MIN_FILLED_FRACTION * len(input_sizes) * len(target_sizes)
    pairs_by_chance = pair_count(input_sizes) * pair_count(target_sizes) / pair_count(np.array([len(data)]))
    return is_filled or pairs_by_chance - pair_count(row_sizes) >= _MIN_PAIRS_BY_CHANCE


def cut_into_pieces(data: LabelledData) -> LabelledData:
    """Each row several times over, with its count shared among the copies. A count of 0 stays one row."""
    counts = data.roles["sample_weight"].astype(np.float64)
    budget = max(_MAX_PIECES, _MAX_PIECES_PER_ROW * len(counts))
    n_pieces = counts
    if counts.sum() > budget:
        # Half of the pieces are shared equally, so that a rare outcome still reaches every fold.
        n_pieces = np.minimum(counts, np.ceil(budget / 2 * (counts / counts.sum() + 1 / len(counts))))
    n_pieces = np.maximum(n_pieces, 1)
    rows = np.repeat(np.arange(len(data)), n_pieces.astype(np.intp))
    # Pieces are whole numbers too, since the models' standard errors take only those as repeated rows.
    size, remainder = np.divmod(counts, n_pieces)
    weights = size[rows] + (np.arange(len(rows)) - np.searchsorted(rows, rows) < remainder[rows])
    return replace(data.gather(rows), roles={"sample_weight": weights})


def _has_counts(data: LabelledData) -> bool:
    """Whether the weights could be counts. Groups and times already say how the rows are to be split."""
    if data.roles.keys() != {"sample_weight"}:
        return False
    weights = data.roles["sample_weight"]
    if weights.dtype.kind not in "iuf" or not np.isfinite(weights).all():
        return False
    return bool(weights.min() >= 0 and weights.max() > 1 and (weights == np.floor(weights)).all())


def _target_codes(data: LabelledData) -> Array:
    values = as_array(data.target).reshape(len(data), -1)
    columns = values.astype(str).T if values.dtype.kind == "O" else values.T
    codes = [np.unique(column, return_inverse=True)[1] for column in columns]
    return np.column_stack(codes)


@dataclass(frozen=True)
class CountsSplit(Note):
    n_rows: int
    n_cases: int
    n_pieces: int

    def text(self, interface: Interface) -> str:
        summary = (
            f"The weights of these {self.n_rows:,} rows were taken as counts of {self.n_cases:,} cases, and each row's "
            "cases were shared among the folds and any test set."
        )
        if self.n_pieces >= self.n_cases:
            return f"{summary} Where the results count rows, they count cases."
        return (
            f"{summary} They went in {self.n_pieces:,} pieces, which the results count as rows, so the intervals are "
            "wider than so many cases would allow."
        )
