"""Run a search from start to end, and collect what it found."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.execution.batch import on_cluster
from outfold.execution.local import LocalExecutor
from outfold.folds import Fold
from outfold.learners.contract import Dataset, FoldFit
from outfold.oof import Bag, OutOfFold
from outfold.search.agenda import Search
from outfold.search.candidate import Candidate
from outfold.search.policy import LEAST_SHARE_OF_BLEND, Policy
from outfold.search.request import Request
from outfold.search.resuming import earlier_candidates
from outfold.search.sizing import Shape
from outfold.search.splits import Splits
from outfold.store.folder import Store
from outfold.store.shelf import Shelf

# A process ends threads' contention for the GIL, but costs seconds to start and a copy of the data.
_SECONDS_WORTH_A_PROCESS = 15
_MOST_BYTES_TO_COPY = 50_000_000
_MOST_CLASSES_WORTH_A_PROCESS = 30  # with more, the time goes to large arrays, outside the GIL
_LEAST_PART_OF_A_BAG = 1 / 3


@dataclass
class Found:
    candidates: list[Candidate]
    everyone: OutOfFold  # every finished candidate
    contenders: OutOfFold  # those that the default blend weighs, often on more rows
    bags: dict[str, Bag]
    steering: Array | None  # a mask of the rows that chose among trials
    n_folds: int
    folds: list[Fold]  # that any candidate was scored on
    one_fold: Fold  # the first, or in time order the last
    fits_on_it: dict[str, FoldFit]


def run_search(
    request: Request, data: Dataset, splits: Splits, store: Store | None, client: Any
) -> Found:
    table, target = data.features, data.target
    cluster = None if client is None else on_cluster(client, data)
    request = request if cluster is None else replace(request, count_slots=cluster.count_slots)
    shelf = None if store is None else Shelf(store, data, [splits[0]])
    earlier = earlier_candidates(shelf, request, splits) if shelf and request.is_timed else []
    shape = Shape.of(table, len(splits[splits.count - 1].train), target)
    policy = Policy(request, splits, shape, target, earlier)
    search = Search(request, policy, splits, target, shelf)
    executor = cluster or LocalExecutor(
        request.cores,
        processes=_count_processes(request, data, policy.expected_seconds()),
        modules=[__name__],
        supervise=True,
    )
    reason = "the time ran out"
    try:
        executor.run(data, search)
    except KeyboardInterrupt:
        if not any(each.state == "finished" for each in search.candidates):
            raise
        reason = "the search was interrupted"
        warnings.warn("The search was interrupted. The best stack so far is kept.", stacklevel=3)
    for each in search.candidates:
        is_whole = each.fits.keys() >= set(range(policy.n_folds)) and not each.bars
        if each.state in ("running", "stopped") and is_whole:
            each.state, each.ended = "finished", request.clock() - request.started
            each.reason = "its refit on all rows did not finish"
        elif each.state == "running":
            each.give_up("stopped", reason)
    return _collect(policy, data, splits, request)


def _count_processes(request: Request, data: Dataset, seconds: float) -> int:
    table, plan = data.features, request.plan
    is_small = table.numbers.nbytes + table.codes.nbytes <= _MOST_BYTES_TO_COPY
    if request.megabytes_per_model < math.inf:
        return request.cores
    has_foreign_entry = not plan.is_default and any(each.learner.foreign for each in plan.entries)
    if has_foreign_entry or any(each.learner.foreign for each in plan.given):
        return request.cores if is_small else 1
    is_worth_it = seconds >= _SECONDS_WORTH_A_PROCESS and is_small
    return (
        request.cores - 1
        if is_worth_it and data.target.width <= _MOST_CLASSES_WORTH_A_PROCESS
        else 0
    )


def _collect(policy: Policy, data: Dataset, splits: Splits, request: Request) -> Found:
    candidates, target = policy.candidates, data.target
    finished = [each for each in candidates if each.state == "finished"]
    if not candidates:
        raise ValueError(
            "None of these families suits this table. Include another, such as 'linear'."
        )
    if not finished:
        causes = "".join(f"\n  {each.name}: {each.reason}" for each in candidates)
        raise ValueError(f"Every candidate failed:{causes}")
    predictions = {each.name: each.gather(target) for each in finished}
    families = {each.name: each.family for each in candidates}
    methods = dict.fromkeys(families, "predict_proba")
    everyone = OutOfFold(predictions, methods, target, splits.times, families).only(predictions)

    # Those that were given further folds can be weighed on more rows, without the rest.
    covered = {name: int((~np.isnan(values[:, 0])).sum()) for name, values in predictions.items()}
    needed = min(
        [covered[name] for name in covered if policy.shares.get(name, 1) >= LEAST_SHARE_OF_BLEND]
        or covered.values()
    )
    for each in finished:
        if covered[each.name] < needed:
            each.reason = each.reason or "it added little on the first folds"
    contenders = everyone.only(name for name in covered if covered[name] >= needed)
    partial = {} if request.plan.n_folds else _partial_bags(candidates, contenders)
    contenders = replace(contenders, predictions=contenders.predictions | partial, methods=methods)

    usable = [each for each in candidates if each.name in predictions or each.name in partial]
    number = policy.n_folds - 1 if splits.ordered else 0
    return Found(
        candidates,
        everyone,
        contenders.only(contenders.predictions),
        {each.name: each.bag() for each in usable},
        policy.tuner.steering if any(each.is_trial for each in usable) else None,
        policy.n_folds,
        [splits[n] for n in range(1 + max(max(each.fits) for each in usable))],
        splits[number],
        {each.name: each.fits[number][1] for each in usable},
    )


def _partial_bags(candidates: list[Candidate], table: OutOfFold) -> dict[str, Array]:
    """Predictions of those that were stopped with some of their folds, so that those still count.

    Their other rows get the plain mean of the finished candidates. It was fitted to nothing, and
    adds nothing to those candidates, so the weight is earned on the real rows.
    """
    rows, partial = table.usable_rows(), {}
    for each in candidates:
        if each.state == "stopped" and 0 in each.fits and not each.bars and not table.ordered:
            predictions = each.gather(table.target)
            is_missing = np.isnan(predictions[:, 0])
            if 1 - is_missing[rows].mean() >= _LEAST_PART_OF_A_BAG:
                others = [values[is_missing] for values in table.predictions.values()]
                predictions[is_missing] = np.mean(others, axis=0)
                partial[each.name] = predictions
                each.reason += f"; its {len(each.fits)} finished folds may still earn weight"
    return partial
