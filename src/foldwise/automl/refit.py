"""The unfitted winner, and fitting it: for the result, for `refit=True`, and for one fold in the diagnostics."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from foldwise.arrays import Floats, Rows
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.errors import FitError
from foldwise.execution.scheduler import FitTask, Scheduler, TaskContext
from foldwise.models.family import Family
from foldwise.models.fitted import full_response
from foldwise.models.jobs import Checkpoint, Failed, FitRequest, Job, Progress
from foldwise.models.member import Member
from foldwise.models.model import Model
from foldwise.resampling.learners import as_learner

# A model that would have been the average of its fold models is refitted from this many seeds, to keep that gain.
_SEEDS = 3


@dataclass(frozen=True, eq=False)
class Component:
    """One candidate's part in the winner."""

    family: Family
    estimator: Any
    """Unfitted, with its best hyperparameters."""
    checkpoint: int
    coefficient: float
    fold_models: tuple[Member, ...]
    """If they were kept, they are averaged, and the estimator is not fitted again."""


@dataclass(frozen=True, eq=False)
class Winner:
    components: tuple[Component, ...]
    is_blend: bool

    def with_fold_models(self, folds: slice) -> "Winner":
        """A copy that keeps the fold models of these folds alone."""
        components = (replace(each, fold_models=each.fold_models[folds]) for each in self.components)
        return replace(self, components=tuple(components))

    def without_fold_models(self) -> "Winner":
        return self.with_fold_models(slice(0))


def fit_winner(winner: Winner, dataset: Dataset, rows: Rows, n_jobs: int | None, n_seeds: int = _SEEDS) -> Any:
    """The winner fitted to `rows`: a fitted estimator, or a `Model` if it is made of several fits."""
    if not winner.is_blend and not _is_fitted_by_jobs(winner.components[0]):
        return as_learner(winner.components[0].estimator).fit({}, dataset, rows)
    to_refit = [each for each in winner.components if _is_fitted_by_jobs(each) and not each.fold_models]
    refitted = _fit_to_checkpoints(to_refit, dataset, rows, n_jobs, n_seeds)
    total = sum(component.coefficient for component in winner.components)
    members: list[Member] = []
    for component in winner.components:
        learner = as_learner(component.estimator)
        fits = component.fold_models or refitted.get(component) or [learner.fit_member(dataset, rows)]
        weight = component.coefficient / total / len(fits)
        is_clipped = winner.is_blend and component.family.clips_outputs
        bounds = _member_bounds(fits[0], dataset) if is_clipped else None
        members += [replace(member, weight=weight, bounds=bounds) for member in fits]
    temperature = 1 / total if dataset.coding.loss.has_temperature else 1.0
    return Model(dataset.schema, dataset.coding, tuple(members), temperature)


def output_bounds(dataset: Dataset) -> Floats:
    """What a blend clips a member's outputs to, if its family asks for that."""
    return dataset.coding.loss.output_bounds(dataset.targets, dataset.coding.n_outputs)


def _member_bounds(member: Member, dataset: Dataset) -> Floats:
    """A trend is added after the clipping, so the bounds are those of what it leaves."""
    if member.trend is not None:
        dataset = replace(dataset, targets=dataset.targets - member.trend.outputs(dataset.features, slice(None)))
    return output_bounds(dataset)


def _is_fitted_by_jobs(component: Component) -> bool:
    """A plain `fit` can neither stop at a chosen checkpoint nor give several models to average."""
    return component.family.has_checkpoints or component.family.averages_folds


def _fit_to_checkpoints(
    components: list[Component], dataset: Dataset, rows: Rows, n_jobs: int | None, n_seeds: int
) -> dict[Component, list[Member]]:
    """Each fit is a fold that holds nothing out, since a job takes its seed from its fold's index."""
    tasks = []
    owners = []
    for component in components:
        family = component.family
        folds = [Fold(rows, rows[:0])] * (n_seeds if family.averages_folds else 1)
        request = FitRequest([{}], folds, checkpoints=family.has_checkpoints)
        for job in as_learner(component.estimator).jobs(request, dataset, full_response(dataset.coding)):
            tasks.append(FitTask(_run_to_checkpoint, (job, component.checkpoint, dataset), dataset))
            owners.append(component)
    members = defaultdict(list)
    for index, member in Scheduler(n_jobs).run(tasks):
        members[owners[index]].append(member)
    return members


def _run_to_checkpoint(job: Job, checkpoint: int, dataset: Dataset, context: TaskContext) -> Member:
    for event in job.run(dataset):
        if isinstance(event, Progress):
            context.fraction_done = event.fraction
        if isinstance(event, Checkpoint) and event.checkpoint == checkpoint:
            return event.member
        if isinstance(event, Failed):
            raise event.error
        if context.should_stop:
            raise KeyboardInterrupt
    raise FitError(f"The fit ended before checkpoint {checkpoint}.")
