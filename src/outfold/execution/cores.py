"""How many cores a fit may use."""

import multiprocessing
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral

from threadpoolctl import OpenBLASController, ThreadpoolController

from outfold.deferred import count_cpus


def count_cores(n_jobs: int | None) -> int:
    """Resolve `n_jobs` as scikit-learn does, but never above what this process may use."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"`n_jobs` must be a whole number other than 0, or None, not {n_jobs!r}.")
    available = int(count_cpus())  # respects affinity masks and container quotas
    share = os.environ.get("OMP_NUM_THREADS", "")
    if multiprocessing.parent_process() is not None and share.isdigit():
        # A joblib worker, as in GridSearchCV(n_jobs=2), is told its share of the cores this way.
        available = min(available, int(share))
    return max(1, min(n_jobs, available) if n_jobs > 0 else available + 1 + n_jobs)


class _SharedLimit:
    """BLAS has one setting per process, so the first caller sets it and the last restores it."""

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._limit = _blas().limit(limits=1)
                _let_any_thread_set_it()
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limit.restore_original_limits()
                    _let_any_thread_set_it()


def _let_any_thread_set_it() -> None:
    """From 3.8, threadpoolctl heeds only the thread that last set OpenBLAS, until this."""
    if hasattr(OpenBLASController, "clear_controlling_thread"):
        OpenBLASController.clear_controlling_thread()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


one_blas_thread = _SharedLimit()
