"""`python -m benchmarks [SUITE ...]` runs suites, each in a process of its own so that no peer's threads linger."""

import subprocess
import sys

SUITES = (
    "networks",
    "linear",
    "searches",
    "time_limit",
    "million",
    "streaming",
    "startup",
    "losses",
    "reading",
    "wide",
    "report",
)

for suite in sys.argv[1:] or SUITES:
    subprocess.run([sys.executable, "-m", f"benchmarks.{suite}"], check=True)
