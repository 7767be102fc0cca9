"""`split`, and turning any `cv` into folds that respect groups and time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.utils.validation import _num_samples

from foldwise.arguments import check_integer, seed_from
from foldwise.arrays import Array, Rows
from foldwise.data.dataset.dataset import Dataset, rank_values
from foldwise.data.dataset.duplicates import copies_as_given
from foldwise.data.dataset.holdout import Fold, SplitConstraints, fold_of, groups_span_time, hold_out, purge_groups
from foldwise.data.dataset.target import classification_coding
from foldwise.data.dataset.task import guess_task
from foldwise.data.formats.cells import join_names, quoted
from foldwise.errors import InputError
from foldwise.models.jobs import LeaveOneOut


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers. As `cv`, models are fitted on `train` and compared on `validation`; `test` is never fitted."""

    train: Rows
    validation: Rows
    test: Rows


def split(
    X: Any,
    y: Any = None,
    *,
    validation_size: float = 0.2,
    test_size: float = 0.2,
    groups: Any = None,
    order_by: Any = None,
    random_state: Any = 0,
) -> Split:
    """Cut the rows in three. A size is a share of all the rows, or a count.

    The cut is shuffled, and stratified if `y` holds classes. It keeps `groups` whole. With `order_by`, the
    validation rows come after the training rows, and the test rows last.
    """
    rows, seed = _num_samples(X), seed_from(random_state)
    if y is not None and _num_samples(y) != rows:
        raise InputError(f"X has {rows} rows, but the target has {_num_samples(y)}.")
    counts = row_count("test_size", test_size, rows), row_count("validation_size", validation_size, rows)
    if sum(counts) >= rows:
        raise InputError(
            f"validation_size and test_size take {sum(counts)} of {rows} rows, and leave none to train on."
        )
    facts = row_facts(rows, y if y is not None and guess_task(y).is_classes else None, groups, order_by)
    if groups is None and order_by is None:
        classes = np.zeros(rows) if facts.strata is None else facts.strata
        facts = facts._replace(groups=copies_as_given(X, classes[:, np.newaxis]))
    rest, parts = np.arange(rows), []
    for count in counts:
        if count >= len(rest):
            raise InputError(
                f"Once the test rows and their groups are put aside, {len(rest)} rows are left, and validation_size "
                f"takes {count}. Ask for fewer, or give only one of groups and order_by."
            )
        rest, aside = hold_out(rest, count, facts, seed) if count else (rest, rest[:0])
        parts.append(aside)
    return Split(rest, validation=parts[1], test=parts[0])


def row_facts(rows: int, classes: Any, groups: Any, order_by: Any) -> SplitConstraints:
    coding = None if classes is None else classification_coding(classes)
    strata = None if coding is None else coding.class_indices(coding.encode(classes))
    return SplitConstraints(strata, rank_values(groups, "groups", rows), rank_values(order_by, "order_by", rows))


def row_count(name: str, size: Any, rows: int) -> int:
    """The number of rows that a share below 1, or a count, stands for."""
    if isinstance(size, Integral) and 0 <= int(size) < rows:
        return int(size)
    if not isinstance(size, Real) or not 0 <= float(size) < 1:
        raise InputError(f"{name} must be a share from 0 to below 1, or a count below {rows}, not {size!r}.")
    return max(1, round(float(size) * rows)) if size else 0


def make_folds(cv: Any, dataset: Dataset, seed: int, repeats: int = 1) -> Sequence[Fold]:
    """The folds that `cv` stands for. `repeats` shuffles and cuts a number of folds that many times."""
    if isinstance(cv, Integral):
        count = check_integer("cv", cv, 2)
        if dataset.times is not None:
            return _later_folds(count, dataset.times, dataset.groups)
        return [fold for repeat in range(repeats) for fold in _shuffled_folds(count, dataset, seed + repeat)]
    if (isinstance(cv, str) and cv == "loo") or isinstance(cv, model_selection.LeaveOneOut):
        return _leave_one_out(dataset)
    if isinstance(cv, Split):
        return checked_folds([(cv.train, cv.validation)], len(dataset), dataset.constraints)
    if hasattr(cv, "get_n_splits"):
        return checked_folds(_splitter_folds(cv, dataset), len(dataset), dataset.constraints)
    if isinstance(cv, Iterable) and not isinstance(cv, str):
        return checked_folds(cv, len(dataset), dataset.constraints)
    raise InputError(f'cv must be a number of folds, "loo", a split(...), index pairs or a splitter, not {cv!r}.')


def _shuffled_folds(count: int, dataset: Dataset, seed: int) -> list[Fold]:
    """Deal the rows or groups out like cards, class by class, so that even a rare class is spread evenly."""
    units = dataset.rows if dataset.groups is None else dataset.groups
    if (available := int(units.max()) + 1) < count:
        kind = "rows" if dataset.groups is None else "groups"
        raise InputError(
            f"{count} folds need {count} {kind}, not {available} (a test set's {kind} do not count). "
            "Use fewer folds, or no test set."
        )
    strata = dataset.constraints.strata
    if strata is not None and dataset.groups is not None:
        strata = _per_unit(strata, units)
    numbers = _fold_numbers(count, available, strata, seed).astype(np.min_scalar_type(count))[units]
    return [fold_of(numbers == number) for number in range(count)]


def _fold_numbers(count: int, units: int, strata: Array | None, seed: int) -> Array:
    """Each unit's fold. They are those of scikit-learn's shuffled `KFold` and `StratifiedKFold`, found sooner."""
    numbers, random, folds = np.empty(units, np.intp), np.random.RandomState(seed), np.arange(count)
    if strata is None:
        numbers[random.permutation(units)] = np.repeat(folds, (units - folds + count - 1) // count)
        return numbers
    sizes = np.bincount(strata)
    if sizes[sizes > 0].min() < count:  # scikit-learn warns of, or refuses, a class with fewer rows than folds.
        numbers[np.lexsort((np.random.default_rng(seed).random(units), strata))] = np.arange(units) % count
        return numbers
    by_class = np.split(np.argsort(strata.astype(np.min_scalar_type(len(sizes))), kind="stable"), np.cumsum(sizes))
    dealt = 0
    for members in sorted(filter(len, by_class), key=lambda members: members[0]):
        shares = (len(members) - (folds - dealt) % count + count - 1) // count
        numbers[members], dealt = random.permutation(np.repeat(folds, shares)), dealt + len(members)
    return numbers


def _per_unit(values: Array, units: Array) -> Array:
    """One of each unit's values."""
    return values[np.unique(units, return_index=True)[1]]


def _later_folds(count: int, times: Array, groups: Array | None) -> list[Fold]:
    """Each fold trains on everything before its rows. The rows of one moment stay together."""
    if (moments := int(times.max()) + 1) <= count:
        raise InputError(f"{count} folds in time order need {count + 1} different times, not {moments}.")
    folds = [
        purge_groups(Fold(np.flatnonzero(times < test[0]), np.flatnonzero(np.isin(times, test))), groups)
        for _, test in model_selection.TimeSeriesSplit(count).split(np.arange(moments))
    ]
    if not all(len(fold.train) for fold in folds):
        raise groups_span_time()
    return folds


def _leave_one_out(dataset: Dataset) -> Sequence[Fold]:
    if dataset.times is not None:
        raise InputError("Leave-one-out trains on later rows, which order_by forbids. Use a number of folds.")
    if len(dataset) < 2 or (dataset.groups is not None and not dataset.groups.any()):
        raise InputError("Leave-one-out needs at least two rows, and two groups if there are groups.")
    if dataset.groups is None or dataset.groups.max() + 1 == len(dataset):
        return LeaveOneOut(len(dataset))
    return [fold_of(dataset.groups == group) for group in range(dataset.groups.max() + 1)]


def _splitter_folds(splitter: Any, dataset: Dataset) -> list[Fold]:
    """Show the splitter the rows in time order. One that knows nothing of groups cuts the groups, not the rows."""
    labels = dataset.targets if dataset.constraints.strata is None else dataset.constraints.strata
    groups, times = dataset.groups, dataset.times
    routing = getattr(splitter, "get_metadata_routing", None)
    takes_groups = groups is not None and (routing is None or routing().consumes("split", ["groups"]))
    try:
        if groups is not None and times is None and not takes_groups:
            labels = _per_unit(labels, groups)
            pairs = splitter.split(labels, labels)
            return [Fold(*(np.flatnonzero(np.isin(groups, part)) for part in pair)) for pair in pairs]
        order = dataset.rows if times is None else np.argsort(times, kind="stable")
        extra = [groups[order]] if groups is not None and takes_groups else []
        folds = [Fold(order[train], order[test]) for train, test in splitter.split(order, labels[order], *extra)]
    except ValueError as error:
        raise InputError(f"{type(splitter).__name__} cannot split these rows: {error}") from error
    if times is None:
        return folds
    # A cut may fall between two rows of the same moment.
    return [purge_groups(Fold(train[times[train] != times[test].min()], test), groups) for train, test in folds]


def checked_folds(pairs: Iterable[Any], rows: int, facts: SplitConstraints) -> list[Fold]:
    """The user's own folds, refused if a model would be scored on what it should not have seen."""
    folds = []
    for number, pair in enumerate(pairs, 1):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError("Each fold of cv must be a pair: the training rows and the held-out rows.")
        train, test = (_row_numbers(part, rows, number) for part in pair)
        if np.isin(test, train, kind="table").any():
            raise InputError(f"Fold {number} of cv holds out rows that it also trains on.")
        if facts.groups is not None and np.isin(facts.groups[test], facts.groups[train]).any():
            raise InputError(f"Fold {number} of cv has one of the groups on both sides.")
        if facts.times is not None and facts.times[train].max() >= facts.times[test].min():
            raise InputError(
                f"Fold {number} of cv trains on rows that are not earlier than its held-out rows, which order_by "
                "forbids. Use a number of folds, or TimeSeriesSplit."
            )
        folds.append(Fold(train, np.flatnonzero(np.bincount(test))))
    if not folds:
        raise InputError("cv holds no folds. A generator can be used only once; pass a list.")
    return folds


def _row_numbers(part: Any, rows: int, fold: int) -> Rows:
    numbers = np.asarray(part)
    if numbers.dtype == bool and numbers.shape == (rows,):
        numbers = np.flatnonzero(numbers)
    if (
        numbers.ndim != 1
        or not len(numbers)
        or numbers.dtype.kind not in "iu"
        or not 0 <= numbers.min() <= numbers.max() < rows
    ):
        raise InputError(f"Each side of fold {fold} of cv must be one or more row numbers from 0 to {rows - 1}.")
    return numbers.astype(np.intp)


def rows_of_unseen_classes(dataset: Dataset, folds: Sequence[Fold]) -> Rows:
    """The rows that some fold holds out while it has no training rows of their class."""
    if (strata := dataset.constraints.strata) is None:
        return dataset.rows[:0]
    size = len(dataset.coding.classes)
    if isinstance(folds, LeaveOneOut):
        return np.flatnonzero(np.bincount(strata)[strata] == 1)
    unseen = (test[np.bincount(strata[train], minlength=size)[strata[test]] == 0] for train, test in folds)
    return np.unique(np.concatenate(list(unseen)))


def rare_class_notes(dataset: Dataset, folds: Sequence[Fold], outcome: str = "count as missed") -> list[str]:
    if not len(rows := rows_of_unseen_classes(dataset, folds)):
        return []
    labels = dataset.coding.classes[np.unique(np.asarray(dataset.constraints.strata)[rows])]
    names = join_names((quoted(str(label)) for label in labels), 5)
    return [f"Some folds had no training rows of {names}, so those rows {outcome}. Merge or drop rare classes."]
