"""`Result.predictions`: each row's prediction from a model that did not train on it."""

import numpy as np
import polars as pl

from foldwise.arrays import Array, Floats
from foldwise.automl.final_test import EvaluatedTestSet
from foldwise.automl.partition import TrainTestSplit
from foldwise.automl.selector import ModelSelector
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.parsing.missing import set_null
from foldwise.data.table.frames import as_array, column_names
from foldwise.data.table.schema import Schema
from foldwise.evaluation.prediction_table import prediction_frame, prepend_columns, target_columns
from foldwise.models.fitted import FittedModel

_NO_FOLD = -1


def held_out_predictions(
    model: FittedModel, selector: ModelSelector, split: TrainTestSplit, test: EvaluatedTestSet | None
) -> pl.DataFrame:
    """A row for each of the user's rows. `row` counts from 0. `fold` is the first that held it out, or "test"."""
    data = split.all_rows
    outputs, folds = _outputs_in_table_order(selector, split, test)
    fold_names = pl.Series("fold", [*map(str, range(1, len(selector.plan.folds) + 1)), "test"])
    predictions = prediction_frame(model.coding, outputs, model.decode(outputs), model.coding.probabilities)
    has_no_fold = pl.Series(folds == _NO_FOLD)
    results = [set_null(series, has_no_fold) for series in (fold_names.gather(folds), *predictions)]
    results += _actual_columns(data)

    locations = _location_columns(data)
    identifiers = _identifier_columns(data, split.dataset.schema)
    # This renames any identifier that has the name of one of the other columns.
    identifiers = prepend_columns(identifiers, pl.DataFrame([*locations, *results])).get_columns()[: len(identifiers)]
    return pl.DataFrame([*locations, *identifiers, *results])


def _outputs_in_table_order(
    selector: ModelSelector, split: TrainTestSplit, test: EvaluatedTestSet | None
) -> tuple[Floats, Array]:
    """Each row's outputs, and the index of its fold. The test rows' index is one past the last fold's."""
    plan = selector.plan
    n_rows = split.all_rows.source_rows
    outputs = np.zeros((n_rows, selector.oof_outputs.shape[1]))
    folds = np.full(n_rows, _NO_FOLD)
    if test is not None and not split.has_separate_test:
        outputs[test.data.positions] = test.outputs
        folds[test.data.positions] = len(plan.folds)
    # A row of counts has pieces in several folds and in the test set. It shows the first fold's.
    _, first_held_out = np.unique(split.train.positions[plan.oof_rows], return_index=True)
    rows = plan.oof_rows[first_held_out]
    positions = split.train.positions[rows]
    outputs[positions] = plan.by_row(selector.oof_outputs)[rows]
    folds[positions] = plan.oof_folds[first_held_out]
    return outputs, folds


def _location_columns(data: LabelledData) -> list[pl.Series]:
    table = data.table
    if table is None:
        return [pl.Series("row", np.arange(data.source_rows))]
    return [pl.Series("row", np.arange(data.source_rows) if table.positions is None else table.positions), table.lines]


def _actual_columns(data: LabelledData) -> list[pl.Series]:
    """A copy of the target, since the user may change the original, with nulls for the rows that were left out."""
    columns = target_columns("actual", column_names(data.target), as_array(data.target))
    indices = pl.Series(dtype=pl.UInt32).clear(data.source_rows).scatter(data.positions, np.arange(len(data)))
    return [series.gather(indices) for series in columns]


def _identifier_columns(data: LabelledData, schema: Schema) -> list[pl.Series]:
    """The columns that say which row is which: those ignored as identifiers or on request, and that of the groups."""
    table = data.table
    if table is None:
        return []
    names = {column.name for column in schema.columns if column.identifies_rows}
    if isinstance(groups := data.role_columns.get("groups"), str):
        names.add(groups)
    columns = (table.as_written(name) for name in table.frame.columns if name in names)
    # Numeric columns are copied, since they may share memory with the user's frame.
    return [series.gather(np.arange(len(series))) if series.dtype.is_numeric() else series for series in columns]
