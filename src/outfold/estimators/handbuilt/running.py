"""Running a hand-built ensemble's fits, on its cores or its cluster and through its store."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from outfold.columns.copies import describe_copies, find_copies, tables_to_compare
from outfold.estimators.parameters import open_store
from outfold.execution.batch import run_all
from outfold.execution.tasks import Task
from outfold.folds import Fold
from outfold.learners.contract import Dataset, FoldFit, Learner
from outfold.store.fit_cache import FitCache
from outfold.target import Target

type Plan = list[tuple[int, Fold]]  # by number
type Fits = dict[str, list[tuple[FoldFit, float]]]  # by member, in the plan's order, with seconds


def run_learners(model: Any, data: Dataset, learners: Mapping[str, Learner], plan: Plan) -> Fits:
    tasks = [Task(name, n, learner, fold) for name, learner in learners.items() for n, fold in plan]
    folds = [fold for _, fold in plan if len(fold.held_out)]
    cache = None if (store := open_store(model.store)) is None else FitCache(store, data, folds)
    results = iter(run_all(tasks, data, model.n_jobs, model.client, cache, model.verbose >= 0))
    return {name: [next(results) for _ in plan] for name in learners}


def with_copies_grouped(X: Any, target: Target, splits_at_random: bool) -> tuple[Target, list[str]]:
    """So that no record is scored by a model of its own copy. With what to say of that."""
    if target.groups is not None or not splits_at_random:
        return target, []
    copies = next(map(find_copies, tables_to_compare(X)), None)
    return replace(target, groups=copies), [] if copies is None else [describe_copies(copies)]
