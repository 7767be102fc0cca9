"""How large an input may be. Each limit lies well above real use, and is checked before the memory is taken."""

import mmap
import os
import sys
from contextlib import suppress
from pathlib import Path

from foldwise.errors import InputError

MAX_COLUMNS = 100_000
MAX_SPARSE_COLUMNS = 2**26
MAX_CELL_CHARACTERS = 1_000_000
MAX_CLASSES = 100_000
MAX_POLYNOMIAL_DEGREE = 200
MAX_POLYNOMIAL_TERMS = 200_000
# A packed file may unpack to the larger of these. Real tables shrink 3 to 30 times.
UNPACKED_BYTES = 256 * 2**20
UNPACKED_RATIO = 200


def require_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"A table may have {MAX_COLUMNS:,} columns, but this one has {count:,}.")


def require_sparse_columns(shape: tuple[int, ...]) -> int:
    if len(shape) != 2 or not 1 <= shape[1] <= MAX_SPARSE_COLUMNS:
        raise InputError(
            f"A sparse matrix needs rows of 1 to {MAX_SPARSE_COLUMNS:,} columns, but its shape is {shape}."
        )
    return shape[1]


def long_cell_error(place: str) -> InputError:
    return InputError(
        f"A cell may have {MAX_CELL_CHARACTERS:,} characters, but one in {place} has more. Is a quotation left open?"
    )


def require_classes(count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(f"A target may have {MAX_CLASSES:,} classes, but this one has {count:,}. Is it an identifier?")


def require_unpacked(size: int, packed: int) -> None:
    if size > (limit := max(UNPACKED_BYTES, UNPACKED_RATIO * packed)):
        raise InputError(
            f"Packed data of {_in_units(packed)} may unpack to {_in_units(limit)}, but this holds more. "
            "If it really is a table, unpack it or save it as CSV."
        )


def require_memory(size: float, job: str, hint: str = "Use fewer rows or columns.") -> None:
    """Refuse a `job`, such as "Reading this table", that needs `size` bytes where there are not so many."""
    if size > 2**24 and size > (limit := memory_limit()):
        raise InputError(f"{job} needs about {_in_units(size)} of memory, but there is {_in_units(limit)}. {hint}")


def memory_limit() -> int:
    """The least of the machine's memory, its container's and this process's allowance, in bytes."""
    limits = [sys.maxsize]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS)]
    for control in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", control).read_text()))
    return min(limit for limit in limits if limit > 0)


def memory_in_use() -> int:
    """What this process has taken of its allowance, in bytes, where the system says."""
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_text().split()[5]) * mmap.PAGESIZE
    return 0


def _in_units(size: float) -> str:
    return f"{size / 2**30:,.1f} GB" if size >= 2**30 else f"{size / 2**20:,.1f} MB"
