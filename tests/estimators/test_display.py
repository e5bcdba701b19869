"""What a person sees of a fit and of its results."""

import io
import sys
import time
import types

import pytest
from helpers import Column, values

from outfold import AutoStackRegressor, StackRegressor, progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Slow(Column):
    def fit(self, X, y):
        time.sleep(0.03)
        return super().fit(X, y)


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.001)
    monkeypatch.setattr(progress, "_SECONDS_PER_TICK", 0.01)


def test_a_terminal_shows_the_time_left_and_the_best_score(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    AutoStackRegressor(1, n_jobs=1).fit(*values(2000))
    assert " left, best rmse " in terminal.getvalue()


def test_a_notebook_shows_a_hand_built_fit_on_standard_output(monkeypatch, capsys):
    shell = types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(
        sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell, __version__="9")
    )
    StackRegressor([("slow", Slow())]).fit(*values())
    assert " left" in capsys.readouterr().out
    StackRegressor([("slow", Slow())], verbose=-1).fit(*values())
    assert capsys.readouterr() == ("", "")


def test_a_piped_script_stays_silent(capsys):
    AutoStackRegressor(0.5, n_jobs=1).fit(*values())
    StackRegressor([("slow", Slow())]).fit(*values())
    assert capsys.readouterr() == ("", "")


def test_results_read_as_text_with_numbers_as_people_write_them():
    X, y = values()
    model = AutoStackRegressor(None, max_models=2).fit(X, y * 1e4)
    assert repr(model.estimate_).startswith(f"rmse {round(model.estimate_.value):,} (90%")
    for result in (
        model.estimate_,
        model.verdict_,
        model.diversity(),
        model.evaluate(X[:9], y[:9]),
    ):
        assert repr(result) == str(result) and "e+0" not in repr(result)
        assert type(result).__name__ + "(" not in repr(result)
