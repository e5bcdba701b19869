"""Samples of a partitioned table, by a key between 0 and 1 that each row always gets.

Rows of one group, and copies of one record, have the same key, so they stay on one side.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.keeping import FEWEST_TO_NAME
from outfold.partitions.source import GROUP, TARGET, WEIGHT, Workers
from outfold.partitions.survey import Survey

KEY = "__outfold_key__"
_ROWS_FOR_A_RARE_LEVEL = 15
_MOST_SHARE_OF_RARE_ROWS = 0.15  # of a sample
_N_TELLING_COLUMNS, _ROWS_TO_TELL_BY = 4, 5000


@dataclass(frozen=True)
class Keys:
    """From these columns, or with none from the row's place."""

    columns: list[str]
    seed: int

    @classmethod
    def of(cls, rows: Any, group_column: str | None, seed: int, workers: Workers) -> Keys:
        if group_column or GROUP in rows.columns:
            return cls([group_column or GROUP], seed)
        first = rows.partitions[0].map_partitions(pd.DataFrame.head, _ROWS_TO_TELL_BY)
        head = workers.compute(first).drop(columns=[TARGET, WEIGHT], errors="ignore")
        head = head.select_dtypes(exclude=object)
        telling = list(head.nunique().nlargest(_N_TELLING_COLUMNS).index)
        # Where few rows are possible, equal ones are not copies of a record.
        are_records = (
            telling and len(head) > _ROWS_TO_TELL_BY / 50 and head.duplicated(telling).mean() < 0.9
        )
        return cls(telling if are_records else [], seed)

    def __call__(self, frame: pd.DataFrame, number: int) -> Array:
        if not self.columns:
            return np.random.default_rng([self.seed, number]).random(len(frame))
        hashes = pd.util.hash_pandas_object(frame[self.columns], index=False).to_numpy()
        return np.asarray(pd.util.hash_array(hashes + np.uint64(self.seed)) / 2.0**64)


def rare_levels(found: Survey, share: float) -> dict[str, pd.Series]:
    """For the classes and levels that a sample of this share would miss, their rows' chances."""
    chances: dict[str, pd.Series] = {}
    room = _MOST_SHARE_OF_RARE_ROWS * share * found.n_rows / _ROWS_FOR_A_RARE_LEVEL
    # The classes go first, and then the columns that ask for the least.
    for name in sorted(found.counts, key=lambda name: (name != TARGET, len(found.counts[name]))):
        counts = found.counts[name]
        counts = counts[counts * share < _ROWS_FOR_A_RARE_LEVEL]
        if name != TARGET:
            counts = counts[counts >= FEWEST_TO_NAME].nlargest(max(int(room), 0))
        room -= len(counts)
        chances |= {name: _ROWS_FOR_A_RARE_LEVEL / counts} if len(counts) else {}
    return chances


def draw(
    rows: Any, keys: Keys, share: float, rare: dict[str, pd.Series], workers: Workers
) -> pd.DataFrame:
    """In the table's order, with their keys. Rows whose key is above `share` are there as rare."""
    import dask

    rare = dask.delayed(rare, traverse=False)
    parts = [
        dask.delayed(_of_partition)(each, n, keys, share, rare)
        for n, each in enumerate(rows.to_delayed())
    ]
    return pd.concat(workers.compute(parts))


def _of_partition(
    frame: pd.DataFrame, number: int, keys: Keys, share: float, rare: dict[str, pd.Series]
) -> pd.DataFrame:
    own = keys(frame, number)
    is_drawn, luck = own < share, np.random.default_rng([keys.seed, number, 1]).random(len(frame))
    for name, chances in rare.items():
        codes, levels = pd.factorize(frame[name])
        is_drawn |= luck < np.append(chances.reindex(levels.astype(object)).fillna(0), 0)[codes]
    return frame[is_drawn].assign(**{KEY: own[is_drawn]})


def between(
    rows: Any, keys: Keys, low: float, high: float, n_samples: int, workers: Workers
) -> list[Any]:
    """The rows with keys in this range, dealt at random into samples that stay on the workers."""
    meta = rows._meta.assign(**{KEY: 0.0})  # noqa: SLF001 (Dask's documented name)
    kept = rows.map_partitions(
        _in_range, keys, low, high, meta=meta, enforce_metadata=False, clear_divisions=True
    )
    dealt = kept.shuffle(
        KEY, ignore_index=True, npartitions=n_samples, shuffle_method=workers.shuffle_method
    )
    return list(dealt.to_delayed())


def _in_range(
    frame: pd.DataFrame, keys: Keys, low: float, high: float, partition_info: Any = None
) -> pd.DataFrame:
    own = keys(frame, partition_info["number"])
    is_kept = (low <= own) & (own < high)
    # Not by its key, as one large group would then make one sample too large for its worker.
    return frame[is_kept].assign(
        **{KEY: np.random.default_rng(partition_info["number"]).random(is_kept.sum())}
    )
