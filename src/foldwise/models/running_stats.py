"""What `partial_fit` keeps track of, whatever the model: the columns, the classes and the ranges so far."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.preprocessing.growth import with_new_levels
from foldwise.data.table.features import UNSEEN
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError
from foldwise.models.decision import Decision
from foldwise.models.member import Member
from foldwise.models.model import Model
from foldwise.models.novelty.profile import Profile, quick_profile
from foldwise.models.novelty.ranges import ranges_from


@dataclass(frozen=True, eq=False)
class RunningStats:
    schema: Schema
    coding: TargetCoding
    rows: int
    extremes: Floats
    """The least and the greatest of each number, as two rows."""
    lead: int
    """Of two classes, how many more rows the first has."""

    @classmethod
    def of(cls, dataset: Dataset, rows: Rows, profile: Profile | None = None) -> "RunningStats":
        extremes = (profile or quick_profile(dataset, rows)).ranges.seen
        lead = len(rows) - 2 * int(dataset.targets[rows].sum()) if dataset.coding.is_binary else 0
        return cls(dataset.schema, dataset.coding, len(rows), extremes, lead)

    def then(self, later: "RunningStats") -> "RunningStats":
        low, high = np.fmin(self.extremes[0], later.extremes[0]), np.fmax(self.extremes[1], later.extremes[1])
        return replace(later, rows=self.rows + later.rows, extremes=np.stack([low, high]), lead=self.lead + later.lead)

    def next_chunk(self, X: Any, y: Any, sample_weight: Any, owner: str) -> Dataset:
        """The rows, under a schema that has any new levels of theirs."""
        features, schema = self.schema.features(X, owner), self.schema
        if (features.codes == UNSEEN).any():
            schema = with_new_levels(schema, X)
        dataset = Dataset.of(X, y, self.coding, sample_weight=sample_weight, schema=schema)
        if schema is self.schema:
            vars(dataset)["features"] = features  # Spares a second reading.
        return dataset

    def model(self, member: Member, earlier: Model | None = None) -> Model:
        """It keeps a threshold that the user set on the `earlier` one."""
        decision = Decision(int(self.lead >= 0)) if self.coding.is_binary else None
        if earlier is not None and earlier.decision is not None and earlier.decision.threshold is not None:
            decision = earlier.decision
        profile = None if self.schema.sparse_width else Profile(ranges_from(self.extremes, self.rows))
        return Model(self.schema, self.coding, (member,), decision=decision, profile=profile)


def cannot_continue(owner: str) -> InputError:
    return InputError(
        f"This {owner} keeps too little of its training to go on from, as is so of any that came from a model file. "
        "Call partial_fit from the first chunk on, and use pickle to pause between chunks."
    )
