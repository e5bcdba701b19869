"""Run a search from start to end, and collect what it found."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.columns.table import Table
from outfold.execution.local import LocalExecutor
from outfold.folds import Fold
from outfold.learners.contract import Dataset
from outfold.oof import Bag, OutOfFold
from outfold.search.agenda import Search
from outfold.search.candidate import Candidate
from outfold.search.policy import LEAST_SHARE_OF_BLEND, Policy
from outfold.search.request import Request
from outfold.search.sizing import Shape
from outfold.search.splits import Splits, informative_rows
from outfold.target import Target

# A process ends threads' contention for the GIL, but costs seconds to start and a copy of the data.
_SECONDS_WORTH_A_PROCESS = 15
_MOST_BYTES_TO_COPY = 50_000_000


@dataclass
class Found:
    candidates: list[Candidate]
    predictions: dict[str, Array]  # of every candidate that has some
    table: OutOfFold  # of those that may become members
    bags: dict[str, Bag]
    first_fold: Fold
    first_predictions: dict[str, Array]  # for its held-out rows, from that fold alone


def run_search(request: Request, table: Table, target: Target, cv: Any, X: Any) -> Found:
    """`table` holds only the rows of positive weight; `target` and `X` hold all."""
    splits = Splits(cv, X, target, request.seed)
    if len(table) < len(target):
        target = target.take(np.flatnonzero(target.present))
    rows = len(splits[splits.count - 1].train)
    policy = Policy(request, splits, Shape.of(table, rows, target), informative_rows(target))
    search = Search(request, policy, splits, target)
    executor = LocalExecutor(
        request.cores,
        processes=_count_processes(request, table, policy.expected_seconds()),
        modules=[__name__],
        supervise=True,
    )
    reason = "the time ran out"
    try:
        executor.run(Dataset(table, target), search)
    except KeyboardInterrupt:
        if not any(each.state == "finished" for each in search.candidates):
            raise
        reason = "the search was interrupted"
        warnings.warn("The search was interrupted. The best stack so far is kept.", stacklevel=3)
    for each in search.candidates:
        if each.state == "running" and each.fits.keys() >= set(range(policy.n_folds)):
            each.state = "finished"  # only its refit is missing
        elif each.state == "running":
            each.give_up("stopped", reason)
    return _collect(search.candidates, policy.shares, target, splits, request)


def _count_processes(request: Request, table: Table, seconds: float) -> int:
    is_long = seconds >= _SECONDS_WORTH_A_PROCESS
    is_small = table.numbers.nbytes + table.codes.nbytes <= _MOST_BYTES_TO_COPY
    if request.extras:
        return request.cores if is_small else 1
    return request.cores - 1 if is_long and is_small else 0


def _collect(
    candidates: list[Candidate],
    shares: dict[str, float],
    target: Target,
    splits: Splits,
    request: Request,
) -> Found:
    finished = [each for each in candidates if each.state == "finished"]
    if not finished:
        causes = "".join(f"\n  {each.name}: {each.reason}" for each in candidates)
        raise ValueError(f"Every candidate failed:{causes}")
    predictions = {each.name: each.gather(target) for each in finished}
    everyone = OutOfFold(
        predictions, dict.fromkeys(predictions, "predict_proba"), target, splits.times
    )
    # Scores are comparable only on the same rows.
    common = everyone.usable()
    for each in finished:
        each.score = request.metric.score(common.target, common.predictions[each.name])

    # Those that were given further folds can be weighed on more rows, without the rest.
    covered = {name: int((~np.isnan(values[:, 0])).sum()) for name, values in predictions.items()}
    needed = min(
        [covered[name] for name in covered if shares.get(name, 1) >= LEAST_SHARE_OF_BLEND]
        or covered.values()
    )
    for each in finished:
        if covered[each.name] < needed:
            each.give_up("dropped", "it added little on the first folds")
    bags = {each.name: each.bag() for each in finished if each.state == "finished"}
    first = {each.name: each.fits[0][1].held_out for each in finished}
    return Found(candidates, predictions, everyone.only(bags), bags, splits[0], first)
