"""Where a simple model is right, the automatic stack must be about as good."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from outfold import AutoStackClassifier, AutoStackRegressor

pytestmark = pytest.mark.slow


def untimed(kind=AutoStackRegressor, max_models=6, **settings):
    return kind(None, max_models=max_models, n_jobs=1, **settings)


def ratio_to(rival, model, X, y, n):
    """Of their errors on the rows after the first `n`."""
    ours, theirs = (
        root_mean_squared_error(y[n:], each.fit(X[:n], y[:n]).predict(X[n:]))
        for each in (model, rival)
    )
    return ours / theirs


def profits(n_rows, noise):
    random = np.random.default_rng(1)
    sales = random.lognormal(10, 1, n_rows)
    X = pd.DataFrame({"sales": sales, "cost": sales * random.uniform(0.5, 1, n_rows)})
    return X, (X["sales"] - X["cost"]).to_numpy() + random.normal(0, noise, n_rows)


def test_a_sum_of_skewed_columns_is_as_good_as_least_squares():
    assert ratio_to(LinearRegression(), untimed(), *profits(1500, noise=80), 500) < 1.05


def test_an_identity_holds_far_beyond_the_data_and_an_absurd_cell_stays_bounded():
    X, y = profits(300, noise=0)
    model = untimed().fit(X, y)
    far = 12 * X["sales"].max()
    found = model.predict(pd.DataFrame({"sales": [far, 1e300], "cost": [far / 4, 0]}))

    assert found[0] == pytest.approx(0.75 * far, rel=1e-6)
    assert far < found[1] < 100 * X["sales"].max()


def test_where_the_relation_bends_a_far_row_is_not_followed():
    random = np.random.default_rng(10)
    X = random.lognormal(0, 0.4, (800, 2))
    y = np.tanh(X[:, 0] * X[:, 1]) + random.normal(0, 0.05, 800)
    model = untimed(max_models=8).fit(X, y)
    assert model.predict([[60, 1]])[0] < 1.5  # the truth is 1, and least squares gives over 10


@pytest.mark.parametrize("n_rows", [40, 600])
def test_a_product_is_as_good_as_least_squares_on_logs(n_rows):
    random = np.random.default_rng(2)
    X = random.lognormal(1, 0.5, (n_rows + 2000, 3))
    y = X[:, 0] ** 2 * X[:, 1] * random.lognormal(0, 0.05, len(X))
    rival = LinearRegression().fit(np.log(X[:n_rows]), np.log(y[:n_rows]))
    model = untimed().fit(X[:n_rows], y[:n_rows])

    theirs = root_mean_squared_error(y[n_rows:], np.exp(rival.predict(np.log(X[n_rows:]))))
    assert root_mean_squared_error(y[n_rows:], model.predict(X[n_rows:])) < 1.1 * theirs
    assert model.estimate_.beats_baseline


def test_the_effects_of_many_levels_are_as_good_as_ridge_on_one_hot_columns():
    random = np.random.default_rng(3)
    codes = random.integers(400, size=(6000, 3))
    y = random.normal(size=(3, 400))[range(3), codes].sum(axis=1) + random.normal(0, 0.3, 6000)
    rival = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge(0.1))
    assert ratio_to(rival, untimed(max_models=2), codes.astype(str), y, 4000) < 1.03


def test_with_ample_rows_the_linear_member_is_logistic_regression():
    random = np.random.default_rng(4)
    X = random.lognormal(size=(5000, 3))
    y = X @ [1, -1, 0.2] + random.logistic(size=5000) > 0
    model = untimed(AutoStackClassifier, 1).fit(X, y).extract("linear")
    rival = LogisticRegression(C=1e6, tol=1e-8).fit(X, y)
    assert_allclose(model.predict_proba(X), rival.predict_proba(X), atol=0.01)


def test_the_first_model_of_many_classes_is_as_good_as_a_discriminant():
    random = np.random.default_rng(5)
    y = np.arange(4000) % 300
    X = random.normal(size=(300, 10))[y] + 0.5 * random.normal(size=(4000, 10))
    ours, theirs = (
        log_loss(y[3000:], each.fit(X[:3000], y[:3000]).predict_proba(X[3000:]))
        for each in (untimed(AutoStackClassifier, 1), LinearDiscriminantAnalysis())
    )
    assert ours < 1.05 * theirs


def test_nearly_separable_classes_are_not_sharpened_beyond_the_evidence():
    random = np.random.default_rng(6)
    X = random.normal(size=(10_400, 6))
    y = 5 * X.sum(axis=1) + random.logistic(size=len(X)) > 0
    model = untimed(AutoStackClassifier, 4).fit(X[:400], y[:400])
    rival = LogisticRegression(C=10).fit(X[:400], y[:400])

    ours, theirs = (log_loss(y[400:], each.predict_proba(X[400:])) for each in (model, rival))
    assert ours < 1.15 * theirs
    assert sum(model.weights_.values()) < 1.4


@pytest.mark.parametrize("as_levels", [False, True])
def test_one_signal_is_found_among_thousands_of_columns(as_levels):
    random = np.random.default_rng(7)
    codes = random.integers(4, size=(700, 2500))
    y = 2.0 * (codes[:, 1234] == 0) if as_levels else codes[:, 1234]
    X = np.array(list("abcd"))[codes] if as_levels else codes
    model = untimed(max_models=5, include=["linear"])
    model.fit(X[:300], y[:300] + random.normal(size=300))
    assert root_mean_squared_error(y[300:], model.predict(X[300:])) < 0.3  # a constant has 0.87


def days_with_a_trend(n_rows):
    random = np.random.default_rng(8)
    day, x = np.arange(n_rows), random.normal(size=n_rows)
    X = pd.DataFrame({"when": np.datetime64("2020-01-01") + day.astype("m8[D]"), "x": x})
    return X, 0.02 * day + 2 * (day % 7 == 0) + x, random.normal(0, 0.5, n_rows)


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("n_rows", [200, 800])
def test_a_trend_is_carried_forward(order, n_rows):
    X, truth, noise = days_with_a_trend(n_rows * 3 // 2)
    model = untimed(time_column="when").fit(X[:n_rows][::order], (truth + noise)[:n_rows][::order])
    # The trend alone moves the later rows by 1.2 or 4.6, in the root mean square.
    assert root_mean_squared_error(truth[n_rows:], model.predict(X[n_rows:])) < 0.3


def test_a_linear_model_on_a_sample_does_not_take_a_season_for_a_trend():
    random = np.random.default_rng(9)
    day = np.arange(15_000) // 10
    X = pd.DataFrame({"when": np.datetime64("2020-01-01") + day.astype("m8[D]")})
    truth = 3 * np.sin(day * 2 * np.pi / 365.25)
    X, y = X.assign(x=random.normal(size=len(day))), truth + random.normal(size=len(day))
    recipe = untimed(max_models=1, time_column="when").fit(X[:11_000], y[:11_000]).recipe()
    recipe["members"][0]["settings"]["most_rows"] = 1500

    model = AutoStackRegressor(from_recipe=recipe).fit(X[:11_000], y[:11_000])
    assert root_mean_squared_error(truth[11_000:], model.predict(X[11_000:])) < 0.4


@pytest.mark.filterwarnings("ignore:Nothing clearly beat")
def test_a_network_does_not_run_wild_on_later_dates():
    X, truth, noise = days_with_a_trend(600)
    model = untimed(max_models=1, include=["mlp"], time_column="when").fit(X, truth + noise)
    far = model.predict(X.assign(when=X["when"] + pd.Timedelta(days=20_000)))
    assert truth.min() - 3 < far.min() <= far.max() < truth.max() + 3


def test_ones_own_quick_candidate_is_finished_in_a_short_search():
    X, y = profits(2000, noise=80)
    own = [("own", make_pipeline(StandardScaler(), Ridge()))]
    board = AutoStackRegressor(10, extra_candidates=own, max_models=8).fit(X, y).leaderboard()
    assert board.loc["own", "state"] == "finished"
