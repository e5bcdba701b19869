"""The estimate's interval must count periods, groups and unequal weights, and stay in range."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error

from outfold import AutoStackClassifier, AutoStackRegressor

pytestmark = pytest.mark.filterwarnings("ignore:Nothing clearly beat", "ignore:Precision is ill")


def linear(kind=AutoStackRegressor, **settings):
    return kind(None, max_models=1, include=["linear"], n_jobs=1, **settings)


def test_the_interval_covers_new_groups_when_there_are_few():
    random, covered = np.random.default_rng(1), 0

    def draw(n_groups, size):
        groups = np.repeat(np.arange(n_groups), size)
        X = np.column_stack([random.normal(size=len(groups)), random.normal(size=n_groups)[groups]])
        y = 2 * X[:, 0] + random.normal(size=n_groups)[groups] + random.normal(0, 0.5, len(X))
        return X, y, groups

    for run in range(200):
        (X, y, groups), (new, truth, _) = draw(3 + run % 8, 30), draw(2000, 1)
        model = linear().fit(X, y, groups=groups)
        loss = root_mean_squared_error(truth, model.predict(new))
        covered += model.estimate_.low <= loss <= model.estimate_.high
    assert 0.85 <= covered / 200 <= 0.97


def test_in_time_order_the_interval_holds_the_spread_between_periods():
    random = np.random.default_rng(2)
    time = np.arange(8000)
    X = pd.DataFrame({"time": time, "x": random.normal(size=8000)})
    y = 5 * X["x"] + np.where(time // 500 % 2, 1, 2) * random.normal(size=8000)
    estimate = linear(time_column="time").fit(X, y).estimate_
    assert 0.5 < estimate.low < 1 and 2 < estimate.high < 4


def test_one_heavy_row_is_a_sample_of_about_one():
    random = np.random.default_rng(3)
    X = random.normal(size=(1000, 3))
    y, weights = X[:, 0] + random.normal(size=1000), np.append(1e6, np.ones(999))
    estimate = linear().fit(X, y, sample_weight=weights).estimate_
    assert estimate.high > 3 * estimate.low


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_interval_follows_the_targets_unit(unit):
    random = np.random.default_rng(4)
    X = random.normal(size=(200, 1))
    y = X[:, 0] + random.normal(0, 0.1, 200)
    plain, scaled = (linear().fit(X, each).estimate_ for each in (y, y * unit))

    assert [scaled.low / unit, scaled.high / unit] == pytest.approx([plain.low, plain.high])
    assert scaled.beats_baseline


def test_a_target_whose_squares_overflow_is_refused():
    with pytest.raises(ValueError, match="Give y in other units"):
        linear().fit(np.arange(20.0)[:, None], np.arange(20) * 1e200)


@pytest.mark.parametrize("metric", ["precision", "recall", "f1", "roc_auc", "accuracy", "mcc"])
def test_the_interval_stays_in_the_metrics_range(metric):
    random = np.random.default_rng(5)
    X = random.normal(size=(120, 2))
    y = X[:, 0] + random.normal(0, 0.15, 120) > 1
    estimate = linear(AutoStackClassifier, metric=metric).fit(X, y).estimate_
    assert 0 < estimate.low < estimate.value <= estimate.high <= 1


def test_a_stack_of_one_member_has_that_members_estimate():
    random = np.random.default_rng(6)
    X = random.lognormal(0, 1.5, (200, 3))
    y = X @ [1, 2, -1] + random.normal(0, 0.1, 200)
    model = AutoStackRegressor(None, max_models=3, n_jobs=1).fit(X, y)

    assert {name for name, weight in model.weights_.items() if weight} == {"linear"}
    own = root_mean_squared_error(y, model.oof_predictions_["linear"])
    assert model.estimate_.value == pytest.approx(own)
