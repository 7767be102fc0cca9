"""Turning any `cv` into folds that respect groups, time order and duplicates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn import model_selection

from foldwise.arguments import check_integer
from foldwise.arrays import Array, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import (
    Fold,
    SplitConstraints,
    class_of_each_group,
    fold_from_mask,
    groups_span_time_error,
    purge_groups,
)
from foldwise.errors import InputError
from foldwise.models.jobs import LazyFolds, LeaveOneOut
from foldwise.notes import Interface, Note, Severity
from foldwise.resampling.fold_assignment import assign_folds
from foldwise.resampling.splits import Split
from foldwise.wording import join_quoted

# Leaving out one set of duplicates at a time loses the leave-one-out shortcut, which a larger table needs.
_MAX_ROWS_WITHOUT_SHORTCUT = 2000
_MAX_FOLDS_CHECKED = 25
# The default number of folds gives way to a table that is too short for it. A larger number is an error.
_DEFAULT_FOLDS = 5
_MIN_ROWS = 3

MIN_NOTED_LEAK = 0.02
MIN_TIMES = 3
"""The different times that two folds in time order need."""


class PlannedFolds(NamedTuple):
    dataset: Dataset
    """With its duplicates as `groups`, if the folds keep them together."""
    folds: Sequence[Fold]
    notes: list[Note]

    def warnings(self) -> list[Note]:
        """What could make a score on these folds mislead, if every held-out row is scored."""
        leaks = [note for note in self.notes if note.severity is Severity.WARNING]
        return leaks + unseen_class_notes(self.dataset, rows_of_unseen_classes(self.dataset, self.folds))


def plan_folds(cv: Any, dataset: Dataset, seed: int, repeats: int = 1, has_loo_shortcut: bool = False) -> PlannedFolds:
    """The folds that `cv` stands for. Where foldwise cuts them, duplicate rows stay in one fold."""
    grouped = dataset.with_duplicates_grouped()
    is_grouped = (
        grouped is not dataset
        and can_keep_groups(cv, len(dataset), has_loo_shortcut)
        and not (isinstance(cv, Integral) and int(cv) > np.asarray(grouped.groups).max() + 1)
    )
    folds = make_folds(cv, grouped if is_grouped else dataset, seed, check_integer("repeats", repeats, 1))
    notes = _duplicate_notes(dataset, folds, is_grouped)
    if isinstance(cv, Integral) and len(folds) < int(cv):
        notes.append(FewerFolds(len(folds), int(cv), _units_cut(dataset)))
    return PlannedFolds(grouped if is_grouped else dataset, folds, notes)


def refit_rows(cv: Any, dataset: Dataset, folds: Sequence[Fold]) -> Rows:
    """The rows that the winner is fitted to. A `Split` keeps its validation rows out, so its score is that model's."""
    return folds[0].train if isinstance(cv, Split) else dataset.rows


def can_keep_groups(cv: Any, n_rows: int, has_loo_shortcut: bool) -> bool:
    """Whether `cv` heeds groups that foldwise found. The user's splitter, index pairs or `Split` stand as they are."""
    if _is_leave_one_out(cv):
        return not has_loo_shortcut or n_rows <= _MAX_ROWS_WITHOUT_SHORTCUT
    return isinstance(cv, Integral)


def _is_leave_one_out(cv: Any) -> bool:
    return (isinstance(cv, str) and cv == "loo") or isinstance(cv, model_selection.LeaveOneOut)


def make_folds(cv: Any, dataset: Dataset, seed: int, repeats: int = 1) -> Sequence[Fold]:
    """The folds that `cv` stands for. `repeats` shuffles and cuts a number of folds that many times."""
    if isinstance(cv, Integral):
        count = check_integer("cv", cv, 2)
        if dataset.times is not None:
            return _expanding_window_folds(count, dataset.times, dataset.groups)
        return _shuffled_folds(count, dataset, seed, repeats)
    if _is_leave_one_out(cv):
        return _leave_one_out(dataset)
    if isinstance(cv, Split):
        return check_folds([(cv.train, cv.validation)], len(dataset), dataset.constraints)
    if hasattr(cv, "get_n_splits"):
        return check_folds(_splitter_folds(cv, dataset), len(dataset), dataset.constraints)
    if isinstance(cv, Iterable) and not isinstance(cv, str):
        return check_folds(cv, len(dataset), dataset.constraints)
    raise InputError(f'cv must be a number of folds, "loo", a split(...), index pairs or a splitter, not {cv!r}.')


def _shuffled_folds(count: int, dataset: Dataset, seed: int, repeats: int) -> list[Fold]:
    """Stratified k-fold over the rows, or over whole groups."""
    n_units = len(dataset) if dataset.groups is None else int(dataset.groups.max()) + 1
    if dataset.groups is None and n_units < count and (count > _DEFAULT_FOLDS or n_units < _MIN_ROWS):
        raise InputError(
            f"{count} folds need {count} rows, not {n_units} (a test set's rows do not count). "
            "Use fewer folds, or no test set."
        )
    if n_units < 2:
        raise InputError("Every training row is in one group, so none can be held out. Folds need two groups or more.")
    if n_units <= count:  # Each is then a fold of its own, however they are shuffled.
        count = n_units
        repeats = 1
    assignments = (assign_folds(count, len(dataset), dataset.constraints, seed + repeat) for repeat in range(repeats))
    return [fold_from_mask(fold_of_row == fold) for fold_of_row in assignments for fold in range(count)]


def _units_cut(dataset: Dataset) -> str:
    if dataset.times is not None:
        return "different times"
    return "rows" if dataset.groups is None else "groups"


def _expanding_window_folds(count: int, times: Array, groups: Array | None) -> list[Fold]:
    """Each fold trains on everything before its rows. Rows with the same time stay together."""
    if (n_times := int(times.max()) + 1) <= count:
        if n_times < MIN_TIMES:
            raise InputError(f"Folds in time order need {MIN_TIMES} different times or more, not {n_times}.")
        if count > _DEFAULT_FOLDS:
            raise InputError(f"{count} folds in time order need {count + 1} different times, not {n_times}.")
        count = n_times - 1
    folds = [
        purge_groups(Fold(np.flatnonzero(times < test[0]), np.flatnonzero(np.isin(times, test))), groups)
        for _, test in model_selection.TimeSeriesSplit(count).split(np.arange(n_times))
    ]
    if not all(len(fold.train) for fold in folds):
        raise groups_span_time_error()
    return folds


def _leave_one_out(dataset: Dataset) -> Sequence[Fold]:
    if dataset.times is not None:
        raise InputError("Leave-one-out trains on later rows, which order_by forbids. Use a number of folds.")
    if len(dataset) < 2 or (dataset.groups is not None and not dataset.groups.any()):
        raise InputError("Leave-one-out needs at least two rows, and two groups if there are groups.")
    if dataset.groups is None or dataset.groups.max() + 1 == len(dataset):
        return LeaveOneOut(len(dataset))
    return LeaveOneGroupOut(dataset.groups, int(dataset.groups.max()) + 1)


@dataclass(frozen=True, eq=False)
class LeaveOneGroupOut(LazyFolds):
    groups: Array
    n_groups: int

    def __len__(self) -> int:
        return self.n_groups

    def fold(self, index: int) -> Fold:
        return fold_from_mask(self.groups == index)


def _splitter_folds(splitter: Any, dataset: Dataset) -> list[Fold]:
    """Show the splitter the rows in time order. One that knows nothing of groups cuts the groups, not the rows."""
    labels = dataset.targets if dataset.constraints.strata is None else dataset.constraints.strata
    groups = dataset.groups
    times = dataset.times
    routing = getattr(splitter, "get_metadata_routing", None)
    takes_groups = groups is not None and (routing is None or routing().consumes("split", ["groups"]))
    try:
        if groups is not None and times is None and not takes_groups:
            if dataset.constraints.strata is None:
                labels = labels[np.unique(groups, return_index=True)[1]]
            else:
                labels = class_of_each_group(labels, groups)
            pairs = splitter.split(labels, labels)
            return [Fold(*(np.flatnonzero(np.isin(groups, part)) for part in pair)) for pair in pairs]
        order = dataset.rows if times is None else np.argsort(times, kind="stable")
        extra = [groups[order]] if groups is not None and takes_groups else []
        folds = [Fold(order[train], order[test]) for train, test in splitter.split(order, labels[order], *extra)]
    except ValueError as error:
        raise InputError(f"{type(splitter).__name__} cannot split these rows: {error}") from error
    if times is None:
        return folds
    # A cut may fall between two rows with the same time.
    return [purge_groups(Fold(train[times[train] != times[test].min()], test), groups) for train, test in folds]


def check_folds(pairs: Iterable[Any], rows: int, constraints: SplitConstraints) -> list[Fold]:
    """The user's own folds, refused if a model would be scored on what it should not have seen."""
    folds = []
    for number, pair in enumerate(pairs, 1):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError("Each fold of cv must be a pair: the training rows and the held-out rows.")
        train, test = (_row_indices(part, rows, number) for part in pair)
        if np.isin(test, train, kind="table").any():
            raise InputError(f"Fold {number} of cv holds out rows that it also trains on.")
        if constraints.groups is not None and np.isin(constraints.groups[test], constraints.groups[train]).any():
            raise InputError(f"Fold {number} of cv has one of the groups on both sides.")
        if constraints.times is not None and constraints.times[train].max() >= constraints.times[test].min():
            raise InputError(
                f"Fold {number} of cv trains on rows that are not earlier than its held-out rows, which order_by "
                "forbids. Use a number of folds, or TimeSeriesSplit."
            )
        folds.append(Fold(train, np.flatnonzero(np.bincount(test))))
    if not folds:
        raise InputError("cv holds no folds. A generator can be used only once; pass a list.")
    return folds


def _row_indices(part: Any, rows: int, fold: int) -> Rows:
    indices = np.asarray(part)
    if indices.dtype == bool and indices.shape == (rows,):
        indices = np.flatnonzero(indices)
    if (
        indices.ndim != 1
        or not len(indices)
        or indices.dtype.kind not in "iu"
        or not 0 <= indices.min() <= indices.max() < rows
    ):
        raise InputError(f"Each side of fold {fold} of cv must be one or more row numbers from 0 to {rows - 1}.")
    return indices.astype(np.intp)


def rows_of_unseen_classes(dataset: Dataset, folds: Sequence[Fold]) -> Rows:
    """The rows that some fold holds out while it has no training rows of their class."""
    if (strata := dataset.constraints.strata) is None:
        return dataset.rows[:0]
    size = len(dataset.coding.classes)
    if isinstance(folds, LeaveOneOut):
        return np.flatnonzero(np.bincount(strata)[strata] == 1)
    unseen = (test[np.bincount(strata[train], minlength=size)[strata[test]] == 0] for train, test in folds)
    return np.unique(np.concatenate(list(unseen)))


def unseen_class_notes(dataset: Dataset, rows: Rows, are_scored: bool = True) -> list[Note]:
    """`rows` are the `rows_of_unseen_classes`."""
    if not len(rows):
        return []
    labels = dataset.coding.classes[np.unique(np.asarray(dataset.constraints.strata)[rows])]
    return [ClassesMissingFromFolds(tuple(map(str, labels)), are_scored)]


def _duplicate_notes(dataset: Dataset, folds: Sequence[Fold], is_grouped: bool) -> list[Note]:
    duplicates = dataset.duplicates
    if duplicates is None:
        return []
    count = len(duplicates) - int(duplicates.max()) - 1
    if is_grouped:
        return [DuplicatesKeptTogether(count)]
    leaked = leaked_fraction(duplicates, folds)
    return [DuplicatesLeak(count, leaked)] if leaked >= MIN_NOTED_LEAK else []


def leaked_fraction(groups: Array, folds: Sequence[Fold]) -> float:
    """The fraction of the held-out rows whose group is also trained on, judged from some of the folds."""
    checked = folds[:: -(-len(folds) // _MAX_FOLDS_CHECKED)]
    return float(np.concatenate([np.isin(groups[test], groups[train]) for train, test in checked]).mean())


@dataclass(frozen=True)
class FewerFolds(Note):
    count: int
    requested: int
    units: str

    def text(self, interface: Interface) -> str:
        return f"There are too few {self.units} for {self.requested} folds, so {self.count} were used."


@dataclass(frozen=True)
class ClassesMissingFromFolds(Note):
    severity = Severity.WARNING

    labels: tuple[str, ...]
    are_scored: bool

    def text(self, interface: Interface) -> str:
        names = join_quoted(self.labels, 5)
        outcome = "count as missed" if self.are_scored else "were left out of the comparison and the estimate"
        return f"Some folds had no training rows of {names}, so those rows {outcome}. Merge or drop rare classes."


@dataclass(frozen=True)
class DuplicatesKeptTogether(Note):
    count: int

    def text(self, interface: Interface) -> str:
        return f"{_duplicates_found(self.count)}. Duplicates were kept in the same fold."


@dataclass(frozen=True)
class DuplicatesLeak(Note):
    severity = Severity.WARNING

    count: int
    leaked_fraction: float

    def text(self, interface: Interface) -> str:
        options = interface.choose(python="cv, groups or order_by", cli="--cv, --groups or --order-by")
        return (
            f"{_duplicates_found(self.count)}, and with the {options} given, about {self.leaked_fraction:.0%} of the "
            "held-out rows have one in training. The scores are optimistic, unless new rows will repeat old ones too."
        )


def _duplicates_found(count: int) -> str:
    return f"{count:,} of the training rows {'is a duplicate' if count == 1 else 'are duplicates'} of other rows"
