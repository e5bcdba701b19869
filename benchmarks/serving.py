"""Prediction and model files beside AutoGluon's, from the runs of `benchmarks.automl`."""

import sys
from pathlib import Path

import pandas as pd

from benchmarks.systems import SHIPPED_BUDGET
from benchmarks.timing import OUTFOLD, run_quietly, seconds

PEER = "autogluon_best_quality_v150"
UNAVOIDABLE = "import pandas, pyarrow.csv, typer"
_LARGE_TABLE = 10_000


def seconds_over_imports(folder: Path) -> float:
    """For `outfold predict` on one row. Runs alternate, so that both meet the same noise."""
    command = [*OUTFOLD, "predict", folder / "model.outfold", folder / "row.csv"]
    runs = [
        (seconds(run_quietly, *command), seconds(run_quietly, sys.executable, "-c", UNAVOIDABLE))
        for _ in range(2)
    ]
    ours, floor = map(min, zip(*runs, strict=True))
    return ours - floor


def _beside(ours: pd.Series, peer: pd.Series) -> dict:
    limits = [*ours["limits"], ours]
    as_good = [each["predict_s"] for each in limits if each["loss"] <= peer["loss"]]
    in_time = next((each for each in ours["limits"] if each["limit"] == 1), {})
    return {
        "table": ours["dataset"],
        "rows": 3 * ours["test_rows"],
        "row ms": ours["row_ms"],
        "row, times faster": peer["row_ms"] / ours["row_ms"],
        "row, times LightGBM": ours["row_ms"] / ours["lightgbm_row_ms"],
        "dict ms at 1 ms": in_time.get("dict_ms"),
        "loss % at 1 ms": 100 * (in_time.get("loss", float("nan")) / ours["loss"] - 1),
        # Where no stack is as accurate, that counts as a loss.
        "batch as accurate, times faster": peer["predict_s"] / min(as_good, default=float("inf")),
        "batch default, times faster": peer["predict_s"] / ours["predict_s"],
        "file MB": ours["file_mb"],
        "file, share of the peer's": ours["file_mb"] / peer["file_mb"],
        "command s over imports": ours["command_s"],
    }


def tables(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    runs = runs[runs["budget"] == SHIPPED_BUDGET].dropna(subset="loss")
    peers = runs[runs["system"] == PEER].set_index(["dataset", "seed"])
    every = pd.DataFrame(
        _beside(ours, peers.loc[ours["dataset"], ours["seed"]])
        for _, ours in runs[runs["is_ours"]].iterrows()
        if (ours["dataset"], ours["seed"]) in peers.index
    ).set_index("table")
    is_large = every.pop("rows") > _LARGE_TABLE
    summary = {
        "median": every.median(),
        "median, over 10,000 rows": every[is_large].median(),
        "lowest": every.min(),
        "highest": every.max(),
    }
    return {
        "Serving": pd.DataFrame(summary).round(2).reset_index(names="measure"),
        "Serving, by table": every.round(2).reset_index(),
    }
