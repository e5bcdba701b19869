"""Families, tuning, users' own estimators, and the leaderboard."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import NEEDS_BOOSTERS, classes, values, with_boosters
from numpy.testing import assert_allclose, assert_array_equal
from optuna.distributions import FloatDistribution
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.metrics import accuracy_score, log_loss, mean_poisson_deviance, roc_auc_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

from outfold import AutoStackClassifier, AutoStackRegressor, Custom, GreedySelection, extras, load
from outfold.columns.schema import learn_schema
from outfold.extras import EXTRAS
from outfold.folds import Fold, refit_fold
from outfold.learners.classic_families import ClassicLinear
from outfold.learners.contract import Allowance, Dataset
from outfold.learners.linear import Linear
from outfold.learners.penalty_path import PENALTIES
from outfold.learners.registry import FAMILIES
from outfold.metrics.contract import Objective
from outfold.search.spaces import Space
from outfold.search.studies import Study
from outfold.target import read_target

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("families")]  # fixtures are fitted once
EACH_FAMILY = [with_boosters(name) if name in EXTRAS else name for name in FAMILIES]


def mixed(n_rows, width, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    X["shop"] = random.choice(list("pqrs"), n_rows)
    y = X["a"] + (X["shop"] == "p") + random.normal(scale=0.2, size=n_rows)
    X.loc[::9, "b"] = np.nan
    return X, np.digitize(y, [0.2] if width == 2 else [-0.3, 0.7]) if width else y


def dataset(X, y, width):
    return Dataset(learn_schema(pd.DataFrame(X))[1], read_target(y, len(y), classify=bool(width)))


@pytest.fixture(scope="module")
def everything():
    model = AutoStackClassifier(None, max_models=len(FAMILIES), include=["all"], cv=2)
    return model.fit(*mixed(400, 3))


@pytest.mark.parametrize("family", EACH_FAMILY)
def test_each_family_can_be_taken_out_saved_and_loaded(everything, family, tmp_path):
    new, truth = mixed(300, 3, seed=1)
    alone = everything.extract(family)
    alone.save(tmp_path / "model")

    assert alone.weights_ == {family: 1}
    assert log_loss(truth, alone.predict_proba(new)) < 0.7  # guessing gives 1.1
    assert_array_equal(load(tmp_path / "model").predict_proba(new), alone.predict_proba(new))
    assert_allclose(alone.predict_proba(new[7:8]), alone.predict_proba(new)[7:8], atol=1e-6)


@pytest.mark.parametrize("width", [0, 2, 3])
@pytest.mark.parametrize("name", EACH_FAMILY)
def test_settings_from_anywhere_in_a_familys_space_fit(name, width):
    family, data = FAMILIES[name], dataset(*mixed(120, width), width)
    if family.is_for_classes and not width:
        pytest.skip("for classes only")
    # The last class is never trained on.
    train = np.flatnonzero(data.target.values[:90] < 2) if width else np.arange(90)
    study = Study(family.space, seed=width)
    for number in range(2):
        learner = replace(family.learner, **(study.ask(str(number)) or {}))
        fit = learner.fit(data, Fold(train, np.arange(90, 120)), Allowance())
        assert np.isfinite(fit.held_out).all()
        assert not width or np.allclose(fit.held_out.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("features", ["all", "selected", "pca", "kernel", "polynomial"])
@pytest.mark.parametrize("scaling", ["standard", "robust", "quantile"])
def test_preprocessing_is_fitted_on_the_folds_own_rows(features, scaling):
    X, y = mixed(300, 0)
    altered = X.assign(a=X["a"].where(X.index < 200, 1000), b=X["b"].where(X.index < 200, -50))
    learner, rows = ClassicLinear(features=features, scaling=scaling), np.arange(200)
    fits = [
        (learner.fit(data, refit_fold(rows), Allowance()), data.features.take(rows))
        for data in (dataset(X, y, 0), dataset(altered, y.where(X.index < 200, 0), 0))
    ]
    first, second = (fit.model.predict(table)[:, 0] for fit, table in fits)
    assert_allclose(first, second, atol=1e-6)
    assert np.corrcoef(first, y[:200])[0, 1] > 0.85


def test_the_elastic_net_equals_scikit_learns():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 12))
    data = dataset(X, X[:, 0] - 0.5 * X[:, 1] + random.normal(size=300), 0)
    model = Linear(l1_share=0.8, stop_at=3).fit(data, refit_fold(np.arange(300)), Allowance()).model

    goal = model.link.goal(data.target)[:, 0]
    reference = ElasticNet(PENALTIES[2] / 300, l1_ratio=0.8).fit(data.features.standardised, goal)
    assert_allclose(model.coefficients[:, 0], reference.coef_, atol=3e-3)
    assert (model.coefficients == 0).sum() == (reference.coef_ == 0).sum() > 4


def test_an_absent_extra_is_left_out_unless_asked_for(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match="pip install catboost"):
        AutoStackRegressor(include=["catboost"]).fit(*values())
    others = [name for name in FAMILIES if name not in ("linear", "catboost")]
    model = AutoStackRegressor(None, max_models=2, exclude=others).fit(*values())
    assert set(model.leaderboard()["family"]) == {"linear", "stack"}


@NEEDS_BOOSTERS
def test_an_installed_extra_joins_the_search():
    exclude = ["linear", "lightgbm", "mlp", "kernel_ridge", "extra_trees"]
    model = AutoStackRegressor(None, max_models=4, exclude=exclude, cv=2).fit(*values())
    assert {"xgboost", "catboost"} < set(model.oof_predictions_)


def test_a_family_that_cannot_do_the_job_is_named():
    X, y = values()
    with pytest.raises(ValueError, match="'naive_bayes' is for classification only"):
        AutoStackRegressor(include=["naive_bayes"]).fit(X, y)
    with pytest.raises(ValueError, match="'knn' cannot take row weights"):
        AutoStackRegressor(include=["knn"]).fit(X, y, sample_weight=np.ones(len(y)))


def test_the_leaderboard_has_both_stacks_and_several_metrics(everything):
    board, y = everything.leaderboard(), mixed(400, 3)[1]
    oof = everything.oof_predictions_["svm"].to_numpy()

    assert board.loc["svm", "log_loss"] == pytest.approx(log_loss(y, oof))
    assert board.loc["svm", "accuracy"] == pytest.approx(accuracy_score(y, oof.argmax(axis=1)))
    assert board.loc["stack_all", "log_loss"] == pytest.approx(everything.estimate_.value)
    assert (board[["fit_seconds", "predict_ms"]] > 0).all(axis=None)
    assert board["weight"].dropna().to_dict() == everything.weights_
    assert board.loc["stack_best_of_family", "family"] == "stack"


def test_the_best_of_family_stack_has_only_each_familys_best():
    model = AutoStackClassifier(None, max_models=6, include=["lightgbm", "linear"], cv=2)
    board = model.fit(*classes(300)).leaderboard().query("family != 'stack'")
    members = {name for name, w in model.extract("stack_best_of_family").weights_.items() if w}
    assert members <= set(board.groupby("family")["log_loss"].idxmin())
    assert min(model.extract("stack_all").weights_.values()) >= 0


def test_greedy_selection_has_a_cap_on_members(everything):
    greedy = everything.recombine(GreedySelection(max_members=2))
    assert len(greedy.weights_) == len(FAMILIES)
    assert sum(weight > 0 for weight in greedy.weights_.values()) <= 2
    assert greedy.leaderboard().loc["stack_chosen", "log_loss"] == greedy.estimate_.value


def test_a_misspelt_row_gets_a_near_match(everything):
    with pytest.raises(ValueError, match="did you mean 'knn'"):
        everything.extract("kn")


@pytest.fixture(scope="module")
def tuned():
    """Noisy enough that one neighbour is far from the best."""
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 1))
    own = Custom(KNeighborsRegressor(1), {"n_neighbors": (1, 300, "log"), "p": [1, 2]})
    model = AutoStackRegressor(None, max_models=24, include=[], extra_candidates=[("near", own)])
    return model.fit(X, X[:, 0] + random.normal(size=500))


def test_a_search_space_is_tuned_and_poor_trials_are_dropped_early(tuned):
    board = tuned.leaderboard().query("family == 'near'")
    dropped = board[board["state"] == "dropped"]
    assert len(board) == 25
    assert board["rmse"].min() < 1.08 < 1.3 < board.loc["near", "rmse"]
    assert {1, 2} <= set(dropped["fits"])
    with pytest.raises(ValueError, match="no model to take out"):
        tuned.extract(dropped.index[0])


def test_the_estimate_leaves_out_the_rows_that_steered_the_tuning(tuned):
    fit = tuned.assessment_.stack.cross_fit
    unseen = ~tuned.assessment_.stack.candidates.steering[fit.rows]
    errors = (fit.predictions[:, 0] - fit.target.values)[unseen]
    assert unseen.sum() == 300  # three folds of five
    assert tuned.estimate_.value == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_tuning_does_not_depend_on_n_jobs():
    X, y = mixed(200, 2)
    one, two = (
        AutoStackClassifier(None, max_models=22, include=["glm", "extra_trees"], n_jobs=jobs).fit(
            X, y
        )
        for jobs in (1, 2)
    )
    assert "dropped" in set(one.leaderboard()["state"])
    assert one.recipe() == two.recipe()
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))


def test_a_timed_search_tunes_and_ends_when_the_space_is_used_up():
    own = Custom(Ridge(1e4), {"alpha": [1e4, 100, 0.1]})
    model = AutoStackRegressor(600, include=[], extra_candidates=[("ridge", own)]).fit(*values())
    assert (model.leaderboard()["family"] == "ridge").sum() == 3
    assert model.score(*values()) > 0.95


def test_the_forms_of_a_search_space():
    dimensions = {"n": stats.randint(2, 5), "x": stats.uniform(10, 2), "y": FloatDistribution(0, 1)}
    assert Space(dimensions).settings({"n": 0.5, "x": 0.25, "y": 0.3}) == {
        "n": 3,
        "x": 10.5,
        "y": 0.3,
    }
    for space, message in (({"alpha": (0, 1, "log")}, "low above 0"), ({"alfa": [1]}, "'alpha'")):
        with pytest.raises(ValueError, match=message):
            AutoStackRegressor(extra_candidates=[("r", Custom(Ridge(), space))]).fit(*values())


def test_an_estimator_can_ask_for_the_original_frame(make_frame, tmp_path):
    X, y = mixed(200, 0)
    columns = X.assign(w=1.0).to_dict("list")
    by_name = make_column_transformer((OneHotEncoder(), ["shop"]), ("passthrough", ["a"]))
    own = [("mine", Custom(make_pipeline(by_name, Ridge()), raw=True))]
    model = AutoStackRegressor(
        None, max_models=1, include=[], extra_candidates=own, weight_column="w"
    )
    model.fit(make_frame(columns), y).save(tmp_path / "model")

    expected = make_pipeline(by_name, Ridge()).fit(X, y).predict(X)
    assert_allclose(model.extract("mine").predict(X.iloc[:, ::-1]), expected)
    assert_allclose(load(tmp_path / "model").predict(X), model.predict(X))


def test_an_estimator_with_only_decision_values_is_calibrated():
    X, y = classes(300)
    own = [("svm", Custom(SVC(), {"C": [0.1, 10]}))]
    model = AutoStackClassifier(None, max_models=2, include=[], extra_candidates=own).fit(X, y)
    assert roc_auc_score(y, model.oof_predictions_["svm"][:, 1]) > 0.85
    assert "failed" not in set(model.leaderboard()["state"])


class Unlisted(Ridge):
    pass


def test_a_type_that_is_not_allowed_loads_only_when_trusted(tmp_path):
    X, y = values()
    model = AutoStackRegressor(None, max_models=1, include=[], extra_candidates=[("u", Unlisted())])
    model.fit(X, y).save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"not on the allow-list: test_families\.Unlisted"):
        load(tmp_path / "model")
    loaded = load(tmp_path / "model", trusted=["test_families.Unlisted"])
    assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize(
    "family", ["lightgbm", with_boosters("xgboost"), with_boosters("catboost")]
)
def test_boosters_do_not_overshoot_rare_huge_counts(family):
    random = np.random.default_rng(0)
    X = random.normal(size=(5000, 3))
    means = np.where(X[:, 0] > 2.8, 500, 0.05)
    y = random.poisson(means)
    data = replace(dataset(X, y, 0), objective=Objective("tweedie", 1))
    learner = replace(FAMILIES[family].learner, most_rounds=120)

    fit = learner.fit(data, Fold(np.arange(4000), np.arange(4000, 5000)), Allowance())

    constant = mean_poisson_deviance(y, np.full(len(y), y.mean()))
    assert mean_poisson_deviance(y, fit.model.predict(data.features)[:, 0]) < constant / 3


@pytest.mark.parametrize("far", [1e9, np.inf])
def test_one_far_cell_does_not_erase_its_column_for_scikit_learns_families(far):
    X = np.random.default_rng(0).normal(size=(400, 2)) / 1000
    y = 1000 * X[:, 0]
    X[3, 0] = X[-1, 1] = far
    data, fold = dataset(X, y, 0), Fold(np.arange(300), np.arange(300, 400))
    fit = FAMILIES["decision_tree"].learner.fit(data, fold, Allowance())
    assert np.abs(fit.held_out[:, 0] - y[300:]).mean() < 0.2


def test_a_scipy_distribution_keeps_its_fractions():
    space = Space(
        {"share": stats.rv_discrete(values=([0.1, 0.5], [0.5, 0.5])), "n": stats.randint(1, 5)}
    )
    assert space.settings({"share": 0.9, "n": 0.9}) == {"share": 0.5, "n": 4}
