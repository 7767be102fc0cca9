"""Long work as a generator that pauses often, so that a job can report progress and be stopped."""

from collections.abc import Generator
from typing import TypeAlias, TypeVar

from foldwise.models.jobs import Progress

Outcome = TypeVar("Outcome")
Steps: TypeAlias = Generator[None, None, Outcome]


def finish(steps: Steps[Outcome]) -> Outcome:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            outcome: Outcome = end.value
            return outcome


def reporting(steps: Steps[Outcome], share: float) -> Generator[Progress, None, Outcome]:
    """`steps`, with each pause reported as this share of a job."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            outcome: Outcome = end.value
            return outcome
        yield Progress(share)
