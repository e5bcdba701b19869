"""A worker process that holds one dataset and can be ended in the middle of a task."""

import contextlib
import os
import sys
import threading
import time
from concurrent import futures
from importlib import import_module
from types import ModuleType
from typing import Any

import loky
import psutil
import sklearn
from threadpoolctl import threadpool_limits

from outfold.execution.tasks import Task, perform
from outfold.learners.contract import Dataset, FoldFit

# Starting a process costs seconds of imports, so one that has finished waits for the next fit.
_IDLE_SECONDS = 120
_POLL_SECONDS = 0.02
_SECONDS_BETWEEN_LOOKS = 1  # at the parent
_idle_pools: dict[
    int, list[tuple[loky.ProcessPoolExecutor, dict[str, Any]]]
] = {}  # by owner, as forks copy it
_held: dict[str, Any] = {}  # in the worker


class _DataMissing(Exception):
    """loky replaced the process, as it does when one idles or grows."""


class Worker:
    def __init__(self, data: Dataset, threads: int, modules: list[str]) -> None:
        self._setup = (data, threads, sklearn.get_config(), modules, list(sys.path))
        self._idle = _idle_pools.setdefault(os.getpid(), [])
        self._start(reuse=True)

    def _start(self, reuse: bool = False) -> None:
        if reuse:
            with contextlib.suppress(IndexError, loky.BrokenProcessPool):
                (self._pool, before), now = self._idle.pop(), _module_specs()
                if all(now.get(name) is spec for name, spec in before.items()):
                    self._receiving = self._pool.submit(_receive, *self._setup)
                    return
                self.end()  # it may hold a module as that was before a reload
        self._pool = loky.ProcessPoolExecutor(
            max_workers=1, timeout=_IDLE_SECONDS, initializer=_end_with, initargs=(os.getpid(),)
        )
        self._receiving = self._pool.submit(_receive, *self._setup)

    def _restart(self) -> None:
        self.end()
        self._start()

    def is_ready(self) -> bool:
        return bool(self._receiving.done()) and not self.is_broken()

    def is_broken(self) -> bool:
        return bool(self._receiving.done()) and self._receiving.exception() is not None

    def perform(self, task: Task, cancelled: threading.Event) -> tuple[FoldFit, float]:
        if self.is_broken():
            self._restart()
        try:
            process = psutil.Process(self._receiving.result())
            start, at_rest = time.perf_counter(), _megabytes(process)
            future = self._pool.submit(_perform, task)
            while not futures.wait([future], _POLL_SECONDS).done:
                if cancelled.is_set():
                    self.end()
                    raise TimeoutError("it was stopped")
                if time.perf_counter() - start > task.most_seconds:
                    self._restart()
                    raise TimeoutError(f"it was still running after its {task.most_seconds:.1f} s")
                if _megabytes(process) - at_rest > task.most_megabytes:
                    self._restart()
                    raise MemoryError(f"it used more than its {task.most_megabytes:g} MB")
            return future.result()
        except _DataMissing, psutil.NoSuchProcess:
            # A fresh process, because loky measures growth from the end of the first call.
            self._restart()
            return self.perform(task, cancelled)
        except loky.BrokenProcessPool as error:
            if not cancelled.is_set():
                self._restart()
            raise RuntimeError(f"its process died: {' '.join(str(error).split())}") from error

    def release(self) -> None:
        with contextlib.suppress(RuntimeError):  # it has been ended
            self._pool.submit(_held_clear)
            self._idle.append((self._pool, _module_specs()))

    def end(self) -> None:
        self._pool.shutdown(kill_workers=True)


def _module_specs() -> dict[str, Any]:
    """A module gets a new spec each time that it is loaded."""
    modules = sys.modules.copy().items()
    return {name: each.__spec__ for name, each in modules if type(each) is ModuleType}


def _megabytes(process: psutil.Process) -> float:
    with contextlib.suppress(psutil.Error):  # loky reports a process that has died
        return float(process.memory_info().rss / 2**20)
    return 0


def _end_with(parent_id: int) -> None:
    """A parent that is killed cannot end its workers, so each watches for that itself."""

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _receive(
    data: Dataset, threads: int, config: dict[str, Any], modules: list[str], path: list[str]
) -> int:
    sys.path[:] = path  # it may have changed since this process started
    for module in modules:
        import_module(module)
    sklearn.set_config(**config)
    _held.update(data=data, threads=threads)
    return os.getpid()


def _held_clear() -> None:
    _held.clear()


def _perform(task: Task) -> tuple[FoldFit, float]:
    if not _held:
        raise _DataMissing
    with threadpool_limits(_held["threads"]):
        return perform(task, _held["data"], _held["threads"])
