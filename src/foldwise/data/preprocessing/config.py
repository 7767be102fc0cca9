"""The options that decide which column transformers an encoder has, and how they are fitted."""

from dataclasses import dataclass
from typing import Literal

Scaling = Literal["none", "standard", "robust", "peak"]

MAX_LEVELS = 256
"""The `max_levels` that foldwise uses where the user does not choose one."""


@dataclass(frozen=True)
class EncoderConfig:
    scaling: Scaling = "none"
    """Sparse columns are never centred. "peak", which is for them alone, is max-abs scaling."""
    bins: int = 0
    """The number of quantile bins in each numeric column's piecewise-linear embedding."""
    max_levels: int | None = None
    """The most levels of a category that get a one-hot column each. The rarer ones are pooled into one more."""
    calendar: bool = False
    """Whether each date's month, day of the week and hour are one-hot encoded too."""
    skipped_calendar: tuple[tuple[int, str], ...] = ()
    """The calendar parts that are left out all the same, as a date's position among the numeric columns and a part."""
    held: tuple[int, ...] = ()
    """The positions of the numeric columns that are clipped to their training range."""
    hidden: tuple[int, ...] = ()
    """The positions of those that are made constant. A date among them keeps its calendar parts."""
    extrapolated: tuple[int, ...] = ()
    """The positions of those that are meant to be used past their training range. It changes no encoding."""
