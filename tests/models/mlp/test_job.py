import numpy as np
import pytest

import foldwise as fw
from foldwise.data.dataset.dataset import Dataset
from foldwise.data.dataset.holdout import Fold
from foldwise.models.jobs import Checkpoint, FitRequest

X = np.random.default_rng(0).normal(size=(60, 2))
Y = X[:, 0] * X[:, 1]
NETWORK = fw.MLPRegressor(4, epochs=20)
DATASET = Dataset.of(X, Y, NETWORK.target_coding_for(Y))
FIRST_FOLD = Fold(np.arange(10, 60), np.arange(10))
LAST_FOLD = Fold(np.arange(50), np.arange(50, 60))


def checkpoints_of(job):
    return [event.member.predictor for event in job.run(DATASET) if isinstance(event, Checkpoint)]


def test_without_checkpoints_a_fold_model_is_a_plain_fit():
    (job,) = NETWORK.jobs(FitRequest([{}], [LAST_FOLD]), DATASET)
    (predictor,) = checkpoints_of(job)
    np.testing.assert_equal(predictor.weights, fw.MLPRegressor(4, epochs=20).fit(X[:50], Y[:50]).weights_)


def test_checkpoints_are_spread_over_the_epochs():
    (job,) = NETWORK.jobs(FitRequest([{}], [LAST_FOLD], checkpoints=True), DATASET)
    assert [predictor.epochs for predictor in checkpoints_of(job)] == [2, 4, 7, 10, 15, 20]


def test_a_folds_model_does_not_depend_on_its_position_in_the_request():
    (alone,) = NETWORK.jobs(FitRequest([{}], [LAST_FOLD], checkpoints=True), DATASET)
    _, second = NETWORK.jobs(FitRequest([{}], [FIRST_FOLD, LAST_FOLD], checkpoints=True), DATASET)
    np.testing.assert_equal(checkpoints_of(second)[-1].weights, checkpoints_of(alone)[-1].weights)


@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_with_a_generator_a_folds_model_does_not_depend_on_which_job_runs_first(generator, order):
    def network():
        return fw.MLPRegressor(4, epochs=5, random_state=generator(0))

    folds = [FIRST_FOLD, LAST_FOLD]
    jobs = network().jobs(FitRequest([{}], folds), DATASET)
    for index in order:
        (predictor,) = checkpoints_of(jobs[index])
        rows = folds[index].train
        np.testing.assert_equal(predictor.weights, network().fit(X[rows], Y[rows]).weights_)
