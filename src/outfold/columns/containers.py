"""Changing a user's table while it stays what it is: an array, a sparse matrix or a frame."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from outfold import sparse
from outfold.arrays import Array
from outfold.columns.frames import as_frame, find_columns
from outfold.deferred import safe_indexing


def own_columns(X: Any, names: list[str] | None) -> Any:
    """X as its owner's estimator expects it: a frame of the named columns, or else a matrix."""
    if sparse.issparse(X):
        return X.tocsr()
    if names is None:
        return np.asarray(X)
    frame = X if nw.dependencies.is_into_dataframe(X) else as_frame(X)
    positions = find_columns(names, [str(name) for name in frame.columns])
    return safe_indexing(frame, positions, axis=1)


def stack_rows(*tables: Any) -> Any:
    if sparse.issparse(tables[0]):
        return sparse.vstack(tables, "csr")
    if isinstance(tables[0], np.ndarray):
        return np.concatenate(tables)
    if isinstance(tables[0], pd.DataFrame):
        return pd.concat(tables, ignore_index=True)
    return nw.concat([nw.from_native(each, eager_only=True) for each in tables]).to_native()


def column_of(X: Any, position: int) -> pd.Series:
    column = safe_indexing(X, [position], axis=1)
    if sparse.issparse(column) or isinstance(column, np.ndarray):
        return pd.Series(
            (column.toarray() if sparse.issparse(column) else column)[:, 0]
        ).infer_objects()
    return as_frame(column).iloc[:, 0]


def with_column_from(X: Any, position: Any, donor: Any, rows: Array) -> Any:
    """A copy of X whose column at `position` is that column of the `donor`'s `rows`.

    For an array, it may be a list of positions.
    """
    if sparse.issparse(X):
        column = donor[:, [position]][rows]
        return sparse.hstack([X[:, :position], column, X[:, position + 1 :]], "csr")
    if isinstance(X, np.ndarray):
        X = X.copy()
        X[:, position] = donor[:, position][rows]
        return X
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        X.isetitem(position, donor.iloc[rows, position].array)
        return X
    frame, source = (nw.from_native(each, eager_only=True) for each in (X, donor))
    return frame.with_columns(source[source.columns[position]][rows]).to_native()


def indexable(X: Any) -> Any:
    """X in a form whose rows can be picked. Frames stay frames, and the members check the rest."""
    if sparse.issparse(X):
        return X.tocsr()
    if hasattr(X, "shape") or isinstance(X, list):
        return X
    if hasattr(X, "collect"):
        raise TypeError("X is a lazy frame. Call .collect() on it first.")
    return np.asarray(X)
