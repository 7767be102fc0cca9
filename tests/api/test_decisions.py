import pickle

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import foldwise as fw
from foldwise.automl.threshold import cost_curve
from foldwise.models.decision import Costs


def customers(rows, seed=0):
    """The rare label sorts first, so that it is not the one that a sigmoid stands for."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 2))
    leaves = random.random(rows) < expit(1.5 * X[:, 0] - 1.5)
    return pl.DataFrame(X, schema=["a", "b"]).with_columns(y=pl.Series(np.where(leaves, "leaves", "stays")))


TABLE, LATER = customers(2000), customers(1000, seed=1)


def chosen(**options):
    return fw.select(TABLE, **{"target": "y", "test_data": LATER, "models": "linear"} | options)


def cost_of(truth, labels):
    return np.mean(5 * ((truth == "leaves") & (labels != "leaves")) + ((truth != "leaves") & (labels == "leaves")))


def test_by_default_the_rarer_class_is_positive_and_each_row_gets_its_likeliest():
    result = chosen()
    assert (result.decision["positive"], result.decision["threshold"]) == ("leaves", None)
    assert "rarer" in result.decision["reason"]
    assert result.decision["positives"] == (LATER["y"] == "leaves").sum()
    model = result.model
    np.testing.assert_array_equal(model.predict(LATER), model.classes_[model.predict_proba(LATER).argmax(axis=1)])
    assert "cost" not in result.test


@pytest.mark.parametrize("costs", [(5, 1), 5, {"miss": 10, "false_alarm": 2}])
def test_costs_move_the_labels_and_leave_the_probabilities(costs, tmp_path):
    result = chosen(costs=costs)
    fw.save(result.model, tmp_path / "model")
    model = fw.load(tmp_path / "model")
    chances = model.predict_proba(LATER)
    np.testing.assert_array_equal(chances, chosen().model.predict_proba(LATER))
    np.testing.assert_array_equal(model.predict(LATER) == "leaves", chances[:, 0] >= 1 / 6)
    held_out = result.predictions
    assert ((held_out["prediction"] == "leaves") == (held_out["probability_leaves"] >= 1 / 6)).all()


def test_the_scores_are_scikit_learns_for_the_decided_labels():
    model, weights = chosen(costs=(5, 1)).model, np.arange(len(LATER)) % 3
    truth, labels, given = LATER["y"].to_numpy(), model.predict(LATER), {"sample_weight": weights}
    of_leaving = given | {"pos_label": "leaves"}
    expected = {
        "accuracy": sk.accuracy_score(truth, labels, **given),
        "balanced_accuracy": sk.balanced_accuracy_score(truth, labels, **given),
        "f1": sk.f1_score(truth, labels, **of_leaving),
        "precision": sk.precision_score(truth, labels, **of_leaving),
        "recall": sk.recall_score(truth, labels, **of_leaving),
        "average_precision": sk.average_precision_score(truth, model.predict_proba(LATER)[:, 0], **of_leaving),
        "log_loss": sk.log_loss(truth, model.predict_proba(LATER), **given),
        "cost": cost_of(truth.repeat(weights), labels.repeat(weights)),
        "matthews_corrcoef": sk.matthews_corrcoef(truth, labels, **given),
    }
    scores = fw.evaluate(model, LATER, metric=sk.matthews_corrcoef, **given)
    assert {name: scores[name].value for name in expected} == pytest.approx(expected, rel=1e-10)
    assert all(low < value < high for value, low, high in scores.values())


def test_five_positives_all_found_are_no_proof_of_recall():
    X, y = np.arange(500.0)[:, None], np.arange(500) >= 495
    scores = fw.evaluate(fw.SoftmaxClassifier(1e-6).fit(X, y), X, y)
    assert scores["recall"] == pytest.approx((1, 5 / (5 + 1.96**2), 1), abs=1e-4)
    assert scores.decision["positives"] == 5


def test_the_threshold_of_bent_probabilities_is_found_on_the_folds_and_not_on_the_test_rows():
    bent = [fw.SoftmaxClassifier(class_weight={"leaves": 20})]
    result = chosen(costs=(5, 1), models=bent)
    assert result.decision["threshold"] > 0.6
    assert result.test["cost"].value < 1.1 * chosen(costs=(5, 1)).test["cost"].value
    spoilt = chosen(costs=(5, 1), models=bent, test_data=LATER.with_columns(pl.col("y").reverse()))
    assert spoilt.decision["threshold"] == result.decision["threshold"]


def test_true_probabilities_keep_the_break_even_threshold():
    for seed in range(10):
        result = fw.select(customers(600, seed), target="y", costs=(5, 1), models="linear", test_size=0)
        assert result.decision["threshold"] == 1 / 6


def test_the_cost_curve_is_that_of_trying_each_threshold():
    random = np.random.default_rng(0)
    chances, truth, weights = random.random(60).round(1), random.random(60) < 0.3, random.random(60)
    thresholds, means = cost_curve(truth, chances, weights, Costs(5, 2))
    tried = [
        np.average(5 * (truth & (chances < t)) + 2 * (~truth & (chances >= t)), weights=weights) for t in thresholds
    ]
    assert means == pytest.approx(tried)


def test_models_can_be_chosen_by_cost_and_without_a_test_set_the_folds_are_scored():
    result = chosen(costs=(5, 1), metric="cost", test_data=None, test_size=0)
    found = cost_of(result.predictions["actual"].to_numpy(), result.predictions["prediction"].to_numpy())
    assert result.leaderboard["validation"][0] == pytest.approx(found)
    assert result.decision["scores"]["cost"] == result.estimate._asdict()
    assert found <= result.estimate.value < 1.05 * found
    assert (result.decision["scored_on"], result.decision["rows"]) == ("folds", len(TABLE))


def test_a_model_that_raises_no_alarm_comes_last_by_precision_and_reports_none():
    assert chosen(metric="precision").leaderboard["model", "validation"].row(-1) == ("baseline", 0)
    assert "precision" not in chosen(models="baseline").test


def test_one_of_several_classes_can_be_of_interest(penguins_path):
    table = fw.read_table(penguins_path).select("species", "body_mass_g").drop_nulls()
    model = fw.select(table, target="species", models="linear", positive="chinstrap", threshold=0.3).model
    chances = model.predict_proba(table)
    others = np.where(chances[:, 0] > chances[:, 2], "Adelie", "Gentoo")
    np.testing.assert_array_equal(model.predict(table), np.where(chances[:, 1] >= 0.3, "Chinstrap", others))


def test_a_lone_classifier_and_a_foreign_winner_decide_too():
    lone = fw.SoftmaxClassifier().fit(TABLE.drop("y"), TABLE["y"])
    foreign = pickle.loads(pickle.dumps(chosen(threshold=0.2, models=[LogisticRegression()]).model))
    for model in (lone.with_decision(threshold=0.2), foreign):
        labels = model.predict(LATER)
        np.testing.assert_array_equal(labels == "leaves", model.predict_proba(LATER)[:, 0] >= 0.2)
        recall = sk.recall_score(LATER["y"], labels, pos_label="leaves")
        assert fw.evaluate(model, LATER)["recall"].value == pytest.approx(recall)
    np.testing.assert_array_equal(lone.predict(LATER) == "leaves", lone.predict_proba(LATER)[:, 0] > 0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "leave"}, 'No class "leave". Did you mean "leaves"'),
        ({"threshold": 20}, "threshold must be"),
        ({"costs": (5, 0)}, "Each of costs must be"),
        ({"costs": {"leaves": 5}}, "a miss and a false alarm"),
        ({"metric": "cost"}, "needs costs="),
        ({"target": "a", "costs": 5}, "the task is regression"),
        ({"costs": 5, "models": [LinearSVC()]}, "need probabilities"),
    ],
)
def test_bad_decision_options_are_named(options, message):
    with pytest.raises(fw.InputError, match=message):
        chosen(**options)


def test_on_churn_the_cost_is_near_the_best_in_hindsight(public_data):
    train, test = (public_data / "practice" / "churn" / name for name in ("train.csv", "test.csv"))
    result, rows = fw.select(train, target="target", test_data=test, costs=(5, 1)), fw.read_table(test)
    truth, chances = (rows["target"] == "class_Yes").to_numpy(), result.model.predict_proba(rows)[:, 1]
    best = min(np.mean(5 * (truth & (chances < t)) + (~truth & (chances >= t))) for t in chances)
    assert result.test["cost"].value <= 1.05 * best
