"""Each command's job as a user would script it with other libraries. A script imports only what it needs."""

import polars as pl

TARGET = "label"


def read(source):
    """From a path, or a frame as it is."""
    if not isinstance(source, str):
        return source
    return pl.read_parquet(source) if source.endswith(".parquet") else pl.read_csv(source)


def boosted(source, out=None):
    """One fit of CatBoost at its defaults to four fifths of the rows, and its log loss on the others."""
    from catboost import CatBoostClassifier
    from sklearn.metrics import log_loss

    table = read(source)
    X, y, cut = table.drop(TARGET), table[TARGET].to_numpy(), len(table) * 4 // 5
    texts = [series.name for series in X if series.dtype == pl.String]
    model = CatBoostClassifier(cat_features=texts, verbose=False, allow_writing_files=False).fit(X[:cut], y[:cut])
    if out:
        model.save_model(out)
    return log_loss(y[cut:], model.predict_proba(X[cut:]))


def _loaded(model):
    import joblib

    return joblib.load(model) if isinstance(model, str) else model


def predict(model, source, out):
    model = _loaded(model)
    chances = model.predict_proba(read(source))
    labels = pl.Series("prediction", model.classes_.tolist()).gather(chances.argmax(axis=1))
    pl.DataFrame(chances).with_columns(labels).write_csv(out)


def evaluate(model, source):
    """The nine metrics of `evaluate`, on labels as booleans, which is quickest, and without intervals."""
    from sklearn import metrics as m

    model, table = _loaded(model), read(source)
    chances, truth = model.predict_proba(table)[:, 1], (table[TARGET] == model.classes_[1]).to_numpy()
    ranked = (m.log_loss, m.roc_auc_score, m.brier_score_loss, m.average_precision_score)
    decided = (m.accuracy_score, m.balanced_accuracy_score, m.f1_score, m.precision_score, m.recall_score)
    return [metric(truth, chances) for metric in ranked] + [metric(truth, chances > 0.5) for metric in decided]


def inspect(source):
    from sklearn.metrics import mutual_info_score

    table = read(source)
    print(table.describe(), table.select(pl.all().unique_counts().entropy(2)))
    numbers = pl.selectors.numeric().qcut(32, allow_duplicates=True).to_physical()
    codes = table.with_columns(numbers, pl.selectors.string().cast(pl.Categorical).to_physical())
    print([mutual_info_score(series.to_numpy(), codes[TARGET].to_numpy()) for series in codes])
