from itertools import pairwise

import numpy as np
import pytest

from foldwise.kernels.mlp.layout import MLPLayout


@pytest.mark.parametrize("widths", [(1,), (65,), (17, 3), (128, 130, 1), (3, 256, 17, 401)], ids=str)
@pytest.mark.parametrize("n_inputs", [1, 16, 129])
def test_the_views_have_the_layers_shapes_and_do_not_overlap(n_inputs, widths):
    layout = MLPLayout(n_inputs, widths)
    use_counts = np.zeros(layout.size + n_inputs)
    weights = layout.weights(use_counts)
    biases = layout.biases(use_counts)
    assert [view.shape for view in weights] == list(pairwise((n_inputs, *widths)))
    assert tuple(len(view) for view in biases) == widths

    views = [*weights, *biases, layout.input_scales(use_counts)]
    for view in views:
        view += 1
    assert use_counts.max() == 1
    assert use_counts.sum() == sum(view.size for view in views)
