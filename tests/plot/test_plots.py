"""What the figures draw, against independent calculations."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn import metrics
from sklearn.datasets import make_blobs
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import foldwise as fw
from foldwise import plot
from foldwise.report.figures.theme import ROLE_COLOURS
from tests.report.synthetic import TABLE, inputs_with


def traces_by_name(figure):
    return {trace.name: trace for trace in figure.data}


@pytest.fixture(scope="module")
def curve():
    rng = np.random.RandomState(40)
    x = np.linspace(0, np.pi / 4, 100)
    y = np.sin((x + np.pi / 2) ** 2) + 0.1 * rng.randn(100)
    order = rng.permutation(100)
    return x[:, np.newaxis], y, fw.Split(order[:35], order[35:50], order[50:])


@pytest.fixture(scope="module")
def binary():
    X = TABLE.select("strong", "weak").to_numpy()
    y = TABLE["answer"].to_numpy()
    return LogisticRegression().fit(X, y), X, y


def test_plot_is_a_module_that_select_does_not_import(penguins_path):
    program = f"""
import sys, foldwise as fw
result = fw.select({str(penguins_path)!r}, target="sex", models="linear")
assert not {{"plotly", "jinja2"}} & set(sys.modules)
result.to_html()
assert "plotly.graph_objects" not in sys.modules
import foldwise.plot
from foldwise.plot import roc
assert roc is fw.plot.roc
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_information_figures():
    information = plot.information().data[0]
    coin = plot.coin_entropy().data[0]
    np.testing.assert_allclose(2.0**-information.y, information.x)
    assert coin.y[[0, 100, 200]].tolist() == [0, 1, 0]
    figure = plot.distributions({"a": 3, "b": 1}, {"b": 2, "a": 2}, from_counts=True)
    assert figure.layout.title.text == "Cross-entropy 1 bits = entropy 0.811 + divergence 0.189"
    assert (figure.layout.xaxis.ticktext, figure.data[0].y.tolist()) == (("a", "b"), [0.75, 0.25])


def test_history_marks_the_kept_epoch(binary):
    _, X, y = binary
    network = fw.MLPClassifier(epochs=30).fit(X[:50], y[:50], validation_data=(X[50:], y[50:]))
    figure = plot.history(network)
    keys = ("loss", "val_loss", "accuracy", "val_accuracy")
    assert [list(trace.y) for trace in figure.data] == [network.history_[key] for key in keys]
    assert [shape.x0 for shape in figure.layout.shapes] == [np.argmin(network.history_["val_loss"]) + 1] * 2


def test_regions_are_the_models_predictions():
    points, y = make_blobs(200, centers=3, random_state=0)
    X = pd.DataFrame(points * [1, 100], columns=["width", "mass"])
    model = fw.SoftmaxClassifier().fit(X, y + 5)
    regions, *classes = plot.classes(X, y + 5, model).data
    grid_points = pd.DataFrame({"width": regions.x[::20], "mass": regions.y[::-20]})
    assert (np.diag(regions.z[::-20, ::20]) + 5 == model.predict(grid_points)).all()
    assert [(trace.name, len(trace.x)) for trace in classes] == [("5", 67), ("6", 67), ("7", 66)]


def test_folds_are_those_that_are_scored(curve):
    X, y, split = curve
    held_out = plot.folds(X, y, 4).data[0].z == 2
    found = fw.cross_validate(fw.PolynomialRegressor(), X, y, cv=4)
    np.testing.assert_allclose([np.square(found.predictions - y)[rows].mean() for rows in held_out], found.folds)
    assert set(np.flatnonzero(plot.folds(X, cv=split).data[0].z[0] == 3)) == set(split.test)
    assert "30 of 100" in plot.folds(X, cv="loo").layout.title.text


def test_roles_keep_their_colours(curve):
    X, y, split = curve
    scatter = traces_by_name(plot.split(X, y, split, np.cos))
    assert {role: scatter[role].marker.color for role in ROLE_COLOURS} == ROLE_COLOURS
    np.testing.assert_array_equal(scatter["validation"].y, y[split.validation])
    lines = plot.validation_curve(fw.PolynomialRegressor(), X, y, "degree", [1, 2], cv=split, show_test=True).data
    assert [trace.line.color for trace in lines[:3]] == list(ROLE_COLOURS.values())


def test_errors_by_degree_match_exact_arithmetic(curve):
    X, y, split = curve
    arguments = (fw.PolynomialRegressor(), X, y, "degree", [1, 4, 15])
    lines = traces_by_name(plot.validation_curve(*arguments, cv=split, show_test=True))
    np.testing.assert_allclose(lines["training"].y, [0.047119105, 0.0066106238, 0.0045236548], rtol=1e-6)
    np.testing.assert_allclose(lines["test (not for choosing)"].y, [0.051304575, 0.012342322, 0.017102718], rtol=1e-6)
    assert lines["chosen: 4"].y == pytest.approx([0.010037354])
    assert not any("test" in name for name in traces_by_name(plot.validation_curve(*arguments, cv=split)))
    panel = plot.polynomial_fits(X, y, [1, 15], split=split)
    assert panel.layout.annotations[1].text.endswith("training 0.0045, validation 0.011")


def test_a_search_holds_the_other_parameters_at_the_winners(curve):
    X, y, _ = curve
    search = fw.Search(fw.PolynomialRegressor(), {"degree": [1, 3, 5], "alpha": [0, 1e-3, 100]}).fit(X, y)
    figure = plot.search(search, "alpha")
    table = search.results_.filter(degree=search.best_params_["degree"])
    assert list(traces_by_name(figure)["validation"].y) == table["validation"].to_list()
    assert figure.layout.xaxis.ticktext == ("0", "0.001", "100")
    learning = plot.learning_curve(fw.PolynomialRegressor(), X, y, [20, 80], metric="mae")
    assert (list(learning.data[0].x), learning.layout.yaxis.title.text) == ([20, 80], "MAE")


def test_bands_agree_with_statsmodels(curve):
    X, y, _ = curve
    traces = traces_by_name(plot.fitted_curve(fw.PolynomialRegressor(2).fit(X, y), X, y, level=0.9))
    frame = sm.OLS(y, np.vander(X[:, 0], 3)).fit().get_prediction(np.vander(traces["fit"].x, 3)).summary_frame(0.1)
    np.testing.assert_allclose(traces["90% confidence band"].y[:200], frame["mean_ci_upper"])
    np.testing.assert_allclose(traces["90% prediction band"].y[:199:-1], frame["obs_ci_lower"])
    assert not any(
        "band" in name for name in traces_by_name(plot.fitted_curve(fw.PolynomialRegressor(2, 1).fit(X, y), X, y))
    )


def test_figures_of_a_classifier_agree_with_scikit_learn(binary):
    model, X, y = binary
    probabilities = model.predict_proba(X)[:, 1]
    actual = y == "yes"
    counts = np.array(plot.confusion_matrix(model, X, y).data[0].text, int)
    np.testing.assert_array_equal(counts, metrics.confusion_matrix(y, model.predict(X)))
    roc = traces_by_name(plot.roc(model, X, y))["yes"]
    precision = traces_by_name(plot.precision_recall(model, X, y))["yes"]
    assert np.trapezoid(roc.y, roc.x) == pytest.approx(metrics.roc_auc_score(actual, probabilities), abs=1e-3)
    area = np.diff(precision.x) @ precision.y[1:]
    assert area == pytest.approx(metrics.average_precision_score(actual, probabilities), abs=1e-3)
    calibration = plot.calibration(model, X, y).data[1]
    np.testing.assert_allclose(calibration.y, pd.Series(actual).groupby((probabilities * 10).astype(int)).mean())
    costs = plot.cost_curve(model, X, y, costs=(5, 1)).data[0]
    np.testing.assert_allclose(costs.y, [np.where(probabilities >= t, ~actual, 5 * actual).mean() for t in costs.x])


def test_a_results_figures_show_its_test_rows_and_its_threshold():
    result = fw.select(inputs_with("answer"), target="answer", models="linear", costs=(5, 1))
    tested = result.predictions.filter(fold="test")
    counts = np.array(plot.confusion_matrix(result).data[0].text, int)
    np.testing.assert_array_equal(counts, metrics.confusion_matrix(tested["actual"], tested["prediction"]))
    assert plot.cost_curve(result).data[1].y == pytest.approx([result.test["cost"].value])
    chosen = result.leaderboard.filter("chosen")
    assert traces_by_name(plot.leaderboard(result))["chosen"].error_x.array == pytest.approx(
        1.96 * chosen["se"].to_numpy()
    )


def test_dependence_on_a_category_lists_its_levels():
    result = fw.select(inputs_with("amount"), target="amount", models="linear")
    assert plot.dependence(result, "kind").layout.yaxis.ticktext == ("a", "b", "c")


def test_each_label_has_its_hits_and_misses():
    X = inputs_with()
    y = TABLE.select("warm", "wet")
    model = fw.SoftmaxClassifier().fit(X, y)
    expected = metrics.multilabel_confusion_matrix(y.to_numpy(), model.predict(X)).reshape(2, 4)[:, ::-1]
    np.testing.assert_array_equal(np.array(plot.confusion_matrix(model, X, y).data[0].text, int), expected)


def test_residuals_are_of_the_named_target():
    X = TABLE.select("strong")
    y = TABLE.select("weak", "amount")
    model = fw.PolynomialRegressor().fit(X, y)
    np.testing.assert_allclose(
        plot.residuals(model, X, y, target="amount").data[0].y, y["amount"] - model.predict(X)[:, 1]
    )
    np.testing.assert_allclose(plot.predicted_against_actual(model, X, y).data[0].x, y["weak"])


@pytest.mark.parametrize("estimator", [fw.PolynomialRegressor(), LinearRegression()], ids=["own", "external"])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, pl.DataFrame, np.ndarray.tolist])
def test_a_long_tables_sample_keeps_each_row_with_its_target(estimator, form):
    x = np.random.default_rng(0).normal(size=(5000, 1))
    y = 2 * x[:, 0] + 1
    scatter = plot.predicted_against_actual(estimator.fit(form(x), y), form(x), pd.Series(y, y.argsort())).data[0]
    assert len(set(scatter.x) & set(y)) == 3000
    np.testing.assert_allclose(scatter.y, scatter.x, atol=1e-9)


def test_curves_with_ties_and_weights_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.integers(6, size=(400, 1))
    weights = rng.integers(4, size=400)
    y = x[:, 0] + rng.normal(size=400) > 3.5
    result = fw.select(x, y, models="linear", sample_weight=weights, test_size=0.5)
    tested = result.predictions.with_columns(weight=weights).filter(fold="test")
    columns = tested["actual"], tested[:, -3]
    false_positive_rate, true_positive_rate, _ = metrics.roc_curve(
        *columns, sample_weight=tested["weight"], drop_intermediate=False
    )
    roc = plot.roc(result).data[1]
    np.testing.assert_allclose([roc.x, roc.y], [false_positive_rate, true_positive_rate], atol=1e-4)
    curve = plot.precision_recall(result).data[0]
    expected = metrics.average_precision_score(*columns, sample_weight=tested["weight"])
    assert np.diff(curve.x) @ curve.y[1:] == pytest.approx(expected, abs=1e-3)


def test_unsuitable_arguments_are_explained(binary, curve, tmp_path):
    model, X, y = binary
    x, amounts, _ = curve
    line = fw.PolynomialRegressor().fit(x, amounts)
    calls_by_message = {
        "for classes": lambda: plot.roc(line, x, amounts),
        "for quantities": lambda: plot.residuals(model, X, y),
        "needs probabilities": lambda: plot.calibration(LinearSVC().fit(X, y), X, y),
        "with X and y": lambda: plot.roc(model),
        "what fw.select returns": lambda: plot.importance(model),
        "has a history": lambda: plot.history(line),
        "2 columns of numbers": lambda: plot.classes(X[:, :1], y),
        "one column of numbers": lambda: plot.polynomial_fits(X, X[:, 0]),
        "counts up to row 99": lambda: plot.polynomial_fits(x[:10], amounts[:10], split=fw.Split([99], [], [])),
        "needs test rows": lambda: plot.validation_curve(line, x, amounts, "degree", [1], show_test=True),
        "4000 rows, but": lambda: plot.residuals(LinearRegression().fit(x, amounts), np.ones((4000, 1)), [1] * 3500),
        r"\.svg, \.pdf or \.png": lambda: plot.save(plot.information(), tmp_path / "figure.jpg"),
    }
    for message, call in calls_by_message.items():
        with pytest.raises(fw.InputError, match=message):
            call()
