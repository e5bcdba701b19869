"""Fitting and predicting on Dask tables and folders. Any cluster is on loopback."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.metrics import root_mean_squared_error as rmse

from outfold import AutoStackClassifier, AutoStackRegressor, load, read_table
from outfold.cli import large_tables
from outfold.partitions.sampling import Keys
from outfold.partitions.source import Workers, joined
from outfold.partitions.survey import survey

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("partitions")]
EFFECTS = np.random.default_rng(0).normal(size=(30, 30))
QUICK = {"time_budget": None, "max_models": 1, "include": ["lightgbm"], "n_jobs": 1}


def table(n_rows, seed=0):
    """Each of 900 cells has its own effect, so the loss goes on falling with the rows."""
    random = np.random.default_rng(seed)
    a, b = random.integers(30, size=(2, n_rows))
    X = pd.DataFrame({"a": a, "b": b, "noise": random.normal(size=n_rows)})
    return X.assign(y=EFFECTS[a, b] + random.normal(size=n_rows))


def parts(frame, target="y", count=12):
    rows = dd.from_pandas(frame.reset_index(drop=True), npartitions=count)
    return rows.drop(columns=target), rows[target]


@pytest.fixture
def small_memory(monkeypatch):
    """Samples of about 6,000 rows."""
    usual = Workers.of
    monkeypatch.setattr(
        Workers, "of", lambda *given: Workers(*[*vars(usual(*given)).values()][:2], 2e6)
    )
    monkeypatch.setattr(large_tables, "_BYTES_PER_CELL", 1e9)


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None}
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


NEW = table(5000, seed=1)
TRUTH = NEW.pop("y")


def test_a_table_that_fits_in_memory_gets_the_ordinary_fit():
    rows = table(1500)
    ordinary = AutoStackRegressor(**QUICK).fit(rows.drop(columns="y"), rows["y"])
    assert_array_equal(
        AutoStackRegressor(**QUICK).fit(*parts(rows)).predict(NEW), ordinary.predict(NEW)
    )


def test_files_sorted_by_the_target_beat_a_fit_on_one_sample(small_memory, client, tmp_path):
    rows = table(40_000)
    one = AutoStackRegressor(**QUICK).fit(rows[:6000].drop(columns="y"), rows["y"][:6000])

    model = AutoStackRegressor(**QUICK, client=client).fit(*parts(rows.sort_values("y")))

    loss = rmse(TRUTH, model.predict(NEW))
    assert loss < 0.98 * rmse(TRUTH, one.predict(NEW))
    assert model.estimate_.low < loss < model.estimate_.high
    assert 35_000 < model.rows_used_ <= 40_000
    model.save(tmp_path / "model")
    again = load(tmp_path / "model")
    assert_allclose(again.predict(NEW), model.predict(NEW), rtol=1e-6)
    assert (
        again.rows_used_ == model.rows_used_
        and "40,000 rows was read in parts" in again.report().html
    )
    if pytest.importorskip("onnxruntime"):
        again.to_onnx(tmp_path / "model.onnx")  # which checks itself


def test_a_class_and_a_level_of_the_last_partition_alone_are_kept(small_memory):
    rows = table(60_000).assign(
        town=np.resize(["Ur", "Kish"], 60_000),
        y=lambda each: np.where(each["a"] < 15, "low", "high"),
    )
    rows.loc[59_990:, "town"], rows.loc[59_997:, "y"] = "Uruk", "odd"
    model = AutoStackClassifier(**QUICK | {"include": ["linear"]}).fit(*parts(rows))
    assert model.classes_.tolist() == ["high", "low", "odd"]
    assert ["town", "category", "3 levels"] in model.column_notes_


@pytest.mark.parametrize("how", ["groups", "copies"])
def test_no_group_and_no_record_is_on_both_sides_across_partitions(small_memory, how):
    random = np.random.default_rng(0)
    records = pd.DataFrame(random.normal(size=(1500, 3)), columns=["u", "v", "y"]).assign(
        group=np.arange(1500)
    )
    rows = pd.concat([records] * 20)
    if how == "groups":
        rows["u"] += random.normal(0, 1e-4, len(rows))
    settings = (
        {"group_column": "group"} if how == "groups" else {"column_kinds": {"group": "ignored"}}
    )
    with pytest.warns(UserWarning):
        model = AutoStackRegressor(**QUICK, **settings).fit(*parts(rows))
    assert (
        not model.estimate_.beats_baseline
        and model.leaderboard().loc["lightgbm_in_parts", "r2"] < 0.05
    )


@pytest.mark.filterwarnings("ignore:The rows are in order|Nothing clearly")
@pytest.mark.parametrize("time_column", ["day", None])
def test_later_rows_are_predicted_from_earlier_ones_only(small_memory, time_column):
    """Each day has its own level, which only rows of that day could show."""
    random, day = np.random.default_rng(0), np.arange(40_000) // 40
    rows = pd.DataFrame({"day": pd.to_datetime(day, unit="D"), "x": random.normal(size=40_000)})
    rows["y"] = rows["x"] + 3 * np.repeat(random.normal(size=100), 400)
    rows = rows.sample(frac=1, random_state=0) if time_column else rows
    model = AutoStackRegressor(**QUICK, time_column=time_column).fit(*parts(rows))
    assert model.leaderboard().loc["lightgbm_in_parts", "rmse"] > 1.5
    held_out = rows.reset_index(drop=True).loc[model.cross_val_predictions_.dropna().index, "day"]
    assert held_out.min() > rows["day"].quantile(0.9)


def test_a_lost_worker_costs_only_its_tasks(small_memory, client, tmp_path):
    def dies_once(frame, flag, partition_info=None):
        count = len(list(flag.glob(f"{partition_info['number']}-*")))
        (flag / f"{partition_info['number']}-{count}").touch()
        if (partition_info["number"], count) == (5, 1):  # on the pass that makes the samples
            os._exit(1)
        return frame

    X, y = parts(table(20_000))
    X = X.map_partitions(dies_once, tmp_path, meta=X.head(0))
    before = set(client.scheduler_info()["workers"])
    model = AutoStackRegressor(**QUICK, client=client).fit(X, y)
    assert model.rows_used_ > 17_000 and set(client.scheduler_info()["workers"]) != before
    client.wait_for_workers(2)


def test_predictions_are_lazy_and_the_model_is_one_task(client):
    rows = table(900)
    model = AutoStackRegressor(**QUICK).fit(rows.drop(columns="y"), rows["y"])
    X = dd.from_pandas(NEW, npartitions=10)
    unreadable = model.predict(X.map_partitions(lambda frame: 1 / 0, meta=NEW[:0]))
    with pytest.raises(ZeroDivisionError):
        unreadable.compute()

    X = X.map_partitions(
        lambda frame: frame.drop(range(1000, 1500), errors="ignore")
    )  # one is empty
    found, kept = model.predict(X), NEW.drop(range(1000, 1500))
    assert sum("tuple" in str(key) for key in found.optimize().dask) == 1
    pd.testing.assert_series_equal(
        found.compute(scheduler=client),
        pd.Series(model.predict(kept), kept.index, name="prediction"),
    )
    assert_allclose(
        model.predict_interval(X)[["low", "high"]].compute(), model.predict_interval(kept)
    )
    classifier = AutoStackClassifier(**QUICK).fit(
        rows.drop(columns="y"), np.where(rows["a"] > 9, "old", "new")
    )
    assert_array_equal(classifier.predict(X).compute(), classifier.predict(kept))
    assert_allclose(
        classifier.predict_proba(X)["old"].compute(), classifier.predict_proba(kept)[:, 1]
    )


def write_folder(rows, folder="sales", count=4):
    for number, at in enumerate(np.array_split(np.arange(len(rows)), count)):
        (own := Path(folder, f"year={2020 + number // 2}")).mkdir(parents=True, exist_ok=True)
        rows.iloc[at].to_parquet(own / f"part{number}.parquet", row_group_size=2000)
    Path(folder, "_SUCCESS").touch()


def test_the_commands_take_a_folder_or_a_pattern(small_memory, outfold):
    rows = table(24_000).assign(
        y=lambda each: (each["a"] > 20).astype(float).mask(each.index % 100 == 0)
    )
    write_folder(rows)
    code, _, said = outfold("fit", "sales", "--target", "y", "--max-models", "1", "--jobs", "1")
    assert code == 0 and "Left out 240 of 24,000" in said and "of the 23,760 rows" in said
    assert (
        outfold("predict", "sales.outfold", "sales", "--keep", "year", "--out", "out.parquet")[0]
        == 0
    )
    found = pd.read_parquet("out.parquet")
    assert_array_equal(found["prediction"], rows["a"] > 20)
    assert found["year"].tolist() == [2020] * 12_000 + [2021] * 12_000
    assert len(read_table("sales/*/part[01].parquet")) == 12_000
    assert (
        "would overwrite"
        in outfold("predict", "sales.outfold", "sales", "--out", "sales/year=2020/part0.parquet")[2]
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows, path: rows.drop(columns="b").to_parquet(path), "only one of them has 'b'"),
        (lambda rows, path: rows.astype({"b": str}).to_parquet(path), "other types"),
        (lambda rows, path: path.write_text("a,b"), "cannot be read as Parquet"),
        (
            lambda rows, path: path.write_bytes(b"PAR1" + bytes(900) + path.read_bytes()[904:]),
            "cannot be read as Parquet",
        ),
    ],
)
def test_a_file_that_differs_or_is_damaged_is_named(small_memory, outfold, spoil, message):
    write_folder(rows := table(8000))
    spoil(rows, Path("sales/year=2021/part3.parquet"))
    code, _, said = outfold("fit", "sales", "--target", "y", "--max-models", "1")
    assert code == 1 and "part3.parquet" in said and message in said


def test_whole_numbers_fractions_and_another_order_of_columns_are_one_table(tmp_path):
    pd.DataFrame({"a": [1, 2], "b": [None, None]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"b": pd.Categorical(["x"]), "a": [0.5]}).to_parquet(tmp_path / "2.parquet")
    found = read_table(tmp_path)
    assert found["a"].tolist() == [1, 2, 0.5] and found["b"].isna().tolist() == [True, True, False]


def test_the_caller_gets_no_more_rows_from_ten_times_the_table(small_memory, monkeypatch):
    sizes, compute = [], Workers.compute

    def noted(self, collection):
        result = compute(self, collection)
        frames = result if isinstance(result, list) else [result]
        sizes[-1] += sum(len(each) for each in frames if isinstance(each, pd.DataFrame))
        return result

    monkeypatch.setattr(Workers, "compute", noted)
    for n_rows in (20_000, 200_000):
        sizes.append(0)
        AutoStackRegressor(**QUICK | {"include": ["linear"], "verbose": -1}).fit(
            *parts(table(n_rows).assign(y=lambda each: each["a"] + each["y"]), count=n_rows // 2000)
        )
    # A sixth of the memory holds 10,400 rows of 32 bytes, and the first partition has 2,000.
    assert sizes == pytest.approx([12_400, 12_400], rel=0.05)


@pytest.mark.parametrize("cuts", [None, [0], [-0.6, 0.6]])
def test_staged_boosting_predicts_new_rows_as_it_scored_the_held_out(small_memory, cuts, tmp_path):
    rows, kind = table(30_000), AutoStackClassifier if cuts else AutoStackRegressor
    rows["y"] = np.digitize(rows["y"], cuts) if cuts else rows["y"]
    model = kind(**QUICK).fit(*parts(rows)).extract("lightgbm_in_parts")
    model.save(tmp_path / "model")
    again = load(tmp_path / "model")
    loss = (
        log_loss(np.digitize(TRUTH, cuts), again.predict_proba(NEW))
        if cuts
        else rmse(TRUTH, again.predict(NEW))
    )
    assert loss == pytest.approx(model.estimate_.value, rel=0.04)
    assert model.estimate_.beats_baseline


def test_rows_keep_their_own_target_when_it_comes_from_other_files(tmp_path):
    values = np.random.default_rng(0).normal(size=(8, 50))
    for name in "xy":
        (tmp_path / name).mkdir()
        for number, each in enumerate(values):
            pd.DataFrame({name: each}).to_parquet(tmp_path / name / f"{number}.parquet")
    X, y = dd.read_parquet(tmp_path / "x"), dd.read_parquet(tmp_path / "y")["y"]
    model = AutoStackRegressor(**QUICK | {"include": ["linear"]}).fit(X, y)
    assert_allclose(model.predict(pd.DataFrame({"x": [-1.0, 1.0]})), [-1, 1], atol=0.01)
    with pytest.raises(ValueError, match=r"50 rows, but that of 'y' has \d\d"):
        model.fit(X, y[y > 0])


def test_a_record_has_one_key_whatever_its_partition_holds():
    rows = table(3000).assign(a=np.arange(3000))
    X, y = parts(rows, count=3)
    X, y, workers = X[X["a"] >= 1000], y[X["a"] >= 1000], Workers.of(None, 1)  # the first is empty
    keys = Keys.of(joined(X, y, None, None), survey(X, y, False, workers), None, 0, workers)
    with_a_blank = rows[:5].assign(a=[0, 1, 2, 3, None])
    assert_array_equal(keys(rows[:4], 0), keys(with_a_blank, 1)[:4])


@pytest.mark.parametrize("on_cluster", [False, True])
def test_levels_that_are_rare_in_any_sample_are_learnt_from_all_rows(
    small_memory, client, on_cluster
):
    """A sample has about two rows of each of 3,000 shops. Their effect equals the noise."""
    random = np.random.default_rng(0)
    effects, shop = random.normal(size=3000), random.integers(3000, size=65_000)
    rows = pd.DataFrame({"shop": [f"s{each}" for each in shop], "x": random.normal(size=len(shop))})
    rows["y"] = effects[shop] + random.normal(size=len(shop))
    train, test = rows[:60_000].sort_values("y"), rows[60_000:]
    model = AutoStackRegressor(**QUICK, client=client if on_cluster else None).fit(*parts(train))
    loss = rmse(test["y"], model.predict(test))
    means = train.groupby("shop")["y"].mean()
    assert loss < 1.05 * rmse(test["y"], test["shop"].map(means))
    assert model.estimate_.low < loss < model.estimate_.high
