"""The policy, sizing and extension, under a clock that only fits move."""

import heapq
import itertools
import math
from collections import deque

import numpy as np
import pandas as pd
import pytest

from outfold.columns.schema import learn_schema
from outfold.combiners.for_metric import ForMetric
from outfold.execution.tasks import Outcome
from outfold.learners.boosting import Boosting
from outfold.learners.contract import Dataset, FoldFit
from outfold.learners.costs import Experience, Shape
from outfold.learners.network import Network
from outfold.metrics.for_values import RMSE
from outfold.search.candidate import Candidate
from outfold.search.extension import Extension
from outfold.search.policy import Policy
from outfold.search.portfolio import entries_of
from outfold.search.request import Plan, Request
from outfold.search.sizing import fit_into
from outfold.search.splits import Splits
from outfold.search.task_source import Search
from outfold.states import State
from outfold.target import read_target

NOISE = {"linear": 1.0, "lightgbm": 0.3, "mlp": 0.35, "kernel_ridge": 2.0, "extra_trees": 2.0}


def table(n_rows):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, 12)))
    return Dataset(learn_schema(X)[1], read_target(3 * X[0], n_rows, classify=False))


def request_for(budget, cores, clock):
    plan = Plan(entries=entries_of(NOISE, False), is_default=True)
    limits = None, math.inf, math.inf, False
    return Request(0, budget, RMSE, ForMetric(RMSE), plan, *limits, lambda: cores, 0, None, clock)


def simulate(data, budget, cores):
    """Each fit takes what its cost model says. Returns the tasks, with when each was due."""
    now, running, order, planned = 0.0, [], itertools.count(), []
    request, splits = request_for(budget, cores, lambda: now), Splits(data.target, 0)
    policy = Policy(request, splits, Shape.of(data, len(splits[0].train)), data.target)
    search, random = Search(request, policy, splits, data.target), np.random.default_rng(0)
    while not search.is_finished():
        while len(running) < cores and (task := search.next_task(True)):
            candidate = next(each for each in search.candidates if each.name == task.candidate)
            seconds = min(candidate.expected_seconds, task.seconds)
            truth = data.target.values[task.fold.held_out, None]
            guesses = truth + random.normal(0, NOISE[candidate.family], truth.shape)
            learnt = {"best": 100, "rounds": 200, "round_seconds": seconds / 200}
            outcome = Outcome(task, FoldFit(None, guesses, learnt), seconds)
            heapq.heappush(running, (now + seconds, next(order), outcome))
            planned.append((candidate, task, now + task.seconds))
        if running:
            now, _, outcome = heapq.heappop(running)
            search.record(outcome)
    return planned, policy.shares


@pytest.mark.parametrize("cores", [1, 4])
@pytest.mark.parametrize(("n_rows", "budget"), [(600, 2), (30_000, 1), (30_000, 10)])
def test_no_planned_fit_ends_after_the_deadline(n_rows, budget, cores):
    planned, _ = simulate(table(n_rows), budget, cores)
    assert len({candidate.family for candidate, _, _ in planned}) >= 2
    assert max(due for _, _, due in planned) <= budget


def test_a_quick_model_comes_first_and_refits_go_to_those_with_weight():
    planned, shares = simulate(table(3000), 10, 2)
    refitted = {candidate.name for candidate, task, _ in planned if task.fold_number < 0}
    assert planned[0][0].name == "linear"
    assert max(shares, key=shares.get) in refitted and "linear" not in refitted


@pytest.mark.parametrize("learner", [Boosting(), Network()])
def test_a_slower_machine_gets_less_work_in_the_same_time(learner):
    shape = Shape.of(table(1000), 500_000)
    quick, slow = (fit_into(learner, shape, 2, Experience(slowness)) for slowness in (1, 4))
    assert max(quick.seconds, slow.seconds) <= 2.1
    assert slow.completeness < quick.completeness


@pytest.mark.parametrize(("seconds_left", "asked"), [(1.1, []), (2, [-1])])
def test_a_refit_is_asked_for_only_if_it_can_finish(seconds_left, asked):
    target = table(600).target
    member = Candidate("one", "lightgbm", Boosting(), deque(range(5)), expected_seconds=1)
    member.waiting.clear()
    member.state = State.FINISHED
    extension = Extension(request_for(10, 2, lambda: 0), Splits(target, 0))

    extension.extend([member], {"one": 1.0}, seconds_left)

    assert list(member.waiting) == asked
