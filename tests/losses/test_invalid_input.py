"""Invalid input to the public loss functions raises an error that names the entry and the cause."""

import re

import numpy as np
import pandas as pd
import pytest

from foldwise import InputError, losses
from foldwise.losses import binary_crossentropy as binary
from foldwise.losses import categorical_crossentropy as categorical
from foldwise.losses import sparse_categorical_crossentropy as sparse

HALVES = [[0.5, 0.5], [0.5, 0.5]]
NAN = np.nan
INF = np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: binary([1, 0], [0.5, 2.5]), "y_pred[1] is 2.5 … from_logits=True"),
        (lambda: binary([1, 0], [0.5, -0.01], eps=1e-7), "y_pred[1] is -0.01"),
        (lambda: binary([1, -1], [0.5, 0.5]), "y_true[1] is -1 … y_true > 0"),
        (lambda: binary([1, 2], [0.5, 0.5], from_logits=True), "y_true[1] is 2 … sparse_categorical"),
        (lambda: binary([1, 0], [[0.5], [0.5]]), "shape (2,) and y_pred (2, 1)"),
        (lambda: binary([1, 0], HALVES), "y_pred[..., 1]"),
        (lambda: binary(1, NAN, from_logits=True), "y_pred is NaN"),
        (lambda: binary([1, None], [0.5, 0.5]), "y_true[1] is NaN"),
        (lambda: binary([1, 0], np.array([0.5, pd.NA])), "no missing values"),
        (lambda: binary([1, 0], np.ma.array([0.5, 0.5], mask=[0, 1])), "masked"),
        (lambda: binary([], []), "there are no rows"),
        (lambda: binary([1], [0.5], sample_weight=[0]), "weight 0"),
        (lambda: binary([1], [0.5], sample_weight=[-1]), "sample_weight[0] is -1"),
        (lambda: binary([1], [0.5], sample_weight=[NAN]), "sample_weight[0] is nan"),
        (lambda: binary([1, 0], [0.5, 0.5], sample_weight=[[1], [1]]), "sample_weight has shape (2, 1)"),
        (lambda: binary([1], [0.5], reduction="avg"), 'No reduction "avg"'),
        (lambda: binary([1], [0.5], label_smoothing=1.5), "label_smoothing must be"),
        (lambda: binary([1], [0.5], eps=1e-7, from_logits=True), "logits need no clipping"),
        (lambda: binary([1], [0.5], ignore_label=[1, 2]), "ignore_label must be one"),
        (lambda: categorical([0, 1], HALVES), "use sparse_categorical_crossentropy"),
        (lambda: categorical([[1, 1], [0, 1]], HALVES), "y_true[0] sums to 2 … binary_crossentropy"),
        (lambda: categorical([[0, 1], [2, -1]], HALVES), "y_true[1, 0] is 2"),
        (lambda: categorical(np.eye(2), [[0.5, 0.5], [0.5, 0.48]]), "y_pred[1] sums to 0.98"),
        (lambda: categorical([[1], [1]], [[0.3], [0.9]]), "use binary_crossentropy"),
        (lambda: sparse(np.eye(2), HALVES), "use categorical_crossentropy"),
        (lambda: sparse(["a", "b"], HALVES), "np.unique"),
        (lambda: sparse([0, 1], [[0.5, 0.5], [1]]), "rectangular"),
        (lambda: losses.mean_squared_error([1, 2], [[1], [2]]), "must be the same"),
        (lambda: losses.mean_squared_error([1, 2], [1, NAN]), "y_pred[1] is NaN"),
        (lambda: losses.mean_squared_error([INF], [INF]), "y_true[0] is inf"),
        (lambda: losses.sigmoid([0, NAN]), "logits[1] is NaN"),
        (lambda: losses.sigmoid(NAN), "logits is NaN"),
        (lambda: losses.sigmoid(0, n_jobs=0), "n_jobs cannot be 0"),
        (lambda: losses.one_hot([0], 1.5), "n_classes must be a whole number"),
        (lambda: losses.softmax([0, 1], axis=1), "axis=1"),
        (lambda: losses.one_hot([0, 3], 3), "labels[1] is 3 … subtract 1"),
        (lambda: losses.one_hot([0.5]), "labels[0] is 0.5"),
        (lambda: losses.one_hot(-1), "labels is -1"),
    ],
)
def test_the_message_names_the_cause(call, message):
    with pytest.raises(InputError, match=".*".join(map(re.escape, message.split(" … ")))):
        call()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "classes"), [(3, 3), (200_001, 3), (3, 303)])
def test_one_bad_entry_is_found_wherever_it_is(dtype, rows, classes):
    last = rows - 1
    for label, value, from_logits, message in [
        (classes, None, True, "subtract 1"),
        (-100, None, False, "ignore_label=-100"),
        (2.0**40, None, True, "labels run from 0"),
        (0.5, None, True, "whole number"),
        (NAN, None, False, rf"y_true\[{last}\] is NaN"),
        (0, NAN, True, rf"y_pred\[{last}, {classes - 1}\] is NaN"),
        (0, NAN, False, "is NaN"),
        (0, INF, True, r"not \+inf"),
        (0, -0.001, False, "from_logits=True"),
        (0, 0.9, False, "sums to"),
    ]:
        labels = np.zeros(rows)
        values = np.full((rows, classes), 0 if from_logits else 1 / classes, dtype)
        labels[last] = label
        if value is not None:
            values[last, -1] = value
        for options in ({}, {"label_smoothing": 1, "reduction": "none"}, {"sample_weight": np.ones(rows)}):
            with pytest.raises(InputError, match=message):
                sparse(labels, values, from_logits=from_logits, **options)
    masked = np.zeros((rows, classes), dtype)
    masked[last] = -INF
    with pytest.raises(InputError, match=rf"logits\[{last}\] is -inf throughout"):
        losses.sparse_categorical_crossentropy_gradient(np.zeros(rows, int), masked)


@pytest.mark.parametrize(
    ("label", "value", "from_logits"),
    [(2, 0, True), (NAN, 0, True), (1, NAN, True), (-1, 0.5, False), (1, 1.5, False), (0, -1, False), (0, NAN, False)],
)
def test_one_bad_binary_entry_is_found_amid_many(label, value, from_logits):
    labels = np.ones(5000)
    values = np.full(5000, 0.5)
    labels[777] = label
    values[777] = value
    with pytest.raises(InputError, match=r"\[777\] is"):
        binary(labels, values, from_logits=from_logits)


def test_rounding_is_allowed():
    assert sparse([0], [[0.333, 0.333, 0.333]]) == pytest.approx(-np.log(0.333))
    assert binary([1, 0], np.float32([1.0000001, -1e-8])) == 0
    half_precision = losses.softmax(np.random.default_rng(0).standard_normal((50, 1000))).astype(np.float16)
    assert sparse(np.zeros(50, int), half_precision) == pytest.approx(
        -np.log(half_precision[:, 0].astype(float)).mean()
    )


def test_probabilities_given_as_logits_cause_a_warning():
    with pytest.warns(UserWarning, match="applied twice") as caught:
        sparse([0, 1], [[0.2, 0.8], [0.6, 0.4]], from_logits=True)
    assert caught[0].filename == __file__
