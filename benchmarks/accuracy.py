"""`select` with no options beside CatBoost at its defaults: test error and time, on real tables."""

import sys
from functools import partial

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from scipy.stats import gmean
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import foldwise as fw
from benchmarks.tables import PRACTICE, fresh_tables, practice_tables
from benchmarks.timing import once, print_header, print_row


def error_of(model, inputs, table):
    """Log loss or RMSE, by scikit-learn."""
    if table.is_classes:
        return log_loss(table.test["target"], model.predict_proba(inputs), labels=model.classes_)
    return root_mean_squared_error(table.test["target"], model.predict(inputs))


def with_text_filled(frame):
    inputs = frame.drop(columns="target")
    texts = list(inputs.select_dtypes(exclude="number").columns)
    return inputs.assign(**{name: inputs[name].astype(object).fillna("missing").astype(str) for name in texts}), texts


def run_catboost(table):
    inputs, texts = with_text_filled(table.train)
    kind = CatBoostClassifier if table.is_classes else CatBoostRegressor
    model = kind(cat_features=texts, verbose=False, allow_writing_files=False)
    timed = once(partial(model.fit, inputs, table.train["target"]))
    return error_of(model, with_text_filled(table.test)[0], table), timed.seconds


def linear_error(table):
    """scikit-learn's linear model, with its penalty chosen by cross-validation."""
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    settings = {"scoring": "neg_log_loss", "max_iter": 1000, "l1_ratios": (0,), "use_legacy_attributes": False}
    linear = (
        LogisticRegressionCV(Cs=np.logspace(-3, 3, 7), **settings)
        if table.is_classes
        else RidgeCV(np.logspace(-3, 4, 15))
    )
    model = make_pipeline(columns, linear).fit(with_text_filled(table.train)[0], table.train["target"])
    return error_of(model, with_text_filled(table.test)[0], table)


def run_foldwise(table):
    task = "classification" if table.is_classes else "regression"
    timed = once(partial(fw.select, table.train, target="target", test_size=0, task=task))
    return error_of(timed.result.model, table.test, table), timed.seconds, timed.result.winner


def compare(title, tables, linear_peer):
    columns = ("Error", "÷ CatBoost's", "÷ linear peer's", "Seconds", "CatBoost's seconds", "Winner")
    print_header(title, "Table", "Rows", *columns)
    figures = []
    for table in tables:
        run_foldwise(table._replace(train=table.train[:200], test=table.train[:200]))  # Load the compiled kernels.
        (error, seconds, winner), (peer_error, peer_seconds) = run_foldwise(table), run_catboost(table)
        figures.append((error / peer_error, error / linear_peer(table), seconds, peer_seconds))
        ratios, times = (f"{ratio:.3f}" for ratio in figures[-1][:2]), (f"{time:.2f}" for time in figures[-1][2:])
        print_row(table.name, len(table.train), error, *ratios, *times, winner)
    ratios, times = gmean(np.array(figures)[:, :2]), np.sum(figures, axis=0)[2:]
    totals = (*(f"**{ratio:.3f}**" for ratio in ratios), *(f"**{time:.1f}**" for time in times))
    print_row("**Geometric mean, total**", "", "", *totals, f"{times[0] / times[1]:.2f} of the time")


def recorded_linear_error(table):
    import pandas as pd

    return pd.read_csv(PRACTICE / "peers.csv", index_col=["table", "peer"]).loc[(table.name, "linear"), "error"]


if __name__ == "__main__":
    wanted = sys.argv[1:] or ("practice", "fresh")
    if "practice" in wanted:
        compare("Practice tables", practice_tables(), recorded_linear_error)
    if "fresh" in wanted:
        compare("Tables that the defaults were not tuned on", fresh_tables(), linear_error)
