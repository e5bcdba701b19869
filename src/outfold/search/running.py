"""Run a search from start to end, and collect what it found."""

import math
from dataclasses import replace
from typing import Any

from outfold.deferred import import_all
from outfold.execution.batch import on_cluster
from outfold.execution.local import LocalExecutor
from outfold.learners.contract import Dataset
from outfold.learners.costs import Shape
from outfold.notices import warn
from outfold.search.policy import Policy
from outfold.search.request import Request
from outfold.search.result import SearchResult, collect
from outfold.search.resuming import earlier_candidates
from outfold.search.splits import Splits
from outfold.search.task_source import Search
from outfold.states import State
from outfold.store.fit_cache import FitCache
from outfold.store.folder import Store

# A process ends threads' contention for the GIL, but costs seconds to start and a copy of the data.
_SECONDS_WORTH_A_PROCESS = 15
_MOST_BYTES_TO_COPY = 50_000_000
# With more classes or columns, the time goes to large arrays, outside the GIL.
_MOST_CLASSES, _MOST_COLUMNS = 30, 2000

import_all()  # so that no budget pays for it, here or in a worker


def run_search(
    request: Request, data: Dataset, splits: Splits, store: Store | None, client: Any
) -> SearchResult:
    target = data.target
    cluster = None if client is None else on_cluster(client, data)
    request = request if cluster is None else replace(request, count_slots=cluster.count_slots)
    cache = None if store is None else FitCache(store, data, [splits[0]])
    earlier = earlier_candidates(cache, request, splits) if cache and request.is_timed else []
    shape = Shape.of(data, len(splits[splits.count - 1].train))
    policy = Policy(request, splits, shape, target, earlier)
    search = Search(request, policy, splits, target, cache)
    executor = cluster or LocalExecutor(
        request.cores,
        processes=_count_processes(request, data, policy.expected_seconds()),
        modules=[__name__],
        supervise=True,
        saves_a_slot=request.is_timed and any(each.learner.foreign for each in request.plan.given),
    )
    reason = "the time ran out"
    try:
        executor.run(data, search)
    except KeyboardInterrupt:
        if not any(each.state == State.FINISHED for each in search.candidates):
            raise
        reason = "the search was interrupted"
        warn("The search was interrupted. The best stack so far is kept.")
    for each in search.candidates:
        is_whole = each.fits.keys() >= set(range(policy.n_folds)) and not each.bars
        if each.state in (State.RUNNING, State.STOPPED) and is_whole:
            each.state, each.ended = State.FINISHED, request.clock() - request.started
            each.reason = "its refit on all rows did not finish"
        elif each.state == State.RUNNING:
            each.give_up(State.STOPPED, reason)
    return collect(policy, data, splits, request)


def _count_processes(request: Request, data: Dataset, seconds: float) -> int:
    table, plan = data.features, request.plan
    is_small = table.numbers.nbytes + table.codes.nbytes <= _MOST_BYTES_TO_COPY
    if request.megabytes_per_model < math.inf:
        return request.cores
    has_foreign_entry = not plan.is_default and any(each.learner.foreign for each in plan.entries)
    if has_foreign_entry or any(each.learner.foreign for each in plan.given):
        return request.cores if is_small else 1
    is_narrow = data.target.width <= _MOST_CLASSES and table.n_columns <= _MOST_COLUMNS
    return (
        request.cores - 1 if seconds >= _SECONDS_WORTH_A_PROCESS and is_small and is_narrow else 0
    )
