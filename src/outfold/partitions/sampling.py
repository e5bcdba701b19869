"""Samples of a partitioned table, by a key between 0 and 1 that each row always gets.

Rows of one group, and copies of one record, have the same key, so they stay on one side.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.keeping import FEWEST_TO_NAME
from outfold.partitions.source import GROUP, TARGET, WEIGHT, Workers
from outfold.partitions.survey import Survey

KEY, _SAMPLE = "__outfold_key__", "__outfold_sample__"
_ROWS_FOR_A_RARE_LEVEL = 15
_MOST_SHARE_OF_RARE_ROWS = 0.15  # of a sample
_N_TELLING_COLUMNS, _ROWS_TO_TELL_BY = 4, 5000


@dataclass(frozen=True)
class Keys:
    """From these columns, or with none from the row's place."""

    columns: list[str]
    numbers: list[str]  # among them; a blank turns a partition's whole numbers into floats
    seed: int

    @classmethod
    def of(
        cls, rows: Any, survey: Survey, group_column: str | None, seed: int, workers: Workers
    ) -> Keys:
        if group_column or GROUP in rows.columns:
            columns = [group_column or GROUP]
        else:
            largest = rows.partitions[int(np.argmax(survey.sizes))]
            columns = _telling(
                workers.compute(largest.map_partitions(pd.DataFrame.head, _ROWS_TO_TELL_BY))
            )
        return cls(columns, [name for name in columns if rows.dtypes[name].kind in "biuf"], seed)

    def __call__(self, frame: pd.DataFrame, number: int) -> Array:
        if not self.columns:
            return np.random.default_rng([self.seed, number]).random(len(frame))
        cells = frame[self.columns].astype(dict.fromkeys(self.numbers, float))
        hashes = pd.util.hash_pandas_object(cells, index=False).to_numpy()
        return np.asarray(pd.util.hash_array(hashes + np.uint64(self.seed)) / 2.0**64)


def _telling(frame: pd.DataFrame) -> list[str]:
    """The columns that tell one record from another."""
    frame = frame.drop(columns=[TARGET, WEIGHT], errors="ignore")
    frame = frame.loc[:, [each != np.dtype(object) for each in frame.dtypes]]  # such as lists
    telling = list(frame.nunique().nlargest(_N_TELLING_COLUMNS).index)
    # Where few rows are possible, equal ones are not copies of a record.
    is_enough = telling and len(frame) > _ROWS_TO_TELL_BY / 50
    return telling if is_enough and frame.duplicated(telling).mean() < 0.9 else []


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


@dataclass(frozen=True)
class Dealing:
    """One pass over the rows whose keys are at least `low`.

    Those below `high` are dealt at random into samples that stay on the workers. Those below
    `counted` go to `count`, a partition at a time.
    """

    keys: Keys
    low: float
    high: float
    counted: float
    count: Callable[[pd.DataFrame], Any]

    def lazily(self, rows: Any, n_samples: int, workers: Workers) -> tuple[list[Any], list[Any]]:
        """The samples, and each partition's count."""
        import dask
        import dask.dataframe as dd

        job, split = dask.delayed(self, traverse=False), dask.delayed(Dealing.of_partition, nout=2)
        kept, counts = zip(
            *(split(job, each, n) for n, each in enumerate(rows.to_delayed())), strict=True
        )
        meta = rows._meta.assign(**{KEY: 0.0, _SAMPLE: 0.0})  # noqa: SLF001 (Dask's documented name)
        dealt = dd.from_delayed(kept, meta, verify_meta=False).shuffle(
            _SAMPLE, ignore_index=True, npartitions=n_samples, shuffle_method=workers.shuffle_method
        )
        return list(dealt.to_delayed(optimize_graph=False)), list(counts)

    def of_partition(self, frame: pd.DataFrame, number: int) -> tuple[pd.DataFrame, Any]:
        frame = frame.assign(**{KEY: self.keys(frame, number)})
        kept = frame[frame[KEY].between(self.low, self.high, inclusive="left")]
        # Not by its key, as one large group would then make one sample too large for its worker.
        kept = kept.assign(**{_SAMPLE: np.random.default_rng(number).random(len(kept))})
        return kept, self.count(frame[frame[KEY].between(self.low, self.counted, inclusive="left")])
