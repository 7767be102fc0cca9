"""Column names: making them usable, and finding the one that is meant."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

from foldwise.data.formats.cells import join_names, quoted
from foldwise.data.parsing.missing import PADDING
from foldwise.errors import unknown_name

_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|row\.?names|\.\.\.1|__index_level_\d+__")


def numbered_name(position: int) -> str:
    """The name of a column that has none. `position` counts from 0."""
    return f"column_{position + 1}"


def is_numbered_name(name: str) -> bool:
    return name.startswith("column_") and name[7:].isdecimal()


def is_index_name(name: str, position: int) -> bool:
    """Whether this is what R and pandas leave above their row labels."""
    return bool(_INDEX_NAME.fullmatch(name)) or (position == 0 and name == numbered_name(0))


def usable_names(header: Sequence[str]) -> tuple[list[str], list[str]]:
    """Names that are unpadded, present and distinct, and a note on any that were repeated."""
    tidy = [unicodedata.normalize("NFC", " ".join(name.strip(PADDING).split())) for name in header]
    # Polars would take these for patterns.
    tidy = [f"[{name}]" if name == "*" or (name[:1], name[-1:]) == ("^", "$") else name for name in tidy]
    taken, uses, names, renamed = set(tidy), defaultdict[str, int](int), [], []
    for position, given in enumerate(tidy):
        name = stem = given or numbered_name(position)
        uses[stem] += 1
        if uses[stem] > 1 or (not given and name in taken):
            while (name := f"{stem}_{uses[stem]}") in taken:
                uses[stem] += 1
            renamed.append(name)
        taken.add(name)
        names.append(name)
    return names, [f"Repeated column names were numbered: {join_names(map(quoted, renamed))}."] * bool(renamed)


def name_key(name: str) -> str:
    """What is left of a name without its letter case, its Unicode form and its way of parting words."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def match_names(wanted: Collection[str], present: Sequence[str]) -> dict[str, str]:
    """For each wanted name that can be found, the present one: the same, or else the only one that is alike."""
    found = {name: name for name in set(present).intersection(wanted)}
    if len(found) < len(wanted):
        alike: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, names in enumerate((wanted, present)):
            for name in names:
                if name not in found:
                    alike[name_key(name)][side].append(name)
        found |= {ours[0]: theirs[0] for ours, theirs in alike.values() if len(ours) == len(theirs) == 1}
    return found


def find_name(kind: str, wanted: str | int, names: Sequence[str]) -> str:
    """The column or sheet that is given by its name, else by its position from 1, negative from the end."""
    if found := match_names([str(wanted)], names):
        return found[str(wanted)]
    if re.fullmatch(r"-?\d{1,9}", str(wanted)) and 0 < abs(position := int(wanted)) <= len(names):
        return names[position - 1 if position > 0 else position]
    raise unknown_name(kind, wanted, names)
