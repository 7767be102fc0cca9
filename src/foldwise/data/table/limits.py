"""Limits on the size of inputs. Each lies well above real use, and is checked before memory is allocated."""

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
# Against decompression bombs: a compressed file may expand to this size or by this ratio, whichever is more. Real
# tables have ratios of 3 to 30.
UNPACKED_BYTES = 256 * 2**20
UNPACKED_RATIO = 200

# A smaller allocation is not worth the time that it takes to look up the memory limit.
_MIN_CHECKED_BYTES = 2**24
_CGROUP_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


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
    """Raise if `packed` compressed bytes expand to an implausible `size`."""
    limit = max(UNPACKED_BYTES, UNPACKED_RATIO * packed)
    if size > limit:
        raise InputError(
            f"Packed data of {_format_bytes(packed)} may unpack to {_format_bytes(limit)}, but this holds more. "
            "If it really is a table, unpack it or save it as CSV."
        )


def require_memory(size: float, job: str, hint: str = "Use fewer rows or columns.") -> None:
    """Raise if `size` bytes exceed the memory limit. `job` starts the message, as in "Reading this table"."""
    if size <= _MIN_CHECKED_BYTES:
        return
    limit = memory_limit()
    if size > limit:
        raise InputError(
            f"{job} needs about {_format_bytes(size)} of memory, but there is {_format_bytes(limit)}. {hint}"
        )


def memory_limit() -> int:
    """The least of the physical memory, the container's cgroup limit and the process's rlimits, in bytes."""
    import psutil  # Imported late, since small tables never need it.

    limits: list[int] = [psutil.virtual_memory().total]
    if sys.platform != "win32":
        import resource

        limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS)]
    for file in _CGROUP_LIMIT_FILES:
        with suppress(OSError, ValueError):  # There is no such cgroup, or its limit is "max".
            limits.append(int(Path(file).read_text()))
    return min(limit for limit in limits if limit > 0)


def memory_in_use() -> int:
    """The size in bytes of this process's data segment, which its rlimit counts. 0 where the system has no figure."""
    import psutil

    return int(getattr(psutil.Process().memory_info(), "data", 0))


def _format_bytes(size: float) -> str:
    return f"{size / 2**30:,.1f} GB" if size >= 2**30 else f"{size / 2**20:,.1f} MB"
