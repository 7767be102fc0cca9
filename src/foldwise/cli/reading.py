"""The flags that say how to read a table, the same for every command."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from foldwise.data.formats.options import KINDS, ReadOptions
from foldwise.errors import InputError


def _flag(name: str, kind: Any, explanation: str, *spellings: str, metavar: str | None = None) -> inspect.Parameter:
    option = typer.Option(*spellings, help=explanation, metavar=metavar, rich_help_panel="Reading the table")
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


_FLAGS = (
    _flag("encoding", str, "The text's encoding, such as cp1251.", metavar="NAME"),
    _flag("sheet", str, "The workbook's sheet: a name, or a position from 1.", metavar="NAME"),
    _flag("separator", str, 'What parts the cells: one character, "tab" or "space".', metavar="MARK"),
    _flag("header", bool, "Whether the first row holds the column names.", "--header/--no-header"),
    _flag("skip_lines", int, "How many lines lie above the table.", metavar="N"),
    _flag("decimal", str, 'The decimal mark: "." or ",".', metavar="MARK"),
    _flag("day_first", bool, "Whether 01/02/2024 is in February or January.", "--day-first/--month-first"),
    _flag("keep_case", bool, 'Whether "a" and "A" are two labels or one.', "--keep-case/--merge-case"),
    _flag("missing", list[str], "A mark for a missing value, such as -999. May be repeated.", metavar="MARK"),
    _flag("ignore", list[str], "A column to leave out. May be repeated.", metavar="COL"),
    _flag("number", list[str], "A column to use as numbers. Its other cells count as missing.", metavar="COL"),
    _flag("category", list[str], "A column to use as labels.", metavar="COL"),
    _flag("date", list[str], "A column to use as dates. Its other cells count as missing.", metavar="COL"),
)


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command every reading flag, in place of its parameter `read: ReadOptions`, which receives them."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        flags = {flag.name: arguments.pop(flag.name) for flag in _FLAGS}
        command(**arguments, read=_as_options(flags))

    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "read"]
    run.__signature__ = inspect.Signature([*own, *_FLAGS])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *_FLAGS)}
    return run


def _as_options(flags: dict[str, Any]) -> ReadOptions:
    types: dict[str | int, str] = {}
    for kind in KINDS:
        for column in flags.pop(kind) or ():
            if types.setdefault(column, kind) != kind:
                raise InputError(f'Column "{column}" cannot be both --{types[column]} and --{kind}.')
    return ReadOptions(types=types, **{name: value for name, value in flags.items() if value is not None})
