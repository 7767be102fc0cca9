import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics as sk
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_iris
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import foldwise as fw

QUICK = ["baseline", "linear"]


@pytest.fixture(scope="module")
def penguins(penguins_path):
    return fw.read_table(penguins_path)


@pytest.fixture(scope="module")
def result(penguins_path):
    return fw.select(penguins_path, target="species")


def linear_table(rows, seed=0, noise=1.0):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(random.normal(size=(rows, 3)), schema=list("abc"))
    return frame.with_columns(y=2 * pl.col("a") - pl.col("b") + noise * random.normal(size=rows))


def row(result, name):
    return result.leaderboard.row(by_predicate=pl.col("model") == name, named=True)


def test_the_main_job(result, penguins):
    assert (result.task, result.loss, result.rows) == ("multiclass", "sparse_categorical_crossentropy", 344)
    assert {"baseline", "linear", "network", "blend"} <= set(result.leaderboard["family"])
    assert result.leaderboard["validation"].drop_nulls().is_sorted()
    assert result.model.classes_.tolist() == ["Adelie", "Chinstrap", "Gentoo"]
    assert result.test["accuracy"].value > 0.95
    assert result.estimate.low < result.estimate.value < result.estimate.high < row(result, "baseline")["validation"]
    assert result.estimate.value >= row(result, result.winner)["validation"]
    mass = next(column for column in result.columns if column["name"] == "body_mass_g")
    assert mass == {"name": "body_mass_g", "kind": "number", "missing": 2, "mean": pytest.approx(4201.754386)}


def test_the_test_score_is_that_of_the_model_before_its_refit(result, penguins):
    refitted = result
    result = fw.select(penguins, target="species", refit=False)
    assert (refitted.refitted, result.refitted) == (True, False)
    assert refitted.test == result.test
    rows = penguins.filter(result.predictions["fold"] == "test")
    assert len(rows) == result.test_rows == 69
    assert result.test["log_loss"].value == pytest.approx(
        sk.log_loss(rows["species"], result.model.predict_proba(rows))
    )
    evaluated = fw.evaluate(result.model, rows)
    assert {name: evaluated[name].value for name in evaluated} == {
        name: result.test[name].value for name in result.test
    }


def test_predictions_are_held_out_and_give_the_selection_score(result, penguins):
    chosen_on = result.predictions["fold"] != "test"
    probabilities = result.predictions.filter(chosen_on).select("^probability_.*$").to_numpy()
    found = sk.log_loss(penguins.filter(chosen_on)["species"], probabilities)
    assert found == pytest.approx(row(result, result.winner)["validation"])


def test_bits_are_the_labels_entropy_less_the_models_cross_entropy(result):
    assert result.bits["entropy"] == pytest.approx(1.51, abs=0.01)
    assert result.bits["cross_entropy"] == pytest.approx(result.test["log_loss"].value / np.log(2))
    assert result.bits["explained"] == pytest.approx(result.bits["entropy"] - result.bits["cross_entropy"])


def test_any_source_and_any_number_of_threads_give_the_same_bits(result, penguins_path, penguins, tmp_path):
    frame = pd.read_csv(penguins_path)
    for other in (
        fw.select(frame, target="species", n_jobs=1),
        fw.select(frame.drop(columns="species"), frame["species"], n_jobs=3),
    ):
        assert other.leaderboard.equals(result.leaderboard)
        assert (other.estimate, other.test) == (result.estimate, result.test)
        fw.save(other.model, tmp_path / "model")
        np.testing.assert_array_equal(
            fw.load(tmp_path / "model").predict_proba(frame), result.model.predict_proba(penguins)
        )


@pytest.mark.parametrize("target", ["species", "flipper_length_mm"])
def test_test_rows_influence_nothing_but_the_test_score(penguins, target, tmp_path):
    penguins = penguins.drop_nulls(target)
    parts = fw.split(penguins, penguins[target])
    is_test = pl.int_range(pl.len()).is_in(parts.test.tolist())
    changes = {
        "island": pl.lit("Atlantis"),
        "body_mass_g": 10**9,
        "bill_length_mm": None,
        target: pl.col(target).reverse(),
    }
    spoilt = penguins.with_columns(
        pl.when(is_test).then(new).otherwise(name).alias(name) for name, new in changes.items()
    )
    results = [fw.select(table, target=target, cv=parts) for table in (penguins, spoilt)]
    assert results[0].leaderboard.equals(results[1].leaderboard)
    assert results[0].estimate == results[1].estimate
    assert results[0].test != results[1].test
    for number, result in enumerate(results):
        fw.save(result.model, tmp_path / str(number))
    assert (tmp_path / "0").read_bytes() == (tmp_path / "1").read_bytes()


@pytest.mark.parametrize(
    ("make", "task", "loss"),
    [
        (lambda x: x[:, 0] > 0, "binary", "binary_crossentropy"),
        (lambda x: 10 * x[:, :3].argmax(axis=1) - 1, "multiclass", "sparse_categorical_crossentropy"),
        (lambda x: np.eye(3)[x[:, :3].argmax(axis=1)], "multiclass", "categorical_crossentropy"),
        (lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), "multiclass", "categorical_crossentropy"),
        (lambda x: 1 * (x[:, :3] > 0), "multilabel", "binary_crossentropy"),
        (lambda x: np.round(30 * x[:, 0]), "regression", "mean_squared_error"),
        (lambda x: x[:, :2] * x[:, 2:], "regression", "mean_squared_error"),
    ],
)
def test_the_loss_follows_from_the_target(make, task, loss):
    X = np.random.default_rng(0).normal(size=(150, 4))
    result = fw.select(X, make(X))
    assert (result.task, result.loss) == (task, loss)
    assert result.test[result.metric].value < 0.9 * row(result, "baseline")["validation"]
    assert result.predictions["fold"].null_count() == 0


def test_numbers_that_look_like_codes_need_the_task():
    X, y = np.random.default_rng(0).normal(size=(260, 2)), np.arange(260) % 26
    with pytest.raises(fw.InputError, match='task="classification"'):
        fw.select(X, y)
    assert [fw.select(X, y, task=task, models="baseline").task for task in ("classification", "regression")] == [
        "multiclass",
        "regression",
    ]


def test_a_simple_model_wins_where_it_is_as_good():
    table = linear_table(600)
    straight = fw.select(table, target="y")
    assert straight.winner == "linear"
    assert straight.model.coef_ == pytest.approx([2, -1, 0], abs=0.15)
    assert fw.select(table.with_columns(pl.col("y").shuffle(0)), target="y").winner == "baseline"
    assert fw.select(table.with_columns(y=pl.col("y") + pl.col("c") ** 2), target="y").model.degree == 2
    assert fw.select(table.with_columns(y=pl.col("y") + 3 * (pl.col("c") * 4).sin()), target="y").winner == "blend"


def test_a_blend_averages_the_fold_models_and_an_outlier_cannot_blow_it_up():
    table = linear_table(600).with_columns(
        y=pl.col("y") + 2 * pl.col("c").abs() + pl.col("a") * pl.col("b") + pl.col("c").sign()
    )
    result = fw.select(table, target="y")
    weights = result.leaderboard.filter(pl.col("weight") > 0)
    networks = (weights["family"] == "network").sum()
    assert 0 < networks < len(weights)
    assert len(result.diagnostics.model.members) == 5 * networks + len(weights) - networks
    assert len(result.model.members) == 3 * networks + len(weights) - networks
    assert sum(member.weight for member in result.model.members) == pytest.approx(1)
    assert abs(result.model.predict(pl.DataFrame({"a": [1e6], "b": [1e6], "c": [0.0]}))[0]) < 3 * table["y"].abs().max()


@pytest.mark.parametrize("most", [460, 600])  # Nearly all of a fold's held-out rows, and all of them.
def test_on_a_large_table_the_candidates_race_on_a_sample(most, monkeypatch):
    monkeypatch.setattr("foldwise.automl.racing._LARGE_ROWS", 1000)
    monkeypatch.setattr("foldwise.automl.racing._SAMPLE_FRACTION", 0.5)
    monkeypatch.setattr("foldwise.automl.racing._MAX_SAMPLE_ROWS", most)
    result = fw.select(linear_table(1500).with_columns(y=pl.col("y") + 3 * (pl.col("c") * 4).sin()), target="y")
    assert row(result, "linear")["note"] == "dropped after a race on a sample"
    assert 1 <= result.leaderboard.filter(family="network")["validation"].count() <= 4
    assert result.test["mse"].value < 1.5


def test_classes_of_one_row_do_not_decide_the_winner():
    X, y = load_iris(return_X_y=True)
    result = fw.select(X[::4], ["typo", "slip", *(f"kind {label}" for label in y[8::4])], models=QUICK)
    assert result.winner == "linear"
    assert any('"slip", "typo", so those rows were left out' in note for note in result.notes)


def test_under_leave_one_out_the_baseline_is_at_chance():
    X = np.random.default_rng(0).normal(size=(40, 3))
    assert (
        row(fw.select(X, np.arange(40) % 2, models=QUICK, metric="accuracy", cv="loo"), "baseline")["validation"] == 0.5
    )


@pytest.mark.parametrize("rows", [7, 10])
def test_a_straight_line_through_a_few_points_is_found_and_trusted(rows):
    x = np.arange(1.0, rows + 1)
    result = fw.select(x, 2 * x + 1.5)
    assert result.model.predict([20, 30]) == pytest.approx([41.5, 61.5])
    assert result.estimate.value < 1e-12


def test_the_scale_of_the_weights_does_not_matter():
    X, y = load_iris(return_X_y=True)
    plain, tiny = (fw.select(X, y, sample_weight=np.full(150, weight), models=QUICK) for weight in (1, 1 / 150))
    assert tiny.test["log_loss"].value == pytest.approx(plain.test["log_loss"].value, rel=1e-3)


def test_test_data_must_keep_to_groups_and_time():
    table = linear_table(200).with_columns(day=pl.int_range(200) * 1.5, site=pl.int_range(200) % 20)
    with pytest.raises(fw.InputError, match="not later than every training row"):
        fw.select(table[50:], target="y", order_by="day", test_data=table[:50], models=QUICK)
    with pytest.raises(fw.InputError, match="shares groups"):
        fw.select(table[50:], target="y", groups="site", test_data=table[:50], models=QUICK)
    assert fw.select(table[:150], target="y", order_by="day", test_data=table[150:], models=QUICK).test_rows == 50
    with pytest.raises(fw.InputError, match="give order_by alone"):
        fw.select(table, target="y", order_by="day", groups="site")
    assert (
        "holds only 1 of the groups" in fw.select(table, target="y", groups=np.arange(200) % 6, models=QUICK).notes[0]
    )


@pytest.mark.parametrize("kind", ["one-hot", "several labels", "one label"])
def test_nullable_booleans_are_classes_for_any_winner(kind):
    X = np.random.default_rng(0).normal(size=(150, 3))
    flags = {"one-hot": np.eye(3)[X.argmax(axis=1)] > 0, "several labels": X > 0, "one label": X[:, :1] > 0}[kind]
    y = pd.DataFrame(flags).astype("boolean")
    y.iloc[3, 0] = pd.NA
    result = fw.select(X, y.squeeze(), models=[RandomForestClassifier(10, random_state=0)])
    assert result.task == {"one-hot": "multiclass", "several labels": "multilabel", "one label": "binary"}[kind]
    assert result.model.predict_proba(X).shape == (150, 2 if kind == "one label" else 3)
    assert result.test["accuracy"].value > 0.7
    assert len(result.model.predict(X[:0])) == 0


def test_ranges_from_pandas_cut_are_categories():
    table = linear_table(200).to_pandas()
    result = fw.select(table.assign(a=pd.cut(table["a"], 5)), target="y", models=QUICK)
    assert result.columns[0]["kind"] == "category"


def test_on_random_labels_the_estimate_is_no_better_than_chance():
    found = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        result = fw.select(random.normal(size=(100, 8)), random.permutation(100) % 2, test_size=0, models="network")
        found.append((row(result, "blend")["validation"], result.estimate.value))
    selection, estimate = np.mean(found, axis=0)
    assert selection < np.log(2) < estimate


def test_models_restricts_the_families_and_takes_the_users_own(penguins):
    by_island = make_column_transformer((OneHotEncoder(), make_column_selector("island")))
    models = {
        "forest": RandomForestClassifier(10, random_state=0),
        "island": make_pipeline(by_island, LogisticRegression()),
    }
    result = fw.select(penguins, target="species", models=models | {"broken": LogisticRegression(C=-1)})
    assert result.leaderboard["model"].to_list() == ["forest", "island", "baseline", "broken"]
    assert any('"broken" has no score' in note for note in result.notes)
    assert (result.model.predict(penguins) == penguins["species"].to_numpy()).mean() > 0.97
    assert set(fw.select(linear_table(200), target="y", models="polynomial").leaderboard["family"]) == {
        "baseline",
        "linear",
        "polynomial",
    }


def test_groups_reach_the_test_set_and_the_folds():
    """Each specimen has its own offset, which its inputs give away but which says nothing of any other."""
    specimens = linear_table(60, noise=5).with_columns(specimen=pl.int_range(60))
    table = specimens[np.arange(60).repeat(6)]
    result = fw.select(table, target="y", groups="specimen")
    assert (
        table.with_columns(result.predictions["fold"]).group_by("specimen").agg(pl.col("fold").n_unique())["fold"].max()
        == 1
    )
    assert min(result.estimate.value, result.test["mse"].value) > 10


def test_order_by_tests_on_the_latest_rows_and_refits_on_all_the_others():
    table = linear_table(300).with_columns(day=pl.int_range(300).shuffle(0))
    table = table.with_columns(y=pl.col("y") + 4 * (2 * pl.col("c")).sin())
    result = fw.select(table, target="y", order_by="day")
    folds = table.with_columns(result.predictions["fold"]).sort("day")["fold"]
    assert folds.unique(maintain_order=True).to_list() == [None, "1", "2", "3", "4", "5", "test"]
    assert result.winner == "blend"
    assert result.test["mse"].value < 2.5


def test_a_network_learns_the_calendar():
    days = pl.date_range(pl.date(2022, 1, 1), pl.date(2023, 12, 31), eager=True)
    table = pl.DataFrame({"day": days, "y": 10.0 * (days.dt.weekday() > 5) + np.random.default_rng(0).normal(size=730)})
    assert fw.select(table, target="y").test["rmse"].value < 1.3


def test_a_category_with_thousands_of_levels_stays_narrow():
    random = np.random.default_rng(0)
    levels = np.where(random.random(6000) < 0.5, random.integers(4, size=6000), random.integers(4, 3000, 6000))
    table = pl.DataFrame(
        {"code": [f"c{level}" for level in levels], "y": 5.0 * (levels == 1) + random.normal(size=6000)}
    )
    result = fw.select(table, target="y")
    assert result.test["rmse"].value < 1.06
    assert max(member.encoder.sparse_width for member in getattr(result.model, "model_", result.model).members) < 300


def test_weights_reach_the_fit_and_the_scores():
    table = linear_table(200).with_columns(w=pl.int_range(200) % 2)
    table = table.with_columns(y=pl.when(pl.col("w") == 0).then(1000).otherwise("y"))
    result = fw.select(table, target="y", sample_weight="w", models=QUICK, metric="rmse")
    assert max(result.estimate.value, result.test["rmse"].value) < 1.3


def test_test_data_is_scored_and_refit_then_learns_from_it():
    table, later = linear_table(150), linear_table(150, seed=1).with_columns(pl.col("y") + 10)
    plain, refitted = (
        fw.select(table, target="y", test_data=later, models=QUICK, refit=refit) for refit in (False, True)
    )
    assert plain.test == refitted.test == fw.evaluate(plain.model, later)
    assert refitted.model.intercept_ - plain.model.intercept_ == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize("cv", ["loo", KFold(3), list(KFold(3).split(range(120)))], ids=["loo", "splitter", "pairs"])
def test_every_kind_of_cv_leaves_the_test_rows_out(cv):
    result = fw.select(linear_table(120), target="y", cv=cv, models=QUICK)
    counts = dict(result.predictions["fold"].value_counts().rows())
    assert counts.pop("test") == 24
    assert (len(counts), sum(counts.values())) == (96 if cv == "loo" else 3, 96)


def test_a_small_table_is_scored_by_repeated_cross_validation():
    result = fw.select(linear_table(30), target="y")
    assert result.test is None
    assert any("repeated cross-validation" in note for note in result.notes)


def test_with_no_time_the_best_so_far_is_the_baseline_and_with_plenty_nothing_changes(penguins, result):
    hurried = fw.select(penguins, target="species", time_limit=1e-9)
    assert hurried.winner == "baseline"
    assert any("time limit" in note for note in hurried.notes)
    assert (
        row(fw.select(penguins, target="species", time_limit=1e4), "plain network")["validation"]
        == row(result, "plain network")["validation"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "specie"}, 'No column "specie". Did you mean "species"?'),
        ({}, "Say what to predict"),
        ({"target": "species", "models": ["forest"]}, 'No model family "forest"'),
        ({"target": "species", "models": [fw.MLPRegressor()]}, "does not suit a multiclass target"),
        ({"target": "species", "task": "regression"}, "must be numbers"),
        ({"target": "species", "test_size": 1.5}, "test_size must be a fraction"),
        ({"target": "species", "time_limit": -1}, "time_limit must be"),
    ],
)
def test_bad_arguments_are_named(penguins, arguments, message):
    with pytest.raises(fw.InputError, match=message):
        fw.select(penguins, **arguments)


def test_when_every_model_diverges_the_error_says_so():
    with pytest.raises(fw.FitError, match="diverged in epoch"):
        fw.select(linear_table(200), target="y", models=[fw.MLPRegressor(optimizer=fw.SGD(1e6))])


@pytest.mark.parametrize("form", ["arrays", "pandas"])
@pytest.mark.parametrize("test_size", [0, 0.2])
def test_a_result_stays_as_it_was_when_the_users_data_changes(form, test_size, tmp_path):
    random = np.random.default_rng(0)
    X, weights, ids = random.normal(size=(300, 2)), random.uniform(1, 2, 300), np.arange(300) + 5000
    y = X.sum(axis=1) + random.normal(size=300)
    frame = pd.DataFrame({"id": ids, "a": X[:, 0], "b": X[:, 1], "y": y, "w": weights}, copy=False)
    given = {"data": frame, "target": "y", "sample_weight": "w"}
    if form == "arrays":
        given = {"data": X, "y": y, "sample_weight": weights}
    result = fw.select(**given, models="linear", test_size=test_size)
    twin = copy.deepcopy(result)
    predictions = result.predictions.to_dict(as_series=False)
    for array in (X, y, weights, ids):
        array *= 3
    assert result.predictions.to_dict(as_series=False) == predictions
    result.report(tmp_path / "after.html")
    twin.report(tmp_path / "before.html")
    is_same = (tmp_path / "after.html").read_bytes() == (tmp_path / "before.html").read_bytes()
    assert is_same


def test_a_refit_learns_a_class_that_only_the_test_data_has():
    X = np.random.default_rng(0).normal(size=(900, 3))
    y = (X + np.random.default_rng(1).gumbel(size=X.shape)).argmax(axis=1)
    y[X[:, 0] * X[:, 1] > 1] = 2
    X_new, y_new = np.vstack([X[600:], X[:40] + 8]), np.append(y[600:], [3] * 40)
    result = fw.select(X[:600], y[:600], test_data=(X_new, y_new), refit=True)
    assert any(member.bounds is not None for member in result.model.members)
    assert (result.model.predict(X[40:80] + 8) == 3).all()


@pytest.mark.parametrize("groups", ["site", ["site"], ["site", "ward"]])
def test_test_data_may_share_no_group_however_the_groups_are_named(groups):
    table = linear_table(200).with_columns(site=pl.int_range(200) // 10, ward=pl.int_range(200) % 2)
    with pytest.raises(fw.InputError, match=r'shares groups with the training rows, such as .*15.* in "site"'):
        fw.select(table[:155], target="y", groups=groups, test_data=table[155:], models=QUICK)
    assert fw.select(table[:150], target="y", groups=groups, test_data=table[150:], models=QUICK).test_rows == 50


@pytest.mark.parametrize("role", ["groups", "order_by"])
@pytest.mark.parametrize("by_name", [True, False])
def test_a_refit_with_test_data_keeps_the_groups_and_the_order(role, by_name):
    class Recorder(DummyRegressor):
        def fit(self, X, y, groups=None, order_by=None):
            self.given_ = {"groups": groups, "order_by": order_by}
            return super().fit(X, y)

    table = linear_table(200).with_columns(key=pl.int_range(200) // 10 * 1.5)
    options = {role: "key" if by_name else table["key"][:150]}
    result = fw.select(table[:150], target="y", test_data=table[150:], models=[Recorder()], refit=True, **options)
    test_keys = np.arange(15, 20).repeat(10) if by_name else np.arange(15, 65)
    assert result.model.estimator[-1].given_[role].tolist() == [*np.arange(15).repeat(10), *test_keys]


def test_a_splits_test_rows_are_not_dropped_in_silence_for_test_data():
    table = linear_table(200)
    result = fw.select(table, target="y", cv=fw.split(table), test_data=linear_table(50, seed=1), models=QUICK)
    assert any("40 test rows of the split were not used" in note for note in result.notes)


def test_the_leaderboards_names_are_distinct():
    models = {"ours": "linear", "linear": DummyRegressor(), "blend": DummyRegressor()}
    names = fw.select(linear_table(200), target="y", models=models).leaderboard["model"]
    assert sorted(names) == ["baseline", "blend (given)", "linear", "linear (given)"]


def test_any_whole_number_is_a_seed():
    assert fw.select(linear_table(200), target="y", models=QUICK, random_state=2**40).winner == "linear"


def test_a_stray_word_in_the_test_datas_boolean_target_costs_the_report_one_row(tmp_path):
    table = linear_table(300).with_columns(pl.col("y") > 0)
    labels = table["y"][200:].cast(pl.String).scatter(7, "maybe")
    table[200:].with_columns(labels).write_csv(tmp_path / "test.csv")
    result = fw.select(table[:200], target="y", test_data=tmp_path / "test.csv", models=QUICK)
    assert (result.diagnostics.scored_rows.role, result.diagnostics.n_scored_rows) == ("test", 99)
    assert "100 test rows" in result.to_html()
