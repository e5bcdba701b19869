"""Run a task source on a Dask cluster. Importing Dask is slow, so import this file late."""

import contextlib
import math
import pickle
import queue
import time
import uuid
import warnings
import weakref
from collections import Counter
from concurrent.futures import wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cloudpickle
import distributed

from outfold.execution import on_cluster
from outfold.execution.tasks import Outcome, Task, TaskSource, fit_again, fit_config
from outfold.execution.worker_pool import WorkerPool, connect, in_background
from outfold.learners.contract import Dataset, Deferred, FoldFit, Model

_POLL_SECONDS = 0.01
_SECONDS_FOR_THE_TABLE = 60
_SECONDS_TO_WAIT_FOR_ALL = 0.3  # workers; a fit that hangs can keep one from answering


@dataclass(eq=False)
class _Running:
    task: Task
    worker: str
    whole: Any  # the future that holds the model
    light: Any
    started: float
    had_table: bool  # every worker should have had it when this was started
    is_abandoned: bool = False
    answer: Any = None  # the fit and its seconds, or an exception


class ClusterExecutor:
    def __init__(self, client: Any, data: Dataset) -> None:
        self._client, self._content = connect(client), cloudpickle.dumps(data)
        self._pool = WorkerPool(self._client, len(self._content))
        self._running: list[_Running] = []

    def count_slots(self) -> int:
        return max(sum(self._pool.slots.values()), 1)

    def _is_clogged(self) -> bool:
        """Whether fits that hang hold every slot."""
        hung = Counter(each.worker for each in self._running if each.is_abandoned)
        return bool(hung) and all(
            hung[worker] >= count for worker, count in self._pool.slots.items()
        )

    def run(self, data: Dataset, source: TaskSource) -> None:
        self._data, self._source, self._name = data, source, f"outfold-{uuid.uuid4().hex}"
        self._held: list[weakref.ref[_OnWorker]] = []
        self._again: list[Task] = []
        self._done: queue.SimpleQueue[_Running] = queue.SimpleQueue()
        config = fit_config()
        self._table_due = math.inf
        self._sending = in_background(lambda: self._send_table(config))
        try:
            with contextlib.suppress(TimeoutError, OSError):  # a worker is busy, or has died
                self._sending.result(_SECONDS_TO_WAIT_FOR_ALL)
            while not source.is_finished():
                if self._pool.is_due():
                    self._pool.call(is_clogged=self._is_clogged())
                    self._release_lost()
                self._fill_slots()
                if self._is_clogged():
                    self._fit_here()
                self._collect()
        finally:
            with contextlib.suppress(Exception):  # the cluster may be gone
                for each in self._running:
                    each.light.release()
                    each.whole.release()
                in_background(self._remove_table).result(_SECONDS_TO_WAIT_FOR_ALL)
            self._running.clear()

    def _send_table(self, config: dict[str, Any]) -> None:
        plugin, self._content = on_cluster.HeldData(self._content, config), b""
        try:
            janitor = on_cluster.Janitor(self._client.id, self._name)
            self._client.register_plugin(janitor, self._name)
            self._client.register_plugin(plugin, self._name)
        finally:  # it fails as soon as one worker dies, while the others may still be receiving
            self._table_due = time.perf_counter() + _SECONDS_FOR_THE_TABLE

    def _remove_table(self) -> None:
        self._sending.exception()
        self._client.unregister_scheduler_plugin(self._name)
        self._client.unregister_worker_plugin(self._name)

    def _release_lost(self) -> None:
        """Dask would fit a dead worker's models again, though few of them will be needed."""
        held = [each for reference in self._held if (each := reference()) is not None]
        for each in held:
            if each.future.status != "finished":
                each.future.release()
        self._held = [weakref.ref(each) for each in held if each.future.status == "finished"]

    def _fit_here(self) -> None:
        if (task := self._source.next_task(False)) is not None:
            try:
                outcome = fit_again(task, self._data)
            except Exception as error:
                outcome = Outcome(task, error, 0)
            self._source.record(outcome)
            self._pool.last_useful = time.perf_counter()

    def _fill_slots(self) -> None:
        for worker, slots in self._pool.slots.items():
            tasks = [each.task for each in self._running if each.worker == worker]
            while len(tasks) < slots + (slots and _may_queue(tasks)):
                # A fit that waits on the worker must not be on a clock, nor behind another's lock.
                has_process = len(tasks) < slots and not any(each.needs_process for each in tasks)
                task = self._next_task(has_process)
                if task is None:
                    if has_process:
                        return
                    break
                self._submit(task, worker)
                tasks.append(task)

    def _next_task(self, has_process: bool) -> Task | None:
        for task in self._again:
            if has_process or not task.needs_process:
                self._again.remove(task)
                return task
        return self._source.next_task(has_process)

    def _submit(self, task: Task, worker: str) -> None:
        # The place is only a wish, so that Dask does the work again elsewhere if the worker dies.
        where = {"workers": [worker], "allow_other_workers": True, "pure": False}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # of a fold's row numbers
            arguments = self._name, cloudpickle.dumps(task), self._pool.versions
            whole = self._client.submit(on_cluster.fit, *arguments, **where)
        light = self._client.submit(on_cluster.without_model, whole, priority=1, **where)
        now = time.perf_counter()
        running = _Running(task, worker, whole, light, now, now > self._table_due)
        self._running.append(running)
        light.add_done_callback(lambda _: in_background(partial(self._fetch, running)))

    def _fetch(self, running: _Running) -> None:
        """On a thread of its own, as a slow link must not hold up the deadline."""
        try:
            running.answer = running.light.result()
        except Exception as error:
            running.answer = error
        self._done.put(running)

    def _collect(self) -> None:
        with contextlib.suppress(queue.Empty):
            self._finish(self._done.get(timeout=_POLL_SECONDS))
        now = time.perf_counter()
        for each in self._running:
            if not each.is_abandoned and now - each.started > each.task.most_seconds:
                each.is_abandoned = True  # Dask cannot end it, so it keeps its slot
                error = TimeoutError(
                    f"it was still running after its {each.task.most_seconds:.1f} s, and will hold "
                    f"a thread of the worker at {each.worker} until it ends"
                )
                self._source.record(Outcome(each.task, error, now - each.started))

    def _finish(self, running: _Running) -> None:
        task, seconds = running.task, time.perf_counter() - running.started
        result: FoldFit | Exception
        try:
            if isinstance(running.answer, Exception):
                raise running.answer
            fit, seconds = running.answer
            model = _OnWorker(running.whole, task, self._data)
            self._held.append(weakref.ref(model))
            result = replace(fit, model=Deferred(model))
        except (on_cluster.OtherVersions, on_cluster.NoTable) as error:
            address = error.args[0]
            if isinstance(error, on_cluster.OtherVersions):
                self._pool.refuse(address, self._pool.describe_versions(*error.args))
            elif running.had_table:
                cause = self._sending.exception()
                self._pool.refuse(
                    address, f"The table did not reach the worker at {address}: {cause}."
                )
            if not running.is_abandoned:
                self._again.append(task)
            running.is_abandoned = True
        except distributed.KilledWorker:
            result = RuntimeError("its process died on every worker that tried it")
        except Exception as error:
            if running.light.status in ("pending", "lost", "finished"):  # its worker has just died
                in_background(partial(self._fetch, running))
                return
            self._pool.call()  # which raises if the fault is the connection's
            result = error
        self._running.remove(running)
        running.light.release()
        if not running.is_abandoned:
            self._source.record(Outcome(task, result, seconds))


def _may_queue(tasks: list[Task]) -> bool:
    """A task that waits on the worker hides the trip to it."""
    return bool(tasks) and all(each.seconds == each.most_seconds == math.inf for each in tasks)


@dataclass
class _OnWorker:
    """Fetches a model. One that the cluster no longer has is fitted again here."""

    future: Any
    task: Task
    data: Dataset

    def __call__(self) -> Model:
        with contextlib.suppress(Exception):
            fetch = in_background(self.future.result)  # a timeout of Dask's would start it afresh
            while self.future.status == "finished" and self.future.client.status == "running":
                if wait([fetch], timeout=1).done:
                    return pickle.loads(fetch.result()[2])
        fit = fit_again(self.task, self.data).result
        assert isinstance(fit, FoldFit)
        return fit.model

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"future": None}
