"""The flags that say how to read a table, the same for every command."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from foldwise.data.formats.options import COLUMN_TYPES, ReadOptions
from foldwise.errors import InputError


def _flag(name: str, value_type: Any, help_text: str, *names: str, metavar: str | None = None) -> inspect.Parameter:
    """A parameter for Typer to find in a command's signature. `names` replace the flag that it derives from `name`."""
    option = typer.Option(*names, help=help_text, metavar=metavar, rich_help_panel="Reading the table")
    annotation = Annotated[value_type | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


_FLAGS = (
    _flag("encoding", str, "The text's encoding, such as cp1251.", metavar="NAME"),
    _flag("sheet", str, "The workbook's sheet: a name, or a position from 1.", metavar="NAME"),
    _flag("separator", str, 'What separates the cells: one character, "tab" or "space".', metavar="MARK"),
    _flag("header", bool, "Whether the first row holds the column names.", "--header/--no-header"),
    _flag("skip_lines", int, "How many lines lie above the table.", metavar="N"),
    _flag("decimal", str, 'The decimal mark: "." or ",".', metavar="MARK"),
    _flag("day_first", bool, "Whether 01/02/2024 is in February or January.", "--day-first/--month-first"),
    _flag("keep_case", bool, 'Whether "a" and "A" are two levels or one.', "--keep-case/--merge-case"),
    _flag("missing", list[str], "A mark for a missing value, such as -999. May be repeated.", metavar="MARK"),
    _flag("ignore", list[str], "A column to leave out. May be repeated.", metavar="COL"),
    _flag("number", list[str], "A column to use as numbers. Its other cells count as missing.", metavar="COL"),
    _flag("category", list[str], "A column to use as categories.", metavar="COL"),
    _flag("date", list[str], "A column to use as dates. Its other cells count as missing.", metavar="COL"),
)


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate a command: replace its parameter `read: ReadOptions` with the flags, and build `read` from them."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        flags = {flag.name: arguments.pop(flag.name) for flag in _FLAGS}
        command(**arguments, read=_read_options(flags))

    parameters = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "read"]
    parameters += _FLAGS
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _read_options(flags: dict[str, Any]) -> ReadOptions:
    """`--number`, `--category` and `--date` become `types`. Every other flag that was given keeps its name."""
    types: dict[str | int, str] = {}
    for kind in COLUMN_TYPES:
        for column in flags.pop(kind) or ():
            if types.setdefault(column, kind) != kind:
                raise InputError(f'Column "{column}" cannot be both --{types[column]} and --{kind}.')
    return ReadOptions(types=types, **{name: value for name, value in flags.items() if value is not None})
