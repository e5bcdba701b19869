"""One target's search, from the encoded table to its stack."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from outfold.arrays import sample_rows
from outfold.assessment.guards import giveaways
from outfold.columns.copies import Fingerprints
from outfold.columns.schema import Schema
from outfold.columns.table import Table
from outfold.combiners.combiner import Combiner
from outfold.combiners.fixed import Average, Vote
from outfold.combiners.for_metric import ForMetric
from outfold.combiners.rules import Rule
from outfold.ensemble.candidates import (
    CandidateRecord,
    Candidates,
    InputRows,
    Origin,
    rows_to_probe,
    rows_to_sample,
)
from outfold.ensemble.choice import CombinerChoice
from outfold.ensemble.combining import Stack
from outfold.ensemble.search_members import SearchMembers
from outfold.estimators.automatic import planning
from outfold.estimators.automatic.finishing import stack_of
from outfold.estimators.automatic.problem import Problem
from outfold.estimators.automatic.roles import read_monotone
from outfold.estimators.automatic.watching import Watcher
from outfold.estimators.parameters import limit, open_store
from outfold.execution.cores import count_cores
from outfold.keeping import Keep
from outfold.learners.contract import Dataset
from outfold.learners.family import Family, Needs
from outfold.metrics.contract import Metric
from outfold.metrics.lookup import smooth_metric
from outfold.oof import Bag, OutOfFold
from outfold.partitions.enlarging import Rest
from outfold.search.recipe import Recipe, as_plain, describe_member
from outfold.search.request import Plan, Progress, Request
from outfold.search.result import SearchResult
from outfold.search.running import run_search
from outfold.search.splits import Splits
from outfold.states import State
from outfold.target import Target

_ROWS_TO_TIME = 300
_SHARE_TO_MEET_A_LATENCY = 0.06  # of the budget
_SHARE_TO_FINISH, _SECONDS_TO_FINISH = 0.03, 1.5  # for the final blend of a table in parts


@dataclass(frozen=True)
class Shared:
    """What the searches of all targets start from."""

    problem: Problem
    schema: Schema
    table: Table
    splits: Callable[[Target], Splits]
    rest: Rest | None  # if the table is a sample of one in parts
    seed: int
    on_progress: Callable[[Progress], None] | None
    y_name: str


@dataclass(frozen=True)
class Goal:
    """What one target's search aims at. It is checked before any slow work."""

    name: str | None  # of one of several targets
    recipe: Recipe | None
    carried: dict[str, Any]
    metric: Metric
    own: dict[str, Family]
    rule: Rule | None


class TargetSearch:
    """`model` is the estimator, of which it reads only the parameters."""

    def __init__(self, model: Any, shared: Shared, goal: Goal, warn: Callable[..., None]) -> None:
        self._model, self._shared, self._goal, self._warn = model, shared, goal, warn

    def run(self, started: float, budget: float) -> Stack:
        model, shared, goal, keep = (
            self._model,
            self._shared,
            self._goal,
            Keep.of(self._model.keep_rows),
        )
        problem, schema, rest = shared.problem, shared.schema, shared.rest
        table, target = problem.known_rows(goal.name, shared.table), problem.known_target(goal.name)
        splits = shared.splits(problem.target_of(goal.name))
        self._warn(*giveaways(schema, table, target))
        monotone = read_monotone(goal.carried["monotone"], schema, table, target)
        if goal.own and monotone is not None:
            raise ValueError("monotone cannot be promised for extra_candidates. Leave one out.")
        choice = CombinerChoice(
            Origin.SEARCH, model.final_estimator, goal.metric, shared.seed, monotone is not None
        )
        plan = self._plan(budget, Needs(target, choice.is_monotone, keep))
        self._warn(*planning.rows_kept_by(plan, goal.own, keep))
        calendar = schema.calendar(goal.carried["time_column"])
        data = Dataset(table, target, goal.metric.objective, monotone, calendar, keep is Keep.ROWS)
        fingerprints = Fingerprints.of(table, keep)
        watcher = Watcher(
            shared.on_progress, model.verbose, smooth_metric(goal.metric, target), model.max_models
        )
        request = self._request(started, budget, plan, choice, target, watcher)
        ends, n_rows = started + request.budget, dict[str, int]()
        with watcher.watching(started + budget - time.perf_counter()):
            if rest is not None:
                now = time.perf_counter()
                request = replace(
                    request, started=now, budget=rest.seconds_for_search(max(ends - now, 1))
                )
            found = run_search(request, data, splits, open_store(model.store), model.client)
            if rest is not None:
                left = (1 - _SHARE_TO_FINISH) * (ends - time.perf_counter()) - _SECONDS_TO_FINISH
                found, n_rows = rest.enlarged(found, data, schema, request.combiner, left)

        sample = table.take(sample_rows(len(table), _ROWS_TO_TIME))
        members = SearchMembers(
            schema, found.bags, fingerprints, as_plain(goal.carried), sample, keep is Keep.ROWS
        )
        candidates = self._candidates(found, members)
        candidates.sample = table.take(rows_to_sample(splits[-1].train, table.n_columns))
        candidates.sample_scored(table, Table.take, table.n_columns)
        if rest is not None:
            candidates.n_in_table, candidates.n_fitted_on = rest.survey.n_rows, n_rows
        self._warn_of_failures(candidates)
        # A recipe's weights are for its own members, to which those fitted in parts are added.
        return stack_of(candidates, choice, found, None if rest else goal.recipe, data, budget)

    def _plan(self, budget: float, needs: Needs) -> Plan:
        model, goal = self._model, self._goal
        if goal.recipe is not None:
            return goal.recipe.plan(goal.own, needs)
        return planning.plan_search(model.include, model.exclude, goal.own, budget, needs)

    def _request(
        self,
        started: float,
        budget: float,
        plan: Plan,
        choice: CombinerChoice,
        target: Target,
        on_progress: Any,
    ) -> Request:
        combiner = choice.combiner(OutOfFold({}, {}, target), is_checked=False)
        metric = choice.metric_for([OutOfFold({}, {}, target)])
        seconds, megabytes = self._model.max_seconds_per_model, self._model.max_megabytes_per_model
        cores = count_cores(self._model.n_jobs)
        if megabytes is not None and self._model.client is not None:
            raise ValueError(
                "`max_megabytes_per_model` cannot be enforced on a cluster, as Dask cannot end a "
                "task. Give the workers a --memory-limit."
            )
        # Fixed weights and meta-learners cannot say who deserves more fits.
        if not isinstance(combiner, Combiner) or isinstance(combiner, Average | Vote):
            combiner = ForMetric(metric)
        return Request(
            started=started,
            budget=budget
            * (1 if self._model.max_latency_ms is None else 1 - _SHARE_TO_MEET_A_LATENCY),
            metric=metric,
            combiner=combiner,
            plan=plan,
            max_models=self._model.max_models,
            seconds_per_model=limit("max_seconds_per_model", seconds, "seconds"),
            megabytes_per_model=limit("max_megabytes_per_model", megabytes, "megabytes"),
            keeps_everyone=self._model.final_estimator is not None,
            count_slots=lambda: cores,
            seed=choice.seed,
            on_progress=on_progress,
        )

    def _candidates(self, found: SearchResult, members: SearchMembers) -> Candidates:
        problem, name, own = self._shared.problem, self._goal.name, self._goal.own
        (scored, index), present = problem.scored_rows, problem.target_of(name).present
        assert members.sample is not None
        probed = rows_to_probe(found.one_fold, found.everyone.target, members.sample.n_columns)
        records = [
            CandidateRecord(
                c.name, np.nan, c.n_fits, c.seconds, c.state, c.reason, 1, c.family, c.ended
            )
            for c in found.candidates
        ]
        return Candidates(
            Origin.SEARCH,
            type(self._model).__name__,
            name or self._shared.y_name,
            [found.everyone],
            found.contenders,
            records,
            InputRows(np.flatnonzero(present) - scored.start, len(present[scored]), index),
            members,
            found.folds,
            {member: Bag([fit.model]) for member, fit in found.fits_on_it.items()},
            (problem.held_out_rows(name, probed), probed),
            steering=found.steering,
            will_improve=not problem.has_validation,
            scope=problem.scope,
            n_jobs=self._model.n_jobs,
            recipe_header={"task": task_of(self._model), **members.carried, "folds": found.n_folds},
            recipe_members={
                c.name: describe_member(c, own) for c in found.candidates if c.name in found.bags
            },
        )

    def _warn_of_failures(self, candidates: Candidates) -> None:
        for each in candidates.records:
            is_stopped_own = each.name in self._goal.own and each.state == State.STOPPED
            broke_limit = is_stopped_own or "MemoryError" in each.reason
            if each.state == State.FAILED or broke_limit:
                self._warn(f"Candidate {each.name!r} {each.state}: {each.reason}")
        if candidates.n_in_table and not candidates.n_fitted_on:
            self._warn(
                f"Only a sample of {len(candidates.target):,} of the "
                f"{candidates.n_in_table:,} rows "
                "was used. Give the fit more time."
            )


def task_of(model: Any) -> str:
    return "classification" if is_classifier(model) else "regression"
