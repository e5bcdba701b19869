"""Run an agenda on a Dask cluster. Importing Dask is slow, so import this file late."""

import contextlib
import math
import pickle
import queue
import threading
import time
import uuid
import warnings
import weakref
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import distributed
import sklearn

from outfold.execution import on_cluster
from outfold.execution.tasks import Agenda, Outcome, Task, fit_again
from outfold.learners.contract import Dataset, Deferred, FoldFit, Model

_POLL_SECONDS = 0.01
_SECONDS_BETWEEN_ROLL_CALLS = 0.5
_SECONDS_TO_CONNECT = 10
_SECONDS_TO_WAIT_FOR_ALL = 0.3  # workers; a fit that hangs can keep one from answering
_LONGEST_WITHOUT_WORKERS = 60
_USABLE_MEMORY = 0.7  # of its limit, past which a worker starts to spill and pause
_COPIES_PER_FIT = 3  # of the table
_clients: dict[str, Any] = {}  # by address; they stay open, as idle candidates' models are theirs


class ClusterError(ValueError):
    pass


@dataclass(eq=False)
class _Running:
    task: Task
    worker: str
    whole: Any  # the future that holds the model
    light: Any
    started: float
    had_table: bool  # every worker should have had it when this was started
    is_abandoned: bool = False


class ClusterExecutor:
    """Each of a worker's threads is a slot, as far as its memory allows."""

    def __init__(self, client: Any, data: Dataset) -> None:
        self._client = connect(client)
        self._content = cloudpickle.dumps(data)
        self._n_bytes, self._versions = len(self._content), on_cluster.versions()
        self._slots: dict[str, int] = {}
        self._refused: set[str] = set()
        self._running: list[_Running] = []
        self._last_seen = time.perf_counter()
        while not self._roll_call():
            time.sleep(_SECONDS_BETWEEN_ROLL_CALLS)
        self._check_versions()

    def count_slots(self) -> int:
        return max(sum(self._slots.values()), 1)

    def _roll_call(self) -> bool:
        try:
            self._client.nthreads()  # `scheduler_info` hides a lost connection
            workers = self._client.scheduler_info(n_workers=-1)["workers"]
        except (OSError, RuntimeError, AttributeError) as error:
            raise ClusterError("The connection to the Dask scheduler is closed or lost.") from error
        usable = {
            address: each for address, each in workers.items() if address not in self._refused
        }
        slots = {address: self._count_for(each) for address, each in usable.items()}
        self._slots = {k: n for k, n in slots.items() if usable[k].get("status") != "paused"}
        self._called = time.perf_counter()
        if usable and not any(slots.values()):
            raise ClusterError(
                f"The table takes {self._n_bytes / 1e6:,.0f} MB, and no worker's memory limit is "
                f"{(1 + _COPIES_PER_FIT) / _USABLE_MEMORY:.0f} times that, which a fit needs."
            )
        self._last_seen = self._called if usable and not self._is_clogged() else self._last_seen
        if self._called - self._last_seen > _LONGEST_WITHOUT_WORKERS:
            raise ClusterError(
                f"The Dask cluster has had no usable worker for {_LONGEST_WITHOUT_WORKERS} s. "
                "Start one with dask worker, or restart those that a fit hangs in."
            )
        return bool(usable)

    def _is_clogged(self) -> bool:
        """Whether fits that hang hold every slot."""
        hung = Counter(each.worker for each in self._running if each.is_abandoned)
        return bool(hung) and all(hung[worker] >= count for worker, count in self._slots.items())

    def _count_for(self, worker: dict[str, Any]) -> int:
        copies = _USABLE_MEMORY * (worker["memory_limit"] or math.inf) / self._n_bytes
        return max(int(min(worker["nthreads"], (copies - 1) / _COPIES_PER_FIT)), 0)

    def _check_versions(self) -> None:
        try:
            asking = _in_background(
                lambda: self._client.run(on_cluster.versions, on_error="return")
            )
            found = asking.result(_SECONDS_TO_CONNECT)
        except TimeoutError:  # a worker is busy, and each task checks again
            return
        except Exception as error:
            raise ClusterError(f"The cluster cannot run outfold: {error}") from error
        for address, versions in found.items():
            if isinstance(versions, dict) and versions != self._versions:
                raise ClusterError(self._describe_versions(address, versions))
            if isinstance(versions, Exception) and not isinstance(versions, OSError):  # it died
                raise ClusterError(
                    f"The worker at {address} cannot run outfold: {versions}. Install it there."
                )

    def _describe_versions(self, address: str, theirs: dict[str, str]) -> str:
        ours = self._versions
        other = [f"{k} {theirs.get(k)} (here {v})" for k, v in ours.items() if theirs.get(k) != v]
        return f"The worker at {address} has {', '.join(other)}. Install the same versions on it."

    def run(self, data: Dataset, agenda: Agenda) -> None:
        self._data, self._agenda, self._name = data, agenda, f"outfold-{uuid.uuid4().hex}"
        self._held: list[weakref.ref[_OnWorker]] = []
        self._again: list[Task] = []
        self._done: queue.SimpleQueue[_Running] = queue.SimpleQueue()
        config = sklearn.get_config() | {"enable_metadata_routing": False}
        self._sending = _in_background(lambda: self._send_table(config))
        try:
            with contextlib.suppress(TimeoutError, OSError):  # a worker is busy, or has died
                self._sending.result(_SECONDS_TO_WAIT_FOR_ALL)
            while not agenda.is_finished():
                if time.perf_counter() - self._called > _SECONDS_BETWEEN_ROLL_CALLS:
                    self._roll_call()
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
                _in_background(self._remove_table).result(_SECONDS_TO_WAIT_FOR_ALL)
            self._running.clear()

    def _send_table(self, config: dict[str, Any]) -> None:
        plugin, self._content = on_cluster.HeldData(self._content, config), b""
        self._client.register_plugin(on_cluster.Janitor(self._client.id, self._name), self._name)
        self._client.register_plugin(plugin, self._name)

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
        if (task := self._agenda.next_task(False)) is not None:
            try:
                outcome = fit_again(task, self._data)
            except Exception as error:
                outcome = Outcome(task, error, 0)
            self._agenda.record(outcome)
            self._last_seen = time.perf_counter()

    def _fill_slots(self) -> None:
        for worker, slots in self._slots.items():
            tasks = [each.task for each in self._running if each.worker == worker]
            while len(tasks) < slots:
                has_process = not any(task.needs_process for task in tasks)
                task = self._again.pop() if self._again else self._agenda.next_task(has_process)
                if task is None:
                    if has_process:
                        return
                    break
                self._submit(task, worker)
                tasks.append(task)

    def _submit(self, task: Task, worker: str) -> None:
        # The place is only a wish, so that Dask does the work again elsewhere if the worker dies.
        where = {"workers": [worker], "allow_other_workers": True, "pure": False}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # of a fold's row numbers
            arguments = self._name, cloudpickle.dumps(task), self._versions
            whole = self._client.submit(on_cluster.fit, *arguments, **where)
        light = self._client.submit(on_cluster.without_model, whole, priority=1, **where)
        running = _Running(task, worker, whole, light, time.perf_counter(), self._sending.done())
        self._running.append(running)
        light.add_done_callback(lambda _: self._done.put(running))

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
                self._agenda.record(Outcome(each.task, error, now - each.started))

    def _finish(self, running: _Running) -> None:
        task, seconds = running.task, time.perf_counter() - running.started
        result: FoldFit | Exception
        try:
            fit, seconds = running.light.result(timeout=1)
            model = _OnWorker(running.whole, task, self._data)
            self._held.append(weakref.ref(model))
            result = replace(fit, model=Deferred(model))
        except (on_cluster.OtherVersions, on_cluster.NoTable) as error:
            address = error.args[0]
            if isinstance(error, on_cluster.OtherVersions):
                self._refuse(address, self._describe_versions(*error.args))
            elif running.had_table:
                cause = self._sending.exception()
                self._refuse(address, f"The table did not reach the worker at {address}: {cause}.")
            self._again += [task] * (not running.is_abandoned)
            running.is_abandoned = True
        except distributed.KilledWorker:
            result = RuntimeError("its process died on every worker that tried it")
        except Exception as error:
            if running.light.status in ("pending", "lost", "finished"):  # its worker has just died
                self._done.put(running)
                return
            self._roll_call()  # which raises if the fault is the connection's
            result = error
        self._running.remove(running)
        running.light.release()
        if not running.is_abandoned:
            self._agenda.record(Outcome(task, result, seconds))

    def _refuse(self, address: str, reason: str) -> None:
        if address not in self._refused:
            self._refused.add(address)
            self._slots.pop(address, None)
            warnings.warn(f"{reason} It gets no work.", stacklevel=2)


@dataclass
class _OnWorker:
    """Fetches a model. One that the cluster no longer has is fitted again here."""

    future: Any
    task: Task
    data: Dataset

    def __call__(self) -> Model:
        with contextlib.suppress(Exception):
            while self.future.status == "finished" and self.future.client.status == "running":
                with contextlib.suppress(TimeoutError):
                    return pickle.loads(self.future.result(timeout=1)[2])
        fit = fit_again(self.task, self.data).result
        assert isinstance(fit, FoldFit)
        return fit.model

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"future": None}


def _in_background(call: Callable[[], Any]) -> Future[Any]:
    """On a thread that cannot keep the program from ending."""
    future = Future[Any]()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def connect(client: Any) -> Any:
    """A client as it is, or the one for a scheduler's address."""
    if isinstance(client, distributed.Client):
        return client
    if not (isinstance(client, str) and client.strip()):  # with no address, Dask starts a cluster
        raise ValueError(f"client must be a Dask Client or a scheduler's address, not {client!r}.")
    if client in _clients and _clients[client].status == "running":
        return _clients[client]
    try:
        _clients[client] = distributed.Client(
            client, timeout=_SECONDS_TO_CONNECT, set_as_default=False
        )  # type: ignore[no-untyped-call]
    except (OSError, ValueError, RuntimeError) as error:
        raise ClusterError(f"The Dask scheduler at {client} cannot be reached: {error}") from error
    return _clients[client]
