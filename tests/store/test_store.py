import errno
import functools
import importlib
import json
import logging
import os
import random
import signal
import stat
import subprocess
import sys
import textwrap
import types

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import Spy, classes, values
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict

from outfold import (
    AutoStackClassifier,
    AutoStackRegressor,
    Average,
    BlendRegressor,
    Custom,
    GreedySelection,
    NonNegative,
    StackRegressor,
    Store,
)
from outfold.execution import local, tasks
from outfold.store.fingerprint import Fingerprint

pytestmark = pytest.mark.slow
FITS = []
logging.getLogger("fits").addFilter(lambda record: FITS.append(record.msg))


class Counted(Ridge):
    def fit(self, X, y, sample_weight=None):
        logging.getLogger("fits").warning(self.alpha)
        return super().fit(X, y, sample_weight)


@pytest.fixture
def store(tmp_path):
    FITS.clear()
    return tmp_path / "store"


def stack(store, *alphas, **settings):
    members = [(f"ridge{alpha}", Counted(alpha)) for alpha in alphas]
    return StackRegressor(members, store=store, **settings)


def test_only_what_is_new_is_fitted(store):
    X, y = values()
    first = stack(store, 1, 2).fit(X, y)
    assert_array_equal(stack(store, 1, 2).fit(X, y).predict(X), first.predict(X))
    stack(store, 2).fit(X, y)
    assert sorted(FITS) == [1] * 5 + [2] * 5

    stack(store, 3, 1, 2).fit(X, y)
    assert FITS[10:] == [3] * 5


def test_five_combiners_cost_the_member_fits_of_one(store):
    combiners = [Average(), NonNegative(), GreedySelection(), Ridge(), Ridge(9)]
    GridSearchCV(stack(store, 1), {"final_estimator": combiners}, cv=2, refit=False).fit(*values())
    assert len(FITS) == 2 * 5


def test_frozen_members_are_not_fitted_again_and_the_blend_gets_every_row(store):
    X, y = values()
    blend = BlendRegressor([("ready", FrozenEstimator(Counted().fit(X[:60], y[:60])))], store=store)
    search = GridSearchCV(blend, {"final_estimator": [None, Ridge()]}, cv=2).fit(X[60:], y[60:])
    assert (len(FITS), len(search.best_estimator_.holdout_rows_)) == (1, 60)


@pytest.mark.parametrize(
    "change", ["cell", "label", "weight", "fold", "parameter", "version", None]
)
def test_one_change_misses(store, monkeypatch, change):
    (X, y), weights = values(), np.ones(120)
    folds = list(KFold(2).split(X))
    stack(store, 1, cv=folds).fit(X, y, weights)
    X, y, weights = X.copy(), y.copy(), weights.copy()
    X[7, 1] += 1e-9 * (change == "cell")
    y[7] += 1e-9 * (change == "label")
    weights[7] += change == "weight"
    folds = [(train[int(change == "fold") :], held_out) for train, held_out in folds]
    if change == "version":
        monkeypatch.setattr(sklearn, "__version__", "9.9")

    stack(store, 1, cv=folds).set_params(ridge1__tol=1e-3 if change == "parameter" else 1e-4).fit(
        X, y, weights
    )

    assert len(FITS) == (2 if change is None else 4)


def test_a_splitter_with_no_seed_is_pinned_too(store):
    for _ in range(2):
        stack(store, 1, cv=KFold(3, shuffle=True)).fit(*values())
    assert len(FITS) == 3


def test_tables_count_by_content_in_any_container(make_frame):
    def digest(words):
        return Fingerprint(make_frame({"n": [1, 2], "w": words})).digest

    assert digest(["a", "b"]) == digest(["a", "b"]) != digest(["a", "c"])
    assert digest(["a", None]) != digest(["a", "None"])


def test_values_that_look_alike_differ():
    alike = [1, 1.0, True, "1", [1], (1,), np.ones(1), np.ones((1, 1)), np.ones(1, int), {1: 1}]
    alike += [np.array([each], dtype=object) for each in (1, "1")]
    alike += [sparse.csr_matrix(np.eye(2)), sparse.csr_matrix(np.eye(2)[::-1]), np.log, np.exp]
    assert len({Fingerprint(each).digest for each in alike}) == len(alike)


NOTEBOOK = """
    from sklearn.linear_model import Ridge
    SETTINGS, SCALE, LOG = {"shift": 1}, 2, {"fits": 0}

    def helper(y):
        return y * SCALE + 3

    class Mine(Ridge):
        power, calls = 4, 0

        def fit(self, X, y):
            LOG["fits"] += 1
            type(self).calls += 1
            return super().fit(X, helper(y) + SETTINGS["shift"] + self.power + 5)
"""


@pytest.mark.parametrize("edit", ["1}", "2,", "3", "4,", "5", None])
def test_a_notebook_that_is_run_again_finds_its_fits_unless_it_was_edited(store, edit):
    def run(code):
        cell = {"__name__": "__main__"}
        exec(textwrap.dedent(code), cell)
        StackRegressor([("mine", cell["Mine"]())], cv=2, store=store).fit(*values())
        return cell["LOG"]["fits"], cell["Mine"].calls

    assert run(NOTEBOOK) == (2, 2)
    assert run(NOTEBOOK.replace(edit, f"9{edit}") if edit else NOTEBOOK) == (
        (2, 2) if edit else (0, 0)
    )


@pytest.mark.parametrize("pattern", ["*.fit", "*.model"])
@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:300] + b"!" + b[301:]]
)
def test_a_damaged_entry_is_fitted_again_once(store, pattern, damage):
    X, y = values()
    expected = stack(store, 1).fit(X, y).predict(X)
    path = next(store.rglob(pattern))
    path.write_bytes(damage(path.read_bytes()))

    for _ in range(2):
        assert_array_equal(stack(store, 1).fit(X, y).predict(X), expected)
    assert len(FITS) == 6


def test_a_full_disk_is_reported_and_costs_only_the_fits_that_were_not_kept(store, monkeypatch):
    def fsync(_):
        if len(FITS) > 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        stack(store, 1).fit(*values())
    stack(store, 1).fit(*values())
    assert len(FITS) == 5 + 3 and not list(store.rglob("*.part"))


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_it_is_private_and_takes_over_no_other_folder(store):
    stack(store, 1).fit(*values())
    assert not any(stat.S_IMODE(each.stat().st_mode) & 0o077 for each in [store, *store.rglob("*")])
    with pytest.raises(ValueError, match="not an outfold store"):
        stack(store.parent, 1).fit(*values())
    store.chmod(0o777)
    with pytest.raises(ValueError, match="Others can write"):
        stack(store, 1).fit(*values())
    (store / "outfold-store-2").touch()
    with pytest.raises(ValueError, match="newer format"):
        Store(store).entries()


def test_without_a_store_nothing_is_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    AutoStackRegressor(None, max_models=2).fit(*values())
    StackRegressor([("spy", Spy())]).fit(*values())
    assert not list(tmp_path.iterdir())


def test_it_is_listed_read_and_pruned(store, outfold):
    X, y = values()
    model = stack(store, 1, 2, cv=KFold(3)).fit(X, y)
    entries = {
        each["candidate"]: each for each in json.loads(outfold("store", "list", store, "--json")[1])
    }
    assert [(each["fits"], each["rows"]) for each in entries.values()] == [(3, 120)] * 2
    assert "6 fits" in outfold("store", "list", store)[1]

    assert outfold("store", "prune", store, "--older-than", 1)[0] == 0
    assert outfold("store", "prune", store, entries["ridge1"]["id"])[0] == 0
    assert Store(store).prune(older_than_days=0, keep_predictions=True) > 0

    assert not list(store.rglob("*.model"))
    (entry,) = Store(store).entries().index
    expected = cross_val_predict(Ridge(2), X, y, cv=KFold(3))
    assert_allclose(Store(store).predictions(entry)["prediction"], expected)
    assert model.score(X, y) > 0.9  # a fitted model does not need its store


@pytest.fixture
def built_in_fits(monkeypatch):
    fits, perform = [], tasks.perform

    def counted(task, *others):
        fits.append((task.learner, len(task.fold.train), task.fold.held_out.tobytes()))
        return perform(task, *others)

    for module in (local, tasks):
        monkeypatch.setattr(module, "perform", counted)
    return fits


def test_a_further_budget_builds_on_the_earlier_candidates(store, built_in_fits):
    X, y = classes(300)
    budget = 10  # ample, as a refit that the clock cuts short is dropped, and so made again
    first = AutoStackClassifier(budget, max_models=3, store=store, n_jobs=1).fit(X, y)
    n_before = len(built_in_fits)

    second = AutoStackClassifier(budget, max_models=5, store=store, n_jobs=1).fit(X, y)

    for name, predictions in first.oof_predictions_.items():
        assert_array_equal(second.oof_predictions_[name], predictions)
    assert len(second.oof_predictions_) > len(first.oof_predictions_)
    assert n_before < len(built_in_fits) == len(set(built_in_fits))
    only = AutoStackClassifier(1, max_models=1, include=["linear"], store=store).fit(X, y)
    assert set(only.leaderboard()["family"]) == {"linear", "stack"}


def test_earlier_trials_are_taken_up_and_their_rows_stay_out_of_the_estimate(store):
    settings = {"time_budget": 10, "include": ["glm"], "store": store, "n_jobs": 1}
    first = AutoStackRegressor(max_models=6, **settings).fit(*values())
    second = AutoStackRegressor(max_models=9, **settings).fit(*values())
    trials = [
        {name for name in each.leaderboard().index if "trial" in name} for each in (first, second)
    ]
    assert set() < trials[0] < trials[1]
    assert second.assessment_.contents.n_scored < 120


SEARCH = """
    import os, signal, sys
    from sklearn.datasets import make_regression
    from outfold import AutoStackRegressor
    from outfold.store.fit_cache import FitCache

    def killed_at(count, name):
        real, calls = getattr(os, name), []
        def function(*arguments):
            calls.append(1)
            if len(calls) == count:
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*arguments)
        setattr(os, name, function)

    X, y = make_regression(120, 4, noise=10, random_state=0)
    for count in map(int, sys.argv[2:]):
        if not (child := os.fork()):  # which spares each run the imports
            killed_at(count, "replace")
            settings = {"max_models": 9, "include": ["linear", "lightgbm"], "store": sys.argv[1]}
            AutoStackRegressor(None, **settings).fit(X, y)
            os._exit(0)
        print(os.waitpid(child, 0)[1], flush=True)
        input()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and sends SIGKILL")
def test_a_killed_search_resumes_to_the_same_model_and_repeats_no_fit(store, built_in_fits):
    points = random.Random(0).sample(range(3, 24), 4)
    command = [sys.executable, "-c", textwrap.dedent(SEARCH), store, *map(str, points)]
    finished = {}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as runs:
        for _ in points:
            assert int(runs.stdout.readline()) == signal.SIGKILL
            now = {path: path.stat().st_ino for path in store.rglob("*.fit")}
            assert finished.items() < now.items()  # a fit that is repeated replaces its file
            assert Store(store).entries()["fits"].sum() == len(finished := now)
            print(file=runs.stdin, flush=True)
    X, y = values()
    settings = {"time_budget": None, "max_models": 9, "include": ["linear", "lightgbm"]}

    resumed = AutoStackRegressor(store=store, **settings).fit(X, y)
    n_resumed = len(built_in_fits)
    whole = AutoStackRegressor(**settings).fit(X, y)

    assert n_resumed + len(finished) == len(built_in_fits) - n_resumed
    assert_array_equal(resumed.predict(X), whole.predict(X))
    assert resumed.estimate_ == whole.estimate_


def test_two_processes_share_a_folder(store):
    X, y = values()
    members = [(f"ridge{n}", Ridge(n)) for n in range(1, 9)]
    search = GridSearchCV(
        StackRegressor(members, store=store),
        {"verbose": [0, 0]},
        cv=[(np.arange(100), np.arange(100, 120))],
        n_jobs=2,
        refit=False,
        error_score="raise",
    )

    scores = pd.DataFrame(search.fit(X, y).cv_results_)["mean_test_score"]

    assert scores.nunique() == 1 and Store(store).entries()["fits"].tolist() == [5] * 8


@pytest.mark.parametrize(
    "line",
    [
        "self.SIZE = SIZE",
        "x = config.SIZE",
        "from config import SIZE",
        "x = cached()",
        "config.LOG.append(config.SIZE)",
    ],
)
def test_a_value_counts_however_the_code_reaches_it(line, monkeypatch):
    def digest(size, log):
        config = types.ModuleType("config")
        config.SIZE, config.LOG = size, log
        monkeypatch.setitem(sys.modules, "config", config)
        cell = {"__name__": "__main__", "SIZE": size, "config": config, "cache": functools.cache}
        exec(f"@cache\ndef cached(): return SIZE\ndef fit(self):\n    {line}", cell)
        return Fingerprint(cell["fit"]).digest

    assert digest(1, []) == digest(1, []) != digest(2, [])


@pytest.mark.parametrize("line", ["import first", "from first import SIZE", "from own import sub"])
def test_a_module_counts_before_it_is_imported(line, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "own").mkdir()
    for name in ("first.py", "own/sub.py"):
        (tmp_path / name).write_text("from second import SIZE")
    (tmp_path / "own/__init__.py").touch()

    def digest(size):
        (tmp_path / "second.py").write_text(f"SIZE = {size}")
        sys.modules.pop("own", None)
        cell = {"__name__": "__main__"}
        exec(f"def fit():\n    {line}", cell)
        return Fingerprint(cell["fit"]).digest

    assert digest(1) == digest(1) != digest(22)
    assert "second" not in sys.modules


def test_pruning_leaves_the_users_own_files_and_runs_on_other_folds_apart(store):
    for cv in (2, 3):
        stack(store, 1, cv=cv).fit(*values())
    assert sorted(Store(store).entries()["fits"]) == [2, 3]
    (store / "final").mkdir()
    for name in ("best.model", "best.fit"):
        (store / "final" / name).touch()
        os.utime(store / "final" / name, (0, 0))

    Store(store).prune(older_than_days=0)

    assert sorted(each.name for each in store.glob("*/*")) == ["best.fit", "best.model"]


SETTINGS = {"alpha": 1}


class Configured(Ridge):
    def fit(self, X, y):
        SETTINGS["fit_intercept"] = True
        self.model_ = Ridge(**SETTINGS).fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def test_a_setting_that_the_code_also_writes_to_is_part_of_the_key(store, monkeypatch):
    X, y = values()
    model = StackRegressor([("own", Configured())], cv=KFold(3), store=store).fit(X, y)
    monkeypatch.setitem(SETTINGS, "alpha", 1e4)
    expected = cross_val_predict(Ridge(1e4), X, y, cv=KFold(3))
    assert_allclose(model.fit(X, y).oof_predictions_["own"], expected)


def test_a_raw_candidate_does_not_restart_the_search(store, built_in_fits):
    (X, y), settings = values(), {"max_models": 2, "store": store, "n_jobs": 1}
    AutoStackRegressor(None, **settings).fit(X, y)
    built_in_fits.clear()
    own = [("own", Custom(Ridge(), raw=True))]
    model = AutoStackRegressor(None, extra_candidates=own, **settings).fit(X, y)
    assert "own" in model.oof_predictions_
    assert not [fit for fit in built_in_fits if not fit[0].foreign]


def test_a_warm_worker_runs_a_module_as_it_is_after_a_reload(store, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    code = "from sklearn.linear_model import Ridge\nclass Own(Ridge):\n"
    for answer in (1, 22):
        line = f"    def predict(self, X): return X[:, 0] * 0 + {answer}"
        (tmp_path / "reloaded.py").write_text(code + line)
        importlib.invalidate_caches()
        own = [("own", importlib.reload(importlib.import_module("reloaded")).Own())]
        model = AutoStackRegressor(None, max_models=1, extra_candidates=own, store=store)
        assert set(model.fit(*values()).oof_predictions_["own"]) == {answer}
