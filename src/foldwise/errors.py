"""The exceptions that foldwise raises deliberately. Their messages are written for the user."""

import re
import sys
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from difflib import get_close_matches
from typing import Any

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_MAX_OPTIONS_LISTED = 12


class FoldwiseError(ValueError):
    """A problem that the user can fix."""


class InputError(FoldwiseError):
    """A file, table or argument cannot be used as given."""


class RowError(InputError):
    """An error in one row: `RowError(prefix, row_number, suffix)`. The number is kept apart so it can be offset."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))


class FitError(FoldwiseError):
    """A model cannot be fitted to these rows with these settings."""


@contextmanager
def renumber_row_errors(positions: Any) -> Iterator[None]:
    """Wrap work on some rows, so that a `RowError` gives the number in the whole table. `positions` count from 0."""
    try:
        yield
    except RowError as error:
        prefix, row_number, suffix = error.args
        raise RowError(prefix, positions[row_number - 1] + 1, suffix) from None


def offset_row_errors(n_earlier_rows: int) -> AbstractContextManager[None]:
    """The same for a batch of consecutive rows."""
    return renumber_row_errors(range(n_earlier_rows, sys.maxsize))


def unknown_name(kind: str, name: object, known: Collection[str]) -> InputError:
    """The error for a name that is not in `known`. It suggests the closest match, or else lists the options.

    >>> print(unknown_name("column", "specie", ["island", "species"]))
    No column "specie". Did you mean "species"?
    """
    by_folded_case = {option.casefold(): option for option in known}
    matches = get_close_matches(str(name).casefold(), by_folded_case, n=1)
    if matches:
        return InputError(f'No {kind} "{name}". Did you mean "{by_folded_case[matches[0]]}"?')
    listed = ", ".join(f'"{option}"' for option in list(known)[:_MAX_OPTIONS_LISTED])
    ending = ", …" if len(known) > _MAX_OPTIONS_LISTED else "."
    return InputError(f'No {kind} "{name}". Choose from {listed}{ending}')


def printable(text: object) -> str:
    """The text with control characters escaped, so that names and labels cannot inject terminal escape sequences."""
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))
