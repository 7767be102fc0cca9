"""Every public call against its fastest peer, in each form of table and at three sizes.

`python -m benchmarks.calls [PATTERN] [--rows N ...] [--seed N]` runs the calls whose names hold a pattern.
"""

import re
import warnings
from argparse import ArgumentParser

from benchmarks.call_cases import CASES
from benchmarks.call_tables import FORMS, Shape, Table
from benchmarks.timing import best_time, once, print_header, print_row

SIZES = (100, 10_000, 1_000_000)
# Tune with another seed, so that this one's shape stays unseen.
SEED = 2027
_LONG_SECONDS = 0.3


def seconds(work):
    """A call that takes long has little to gain from being warm, and is made once."""
    first = once(work).seconds
    return first if first > _LONG_SECONDS else best_time(work, 200, budget=0.04, warm_up=False).seconds


def ratio(case, table):
    ours, *peers = case.calls(table)
    ours()  # Which may compile.
    return min(map(seconds, peers)) / seconds(ours)


def applies(case, table):
    is_too_slow = table.rows >= SIZES[-1] and table.form in case.slow_forms
    return table.form in case.forms and case.rows in (None, table.rows) and not is_too_slow


def main():
    parser = ArgumentParser()
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    parser.add_argument("--seed", type=int, default=SEED)
    options = parser.parse_args()
    shape, cases = Shape.drawn(options.seed), {n: case for n, case in CASES.items() if re.search(options.pattern, n)}
    cells = {}
    for rows in options.rows:
        for table in (Table(shape, rows, form) for form in FORMS):
            for name, case in cases.items():
                cells[name, table.form, rows] = f"{ratio(case, table):.1f}" if applies(case, table) else "–"
    sizes = " / ".join(f"{rows:,}" for rows in options.rows)
    print_header(f"Times faster than the fastest peer, on {sizes} rows", "Call", "Peers", *FORMS)
    for name, case in cases.items():
        by_form = (
            " / ".join(cells[name, form, rows] for rows in options.rows) * (form in case.forms) for form in FORMS
        )
        print_row(f"`{name}`", case.peers, *by_form)
    print(f"\nThe seed drew {shape.columns} numeric columns, {shape.classes} classes, hidden layers of {shape.hidden}")
    print(f"and text columns with {shape.levels} levels.")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main()
