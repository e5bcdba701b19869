"""Is outfold ever much worse than a simple model? Its test loss over the best simple rival's.

The rival is chosen on the test rows, so its luck counts against outfold. Each run is a line in the
output file, so the same command resumes after an interruption.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.generated import KINDS, generate
from benchmarks.protocol import Split, load_later_split, load_split, read_manifest
from benchmarks.rivals import rivals_losses
from benchmarks.timing import markdown
from outfold import AutoStackClassifier, AutoStackRegressor

ORIGINS = (0.6, 0.8)
ROUNDING = 1e-9  # of the target's spread; below it, two errors are both those of arithmetic


def tables(time_folder: Path | None, text_folder: Path | None) -> dict[tuple[str, str], Callable]:
    """By suite and name, what gives each table's split for a seed."""
    found = {("generated", name): partial(generate, name) for name in KINDS}
    for name in read_manifest(time_folder) if time_folder else ():
        for origin in ORIGINS:
            load = partial(load_later_split, time_folder, name, origin)
            found["time", f"{name} {origin:.0%}"] = lambda seed, load=load: load()
    for name in read_manifest(text_folder) if text_folder else ():
        found["text", name] = partial(load_split, text_folder, name)
    return found


def fit(split: Split, budget: float, seed: int, **settings):
    kind = AutoStackRegressor if split.task == "regression" else AutoStackClassifier
    settings |= {"exclude": ["xgboost", "catboost"], "time_column": split.time_column}
    return kind(budget, random_state=seed, **settings).fit(split.X_train, split.y_train)


def run(split: Split, budget: float, seed: int, **settings) -> dict:
    start = time.perf_counter()
    model = fit(split, budget, seed, **settings)
    seconds, estimate = time.perf_counter() - start, model.estimate_
    predict = model.predict if split.task == "regression" else model.predict_proba
    found = {"loss": split.loss(predict(split.X_test)), "seconds": seconds}
    return found | {"estimate": estimate.value, "low": estimate.low, "high": estimate.high}


def best_rival(split: Split, cache: Path) -> dict:
    if not cache.exists():
        cache.write_text(json.dumps(rivals_losses(split)))
    losses = pd.Series(json.loads(cache.read_text()))
    floor = ROUNDING * np.std(split.y_train) if split.task == "regression" else 0
    return {"rival": losses.idxmin(), "rivals_loss": losses.min(), "floor": floor}


def summarise(runs: pd.DataFrame) -> None:
    runs["ratio"] = (runs["loss"] + runs["floor"]) / (runs["rivals_loss"] + runs["floor"])
    runs["covered"] = runs["loss"].between(runs["low"], runs["high"])
    by_table = runs.groupby(["suite", "table"]).agg(
        ratio=("ratio", "mean"), worst_seed=("ratio", "max"), rival=("rival", lambda r: r.mode()[0])
    )
    print(markdown(by_table.sort_values(["suite", "ratio"]).round(3).reset_index()), end="\n\n")
    suites = by_table.groupby("suite")["ratio"].agg(tables="size", median="median", worst="max")
    suites["interval covers"] = runs.groupby("suite")["covered"].mean()
    suites["longest fit s"] = runs.groupby("suite")["seconds"].max()
    print(markdown(suites.round(3).reset_index()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", type=Path, help="folder of tables in time order, with a manifest")
    parser.add_argument("--text", type=Path, help="folder of tables with text, with a manifest")
    parser.add_argument("--only", nargs="+", help="suites or tables; default: all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--text-encoder", help="a folder, or a name on the hub")
    parser.add_argument("--budget", type=float, default=6)
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results/regret.jsonl"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)

    rivals = options.out.parent / "rivals"
    rivals.mkdir(parents=True, exist_ok=True)
    options.out.touch()
    earlier = map(json.loads, options.out.read_text().splitlines())
    done = {(each["table"], each["seed"]) for each in earlier}
    for seed in options.seeds:
        for (suite, name), load in tables(options.time, options.text).items():
            is_wanted = not options.only or {suite, name.split()[0]} & {*options.only}
            if (name, seed) in done or not is_wanted:
                continue
            split, record = load(seed), {"suite": suite, "table": name, "seed": seed}
            record |= best_rival(split, rivals / f"{name}-{0 if suite == 'time' else seed}.json")
            record |= run(split, options.budget, seed, text_encoder=options.text_encoder)
            with open(options.out, "a") as lines:
                print(json.dumps(record), file=lines)
    summarise(pd.read_json(options.out, lines=True, precise_float=True))


if __name__ == "__main__":
    main()
