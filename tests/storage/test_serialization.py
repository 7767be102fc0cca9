"""The names in a model file. If this fails, the format has changed: see "Compatibility" in docs/model-file.md."""

from foldwise.storage.serialization import saved_fields

FORMAT = {
    "Model": "schema coding members temperature decision residuals profile fingerprint",
    "Member": "encoder predictor weight bounds trend",
    "Trend": "columns centres slopes clock level season",
    "Level": "knots values",
    "Season": "periods weights",
    "Decision": "positive threshold costs",
    "Costs": "miss false_alarm",
    "Residuals": "rows ranks lowest highest spreads",
    "Profile": "ranges were_complete ellipsoid pairs",
    "Ranges": "seen allowed",
    "Ellipsoid": "columns centres scales precision limit",
    "Pairs": "columns bounds unseen",
    "Fingerprint": "counters",
    "Schema": "columns named targets layout sparse_width",
    "Column": "name kind levels reason format",
    "Spelling": "decimal grouped unit day_first boolean keep_case missing lenient",
    "TargetCoding": "task classes columns names",
    "Encoder": "config transformers",
    "EncoderConfig": "scaling bins max_levels calendar skipped_calendar held hidden extrapolated",
    "NetworkPredictor": "activation weights biases offsets scales epochs history",
    "LinearPredictor": "basis weights remainders uncertainty",
    "Basis": "nodes scales indicators",
    "Uncertainty": "roots spreads degrees_of_freedom null_directions row_weight",
    "MLPClassifier": (
        "hidden activation init dropout optimizer epochs batch_size preprocess bins keep patience validation_size "
        "class_weight n_jobs random_state"
    ),
    "MLPRegressor": (
        "hidden activation init dropout optimizer epochs batch_size preprocess bins keep patience validation_size "
        "n_jobs random_state"
    ),
    "SGD": "learning_rate momentum nesterov weight_decay schedule warmup",
    "Adam": "learning_rate beta1 beta2 weight_decay schedule warmup",
    "BaselineClassifier": "sees_all",
    "BaselineRegressor": "",
    "ConstantPredictor": "values",
    "PolynomialRegressor": "degree alpha max_levels n_jobs",
    "SoftmaxClassifier": "alpha class_weight max_levels n_jobs",
    "NumericScaler": "scaling centres scales limits",
    "PiecewiseLinearEmbedding": "knots knot_counts",
    "MissingIndicator": "has_missing",
    "OneHotEncoder": "code_counts output_indices",
    "CalendarEncoder": "date_columns one_hot",
    "SparsePassthrough": "is_scaled multipliers",
}


def test_the_saved_types_and_their_fields_are_pinned():
    assert saved_fields() == {name: fields.split() for name, fields in FORMAT.items()}
