"""A label that training never saw is one misclassified row, and does not redefine any metric."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import foldwise as fw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STRAYS = [1700, 1701, 1990]


def problem(classes):
    """A model, and new rows with their labels as text, of which the `STRAYS` are unseen."""
    random = np.random.default_rng(0)
    X = pl.DataFrame(random.normal(size=(2500, 2)), ["a", "b"])
    y = pl.Series("y", classes).gather(np.digitize(X["a"] + random.normal(size=2500), [0.5, 1.5][: len(classes) - 1]))
    model = fw.SoftmaxClassifier().fit(X[:500], y[:500])
    labels = y[500:].cast(pl.String).scatter(STRAYS, ["maybe", "perhaps", "maybe"])
    return model, X[500:].with_columns(labels, w=random.random(2000), g=np.arange(2000) % 50)


@pytest.fixture(params=["frame", "small file", "streamed"])
def evaluate(request, tmp_path, in_batches):
    def evaluate(model, rows, **options):
        rows.write_csv(path := tmp_path / "rows.csv")
        if request.param == "streamed":
            in_batches()
        return fw.evaluate(model, rows if request.param == "frame" else path, **options)

    return evaluate


@pytest.mark.parametrize(
    ("classes", "positive"), [(["no", "yes"], 0), (["no", "yes"], 1), ([False, True], 1), (["p", "q", "r"], 2)]
)
def test_the_scores_are_those_of_the_trained_classes(classes, positive, evaluate):
    model, rows = problem(classes)
    scores = evaluate(model, rows, positive=classes[positive], sample_weight="w")

    names = pl.Series(classes).cast(pl.String).to_list()
    y = rows["y"].to_numpy()
    probabilities = model.predict_proba(rows["a", "b"])
    predicted = np.array(names)[probabilities.argmax(axis=1)]
    one_hot = y[:, np.newaxis] == np.array(names)
    weights = {"sample_weight": rows["w"].to_numpy()}
    is_binary = len(classes) == 2
    averaged = [positive] if is_binary else [0, 1, 2]
    of_positive = {"labels": [names[positive]], "average": "macro", **weights}
    squared_errors = np.square(probabilities - one_hot).sum(axis=1) + ~one_hot.any(axis=1)
    expected = {
        "log_loss": np.average(-np.log((probabilities * one_hot).sum(axis=1).clip(1e-15)), weights=rows["w"]),
        "accuracy": sk.accuracy_score(y, predicted, **weights),
        "balanced_accuracy": sk.recall_score(y, predicted, labels=names, average="macro", **weights),
        "f1": sk.f1_score(y, predicted, labels=np.take(names, averaged), average="macro", **weights),
        "roc_auc": np.mean([sk.roc_auc_score(one_hot[:, k], probabilities[:, k], **weights) for k in averaged]),
        "brier": np.average(squared_errors, weights=rows["w"]) / (2 if is_binary else 1),
        "precision": sk.precision_score(y, predicted, **of_positive),
        "recall": sk.recall_score(y, predicted, **of_positive),
        "average_precision": sk.average_precision_score(one_hot[:, positive], probabilities[:, positive], **weights),
    }
    assert {name: score.value for name, score in scores.items()} == pytest.approx(expected)
    assert scores.notes == ("Scored rows whose label training never saw, such as 'maybe', count as missed: 3.",)


@pytest.mark.parametrize("classes", [["no", "yes"], ["p", "q", "r"]])
def test_rows_of_weight_zero_change_nothing(classes, evaluate):
    model, rows = problem(classes)
    rows = rows.with_columns(rows["w"].clone().scatter(STRAYS, 0))
    scores = evaluate(model, rows, sample_weight="w", groups="g")
    without = fw.evaluate(model, rows.filter(pl.col("w") > 0), sample_weight="w", groups="g")
    np.testing.assert_allclose(list(scores.values()), list(without.values()), rtol=1e-9)
    assert not scores.notes


def test_numeric_classes_are_found_among_text():
    model, rows = problem([0, 1])
    expected = sk.accuracy_score(rows["y"], model.predict(rows["a", "b"]).astype(str))
    assert fw.evaluate(model, rows["a", "b"], rows["y"])["accuracy"].value == pytest.approx(expected)


@pytest.mark.parametrize("classes", [["no", "yes"], ["p", "q", "r"]])
def test_a_function_gets_the_unseen_labels_unless_it_takes_probabilities(classes):
    model, rows = problem(classes)
    expected = sk.accuracy_score(rows["y"], model.predict(rows["a", "b"]))
    assert fw.evaluate(model, rows, metric=sk.accuracy_score)["accuracy_score"].value == pytest.approx(expected)

    def loss(y_true, y_proba):
        return sk.log_loss(y_true, y_proba)

    known = rows.filter(pl.col("y").is_in(classes))
    expected = sk.log_loss(known["y"], model.predict_proba(known["a", "b"]))
    assert fw.evaluate(model, rows, metric=loss)["loss"].value == pytest.approx(expected)


def test_a_test_set_may_have_a_stray_among_booleans_but_cannot_be_trained_on():
    _, rows = problem([False, True])
    train = rows[:500].select("a", "b", pl.col("y") == "true")
    options = {"target": "y", "test_data": rows[500:], "models": ["linear"]}
    result = fw.select(train, **options)
    predicted = pl.Series(result.model.predict(rows[500:]["a", "b"])).cast(pl.String)
    assert result.test["accuracy"].value == pytest.approx(sk.accuracy_score(rows[500:]["y"], predicted))
    with pytest.raises(fw.InputError, match="refitted on a test row labelled 'maybe'"):
        fw.select(train, refit=True, **options)
