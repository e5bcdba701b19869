"""Bayesian optimisation of each family's settings, with successive halving over folds.

Trials are proposed and judged on the `steering` rows, at most about half of those that are held
out. The estimate leaves them out, because on them the trials that were kept look too good.
"""

import math
import zlib
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from outfold.folds import deal_rows
from outfold.learners.builtin import BuiltIn
from outfold.learners.custom import CustomLearner
from outfold.learners.family import Family
from outfold.metrics.lookup import smooth_metric
from outfold.search.candidate import Candidate
from outfold.search.request import Request
from outfold.search.splits import Splits
from outfold.states import State
from outfold.target import Target

if TYPE_CHECKING:
    from outfold.search.studies import Study

# Without a clock, a trial learns from all but this many candidates before it, on any cores.
_LAG = 6
_PATIENCE = 25
_SHARE_KEPT = 0.3
_MOST_KEPT = 5


@dataclass
class Arm:
    """One family's tuning so far."""

    family: Family
    seed: int
    trials: list[Candidate] = field(default_factory=list)
    losses: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))  # by rung
    kept: dict[Candidate, float] = field(default_factory=dict)
    trials_without_gain: int = 0
    n_earlier: int = 0  # the last number that an earlier search gave a trial

    @cached_property
    def study(self) -> Study:
        from outfold.search.studies import Study

        learner, seed = self.family.learner, zlib.crc32(f"{self.seed} {self.family.name}".encode())
        as_given = learner.all_settings() if isinstance(learner, CustomLearner) else None
        return Study(self.family.space, seed, as_given)


class Tuner:
    def __init__(self, request: Request, splits: Splits, n_folds: int, target: Target) -> None:
        self._request, self._splits, self._target, self._n_folds = request, splits, target, n_folds
        self._metric = smooth_metric(request.metric, target)
        self.arms = {each.name: Arm(each, request.seed) for each in request.plan.tuned}
        self.rungs = [2**power for power in range(max(1, int(math.log2(n_folds))))]
        self._told: set[Candidate] = set()

    @cached_property
    def steering(self) -> np.ndarray:
        held_out, steering = np.zeros((2, len(self._target)), dtype=bool)
        for number in range(self._n_folds):
            rows = self._splits[number].held_out
            held_out[rows] = True
            steering[rows] |= number < self.rungs[-1]
        if steering.sum() > 0.55 * held_out.sum():
            rows = np.flatnonzero(steering)
            steering[rows[deal_rows(self._target.take(rows), 2) == 1]] = False
        return np.asarray(steering)

    def loss(self, candidate: Candidate, rung: int) -> float:
        """On the steering rows of the first `rung` folds."""
        fits = [candidate.fits[number] for number in range(rung)]
        rows = np.concatenate([fold.held_out for fold, _ in fits])
        predictions, seen = np.vstack([fit.held_out for _, fit in fits]), self.steering[rows]
        if not seen.any():
            return math.inf
        loss = self._metric.loss(self._target.take(rows[seen]), predictions[seen])
        return math.inf if math.isnan(loss) else loss

    def take_up(self, trials: list[Candidate]) -> None:
        """Of earlier searches' trials, members and each family's best few stay in the running."""
        by_family = defaultdict(list)
        for each in trials:
            if arm := self.arms.get(each.family):
                arm.n_earlier = max(arm.n_earlier, int(each.name.rstrip("b").rpartition("_")[2]))
            if not each.fits.keys() >= set(range(each.earlier_folds)):
                each.drop("an earlier search left it after its first folds")
            elif min(each.fits) >= 0:
                by_family[each.family].append(each)
        for spare in by_family.values():
            for each in sorted(spare, key=lambda trial: self.loss(trial, 1))[_MOST_KEPT:]:
                each.drop("better trials of its family took its place")

    def catch_up(self, candidates: list[Candidate], members: set[str]) -> bool:
        """Learn from the candidates that have ended. False if a trial must wait for more."""
        if not self._request.is_timed:
            candidates = candidates[:-_LAG]
            if any(each.state == State.RUNNING or each.is_busy for each in candidates):
                return False
        for each in candidates:
            if each.state != State.RUNNING and each not in self._told and each.family in self.arms:
                self._told.add(each)
                self._tell(self.arms[each.family], each, members)
        return True

    def _tell(self, arm: Arm, candidate: Candidate, members: set[str]) -> None:
        reached = [rung for rung in self.rungs if candidate.fits.keys() >= set(range(rung))]
        losses = {rung: self.loss(candidate, rung) for rung in reached}
        last = self.rungs[-1]
        is_best = losses.get(last, math.inf) < min(arm.losses[last], default=math.inf)
        is_new_trial = candidate.is_trial and not candidate.earlier_folds
        arm.trials_without_gain = 0 if is_best else arm.trials_without_gain + is_new_trial
        for rung, loss in losses.items():
            arm.losses[rung].append(loss)
        # Every trial has the first fold, so that is the one loss on which all can be compared.
        arm.study.tell(candidate.name, candidate.settings(), losses.get(1, math.inf))
        if candidate.is_trial and candidate.state == State.FINISHED:
            arm.kept[candidate] = losses[last]
            spare = [each for each in arm.kept if each.name not in members and not each.is_busy]
            if len(spare) > _MOST_KEPT:
                worst = max(spare, key=arm.kept.__getitem__)
                del arm.kept[worst]
                worst.drop("better trials of its family took its place")
                worst.fits.clear()
        elif candidate.state == State.DROPPED:
            candidate.fits.clear()
        patience = _PATIENCE * max(self._request.cores / 2, 1)  # trials side by side learn less
        if arm.trials_without_gain >= patience and self._request.max_models is None:
            del self.arms[arm.family.name]

    def ask(self, arm: Arm) -> tuple[str, BuiltIn | CustomLearner] | None:
        """A trial's name and learner, or None if the family has no more to try."""
        name = f"{arm.family.name}_trial_{arm.n_earlier + len(arm.trials) + 1}"
        settings, learner = arm.study.ask(name), arm.family.learner
        if settings is None:
            del self.arms[arm.family.name]
            return None
        if isinstance(learner, CustomLearner):
            return name, replace(learner, settings=settings)
        return name, replace(learner, **settings)

    def bars(self, arm: Arm) -> dict[int, float]:
        """By rung, the loss to beat. They are set in advance, so no order of finishing matters."""
        share = _SHARE_KEPT ** (1 / len(self.rungs))
        bars = dict.fromkeys(self.rungs, math.inf)
        for rung in bars:
            if len(known := sorted(arm.losses[rung])) > 1:
                bars[rung] = known[int(share * len(known))]
        return bars
