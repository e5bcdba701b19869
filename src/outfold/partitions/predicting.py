"""Lazy predictions, partition by partition."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.ensemble.predictor import Predictor


def lazily(
    X: Any, predictor: Predictor, answer: Callable[[Predictor, Any], Array], like: Any
) -> Any:
    """A Dask collection that is `like` this empty series or frame."""
    import dask

    # As one task's result, which Dask copies to each worker once.
    job = replace(predictor, members=predictor.members.without_rows()), answer
    return X.map_partitions(
        _of_partition,
        dask.delayed(job, traverse=False, pure=False),
        like,
        meta=like.set_axis(X._meta.index),  # noqa: SLF001 (Dask's documented name)
        align_dataframes=False,
        enforce_metadata=False,
    )


def _of_partition(frame: pd.DataFrame, job: Any, like: Any) -> Any:
    predictor, answer = job
    if not len(frame):
        return like.set_axis(frame.index)
    values = np.asarray(answer(predictor, frame))
    if like.ndim == 1:
        return pd.Series(values, frame.index, like.dtype, like.name)
    return pd.DataFrame(values, frame.index, like.columns)
