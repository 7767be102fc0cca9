"""How the figures and the page write names and numbers."""

from math import floor, isfinite, log10

_METRICS = {"mse": "MSE", "rmse": "RMSE", "mae": "MAE", "r2": "R²", "f1": "F1"}
_METRICS |= {"roc_auc": "ROC AUC", "brier": "Brier score", "cost": "cost a row"}


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric.replace("_", " "))


def rounded(value: float | None, digits: int = 3) -> str:
    """So many significant digits, with an exponent only where the number would be long without one.

    >>> [rounded(value) for value in (0.5, 48918.6, 0.00123456, 2.4e9, 0.0, None)]
    ['0.500', '48,919', '0.00123', '2.40e+09', '0', '–']
    """
    if value is None or value != value:
        return "–"
    if value == 0 or not isfinite(value):
        return f"{value + 0:g}".replace("inf", "∞")
    size = floor(log10(abs(value)))
    return f"{value:,.{max(0, digits - 1 - size)}f}" if -5 < size < 7 else f"{value:.{digits - 1}e}"
