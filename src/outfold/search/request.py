"""What a search is asked to do, and what it tells while it runs."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from outfold.combiners.combiner import Combiner
from outfold.figures import plain_number
from outfold.learners.builtin import BuiltIn
from outfold.learners.custom import CustomLearner
from outfold.learners.family import Family
from outfold.metrics.contract import Metric
from outfold.search.portfolio import Entry
from outfold.states import State


@dataclass(frozen=True)
class Progress:
    """A candidate has ended, `seconds` into the fit. Its `score` is out of fold."""

    seconds: float
    candidate: str
    metric: str
    score: float
    state: State
    reason: str

    def __str__(self) -> str:
        result = f"{self.metric} {plain_number(self.score)}"
        if self.state != State.FINISHED:
            result = f"{self.state}: {self.reason}"
        return f"{self.seconds:6.1f} s  {self.candidate:<24} {result}"


@dataclass(frozen=True)
class Given:
    """A candidate that is fitted as it is: the user's own, or a member of a recipe."""

    name: str
    family: str
    learner: BuiltIn | CustomLearner
    refits: int = 1


@dataclass(frozen=True)
class Plan:
    """What may be fitted, in this order."""

    given: Sequence[Given] = ()
    entries: Sequence[Entry] = ()
    tuned: Sequence[Family] = ()
    is_default: bool = False  # the user chose neither families nor estimators
    n_folds: int | None = None


@dataclass(frozen=True)
class Request:
    started: float
    budget: float  # infinite for an untimed search, in which no decision reads a clock
    metric: Metric
    combiner: Combiner
    plan: Plan
    max_models: int | None
    seconds_per_model: float
    megabytes_per_model: float
    keeps_everyone: bool  # the combiner must see every candidate, so none gets further folds
    count_slots: Callable[[], int]
    seed: int
    on_progress: Callable[[Progress], None] | None = None
    clock: Callable[[], float] = time.perf_counter

    @property
    def cores(self) -> int:
        """On a cluster this changes as workers come and go."""
        return self.count_slots()

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.budget)
