"""A Dask cluster's connection and workers: who is there, and how many fits each can take."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import distributed

from outfold.execution import on_cluster
from outfold.notices import warn

_SECONDS_BETWEEN_CALLS = 0.5
_SECONDS_TO_CONNECT = 10
_LONGEST_WITHOUT_WORKERS = _LONGEST_SILENCE = 60
_USABLE_MEMORY = 0.7  # of its limit, past which a worker starts to spill and pause
_COPIES_PER_FIT = 3  # of the table
_clients: dict[str, Any] = {}  # by address; they stay open, as idle candidates' models are theirs


class ClusterError(ValueError):
    pass


class WorkerPool:
    """Each of a worker's threads is a slot, as far as its memory allows for the table."""

    def __init__(self, client: Any, n_bytes: int) -> None:
        self._client, self._n_bytes, self.versions = client, n_bytes, on_cluster.versions()
        self.slots: dict[str, int] = {}
        self._refused: set[str] = set()
        self.last_useful = time.perf_counter()
        while not self.call():
            time.sleep(_SECONDS_BETWEEN_CALLS)
        self._check_room()
        self._check_versions()

    def is_due(self) -> bool:
        return time.perf_counter() - self._called > _SECONDS_BETWEEN_CALLS

    def call(self, is_clogged: bool = False) -> bool:
        """Whether there is any worker."""
        try:
            self._workers = in_background(self._ask_for_workers).result(_LONGEST_SILENCE)
        except (OSError, RuntimeError, AttributeError) as error:
            raise ClusterError("The connection to the Dask scheduler is closed or lost.") from error
        usable = {name: each for name, each in self._workers.items() if name not in self._refused}
        slots = {address: self._count_for(each) for address, each in usable.items()}
        self.slots = {k: n for k, n in slots.items() if usable[k].get("status") != "paused"}
        self._called = time.perf_counter()
        if usable and not any(slots.values()):
            raise ClusterError(
                f"The table takes {self._n_bytes / 1e6:,.0f} MB, and no worker's memory limit is "
                f"{(1 + _COPIES_PER_FIT) / _USABLE_MEMORY:.0f} times that, which a fit needs."
            )
        if self.slots and not is_clogged:
            self.last_useful = self._called
        if self._called - self.last_useful > _LONGEST_WITHOUT_WORKERS:
            raise ClusterError(
                f"The Dask cluster has had no usable worker for {_LONGEST_WITHOUT_WORKERS} s. "
                "Start one with dask worker, or restart those that a fit hangs in."
            )
        return bool(usable)

    def _ask_for_workers(self) -> dict[str, Any]:
        self._client.nthreads()  # `scheduler_info` hides a lost connection
        return dict(self._client.scheduler_info(n_workers=-1)["workers"])

    def _check_room(self) -> None:
        """Dask sends the table to every worker, and again to one that it has killed."""
        for address, worker in self._workers.items():
            if (worker["memory_limit"] or math.inf) * _USABLE_MEMORY < self._n_bytes:
                raise ClusterError(
                    f"The table takes {self._n_bytes / 1e6:,.0f} MB, which the worker at {address} "
                    "cannot hold. Retire it, or raise its --memory-limit."
                )

    def _count_for(self, worker: dict[str, Any]) -> int:
        copies = _USABLE_MEMORY * (worker["memory_limit"] or math.inf) / self._n_bytes
        return max(int(min(worker["nthreads"], (copies - 1) / _COPIES_PER_FIT)), 0)

    def _check_versions(self) -> None:
        try:
            asking = in_background(lambda: self._client.run(on_cluster.versions, on_error="return"))
            found = asking.result(_SECONDS_TO_CONNECT)
        except TimeoutError:  # a worker is busy, and each task checks again
            return
        except Exception as error:
            raise ClusterError(f"The cluster cannot run outfold: {error}") from error
        for address, versions in found.items():
            if isinstance(versions, dict) and versions != self.versions:
                raise ClusterError(self.describe_versions(address, versions))
            if isinstance(versions, Exception) and not isinstance(versions, OSError):  # it died
                raise ClusterError(
                    f"The worker at {address} cannot run outfold: {versions}. Install it there."
                )

    def describe_versions(self, address: str, theirs: dict[str, str]) -> str:
        ours = self.versions
        other = [f"{k} {theirs.get(k)} (here {v})" for k, v in ours.items() if theirs.get(k) != v]
        return f"The worker at {address} has {', '.join(other)}. Install the same versions on it."

    def refuse(self, address: str, reason: str) -> None:
        if address not in self._refused:
            self._refused.add(address)
            self.slots.pop(address, None)
            warn(f"{reason} It gets no work.")


def in_background(call: Callable[[], Any]) -> Future[Any]:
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
        if client.asynchronous:
            raise ValueError("fit blocks, so it needs a Dask Client with asynchronous=False.")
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
