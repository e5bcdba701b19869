"""How many cores a fit may use."""

import multiprocessing
import os
from numbers import Integral

import loky


def count_cores(n_jobs: int | None) -> int:
    """Resolve `n_jobs` as scikit-learn does, but never above what this process may use."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a whole number other than 0, or None, not {n_jobs!r}.")
    available = int(loky.cpu_count())  # respects affinity masks and container quotas
    share = os.environ.get("OMP_NUM_THREADS", "")
    if multiprocessing.parent_process() is not None and share.isdigit():
        # A joblib worker, as in GridSearchCV(n_jobs=2), is told its share of the cores this way.
        available = min(available, int(share))
    return max(1, min(n_jobs, available) if n_jobs > 0 else available + 1 + n_jobs)
