"""outfold on TabArena's splits, beside the errors that TabArena has published.

Only the first fold of the first repeat has published errors. Tune on other repeats. Each run is a
line in the output file, so the same command resumes after an interruption.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.protocol import Split, load_table
from benchmarks.timing import markdown
from outfold import AutoStackClassifier, AutoStackRegressor

RIVALS = ("AutoGluon 1.4 (best, 4h)", "AutoGluon 1.5 (extreme, 4h)", "TABICLV2 (default)")
# What TabArena's curation changes in these tables.
DROPPED = {"bank_marketing": ["day", "month"], "california_housing": ["ocean_proximity"]}
LOGGED = {"california_housing"}


def load_arena_split(data: Path, arena: Path, name: str, repeat: int) -> Split:
    entry, X, y = load_table(data, name)
    X, y = X.drop(columns=DROPPED.get(name, [])), np.log(y) if name in LOGGED else y
    wanted = [("dataset", "==", name), ("repeat", "==", repeat)]
    rows = pd.read_parquet(arena / "splits.parquet", filters=wanted)
    train, test = (rows["row"][is_in].to_numpy() for is_in in (rows["fold"] > 0, rows["fold"] == 0))
    return Split(entry["task"], X.iloc[train], X.iloc[test], y[train], y[test])


def run(split: Split, budget: float) -> dict:
    kind = AutoStackRegressor if split.task == "regression" else AutoStackClassifier
    metric, start = "roc_auc" if split.task == "binary" else None, time.perf_counter()
    model = kind(budget, metric=metric, exclude=["xgboost", "catboost"])
    model.fit(split.X_train, split.y_train)
    seconds = time.perf_counter() - start
    outputs = (model.predict if split.task == "regression" else model.predict_proba)(split.X_test)
    error = 1 - roc_auc_score(split.y_test, outputs[:, 1]) if metric else split.loss(outputs)
    weights = {name: round(weight, 2) for name, weight in model.weights_.items() if weight > 0.02}
    return {"error": error, "seconds": seconds, "weights": weights}


def summarise(runs: pd.DataFrame, published: pd.DataFrame) -> None:
    ours = runs.pivot_table(index="table", columns="budget", values="error")
    theirs = published[published["split"] == "split 0"]
    theirs = theirs.pivot(index="dataset", columns="method", values="value")[list(RIVALS)]
    print(markdown(ours.add_suffix(" s").join(theirs).round(5).reset_index()), end="\n\n")
    cells = {}
    for rival in RIVALS:
        ratios = ours.div(theirs[rival], axis=0).items()
        cells[rival] = {
            f"{b:g} s": f"{(r < 1).sum()}/{r.count()}, {r.median():.3f}" for b, r in ratios
        }
    print(markdown(pd.DataFrame(cells).T.reset_index(names="against")))
    print("Longest fits:", runs.groupby("budget")["seconds"].max().round(2).to_dict())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with manifest.csv and NAME.parquet files")
    parser.add_argument("arena", type=Path, help="folder with splits.parquet and published.csv")
    parser.add_argument("--budgets", nargs="+", type=float, default=[6, 60])
    parser.add_argument("--tables", nargs="+", help="default: all that are published")
    parser.add_argument("--repeat", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results/arena.jsonl"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)

    published = pd.read_csv(options.arena / "published.csv")
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.touch()
    earlier = map(json.loads, options.out.read_text().splitlines())
    done = {(each["table"], each["budget"], each["repeat"]) for each in earlier}
    for budget in options.budgets:
        for name in options.tables or published["dataset"].unique():
            if (name, budget, options.repeat) not in done:
                split = load_arena_split(options.data, options.arena, name, options.repeat)
                record = {"table": name, "budget": budget, "repeat": options.repeat}
                with open(options.out, "a") as lines:
                    print(json.dumps(record | run(split, budget)), file=lines)
    runs = pd.read_json(options.out, lines=True, precise_float=True)
    runs = runs[runs["repeat"] == options.repeat]
    if options.repeat:
        print(runs.pivot_table(index="table", columns="budget", values="error").to_string())
    else:
        summarise(runs, published)


if __name__ == "__main__":
    main()
