import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from outfold import read_table
from outfold.cli.app import main

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(autouse=True)
def seeded():
    """Estimators without a seed of their own draw it from NumPy's global state."""
    np.random.seed(0)


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public tables are not in ../shared")
    return SHARED


@pytest.fixture(params=["pandas", "pandas-nullable", "pandas-arrow", "polars"])
def make_frame(request):
    """Builds a frame from a dict of columns, once per kind of frame."""
    if request.param == "polars":
        return pl.DataFrame
    if request.param == "pandas":
        return pd.DataFrame
    if request.param == "pandas-arrow":
        return lambda columns: pl.DataFrame(columns).to_pandas(use_pyarrow_extension_array=True)
    return lambda columns: pd.DataFrame(columns).convert_dtypes()


@pytest.fixture
def outfold(capsys, monkeypatch, tmp_path):
    """Runs the command in an empty folder, and returns its exit code, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["outfold", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def read(tmp_path):
    """Returns the frame, and keeps the warnings as one text in `read.notes`."""

    def read(content, **options):
        (tmp_path / "t").write_bytes(content if isinstance(content, bytes) else content.encode())
        with warnings.catch_warnings(record=True, action="always") as caught:
            frame = read_table(tmp_path / "t", **options)
        read.notes = " ".join(str(each.message) for each in caught)
        return frame

    return read
