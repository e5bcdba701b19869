"""A Dask table with its target, and the workers or cores that go through it."""

import sys
import warnings
from dataclasses import dataclass
from itertools import batched
from typing import Any

import pandas as pd
import psutil

from outfold.execution.cores import count_cores

TARGET, WEIGHT, GROUP = "__outfold_target__", "__outfold_weight__", "__outfold_group__"
_USABLE_SHARE = 0.67  # of a worker's limit; Dask pauses it at 0.8, and kills it at 0.95
_BYTES_OF_LIBRARIES = 400e6  # with what their allocators hold on to
_MOST_BYTES_TO_GATHER = 100e6  # from a cluster, whose caller may be small
_COPIES_IN_A_SEARCH = 6
_MERGED_AT_ONCE = 4


def is_partitioned(value: Any) -> bool:
    return "dask.dataframe" in sys.modules and hasattr(value, "npartitions")


def joined(X: Any, y: Any, weights: Any, groups: Any) -> Any:
    """One Dask frame, with those as further columns. Rows are paired by position."""
    given = {
        name: each
        for name, each in {TARGET: y, WEIGHT: weights, GROUP: groups}.items()
        if each is not None
    }
    for each in [y, *given.values()]:
        if not is_partitioned(each) or each.ndim != 1 or each.npartitions != X.npartitions:
            raise ValueError(
                "With a Dask DataFrame, y and any weights or groups must each be a Dask "
                "Series with "
                "its partitions, such as one of its columns."
            )
    if X.ndim != 2 or not all(isinstance(name, str) for name in X.columns):
        raise ValueError("A Dask table must be a DataFrame whose columns are named by strings.")
    # Dask's own `assign` pairs rows by their index, which starts again in each Parquet file.
    meta = X._meta.assign(**{name: each._meta.array for name, each in given.items()})  # noqa: SLF001
    return X.map_partitions(
        _side_by_side,
        list(given),
        *given.values(),
        meta=meta,
        align_dataframes=False,
        enforce_metadata=False,
    )


def _side_by_side(frame: pd.DataFrame, names: list[str], *columns: pd.Series) -> pd.DataFrame:
    for each in columns:
        if len(each) != len(frame):
            raise ValueError(
                f"A partition of X has {len(frame):,} rows, but that of {each.name!r} has "
                f"{len(each):,}. Take X and y from one Dask DataFrame."
            )
    return frame.assign(**{name: each.array for name, each in zip(names, columns, strict=True)})


def merged_in_steps(merge: Any, parts: list[Any]) -> Any:
    """By a lazy function, a few at a time, so that no worker holds them all."""
    while True:
        parts = [merge(list(few)) for few in batched(parts, _MERGED_AT_ONCE, strict=False)]
        if len(parts) == 1:
            return parts[0]


@dataclass(frozen=True)
class Workers:
    """A cluster's threads, or else this machine's cores."""

    client: Any
    n_slots: int
    bytes_per_slot: float

    @classmethod
    def of(cls, client: Any, n_jobs: int | None) -> Workers:
        if client is None:
            from distributed.system import MEMORY_LIMIT  # which knows a container's limit

            cores = count_cores(n_jobs)
            return cls(
                None, cores, min(psutil.virtual_memory().available, MEMORY_LIMIT) / 2 / cores
            )
        from outfold.execution.worker_pool import connect

        client = connect(client)
        client.wait_for_workers(1, timeout=60)
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [
            (each["memory_limit"] or 4e9 * each["nthreads"], each["nthreads"]) for each in workers
        ]
        rooms = [
            max(_USABLE_SHARE * limit - _BYTES_OF_LIBRARIES, limit / 20) / threads
            for limit, threads in limits
        ]
        return cls(client, sum(threads for _, threads in limits), min(rooms))

    @property
    def bytes_to_gather(self) -> float:
        """A table of this size is searched whole."""
        if self.client is None:
            return self.n_slots * self.bytes_per_slot / _COPIES_IN_A_SEARCH
        return min(self.bytes_per_slot / _COPIES_IN_A_SEARCH, _MOST_BYTES_TO_GATHER)

    def compute(self, collection: Any) -> Any:
        import dask

        where = (
            {"scheduler": "threads", "num_workers": self.n_slots}
            if self.client is None
            else {"scheduler": self.client}
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # the held-out rows, once
            return dask.compute(collection, **where)[0]

    @property
    def shuffle_method(self) -> str:
        """By tasks, a lost worker costs only what it held. Dask's default starts all over again."""
        return "disk" if self.client is None else "tasks"
