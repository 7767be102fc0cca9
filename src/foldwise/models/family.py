"""What `select` needs to know about a family of models."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, ClassVar

from foldwise.arrays import Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.models.fitted import Response
from foldwise.models.jobs import Params
from foldwise.models.member import Member


@dataclass(frozen=True, eq=False)
class Candidate:
    """One row of the leaderboard: an estimator, which competes at the best point of its `grid`."""

    name: str
    family: "Family"
    estimator: Any
    grid: Sequence[Params] = ({},)
    complexity: float = inf
    """For the one-standard-error rule: of the candidates that are as good as the best, the lowest wins."""
    fixed_params: Params = field(default_factory=dict)
    """Set where several candidates are slices of one larger grid, such as the degrees of a polynomial."""
    can_win: bool = True
    """False for a baseline that is there only to be compared with."""


class Family:
    """Proposes candidates for a dataset, and says how they are to be scored, stacked and refitted.

    The defaults suit a model that is quick to fit in one go.
    """

    name: ClassVar[str]
    """As in `select(models=...)` and on the leaderboard."""
    description: ClassVar[str]
    """A noun phrase, for the error when it does not suit the target."""
    is_expensive: ClassVar[bool] = False
    """If so, its candidates are raced, and under a time limit they are scored last."""
    has_checkpoints: ClassVar[bool] = False
    """Whether it trains iteratively, so that cross-validation also chooses when to stop."""
    averages_folds: ClassVar[bool] = False
    """Whether the blend holds the average of its fold models (bagging), in place of one refit on all the rows."""
    clips_outputs: ClassVar[bool] = True
    """Whether its outputs are clipped in the blend, because one wild input could send them anywhere."""
    can_stack: ClassVar[bool] = True
    """Whether it may be a part of the blend."""
    is_stack_only: ClassVar[bool] = False
    """If so, it competes only within the blend. There is a blend only if such a family takes part."""

    def candidates(self, dataset: Dataset, needs: Response, seed: int) -> list[Candidate]:
        """The most useful first, and none if it does not suit the target. `needs` is the metric's."""
        return []

    def phrase(self, candidate_name: str) -> str:
        """How a sentence refers to one of its candidates."""
        return f"the {candidate_name}"

    def includes(self, estimator: Any) -> bool:
        """Whether an estimator that the user passed to `select` is to be treated as one of this family."""
        return False

    def planned_iterations(self, estimator: Any, dataset: Dataset, rows: Rows) -> int:
        """The epochs or rounds of a fit to `rows`, which a time limit may cut."""
        return 1

    def iteration_params(self, iterations: int) -> Params:
        """The parameters that make a fit this long."""
        return {}

    def checkpoint_params(self, member: Member) -> Params:
        """What the leaderboard says about the checkpoint at which this fold model was taken."""
        return {}
