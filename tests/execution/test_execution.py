import importlib
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import classes, values
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info

from outfold import AutoStackClassifier, AutoStackRegressor, StackClassifier, StackRegressor
from outfold.columns.schema import learn_schema
from outfold.execution.cores import count_cores
from outfold.execution.local import LocalExecutor
from outfold.execution.tasks import Task
from outfold.folds import Fold
from outfold.learners.contract import Dataset, FoldFit
from outfold.learners.linear import Linear
from outfold.target import Target

pytestmark = pytest.mark.slow
two_cores = pytest.mark.skipif(count_cores(-1) < 2, reason="needs two cores")


def acting(action):
    """An estimator whose class is local, as in a notebook, and whose fit calls `action`."""

    class Acting(RegressorMixin, BaseEstimator):
        def __init__(self, n_jobs=None):
            self.n_jobs = n_jobs

        def fit(self, X, y):
            self.result_ = action(self)
            return self

        def predict(self, X):
            return np.full(len(X), np.nan if self.result_ == "nan" else 0.0)

    return Acting


def meeting(folder):
    """A function that returns once two processes have called it, so a worker must take part."""

    def meet():
        (folder / str(os.getpid())).touch()
        for _ in range(1200):
            if len(list(folder.iterdir())) > 1:
                return os.getpid()
            time.sleep(0.05)
        raise TimeoutError("no second process came")

    return meet


@two_cores
def test_fits_share_two_processes_with_one_thread_each(tmp_path):
    meet = meeting(tmp_path)

    def report(member):
        return meet(), member.n_jobs, max(pool["num_threads"] for pool in threadpool_info())

    stack = StackRegressor([("member", acting(report)(n_jobs=-1))], n_jobs=2).fit(*values())

    fitted = stack.named_estimators_["member"]
    assert len({member.result_[0] for member in fitted}) == 2
    assert {member.result_[1:] for member in fitted} == {(1, 1)}
    assert {member.n_jobs for member in fitted} == {-1}  # given back for prediction


@two_cores
def test_a_stack_does_not_depend_on_n_jobs(tmp_path):
    meet = meeting(tmp_path)

    class Forest(RandomForestClassifier):
        def fit(self, X, y):
            meet()
            return super().fit(X, y)

    X, y = classes()
    members = [("forest", Forest(10)), ("linear", LogisticRegression())]

    two, one = (StackClassifier(members, n_jobs=n, random_state=0).fit(X, y) for n in (2, None))

    assert_allclose(two.predict_proba(X), one.predict_proba(X), rtol=1e-10)


def test_an_untimed_search_does_not_depend_on_n_jobs():
    X, y = classes(300, 3)
    one, two = (AutoStackClassifier(None, max_models=9, n_jobs=n).fit(X, y) for n in (1, 2))
    # Cores also cut a batch into parts, which moves the last bit of a matrix product.
    assert_array_equal(one.predict_proba(X), two.set_params(n_jobs=1).predict_proba(X))


@two_cores
def test_a_member_that_kills_its_process_is_named(tmp_path):
    meet, parent = meeting(tmp_path), os.getpid()
    member = acting(lambda _: meet() == parent or os._exit(1))()
    with pytest.raises(ValueError, match=r"'fatal' failed on fold \d: .*its process died"):
        StackRegressor([("fatal", member)], n_jobs=2).fit(*values())


@two_cores
def test_a_stack_inside_a_parallel_search_takes_only_its_share():
    member = acting(lambda member: member.n_jobs)(n_jobs=-1)

    def threads_used(stack, X, y):
        return stack.named_estimators_["member"][0].result_ * count_cores(-1)

    stack = StackRegressor([("member", member)], n_jobs=-1)
    search = GridSearchCV(stack, {"cv": [2]}, scoring=threads_used, n_jobs=-1, cv=2, refit=False)

    assert search.fit(*values()).best_score_ == 1


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity masks")
def test_an_affinity_mask_limits_the_cores():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert count_cores(-1) == count_cores(64) == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_script_needs_no_main_guard(tmp_path):
    script = """
        from sklearn.datasets import make_regression
        from sklearn.linear_model import Ridge
        from outfold import AutoStackRegressor

        class Mine(Ridge):
            pass

        print("start")
        mine = [("mine", Mine())]
        model = AutoStackRegressor(None, include=[], max_models=1, extra_candidates=mine)
        print(list(model.fit(*make_regression(n_features=3, random_state=0)).weights_))
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("start\n['mine']\n", "")


def test_the_search_goes_on_past_candidates_that_fail():
    extras = [
        ("raises", acting(lambda _: 1 / 0)()),
        ("nan", acting(lambda _: "nan")()),
        ("dies", acting(lambda _: os._exit(1))()),
        ("exits", acting(lambda _: sys.exit(3))()),
        ("ridge", Ridge()),
    ]
    with pytest.warns(UserWarning, match="Candidate '(raises|nan|dies|exits)' failed"):
        model = AutoStackRegressor(None, max_models=1, extra_candidates=extras).fit(*values())

    board = model.leaderboard()
    assert board.loc["ridge", "state"] == "finished"
    assert "ZeroDivisionError" in board.loc["raises", "reason"]
    assert "NaN" in board.loc["nan", "reason"]
    assert "sys.exit(3)" in board.loc["exits", "reason"]
    assert "process died" in board.loc["dies", "reason"]


def test_a_warm_worker_finds_a_module_from_a_folder_added_since(tmp_path, monkeypatch):
    def fit(estimator):
        extras = [("mine", estimator)]
        return AutoStackRegressor(None, max_models=1, include=[], extra_candidates=extras).fit(
            *values()
        )

    fit(Ridge())
    (tmp_path / "late.py").write_text(
        "from sklearn.linear_model import Ridge\nclass Late(Ridge): pass"
    )
    monkeypatch.syspath_prepend(tmp_path)

    assert fit(importlib.import_module("late").Late()).weights_["mine"] > 0.9


def test_a_worker_that_is_killed_while_it_starts_costs_no_candidate():
    class KillsOnArrival(str):
        def __reduce__(self):
            return os._exit, (1,)

    class Tasks:
        def __init__(self):
            self.outcomes, self.end = [], time.monotonic() + 6

        def next_task(self, has_process):
            time.sleep(0.05)
            return Task("linear", 0, Linear(), Fold(np.arange(100), np.arange(100, 120)))

        def record(self, outcome):
            self.outcomes.append(outcome.result)

        def is_finished(self):
            return time.monotonic() > self.end

    X, y = values()
    _, table = learn_schema(pd.DataFrame(X))
    tasks = Tasks()
    executor = LocalExecutor(1, processes=1, modules=[KillsOnArrival()], supervise=True)

    executor.run(Dataset(table, Target(y)), tasks)

    assert {type(result) for result in tasks.outcomes} == {FoldFit}


def test_if_every_candidate_fails_the_error_lists_each_cause():
    extras = [("raises", acting(lambda _: 1 / 0)()), ("nan", acting(lambda _: "nan")())]
    with pytest.raises(ValueError, match=r"(?s)raises: .*ZeroDivisionError.*nan: .*NaN"):
        AutoStackRegressor(None, max_models=1, include=[], extra_candidates=extras).fit(*values())


def test_a_candidate_that_hangs_is_stopped_and_named(tmp_path):
    def hang(_):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(600)

    model = AutoStackRegressor(15, max_models=1, extra_candidates=[("hangs", acting(hang)())])
    with pytest.warns(UserWarning, match="'hangs' stopped"):
        model.fit(*values())

    assert model.leaderboard().loc[["linear", "hangs"], "state"].tolist() == ["finished", "stopped"]
    (started,) = tmp_path.iterdir()
    assert not psutil.pid_exists(int(started.name))


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT to itself")
def test_ctrl_c_keeps_the_best_stack_so_far():
    X, y = values(2000)
    once = threading.Lock()

    def interrupt(_):
        if once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.warns(UserWarning, match="interrupted"):
            model = AutoStackRegressor(600).fit(X, y, on_progress=interrupt)
    finally:
        signal.signal(signal.SIGINT, previous)

    assert len(model.oof_predictions_) < 6
    assert model.score(X, y) > 0.9
