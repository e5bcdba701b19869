"""The built-in learners against other implementations, and against their contract."""

from collections import deque
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import classes, values
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import LogisticRegression, Ridge

from outfold.columns.schema import learn_schema
from outfold.columns.target_encoding import TargetEncoder, encode_all
from outfold.folds import Fold, refit_fold
from outfold.learners import matern
from outfold.learners.boosting import Boosting
from outfold.learners.checkpoints import Checkpoints
from outfold.learners.contract import Allowance, Dataset
from outfold.learners.forest import Forest
from outfold.learners.kernel import Kernel
from outfold.learners.linear import Linear
from outfold.learners.network import Network
from outfold.learners.penalty_path import PENALTIES
from outfold.learners.quadratic import Quadratic
from outfold.metrics.for_values import RMSE
from outfold.metrics.lookup import default_metric
from outfold.search.candidate import Candidate
from outfold.target import Target, read_target

NONLINEAR = [
    Forest(),
    Boosting(),
    Boosting(arithmetic=2, crosses=2, grids=2),
    Kernel(),
    Kernel(cell_rows=200),
    Kernel(n_metric_steps=10),
    Network(epochs=60, n_ramps=8),
]
FOLD = Fold(np.arange(600), np.arange(600, 800))


def dataset(X, y, classify, **fit_params):
    target = read_target(y, len(y), classify=classify, **fit_params)
    return Dataset(learn_schema(pd.DataFrame(X))[1], target)


def test_the_quadratic_learner_nears_scikit_learns_with_its_least_shrinkage():
    data = dataset(*classes(3000, 3), classify=True)
    model = Quadratic(stop_at=16).fit(data, refit_fold(np.arange(3000)), Allowance()).model
    X = data.features.standardised
    reference = QuadraticDiscriminantAnalysis().fit(X, data.target.values).predict_proba(X)
    assert np.abs(replace(model, sharpness=1).predict(data.features) - reference).mean() < 0.015


def interaction(n_classes):
    """A target that needs a number and a category together."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=800), "side": random.choice(["up", "down"], 800)})
    y = X["x"] * np.where(X["side"] == "up", 1, -1)
    X["noise"] = np.where(random.random(800) < 0.1, np.nan, random.normal(size=800))
    return dataset(X, pd.qcut(y, n_classes, labels=False) if n_classes else y, bool(n_classes))


@pytest.mark.parametrize("learner", NONLINEAR)
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_fitted_model_learns_and_treats_each_row_alone(learner, n_classes):
    data = interaction(n_classes)
    new, target = data.features.take(FOLD.held_out), data.target.take(FOLD.held_out)
    metric = default_metric(target)

    fit = learner.fit(data, FOLD, Allowance())

    predictions = fit.model.predict(new)
    constant = metric.score(target, np.tile(target.baseline(), (200, 1)))
    assert metric.score(target, predictions) < constant / 3
    assert metric.score(target, fit.held_out) < constant / 3
    assert_allclose(
        fit.model.predict(new.take(np.array([7]))), predictions[[7]], rtol=1e-7, atol=1e-12
    )


@pytest.mark.parametrize("learner", [Linear(), *NONLINEAR])
def test_a_learner_that_is_out_of_time_still_gives_a_model_with_little_work(learner):
    data = interaction(2)

    rushed, whole = (learner.fit(data, FOLD, Allowance(seconds)) for seconds in (1e-9, np.inf))

    assert_allclose(rushed.model.predict(data.features).sum(axis=1), 1, rtol=1e-6)
    assert not np.allclose(rushed.held_out, whole.held_out)


@pytest.mark.parametrize("learner", [Linear(), Linear(method="ridge"), *NONLINEAR])
def test_a_refit_that_ran_out_of_time_is_known_to_be_cut_short(learner):
    data = interaction(2)
    candidate = Candidate("name", "family", learner, deque())
    candidate.fits[0] = FOLD, learner.fit(data, FOLD, Allowance(np.inf))
    refit, every_row = candidate.learner_for(-1), refit_fold(FOLD.train, False)

    rushed, whole = (refit.fit(data, every_row, Allowance(seconds)) for seconds in (1e-9, np.inf))

    assert candidate.is_cut_short(-1, rushed)
    assert not candidate.is_cut_short(-1, whole)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_linear_learner_equals_scikit_learns(n_classes):
    X, y = classes(300, n_classes) if n_classes else values(300)
    data = dataset(X, y, bool(n_classes))
    scaled, penalty = data.features.standardised.astype(float), PENALTIES[2]
    if n_classes:
        expected = LogisticRegression(C=1 / penalty).fit(scaled, y).predict_proba(scaled)
    else:
        expected = Ridge(penalty).fit(scaled, y).predict(scaled)[:, None]

    fit = Linear(stop_at=3).fit(data, refit_fold(np.arange(300)), Allowance())

    assert_allclose(fit.model.predict(data.features), expected, atol=0.01 * expected.std())


@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_forests_arrays_predict_as_scikit_learns_trees_did(n_classes):
    data = interaction(n_classes)
    fit = Forest().fit(data, FOLD, Allowance())  # held-out rows go through scikit-learn
    assert_allclose(fit.model.predict(data.features.take(FOLD.held_out)), fit.held_out, atol=1e-12)


def test_boosting_goes_on_after_a_round_that_finds_no_split():
    x = np.linspace(-1, 1, 800)[np.random.default_rng(0).permutation(800)]
    # With one column, a random threshold often leaves too few rows on one side.
    learner = Boosting(random_splits=True, fewest_in_leaf=30, rate=0.03)
    fit = learner.fit(dataset(x, x, False), FOLD, Allowance())
    assert np.abs(fit.held_out[:, 0] - x[600:]).mean() < 0.03


def gaussian_process(X, y, variance=1.0, noise=0.1):
    kernel = ConstantKernel(variance) * (Matern(np.full(3, 3**0.5), nu=1.5) + WhiteKernel(noise))
    return GaussianProcessRegressor(kernel, optimizer=None).fit(X, y)


def kernel_problem():
    X = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    return X, np.sin(X[:, :1]) + X[:, 1:2] ** 2


def test_the_kernel_solution_equals_a_gaussian_processs():
    X, y = kernel_problem()
    dual = matern.solve(X, y, np.full(500, 0.1), Allowance())
    assert_allclose(dual, gaussian_process(X, y).alpha_, atol=2e-3)


def test_the_length_scale_gradient_equals_a_gaussian_processs():
    X, y = kernel_problem()
    best_variance = (gaussian_process(X, y).alpha_ * y).mean()
    process = gaussian_process(X, y, best_variance)
    _, expected = process.log_marginal_likelihood(process.kernel_.theta, eval_gradient=True)

    by_scale, by_noise = matern.gradient(X, y, 0.1)

    # Ours is of the negative likelihood, and by inverse length scales.
    assert_allclose([*by_scale, -by_noise], expected[1:], rtol=1e-2)


def test_choosing_among_useless_checkpoints_does_not_flatter_them():
    random = np.random.default_rng(0)
    reported, picked = [], []
    for _ in range(30):
        checkpoints = Checkpoints(None, Target(np.zeros(40)), RMSE, None)
        options = random.normal(size=(50, 40, 1))  # each has an expected squared error of 1
        for position, option in enumerate(options, 1):
            checkpoints.offer(position, option.copy)
        reported.append(np.mean(checkpoints.predictions**2))
        picked.append(np.mean(options[int(checkpoints.best) - 1] ** 2))

    assert np.mean(picked) < 0.7
    assert np.mean(reported) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("rows_per_level", [1, 10])
def test_target_encoding_never_shows_a_row_its_own_label_or_group(rows_per_level):
    groups = np.repeat(np.arange(300), rows_per_level)
    y = np.random.default_rng(0).integers(2, size=300)[groups]
    data = dataset({"level": groups}, y, True, groups=groups if rows_per_level > 1 else None)

    encoding, crossed = TargetEncoder(data.features, data.target, seed=0).fit([0])

    assert_array_equal(crossed, 0)
    assert abs(np.corrcoef(encode_all([encoding], data.features)[0][:, 0], y)[0, 1]) > 0.99


def held_out_rmse(learner, X, y):
    data, fold = (
        dataset(X, y, False),
        Fold(np.arange(len(y) - 300), np.arange(len(y) - 300, len(y))),
    )
    return RMSE.score(
        data.target.take(fold.held_out), learner.fit(data, fold, Allowance()).held_out
    )


def test_a_full_metric_finds_a_direction_that_mixes_the_columns():
    X = np.random.default_rng(0).normal(size=(900, 8))
    y = np.sin(X.sum(axis=1))
    assert held_out_rmse(Kernel(n_metric_steps=20), X, y) < 0.5 * held_out_rmse(Kernel(), X, y)


def test_a_grid_finds_small_districts_and_keeps_no_cell_of_one_row():
    random = np.random.default_rng(0)
    X = random.uniform(0, 1, (6000, 2))
    y = random.normal(size=(20, 20))[tuple((20 * X).astype(int).T)]
    data, fold = dataset(X, y, False), Fold(np.arange(5000), np.arange(5000, 6000))
    encodings = Boosting(grids=8, most_rounds=5).fit(data, fold, Allowance()).model.inputs.encodings
    means = encode_all(encodings, data.features.take(fold.held_out))
    assert max(np.corrcoef(each[:, 0], y[5000:])[0, 1] for each in means) > 0.5
    assert all(np.expm1(each.values[:-1, -1]).min() > 2.9 for each in encodings)
