"""The tuning loop: fit each portfolio entry once, then replay ways of choosing among them offline.

Out-of-fold and test predictions are cached with their cost, by the entry's settings, so after an
edit to the portfolio only the changed entries are fitted again. After an edit to a learner, delete
its files from the cache.
"""

import argparse
import hashlib
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.generated import KINDS, generate
from benchmarks.protocol import Split, load_later_split, load_split, read_manifest
from outfold.columns.schema import learn_schema
from outfold.columns.typed_frames import ranks_in_time
from outfold.combiners.for_metric import ForMetric
from outfold.folds import forward_folds
from outfold.keeping import Keep
from outfold.learners.contract import Allowance, Dataset
from outfold.learners.costs import Experience, Shape
from outfold.learners.family import Needs
from outfold.learners.registry import FAMILIES
from outfold.metrics.lookup import default_metric
from outfold.oof import OutOfFold, gather
from outfold.search.families import choose_families
from outfold.search.portfolio import PORTFOLIO
from outfold.search.sizing import fit_into
from outfold.search.splits import Splits
from outfold.target import Target, read_target

ROWS_FOR_ALL_FOLDS = 3000  # larger tables get one fold, as in a short search
MOST_ROWS, MOST_TEST_ROWS = 40_000, 15_000
LONGEST_FIT = 5  # seconds, about what an entry gets in a search of a minute
LARGEST_EFFECT = 0.1  # on the log of one table's loss, so that no table decides alone


@dataclass
class Evidence:
    name: str
    split: Split
    target: Target
    times: np.ndarray | None
    fits: dict[str, dict[str, np.ndarray]]
    families: dict[str, str]

    def loss(self, names: Sequence[str]) -> float:
        """The test loss of the blend of these entries, weighted on out-of-fold rows."""
        fits = {name: self.fits[name] for name in names if name in self.fits}
        outputs = {name: fit["oof"] for name, fit in fits.items()}
        methods = dict.fromkeys(fits, "predict_proba")
        table = OutOfFold(outputs, methods, self.target, self.times, self.families)
        pool = ForMetric(default_metric(self.target)).learn(table.usable())
        return self.split.loss(pool.combine({name: fit["test"] for name, fit in fits.items()}))

    def share_of_cost(self, name: str) -> float:
        total = sum(fit["seconds"] for fit in self.fits.values())
        return float(self.fits[name]["seconds"] / total) if name in self.fits else 0.0


def collect(name: str, load: Callable[[], Split], wanted: Sequence[str], cache: Path) -> Evidence:
    threadpool_limits(1)
    entries = [entry for entry in PORTFOLIO if entry.family in wanted]
    split = load()
    X, y = split.X_train[-MOST_ROWS:], split.y_train[-MOST_ROWS:]
    split = replace(
        split, X_test=split.X_test[:MOST_TEST_ROWS], y_test=split.y_test[:MOST_TEST_ROWS]
    )
    target = read_target(y, len(y), classify=split.task != "regression")
    schema, table = learn_schema(X, wants_precision=target.is_regression, keep=Keep.SUMMARIES)
    test = schema.encode(split.X_test, by_name=True)
    times = ranks_in_time(X[split.time_column]) if split.time_column else None
    splits = Splits(target, 0, None if times is None else forward_folds(times, 2, target), times)
    n_folds = splits.count if splits.ordered or len(target) < ROWS_FOR_ALL_FOLDS else 1
    folds = [splits[number] for number in range(n_folds)]
    dataset = Dataset(table, target, calendar=schema.calendar(split.time_column))
    shape, fits = Shape.of(dataset, len(folds[-1].train)), {}
    for entry in entries:
        if not entry.suits(shape) or FAMILIES[entry.family].objection(Needs(target)):
            continue
        settings = hashlib.sha256(repr(entry.learner).encode()).hexdigest()[:12]
        path = cache / f"{name}-{entry.family}-{settings}.npz"
        if not path.exists():
            usual = fit_into(entry.learner, shape, math.inf, Experience())
            seconds = LONGEST_FIT if usual.seconds > LONGEST_FIT else math.inf
            learner = fit_into(entry.learner, shape, seconds, Experience()).learner
            start = time.process_time()
            fitted = [
                replace(learner, seed=number).fit(dataset, fold, Allowance())
                for number, fold in enumerate(folds)
            ]
            seconds = time.process_time() - start
            last = fitted[-1:] if splits.ordered else fitted
            predicted = np.mean([fit.model.predict(test) for fit in last], axis=0)
            oof = gather(zip(folds, fitted, strict=True), target)
            np.savez(path, oof=oof, test=predicted, seconds=seconds)
        fits[entry.name] = dict(np.load(path))
    families = {entry.name: entry.family for entry in entries}
    return Evidence(name, replace(split, X_train=None, X_test=None), target, times, fits, families)


def excess(cases: list[Evidence], floors: list[float], names: Sequence[str]) -> float:
    """The mean rise in loss over these floors, in per cent."""
    logs = np.log([case.loss(names) for case in cases]) - np.log(floors)
    return 100 * float(logs.clip(-LARGEST_EFFECT, LARGEST_EFFECT).mean())


def order_by_gain_per_second(
    chosen_on: list[Evidence], left_out: list[Evidence], firsts: list[str]
) -> pd.DataFrame:
    """Greedily add the entry that lowers the loss most for its cost, and check on other tables."""
    names = list(dict.fromkeys(name for case in chosen_on for name in case.fits))
    cost = {n: 100 * np.mean([case.share_of_cost(n) for case in chosen_on]) for n in names}
    chosen, rows = list(firsts), []
    while others := [name for name in names if name not in chosen]:
        now, then = ([case.loss(chosen) for case in each] for each in (chosen_on, left_out))
        gains = {name: -excess(chosen_on, now, [*chosen, name]) for name in others}
        best = max(gains, key=lambda name: gains[name] / (cost[name] + 1))
        chosen.append(best)
        rows.append((best, cost[best], gains[best], -excess(left_out, then, chosen)))
    columns = ["entry", "cost %", "gain %", "gain on tables left out %"]
    return pd.DataFrame(rows, columns=columns).round(2)


def tables(options: argparse.Namespace) -> dict[str, list[tuple[str, Callable[[], Split]]]]:
    """By table, each case's name and what loads it."""
    found = {}
    for folder in filter(None, (options.data, options.text)):
        for name in read_manifest(folder):
            loads = {seed: partial(load_split, folder, name, seed) for seed in options.seeds}
            found[name] = [(f"{name}-{seed}", load) for seed, load in loads.items()]
    for name in read_manifest(options.time) if options.time else ():
        found[name] = [(name, partial(load_later_split, options.time, name, 0.7))]
    for name in KINDS if options.generated else ():
        found[name] = [(name, partial(generate, name, options.seeds[0] + 100))]
    return {name: each for name, each in found.items() if name in (options.tables or found)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with manifest.csv and NAME.parquet files")
    parser.add_argument("--time", type=Path, help="such a folder of tables in time order")
    parser.add_argument("--text", type=Path, help="such a folder of tables with text")
    parser.add_argument("--generated", action="store_true", help="add the generated kinds")
    parser.add_argument("--tables", nargs="+", help="default: all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2], help="keep 0 for results")
    parser.add_argument("--include", nargs="+", help="families; default: those of a long search")
    parser.add_argument("--cache", type=Path, default=Path("benchmarks/results/replay"))
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    needs = Needs(Target(np.arange(2), np.arange(2)))
    families = options.include or choose_families(None, ["xgboost", "catboost"], math.inf, needs)
    entries = [entry for entry in PORTFOLIO if entry.family in families]
    with ProcessPoolExecutor() as pool:
        jobs = [
            [pool.submit(collect, *case, list(families), options.cache) for case in cases]
            for cases in tables(options).values()
        ]
        halves = [[job.result() for each in jobs[at::2] for job in each] for at in (0, 1)]
        firsts = [list(dict.fromkeys(entry.name for entry in entries))[:2]] * 2
        for order in pool.map(order_by_gain_per_second, halves, halves[::-1], firsts):
            print(order.to_string(index=False), end="\n\n")


if __name__ == "__main__":
    main()
