import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import Ridge

from outfold import AutoStackRegressor, StackRegressor, load

pytestmark = pytest.mark.xdist_group("quantiles")  # so that its fixtures are fitted once
LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
NOISE = stats.gamma(4, -4)


def demand(n_rows, seed):
    """The second column moves only the size of the noise, of which the prediction says nothing."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"price": random.normal(size=n_rows), "sale": random.integers(2, size=n_rows)})
    sizes = 1 + 3 * X["sale"].to_numpy()
    return X, 5 * X["price"] + sizes * NOISE.rvs(n_rows, random_state=random), sizes


@pytest.fixture(
    scope="module",
    params=[StackRegressor([("ridge", Ridge())]), AutoStackRegressor(None, max_models=1)],
)
def model(request):
    return request.param.fit(*demand(6000, 0)[:2])


def test_quantiles_are_near_the_true_ones_and_cover_each_kind_of_row(model):
    X, y, sizes = demand(20_000, 1)
    found = model.predict_quantiles(X, LEVELS)
    true = 5 * X[["price"]].to_numpy() + np.outer(sizes, NOISE.ppf(LEVELS))
    assert np.mean(np.abs(found - true) / sizes[:, None]) < 0.2
    for size in (1, 4):
        assert_allclose(
            (y.to_numpy()[:, None] <= found)[sizes == size].mean(axis=0), LEVELS, atol=0.03
        )


def test_they_never_cross_and_intervals_are_made_of_them(model):
    X = demand(500, 2)[0] * [30, 1]
    assert (np.diff(model.predict_quantiles(X, np.arange(1, 200) / 200)) >= 0).all()
    assert_array_equal(model.predict_interval(X, 0.9), model.predict_quantiles(X, [0.05, 0.95]))


def test_a_file_gives_the_same_through_the_command(model, outfold):
    model.save("model")
    (X := demand(5, 3)[0]).to_csv("rows.csv", index=False)
    outfold("predict", "model", "rows.csv", "--quantiles", "0.9,0.1", "--out", "out.csv")
    expected = model.predict_quantiles(X, [0.9, 0.1])
    assert_allclose(pd.read_csv("out.csv")[["quantile_0.9", "quantile_0.1"]], expected, rtol=1e-6)
    assert_allclose(
        load("model").predict_quantiles(X.iloc[0].to_dict(), 0.9), expected[:1, :1], rtol=1e-6
    )


@pytest.mark.parametrize(
    ("levels", "message"),
    [([5, 95], "between 0 and 1"), ([], "list of shares"), ([1e-6], "held-out rows")],
)
def test_bad_levels_are_refused(model, levels, message):
    with pytest.raises(ValueError, match=message):
        model.predict_quantiles(demand(5, 3)[0], levels)


@pytest.mark.parametrize(
    "target", [lambda x: 0 * x + 7, lambda x: 2 * x, lambda x: (x > 2.3) * 1.0]
)
def test_targets_with_no_noise_or_nearly_one_value_have_finite_quantiles(target):
    X = demand(600, 0)[0]
    found = (
        StackRegressor([("ridge", Ridge(1e-9))])
        .fit(X, target(X["price"]))
        .predict_quantiles(X, LEVELS)
    )
    assert np.isfinite(found).all() and np.median(np.abs(found[:, 2] - target(X["price"]))) < 0.02
