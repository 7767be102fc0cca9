"""What `partial_fit` keeps track of, whatever the model: the columns, the classes and the ranges so far."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.preprocessing.new_levels import with_new_levels
from foldwise.data.table.features import UNSEEN
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError
from foldwise.models.decision import Decision
from foldwise.models.member import Member
from foldwise.models.model import Model
from foldwise.models.novelty.profile import Profile, quick_profile
from foldwise.models.novelty.ranges import ranges_from_extremes


@dataclass(frozen=True, eq=False)
class RunningStats:
    schema: Schema
    coding: TargetCoding
    rows: int
    extremes: Floats
    """2 × numeric columns: the minimum and the maximum of each."""
    class_surplus: int
    """Of two classes, the first's rows less the second's. Its sign says which is the rarer."""

    @classmethod
    def of(cls, dataset: Dataset, rows: Rows, profile: Profile | None = None) -> "RunningStats":
        extremes = (profile or quick_profile(dataset, rows)).ranges.seen
        surplus = len(rows) - 2 * int(dataset.targets[rows].sum()) if dataset.coding.is_binary else 0
        return cls(dataset.schema, dataset.coding, len(rows), extremes, surplus)

    def merge(self, later: "RunningStats") -> "RunningStats":
        """The statistics of these rows and the later ones together."""
        low = np.fmin(self.extremes[0], later.extremes[0])
        high = np.fmax(self.extremes[1], later.extremes[1])
        surplus = self.class_surplus + later.class_surplus
        return replace(later, rows=self.rows + later.rows, extremes=np.stack([low, high]), class_surplus=surplus)

    def next_chunk(self, X: Any, y: Any, sample_weight: Any, owner: str) -> Dataset:
        """The chunk as a dataset, whose schema has gained any new categories."""
        schema = self.schema
        features = schema.features(X, owner)
        if (features.codes == UNSEEN).any():
            schema = with_new_levels(schema, X)
        dataset = Dataset.of(X, y, self.coding, sample_weight=sample_weight, schema=schema)
        if schema is self.schema:
            vars(dataset)["features"] = features  # Spares a second reading.
        return dataset

    def model(self, member: Member, earlier: Model | None = None) -> Model:
        """The model after this chunk. It keeps a threshold that the user set on the `earlier` one."""
        decision = Decision(int(self.class_surplus >= 0)) if self.coding.is_binary else None
        if earlier is not None and earlier.decision is not None and earlier.decision.threshold is not None:
            decision = earlier.decision
        profile = None if self.schema.sparse_width else Profile(ranges_from_extremes(self.extremes, self.rows))
        return Model(self.schema, self.coding, (member,), decision=decision, profile=profile)


def cannot_continue_error(owner: str) -> InputError:
    return InputError(
        f"This {owner} keeps too little of its training to go on from, as is so of any that came from a model file. "
        "Call partial_fit from the first chunk on, and use pickle to pause between chunks."
    )
