"""`python -m tests.storage.write_saved` writes the current format's fixtures, which every later version must load.

It leaves existing files alone. Once a format is released its files stay for good: give a new kind a new name.
"""

from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import foldwise as fw
from foldwise.storage.migrations import FORMAT_VERSION

SAVED = Path(__file__).with_name("saved")
KINDS = ("network", "softmax", "polynomial", "blend", "regression_blend", "pooled_levels", "sparse_network")


def fixture_folder(version):
    return SAVED if version == 1 else SAVED / f"format{version}"


def write_rows(path):
    """A synthetic table with number and date formats that a model has to remember."""
    rng = np.random.default_rng(0)
    lines = ["id;price;width;day;colour;grade;weight"]
    for row in range(120):
        price = rng.uniform(500, 3000)
        width = rng.normal()
        colour = rng.choice(["red", "green", "blue"])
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


def as_sparse(table):
    return csr_array(table.select("price", "width").fill_null(0).to_numpy().clip(min=0))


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
        case "blend":
            models = [fw.MLPClassifier(hidden=(8,), epochs=100), fw.SoftmaxClassifier()]
            read = fw.ReadOptions(ignore=["weight"])
            return fw.select(SAVED / "rows.csv", target="grade", models=models, cv=3, read=read).model
        case "regression_blend":
            models = [fw.MLPRegressor(hidden=(8,), epochs=100), fw.PolynomialRegressor(alpha=1.0)]
            return fw.select(SAVED / "rows.csv", target="weight", models=models, cv=3).model
        case "pooled_levels":
            return fw.PolynomialRegressor(max_levels=1).fit(table.select("colour", "grade"), table["weight"])
        case "sparse_network":
            return fw.MLPRegressor(hidden=(4,), epochs=30).fit(as_sparse(table), table["weight"])


def predictions(kind, model):
    """The probabilities or the predicted values for the table's first 20 rows."""
    rows = fw.read_table(SAVED / "rows.csv")[:20]
    inputs = as_sparse(rows) if kind == "sparse_network" else rows
    return model.predict_proba(inputs) if hasattr(model, "classes_") else model.predict(inputs)


def main():
    if not (SAVED / "rows.csv").exists():
        write_rows(SAVED / "rows.csv")
    folder = fixture_folder(FORMAT_VERSION)
    folder.mkdir(exist_ok=True)
    for kind in KINDS:
        path = folder / f"{kind}.foldwise"
        if not path.exists():
            model = fit(kind)
            fw.save(model, path)
            np.savetxt(path.with_suffix(".txt"), predictions(kind, model), "%.9g")


if __name__ == "__main__":
    main()
