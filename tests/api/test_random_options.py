"""`select` with random options on small, awkward tables gives finite results that save, load and report, or refuses.

For a longer search, set FOLDWISE_SEEDS to a range such as 100:2000.
"""

import json
import os
import warnings

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk
from sklearn import model_selection
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import foldwise as fw
from foldwise.metrics.definitions import METRICS
from foldwise.models.external import ExternalModel

SEEDS = range(*map(int, os.environ.get("FOLDWISE_SEEDS", "0:100").split(":")))
QUANTITIES = ("line", "noise", "skewed", "whole", "huge", "tiny", "constant", "nearly constant", "two quantities")
TWO_CLASSES = ("text", "boolean", "separable", "rare", "sorted")
MORE_CLASSES = ("three", "three separable", "singleton")
CLASS_COLUMNS = ("one-hot", "soft", "multilabel")


def worst_error(y_true, y_pred):
    return np.max(abs(y_true - y_pred))


class Draw:
    """One call of `select`. Most of its options suit the table, and a few are left to be refused."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.n_rows = self.pick(self.pick(2, 3, 4, 5), 6, 8, 10, 12, 15, 20, 20, 30, 30, 45, 45, 60, 60, 100, 150)
        self.kind = self.pick(*QUANTITIES, "line", *TWO_CLASSES, *TWO_CLASSES, *MORE_CLASSES, *CLASS_COLUMNS)
        self.is_regression = self.kind in QUANTITIES
        x = self.rng.normal(size=self.n_rows)
        targets = self.targets(x)
        self.target = list(targets)
        self.table = self.spoilt(pl.DataFrame(self.inputs(x) | targets))
        self.is_array = self.chance(0.2)
        self.options = {"random_state": seed, "n_jobs": self.pick(1, 1, 1, None, 2), "models": self.models()}
        self.add_roles()
        self.add_splits()
        self.add_decision()
        self.maybe(0.6, metric=self.metric())
        self.maybe(0.1, time_limit=self.pick(1e-3, 0.1, 60))
        self.maybe(0.15, keep_outliers=True)
        self.maybe(0.4, refit=self.pick(True, False))
        self.maybe(0.7 if self.is_regression else 0.2, task="regression" if self.is_regression else "classification")
        self.maybe(0.02, task=self.pick("regression", "classification", "binary", "multiclass", "multilabel"))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def maybe(self, probability, **options):
        if self.chance(probability):
            self.options |= options

    def targets(self, x):
        rows = np.arange(self.n_rows)
        noise = self.rng.normal(size=self.n_rows)
        noisy = x + noise
        ranks = noisy.argsort().argsort()
        thirds = ranks * 3 // self.n_rows
        columns = {
            "line": [2 * x + self.pick(0, 1) * noise],
            "noise": [noise],
            "skewed": [np.exp(3 * noisy)],
            "whole": [self.rng.poisson(np.exp(x))],
            "huge": [1e12 * (100 + noisy)],
            "tiny": [1e-12 * noisy],
            "constant": [np.full(self.n_rows, self.pick(0.0, 0.1))],
            "nearly constant": [np.where(ranks == 0, 2.5, 0)],
            "two quantities": [noisy, self.pick(0, 1) * noise],
            "text": [np.where(2 * ranks < self.n_rows, "no", "yes")],
            "boolean": [noisy > 0],
            "separable": [(x > np.median(x)).astype(int)],
            "rare": [(ranks < self.pick(1, 2, 3, 5)).astype(int)],
            "sorted": [2 * rows // self.n_rows],
            "three": [np.array(["a", "b", "c"])[thirds]],
            "three separable": [x.argsort().argsort() * 3 // self.n_rows],
            "singleton": [np.where(ranks == 0, "once", np.where(noisy > 0, "a", "b"))],
            "one-hot": np.eye(3, dtype=int)[thirds].T,
            "soft": [1 / (1 + np.exp(noisy)), 1 / (1 + np.exp(-noisy))],
            "multilabel": [(noisy > 0).astype(int), (noise > self.pick(0, 1.5, 9)).astype(int)],
        }[self.kind]
        return {f"y{index}": column for index, column in enumerate(columns)}

    def inputs(self, x):
        rng = self.rng
        rows = np.arange(self.n_rows)
        others = {
            "noise": rng.normal(size=self.n_rows),
            "twice": 2 * x,
            "gaps": np.where(rng.random(self.n_rows) < self.pick(0.2, 0.9), np.nan, rng.normal(size=self.n_rows)),
            "colour": pl.Series([self.pick("red", "red", "blue", "green", None) for _ in rows], dtype=pl.String),
            "flag": x > 1,
            "same": np.ones(self.n_rows),
            "day": np.datetime64("2020-01-01") + rows * self.pick(1, 30),
            "row": rows,
            "name": [f"n{row}" for row in rows],
            "patient_id": rng.integers(self.n_rows // 3 + 1, size=self.n_rows),
        }
        return {"x": self.pick(x, x, x, x.round())} | {name: others[name] for name in others if self.chance(0.2)}

    def spoilt(self, table):
        """With duplicate rows, a wild value or a missing target."""
        row = int(self.rng.integers(self.n_rows))
        if self.chance(0.1):
            table = table[self.rng.integers(self.n_rows // 2 + 1, size=self.n_rows)]
        if self.chance(0.15):
            column = "y0" if self.is_regression and self.chance(0.5) else "x"
            table = table.with_columns(table[column].clone().scatter(row, self.pick(-9999, 10**9)))
        if self.chance(0.1):
            table = table.with_columns(table["y0"].clone().scatter(row, None))
        return table

    def add_roles(self):
        rng = self.rng
        n_rows = self.n_rows
        rows = np.arange(n_rows)
        counts = rng.integers(self.pick(0, 1), self.pick(3, 20), n_rows)
        roles = {
            "groups": self.pick(rows % self.pick(2, 3, 5, 12), rows // 3, rng.geometric(0.3, n_rows)),
            "order_by": self.pick(rows, rows, rows // 4, rng.permutation(n_rows), np.datetime64("2021-03-01") + rows),
            "sample_weight": self.pick(counts, counts, rng.lognormal(0, 3, n_rows), 1.0 * (rng.random(n_rows) < 0.7)),
        }
        for role, values in roles.items():
            if not self.chance(0.2):
                continue
            if self.is_array or self.chance(0.3):
                self.options[role] = values
            else:
                self.table = self.table.with_columns(pl.Series(role, values))
                self.options[role] = role

    def add_splits(self):
        n_rows = self.n_rows
        rows = np.arange(n_rows)
        self.maybe(0.5, test_size=self.pick(0, 0, 0, 0.1, 0.5, 1, 3))
        self.maybe(0.3, cv=self.pick(2, 3, 10, "loo" if n_rows <= 30 and "order_by" not in self.options else 4))
        is_plain = not {"groups", "order_by"} & set(self.options)
        if self.chance(0.25 if is_plain else 0.05):
            self.options["cv"] = self.pick(
                model_selection.KFold(3),
                model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
                model_selection.ShuffleSplit(self.pick(1, 3), test_size=0.3, random_state=0),
                model_selection.TimeSeriesSplit(2),
                model_selection.GroupKFold(2) if "groups" in self.options else model_selection.StratifiedKFold(2),
                model_selection.PredefinedSplit(rows % 3),
                [(rows[: n_rows // 2], rows[n_rows // 2 :])],
                [(rows[1:], rows[:1])],
                fw.split,
            )
        if self.chance(0.15 if is_plain else 0.03):
            n_test = self.pick(1, 2, 10)
            test = self.table[self.rng.integers(n_rows, size=n_test)].with_columns(pl.col("x") + 0.1)
            self.options["test_data"] = self.arrays(test) if self.is_array else test
        self.maybe(0.01 if self.is_array else 0.1, max_rows=self.pick(5, 20, 1000))

    def add_decision(self):
        labels = self.table["y0"].drop_nulls()
        if self.chance(0.4 if self.kind in (*TWO_CLASSES, *MORE_CLASSES) else 0.01):
            self.maybe(0.5 if self.kind in TWO_CLASSES else 0.95, positive=self.pick(*labels))
            self.maybe(0.5, costs=self.pick((1, 1), (10, 1), (1, 1000)))
            self.maybe(0.3, threshold=self.pick(0.01, 0.3, 0.99))

    def metric(self):
        if self.chance(0.02):
            return self.pick(*METRICS)
        if self.is_regression:
            own = (
                worst_error,
                sk.mean_absolute_error,
                sk.get_scorer("r2"),
                sk.get_scorer("neg_mean_squared_log_error"),
            )
            return self.pick(*own) if self.chance(0.2) else self.pick("mse", "rmse", "mae", "r2")
        if self.chance(0.15):
            scorers = map(
                sk.get_scorer, ("f1_macro", "neg_log_loss", "roc_auc" if self.kind in TWO_CLASSES else "accuracy")
            )
            return self.pick(sk.zero_one_loss, sk.log_loss, *scorers)
        names = ["log_loss", "accuracy", "balanced_accuracy", "f1", "roc_auc", "brier"]
        if self.kind in TWO_CLASSES or "positive" in self.options:
            names += ["precision", "recall", "average_precision"]
        return self.pick(*names, *["cost"] * 3 * ("costs" in self.options))

    def models(self):
        if self.is_regression:
            own = self.pick(fw.PolynomialRegressor(2), fw.MLPRegressor(4, epochs=3))
            other = self.pick(Ridge(), DecisionTreeRegressor(random_state=0), KNeighborsRegressor(2))
        else:
            own = self.pick(fw.SoftmaxClassifier(), fw.MLPClassifier(4, epochs=3))
            tree = DecisionTreeClassifier(random_state=0)
            other = self.pick(LogisticRegression(), tree, tree, KNeighborsClassifier(2), LinearSVC())
        if self.chance(0.06):
            return self.pick(None, None, "network")
        return self.pick(
            *["linear"] * 4, "baseline", ["baseline", "polynomial"], own, other, {"a": other, "b": "linear"}
        )

    def arrays(self, table):
        inputs = table.drop(self.target).select(pl.selectors.numeric())
        return inputs.to_numpy(), table[self.target if len(self.target) > 1 else "y0"].to_numpy()

    def run(self):
        """The result, and inputs to predict from."""
        options = self.options
        if options.get("cv") is fw.split:
            options = options | {"cv": fw.split(self.table)}
        if self.is_array:
            X, y = self.arrays(self.table)
            return fw.select(X, y, **options), X
        return fw.select(self.table, target=self.target, **options), self.table


def check_result(result, inputs, folder):
    assert np.isfinite(result.estimate).all()
    for scores in (result.estimates, result.test or {}):
        for name, score in scores.items():
            assert np.isfinite(score).all(), (name, score)
            assert score.low <= score.value <= score.high, (name, score)
    json.dumps(result.to_dict(), allow_nan=False)
    held_out = result.predictions.select(pl.selectors.starts_with("predict", "probability") & pl.selectors.float())
    assert all(column.drop_nulls().is_finite().all() for column in held_out)

    model = result.model
    predictions = model.predict(inputs)
    if result.task == "regression":
        assert np.isfinite(predictions).all()
    elif hasattr(model, "predict_proba"):
        assert np.isfinite(model.predict_proba(inputs)).all()
    if not isinstance(model, ExternalModel):  # A model file holds only foldwise's own.
        fw.save(model, folder / "model.foldwise")
        np.testing.assert_array_equal(fw.load(folder / "model.foldwise").predict(inputs), predictions)
    assert result.report(folder / "report.html").stat().st_size
    assert result.winner in repr(result)
    assert result._repr_html_()


def test_random_options_give_finite_results_or_a_clear_error(tmp_path):
    n_refused = 0
    for seed in SEEDS:
        print(f"seed {seed}")  # The last line shown with a failure says which.
        # Were warnings errors, one that came in a fit would only fail that candidate.
        with warnings.catch_warnings(record=True, action="ignore") as caught:
            warnings.simplefilter("always", RuntimeWarning)
            try:
                result, inputs = Draw(seed).run()
            except fw.FoldwiseError:
                n_refused += 1
            else:
                check_result(result, inputs, tmp_path)
            assert not list(map(str, caught))
    assert n_refused < len(SEEDS) / 3


X = np.random.default_rng(0).normal(size=(30, 2))
ROWS = np.arange(len(X))


def test_one_held_out_row_is_refused():
    with pytest.raises(fw.InputError, match="only one row that can be scored"):
        fw.select(X, X.sum(axis=1), cv=[(ROWS[1:], ROWS[:1])], test_size=0)


def test_a_test_score_without_an_interval_is_left_out(tmp_path):
    y = X[:, 0] + np.sin(ROWS)
    result = fw.select(X[1:], y[1:], groups=ROWS[1:] // 3, test_data=(X[:1], y[:1]), models="linear")
    check_result(result, X, tmp_path)
    assert result.test.left_out["mse"] == "one row or group alone gives no interval"


@pytest.mark.parametrize(("task", "n_classes"), [("binary", 3), ("multilabel", 2)])
def test_a_kind_of_classes_that_the_target_is_not_is_refused(task, n_classes):
    with pytest.raises(fw.InputError, match=f'given as "{task}", but the target is'):
        fw.select(X, ROWS % n_classes, task=task)


def test_folds_that_hold_out_one_group_give_finite_estimates(tmp_path):
    folds = [(ROWS[10:], ROWS[:10])]
    result = fw.select(X, X[:, 0] + np.sin(ROWS), groups=ROWS // 10, cv=folds, test_size=0, models="linear")
    check_result(result, X, tmp_path)
    assert any("only one group" in note for note in result.notes)


def test_the_precision_of_a_winner_that_predicts_no_positives_is_unknown():
    assert fw.select(X, ROWS % 5 == 0, metric="precision", models="baseline", test_size=0).estimate == (0, 0, 1)


def test_probabilities_of_0_and_1_have_no_calibration_intercept():
    result = fw.select(X, ROWS % 3 == 0, models=DecisionTreeClassifier(random_state=0), test_size=0, n_jobs=1)
    assert "probabilities are 0 or 1" in result.estimates.left_out["calibration_intercept"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_jobs": object()}, "n_jobs must be a whole number"),
        ({"metric": "r2"}, "r2 is undefined on these folds: the target is constant"),
    ],
)
def test_the_error_gives_the_cause(options, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        fw.select(X, np.ones(len(X)), models="linear", task="regression", **options)
