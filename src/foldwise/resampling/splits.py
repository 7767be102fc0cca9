"""`split`: training, validation and test rows."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from foldwise.arguments import seed_from
from foldwise.arrays import Rows
from foldwise.data.dataset.dataset import check_target_length, count_rows, rank_values
from foldwise.data.dataset.duplicates import duplicate_groups
from foldwise.data.dataset.holdout import SplitConstraints, hold_out
from foldwise.data.dataset.target import classification_coding, regression_coding
from foldwise.data.dataset.task import guess_task
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError


@dataclass(frozen=True, eq=False)
class Split:
    """Row indices. As `cv`, models are fitted on `train` and compared on `validation`; `test` is never fitted."""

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
    """Split the rows in three. A size is a fraction of all the rows, or a count.

    The split is shuffled, and stratified if `y` holds classes. It keeps `groups` whole. With `order_by`, the
    validation rows come after the training rows, and the test rows last.
    """
    n_rows = count_rows(X)
    seed = seed_from(random_state)
    if y is not None:
        check_target_length(y, n_rows)
    n_test = resolve_size("test_size", test_size, n_rows)
    n_validation = resolve_size("validation_size", validation_size, n_rows)
    if n_test + n_validation >= n_rows:
        raise InputError(
            f"validation_size and test_size take {n_test + n_validation} of {n_rows} rows, and leave none to train on."
        )
    is_classification = y is not None and guess_task(y).is_classification
    constraints = split_constraints(n_rows, y if is_classification else None, groups, order_by)
    constraints = with_duplicates_grouped(constraints, X, y)
    rest, test = hold_out(np.arange(n_rows), n_test, constraints, seed)
    if n_validation >= len(rest):
        raise InputError(
            f"Once the test rows and their groups are put aside, {len(rest)} rows are left, and validation_size "
            f"takes {n_validation}. Ask for fewer, or give only one of groups and order_by."
        )
    train, validation = hold_out(rest, n_validation, constraints, seed)
    return Split(train, validation, test)


def split_constraints(n_rows: int, classes: Any, groups: Any, order_by: Any) -> SplitConstraints:
    """For rows that are not yet a `Dataset`. `classes` is the target if it is to be stratified by, and else `None`."""
    strata = None
    if classes is not None:
        coding = classification_coding(classes)
        strata = coding.class_indices(coding.encode(classes))
    return SplitConstraints(strata, rank_values(groups, "groups", n_rows), rank_values(order_by, "order_by", n_rows))


def with_duplicates_grouped(
    constraints: SplitConstraints, X: Any, y: Any, schema: Schema | None = None
) -> SplitConstraints:
    """`Dataset.with_duplicates_grouped`, for rows that are not yet a `Dataset`."""
    if not constraints.has_independent_rows:
        return constraints
    if constraints.strata is not None:
        targets = constraints.strata[:, np.newaxis]
    else:
        targets = np.empty((count_rows(X), 0)) if y is None else regression_coding(y).encode(y)
    return constraints._replace(groups=duplicate_groups(X, targets, schema))


def resolve_size(name: str, size: Any, rows: int) -> int:
    """The number of rows that a fraction below 1, or a count, stands for."""
    if isinstance(size, Integral) and 0 <= int(size) < rows:
        return int(size)
    if not isinstance(size, Real) or not 0 <= float(size) < 1:
        raise InputError(f"{name} must be a fraction from 0 to below 1, or a count below {rows}, not {size!r}.")
    return max(1, round(float(size) * rows)) if size else 0
