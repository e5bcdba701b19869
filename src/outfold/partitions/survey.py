"""What all partitions hold together: the number of rows, the classes and the levels."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from outfold.columns.kinds import is_number_dtype
from outfold.partitions.source import GROUP, TARGET, Workers, merged_in_steps

_MOST_LEVELS = 20_000  # of a column; of more, the commonest
_BYTES_PER_NUMBER = 8


@dataclass(frozen=True)
class Survey:
    n_rows: int
    n_bytes: float  # in memory
    counts: dict[str, pd.Series]  # of the classes, and of each column of words


def survey(rows: Any, classify: bool, workers: Workers) -> Survey:
    """It reads no column of numbers but the target."""
    import dask

    dtypes = rows.dtypes.drop([TARGET, GROUP], errors="ignore")
    words = [
        name
        for name, dtype in dtypes.items()
        if not is_number_dtype(dtype) and dtype.kind not in "mM"
    ]
    parts = [
        dask.delayed(_of_partition)(each, words + [TARGET] * classify)
        for each in rows[[*words, TARGET]].to_delayed()
    ]
    found = workers.compute(merged_in_steps(dask.delayed(_merged), parts))
    others = found.n_rows * _BYTES_PER_NUMBER * (len(rows.columns) - len(words) - 1)
    return Survey(found.n_rows, found.n_bytes + others, found.counts)


def _of_partition(frame: pd.DataFrame, counted: list[str]) -> Survey:
    if n_blank := frame[TARGET].isna().sum():
        raise ValueError(
            f"y contains NaN or missing values: {n_blank:,} in one partition. Drop those rows or "
            "fill them in."
        )
    counts = {}
    for name in counted:
        try:
            found = frame[name].value_counts()
        except TypeError, NotImplementedError:  # such as lists
            found = pd.Series(dtype=int)
        counts[name] = (
            found[found > 0]
            .head(_MOST_LEVELS)
            .pipe(lambda each: each.set_axis(each.index.astype(object)))
        )
    return Survey(len(frame), frame.memory_usage(index=False, deep=True).sum(), counts)


def _merged(parts: list[Survey]) -> Survey:
    counts = {
        name: pd.concat([each.counts[name] for each in parts])
        .groupby(level=0, sort=False)
        .sum()
        .nlargest(_MOST_LEVELS)
        for name in parts[0].counts
    }
    return Survey(sum(each.n_rows for each in parts), sum(each.n_bytes for each in parts), counts)
