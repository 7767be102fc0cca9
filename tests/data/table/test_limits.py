import os
import sys

import pytest

from foldwise.data.table import limits
from foldwise.errors import InputError


@pytest.fixture
def cgroup_limit(tmp_path, monkeypatch):
    path = tmp_path / "memory.max"
    monkeypatch.setattr(limits, "_CGROUP_LIMIT_FILES", (str(path),))
    return path


def test_a_container_limit_is_honoured(cgroup_limit):
    cgroup_limit.write_text(f"{2**26}\n")
    limits.require_memory(2**26, "This job")
    with pytest.raises(InputError, match=r"This job needs about 1\.0 GB of memory, but there is 64\.0 MB"):
        limits.require_memory(2**30, "This job")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no sysconf")
def test_an_unlimited_container_is_limited_by_the_machine(cgroup_limit):
    cgroup_limit.write_text("max\n")
    assert 2**26 < limits.memory_limit() <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux is known to report the data segment")
def test_memory_in_use_counts_an_allocation():
    before = limits.memory_in_use()
    block = bytes(2**27)
    assert limits.memory_in_use() - before > 0.9 * len(block)
