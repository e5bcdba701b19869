"""The fold loop's unit of work, and the contract between an executor and what feeds it."""

import math
import threading
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from outfold.folds import Fold
from outfold.learners.contract import Allowance, Dataset, FoldFit, Learner


@dataclass(frozen=True, eq=False)
class Task:
    """Fit one candidate on one fold. A foreign learner is stopped when `seconds` run out."""

    candidate: str
    fold_number: int
    learner: Learner
    fold: Fold
    seconds: float = math.inf

    def describe(self) -> str:
        return f"fold {self.fold_number + 1}" if len(self.fold.held_out) else "the refit"


@dataclass(frozen=True)
class Outcome:
    task: Task
    result: FoldFit | Exception
    seconds: float


class Agenda(Protocol):
    """A source of tasks. An executor never calls two of these methods at once."""

    def next_task(self, foreign_allowed: bool) -> Task | None:
        """A task to start now, or None if there is none for the moment."""

    def record(self, outcome: Outcome) -> None: ...

    def is_finished(self) -> bool:
        """Once this is true, tasks that still run are stopped and their results are dropped."""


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
