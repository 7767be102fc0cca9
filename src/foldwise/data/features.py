"""A table's inputs as arrays."""

from dataclasses import dataclass

from foldwise.arrays import Array, Floats, Rows
from foldwise.data.sparse import SparseRows

MISSING, UNSEEN, FIRST_LEVEL = range(3)
"""A category's codes. Its levels count up from `FIRST_LEVEL`."""


@dataclass(frozen=True, eq=False)
class Features:
    """A table's inputs as arrays, with nothing yet learnt from them."""

    numbers: Floats
    """A column for each number and date, with NaN where it is missing. A date is in days since 1970."""
    codes: Array
    """An int32 column for each category."""
    is_complete: bool
    """Whether no number is missing."""
    sparse: SparseRows | None = None
    """Every input, under a schema of sparse rows. `numbers` and `codes` then have no columns."""

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Rows | slice) -> "Features":
        sparse = None if self.sparse is None else self.sparse[rows]
        return Features(self.numbers[rows], self.codes[rows], self.is_complete, sparse)
