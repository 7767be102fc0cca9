"""Under `order_by`, the returned model is scored on later rows against the process that made them."""

import math
from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

import foldwise as fw
from foldwise.automl.forecasting import without_early_folds
from foldwise.automl.partition import make_cv_plan, split_train_test
from foldwise.automl.portfolio import make_candidates
from foldwise.automl.time_treatment import choose_time_treatment
from foldwise.data.dataset.loading import load_xy
from foldwise.metrics.definitions import find_metric
from foldwise.resampling.learners import as_learner

PAST = 800
STEP = np.arange(1000)
DAYS = pl.date_range(pl.date(2021, 1, 1), pl.date(2023, 9, 27), eager=True)
SEASON = 10 * np.sin(2 * np.pi * STEP / 365.25 + 1)
WEEKEND = 6.0 * (DAYS.dt.weekday() > 5).to_numpy()
A, B = np.random.default_rng(0).normal(size=(2, 1000))
SHOP = np.random.default_rng(1).integers(3, size=1000)


def series(mean, seed=2, **columns):
    return pl.DataFrame({"day": DAYS, **columns, "y": mean + np.random.default_rng(seed).normal(size=1000)})


def serial_noise(seed):
    """A stationary AR(0.9) series of variance 1."""
    shocks = np.random.default_rng(seed).normal(size=1100)
    return lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], shocks)[100:]


def forecast(table, **options):
    return fw.select(table[:PAST], **{"target": "y", "order_by": "day", "n_jobs": 1, **options})


def error(result, table, mean):
    """The root mean square distance of the forecasts from the true mean. The noise's is 1."""
    return np.sqrt(np.mean(np.square(result.model.predict(table[PAST:]) - mean[PAST:])))


def plan_of(table):
    data = load_xy(table[:PAST], target="y", order_by="day")
    split = split_train_test(data, task=None, cv=5, test_size=0, test_data=None, read=None, seed=0)
    return make_cv_plan(split, find_metric(None, split.dataset, None), 0)[0]


@pytest.mark.parametrize(
    "time", [DAYS, DAYS.cast(pl.Datetime) + pl.Series([60_000_000]).cast(pl.Duration), STEP, 1990 + STEP / 12]
)
def test_a_trend_carries_on_however_time_is_written(time):
    table = series(0.1 * STEP).with_columns(day=pl.Series(time))
    result = forecast(table)
    assert error(result, table, 0.1 * STEP) < 0.3
    assert any('a straight trend in "day" carries on' in note for note in result.notes)


@pytest.mark.parametrize(
    ("rest", "columns", "limit"),
    [
        (SEASON + WEEKEND, {}, 0.5),
        (SEASON + 3 * SHOP, {"shop": SHOP.astype(str) + "th", "year": DAYS.dt.year()}, 0.5),
        (12.0 * (DAYS.dt.month() == 8).to_numpy(), {}, 0.5),
        (4 * np.sin(2 * A) + 2 * abs(B), {"a": A, "b": B}, 0.8),
        (15.0 * (STEP > 400), {}, 0.8),
        (SEASON + WEEKEND, {"day": STEP}, 0.5),
    ],
    ids=["season", "categories", "one month", "curves", "jump", "season of a day number"],
)
def test_a_trend_carries_on_beside_other_effects(rest, columns, limit):
    mean = 0.05 * STEP + rest
    table = series(mean, **columns)
    assert error(forecast(table), table, mean) < limit


@pytest.mark.parametrize("steps", [np.maximum(STEP - 350, 0), np.minimum(STEP, 400)], ids=["starts", "ends"])
def test_a_trend_that_has_bent_carries_on_at_its_latest_slope(steps):
    table = series(0.05 * steps)
    assert error(forecast(table), table, 0.05 * steps) < 1


def test_categories_that_have_drawn_apart_stay_apart():
    mean = 0.02 * STEP * SHOP
    table = series(mean, shop=SHOP.astype(str) + "th")
    assert error(forecast(table), table, mean) < 2  # One trend for all would be 8 off.


def test_an_input_that_drifts_keeps_its_effect_outside_the_training_range():
    price = np.random.default_rng(3).normal(0.2, 1, 1000).cumsum()
    mean = 2 * price + 3 * np.sin(2 * A)
    table = series(mean, price=price, a=A)
    assert error(forecast(table), table, mean) < 0.8


@pytest.mark.parametrize("start", [300, 600, 740])
@pytest.mark.parametrize("has_clock", [True, False])
def test_a_level_shift_is_held_even_if_only_the_test_rows_show_it(start, has_clock):
    mean = 6.0 * (start < STEP) + A
    table = series(mean, a=A, year=DAYS.dt.year())
    result = forecast(table) if has_clock else forecast(table.drop("day"), order_by=STEP[:PAST])
    assert error(result, table, mean) < 0.8


@pytest.mark.parametrize(
    ("rest", "time"),
    [(0, None), (0, DAYS), (0, STEP), (0.02 * STEP, DAYS), (4.0 * (STEP > 500), DAYS)],
    ids=["no clock", "date", "day number", "trend", "shift"],
)
def test_forecasts_revert_to_the_mean_of_stationary_errors(rest, time):
    errors = []
    for seed in range(10):
        table = pl.DataFrame({"a": A, "y": rest + A + serial_noise(seed)})
        if time is not None:
            table = table.with_columns(day=pl.Series(time))
        result = forecast(table, models="linear", order_by=STEP[:PAST] if time is None else "day")
        errors.append(error(result, table, rest + A))
    assert np.mean(np.square(errors)) < 0.25  # Holding the latest value would give about 1.


@pytest.mark.parametrize("time", [DAYS, STEP], ids=["date", "day number"])
def test_stationary_errors_are_seldom_given_a_trend_or_a_season(time):
    n_given = 0
    for seed in range(20):
        plan = plan_of(pl.DataFrame({"day": time, "a": A, "y": A + serial_noise(seed)}))
        treatment = choose_time_treatment(plan)
        n_given += bool(treatment.extrapolated or treatment.periods or treatment.calendar)
    assert n_given <= 2


def test_a_random_walk_is_forecast_from_about_its_latest_value():
    misses = []
    for seed in range(10):
        walk = np.random.default_rng(200 + seed).normal(size=1000).cumsum()
        later = forecast(series(walk), models="linear").model.predict(pl.DataFrame({"day": DAYS[PAST : PAST + 1]}))
        misses.append(later[0] - walk[PAST - 1])
    assert np.median(np.abs(misses)) < 3.5  # Its mean is typically 11 away.


def test_an_unusual_last_week_is_not_the_new_level():
    table = series(5.0 * ((STEP >= PAST - 7) & (STEP < PAST)))
    assert error(forecast(table, models="linear"), table, 0 * STEP) < 0.5


def test_earlier_rows_are_predicted_at_their_own_level():
    table = series(6.0 * (STEP > 400))
    assert forecast(table).model.predict(table[[100, 700]]) == pytest.approx([0, 6], abs=0.7)


def test_a_random_walk_is_seldom_given_a_trend():
    notes = []
    for seed in range(20):
        walk = np.random.default_rng(100 + seed).normal(size=1000).cumsum()
        notes += forecast(series(walk), models="linear").notes
    assert sum("no trend carries on" in note for note in notes) >= 17


def test_part_of_a_season_is_not_a_trend():
    table = series(10 * np.sin(2 * np.pi * STEP / 365.25))[:280]
    later = forecast(table).model.predict(pl.DataFrame({"day": DAYS[280:]}))
    assert abs(later).max() < 14


@pytest.mark.parametrize("models", ["polynomial", "network"])
def test_no_curve_in_time_or_in_a_counter_is_followed_far(models):
    total = np.random.default_rng(4).poisson(5, 1000).cumsum()
    table = series(30 * (1 - np.exp(-STEP / 120)), total=total)
    far = table[-1:].with_columns(day=pl.date(2035, 1, 1), total=10**6)
    assert forecast(table, models=models).model.predict(far) == pytest.approx([30], abs=2)


def test_the_linear_model_shows_its_trend_and_its_formula_gives_its_forecasts():
    table = series(0.05 * STEP + SEASON + WEEKEND + A, a=A, year=DAYS.dt.year())
    model = forecast(table, models="linear").model
    assert dict(zip(model.terms_, model.coef_, strict=True))["day"] == pytest.approx(0.05, abs=0.002)
    text = model.formula().text.replace("`day weekday`", "weekday").replace("`day month`", "month")
    for row in table[PAST::37].to_dicts():
        day = row["day"]
        names = {**vars(math), **row, "weekday": f"{day:%a}", "month": f"{day:%b}", "day": day.toordinal() - 719_163}
        assert eval(text.partition("=")[2], names) == pytest.approx(model.predict(row)[0])
    assert len(model.summary()) > 6


@pytest.mark.parametrize("models", ["linear", "polynomial"])
def test_a_formula_does_not_limit_its_trend_to_the_training_range(models):
    remarks = forecast(series(0.05 * STEP + A, a=A), models=models).model.formula().remarks
    assert "Its trend in day carries on past the training rows." in remarks
    assert any(remark.startswith("It holds for a from") and "day" not in remark for remark in remarks)


def test_the_line_has_the_t_intervals_of_least_squares():
    table = series(0.1 * STEP).with_columns(day=STEP)
    plan = plan_of(table)
    line = as_learner(make_candidates("linear", plan)[1].estimator).fit({"alpha": 0}, plan.dataset, plan.dataset.rows)
    plain = fw.PolynomialRegressor().fit(table[:PAST].drop("y"), table["y"][:PAST])
    assert line.predict_interval(table[PAST:]) == pytest.approx(plain.predict_interval(table[PAST:]))


def test_a_fold_learns_nothing_from_its_held_out_rows():
    table = series(0.05 * STEP + SEASON + 15.0 * (STEP > 200))
    plan = plan_of(table)
    train, test = plan.folds[3]
    changed = plan_of(table.with_columns(y=pl.col("y") + 50.0 * (test[0] <= STEP))).dataset
    for candidate in make_candidates(None, plan)[1::3]:
        learner = as_learner(candidate.estimator)
        first, second = (
            learner.fit_member(each, train).outputs(each.features, test) for each in (plan.dataset, changed)
        )
        assert (first == second).all()


def test_folds_that_saw_less_than_a_season_are_not_scored():
    plan = plan_of(series(0.05 * STEP + SEASON))
    weights = without_early_folds(plan, make_candidates("linear", plan)).weights
    assert [weights[test].all() for _, test in plan.folds] == [len(train) > 366 for train, _ in plan.folds]
    plan = plan_of(series(0.05 * STEP))
    assert without_early_folds(plan, make_candidates("linear", plan)) is plan


@pytest.mark.parametrize("logit", [4 * STEP / PAST - 2.5, 3.0 * (STEP > 400) - 1.5], ids=["trend", "shift"])
def test_a_rate_that_drifts_is_forecast_near_its_later_value(logit):
    rate = 1 / (1 + np.exp(-logit - A))
    table = pl.DataFrame({"day": DAYS, "a": A, "y": np.random.default_rng(5).random(1000) < rate})
    assert forecast(table).model.predict_proba(table[PAST:])[:, 1].mean() == pytest.approx(rate[PAST:].mean(), abs=0.07)


def test_several_targets_each_get_their_own_slope():
    table = series(0.1 * STEP).with_columns(z=100 * series(-0.02 * STEP, seed=6)["y"])
    last = forecast(table, target=["y", "z"]).model.predict(table[-1:])[0]
    assert last == pytest.approx([99.9, -1998], rel=0.02)


def test_rows_without_weight_do_not_move_the_trend():
    is_wrong = STEP % 3 == 0
    table = series(0.1 * STEP * ~is_wrong, weight=1.0 * ~is_wrong)
    assert error(forecast(table, sample_weight="weight"), table, 0.1 * STEP) < 0.3


@pytest.mark.parametrize("options", [{"groups": STEP[:PAST] // 7}, {"time_limit": 1e4}, {"test_size": 0}, {"cv": 12}])
def test_other_options_keep_the_trend(options):
    table = series(0.1 * STEP)
    assert error(forecast(table, **options), table, 0.1 * STEP) < 0.3


def test_the_users_estimators_are_fitted_as_given():
    table = series(6.0 * (STEP > 400)).with_columns(day=STEP)
    expected = LinearRegression().fit(STEP[:PAST, None], table["y"][:PAST]).predict(STEP[PAST:, None])
    for estimator in (LinearRegression(), fw.PolynomialRegressor()):
        assert forecast(table, models=[estimator]).model.predict(table[PAST:]) == pytest.approx(expected)


@pytest.mark.parametrize("models", [None, "linear"])
def test_a_forecaster_is_saved_whole_and_does_not_depend_on_the_threads(tmp_path, models):
    table = series(0.05 * STEP + SEASON + 15.0 * (STEP > 400) + 3 * np.sin(2 * A), a=A, year=DAYS.dt.year())
    model = forecast(table, models=models).model
    fw.save(model, tmp_path / "model.foldwise")
    assert (fw.load(tmp_path / "model.foldwise").predict_interval(table) == model.predict_interval(table)).all()
    assert (forecast(table, models=models, n_jobs=2).model.predict(table) == model.predict(table)).all()


@pytest.mark.parametrize("name", ["month", "weekday"])
def test_a_clock_that_is_named_after_a_calendar_part_keeps_its_trend(name):
    months = pl.date_range(pl.date(2010, 1, 1), pl.date(2016, 12, 1), "1mo", eager=True)
    mean = STEP[:84] + 25 * np.sin(2 * np.pi * STEP[:84] / 12)
    table = pl.DataFrame({name: months, "y": mean + 4 * A[:84]})
    model = fw.select(table[:60], target="y", order_by=name, n_jobs=1).model
    assert model.predict(table[60:]) == pytest.approx(mean[60:], abs=6)


def hourly(mean):
    hours = pl.datetime_range(pl.date(2024, 5, 6), pl.date(2024, 7, 1), "1h", eager=True)
    return series(mean).with_columns(day=hours[:1000])


@pytest.mark.parametrize("n_days", [5, 10, 21])
def test_a_few_days_of_timestamps_show_a_daily_season(n_days):
    mean = 10 * np.sin(2 * np.pi * STEP / 24)
    table = hourly(mean)
    result = forecast(table[: 24 * n_days])
    assert error(result, table, mean) < 0.6
    assert result.estimate.value == pytest.approx(1, abs=0.5)
    assert any("a daily season" in note for note in result.notes)


def test_folds_that_saw_less_than_a_week_are_not_scored_if_the_weekday_matters():
    plan = plan_of(hourly(6.0 * (STEP // 24 % 7 > 4))[:600])
    weights = without_early_folds(plan, make_candidates("linear", plan)).weights
    assert [weights[test].all() for _, test in plan.folds] == [len(train) > 168 for train, _ in plan.folds]


def test_a_decimal_year_has_a_season():
    mean = 0.05 * STEP + 10 * np.sin(2 * np.pi * STEP / 12)
    table = series(mean).with_columns(day=(1940 + STEP / 12).round(3))
    assert error(forecast(table), table, mean) < 0.4


def test_a_level_that_is_known_only_for_the_training_rows_is_not_overfitting():
    for seed in range(5):
        notes = forecast(pl.DataFrame({"day": DAYS, "a": A, "y": A + serial_noise(seed)})[:300]).notes
        assert not any(note.startswith(("Overfitting", "More rows")) for note in notes)


@pytest.mark.parametrize("slopes", [[0, 4], [-2, 0, 2]], ids=["two classes", "three classes"])
def test_a_networks_logits_carry_a_trend_on(tmp_path, slopes):
    logits = np.outer(STEP / PAST - 0.6, slopes) + np.outer(np.cos(2 * A), np.arange(len(slopes)))
    labels = (logits + np.random.default_rng(5).gumbel(size=logits.shape)).argmax(axis=1)
    table = pl.DataFrame({"day": DAYS, "a": A, "y": labels.astype(str) + "th"})
    model = forecast(table, models="network").model
    # They are 364 days apart, so they share their month and weekday.
    ends = pl.DataFrame({"day": [date(2023, 3, 15), date(2024, 3, 13)], "a": 0.0})
    probabilities = model.predict_proba(ends)
    first, last = np.log(probabilities[:, -1] / probabilities[:, 0])
    assert (last - first) * model.temperature == pytest.approx(4 * 364 / PAST, rel=0.2)
    fw.save(model, tmp_path / "model.foldwise")
    assert (fw.load(tmp_path / "model.foldwise").predict_proba(ends) == probabilities).all()
