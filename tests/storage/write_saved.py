"""`python -m tests.storage.write_saved` wrote the models in saved/, which every later version must load.

It leaves existing models alone. Once a version is released its files stay for good: give a new kind a new name.
"""

from pathlib import Path

import numpy as np

import foldwise as fw

SAVED = Path(__file__).with_name("saved")
KINDS = ("network", "softmax", "polynomial", "blend", "regression_blend")


def write_rows(path):
    """A made-up table with spellings that a model has to remember."""
    rng = np.random.default_rng(0)
    lines = ["id;price;width;day;colour;grade;weight"]
    for row in range(120):
        price, width, colour = rng.uniform(500, 3000), rng.normal(), rng.choice(["red", "green", "blue"])
        score = (price - 1750) / 700 + width**2 + (colour == "red") + rng.normal(scale=0.3)
        cells = [
            f"R{row}",
            f"{price:,.2f} €".translate({ord(","): ".", ord("."): ","}),
            "NA" if row % 17 == 3 else f"{width:.2f}".replace(".", ","),
            f"{rng.integers(1, 29):02}/{rng.integers(1, 13):02}/2024",
            colour.upper() if row % 29 == 5 else colour,
            "low" if score < 0.5 else "mid" if score < 1.8 else "high",
            f"{10 + score:.2f}".replace(".", ","),
        ]
        lines.append(";".join(cells))
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def fit(kind):
    table = fw.read_table(SAVED / "rows.csv")
    inputs = table.drop("id", "grade", "weight")
    match kind:
        case "network":
            return fw.MLPClassifier(hidden=(8,), epochs=30).fit(inputs, table["grade"])
        case "softmax":
            return fw.SoftmaxClassifier().fit(inputs, table["grade"] == "high")
        case "polynomial":
            return fw.PolynomialRegressor(degree=2).fit(inputs.drop("colour"), table["weight"])
        case "regression_blend":
            small = [fw.MLPRegressor(hidden=(8,), epochs=100), fw.PolynomialRegressor(alpha=1.0)]
            return fw.select(SAVED / "rows.csv", target="weight", models=small, cv=3).model
    small = [fw.MLPClassifier(hidden=(8,), epochs=100), fw.SoftmaxClassifier()]
    read = fw.ReadOptions(ignore=["weight"])
    return fw.select(SAVED / "rows.csv", target="grade", models=small, cv=3, read=read).model


def answers(model, rows):
    """The probabilities, or the predicted quantities."""
    return model.predict_proba(rows) if hasattr(model, "classes_") else model.predict(rows)


if __name__ == "__main__":
    if not (SAVED / "rows.csv").exists():
        write_rows(SAVED / "rows.csv")
    for kind in KINDS:
        if not (path := SAVED / f"{kind}.foldwise").exists():
            fw.save(model := fit(kind), path)
            np.savetxt(path.with_suffix(".txt"), answers(model, fw.read_table(SAVED / "rows.csv")[:20]), "%.9g")
