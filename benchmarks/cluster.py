"""Dask beside the local executor, and a simulation of how well a search fills a large cluster."""

import argparse
import heapq
import itertools
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from distributed import Client, LocalCluster
from sklearn.datasets import make_classification

from benchmarks.protocol import load_split
from benchmarks.timing import seconds
from outfold import AutoStackClassifier, AutoStackRegressor, Store
from outfold.execution.tasks import Outcome
from outfold.extras import EXTRAS
from outfold.learners.contract import FoldFit
from outfold.oof import Bag
from outfold.search import running
from outfold.store.record import Record

N_WORKERS = 32
_SECONDS_PER_TRIP = 0.02  # to a worker and back, during which it is idle


def beside_local() -> None:
    """The cluster is running but cold, so that its imports count, as local workers' do."""
    X, y = make_classification(20_000, 20, n_informative=10, random_state=0)
    model = AutoStackClassifier(None, max_models=13, exclude=EXTRAS, n_jobs=2)
    local = seconds(model.fit, X, y)
    in_fits = sum(each.fit_seconds for each in model.assessment_.stack.candidates.records)
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        dask = seconds(model.set_params(client=client).fit, X, y)
    slowdown = (
        sum(each.fit_seconds for each in model.assessment_.stack.candidates.records) / in_fits
    )
    print(
        f"Local {local:.1f} s, Dask {dask:.1f} s: {dask / local:.3f} times; "
        f"the fits alone {slowdown:.3f}",
        flush=True,
    )


class Finished(Exception):
    pass


class Replay:
    """An executor that replays recorded fits of the same family. The policy's time is real."""

    def __init__(self, records: list[Record]) -> None:
        self._skipped, self.busy, self.n_tasks = 0.0, 0.0, 0
        self._random, self._records = np.random.default_rng(0), defaultdict(list)
        for each in records:
            self._records[each.note["family"], max(each.fold, -1)].append(each)

    def count_slots(self) -> int:
        return N_WORKERS

    def clock(self) -> float:
        return time.perf_counter() + self._skipped

    def _outcome(self, task, family: str, target) -> Outcome:
        same = self._records[family, max(task.fold_number, -1)]
        options = same or self._records[family, 0] or self._records["linear", 0]
        record = options[self._random.integers(len(options))]
        guess = np.tile(target.baseline(), (len(task.fold.held_out), 1))
        fit = FoldFit(Bag([]), record.held_out if same else guess, record.learnt)
        return Outcome(task, fit, min(record.seconds, task.seconds))

    def run(self, data, search) -> None:
        under_way, order = [], itertools.count()
        while not search.is_finished():
            while len(under_way) < N_WORKERS and (task := search.next_task(True)):
                family = search._candidate_of(task).family
                outcome = self._outcome(task, family, data.target)
                end = self.clock() + outcome.seconds + _SECONDS_PER_TRIP
                heapq.heappush(under_way, (end, next(order), outcome))
            wait = min(under_way[0][0] - self.clock(), 0.05) if under_way else 0.05
            self._skipped += max(wait, 0)
            while under_way and under_way[0][0] <= self.clock():
                outcome = heapq.heappop(under_way)[2]
                self.busy, self.n_tasks = self.busy + outcome.seconds, self.n_tasks + 1
                search.record(outcome)
        raise Finished


def simulate(data: Path, table: str, budget: float, folder: Path) -> None:
    split = load_split(data, table, seed=1)
    kind = AutoStackRegressor if split.task == "regression" else AutoStackClassifier
    model = kind(budget, exclude=EXTRAS)
    if not folder.exists():
        kind(budget, exclude=EXTRAS, store=folder).fit(split.X_train, split.y_train)
    replay = Replay([record for _, record in Store(folder)._records() if record])

    def search(request, *arguments):
        return running.run_search(replace(request, clock=replay.clock), *arguments)

    start = replay.clock()
    with (
        mock.patch("outfold.estimators.automatic.auto.run_search", search),
        mock.patch.object(running, "on_cluster", return_value=replay),
    ):
        try:
            model.set_params(client="simulated").fit(split.X_train, split.y_train)
        except Finished:
            elapsed = replay.clock() - start
    share = replay.busy / N_WORKERS / elapsed
    print(f"| {table} | {elapsed:.0f} | {replay.n_tasks:,} | {share:.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", default=["adult", "diamonds", "phoneme"])
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument(
        "--recordings", type=Path, help="keep the recorded fits here, and reuse them"
    )
    parser.add_argument("--simulation-only", action="store_true")
    options = parser.parse_args()
    if not options.simulation_only:
        beside_local()
    print("| Table | Seconds | Fits | Workers busy |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for table in options.tables:
            simulate(
                options.data, table, options.budget, Path(options.recordings or scratch, table)
            )


if __name__ == "__main__":
    main()
