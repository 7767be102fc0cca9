"""The input columns that may say when each row was recorded."""

import numpy as np

from foldwise.arrays import Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.table.ignored_columns import are_years, name_words

# As a name's last word: "fiscal year" dates a row, while "year remodelled" describes it.
_YEAR_WORDS = {"year", "yr"}
# Such a date is an attribute of the row's subject: new rows do not come in its order.
_ORIGIN_WORDS = {"birth", "birthdate", "birthday", "born", "dob", "dateofbirth", "built", "founded"}
_MIN_FILLED_FRACTION = 0.5


def date_columns(dataset: Dataset) -> dict[str, Floats]:
    """The dates that most rows have or, failing those, the years, by name. A missing value is NaN."""
    dates: dict[str, Floats] = {}
    years: dict[str, Floats] = {}
    for index, column in enumerate(dataset.schema.numbers):
        words = name_words(column.name)
        is_date = column.kind == "date"
        if not (is_date or words[-1] in _YEAR_WORDS) or _ORIGIN_WORDS.intersection(words):
            continue
        values = dataset.features.numbers[:, index]
        known = values[~np.isnan(values)]
        if len(known) >= _MIN_FILLED_FRACTION * len(values) and (is_date or are_years(known)):
            (dates if is_date else years)[column.name] = values
    return dates or years
