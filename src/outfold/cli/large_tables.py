"""Parquet files that are too large to be read at once, as a Dask table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from outfold.cli.terminal import say
from outfold.extras import require_extra
from outfold.files.datasets import Dataset, Piece, is_several
from outfold.files.frames import find_name, to_pandas
from outfold.files.labels import as_labels, is_classification

_BYTES_PER_CELL, _COPIES_IN_MEMORY = 10, 12
_MOST_BYTES_BESIDE_A_CLUSTER = 100e6
_TARGETS_TO_JUDGE_BY = 200_000


@dataclass(frozen=True)
class LargeTable:
    """`head` and `labels` are a few rows and a sample of the target, to check the options by."""

    X: Any
    y: Any
    n_rows: int
    classify: bool
    head: pd.DataFrame
    labels: pd.Series
    names: list[str]


def open_if_large(
    path: Path, targets: list[str], task: str | None, has_cluster: bool
) -> LargeTable | None:
    if not (is_several(path) or (path.is_file() and path.suffix.lower() in (".parquet", ".pq"))):
        return None
    try:
        dataset = Dataset(path)
    except ValueError:
        if is_several(path):
            raise
        return None  # one file is known by its content, whatever it is called
    room = psutil.virtual_memory().available / _COPIES_IN_MEMORY
    if dataset.n_rows * len(dataset.schema) * _BYTES_PER_CELL <= (
        _MOST_BYTES_BESIDE_A_CLUSTER if has_cluster else room
    ):
        return None
    if len(targets) > 1:
        raise ValueError(f"{path} is fitted in parts, which takes one target at a time.")
    require_extra("distributed", "dask")
    import dask
    import dask.dataframe as dd

    name = find_name(targets[0], dataset.schema.names, where=str(path))
    share, labels, n_rows = min(_TARGETS_TO_JUDGE_BY / dataset.n_rows, 1), [], 0
    for piece in dataset.pieces:
        known = _read(piece, [name])[name].dropna()
        labels += [known.sample(frac=share, random_state=0), known.drop_duplicates().head(20)]
        n_rows += len(known)
    if not n_rows:
        raise ValueError(f"The target {name!r} is missing in every row.")
    if n_rows < dataset.n_rows:
        say(
            f"Left out {dataset.n_rows - n_rows:,} of {dataset.n_rows:,} rows, which have no "
            f"{name!r}."
        )
    sample = pd.concat(labels, ignore_index=True)
    classify = is_classification(sample, task)
    sample = as_labels(sample) if classify else sample
    head = _read(dataset.pieces[0]).head(1000)
    # Dask would turn objects into strings, such as booleans in the partitions that have a blank.
    with dask.config.set({"dataframe.convert-string": False}):
        rows = dd.from_map(_read, dataset.pieces, meta=head[:0], enforce_metadata=False)
    rows = rows.dropna(subset=[name])
    y = rows[name].map_partitions(_like, sample.dtype, meta=sample[:0])
    return LargeTable(
        rows.drop(columns=name), y, n_rows, classify, head.drop(columns=name), sample, list(head)
    )


def _read(piece: Piece, columns: list[str] | None = None) -> pd.DataFrame:
    return to_pandas(piece.read(columns))


def _like(labels: pd.Series, dtype: Any) -> pd.Series:
    """A partition's classes are written as the whole table's are, whatever values it has."""
    is_text = labels.dtype.kind in "iuf" and dtype.kind == "O"
    return labels.map("{:.15g}".format).astype(dtype) if is_text else labels.astype(dtype)
