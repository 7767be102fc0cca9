"""The time and the peak memory of a whole Python process."""

import os
import resource
import subprocess
import sys
import time
from typing import NamedTuple

COMMAND = ("-m", "foldwise")
_GO_BETWEEN = "import sys; from benchmarks.processes import run; run(*sys.argv[1:])"


class Usage(NamedTuple):
    seconds: float
    megabytes: int
    """Resident, at the peak of the process or of the largest that it started."""


def measured(*arguments, cap=0, status=0):
    """Run Python with these arguments, and with at most `cap` bytes of data if that is not 0."""
    # A child's peak starts from its parent's, so a small process stands between them.
    go_between = [sys.executable, "-c", _GO_BETWEEN, str(cap), *map(str, arguments)]
    finished = subprocess.run(go_between, capture_output=True, text=True, check=True)
    ended, seconds, kilobytes = map(float, finished.stdout.split())
    if ended != status:
        raise RuntimeError(f"{arguments} ended with {ended:.0f}:\n{finished.stderr}")
    return Usage(seconds, round(kilobytes * 1024 / 1e6))


def run(cap, *arguments):
    if int(cap):
        resource.setrlimit(resource.RLIMIT_DATA, (int(cap), int(cap)))
    start = time.perf_counter()
    _, outcome, usage = os.wait4(subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL).pid, 0)
    print(os.waitstatus_to_exitcode(outcome), time.perf_counter() - start, usage.ru_maxrss)
