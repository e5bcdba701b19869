"""Can the estimate be trusted? Its coverage and bias, its claims on noise, and interval coverage.

Training sets are drawn from the large tables, and the remaining rows are the truth. Tables with few
groups are generated. Each run is a line in the output file, so the same command resumes after an
interruption.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.protocol import Split, load_split, read_manifest
from benchmarks.timing import markdown
from outfold import AutoStackClassifier, AutoStackRegressor

LARGE_TABLE_ROWS = 10_000
INTERVAL_TABLE_ROWS = 5000
MOST_TRUTH_ROWS = 30_000


def draw(whole: Split, seed: int) -> Split:
    random = np.random.default_rng(seed)
    X, y = pd.concat([whole.X_train, whole.X_test]), np.append(whole.y_train, whole.y_test)
    size, order = int(300 * 10 ** random.random()), random.permutation(len(y))
    train, test = order[:size], order[size : size + MOST_TRUTH_ROWS]
    return Split(whole.task, X.iloc[train], X.iloc[test], y[train], y[test])


def few_groups(seed: int) -> tuple[Split, np.ndarray]:
    """3 to 10 groups, each with its own level and slope, and a column that its rows share."""
    random = np.random.default_rng(seed)
    level, slope = random.uniform(0, 2), random.uniform(0, 0.5)
    sizes = random.integers(20, 150, size=3 + seed % 8)
    groups, n = np.repeat(np.arange(len(sizes) + 5000), [*sizes, *[1] * 5000]), sizes.sum()
    shared, levels, slopes = random.normal(size=(3, groups.max() + 1))[:, groups]
    X = pd.DataFrame(random.normal(size=(len(groups), 3))).assign(shared=shared).rename(columns=str)
    y = (2 + slope * slopes) * X["0"].to_numpy() + level * levels + random.logistic(size=len(X)) / 2
    task, y = ("regression", y) if seed % 3 else ("binary", (y > 0).astype(int))
    return Split(task, X[:n], X[n:], y[:n], y[n:]), groups[:n]


def fit(split: Split, budget: float, groups: np.ndarray | None = None):
    kind = AutoStackRegressor if split.task == "regression" else AutoStackClassifier
    model = kind(budget, exclude=["xgboost", "catboost"])
    return model.fit(split.X_train, split.y_train, groups=groups)


def check_estimate(split: Split, budget: float, groups: np.ndarray | None = None) -> dict:
    model = fit(split, budget, groups)
    predict = model.predict if split.task == "regression" else model.predict_proba
    estimate, truth = model.estimate_, split.loss(predict(split.X_test))
    found = {"value": estimate.value, "low": estimate.low, "high": estimate.high}
    return {"rows": len(split.y_train), "truth": truth, **found}


def check_noise(split: Split, budget: float) -> dict:
    split.y_train = np.random.default_rng(0).permutation(split.y_train)
    return {"claims_skill": fit(split, budget).estimate_.beats_baseline}


def check_interval(split: Split, budget: float) -> dict:
    low, high = fit(split, budget).predict_interval(split.X_test, 0.9).T
    return {"covered": float(np.mean((low <= split.y_test) & (split.y_test <= high)))}


def summarise(runs: pd.DataFrame) -> None:
    rows = []
    for check, estimates in runs[runs["check"].isin(["rows", "groups"])].groupby("check"):
        low, high, truth = estimates["low"], estimates["high"], estimates["truth"]
        errors = estimates["value"] / truth - 1
        rows.append(
            {
                "new": check,
                "runs": len(estimates),
                "covered %": 100 * ((low <= truth) & (truth <= high)).mean(),
                "truth above %": 100 * (truth > high).mean(),
                "mean error %": 100 * errors.mean(),
                "its standard error": 100 * errors.sem(),
                "median half-width %": 50 * ((high - low) / truth).median(),
            }
        )
    print(markdown(pd.DataFrame(rows).round(1)))
    if len(noise := runs[runs["check"] == "noise"]):
        print(f"\nSkill claimed on random labels: {noise['claims_skill'].sum()} of {len(noise)}\n")
    if len(intervals := runs[runs["check"] == "interval"]):
        print(markdown(intervals[["table", "covered"]].round(3)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="folders with a manifest.csv")
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results/trust.jsonl"))
    parser.add_argument("--budget", type=float, default=2)
    kinds = ("ROWS", "NOISE", "GROUPS")
    parser.add_argument("--runs", type=int, nargs=3, default=[140, 20, 120], metavar=kinds)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)

    folders = {name: folder for folder in options.data for name in read_manifest(folder)}
    manifest = {name: read_manifest(folder)[name] for name, folder in folders.items()}
    large = [name for name, entry in manifest.items() if int(entry["rows"]) > LARGE_TABLE_ROWS]
    jobs = [
        (check, large[number % len(large)], options.first_seed + number)
        for check, count in zip(("rows", "noise", "groups"), options.runs, strict=True)
        for number in range(count)
    ]
    jobs += [
        ("interval", name, options.first_seed)
        for name, entry in manifest.items()
        if entry["task"] == "regression" and int(entry["rows"]) > INTERVAL_TABLE_ROWS
    ]
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.touch()
    checks = {"rows": check_estimate, "noise": check_noise}
    for check, table, seed in jobs[len(options.out.read_text().splitlines()) :]:
        if check == "groups":
            table, (split, groups) = "generated", few_groups(seed)
            found = check_estimate(split, options.budget / 2, groups)
        elif check == "interval":
            found = check_interval(load_split(folders[table], table, seed), 3 * options.budget)
        else:
            split = draw(load_split(folders[table], table, seed), seed)
            found = checks[check](split, options.budget)
        with open(options.out, "a") as lines:
            print(json.dumps({"check": check, "table": table, "seed": seed, **found}), file=lines)
    summarise(pd.read_json(options.out, lines=True))


if __name__ == "__main__":
    main()
