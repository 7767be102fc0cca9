"""Timing and printing, the same for every suite."""

import time
from pathlib import Path
from typing import Any, NamedTuple

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"


class Timed(NamedTuple):
    seconds: float
    result: Any


def once(work):
    start = time.perf_counter()
    result = work()
    return Timed(time.perf_counter() - start, result)


def best_time(work, repeats=5, budget=3.0, warm_up=True):
    """The quickest of up to `repeats` warm calls. Repeating stops once `budget` seconds are spent."""
    if warm_up:
        work()
    times = []
    while len(times) < repeats and sum(times) < budget:
        seconds, result = once(work)
        times.append(seconds)
    return Timed(min(times), result)


def print_header(title, *columns):
    """Start a Markdown table, ready for the docs."""
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
