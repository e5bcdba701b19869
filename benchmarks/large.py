"""A generated table of several times the workers' memory, on two workers on loopback."""

import argparse
import multiprocessing
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster
from sklearn.metrics import root_mean_squared_error

from benchmarks.timing import markdown, seconds
from outfold import AutoStackRegressor

ROWS_PER_FILE, N_NUMBERS, N_LEVELS, WORKER_BYTES = 200_000, 18, 400, 1e9
BYTES_PER_ROW = 8 * (N_NUMBERS + 3)
ROWS_THAT_A_WORKER_HOLDS = int(WORKER_BYTES / 6 / BYTES_PER_ROW)
SETTINGS = {"exclude": ["xgboost", "catboost"]}


def rows_of(seed: int) -> pd.DataFrame:
    """Each pair of a shop and a product has its own effect, so more rows go on helping."""
    effects, random = (
        np.random.default_rng(0).normal(size=(N_LEVELS, N_LEVELS)),
        np.random.default_rng([1, seed]),
    )
    numbers = random.standard_normal((ROWS_PER_FILE, N_NUMBERS))
    shop, product = random.integers(N_LEVELS, size=(2, ROWS_PER_FILE))
    smooth = np.sin(2 * numbers[:, :4] * numbers[:, 1:5]).sum(axis=1) + numbers[:, 5]
    y = smooth + effects[shop, product] + random.normal(size=ROWS_PER_FILE)
    return pd.DataFrame(numbers).add_prefix("x").assign(shop=shop, product=product, y=y)


def write(path: Path) -> None:
    if not path.exists():
        rows_of(int(path.stem)).to_parquet(path, compression=None, use_dictionary=False)


def first_rows(path: Path) -> pd.DataFrame:
    return pd.read_parquet(path)[:25_000]


def loss_of(model) -> float:
    test = rows_of(10**6)[:50_000]
    return round(root_mean_squared_error(test.pop("y"), model.predict(test)), 4)


def in_parts(files: list[Path], budget: float) -> dict:
    settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": WORKER_BYTES}
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        workers, peaks, ended = (
            [psutil.Process(each.pid) for each in cluster.workers.values()],
            [0, 0],
            threading.Event(),
        )

        def watch():
            while not ended.wait(0.1):
                with suppress(psutil.Error):
                    peaks[0] = max(peaks[0], psutil.Process().memory_info().rss)
                    peaks[1] = max(peaks[1], *(each.memory_info().rss for each in workers))

        threading.Thread(target=watch, daemon=True).start()
        rows, model = (
            dd.from_map(pd.read_parquet, files),
            AutoStackRegressor(budget, client=client, **SETTINGS),
        )
        spent = seconds(model.fit, rows.drop(columns="y"), rows["y"])
        ended.set()
        print(model.leaderboard().iloc[:8, [0, 1, 5, 6]], flush=True)
        some = [dd.from_map(first_rows, files[:1] * count) for count in (2, 20)]
        times = [seconds(model.predict(each).count().compute) for each in some]
        return {
            "rows": len(files) * ROWS_PER_FILE,
            "GB": round(len(files) * ROWS_PER_FILE * BYTES_PER_ROW / 1e9, 1),
            "fit s": round(spent, 1),
            "rows used": model.rows_used_,
            "caller MB": round(peaks[0] / 1e6),
            "worker MB": round(peaks[1] / 1e6),
            "workers killed": sum(not each.is_running() for each in workers),
            "predict 50,000 and 500,000 s": [round(each, 1) for each in times],
            "estimate": round(model.estimate_.value, 4),
            "loss": loss_of(model),
        }


def on_a_sample(files: list[Path], budget: float) -> dict:
    rows = pd.concat(
        map(pd.read_parquet, files[: ROWS_THAT_A_WORKER_HOLDS // ROWS_PER_FILE + 1]),
        ignore_index=True,
    )
    rows = rows[:ROWS_THAT_A_WORKER_HOLDS]
    model = AutoStackRegressor(budget, **SETTINGS)
    spent = seconds(model.fit, rows.drop(columns="y"), rows["y"])
    return {
        "rows": len(rows),
        "fit s": round(spent, 1),
        "rows used": len(rows),
        "loss": loss_of(model),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for 7 GB of files, which are kept")
    parser.add_argument("--budget", type=float, default=90)
    parser.add_argument("--runs", nargs="+", default=["whole", "tenth", "sample"])
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    files = [options.folder / f"{number:03}.parquet" for number in range(180)]
    runs = {
        "whole": (in_parts, files),
        "tenth": (in_parts, files[:18]),
        "sample": (on_a_sample, files),
    }
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(write, files))
    found = []
    for name in options.runs:  # each in a fresh process, so that its peak is its own
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            found.append({"run": name} | pool.submit(*runs[name], options.budget).result())
    print(markdown(pd.DataFrame(found)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    main()
