import datetime
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pandas as pd
import pytest
from helpers import classes, shop, values
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_info, threadpool_limits

from outfold import AutoStackRegressor, Average, StackRegressor
from outfold.columns.schema import learn_schema
from outfold.combiners.pool import Pool
from outfold.combiners.trimming import Imitation, Price
from outfold.ensemble import latency
from outfold.execution.cores import one_blas_thread
from outfold.folds import refit_fold
from outfold.learners import tree_text
from outfold.learners.boosting import Boosting
from outfold.learners.contract import Allowance, Dataset
from outfold.learners.forest import Forest
from outfold.learners.linear import Linear
from outfold.learners.network import Network
from outfold.learners.tree_batches import BatchTrees
from outfold.oof import Bag, OutOfFold
from outfold.target import Target

pytestmark = pytest.mark.xdist_group("prediction")  # so that its fixtures are fitted once


@pytest.fixture(scope="module")
def model():
    columns, y = shop(300)
    return AutoStackRegressor(None, max_models=7).fit(pd.DataFrame(columns), y).recombine(Average())


def test_a_row_gets_one_prediction_in_any_form_and_batch(model, make_frame):
    columns = shop(1100, seed=1)[0]
    records = [{name: cells[row] for name, cells in columns.items()} for row in range(40)]
    expected = model.predict(make_frame(columns))[:40]

    for rows in (make_frame(columns)[:40], records):
        assert_allclose(model.predict(rows), expected, rtol=1e-9)
        assert_allclose(model.predict(rows[:12]), expected[:12], rtol=1e-9)
    assert_allclose([model.predict(each)[0] for each in records[:12]], expected[:12], rtol=1e-9)


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("price [€]", [None, np.nan, pd.NA, "", "1.5", np.float32(0.1), 3, True, np.inf]),
        ('store, "code"', ["007", 7, 7.0, np.int64(7), None, np.nan, pd.NA, "", "never seen"]),
        ("day", ["2024-03-01", "2024-03-01T01:30+02:00", "2024-03-01 05:06:07.5", None, pd.NaT]),
        ("day", [datetime.date(1960, 3, 1), pd.Timestamp("2024-03-01 23:00", tz="Asia/Tokyo")]),
        ("review", [None, np.nan, "", 12, "a great visit"]),
    ],
)
def test_a_dicts_cell_is_read_as_a_frames_would_be(model, column, cells):
    usual = {name: each[1] for name, each in shop(2)[0].items()}
    for record in (usual | {column: cell} for cell in cells):
        assert_allclose(model.predict(record), model.predict(pd.DataFrame([record] * 40))[0], 1e-9)


def test_a_dict_with_a_fault_names_it(model):
    usual = {name: each[1] for name, each in shop(2)[0].items()}
    with pytest.raises(ValueError, match="'member' held numbers"):
        model.predict(usual | {"member": "perhaps"})
    usual["Day"] = usual.pop("day")
    with pytest.raises(ValueError, match=r"missing: 'day' \(did you mean 'Day'"):
        model.predict(usual)


def test_threads_can_share_a_model_and_leave_blas_as_it_was(model):
    frames = [pd.DataFrame(shop(size, seed)[0]) for seed, size in enumerate([1, 1000, 5, 50] * 3)]
    expected, before = [model.predict(each) for each in frames], threadpool_info()

    with ThreadPoolExecutor(6) as threads:
        given = list(threads.map(model.recombine(Average()).predict, frames))

    assert_array_equal(np.concatenate(given), np.concatenate(expected))
    assert threadpool_info() == before


@pytest.mark.parametrize(
    ("kind", "settings", "n_classes", "n_left"),
    [
        (Linear, {"most_rows": 80}, 0, 1),
        (Linear, {"most_rows": 80}, 3, 3),
        (Boosting, {"most_rounds": 9, "random_splits": True}, 0, 1),
        (Boosting, {"most_rounds": 9, "random_splits": True}, 2, 3),
        (Forest, {"n_trees": 3}, 0, 1),
        (Forest, {"n_trees": 3}, 3, 1),
        (Forest, {"n_trees": 3, "target_power": 0.5}, 0, 3),
        (Network, {"target_power": 0.5, "width": 8}, 0, 1),
        (Network, {"width": 8}, 3, 1),
    ],
)
def test_models_are_merged_only_where_that_is_exact(kind, settings, n_classes, n_left):
    X, y = classes(120, n_classes) if n_classes else values()
    target = Target(y, np.arange(n_classes)) if n_classes else Target(np.abs(y))
    data = Dataset(learn_schema(pd.DataFrame(X))[1], target)
    learners = [kind(seed=seed, **settings) for seed in range(3)]
    models = [each.fit(data, refit_fold(np.arange(120)), Allowance()).model for each in learners]

    bag = latency.merged_bag(Bag(models))

    assert len(bag.models) == n_left
    mean = np.mean([each.predict(data.features) for each in models], axis=0)
    assert_allclose(bag.predict(data.features), mean, rtol=1e-10)


def test_trimming_drops_what_is_negligible_and_knows_what_a_limit_costs():
    random = np.random.default_rng(0)
    a, b, c, noise = random.normal(size=(4, 5000))
    outputs = {"a": a, "slow twin of a": a + 0.01 * c, "b": b, "tiny": c}
    weights = {"a": 0.5, "slow twin of a": 0.5, "b": 0.5, "tiny": 0.001}
    table = OutOfFold(
        {k: v[:, None] for k, v in outputs.items()}, {}, Target(a + b / 2 + 2 * noise)
    )
    imitation = Imitation(Pool(weights), table, is_anchored=False)
    prices = {name: Price(np.array([9 if "slow" in name else 1]), np.ones(1)) for name in outputs}

    assert imitation.choose(prices, negligible=5e-4).weights == pytest.approx(
        {"a": 1, "b": 0.5}, abs=0.01
    )
    alone = imitation.choose(prices, allowance=1)
    assert list(alone.weights) == ["a"]
    assert alone.excess == pytest.approx(np.sqrt(4.25) / 2 - 1, rel=0.1)  # the rise in RMSE


@pytest.fixture
def clock(monkeypatch):
    """Each model of a bag takes a millisecond, so that no test here reads a real clock."""

    def median_ms(function, _):
        owner = function.__self__
        if function.__name__ == "encode":
            return 0
        bags = [owner] if isinstance(owner, Bag) else owner.members.bags.values()
        return sum(len(bag.models) for bag in bags)

    monkeypatch.setattr(latency, "median_ms", median_ms)
    monkeypatch.setattr(latency, "merged_bag", lambda bag: bag)


def test_a_latency_limit_is_met_before_or_after_the_fit(clock):
    X, y = values(200)
    y = y + 100 * np.sin(3 * X[:, 0]) * (X[:, 1] > 0)
    whole = AutoStackRegressor(None, max_models=4).fit(X, y)

    before = AutoStackRegressor(None, max_models=4, max_latency_ms=3).fit(X, y)
    after = whole.recombine(max_latency_ms=3)

    assert (before.latency_ms_, after.latency_ms_) == (2, 2) and whole.latency_ms_ > 3
    assert_array_equal(before.predict(X), after.predict(X))
    assert after.estimate_.value < 1.1 * whole.estimate_.value
    assert whole.recombine(Ridge(), max_latency_ms=3).latency_ms_ == 2
    assert_array_equal(whole.recombine(max_latency_ms=1000).predict(X), whole.predict(X))
    frontier = after.frontier()
    assert frontier["latency_ms"].iloc[[0, -1]].tolist() == [1, whole.latency_ms_]
    assert frontier["rmse"].iloc[-1] == pytest.approx(whole.estimate_.value)


def test_a_limit_that_nothing_meets_is_said_and_does_not_cost_the_search(clock):
    with pytest.warns(UserWarning, match="The fastest takes 1 ms"):
        model = AutoStackRegressor(None, max_models=2, max_latency_ms=0.5).fit(*values())
    with pytest.raises(ValueError, match=r"No stack predicts a row within 0\.5 ms"):
        model.recombine(max_latency_ms=0.5)


def test_a_dicts_prediction_depends_on_neither_its_neighbours_nor_its_spare_fields():
    ids = 2**60 + np.arange(120) % 3
    X = pd.DataFrame({"key": pd.Categorical(ids), "size": np.arange(120) % 7})
    model = AutoStackRegressor(None, max_models=1).fit(X, ids - 2**60)
    records = X[:40].to_dict("records")

    assert_allclose(model.predict([*records, {"key": None, "size": 1}])[:3], [0, 1, 2], atol=0.05)
    assert len(model.predict(records[0] | {"size": "1", "tags": ["a", "b", "c"]})) == 1
    with pytest.raises(ValueError, match="Row 1 has no 'size'"):
        model.predict([records[0], {"key": 1}])


def test_a_hand_built_stack_takes_dicts():
    X, y = values()
    X = pd.DataFrame(X).add_prefix("x")
    stack = StackRegressor([("ridge", Ridge())]).fit(X, y)
    assert_allclose(stack.predict(X.iloc[0, ::-1].to_dict()), stack.predict(X[:1]))


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("n_leaves", [2, 24, 300])
def test_a_batch_of_rows_gets_lightgbms_own_scores(n_classes, n_leaves):
    random = np.random.default_rng(n_leaves)
    X = random.normal(size=(3000, 6)).round(1).astype(np.float32)
    X[:, :2] = random.integers([3, 90], size=(3000, 2))
    X[::7, 2] = X[::11, 3] = np.nan
    y = (
        X[:, 0]
        + X[:, 1] % 3
        + np.nan_to_num(X[:, 2:], nan=2).sum(axis=1)
        + random.normal(size=3000)
    )
    settings = {"num_leaves": n_leaves, "min_data_in_leaf": 2, "min_data_per_group": 2}
    settings |= {"verbosity": -1, "feature_fraction": 0.4, "min_gain_to_split": 0.01}
    if n_classes:
        y = y.round() % n_classes
        settings |= {"objective": "multiclass", "num_class": n_classes}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, y, categorical_feature=[0, 1]), 12)
    text = tree_text.stripped(booster.model_to_string())
    new = np.vstack([X, X[:1501]])
    new[3000:, 2:] = random.choice([np.nan, np.inf, -np.inf, 0, 1e-35, -1e-35, 0.05], (1501, 4))
    new[3000:, :2] = random.integers(-1, 200, size=(1501, 2))

    scores = BatchTrees(tree_text.Trees(text)).scores(new)

    expected = lightgbm.Booster(model_str=text).predict(new, raw_score=True)
    assert_allclose(scores, expected.reshape(len(new), -1), atol=1e-12)
    for count in (1, 65, 600):  # which decides how many trees share a look-up
        few = BatchTrees(tree_text.Trees(text)).scores(new[:count])
        assert_allclose(few, scores[:count], atol=1e-12)


def test_trees_with_no_split_give_their_constant_in_a_batch():
    data = Dataset(learn_schema(pd.DataFrame({"x": np.arange(500) % 2}))[1], Target(np.ones(500)))
    model = Boosting(most_rounds=3).fit(data, refit_fold(np.arange(500)), Allowance()).model
    assert_allclose(model.predict(data.features), np.ones((500, 1)))


def test_blas_is_restored_by_whichever_thread_ends_last():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    first, last = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(last.__enter__).result()
        first.__exit__(None, None, None)
        assert threads() == {1}
        other.submit(last.__exit__, None, None, None).result()
        assert threads() == {2}
