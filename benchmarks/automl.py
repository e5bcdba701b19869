"""Run outfold and its peers, one at a time, on a folder of tables with a manifest.

Each finished run is a file in the output folder, so the same command resumes after an interruption.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks import systems
from benchmarks.environments import python_for
from benchmarks.protocol import Split, load_split, read_manifest
from benchmarks.serving import seconds_over_imports
from benchmarks.summary import write_summary
from benchmarks.timing import watch

OFFLINE = {"HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "1", "H2O_DISABLE_TELEMETRY": "1"}
DEFAULT_RUNS = ["outfold:2,6,60", "autogluon_best_quality_v150:60", "h2o_automl:60"]


def write_split(split: Split, folder: Path) -> None:
    """Words go out as categories, the one form that every system accepts."""
    rows = pd.concat([split.X_train, split.X_test], ignore_index=True)
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    train, test = rows[: len(split.X_train)], rows[len(split.X_train) :]
    target = pd.Series(split.y_train, name=systems.TARGET)
    pd.concat([train, target], axis=1).to_parquet(folder / "train.parquet")
    test.to_parquet(folder / "test.parquet")


def run_one(
    python: Path, system: str, budget: float, split: Split, stem: Path, serves: bool
) -> dict:
    with tempfile.TemporaryDirectory() as scratch, open(f"{stem}.log", "w") as log:
        folder = Path(scratch)
        write_split(split, folder)
        command = [
            python,
            systems.__file__,
            system,
            split.task,
            str(budget),
            "serve" if serves else "",
        ]
        process = psutil.Popen(
            command, cwd=folder, stdout=log, stderr=subprocess.STDOUT, env=os.environ | OFFLINE
        )
        peak = watch(process, limit=5 * budget + 300)
        if not (folder / "timings.json").exists():
            return {"failure": f"no result; see {stem.name}.log"}
        predictions = np.load(folder / "predictions.npy")
        np.save(f"{stem}.npy", split.row_losses(predictions))
        timings = json.loads((folder / "timings.json").read_text())
        for each in timings.get("limits", ()):
            each["loss"] = split.loss(np.load(folder / f"limit-{each['limit']}.npy"))
        if (folder / "model.outfold").exists():
            timings["command_s"] = seconds_over_imports(folder)
        return {"loss": split.loss(predictions), **timings, "rss_mb": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with manifest.csv and NAME.parquet files")
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results"))
    parser.add_argument("--runs", nargs="+", default=DEFAULT_RUNS, metavar="SYSTEM:SECONDS,...")
    parser.add_argument("--tables", nargs="+", help="default: all in the manifest")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--environments", type=Path, default=Path("benchmarks/environments"))
    parser.add_argument("--python39", default="python3.9", help="interpreter for auto-sklearn")
    parser.add_argument("--python313", default="python3.13", help="interpreter for other peers")
    parser.add_argument("--recorded", type=Path, help="CSV of earlier peer results to compare with")
    parser.add_argument(
        "--serving",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="at 60 s, also save and serve the model, which adds to the peak memory",
    )
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    for system, _, budgets in (run.partition(":") for run in options.runs):
        if system not in systems.ADAPTERS:
            parser.error(f"unknown system {system!r}; choose from {', '.join(systems.ADAPTERS)}")
        python = python_for(system, options.environments, options.python39, options.python313)
        for budget in map(float, budgets.split(",")):
            for table in options.tables or read_manifest(options.data):
                for seed in options.seeds:
                    stem = options.out / f"{table}-{system}-{budget:g}-{seed}"
                    if Path(f"{stem}.json").exists():
                        continue
                    split = load_split(options.data, table, seed)
                    record = {"dataset": table, "system": system, "budget": budget, "seed": seed}
                    record |= {
                        "task": split.task,
                        "test_rows": len(split.y_test),
                        **run_one(python, system, budget, split, stem, options.serving),
                    }
                    Path(f"{stem}.part").write_text(json.dumps(record))
                    os.replace(f"{stem}.part", f"{stem}.json")
                    print(json.dumps(record), flush=True)

    write_summary(options.out, options.recorded)


if __name__ == "__main__":
    main()
