"""Parquet files and folders as Spark, Polars and pandas write them."""

import datetime
import pickle
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from outfold import read_table
from outfold.files.datasets import Dataset


@pytest.fixture(autouse=True)
def in_a_folder_named_like_a_pattern(tmp_path, monkeypatch):
    (tmp_path / "[a]").mkdir()
    monkeypatch.chdir(tmp_path / "[a]")


def write(*names):
    for number, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"x": [number]}).to_parquet(name)


@pytest.mark.parametrize("path", ["t/0.parquet", "t", "t/*.parquet"])
def test_sparks_timestamps_do_not_overflow(path):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1600, 1, 2, 3, 4, 5, 6)]
    Path("t").mkdir()
    parquet.write_table(
        pa.table({"t": times}),
        "t/0.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    assert read_table(path)["t"].tolist() == times
    on_a_worker = pickle.loads(pickle.dumps(Dataset(Path(path)).pieces[0]))
    assert on_a_worker.read()["t"].to_pylist() == times


@pytest.mark.parametrize(
    "keys",
    [[2023, 2024], ["007", "a/b"], [False, True], [0.5, 1.5], [datetime.datetime(2024, 1, 2)] * 2],
)
def test_a_key_that_polars_keeps_in_the_files_has_their_type(keys):
    pl.DataFrame({"key": keys, "x": [1, 2]}).write_parquet("t", partition_by="key")
    assert read_table("t").to_dict("list") == {"key": keys, "x": [1, 2]}


@pytest.mark.parametrize("path", ["t", "t/*/*.parquet", "t/**/*.parquet", "*/*/*"])
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("year", [2023, 2024]),
        ("zip", ["007", "120"]),
        ("_part", [-1, 0]),
        ("the town", ["a/b", "São Paulo"]),
    ],
)
def test_folder_names_give_back_the_column_that_was_written(path, name, keys):
    pd.DataFrame({"x": [1, 2], name: keys}).to_parquet("t", partition_cols=[name])
    assert read_table(path).sort_values("x").to_dict("list") == {"x": [1, 2], name: keys}


def test_a_blank_key_is_missing():
    write("t/zip=__HIVE_DEFAULT_PARTITION__/0.parquet")
    assert read_table("t")["zip"].isna().tolist() == [True]
    write("t/zip=12/0.parquet")
    assert read_table("t")["zip"].fillna(-1).tolist() == [12, -1]


@pytest.mark.parametrize("path", ["_t", "_t/**/*.parquet", "_t/**"])
def test_unfinished_and_hidden_files_are_skipped(path):
    write("_t/a=b.parquet", "_t/_temporary/0/1.parquet", "_t/.staging/2.parquet", "_t/_3.parquet")
    assert read_table(path).to_dict("list") == {"x": [0]}


@pytest.mark.parametrize("path", ["t", "t/*/*.parquet", "t/year=2024", "."])
@pytest.mark.parametrize(("log", "kind"), [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")])
def test_a_table_with_a_log_of_replaced_files_is_refused(path, log, kind):
    write("t/year=2024/0.parquet", "t/year=2024/1.parquet")
    Path("t", log).mkdir()
    with pytest.raises(ValueError, match=f"t is a {kind} table"):
        read_table(path)
    assert len(read_table("t/year=2024/0.parquet")) == 1
