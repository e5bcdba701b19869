"""Small array helpers that several layers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

NO_ROWS: Array = np.empty(0, dtype=np.intp)


def count_rows(values: Any) -> int:
    return int(values.shape[0]) if hasattr(values, "shape") else len(values)


def softmax(scores: Array, axis: int = -1) -> Array:
    exponentials = np.exp(scores - scores.max(axis=axis, keepdims=True))
    exponentials /= exponentials.sum(axis=axis, keepdims=True)
    return exponentials


def one_hot(codes: Array, width: int) -> Array:
    matrix = np.zeros((len(codes), width))
    matrix[np.arange(len(codes)), codes] = 1
    return matrix


def sample_rows(n_rows: int, limit: int, seed: int = 0) -> Array:
    """At most `limit` row numbers, in order."""
    if n_rows <= limit:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, limit, replace=False))


def rounded_down(thresholds: Array) -> Array:
    """As float32, with which float32 values compare exactly as they did with the float64 ones."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
