"""The benchmarks page, whose marked sections each hold what one suite printed.

A section lies between `<!-- suite NAME PEER ... -->` and `<!-- end -->`. `wide` names `python -m benchmarks.wide`, and
`wide.epochs` the same with the argument `epochs`. The peers are the packages whose versions the section states.
"""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import joblib
from llvmlite import binding

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
SECTION = re.compile(r"^<!-- suite (?P<name>\S+)(?P<peers>[^\n]*) -->\n(?P<body>.*?)^<!-- end -->$", re.M | re.S)
VECTOR_FEATURES = {"avx512f": "AVX-512", "avx2": "AVX2", "neon": "NEON"}


def sections(page):
    """Each section's peers, by its name."""
    return {found["name"]: found["peers"].split() for found in SECTION.finditer(page.read_text("utf-8"))}


def rewrite(page, name, body):
    text = page.read_text("utf-8")
    (start, end), *_ = (found.span("body") for found in SECTION.finditer(text) if found["name"] == name)
    page.write_text(f"{text[:start]}\n{body.strip()}\n\n{text[end:]}", "utf-8")


def conditions(peers):
    """The machine and the versions, as a line to go under the tables."""
    versions = [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in ("numba", *peers))]
    return f"*{joblib.cpu_count()} cores of {_processor()}; {', '.join(versions)}.*"


def _processor():
    description = Path("/proc/cpuinfo")
    model = description.exists() and re.search(r"model name\s*: (.*)", description.read_text())
    features = binding.get_host_cpu_features()
    widest = [name for feature, name in VECTOR_FEATURES.items() if features.get(feature)][:1]
    return f"{model[1] if model else platform.machine()} ({', '.join([binding.get_host_cpu_name(), *widest])})"
