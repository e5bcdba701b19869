"""Run a fixed list of tasks, all of which must succeed."""

from outfold.execution.cores import count_cores
from outfold.execution.local import LocalExecutor
from outfold.execution.tasks import Outcome, Task
from outfold.learners.contract import Dataset, FoldFit


class MemberError(ValueError):
    """A member of a hand-built ensemble failed. The cause is its own exception."""


class MemberTypeError(MemberError, TypeError):
    """The member's own exception was a TypeError, which callers may be catching."""


class _Batch:
    def __init__(self, tasks: list[Task]) -> None:
        self._waiting = list(tasks)
        self._size = len(tasks)
        self._seconds: dict[str, float] = {}
        self._started: set[str] = set()
        self.fits: dict[Task, tuple[FoldFit, float]] = {}

    def next_task(self, has_process: bool) -> Task | None:
        if not (self._waiting and has_process):
            return None
        # One fit of each member first, then the slowest, so that the cores finish together.
        task = max(self._waiting, key=self._urgency)
        self._waiting.remove(task)
        self._started.add(task.candidate)
        return task

    def _urgency(self, task: Task) -> tuple[bool, float]:
        name = task.candidate
        return name not in self._started, self._seconds.get(name, float("inf"))

    def record(self, outcome: Outcome) -> None:
        task, result = outcome.task, outcome.result
        if isinstance(result, Exception):
            kind = MemberTypeError if isinstance(result, TypeError) else MemberError
            raise kind(
                f"Member {task.candidate!r} failed on {task.describe()}: "
                f"{type(result).__name__}: {result}"
            ) from result
        self.fits[task] = result, outcome.seconds
        self._seconds[task.candidate] = outcome.seconds

    def is_finished(self) -> bool:
        return len(self.fits) == self._size


def run_all(tasks: list[Task], data: Dataset, n_jobs: int | None) -> list[tuple[FoldFit, float]]:
    """Each task's fit and seconds, in the order given."""
    cores = count_cores(n_jobs)
    slots = min(cores, len(tasks))
    threads = None if n_jobs is None else cores // slots
    batch = _Batch(tasks)
    LocalExecutor(slots, threads, processes=slots - 1).run(data, batch)
    return [batch.fits[task] for task in tasks]
