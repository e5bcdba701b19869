"""Fold, weight, group and time columns, validation tables, constraints, limits and recipes."""

import json
import time

import numpy as np
import pandas as pd
import pytest
from helpers import NEEDS_BOOSTERS, Spy, classes, values
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from outfold import AutoStackClassifier, AutoStackRegressor, Custom, GreedySelection, load
from outfold.assessment.estimate import cross_fit
from outfold.folds import refit_fold
from outfold.learners.linear import Linear
from outfold.metrics.for_values import RMSE
from outfold.oof import OutOfFold
from outfold.target import Target, read_target

pytestmark = pytest.mark.slow
FAST = {"time_budget": None, "max_models": 2}


def frame(n_rows=120):
    X, y = values(n_rows)
    return pd.DataFrame(X, columns=list("abcd")), y


def only(estimator, **settings):
    own = [("mine", Custom(estimator, raw=True))]
    return AutoStackRegressor(None, max_models=1, include=[], extra_candidates=own, **settings)


def test_a_fold_column_gives_the_folds_and_is_not_needed_later():
    (X, y), folds = frame(), np.arange(120) % 3
    model = only(Ridge(), fold_column="fold").fit(X.assign(fold=np.array(list("xyz"))[folds]), y)
    expected = cross_val_predict(Ridge(), X, y, cv=PredefinedSplit(folds))
    assert_allclose(model.oof_predictions_["mine"], expected)
    assert model.column_kinds_["fold"] == "ignored"
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(("role", "argument"), [("weight", "sample_weight"), ("group", "groups")])
def test_a_column_does_what_the_argument_does(role, argument):
    (X, y), column = frame(), np.arange(120) % 11
    by_column = AutoStackRegressor(**FAST, **{f"{role}_column": "extra"})
    by_column.fit(X.assign(extra=column), y)
    by_argument = AutoStackRegressor(**FAST).fit(X, y, **{argument: column})
    assert_array_equal(by_column.predict(X), by_argument.predict(X))
    assert by_column.estimate_ == by_argument.estimate_


@pytest.mark.filterwarnings("ignore:Nothing clearly")
def test_with_a_time_column_rows_are_predicted_from_strictly_earlier_ones():
    random = np.random.default_rng(0)
    day = random.integers(30, size=300)
    X = pd.DataFrame({"day": day.astype(float)})
    model = only(Spy(), time_column="day", cv=3).fit(X, random.normal(size=300))

    latest_seen = model.oof_predictions_["mine"]
    assert latest_seen.nunique() == 3
    assert (latest_seen < day)[latest_seen.notna()].all()
    assert latest_seen[day > 16].notna().all()
    assert model.extract("mine").predict(X)[0] == 29


@pytest.mark.filterwarnings("ignore:Nothing clearly")
@pytest.mark.parametrize("budget", [None, 20])
def test_no_member_trains_on_the_validation_table(budget):
    X = pd.DataFrame({"row": np.arange(100.0)}, index=np.arange(100) + 500)
    y = np.random.default_rng(0).normal(size=100)
    model = only(Spy()).set_params(time_budget=budget)
    model.fit(X[:70], y[:70], validation=(X[70:], y[70:]))
    assert model.oof_predictions_["mine"].to_dict() == dict.fromkeys(range(570, 600), 69)
    assert model.extract("mine").predict(X)[0] == 69


def test_the_blend_and_the_estimate_come_from_the_validation_table():
    X, y = frame(600)
    y -= y[300:].mean()
    model = AutoStackRegressor(None, max_models=1)
    model.fit(X[:300], y[:300], validation=(X[300:].iloc[:, ::-1], 2 * y[300:]))
    assert model.weights_["linear"] == pytest.approx(2, abs=0.05)
    assert model.estimate_.value == pytest.approx(20, rel=0.15)  # twice the noise


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"fold_column": "aa"}, {}, r"fold column 'aa' is not in X \(did you mean 'a'"),
        ({"fold_column": "a"}, {}, "needs a few that repeat"),
        ({"time_column": "word"}, {}, "must hold numbers or dates"),
        ({"group_column": "gap"}, {}, "blank in 120 rows"),
        ({"fold_column": "word", "cv": 3}, {}, "Both cv and a fold column"),
        ({"group_column": "word"}, {"groups": np.arange(120)}, "not both"),
        ({"monotone": {"word": 1}}, {}, "Only a dense number"),
        ({"monotone": {"a": 2}}, {}, "map column names to 1"),
        ({"monotone": {"a": 1}, "include": ["mlp"]}, {}, "'mlp' cannot keep"),
        ({"monotone": {"a": 1}, "final_estimator": Ridge()}, {}, "could break monotone"),
        ({"monotone": {"a": 1}, "extra_candidates": [("r", Ridge())]}, {}, "cannot be promised"),
        ({"max_seconds_per_model": 0}, {}, "positive number of seconds"),
        ({}, {"validation": frame()[0]}, r"must be \(X, y\)"),
    ],
)
def test_bad_controls_are_named(settings, arguments, message):
    X, y = frame()
    X = X.assign(word=["p", "q"] * 60, gap=np.nan)
    with pytest.raises(ValueError, match=message):
        AutoStackRegressor(**settings).fit(X, y, **arguments)


@pytest.mark.parametrize("metric", ["log_loss", "rmse", "mae", "poisson"])
@NEEDS_BOOSTERS
def test_monotonic_constraints_hold_for_every_member_and_the_stack(metric):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(-2, 2, (400, 3)).round(1), columns=["up", "down", "free"])
    X.insert(0, "shop", random.choice(list("pqr"), 400))
    if metric == "rmse":  # text makes the boosters' input sparse
        X["note"] = [f"a visit on day {day}" for day in random.integers(10, 20, size=400)]
    # The truth breaks both constraints in places.
    y = np.sin(3 * X["up"]) + X["up"] - X["down"] * (1 + X["free"]) + 10
    kind = AutoStackClassifier if metric == "log_loss" else AutoStackRegressor
    model = kind(None, max_models=18, include=["all"], cv=2, metric=metric)
    model.set_params(column_kinds={"note": "text"} if "note" in X else None)
    model.set_params(monotone={"up": 1, "down": -1}).fit(X, y > 10 if metric == "log_loss" else y)

    assert {"lightgbm_arithmetic", "xgboost", "catboost", "glm"} < set(model.oof_predictions_)
    grid = X.loc[np.repeat(np.arange(15), 50)]
    for fitted in (model, *map(model.extract, model.oof_predictions_)):
        for column, sign in (("up", 1), ("down", -1)):
            moved = grid.assign(**{column: np.tile(np.arange(-25, 25) / 8, 15)})
            output = (
                fitted.predict_proba(moved)[:, 1] if metric == "log_loss" else fitted.predict(moved)
            )
            steps = sign * np.diff(output.reshape(15, 50))
            assert steps.min() > -1e-6, fitted.weights_
            assert steps.max() > 0


class Greedy(RegressorMixin, BaseEstimator):
    def __init__(self, megabytes=0, seconds=0, from_rows=0):
        self.megabytes = megabytes
        self.seconds = seconds
        self.from_rows = from_rows

    def fit(self, X, y):
        held = np.ones(self.megabytes * 2**17)
        time.sleep(self.seconds * (len(X) >= self.from_rows))
        self.ridge_ = Ridge(1 + held[:1].sum()).fit(X, y)
        return self

    def predict(self, X):
        return self.ridge_.predict(X)


def test_a_candidate_that_breaks_its_limit_is_recorded_and_the_search_goes_on():
    own = [("fat", Greedy(400, 600)), ("slow", Greedy(0, 600)), ("modest", Greedy(20))]
    model = AutoStackRegressor(**FAST, extra_candidates=own)
    with pytest.warns(UserWarning, match="'(fat|slow)' stopped"):
        model.set_params(max_megabytes_per_model=200, max_seconds_per_model=4).fit(*values())

    board = model.leaderboard()
    assert "more than its 200 MB" in board.loc["fat", "reason"]
    assert "still running" in board.loc["slow", "reason"]
    assert set(board.drop(["fat", "slow"])["state"]) == {"finished"}


def test_the_finished_folds_of_a_stopped_candidate_still_earn_weight():
    X, y = values(400)
    folds = [
        (np.setdiff1d(np.arange(400), held), held) for held in np.split(np.arange(400), [150, 300])
    ]
    own = [("late", Greedy(seconds=600, from_rows=300))]  # only the last fold hangs
    model = AutoStackRegressor(None, max_models=1, include=["extra_trees"], extra_candidates=own)
    with pytest.warns(UserWarning, match="'late' stopped.* 2 finished folds"):
        model.set_params(cv=folds, max_seconds_per_model=2).fit(X, y)
    assert model.weights_["late"] > 0.7


def test_a_subsample_keeps_a_rare_class_and_its_odds():
    target = read_target(np.arange(50_000) < 60, 50_000, classify=True)
    rows, sample = Linear(most_rows=1000)._training_rows(target, refit_fold(np.arange(50_000)))
    assert (rows < 60).sum() == 60
    assert sample.baseline()[1] == pytest.approx(60 / 50_000, rel=0.1)


@pytest.mark.parametrize("final_estimator", [None, GreedySelection(max_members=2)])
def test_a_recipe_trains_the_same_stack_again(final_estimator, tmp_path):
    X, y = classes(300)
    model = AutoStackClassifier(None, max_models=5, metric="f1", final_estimator=final_estimator)
    model.fit(X, y).save(tmp_path / "model")
    recipe = load(tmp_path / "model").recipe(tmp_path / "recipe.json")

    again = clone(AutoStackClassifier(from_recipe=tmp_path / "recipe.json")).fit(X, y)

    assert recipe == model.recipe() == json.loads((tmp_path / "recipe.json").read_text())
    assert again.weights_ == {name: weight for name, weight in model.weights_.items() if weight}
    assert_allclose(again.predict_proba(X), model.predict_proba(X))
    assert_array_equal(again.predict(X), model.predict(X))


def test_the_recipe_of_a_timed_search_is_repeatable_on_new_data():
    X, y = values(1500)
    recipe = AutoStackRegressor(1.5).fit(X[:300], y[:300]).recipe()
    one, two = (
        AutoStackRegressor(from_recipe=recipe, n_jobs=jobs).fit(X[300:900], y[300:900] + 1000)
        for jobs in (1, 2)
    )
    assert_array_equal(one.predict(X), two.set_params(n_jobs=1).predict(X))  # in the same batches
    assert one.score(X[900:], y[900:] + 1000) > 0.95


def test_a_recipe_with_an_own_estimator_needs_it_again():
    X, y = values()
    own = [("ridge", Custom(Ridge(1e5), {"alpha": [1e5, 0.01]}))]
    model = AutoStackRegressor(None, max_models=8, include=[], extra_candidates=own).fit(X, y)
    with pytest.raises(ValueError, match="Pass that estimator in extra_candidates"):
        AutoStackRegressor(from_recipe=model.recipe()).fit(X, y)
    again = AutoStackRegressor(from_recipe=model.recipe(), extra_candidates=own).fit(X, y)
    assert_allclose(again.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade outfold"),
        ({"task": "classification"}, "is for classification"),
        ({"members": [{"name": "a"}]}, "lacks 'family'"),
        ({"members": []}, "needs members"),
    ],
)
def test_a_bad_recipe_is_named(change, message):
    recipe = AutoStackRegressor(None, max_models=1).fit(*values()).recipe()
    with pytest.raises(ValueError, match=message):
        AutoStackRegressor(from_recipe=recipe | change).fit(*values())


def test_a_loaded_model_is_evaluated_with_its_recipes_metric_and_weight_column(tmp_path):
    X, y = frame(200)
    X["w"] = np.arange(200) % 4
    recipe = AutoStackRegressor(**FAST, metric="mae", weight_column="w").fit(X, y).recipe()
    AutoStackRegressor(from_recipe=recipe).fit(X[:100], y[:100]).save(tmp_path / "model")
    model = load(tmp_path / "model")

    evaluation = model.evaluate(X[100:], y[100:])

    expected = np.average(np.abs(model.predict(X[100:]) - y[100:]), weights=X["w"][100:])
    assert (evaluation.rows, evaluation.score.value) == (75, pytest.approx(expected))


@pytest.mark.parametrize("final_estimator", ["best_of_family", GreedySelection(), Ridge()])
def test_a_timed_search_takes_any_final_estimator(final_estimator):
    X, y = values(300)
    model = AutoStackRegressor(0.5, final_estimator=final_estimator).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.9
    assert "stack_chosen" in model.leaderboard().index


def test_in_time_order_the_estimate_keeps_times_and_groups_whole():
    random = np.random.default_rng(0)
    times, groups = np.sort(random.integers(7, size=200)), random.integers(150, size=200)
    table = OutOfFold({"a": np.zeros((200, 1))}, {}, Target(np.zeros(200), groups=groups), times)

    def predict(train, test):
        assert times[train].max() < times[test].min()
        assert not set(groups[train]) & set(groups[test])
        return (np.zeros((len(test), 1)),) * 2

    assert len(cross_fit(table, RMSE, predict).rows) > 100
