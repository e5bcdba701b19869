"""What a search is asked to do, and what it tells while it runs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from outfold.combiners.pool import Combiner
from outfold.learners.contract import Learner
from outfold.metrics import Metric


@dataclass(frozen=True)
class Progress:
    """A candidate has ended, `seconds` into the fit. Its `score` is out of fold."""

    seconds: float
    candidate: str
    metric: str
    score: float
    state: str
    reason: str

    def __str__(self) -> str:
        result = f"{self.metric} {self.score:.5g}"
        if self.state != "finished":
            result = f"{self.state}: {self.reason}"
        return f"{self.seconds:6.1f} s  {self.candidate:<24} {result}"


@dataclass(frozen=True)
class Request:
    started: float
    budget: float  # infinite for an untimed search, in which no decision reads a clock
    metric: Metric
    combiner: Combiner
    families: set[str]
    max_models: int | None
    extras: Mapping[str, Learner]
    cores: int
    seed: int
    on_progress: Callable[[Progress], None] | None = None

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.budget)
