"""A real cluster of two worker processes gives the local run's results, whatever happens to its workers."""

import gc
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

import foldwise as fw
from foldwise.cli.cluster import using_cluster
from foldwise.errors import FitError, InputError

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4))
Y = X[:, 0] * X[:, 1] + X[:, 2] + RNG.normal(size=600)


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def broadcasts(client, monkeypatch):
    """The type names of the objects in each broadcast."""
    recorded_types = []
    scatter = client.scatter

    def recording_scatter(data, **options):
        recorded_types.append([type(item).__name__ for item in data.items])
        return scatter(data, **options)

    monkeypatch.setattr(client, "scatter", recording_scatter)
    return recorded_types


def crashing_ridge(folder, crashing_fits, also_killed=()):
    """Ridge regression that logs the process ID of each remote fit, and kills that process in the fits so numbered."""
    client_pid = os.getpid()

    class CrashingRidge(RegressorMixin, BaseEstimator):
        def __init__(self, alpha=1.0):
            self.alpha = alpha

        def fit(self, X, y):
            if os.getpid() != client_pid:
                with (Path(folder) / "fits").open("a") as log:
                    log.write(f"{os.getpid()}\n")
                    log.flush()
                    pids = (Path(folder) / "fits").read_bytes()[: log.tell()].split()
                if len(pids) in crashing_fits:
                    for other in set(also_killed) - {os.getpid()}:
                        os.kill(other, signal.SIGKILL)
                    os.kill(os.getpid(), signal.SIGKILL)
            self.ridge_ = Ridge(self.alpha).fit(X, y)
            return self

        def predict(self, X):
            return self.ridge_.predict(X)

    return CrashingRidge()


def every_kind_of_run():
    network = fw.MLPRegressor(hidden=(8,), epochs=3)
    polynomials = fw.Search(fw.PolynomialRegressor(), {"degree": [1, 2, 3], "alpha": [0.0, 1.0]})
    return [
        polynomials.fit(X, Y).results_.rows(),
        fw.Search(fw.PolynomialRegressor(), {"degree": [1, 2]}, cv="loo").fit(X, Y).results_.rows(),
        fw.Search(network, {"dropout": [0.0, 0.2]}, drop_hopeless=True).fit(X, Y).results_.rows(),
        fw.cross_validate(fw.SoftmaxClassifier(), X, Y > 0).probabilities.tolist(),
        fw.cross_validate(polynomials, X, Y, metric=lambda y, predicted: np.abs(y - predicted).max()).score,
        fw.bootstrap(Ridge(), X, Y, n_resamples=6),
    ]


def test_searches_and_resampling_equal_the_local_run(broadcasts):
    local = every_kind_of_run()
    assert not broadcasts
    with parallel_config(backend="dask"):
        assert every_kind_of_run() == local
    assert sum(types.count("Dataset") for types in broadcasts) == len(local)


def test_select_sends_the_data_once_and_the_workers_free_it(client, broadcasts):
    local = fw.select(X, Y, order_by=np.arange(len(Y)), cv=3)
    with parallel_config(backend="dask"):
        remote = fw.select(X, Y, order_by=np.arange(len(Y)), cv=3)
    assert remote.to_dict() == local.to_dict()
    assert np.array_equal(remote.model.predict(X), local.model.predict(X))
    assert sum(types.count("Dataset") for types in broadcasts) == 1

    del remote
    gc.collect()
    deadline = time.time() + 20
    while any(client.has_what().values()) and time.time() < deadline:
        time.sleep(0.05)
    assert not any(client.has_what().values())


def test_the_command_line_uses_the_scheduler(client, cluster, penguins_path, tmp_path):
    command = [sys.executable, "-m", "foldwise", "fit", penguins_path, "--target", "species", "--json"]
    with distributed.get_task_stream(client) as stream:
        run = subprocess.run(
            [*command, "--out", tmp_path, "--scheduler", cluster.scheduler_address], capture_output=True, check=True
        )
    assert json.loads(run.stdout) == fw.select(penguins_path, target="species").to_dict()
    assert len({task["worker"] for task in stream.data}) == 2


def test_a_call_from_within_a_dask_task_does_not_deadlock(client):
    def cross_validate_on_cluster(X, y):
        with parallel_config(backend="dask"):
            return fw.cross_validate(Ridge(), X, y).score

    # One outer task for each thread of the cluster, so the fits can run only if those tasks give up their slots.
    outer_tasks = [client.submit(cross_validate_on_cluster, X, Y, pure=False) for _ in range(2)]
    assert [task.result(timeout=120) for task in outer_tasks] == [fw.cross_validate(Ridge(), X, Y).score] * 2


def test_a_cluster_without_workers_is_an_error():
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=0, **loopback) as empty,
        distributed.Client(empty),
        parallel_config(backend="dask", wait_for_workers_timeout=0.1),
        pytest.raises(InputError, match="no worker that answers"),
    ):
        fw.cross_validate(Ridge(), X, Y)


def test_a_worker_with_other_code_is_refused(client, monkeypatch):
    monkeypatch.setattr("foldwise.execution.dask_cluster._source_hash", lambda: "another")
    with parallel_config(backend="dask"), pytest.raises(InputError, match="another version of foldwise"):
        fw.cross_validate(Ridge(), X, Y)


def test_a_scheduler_that_does_not_answer_is_named():
    with socket.socket() as held, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(InputError, match=f'No Dask scheduler answers at "{address}"'), using_cluster(address):
            pass


@pytest.mark.parametrize(("crashing_fit", "kills_all"), [(1, False), (14, False), (14, True)])
def test_results_survive_the_loss_of_workers(client, broadcasts, tmp_path, crashing_fit, kills_all):
    workers = list(client.run(os.getpid).values()) if kills_all else []
    grid = {"alpha": [0.1, 1, 10, 100]}
    with parallel_config(backend="dask"):
        remote = fw.Search(crashing_ridge(tmp_path, {crashing_fit}, workers), grid).fit(X, Y)
    assert remote.results_.equals(fw.Search(Ridge(), grid).fit(X, Y).results_)
    assert len((tmp_path / "fits").read_text().split()) > 20
    assert len(broadcasts) == 2 or not kills_all


def test_a_fit_that_kills_every_worker_ends_in_an_error(client, tmp_path):
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    with parallel_config(backend="dask"), pytest.raises(FitError, match=r"died on one fit|lost every copy"):
        fw.cross_validate(crashing_ridge(tmp_path, range(100)), X, Y, cv=2)
