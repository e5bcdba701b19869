"""Run a fixed list of tasks, all of which must succeed."""

from dataclasses import replace
from typing import Any

from outfold.execution.cores import count_cores
from outfold.execution.local import LocalExecutor
from outfold.execution.tasks import Executor, Memory, Outcome, Task
from outfold.extras import require_extra
from outfold.learners.contract import Dataset, FoldFit, loaded
from outfold.progress import Bar


class MemberError(ValueError):
    """A member of a hand-built ensemble failed. The cause is its own exception."""


class MemberTypeError(MemberError, TypeError):
    """The member's own exception was a TypeError, which callers may be catching."""


class _Batch:
    def __init__(self, tasks: list[Task], memory: Memory | None, bar: Bar) -> None:
        self._size, self._memory, self._bar = len(tasks), memory, bar
        self._seconds: dict[str, float] = {}
        self._started: set[str] = set()
        self.fits: dict[Task, tuple[FoldFit, float]] = {}
        for task in tasks:
            if memory and (known := memory.recall(task)) and isinstance(known.result, FoldFit):
                self.fits[task] = known.result, known.seconds
        self.waiting = [task for task in tasks if task not in self.fits]
        bar.total = len(self.waiting)

    def next_task(self, has_process: bool) -> Task | None:
        if not (self.waiting and has_process):
            return None
        # One fit of each member first, then the slowest, so that the cores finish together.
        task = max(self.waiting, key=self._urgency)
        self.waiting.remove(task)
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
        self._bar.done += 1
        if self._memory:
            self._memory.keep(outcome)

    def is_finished(self) -> bool:
        return len(self.fits) == self._size


def run_all(
    tasks: list[Task],
    data: Dataset,
    n_jobs: int | None,
    client: Any = None,
    memory: Memory | None = None,
    shows_bar: bool = False,
) -> list[tuple[FoldFit, float]]:
    """Each task's fit and seconds, in the order given."""
    cores, batch = count_cores(n_jobs), _Batch(tasks, memory, bar := Bar(None))
    if slots := min(cores, len(batch.waiting)):
        threads = None if n_jobs is None else cores // slots
        executor: Executor = LocalExecutor(slots, threads, processes=slots - 1)
        with bar.shown(shows_bar):
            (executor if client is None else on_cluster(client, data)).run(data, batch)
    fits = (batch.fits[task] for task in tasks)
    return [(replace(fit, model=loaded(fit.model)), seconds) for fit, seconds in fits]


def on_cluster(client: Any, data: Dataset) -> Executor:
    require_extra("distributed", "dask")
    from outfold.execution.cluster import ClusterExecutor

    return ClusterExecutor(client, data)
