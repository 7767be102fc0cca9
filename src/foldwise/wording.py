"""How errors, notes and reports write values, lists of names, plurals and rounded numbers."""

from collections.abc import Iterable
from itertools import islice
from math import floor, isfinite, isnan, log10

_MAX_QUOTED_CHARACTERS = 60
_MAX_NAMES_SHOWN = 6

MAX_NAMES_NEEDED = _MAX_NAMES_SHOWN + 1
"""How many items to keep for `join_names`: one more than it shows, so that it can tell that the list goes on."""


def quoted(value: object) -> str:
    """The value in double quotes, truncated if it is long.

    >>> print(quoted("body mass"))
    "body mass"
    """
    text = str(value)
    if len(text) > _MAX_QUOTED_CHARACTERS:
        text = text[: _MAX_QUOTED_CHARACTERS - 1] + "…"
    return f'"{text}"'


def join_names(items: Iterable[object], limit: int = _MAX_NAMES_SHOWN) -> str:
    """The first `limit` items, separated by commas, and an ellipsis if there are more.

    >>> join_names("abcd", limit=2)
    'a, b, …'
    """
    first = [str(item) for item in islice(items, limit + 1)]
    return ", ".join(first[:limit]) + (", …" if len(first) > limit else "")


def join_quoted(names: Iterable[object], limit: int = _MAX_NAMES_SHOWN) -> str:
    """`join_names`, with each name in quotes.

    >>> print(join_quoted(["age", "sex"]))
    "age", "sex"
    """
    return join_names(map(quoted, names), limit)


def plural(count: int, singular: str, plural_form: str | None = None) -> str:
    """A count and its noun. Give `plural_form` unless it just adds an "s".

    >>> plural(1, "row"), plural(1200, "row"), plural(3, "class", "classes")
    ('1 row', '1,200 rows', '3 classes')
    """
    noun = singular if count == 1 else plural_form or f"{singular}s"
    return f"{count:,} {noun}"


def format_number(value: float | None, digits: int = 3) -> str:
    """The value to at least `digits` significant digits, with an exponent only if it would be long without one.

    >>> [format_number(value) for value in (0.5, 48918.6, 0.00123456, 2.4e9, 0.0, None)]
    ['0.500', '48,919', '0.00123', '2.40e+09', '0', '–']
    """
    if value is None or isnan(value):
        return "–"
    if value == 0 or not isfinite(value):
        return f"{value + 0:g}".replace("inf", "∞")  # Adding 0 turns -0.0 into 0.0.
    exponent = floor(log10(abs(value)))
    if -5 < exponent < 7:
        return f"{value:,.{max(0, digits - 1 - exponent)}f}"
    return f"{value:.{digits - 1}e}"
