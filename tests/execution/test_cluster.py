"""The contract that both executors keep, and what is particular to Dask. All is on loopback."""

import os
import pickle
import socket
import subprocess
import sys
import time
import warnings
from importlib import import_module

import cloudpickle
import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import classes, values
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_info

from outfold import AutoStackClassifier, AutoStackRegressor, StackClassifier, Store, load
from outfold.execution.batch import on_cluster
from outfold.execution.local import LocalExecutor
from outfold.execution.tasks import Task
from outfold.folds import Fold
from outfold.learners.contract import Dataset, FoldFit, loaded
from outfold.target import Target

distributed = pytest.importorskip("distributed")
cloudpickle.register_pickle_by_value(sys.modules[__name__])  # as a notebook's classes travel
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]
SEARCH = {"time_budget": None, "max_models": 8, "include": ["linear", "lightgbm", "extra_trees"]}


@pytest.fixture(scope="module")
def client():
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def expected():
    X, y = classes()
    return AutoStackClassifier(**SEARCH).fit(X, y).predict_proba(X)


class Acts:
    """A learner whose model is whatever `action` returns."""

    foreign = True

    def __init__(self, action):
        self.action = action

    def fit(self, data, fold, allowance):
        return FoldFit(self.action(), data.features[fold.held_out])


class Listed:
    def __init__(self, tasks):
        self.waiting, self.outcomes, self.size = list(tasks), [], len(tasks)

    def next_task(self, has_process):
        return self.waiting.pop(0) if self.waiting and has_process else None

    def record(self, outcome):
        self.outcomes.append(outcome)

    def is_finished(self):
        return len(self.outcomes) >= self.size


def task(action, row=0, **limits):
    return Task("acts", row, Acts(action), Fold(np.arange(2), np.array([row])), **limits)


@pytest.fixture(params=["local", "dask"])
def run(request):
    data = Dataset(np.array([[0], [10], [20], [30], [np.nan]]), Target(np.zeros(5)))

    def run(source):
        executor = LocalExecutor(2, processes=2, supervise=True)
        if request.param == "dask":
            executor = on_cluster(request.getfixturevalue("client"), data)
        assert executor.count_slots() == 2
        executor.run(data, source)
        return {each.task.fold_number: each.result for each in source.outcomes}

    return run


def test_each_task_is_recorded_once_with_its_fit_or_its_error(run):
    def threads():
        return max(each["num_threads"] for each in threadpool_info())

    source = Listed(
        [
            task(threads, 0),
            task(os.getpid, 1),
            task(lambda: 1 / 0, 2),
            task(sys.exit, 3),
            task(int, 4),
        ]
    )

    results = run(source)

    assert len(source.outcomes) == 5
    assert (loaded(results[0].model), results[1].held_out.tolist()) == (1, [[10]])
    assert loaded(results[1].model) != os.getpid()
    assert [type(results[row]) for row in (2, 3, 4)] == [
        ZeroDivisionError,
        RuntimeError,
        ValueError,
    ]


def test_an_agendas_own_error_reaches_the_caller(run):
    source = Listed([task(int)])
    source.record = lambda _: [][0]
    with pytest.raises(IndexError):
        run(source)


def test_a_task_past_its_limit_times_out_and_a_finished_agenda_waits_for_none(run, tmp_path):
    def hang():
        while tmp_path.joinpath("hold").exists():
            time.sleep(0.05)

    tmp_path.joinpath("hold").touch()
    source = Listed([task(hang, 0, most_seconds=0.3), task(hang, 1)])
    source.size = 1
    try:
        results = run(source)
    finally:
        tmp_path.joinpath("hold").unlink()
    assert list(results) == [0] and isinstance(results[0], TimeoutError)


def test_a_search_equals_a_local_one_and_fetches_only_its_members(client, expected, tmp_path):
    X, y = classes()
    model = clone(AutoStackClassifier(client=client, **SEARCH)).fit(X, y)
    model.save(tmp_path / "model.outfold")

    assert_array_equal(model.predict_proba(X), expected)
    assert_array_equal(load(tmp_path / "model.outfold").predict_proba(X), expected)
    idle = [name for name in model.oof_predictions_ if not model.weights_[name]]
    assert idle and not any(
        model.assessment_.stack.candidates.members.bags[name].is_loaded for name in idle
    )
    assert not any(
        "outfold" in str(each)
        for each in client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    )
    model.set_params(keep_rows=True)
    away = pickle.loads(pickle.dumps(model))  # it has no cluster, so it fits a lost model again
    assert_array_equal(*(each.extract(idle[0]).predict_proba(X) for each in (away, model)))


def test_a_hand_built_stack_equals_a_local_one_and_fills_a_store(client, tmp_path):
    X, y = classes()
    stack = StackClassifier(
        [("linear", LogisticRegression()), ("tree", DecisionTreeClassifier())], random_state=0
    )
    local = stack.fit(X, y).predict_proba(X)
    assert_array_equal(
        stack.set_params(client=client, store=tmp_path).fit(X, y).predict_proba(X), local
    )
    assert Store(tmp_path).entries()["fits"].tolist() == [5, 5]


def test_a_worker_with_other_versions_is_named(client):
    def pretend(version):
        import lightgbm

        lightgbm.__version__, before = version, lightgbm.__version__
        return before

    address = next(iter(client.nthreads()))
    real = client.run(pretend, "0.1", workers=[address])[address]
    try:
        with pytest.raises(ValueError, match=rf"{address} has lightgbm 0.1 \(here {real}\)"):
            AutoStackRegressor(client=client).fit(*values())
    finally:
        client.run(pretend, real, workers=[address])


def test_nothing_is_lost_with_a_worker_that_is_killed(client, expected):
    victims = list(client.run(os.getpid).values())[:1]

    def kill(progress):
        if progress.candidate != "linear" and victims:
            psutil.Process(victims.pop()).kill()

    X, y = classes()
    model = AutoStackClassifier(client=client, **SEARCH).fit(X, y, on_progress=kill)

    assert not victims
    assert_array_equal(model.predict_proba(X), expected)
    client.wait_for_workers(2)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_a_scheduler_that_is_not_there_or_no_address_is_a_clear_error(monkeypatch):
    monkeypatch.setattr("outfold.execution.worker_pool._SECONDS_TO_CONNECT", 0.3)
    with pytest.raises(ValueError, match="cannot be reached"):
        AutoStackRegressor(client=f"tcp://127.0.0.1:{free_port()}").fit(*values())
    with pytest.raises(ValueError, match="must be a Dask Client"):
        AutoStackRegressor(client="").fit(*values())


def test_commands_with_folders_of_their_own_serve_the_command_line(outfold, tmp_path, expected):
    X, y = classes()
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet("train.parquet")
    address, started = f"tcp://127.0.0.1:{(port := free_port())}", []
    own = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = {
        "scheduler": ["--port", str(port)],
        "worker": [address, "--nthreads", "2", "--no-nanny"],
    }
    try:
        for name, arguments in commands.items():
            (tmp_path / name).mkdir()
            command = [sys.executable, "-m", "dask", name, *arguments, *own]
            started.append(
                subprocess.Popen(command, cwd=tmp_path / name, stderr=subprocess.DEVNULL)
            )
        search = ["--max-models", 8, "--include", "linear,lightgbm,extra_trees"]
        with warnings.catch_warnings(action="ignore"):
            code, _, messages = outfold(
                "fit", "train.parquet", "--target", "y", *search, "--scheduler", address
            )
    finally:
        for process in started:
            process.kill()
            process.wait()
    assert code == 0, messages
    assert_array_equal(load("train.outfold").predict_proba(X), expected)


def test_a_search_goes_on_when_hung_fits_hold_every_worker(client, tmp_path):
    class Hangs(Ridge):
        def fit(self, X, y):
            while tmp_path.joinpath("hold").exists():
                time.sleep(0.05)

    tmp_path.joinpath("hold").touch()
    settings = {"extra_candidates": [("a", Hangs()), ("b", Hangs())], "max_seconds_per_model": 0.3}
    try:
        with pytest.warns(UserWarning, match="stopped.*will hold a thread"):
            model = AutoStackRegressor(None, max_models=1, client=client, **settings).fit(*values())
    finally:
        tmp_path.joinpath("hold").unlink()
    assert model.weights_["linear"] > 0.9


def test_the_table_of_a_caller_that_vanishes_is_taken_off_the_cluster(client):
    def held():
        return [name for name in client.cluster.scheduler.worker_plugins if "outfold" in name]

    caller = distributed.Client(client.scheduler.address, set_as_default=False)
    executor = on_cluster(caller, Dataset(np.zeros((2, 1)), Target(np.zeros(2))))
    executor._name = "outfold-vanishing"
    executor._send_table({})
    assert held()
    caller.close()
    for _ in range(200):
        time.sleep(0.05 * bool(held()))
    assert not held()


def test_a_model_that_is_slow_to_fetch_arrives(client):
    class Slow:
        def __reduce__(self):
            time.sleep(1.2)
            return bytes, (pickle.dumps("the model"),)

    future = client.submit(lambda: (None, 0, Slow()), pure=False)
    future.exception()  # which waits for it
    assert import_module("outfold.execution.cluster")._OnWorker(future, None, None)() == "the model"


def test_a_scheduler_that_stalls_is_a_clear_error(client, monkeypatch):
    monkeypatch.setattr("outfold.execution.worker_pool._LONGEST_SILENCE", 0.1)
    monkeypatch.setattr(client, "nthreads", lambda: time.sleep(1))
    with pytest.raises(ValueError, match="closed or lost"):
        AutoStackRegressor(client=client).fit(*values())


def test_a_worker_that_cannot_hold_the_table_is_named(client, monkeypatch):
    info = client.scheduler_info(n_workers=-1)
    address, worker = next(iter(info["workers"].items()))
    workers = info["workers"] | {address: worker | {"memory_limit": 100}}
    monkeypatch.setattr(client, "scheduler_info", lambda n_workers: {"workers": workers})
    with pytest.raises(ValueError, match=f"{address} cannot hold"):
        AutoStackRegressor(client=client).fit(*values())
