"""Run a task source on this machine's cores.

There is one slot per core. Work starts at once on threads, and a slot moves to its own process
when that has finished importing. Users' estimators never share a process with each other: libsvm
and liblinear, for two, keep one random state per process.
"""

import multiprocessing
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext

import sklearn
from threadpoolctl import ThreadpoolController

from outfold.execution.tasks import Outcome, Task, TaskSource, fit_config, perform
from outfold.execution.worker import Worker
from outfold.learners.contract import Dataset, FoldFit

_POLL_SECONDS = 0.01
_GRACE_SECONDS, _GRACE_AT_A_DEADLINE = 0.2, 0.04


class LocalExecutor:
    """One run of a task source.

    `threads` is each slot's share of native threads, or None to set no limit. The last
    `processes` slots get a worker process, which imports `modules` before it takes work. With
    `supervise`, the calling thread only watches, so that `run` returns once the task source is
    finished, and foreign learners run only where they can be stopped. With `saves_a_slot`, the last
    of several slots takes no work until its process is ready, so that it is then free for them.
    """

    def __init__(
        self,
        slots: int,
        threads: int | None = 1,
        processes: int = 0,
        modules: Sequence[str] = (),
        supervise: bool = False,
        saves_a_slot: bool = False,
    ) -> None:
        self._slots, self._threads, self._supervise = slots, threads, supervise
        # A daemon, such as a worker of multiprocessing.Pool, may not start processes.
        self._processes = 0 if multiprocessing.current_process().daemon else processes
        self._saved_slot = slots - 1 if saves_a_slot and slots > 1 else None
        self._modules = list(modules)
        self._changed = threading.Condition()
        self._over = threading.Event()
        self._failure: BaseException | None = None

    def count_slots(self) -> int:
        return self._slots

    def run(self, data: Dataset, source: TaskSource) -> None:
        self._data, self._source = data, source
        self._config = fit_config()
        self._native = None if self._threads is None else ThreadpoolController()
        with sklearn.config_context(**self._config):
            workers = [
                Worker(data, self._threads or 1, self._modules) for _ in range(self._processes)
            ]
        slots: list[Worker | None] = [None] * (self._slots - len(workers))
        slots += workers
        helpers = [
            threading.Thread(target=self._serve_in_background, args=slot, daemon=True)
            for slot in enumerate(slots)
            if self._supervise or slot[0] > 0
        ]
        is_orderly = False
        with self._limit("blas"), self._limit("openmp"):
            try:
                for helper in helpers:
                    helper.start()
                if self._supervise:
                    self._watch()
                else:
                    self._serve(0, slots[0])
                is_orderly = True
            finally:
                self._stop(helpers, workers, is_orderly)
        if self._failure is not None:
            raise self._failure

    def _stop(self, helpers: list[threading.Thread], workers: list[Worker], orderly: bool) -> None:
        with self._changed:
            self._over.set()
            self._changed.notify_all()
        # A supervised run has a deadline, which a fit that cannot stop at once must not break.
        end = time.perf_counter() + (_GRACE_AT_A_DEADLINE if self._supervise else _GRACE_SECONDS)
        for helper in helpers:
            helper.join(max(0, end - time.perf_counter()))
        for worker in workers:
            if orderly and not any(helper.is_alive() for helper in helpers):
                worker.release()
            else:
                worker.end()

    def _limit(self, api: str) -> nullcontext[None]:
        if self._native is None:
            return nullcontext()
        limit: nullcontext[None] = self._native.select(user_api=api).limit(limits=self._threads)
        return limit

    def _is_over(self) -> bool:
        return self._over.is_set() or self._source.is_finished()

    def _watch(self) -> None:
        with self._changed:
            while not self._is_over():
                self._changed.wait(_POLL_SECONDS)

    def _serve_in_background(self, slot: int, worker: Worker | None) -> None:
        try:
            self._serve(slot, worker)
        except BaseException as error:
            self._failure = error
            self._over.set()

    def _serve(self, slot: int, worker: Worker | None) -> None:
        runs_foreign_here = slot == 0 and not (self._supervise and self._processes)
        while slot == self._saved_slot and worker and not (worker.is_ready() or worker.is_broken()):
            if self._over.wait(_POLL_SECONDS):
                return
        # Both settings are per thread. Only Windows shares OpenMP's, which `run` restores.
        with sklearn.config_context(**self._config), self._limit("openmp"):
            while True:
                with self._changed:
                    if self._is_over():
                        return
                    remote = worker if worker is not None and worker.is_ready() else None
                    # A foreign task that may run nowhere else gives a broken worker another try.
                    retry = self._supervise and worker is not None and worker.is_broken()
                    task = self._source.next_task(remote is not None or runs_foreign_here or retry)
                    if task is None:
                        self._changed.wait(_POLL_SECONDS)
                        continue
                outcome = self._attempt(task, worker if retry and task.needs_process else remote)
                with self._changed:
                    if not self._over.is_set():
                        self._source.record(outcome)
                        self._changed.notify_all()

    def _attempt(self, task: Task, worker: Worker | None) -> Outcome:
        result: FoldFit | Exception
        start = time.perf_counter()
        try:
            if worker is None:
                result, seconds = perform(task, self._data, self._threads, self._over)
            else:
                result, seconds = worker.perform(task, self._over)
        except Exception as error:
            result, seconds = error, time.perf_counter() - start
        return Outcome(task, result, seconds)
