import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import foldwise as fw
from foldwise.models.params import clone_with_params

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X @ [1, 2, 3]


def test_the_original_keeps_its_nested_objects_and_its_fit():
    original = fw.MLPRegressor(4, epochs=1, optimizer=fw.SGD(0.01, momentum=0.9)).fit(X, Y)
    cloned = clone_with_params(original, {"hidden": 8, "optimizer__learning_rate": 0.5})
    assert (cloned.hidden, cloned.optimizer.learning_rate, cloned.optimizer.momentum) == (8, 0.5, 0.9)
    assert (original.hidden, original.optimizer.learning_rate) == (4, 0.01)
    assert hasattr(original, "model_")
    assert not hasattr(cloned, "model_")


def test_without_params_nothing_is_shared_either():
    original = fw.MLPRegressor([4, 4], optimizer=fw.Adam())
    cloned = clone_with_params(original, {})
    assert cloned.optimizer is not original.optimizer
    assert cloned.hidden is not original.hidden
    assert cloned.hidden == [4, 4]


def test_candidates_do_not_share_an_estimator_from_the_grid():
    ridge = Ridge(alpha=1.0)
    pipeline = Pipeline([("scale", StandardScaler()), ("model", "passthrough")])
    candidates = [clone_with_params(pipeline, {"model": ridge, "model__alpha": alpha}) for alpha in (0.1, 10.0)]
    assert [candidate["model"].alpha for candidate in candidates] == [0.1, 10.0]
    assert ridge.alpha == 1.0
    assert pipeline["model"] == "passthrough"
    assert candidates[0]["scale"] is not pipeline["scale"]


def test_estimators_inside_a_list_of_steps_are_cloned():
    ridge = Ridge(alpha=1.0)
    cloned = clone_with_params(Pipeline([("model", Ridge())]), {"steps": [("model", ridge)], "model__alpha": 5.0})
    assert cloned["model"].alpha == 5.0
    assert ridge.alpha == 1.0


def test_an_unknown_parameter_is_named():
    with pytest.raises(ValueError, match="Invalid parameter 'rate'"):
        clone_with_params(fw.MLPRegressor(), {"optimizer__rate": 0.1})


def test_a_search_trains_each_candidate_at_its_own_learning_rate():
    def search(grid):
        return fw.Search(fw.MLPRegressor(epochs=20), grid, n_jobs=1).fit(X, Y)

    adam = fw.Adam(0.001)
    nested = search({"optimizer": [adam], "optimizer__learning_rate": [1e-6, 0.03]})
    separate = search({"optimizer": [fw.Adam(1e-6), fw.Adam(0.03)]})
    assert nested.results_["validation"].to_list() == separate.results_["validation"].to_list()
    assert nested.best_params_["optimizer__learning_rate"] == 0.03
    assert adam.learning_rate == 0.001
