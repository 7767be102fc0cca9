import numpy as np
import pytest

from foldwise.data.dataset.task import guess_task, make_target_coding


@pytest.mark.parametrize(
    ("y", "task", "is_single_label"),
    [
        (["no", "yes", "no"], "binary", True),
        ([1, 2, 3, 1, 2, 3], "multiclass", True),
        ([[0.2, 0.8], [0.7, 0.3]], "multiclass", True),
        ([[1, 1], [0, 1], [0, 0]], "multilabel", False),
        ([0.1, 0.7, 2.5], "regression", False),
    ],
)
def test_the_task_is_inferred_from_the_target(y, task, is_single_label):
    coding = make_target_coding(y, guess_task(y))
    assert coding.task == task
    assert coding.is_single_label == is_single_label


@pytest.mark.parametrize("count", [1, 5, 250])
def test_the_top_classes_are_those_of_a_stable_sort(count):
    y = np.arange(300).astype(str)
    coding = make_target_coding(y, guess_task(y))
    logits = np.random.default_rng(0).integers(50, size=(4, 300)).astype(float)
    expected = [sorted(range(300), key=lambda index: -row[index])[:count] for row in logits]
    assert coding.ranking(logits, count).tolist() == expected
