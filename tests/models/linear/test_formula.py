import re

import numpy as np
import polars as pl
import pytest

import foldwise as fw


def evaluate_formula(text, row):
    """Each equation's value, keyed by its left side, using only the printed text and one row."""
    names = {"exp": np.exp}
    imputed = set()
    for name, fill in re.findall(r"Where (.+) is missing, use (\S+) for", text):
        if row[name] is None:
            row = row | {name: float(fill)}
            imputed.add(name)
    names |= row | {"row": row}
    for left, right in re.findall(r"^(.+?) = (.+)$", text, re.MULTILINE):
        right = re.sub(
            r"missing\(`?(.+?)`?\)(?= [-+]|$)", lambda found: str(found[1] in imputed or row[found[1]] is None), right
        )
        names[left] = eval(re.sub(r"`(.+?)`", r'row["\1"]', right), names)
    return names


def formula_values(model, table, left):
    text = str(model.formula())
    return [evaluate_formula(text, row)[left] for row in table.iter_rows(named=True)]


@pytest.fixture(scope="module")
def penguins(penguins_path):
    return fw.read_table(penguins_path).drop_nulls("body_mass_g").rename({"bill_depth_mm": "bill depth (mm)"})


def test_the_text_latex_and_ranges_of_a_quadratic():
    x = np.arange(1.0, 11)
    formula = (
        fw.PolynomialRegressor(2).fit(pl.DataFrame({"t": x}), pl.Series("h_m", 3 - 2 * x + 5e-7 * x**2)).formula(6)
    )
    assert formula.text == "h_m = 3 - 2*t + 5e-07*t**2"
    assert r"\text{h\_m} &= 3 - 2 \cdot t + 5 \times 10^{-7} \cdot t^{2}" in formula.latex
    assert formula.ranges == {"t": [1, 10]}
    assert "It holds for t from 1 to 10." in str(formula)


def test_indicators_are_written_as_conditions():
    X = pl.DataFrame({"kind": ["p"] * 6 + [None] * 4 + ["q", "r"]})
    y = [1.0] * 6 + [-2.0] * 4 + [4.0] * 2
    formula = fw.PolynomialRegressor(alpha=1, max_levels=2).fit(X, y).formula(2)
    assert re.findall(r"\*(.+?\))", formula.text) == ["missing(kind)", '(kind == "p")', "(kind not in [None, 'p'])"]
    assert re.findall(r"\[\\text\{kind\} (.+?)\]", formula.latex) == [
        r"\text{ is missing}",
        r"= \text{p}",
        r"\text{ is another level}",
    ]


@pytest.mark.parametrize("model", [fw.PolynomialRegressor(3, 0.1), fw.PolynomialRegressor(2, max_levels=1)])
def test_powers_of_years_categories_and_missing_values_reproduce_predict(model, penguins):
    table = penguins.with_columns(bill_length_mm=pl.when(pl.int_range(pl.len()) % 9 > 0).then("bill_length_mm"))
    model.fit(table.drop("body_mass_g"), table["body_mass_g"])
    rows = pl.concat([table[::7], table.head(1).with_columns(island=pl.lit("Atlantis"))])
    np.testing.assert_allclose(formula_values(model, rows, "body_mass_g"), model.predict(rows), rtol=1e-10)


@pytest.mark.parametrize("target", ["sex", "species"])
def test_a_classifiers_formula_reproduces_its_probabilities(target, penguins):
    table = penguins.drop_nulls(target)
    model = fw.SoftmaxClassifier().fit(table.drop(target), table[target])
    found = formula_values(model, table[::9], f'P("{model.classes_[1]}")')
    np.testing.assert_allclose(found, model.predict_proba(table[::9])[:, 1], rtol=1e-10)


def test_the_spread_is_the_residual_standard_deviation_or_else_the_held_out_error(penguins):
    X = penguins.select("flipper_length_mm")
    y = penguins["body_mass_g"]
    model = fw.PolynomialRegressor().fit(X, y)
    assert model.formula().spread == pytest.approx({y.name: np.std(y.to_numpy() - model.predict(X), ddof=2)})
    result = fw.select(X, y, models=[fw.PolynomialRegressor(alpha=5)], metric="rmse")
    assert result.model.formula().spread == pytest.approx({y.name: result.leaderboard["validation"][0]})


def test_the_formula_keeps_its_precision_on_nist_filip(public_data):
    table = fw.read_table(public_data / "published" / "Filip.dat")
    model = fw.PolynomialRegressor(10).fit(table.select("x"), table["y"])
    np.testing.assert_allclose(formula_values(model, table, "y"), model.predict(table), rtol=1e-11)


def test_select_finds_that_nist_pontius_is_quadratic(public_data):
    table = fw.read_table(public_data / "published" / "Pontius.dat")
    models = [fw.select(table, target="y", models="polynomial", random_state=seed).model for seed in range(50)]
    assert sum(model.degree == 2 for model in models) >= 45
    np.testing.assert_allclose(formula_values(models[0], table, "y"), models[0].predict(table), rtol=1e-12)
