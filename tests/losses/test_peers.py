"""The losses against PyTorch and Keras, including the differences that docs/translating.md lists."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from foldwise import losses

pytestmark = pytest.mark.peers


def random_inputs(classes):
    generator = np.random.default_rng(classes)
    logits = generator.standard_normal((37, classes))
    return generator.integers(classes, size=37), generator.dirichlet(np.ones(classes), 37), logits


@pytest.mark.parametrize("classes", [5, 700])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_losses_and_gradients_match_pytorch(classes, reduction):
    import torch
    from torch.nn import functional

    labels, soft, logits = random_inputs(classes)
    weights = np.linspace(0.5, 2, classes)
    smooth = {"label_smoothing": 0.1}
    for name, truth, options, peer, peer_options in [
        ("binary", soft, {}, functional.binary_cross_entropy_with_logits, {}),
        ("categorical", soft, smooth, functional.cross_entropy, smooth),
        (
            "sparse_categorical",
            np.r_[-100, labels[1:]],
            {"ignore_label": -100, **smooth},
            functional.cross_entropy,
            smooth,
        ),
        (
            "sparse_categorical",
            labels,
            {"sample_weight": weights[labels]},
            functional.cross_entropy,
            {"weight": torch.tensor(weights)},
        ),
    ]:
        torch_logits = torch.tensor(logits, requires_grad=True)
        expected = peer(torch_logits, torch.tensor(truth), reduction=reduction, **peer_options)
        expected.sum().backward()
        loss = getattr(losses, f"{name}_crossentropy")
        gradient = getattr(losses, f"{name}_crossentropy_gradient")
        assert_allclose(loss(truth, logits, from_logits=True, reduction=reduction, **options), expected.detach(), 1e-12)
        assert_allclose(gradient(truth, logits, reduction=reduction, **options), torch_logits.grad, 1e-12, 1e-15)


def test_where_pytorch_differs():
    import torch
    from torch.nn import functional

    assert functional.binary_cross_entropy(torch.zeros(1), torch.ones(1)) == 100
    assert functional.cross_entropy(torch.tensor([[0, -np.inf]]), torch.tensor([[1.0, 0]])).isnan()
    assert functional.cross_entropy(torch.zeros(1, 2), torch.tensor([-100])).isnan()


def test_losses_match_keras_with_its_eps(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    import keras

    labels, soft, logits = random_inputs(5)
    logits = logits.astype(np.float32)
    soft = soft.astype(np.float32)
    probabilities = losses.softmax(logits)
    probabilities[0] = np.roll(np.eye(5)[labels[0]], 1)
    smooth = {"label_smoothing": 0.1}
    for loss, peer, truth, options in [
        (losses.binary_crossentropy, keras.losses.BinaryCrossentropy, soft, smooth),
        (losses.categorical_crossentropy, keras.losses.CategoricalCrossentropy, soft, smooth),
        (losses.sparse_categorical_crossentropy, keras.losses.SparseCategoricalCrossentropy, labels, {}),
    ]:
        assert_allclose(loss(truth, probabilities, eps=1e-7, **options), peer(**options)(truth, probabilities), 1e-5)
        options = {"from_logits": True, **options}
        assert_allclose(loss(truth, logits, **options), peer(**options)(truth, logits), 1e-5)
        weights = np.linspace(1, 5, 37)
        ours = loss(truth, logits, sample_weight=weights, **options)
        assert_allclose(ours * weights.mean(), peer(**options)(truth, logits, sample_weight=weights), 1e-5)
    assert_allclose(losses.mean_squared_error(soft, logits), keras.losses.MeanSquaredError()(soft, logits), 1e-5)
    assert keras.losses.binary_crossentropy(soft, probabilities).shape == (37,)
    assert_allclose(keras.losses.categorical_crossentropy(np.eye(2), np.ones((2, 2))), np.log(2), 1e-6)
