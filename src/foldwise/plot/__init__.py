"""Figures. Each function returns a Plotly figure, which shows by itself in a notebook.

Those about a model's quality take a `Result`, and then draw its held-out rows; or a fitted model, `X` and `y`.
"""

from foldwise.plot.data import classes, fitted_curve, folds, polynomial_fits, split
from foldwise.plot.evaluation import (
    calibration,
    confusion_matrix,
    cost_curve,
    dependence,
    importance,
    leaderboard,
    precision_recall,
    predicted_against_actual,
    residuals,
    roc,
)
from foldwise.plot.information_theory import coin_entropy, distributions, information
from foldwise.plot.training import history, learning_curve, search, validation_curve
from foldwise.report.export import save

__all__ = [
    "calibration",
    "classes",
    "coin_entropy",
    "confusion_matrix",
    "cost_curve",
    "dependence",
    "distributions",
    "fitted_curve",
    "folds",
    "history",
    "importance",
    "information",
    "leaderboard",
    "learning_curve",
    "polynomial_fits",
    "precision_recall",
    "predicted_against_actual",
    "residuals",
    "roc",
    "save",
    "search",
    "split",
    "validation_curve",
]
