"""Each figure of `fw.plot` that takes rows, beside scikit-learn's display where there is one. Nothing is rendered."""

from functools import partial

import matplotlib
import numpy as np
from matplotlib import pyplot
from sklearn import calibration, inspection, metrics, model_selection
from sklearn.linear_model import LogisticRegression, Ridge

import foldwise as fw
from benchmarks.timing import best_time, print_header, print_row
from foldwise import plot

SIZES = (100, 10_000, 1_000_000)


def classification_cases(X, y):
    ours = fw.SoftmaxClassifier().fit(X, y)
    theirs = LogisticRegression().fit(X, y)
    displays = {
        plot.confusion_matrix: metrics.ConfusionMatrixDisplay,
        plot.roc: metrics.RocCurveDisplay,
        plot.precision_recall: metrics.PrecisionRecallDisplay,
        plot.calibration: calibration.CalibrationDisplay,
    }
    for draw, display in displays.items():
        yield partial(draw, ours, X, y), partial(display.from_estimator, theirs, X, y)
    yield partial(plot.cost_curve, ours, X, y), None

    def regions():
        inspection.DecisionBoundaryDisplay.from_estimator(theirs, X, response_method="predict").ax_.scatter(*X.T, c=y)

    yield partial(plot.classes, X, y, ours), regions
    yield partial(plot.folds, X, y), None


def regression_cases(x, y):
    ours = fw.PolynomialRegressor(alpha=1).fit(x, y)
    theirs = Ridge().fit(x, y)
    parts = fw.split(x, y)
    error_display = partial(metrics.PredictionErrorDisplay.from_estimator, theirs, x, y)
    penalties = [0.1, 1, 10]
    yield partial(plot.predicted_against_actual, ours, x, y), partial(error_display, kind="actual_vs_predicted")
    yield partial(plot.residuals, ours, x, y), error_display
    folds = model_selection.KFold(5, shuffle=True, random_state=0)
    sizes = [0.1, 0.2, 0.4, 0.7, 1.0]
    curve = partial(model_selection.ValidationCurveDisplay.from_estimator, param_name="alpha", param_range=penalties)
    yield (
        partial(plot.validation_curve, ours, x, y, "alpha", penalties),
        *serial_and_parallel(curve, theirs, x, y, cv=folds),
    )
    curve = partial(model_selection.LearningCurveDisplay.from_estimator, train_sizes=sizes, shuffle=True)
    yield partial(plot.learning_curve, ours, x, y, sizes), *serial_and_parallel(curve, theirs, x, y, cv=folds)
    yield partial(plot.split, x, y, parts), None
    yield partial(plot.polynomial_fits, x, y, split=parts), None
    yield partial(plot.fitted_curve, ours, x, y), None


def serial_and_parallel(*call, **options):
    return [partial(*call, n_jobs=n_jobs, **options) for n_jobs in (1, -1)]


def select_cases(X, y):
    result = fw.select(X, y, models="linear")
    yield partial(plot.leaderboard, result), None
    yield partial(plot.importance, result), None
    yield partial(plot.dependence, result, result.columns[0]["name"]), None


def cases(rows):
    """For each figure, our call and then each way to make the peer's, or `None` if it has none."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 2))
    target = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(size=rows)
    yield from classification_cases(X, (target > 0).astype(int))
    yield from regression_cases(X[:, :1].copy(), target)
    yield from select_cases(X, target)


def timing_cell(ours, *peers):
    seconds = best_time(ours, budget=0.2).seconds
    theirs = [best_time(peer, budget=0.2).seconds for peer in peers if peer]
    ratio = f" ({min(theirs) / seconds:.1f}×)" if theirs else ""
    pyplot.close("all")
    return f"{1000 * seconds:.1f}{ratio}"


def main():
    matplotlib.use("agg")
    print_header("Milliseconds (times as fast as scikit-learn)", "Figure", *(f"{rows:,} rows" for rows in SIZES))
    for calls_by_size in zip(*map(cases, SIZES), strict=True):
        print_row(f"`{calls_by_size[0][0].func.__name__}`", *(timing_cell(*calls) for calls in calls_by_size))


if __name__ == "__main__":
    main()
