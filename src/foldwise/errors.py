"""The errors that foldwise raises on purpose. Each holds a sentence for the user."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


class FoldwiseError(ValueError):
    """A problem that the user can put right."""


class InputError(FoldwiseError):
    """A file, table or argument cannot be used as given."""


class RowError(InputError):
    """A fault in one row. Its arguments are the words before the row's number, that number, and the words after."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))


@contextmanager
def rows_counted_after(earlier: int) -> Iterator[None]:
    """For work on a batch, so that an error names the row's place in the whole table."""
    try:
        yield
    except RowError as error:
        raise RowError(error.args[0], earlier + error.args[1], error.args[2]) from None


class FitError(FoldwiseError):
    """A model cannot be fitted to these rows with these settings."""


def unknown_name(kind: str, name: object, known: Collection[str]) -> InputError:
    """The error for a name that is not among `known`, with the likeliest repair.

    >>> print(unknown_name("column", "specie", ["island", "species"]))
    No column "specie". Did you mean "species"?
    """
    by_folded_case = {option.casefold(): option for option in known}
    if close := get_close_matches(str(name).casefold(), by_folded_case, n=1):
        return InputError(f'No {kind} "{name}". Did you mean "{by_folded_case[close[0]]}"?')
    listed = ", ".join(f'"{option}"' for option in list(known)[:12])
    return InputError(f'No {kind} "{name}". Choose from {listed}{", …" if len(known) > 12 else "."}')


def printable(text: object) -> str:
    """The text with its control characters spelled out, so that a user's names and labels cannot drive a terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))
