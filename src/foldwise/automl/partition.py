"""Putting the test rows aside before anything is learnt."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit

from foldwise.arrays import Array, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.duplicates import find_duplicates
from foldwise.data.dataset.holdout import SplitConstraints, hold_out
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.dataset.row_hashes import RowValues, set_sizes
from foldwise.data.dataset.target import regression_coding
from foldwise.data.table.stored import row_blocks
from foldwise.errors import InputError
from foldwise.resampling.splits import Split, checked_folds, row_count, row_facts

# Under both of these, a test set would tell less than it costs.
_FEWEST_ROWS, _FEWEST_TEST_ROWS = 100, 20
_SMALL_TABLE_REPEATS = 3
_FEW_TEST_GROUPS = 4
# Leaving out a set of copies at a time has no shortcut, so it is done only for this many rows.
_MOST_ROWS_BY_SETS = 2000


@dataclass(frozen=True, eq=False)
class Partition:
    kept: Rows
    """The development rows, which models are fitted to and chosen on."""
    aside: Rows
    cv: Any
    """The user's `cv`, with any row numbers now counting the development rows."""
    repeats: int = 1
    notes: tuple[str, ...] = ()


def partition(problem: LabelledData, is_classes: bool, cv: Any, test_size: float, seed: int) -> Partition:
    rows = np.arange(len(problem))
    facts = row_facts(
        len(rows), problem.target if is_classes else None, *map(problem.roles.get, ("groups", "order_by"))
    )
    if isinstance(cv, Split):
        return _as_split(problem, cv, facts)
    count, repeats, notes = row_count("test_size", test_size, len(rows)), 1, []
    if 0 < count < _FEWEST_TEST_ROWS and len(rows) < _FEWEST_ROWS:
        count, repeats = 0, _SMALL_TABLE_REPEATS
        how = "repeated cross-validation" if isinstance(cv, int) and facts.times is None else "cross-validation"
        notes.append(f"{len(rows)} rows are too few to spare a test set, so the model is scored by {how} alone.")
    if count and facts.groups is None and facts.times is None:
        facts = facts._replace(groups=_copies(problem, facts))
    kept, aside = hold_out(rows, count, facts, seed) if count else (rows, rows[:0])
    notes += _thin_notes(problem, facts, kept, aside)
    pairs = cv.split() if isinstance(cv, PredefinedSplit) else cv
    if isinstance(pairs, Iterable) and not isinstance(pairs, str):
        cv = _renumbered(pairs, problem, kept)
    return Partition(kept, aside, cv, repeats, tuple(notes))


def _thin_notes(problem: LabelledData, facts: SplitConstraints, kept: Rows, aside: Rows) -> list[str]:
    notes = []
    if unused := len(problem) - len(kept) - len(aside):
        notes.append(
            f"{unused:,} of {len(problem):,} rows were not used, because their groups also have rows among the latest, "
            "which are the test set. To score later rows of the same groups, leave out groups."
        )
    if facts.groups is not None and 0 < (count := len(np.unique(facts.groups[aside]))) < _FEW_TEST_GROUPS:
        notes.append(
            f"The test set holds only {count} of the groups, so its scores say little. With so few groups, "
            "use test_size=0 and rely on the estimate."
        )
    return notes


def require_apart(trained: LabelledData, test: LabelledData) -> None:
    """The user's own test rows must keep to `groups` and `order_by`, as any other split does."""
    if "groups" in test.roles and isinstance(name := test.role_columns.get("groups"), str):
        for group in set(test.roles["groups"].tolist()) & set(trained.roles["groups"].tolist()):
            raise InputError(f'test_data shares groups with the training rows, such as {group!r} in "{name}".')
    if "order_by" in test.roles and not test.roles["order_by"].min() > trained.roles["order_by"].max():
        raise InputError("test_data has rows that are not later than every training row, which order_by forbids.")


def _copies(problem: LabelledData, facts: SplitConstraints) -> Array | None:
    """This look at every row settles only which rows are put aside together. Nothing learnt from it is kept."""
    strata, target, schema, inputs = facts.strata, problem.target, problem.schema(), problem.inputs
    if problem.table is not None and len(blocks := [inputs[rows] for rows in row_blocks(inputs.shape)]) > 1:
        # Most tables have no copies, and that shows without holding all their features.
        hashes = np.concatenate([RowValues.of(part).hashes for part in schema.features_of_each(blocks)])
        if set_sizes(hashes).max() == 1:
            return None
        features = schema.features_by_blocks(blocks, np.arange(len(problem)))
    else:
        features = schema.features(inputs)
    targets = regression_coding(target).encode(target) if strata is None else strata[:, np.newaxis]
    return find_duplicates(RowValues.of(features), targets)


def may_bind(copies: Array, dataset: Dataset, cv: Any) -> bool:
    """Whether the folds are foldwise's to cut. The user's own folds, groups and order stand as they are."""
    if dataset.groups is not None or dataset.times is not None:
        return False
    if isinstance(cv, str):
        return len(dataset) <= _MOST_ROWS_BY_SETS
    return isinstance(cv, Integral) and int(cv) <= copies.max() + 1


def _as_split(problem: LabelledData, given: Split, facts: SplitConstraints) -> Partition:
    kept = np.flatnonzero(np.isin(problem.positions, np.concatenate([given.train, given.validation])))
    aside = np.flatnonzero(np.isin(problem.positions, given.test))
    if len(aside):
        checked_folds([(kept, aside)], len(problem), facts)
    (pair,) = _renumbered([(given.train, given.validation)], problem, kept)
    return Partition(kept, aside, Split(*pair, aside[:0]))


def _renumbered(pairs: Iterable[Any], problem: LabelledData, kept: Rows) -> list[tuple[Rows, Rows]]:
    """Folds that count the rows of the user's table, as folds of the `kept` rows."""
    numbers = np.full(problem.source_rows, -1)
    numbers[problem.positions[kept]] = np.arange(len(kept))
    folds = [(numbers[train], numbers[test]) for train, test in checked_folds(pairs, len(numbers), SplitConstraints())]
    folds = [(train[train >= 0], test[test >= 0]) for train, test in folds]
    if not (folds := [fold for fold in folds if all(map(len, fold))]):
        raise InputError("No fold of cv has rows on both sides once the test rows are put aside. Use test_size=0.")
    return folds
