"""Parquet's types through `fit` in parts, and through `predict --keep`."""

import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from outfold import AutoStackClassifier, AutoStackRegressor
from outfold.cli import large_tables

QUICK = {"time_budget": None, "max_models": 1, "include": ["linear"], "n_jobs": 1}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("with_blank", [0, 1])
def test_booleans_stay_booleans_in_the_file_that_has_a_blank(tmp_path, monkeypatch, with_blank):
    pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(large_tables, "_MOST_BYTES_BESIDE_A_CLUSTER", 0)
    for number in range(2):
        flags = [True, False] * 30
        last = None if number == with_blank else True
        columns = {"flag": [*flags, last, True], "y": [*flags, True, last]}
        parquet.write_table(pa.table(columns), tmp_path / f"{number}.parquet")

    table = large_tables.open_if_large(tmp_path, ["y"], None, has_cluster=True)

    assert set(table.X["flag"].compute().dropna()) == set(table.y.compute()) == {True, False}
    model = AutoStackClassifier(**QUICK).fit(table.X, table.y)
    assert model.predict(pd.DataFrame({"flag": [True, False]})).tolist() == [True, False]


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.parquet", "terminal"])
def test_uuids_and_views_of_strings_are_kept(outfold, monkeypatch, out):
    X = pd.DataFrame({"x": np.arange(40.0)})
    AutoStackRegressor(**QUICK).fit(X, X["x"] % 7).save("model")
    key = uuid.UUID("ffffffff-0000-4000-8000-0123456789ab")
    kept = {
        "id": pa.array([key.bytes, None], pa.uuid()),
        "name": pa.array(["Ann", None], pa.string_view()),
        "tags": pa.array([["a", "b"], None], pa.list_(pa.string_view())),
    }
    parquet.write_table(pa.table({"x": [1.0, 2.0], **kept}), "new.parquet")
    command = ["predict", "model", "new.parquet", *(f"--keep={name}" for name in kept)]

    if out == "terminal":
        monkeypatch.setattr("sys.stdout.isatty", lambda: True)
        Path(out).write_text(outfold(*command)[1])
    else:
        assert outfold(*command, "--out", out)[0] == 0

    if out == "out.parquet":
        assert parquet.read_table(out, columns=[*kept]).to_pylist() == pa.table(kept).to_pylist()
    else:
        found = pd.read_excel(out, engine="openpyxl") if out == "out.xlsx" else pd.read_csv(out)
        found = found[[*kept]]
        assert found.iloc[0].str.replace("'", '"').tolist() == [str(key), "Ann", '["a", "b"]']
        assert found.iloc[1].isna().all()
