"""The tuning loop: fit each portfolio entry once, then replay ways of choosing among them offline.

Out-of-fold and test predictions are cached with their cost, by the entry's settings, so after an
edit to the portfolio only the changed entries are fitted again.
"""

import argparse
import hashlib
import math
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.protocol import Split, load_split, read_manifest
from outfold import NonNegative
from outfold.columns.schema import learn_schema
from outfold.learners.contract import Allowance, Dataset
from outfold.learners.costs import Experience, Shape
from outfold.learners.family import Needs
from outfold.oof import OutOfFold, gather
from outfold.search.families import choose_families
from outfold.search.portfolio import PORTFOLIO, entries_of
from outfold.search.sizing import fit_into
from outfold.search.splits import Splits
from outfold.target import Target, read_target

ROWS_FOR_ALL_FOLDS = 3000  # larger tables get one fold, as in a short search


@dataclass
class Evidence:
    split: Split
    target: Target
    fits: dict[str, dict[str, np.ndarray]]

    def loss(self, names: list[str]) -> float:
        """The test loss of the blend of these entries, weighted on out-of-fold rows."""
        fits = {name: self.fits[name] for name in names if name in self.fits}
        table = OutOfFold({name: fit["oof"] for name, fit in fits.items()}, {}, self.target)
        pool = NonNegative().learn(table.usable())
        return self.split.loss(pool.combine({name: fit["test"] for name, fit in fits.items()}))

    def share_of_cost(self, name: str) -> float:
        total = sum(fit["seconds"] for fit in self.fits.values())
        return float(self.fits[name]["seconds"] / total) if name in self.fits else 0.0


def collect(
    data: Path, cache: Path, table_name: str, seed: int, include: list[str] | None
) -> Evidence:
    threadpool_limits(1)
    split = load_split(data, table_name, seed)
    target = read_target(split.y_train, len(split.y_train), classify=split.task != "regression")
    schema, table = learn_schema(split.X_train, wants_precision=target.is_regression)
    test, splits = schema.encode(split.X_test, by_name=True), Splits(target, seed=0)
    folds = [splits[number] for number in range(5 if len(target) < ROWS_FOR_ALL_FOLDS else 1)]
    dataset = Dataset(table, target, calendar=schema.calendar())
    shape, fits = Shape.of(dataset, len(folds[0].train)), {}
    families = choose_families(["all"] if include else None, None, math.inf, Needs(target))
    families = [name for name in families if name in (include or families)]
    for entry in (entry for entry in entries_of(families, False) if entry.suits(shape)):
        settings = hashlib.sha256(repr(entry.learner).encode()).hexdigest()[:12]
        path = cache / f"{table_name}-{seed}-{settings}.npz"
        if not path.exists():
            learner = fit_into(entry.learner, shape, math.inf, Experience()).learner
            start = time.process_time()
            fitted = [
                replace(learner, seed=number).fit(dataset, fold, Allowance())
                for number, fold in enumerate(folds)
            ]
            seconds = time.process_time() - start
            predicted = np.mean([fit.model.predict(test) for fit in fitted], axis=0)
            oof = gather(zip(folds, fitted, strict=True), target)
            np.savez(path, oof=oof, test=predicted, seconds=seconds)
        fits[entry.name] = dict(np.load(path))
    return Evidence(split, target, fits)


def order_by_gain_per_second(cases: list[Evidence]) -> pd.DataFrame:
    """Greedily add the entry that lowers the mean log ratio of test losses most for its cost."""
    names = [entry.name for entry in PORTFOLIO if any(entry.name in case.fits for case in cases)]
    floor = np.array([case.loss(names) for case in cases])

    def excess(chosen: list[str]) -> float:
        return 100 * float(np.log([case.loss(chosen) for case in cases] / floor).mean())

    cost = {name: 100 * np.mean([case.share_of_cost(name) for case in cases]) for name in names}
    chosen, rows = names[:1], []
    current = excess(chosen)
    while len(chosen) < len(names):
        after = {name: excess([*chosen, name]) for name in names if name not in chosen}
        best = max(after, key=lambda name: (current - after[name]) / cost[name])
        if_left_out = excess([name for name in names if name != best])
        rows.append((best, cost[best], current - after[best], after[best], if_left_out))
        chosen, current = [*chosen, best], after[best]
    columns = ["entry", "cost %", "gain %", "loss above all entries %", "if left out %"]
    return pd.DataFrame(rows, columns=columns).round(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with manifest.csv and NAME.parquet files")
    parser.add_argument("--tables", nargs="+", help="default: all in the manifest")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2], help="keep 0 for results")
    parser.add_argument("--include", nargs="+", help="families; default: those of a long search")
    parser.add_argument("--cache", type=Path, default=Path("benchmarks/results/replay"))
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        jobs = [
            pool.submit(collect, options.data, options.cache, table, seed, options.include)
            for table in options.tables or read_manifest(options.data)
            for seed in options.seeds
        ]
        cases = [job.result() for job in jobs]
    print(order_by_gain_per_second(cases).to_string(index=False))


if __name__ == "__main__":
    main()
