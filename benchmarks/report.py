"""What the findings add to `select`, and what the report adds to a run. Each table gets a process of its own."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

import foldwise as fw
from benchmarks.timing import PENGUINS, once, print_header, print_row


def _classes(rows, columns, classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    logits = np.sin(X[:, :8]) @ random.normal(size=(8, classes))
    return X, (2 * logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def _quantity(rows, columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + random.normal(size=rows)


CASES = {
    "100 × 10, two classes": lambda: (_classes(100, 10, 2), {}),
    "penguins": lambda: ((PENGUINS, "species"), {}),
    "5,000 × 16, 26 classes": lambda: (_classes(5000, 16, 26), {}),
    "5,000 × 20, a quantity, no test set": lambda: (_quantity(5000, 20), {"test_size": 0}),
    "5,000 × 20, in time order, no test set": lambda: (
        _quantity(5000, 20),
        {"test_size": 0, "order_by": np.arange(5000)},
    ),
    "10,000 × 50, two classes": lambda: (_classes(10_000, 50, 2), {}),
    "500 × 2,000, two classes, linear": lambda: (_classes(500, 2000, 2), {"models": "linear"}),
    "1,000,000 × 10, two classes": lambda: (_classes(1_000_000, 10, 2), {}),
    "1,000,000 × 10, a quantity, linear": lambda: (_quantity(1_000_000, 10), {"models": "linear"}),
}


def _measure(case):
    """The report's time includes its imports and writing its file. The run's leaves out every import."""
    from foldwise.api import select

    (arguments, options), gather, spent = CASES[case](), select.collect_diagnostics, []

    def timed_gather(*parts):
        seconds, diagnostics = once(lambda: gather(*parts))
        spent.append(seconds)
        return diagnostics

    with patch.object(select, "collect_diagnostics", timed_gather), tempfile.TemporaryDirectory() as folder:
        run = once(lambda: fw.select(*arguments, **options))
        report = once(lambda: run.result.report(Path(folder, "report.html")))
        print(json.dumps([run.seconds, spent[0], report.seconds, report.result.stat().st_size]))


def main():
    print_header("The report's cost", "Table", "`select`, s", "of which findings and samples, ms", "`report`, s", "MB")
    for case in CASES:
        printed = subprocess.run([sys.executable, "-m", __spec__.name, case], check=True, stdout=subprocess.PIPE).stdout
        run, gathering, report, size = json.loads(printed)
        print_row(case, f"{run:.2f}", f"{1000 * gathering:.0f}", f"{report:.2f}", f"{size / 1e6:.1f}")


if __name__ == "__main__":
    _measure(sys.argv[1]) if sys.argv[1:] else main()
