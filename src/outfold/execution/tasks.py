"""The fold loop's unit of work, and the contract between an executor and what feeds it."""

import math
import threading
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from outfold.deferred import config_context, get_config
from outfold.folds import Fold
from outfold.learners.contract import Allowance, Dataset, FoldFit, Learner


@dataclass(frozen=True, eq=False)
class Task:
    """Fit one candidate on one fold.

    A learner that can watch a clock aims for `seconds`. A fit in a process of its own is ended
    when it passes `most_seconds`, or grows that process by `most_megabytes`.
    """

    candidate: str
    fold_number: int
    learner: Learner
    fold: Fold
    seconds: float = math.inf
    most_seconds: float = math.inf
    most_megabytes: float = math.inf

    @property
    def needs_process(self) -> bool:
        return self.learner.foreign or self.most_megabytes < math.inf

    def describe(self) -> str:
        return f"fold {self.fold_number + 1}" if len(self.fold.held_out) else "the refit"


@dataclass(frozen=True)
class Outcome:
    task: Task
    result: FoldFit | Exception
    seconds: float


class TaskSource(Protocol):
    """A source of tasks. An executor never calls two of these methods at once."""

    def next_task(self, has_process: bool) -> Task | None:
        """A task to start now, or None. Without `has_process`, not one that needs a process."""

    def record(self, outcome: Outcome) -> None: ...

    def is_finished(self) -> bool:
        """Once this is true, tasks that still run are stopped and their results are dropped."""


class Executor(Protocol):
    def count_slots(self) -> int:
        """How many tasks it can run at once just now."""

    def run(self, data: Dataset, source: TaskSource) -> None:
        """Start each task once and record its outcome once, until the task source is finished."""


class Memory(Protocol):
    def recall(self, task: Task) -> Outcome | None: ...

    def keep(self, outcome: Outcome) -> None: ...


def fit_config() -> dict[str, Any]:
    """scikit-learn's. Weights go by step name, which pipelines refuse while routing is on."""
    return dict(get_config(), enable_metadata_routing=False)


def fit_again(task: Task, data: Dataset) -> Outcome:
    """Here and now, for a model that was lost."""
    with threadpool_limits(1), config_context(**fit_config()):
        return Outcome(task, *perform(task, data, 1))


def perform(
    task: Task, data: Dataset, threads: int | None, cancelled: threading.Event | None = None
) -> tuple[FoldFit, float]:
    """Run a task here, and return its fit and the seconds that it took."""
    allowance = Allowance(task.seconds, threads, cancelled or threading.Event())
    try:
        fit = task.learner.fit(data, task.fold, allowance)
    except SystemExit as error:
        raise RuntimeError(f"it called sys.exit({error.code!r})") from error
    if not np.isfinite(fit.held_out).all():
        raise ValueError("its predictions contain NaN or infinity")
    return fit, allowance.elapsed()
