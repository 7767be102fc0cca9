"""`select`, `evaluate` and each command on small and large tables, beside the same job done with other libraries."""

import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import foldwise as fw
from benchmarks import by_hand
from benchmarks.by_hand import TARGET
from benchmarks.processes import COMMAND, measured
from benchmarks.reading import mixed_table
from benchmarks.timing import best_time, print_header, print_row

SIZES, HIDDEN = (100, 10_000, 1_000_000), (64,)
SCRIPT = ("-c", "import sys; from benchmarks import by_hand; getattr(by_hand, sys.argv[1])(*sys.argv[2:])")


def labelled(rows):
    table = mixed_table(rows)
    logits = table["x0"] * table["x1"] + table["x2"].sin() + (table["colour"] == "red") - table["age"] / 90
    is_yes = np.random.default_rng(1).random(rows) < expit(logits.to_numpy())
    return table.with_columns(pl.Series(TARGET, np.where(is_yes, "yes", "no")))


def written(table, folder):
    table.write_csv(csv := f"{folder}/rows.csv")
    table.write_parquet(parquet := f"{folder}/rows.parquet")
    return csv, parquet


def networks():
    """The same network from each library."""
    table = labelled(2000)
    X, y, texts = table.drop(TARGET), table[TARGET], ["colour", "answer"]
    numbers = [name for name in X.columns if name not in texts]
    columns = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(sparse_output=False), texts))
    theirs = make_pipeline(columns, MLPClassifier(HIDDEN, max_iter=20)).fit(X, y)
    return fw.MLPClassifier(hidden=HIDDEN, preprocess="standard").fit(X, y), theirs


def beside(ours, theirs):
    return f"{ours:.3g} ({theirs / ours:.1f}×)"


def calls(folder):
    (ours, theirs), forms = networks(), ("CSV", "Parquet", "pandas", "Polars")
    fw.select(labelled(300), target=TARGET)  # Loads the kernels.
    print_header("In Python: seconds, and how many times as long the peer takes", "Call", "Rows", *forms, "Log losses")
    for rows in SIZES:
        table, timed = labelled(rows), partial(best_time, repeats=3, budget=1, warm_up=False)
        sources = (*written(table, folder), table.to_pandas(), table)
        peer, runs = timed(partial(by_hand.boosted, table)), [timed(partial(fw.select, s, TARGET)) for s in sources]
        losses = f"{runs[0].result.test['log_loss'].value:.3f}, {peer.result:.3f}"
        print_row("`select`", f"{rows:,}", *(beside(run.seconds, peer.seconds) for run in runs), losses)
        pairs = ((partial(fw.evaluate, ours, s), partial(by_hand.evaluate, theirs, s)) for s in sources)
        print_row("`evaluate`", f"{rows:,}", *(beside(*(timed(w).seconds for w in pair)) for pair in pairs), "")


def processes(folder):
    (ours, theirs), out = networks(), Path(folder)
    fw.save(ours, model := out / "model.foldwise")
    joblib.dump(theirs, pipeline := out / "model.joblib")
    jobs = {
        "predict": lambda file: ((model, file, "--out", out / "out.csv"), (pipeline, file, out / "out.csv")),
        "evaluate": lambda file: ((model, file), (pipeline, file)),
        "inspect": lambda file: ((file, "--target", TARGET), (file,)),
    }
    fw.evaluate(fw.select(labelled(300), target=TARGET).model, labelled(300))  # Compiles the kernels.
    print_header("As whole processes: the same", "Command", "Rows", "CSV", "Parquet")
    for rows in SIZES:
        files = written(labelled(rows), folder)
        # On the largest table CatBoost takes minutes, which `calls` has shown.
        peer = seconds(*SCRIPT, "boosted", files[1], out / "model.cbm") if rows < SIZES[-1] else None
        fits = (seconds(*COMMAND, "fit", file, "--target", TARGET, "--out", out / "fit") for file in files)
        print_row("`fit`", f"{rows:,}", *(f"{fit:.3g}" if peer is None else beside(fit, peer) for fit in fits))
        for name, arguments in jobs.items():
            pairs = ((seconds(*COMMAND, name, *a), seconds(*SCRIPT, name, *b)) for a, b in map(arguments, files))
            print_row(f"`{name}`", f"{rows:,}", *(beside(*pair) for pair in pairs))


def seconds(*arguments):
    return measured(*arguments).seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (calls, processes)}
    for wanted in sys.argv[1:] or parts:
        with TemporaryDirectory() as scratch:
            parts[wanted](scratch)
