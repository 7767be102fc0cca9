"""`TimeTreatment`: what the models of one `select` may do with time, and with the columns that move with it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from foldwise.data.preprocessing.calendar import CALENDAR_PARTS
from foldwise.data.preprocessing.config import EncoderConfig
from foldwise.data.table.schema import Schema

YEAR = 365.25
"""In days."""
_CALENDAR_PERIODS = {"month": YEAR, "weekday": 7.0, "hour": 1.0}


@dataclass(frozen=True)
class TimeColumns:
    """Numeric inputs by name, since a refit infers the schema again. Later rows take them out of the training range."""

    clock: str | None = None
    """The one that tells the time, if any does."""
    counters: tuple[str, ...] = ()
    """The others that only ever move one way, such as a year or a running total."""
    drifting: tuple[str, ...] = ()
    """Those that move both ways, such as a price."""

    @property
    def names(self) -> tuple[str, ...]:
        return (*([] if self.clock is None else [self.clock]), *self.counters, *self.drifting)


@dataclass(frozen=True)
class TimeTreatment:
    columns: TimeColumns
    extrapolated: tuple[str, ...] = ()
    """The columns whose straight-line effect carries on. Every other effect stops at the training range's edge."""
    calendar: tuple[str, ...] = ()
    """The clock's calendar parts that have an effect."""
    periods: tuple[float, ...] = ()
    """The lengths of the target's smooth seasons, in the clock's units."""
    is_slope_recent: bool = False
    """Whether the trend in the clock carries on at the slope of the level's last pieces, and not of them all."""
    shows_clock: bool = False
    """Whether the clock is an input too, so that a model can learn how other effects change with time.

    It is for models whose outputs stay bounded, as a network's do.
    """
    continues_logits: bool = False
    """Whether a classifier's clock is held at the training range's edge, past which a line is added to its logits.

    It is for networks, which would level off there.
    """

    @property
    def cycles(self) -> tuple[float, ...]:
        """The periods of its seasons, and that of its months."""
        return (*self.periods, YEAR) if "month" in self.calendar else self.periods

    @property
    def longest_cycle(self) -> float:
        """How long it takes to see all of its seasons and calendar parts, in the clock's units."""
        return max([0.0, *self.periods, *(_CALENDAR_PERIODS[part] for part in self.calendar)])

    def encoder_config(self, config: EncoderConfig, schema: Schema, is_linear: bool) -> EncoderConfig:
        """A model's configuration under this treatment."""
        columns = self.columns
        # A polynomial would take a column's powers with it out of the training range.
        free = {name for name in self.extrapolated if is_linear or (self.shows_clock and name == columns.clock)}
        if self.continues_logits:
            free -= {columns.clock}
        hidden = () if self.shows_clock or columns.clock in free else positions(schema, [columns.clock])
        held = positions(schema, set(columns.names) - free)
        skipped = []
        if not config.calendar:
            dates = [position for position, column in enumerate(schema.numbers) if column.kind == "date"]
            kept = [(clock, part) for clock in positions(schema, [columns.clock]) for part in self.calendar]
            skipped = [(date, part) for date in dates for part in CALENDAR_PARTS if (date, part) not in kept]
        calendar = config.calendar or bool(self.calendar)
        config = replace(config, calendar=calendar, skipped_calendar=tuple(skipped))
        return replace(config, held=held, hidden=hidden, extrapolated=positions(schema, free))


def positions(schema: Schema, names: Collection[str | None]) -> tuple[int, ...]:
    """Where these columns lie among the schema's numeric ones, in the schema's order."""
    return tuple(position for position, column in enumerate(schema.numbers) if column.name in names)
