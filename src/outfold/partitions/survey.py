"""What all partitions hold together: the number of rows, the classes and the levels."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from outfold.columns.kinds import is_number_dtype
from outfold.partitions.source import TARGET, Workers, joined, merged_in_steps

_MOST_LEVELS = 50_000  # of a column; of more, the commonest
_BYTES_PER_NUMBER = 8


@dataclass(frozen=True)
class Survey:
    sizes: list[int]  # the rows of each partition
    n_bytes: float  # in memory
    counts: dict[str, pd.Series]  # of the classes, and of each column of words

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)


def survey(X: Any, y: Any, classify: bool, workers: Workers) -> Survey:
    """It reads no column of numbers but the target."""
    import dask

    words = [
        name
        for name, dtype in X.dtypes.items()
        if not is_number_dtype(dtype) and dtype.kind not in "mM"
    ]
    rows = joined(X[words], y, None, None) if words else y.to_frame(TARGET)
    parts = [
        dask.delayed(_of_partition)(each, words + [TARGET] * classify) for each in rows.to_delayed()
    ]
    found = workers.compute(merged_in_steps(dask.delayed(_merged), parts))
    others = found.n_rows * _BYTES_PER_NUMBER * (len(X.columns) - len(words))
    return Survey(found.sizes, found.n_bytes + others, found.counts)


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
    return Survey([len(frame)], frame.memory_usage(index=False, deep=True).sum(), counts)


def _merged(parts: list[Survey]) -> Survey:
    counts = {
        name: pd.concat([each.counts[name] for each in parts])
        .groupby(level=0, sort=False)
        .sum()
        .nlargest(_MOST_LEVELS)
        for name in parts[0].counts
    }
    return Survey(
        [size for each in parts for size in each.sizes], sum(each.n_bytes for each in parts), counts
    )
