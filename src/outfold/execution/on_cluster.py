"""What runs on a Dask worker."""

import pickle
import platform
import sys
import threading
import time
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from typing import Any

import cloudpickle
import sklearn
from distributed import SchedulerPlugin, WorkerPlugin, get_worker
from threadpoolctl import ThreadpoolController

from outfold.execution.allocator import keep_freed_memory, release_freed_memory
from outfold.execution.cores import one_blas_thread
from outfold.execution.tasks import perform
from outfold.extras import core_versions
from outfold.learners.contract import FoldFit

_SECONDS_BEFORE_A_RETRY = 0.05
_foreign = threading.Lock()  # users' estimators may keep their state in the process


class OtherVersions(Exception):
    """Its arguments are a worker's address and versions."""


class NoTable(Exception):
    """It is still on its way to the worker that is named, or the fit is over."""


class HeldData(WorkerPlugin):
    """The scheduler gives a plugin to each worker once, also to one that joins later."""

    def __init__(self, content: bytes, config: dict[str, Any]) -> None:
        self.content, self.config = content, config

    def setup(self, worker: Any) -> None:
        self.lock, self.data, self.is_over = threading.Lock(), None, threading.Event()
        keep_freed_memory(True)

    def teardown(self, worker: Any) -> None:
        self.is_over.set()
        keep_freed_memory(False)
        release_freed_memory()

    def unpacked(self) -> Any:
        with self.lock:
            if self.data is None:
                self.data, self.content = pickle.loads(self.content), b""
        return self.data


class Janitor(SchedulerPlugin):
    """Takes the table off the cluster if the caller is killed before it can."""

    def __init__(self, client: str, name: str) -> None:
        self.client, self.name = client, name

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.name)
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def versions() -> dict[str, str]:
    return core_versions() | {"Python": ".".join(platform.python_version_tuple()[:2])}


@lru_cache(1)
def _openmp(n_modules: int) -> ThreadpoolController:
    """Finding the libraries is slow, and only an import can add one."""
    return ThreadpoolController().select(user_api="openmp")


def fit(plugin: str, content: bytes, expected: dict[str, str]) -> tuple[FoldFit, float, bytes]:
    """The model is kept as bytes, so that Dask knows its size and can move it to disk."""
    worker = get_worker()
    if versions() != expected:
        raise OtherVersions(worker.address, versions())
    held: Any = worker.plugins.get(plugin)
    if not hasattr(held, "is_over"):
        time.sleep(_SECONDS_BEFORE_A_RETRY)
        raise NoTable(worker.address)
    task = pickle.loads(content)
    with (
        _foreign if task.learner.foreign else nullcontext(),
        sklearn.config_context(**held.config),
        one_blas_thread(),
        _openmp(len(sys.modules)).limit(limits=1),
    ):
        result, seconds = perform(task, held.unpacked(), 1, held.is_over)
    if held.is_over.is_set():
        raise TimeoutError("it was stopped")
    return replace(result, model=None), seconds, cloudpickle.dumps(result.model)  # type: ignore[arg-type]


def without_model(whole: tuple[FoldFit, float, bytes]) -> tuple[FoldFit, float]:
    return whole[0], whole[1]
