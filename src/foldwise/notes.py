"""Notes: what a user should know about a run. They are records, put into words only where they are shown."""

import json
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable
from enum import Enum, IntEnum, auto
from typing import Any, ClassVar


class Severity(IntEnum):
    INFO = auto()
    """Says what was done, such as how a column was read."""
    WARNING = auto()
    """The scores or the predictions may mislead."""


class Interface(Enum):
    """Where a note is read, which decides how it names an option."""

    PYTHON = auto()
    CLI = auto()

    def option(self, name: str, value: Any = ...) -> str:
        """An argument, with its value if one is given.

        >>> Interface.PYTHON.option("test_size", 0), Interface.CLI.option("test_size", 0)
        ('test_size=0', '--test-size 0')
        >>> Interface.PYTHON.option("groups", ["site", "a, b"]), Interface.CLI.option("order_by")
        ('groups=["site", "a, b"]', '--order-by')
        """
        if self is Interface.PYTHON:
            return f"{name}={'' if value is ... else _literal(value)}"
        flag = f"--{name.replace('_', '-')}"
        if value is ... or value is True:
            return flag
        words = ",".join(map(_csv_field, value)) if isinstance(value, list) else str(value)
        return f"{flag} {shlex.quote(words)}"

    def choose(self, *, python: str, cli: str) -> str:
        """For advice that differs by more than an option's spelling."""
        return python if self is Interface.PYTHON else cli


class Note(ABC):
    """Each kind of note is a frozen dataclass of its values. Code tells kinds apart by type, never by their text."""

    severity: ClassVar[Severity] = Severity.INFO

    @abstractmethod
    def text(self, interface: Interface) -> str:
        """One or more whole sentences."""

    def __str__(self) -> str:
        return self.text(Interface.PYTHON)


class Finding(Note):
    """A warning about the model or the data, which the report sets apart under its title."""

    severity = Severity.WARNING
    title: ClassVar[str]

    @property
    @abstractmethod
    def observation(self) -> str:
        """What was seen, as a sentence that carries on from the title."""

    @abstractmethod
    def advice(self, interface: Interface) -> str:
        """What to do about it."""

    def text(self, interface: Interface) -> str:
        return f"{self.title}: {self.observation} {self.advice(interface)}"


def word_notes(notes: Iterable[Note], interface: Interface = Interface.PYTHON) -> list[str]:
    return [note.text(interface) for note in notes]


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | list | dict) else repr(value)


def _csv_field(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""')) if "," in name else name
