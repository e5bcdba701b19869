"""Can the estimate be trusted? Its coverage and bias, its claims on noise, and interval coverage.

Training sets are drawn from the large tables, and the remaining rows are the truth. Each run is a
line in the output file, so the same command resumes after an interruption.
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

LARGE_TABLE_ROWS = 17_000
INTERVAL_TABLE_ROWS = 5000
MOST_TRUTH_ROWS = 30_000


def draw(whole: Split, seed: int) -> Split:
    random = np.random.default_rng(seed)
    X, y = pd.concat([whole.X_train, whole.X_test]), np.append(whole.y_train, whole.y_test)
    size, order = int(300 * 10 ** random.random()), random.permutation(len(y))
    train, test = order[:size], order[size : size + MOST_TRUTH_ROWS]
    return Split(whole.task, X.iloc[train], X.iloc[test], y[train], y[test])


def fit(split: Split, budget: float):
    kind = AutoStackRegressor if split.task == "regression" else AutoStackClassifier
    return kind(budget, exclude=["xgboost", "catboost"]).fit(split.X_train, split.y_train)


def check_estimate(split: Split, budget: float) -> dict:
    model = fit(split, budget)
    predict = model.predict if split.task == "regression" else model.predict_proba
    # What AutoML tools usually report: the blend's score on the rows that fitted it.
    table = model._table.usable()
    usual = model._metric.score(table.target, model.final_estimator_.combine(table.predictions))
    estimate, truth = model.estimate_, split.loss(predict(split.X_test))
    found = {"value": estimate.value, "low": estimate.low, "high": estimate.high}
    return {"rows": len(split.y_train), "truth": truth, "uncorrected": usual, **found}


def check_noise(split: Split, budget: float) -> dict:
    split.y_train = np.random.default_rng(0).permutation(split.y_train)
    return {"claims_skill": fit(split, budget).estimate_.beats_baseline}


def check_interval(split: Split, budget: float) -> dict:
    low, high = fit(split, budget).predict_interval(split.X_test, 0.9).T
    return {"covered": float(np.mean((low <= split.y_test) & (split.y_test <= high)))}


def summarise(runs: pd.DataFrame) -> None:
    estimates = runs[runs["check"] == "estimate"]
    rows = []
    for name in ("value", "uncorrected"):
        low, high, truth = estimates["low"], estimates["high"], estimates["truth"]
        if name == "uncorrected":  # with a plain interval of sampling error around it
            factor = high / estimates["value"]
            low, high = estimates[name] / factor, estimates[name] * factor
        errors = estimates[name] / truth - 1
        rows.append(
            {
                "score": "estimate_" if name == "value" else name,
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
    parser.add_argument("data", type=Path, help="folder with manifest.csv and NAME.parquet files")
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results/trust.jsonl"))
    parser.add_argument("--budget", type=float, default=2)
    parser.add_argument("--runs", type=int, nargs=2, default=[105, 20], metavar=("REAL", "NOISE"))
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)

    manifest = read_manifest(options.data)
    large = [name for name, entry in manifest.items() if int(entry["rows"]) > LARGE_TABLE_ROWS]
    jobs = [
        (check, large[number % len(large)], options.first_seed + number)
        for check, count in zip(("estimate", "noise"), options.runs, strict=True)
        for number in range(count)
    ]
    jobs += [
        ("interval", name, options.first_seed)
        for name, entry in manifest.items()
        if entry["task"] == "regression" and int(entry["rows"]) > INTERVAL_TABLE_ROWS
    ]
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.touch()
    checks = {"estimate": check_estimate, "noise": check_noise, "interval": check_interval}
    for check, table, seed in jobs[len(options.out.read_text().splitlines()) :]:
        split = load_split(options.data, table, seed)
        if check == "interval":
            found = check_interval(split, 3 * options.budget)
        else:
            found = checks[check](draw(split, seed), options.budget)
        with open(options.out, "a") as lines:
            print(json.dumps({"check": check, "table": table, "seed": seed, **found}), file=lines)
    summarise(pd.read_json(options.out, lines=True))


if __name__ == "__main__":
    main()
