"""Labels that were not in the training data. Such a row is in none of the model's classes, so it is misclassified."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.labelled_data import LabelledData
from foldwise.data.dataset.target import TargetCoding, target_array
from foldwise.data.parsing.labels import as_text
from foldwise.errors import InputError
from foldwise.metrics.predictions import is_unseen
from foldwise.models.fitted import FittedModel
from foldwise.notes import Interface, Note, Severity


@dataclass(frozen=True)
class UnseenClasses(Note):
    example: Any
    n_rows: int
    severity = Severity.WARNING

    def text(self, interface: Interface) -> str:
        return f"Scored rows whose label training never saw, such as {self.example!r}, count as missed: {self.n_rows}."


def encode_for_model(data: LabelledData, model: FittedModel) -> Dataset:
    """The rows in the model's own coding. Unseen labels get the indices that follow its last class."""
    coding = model.coding
    classes = coding.classes.tolist()
    labels = target_array(data.target).ravel().tolist() if coding.has_class_indices else []
    if set(labels) <= set(classes):
        return data.dataset(coding, model.schema)

    # One stray word makes text of a whole column of booleans or numbers, so a class is also known by its text.
    spellings = (as_text(pl.Series(classes, strict=False)), classes)
    index_of = {label: index for spelling in spellings for index, label in enumerate(spelling)}
    unseen = tuple(label for label in dict.fromkeys(labels) if label not in index_of)
    index_of |= {label: index for index, label in enumerate(unseen, len(classes))}
    indices = np.array([index_of[label] for label in labels]).reshape(len(data), -1)
    # `encode` refuses an unseen label, so the last class stands in for it there.
    dataset = replace(data, target=coding.classes.take(indices, mode="clip")).dataset(coding, model.schema)
    return replace(dataset, y=data.target, targets=indices.astype(np.float64), unseen_labels=unseen)


def count_unseen_labels(dataset: Dataset) -> Counter[Any]:
    """How many rows have each unseen label, in order of first appearance. Rows of weight 0 do not count."""
    is_counted = is_unseen(dataset.coding, dataset.targets) & (dataset.weights > 0)
    indices = dataset.targets[is_counted, 0].astype(np.intp) - len(dataset.coding.classes)
    return Counter(dataset.unseen_labels[index] for index in indices)


def check_unseen_labels(trained: TargetCoding, unseen: Counter[Any], n_rows: int) -> list[Note]:
    """A note on the unseen labels. If most rows have one, the labels must be spelled another way, which is an error."""
    if not unseen:
        return []
    example = next(iter(unseen))
    if 2 * unseen.total() > n_rows:
        raise InputError(
            f"Most of these rows have a label that the model does not know, such as {example!r}. "
            f"It was trained on labels such as {trained.classes.tolist()[0]!r}."
        )
    return [UnseenClasses(example, unseen.total())]
