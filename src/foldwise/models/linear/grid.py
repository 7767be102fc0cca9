"""A search's candidates as cells of a table of degrees by penalties."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.arrays import Array, Floats
from foldwise.data.dataset.dataset import Dataset
from foldwise.models.jobs import Event, Failed


@dataclass(frozen=True, eq=False)
class Grid:
    """Its candidates are sorted by degree and then by penalty. Make one with `Grid.of`."""

    candidates: tuple[int, ...]
    settings: tuple[tuple[int, float], ...]

    @classmethod
    def of(cls, settings: dict[int, tuple[int, float]]) -> "Grid":
        """`settings` has each candidate's degree and penalty."""
        candidates = tuple(sorted(settings, key=settings.__getitem__))
        return cls(candidates, tuple(settings[candidate] for candidate in candidates))

    def __bool__(self) -> bool:
        return bool(self.candidates)

    @cached_property
    def least_alphas(self) -> dict[int, float]:
        """For each degree, from the lowest."""
        return dict(reversed(dict(reversed(self.settings)).items()))

    @property
    def degrees(self) -> list[int]:
        return list(self.least_alphas)

    @property
    def unpenalised_degrees(self) -> list[int]:
        return [degree for degree, alpha in self.least_alphas.items() if alpha == 0]

    @cached_property
    def alphas(self) -> Floats:
        return np.array(sorted({alpha for _, alpha in self.settings}))

    @cached_property
    def cells(self) -> Array | slice:
        """Where each candidate lies in the flattened table."""
        degrees, alphas = np.array(self.settings).T
        rows, columns = np.searchsorted(self.degrees, degrees), np.searchsorted(self.alphas, alphas)
        cells = np.asarray(rows * len(self.alphas) + columns)
        return slice(None) if np.array_equal(cells, range(len(self.degrees) * len(self.alphas))) else cells

    def pick(self, table: Floats) -> Floats:
        """Anything × candidates × outputs, from anything × degrees × penalties × outputs."""
        return table.reshape(*table.shape[:-3], -1, table.shape[-1])[..., self.cells, :]

    def split(self, test: Callable[[int, float], bool]) -> tuple["Grid", "Grid"]:
        """The candidates whose degree and penalty pass the test, and the others."""
        parts: tuple[dict[int, tuple[int, float]], ...] = {}, {}
        for candidate, setting in zip(self.candidates, self.settings, strict=True):
            parts[not test(*setting)][candidate] = setting
        return Grid.of(parts[0]), Grid.of(parts[1])

    def without(self, degree: int, alpha: float | None = None) -> tuple["Grid", "Grid"]:
        """The candidates of this degree, and of this penalty if one is given, and the others."""
        return self.split(lambda own_degree, own_alpha: own_degree == degree and alpha in (own_alpha, None))

    def at(self, degree: int, alpha: float | None = None) -> "Grid":
        return self.without(degree, alpha)[0]

    def with_alphas(self, alphas: Floats) -> "Grid":
        wanted = set(alphas.tolist())
        return self.split(lambda _, alpha: alpha in wanted)[0]


@dataclass(frozen=True)
class Refusal:
    """The job of candidates that are known to fail."""

    candidates: tuple[int, ...]
    error: Exception

    def run(self, dataset: Dataset) -> Iterator[Event]:
        yield Failed(self.candidates, self.error)
