"""A worker process that holds one dataset and can be ended in the middle of a task."""

import math
import os
import threading
import time
from concurrent import futures
from importlib import import_module
from typing import Any

import loky
import sklearn
from threadpoolctl import threadpool_limits

from outfold.execution.tasks import Task, perform
from outfold.learners.contract import Dataset, FoldFit

# Starting a process costs seconds of imports, so one that has finished waits for the next fit.
_IDLE_SECONDS = 120
_POLL_SECONDS = 0.02
_idle_pools: dict[int, list[loky.ProcessPoolExecutor]] = {}  # by owner, as a fork copies this
_held: dict[str, Any] = {}  # in the worker


class _DataMissing(Exception):
    """loky replaced the process, as it does when one idles or grows."""


class Worker:
    def __init__(self, data: Dataset, threads: int, modules: list[str]) -> None:
        self._setup = (data, threads, sklearn.get_config(), modules)
        self._idle = _idle_pools.setdefault(os.getpid(), [])
        self._start()

    def _start(self) -> None:
        try:
            self._pool = self._idle.pop()
            self._receiving = self._pool.submit(_receive, *self._setup)
        except (IndexError, loky.BrokenProcessPool):
            self._pool = loky.ProcessPoolExecutor(max_workers=1, timeout=_IDLE_SECONDS)
            self._receiving = self._pool.submit(_receive, *self._setup)

    def is_ready(self) -> bool:
        return bool(self._receiving.done())

    def perform(self, task: Task, cancelled: threading.Event) -> tuple[FoldFit, float]:
        self._receiving.result()
        limit = task.seconds if task.learner.foreign else math.inf
        end = time.perf_counter() + limit
        future = self._pool.submit(_perform, task)
        while not futures.wait([future], _POLL_SECONDS).done:
            if cancelled.is_set() or time.perf_counter() > end:
                self._pool.shutdown(kill_workers=True)
                if not cancelled.is_set():
                    self._start()
                raise TimeoutError(f"it was still running after its {limit:.1f} s, and was stopped")
        try:
            result: tuple[FoldFit, float] = future.result()
        except _DataMissing:
            self._receiving = self._pool.submit(_receive, *self._setup)
            return self.perform(task, cancelled)
        except loky.BrokenProcessPool as error:
            self._start()
            raise RuntimeError("its process died: it crashed or ran out of memory") from error
        return result

    def release(self) -> None:
        try:
            self._pool.submit(_held_clear)
        except (loky.BrokenProcessPool, RuntimeError):
            return  # it has been ended
        self._idle.append(self._pool)

    def end(self) -> None:
        self._pool.shutdown(kill_workers=True)


def _receive(data: Dataset, threads: int, config: dict[str, Any], modules: list[str]) -> None:
    for module in modules:
        import_module(module)
    sklearn.set_config(**config)
    _held.update(data=data, threads=threads)


def _held_clear() -> None:
    _held.clear()


def _perform(task: Task) -> tuple[FoldFit, float]:
    if not _held:
        raise _DataMissing
    with threadpool_limits(_held["threads"]):
        return perform(task, _held["data"], _held["threads"])
