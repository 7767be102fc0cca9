"""Column names: cleaning a header, and looking a name up despite differences in case and spacing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from foldwise.data.parsing.missing import PADDING
from foldwise.errors import unknown_name
from foldwise.notes import Interface, Note
from foldwise.wording import join_quoted

_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|row\.?names|\.\.\.1|__index_level_\d+__")


@dataclass(frozen=True)
class DuplicateNamesNumbered(Note):
    new_names: tuple[str, ...]

    def text(self, interface: Interface) -> str:
        return f"Repeated column names were numbered: {join_quoted(self.new_names)}."


def numbered_name(position: int) -> str:
    """The name for a column that has none. `position` counts from 0."""
    return f"column_{position + 1}"


def is_numbered_name(name: str) -> bool:
    return name.startswith("column_") and name.removeprefix("column_").isdecimal()


def is_index_name(name: str, position: int) -> bool:
    """Whether R or pandas gives this name, or no name, to a saved index."""
    return bool(_INDEX_NAME.fullmatch(name)) or (position == 0 and name == numbered_name(0))


def clean_names(header: Sequence[str]) -> tuple[list[str], list[Note]]:
    """Names that are stripped, non-empty and unique, and a note if any were duplicates.

    >>> clean_names([" a ", "", "a"])[0]
    ['a', 'column_2', 'a_2']
    """
    given_names = [_clean_name(name) for name in header]
    taken = set(given_names)
    occurrences: dict[str, int] = defaultdict(int)
    names = []
    renamed = []
    for position, given in enumerate(given_names):
        stem = given or numbered_name(position)
        occurrences[stem] += 1
        name = stem
        if occurrences[stem] > 1 or (not given and stem in taken):
            while (name := f"{stem}_{occurrences[stem]}") in taken:
                occurrences[stem] += 1
            renamed.append(name)
        taken.add(name)
        names.append(name)
    return names, [DuplicateNamesNumbered(tuple(renamed))] if renamed else []


def _clean_name(name: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(name.strip(PADDING).split()))
    # Polars would take these for a wildcard and a regular expression.
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return f"[{name}]" if is_pattern else name


def name_key(name: str) -> str:
    """A key for comparing names that ignores letter case, Unicode form, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def match_names(wanted: Collection[str], present: Sequence[str]) -> dict[str, str]:
    """Map wanted names to present ones: exactly, or else by `name_key` if that match is one to one.

    >>> match_names(["age", "Body Mass", "sex"], ["age", "body_mass"])
    {'age': 'age', 'Body Mass': 'body_mass'}
    """
    matches = {name: name for name in set(present).intersection(wanted)}
    if len(matches) == len(wanted):
        return matches
    wanted_by_key = _group_by_key(name for name in wanted if name not in matches)
    present_by_key = _group_by_key(name for name in present if name not in matches)
    for key, names in wanted_by_key.items():
        candidates = present_by_key.get(key, [])
        if len(names) == len(candidates) == 1:
            matches[names[0]] = candidates[0]
    return matches


def _group_by_key(names: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[name_key(name)].append(name)
    return groups


def find_name(kind: str, wanted: str | int, names: Sequence[str]) -> str:
    """Look up a column or a sheet by name, or else by position: from 1, or negative to count from the end."""
    text = str(wanted)
    if matches := match_names([text], names):
        return matches[text]
    position = int(text) if re.fullmatch(r"-?\d{1,9}", text) else 0
    if 0 < abs(position) <= len(names):
        return names[position - 1 if position > 0 else position]
    raise unknown_name(kind, wanted, names)
