"""One candidate's progress through its folds."""

import math
import statistics
from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from outfold.arrays import Array
from outfold.folds import Fold
from outfold.learners.builtin import BuiltIn
from outfold.learners.contract import FoldFit, Learner
from outfold.oof import Bag, gather
from outfold.search.splits import REFIT
from outfold.target import Target


@dataclass(eq=False)
class Candidate:
    """`state` is "running", then "finished", "dropped", "stopped" or "failed"."""

    name: str
    family: str
    learner: Learner
    waiting: deque[int]
    expected_seconds: float = 0.0  # per fold
    allowed_seconds: float = math.inf
    state: str = "running"
    reason: str = ""
    running: dict[int, float] = field(default_factory=dict)  # when each fold was started
    fits: dict[int, tuple[Fold, FoldFit]] = field(default_factory=dict)
    seconds: float = 0.0
    predictions: Array = field(default_factory=lambda: np.empty(0))
    score: float = math.nan
    asked: set[int] = field(init=False)

    def __post_init__(self) -> None:
        self.asked = set(self.waiting)

    def ask(self, fold_number: int) -> None:
        self.asked.add(fold_number)
        self.waiting.append(fold_number)

    @property
    def next_fold(self) -> int:
        return max(self.asked) + 1

    @property
    def has_fold_fits(self) -> bool:
        return any(number != REFIT for number in self.fits)

    @property
    def is_busy(self) -> bool:
        return bool(self.waiting or self.running)

    @property
    def seconds_per_fold(self) -> float:
        return self.seconds / len(self.fits) if self.fits else self.expected_seconds

    def give_up(self, state: str, reason: str) -> None:
        self.state, self.reason = state, reason
        self.waiting.clear()

    def learnt(self, key: str) -> float:
        """The median of something that the fold fits noted, and always one of their values."""
        return statistics.median_high(fit.learnt[key] for _, fit in self._fold_fits())

    def learner_for(self, fold_number: int) -> Learner:
        learner = self.learner
        if not isinstance(learner, BuiltIn):
            return learner
        learner = replace(learner, seed=(learner.seed + 1 + fold_number) % 2**31)
        return learner.for_refit(self.learnt("best")) if fold_number == REFIT else learner

    def gather(self, target: Target) -> Array:
        self.predictions = gather(self._fold_fits(), target)
        return self.predictions

    def bag(self) -> Bag:
        folds = self._fold_fits()
        refit = [self.fits[REFIT][1].model] if REFIT in self.fits else []
        if folds[0][0].ordered:
            # Earlier folds saw only the distant past.
            return Bag(refit or [max(folds, key=lambda each: len(each[0].train))[1].model])
        models = [fit.model for _, fit in folds]
        if not refit:
            return Bag(models)
        return Bag([*refit, *models], np.array([len(models) + 0.5, *[1] * len(models)], float))

    def _fold_fits(self) -> list[tuple[Fold, FoldFit]]:
        return [self.fits[number] for number in sorted(self.fits) if number != REFIT]
