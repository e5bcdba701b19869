"""The boundary: any table that a user passes becomes a pandas frame or a sparse matrix."""

from collections.abc import Collection, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from outfold import sparse
from outfold.columns.cells import is_nested
from outfold.deferred import check_array
from outfold.figures import near_match, some_of

_FEW_ROWS = 32  # up to here, a loop over cells is quicker than pandas


def has_names(X: Any) -> bool:
    is_records = isinstance(X, list) and bool(X) and isinstance(X[0], Mapping)
    is_columns = isinstance(X, Mapping) and not sparse.issparse(X)  # a DOK matrix is a dict
    return is_records or is_columns or nw.dependencies.is_into_dataframe(X)


def as_frame(X: Any) -> Any:
    if sparse.issparse(X):
        checked = check_array(X, accept_sparse="csr", dtype=np.float32, ensure_all_finite=True)
        return sparse.csr_matrix(checked)
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "npartitions"):
        raise TypeError(
            "Only fit and predict take a Dask table. Here, pass a sample: "
            "X.sample(frac=0.01).compute()."
        )
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        return pd.DataFrame({name: _to_numpy(frame[name]) for name in frame.columns}, copy=False)
    if hasattr(X, "collect"):
        raise TypeError("X is a lazy frame. Call .collect() on it first.")
    if isinstance(X, Mapping):
        is_one_row = all(pd.api.types.is_scalar(value) for value in X.values())
        return pd.DataFrame([X] if is_one_row else X)
    if has_names(X):
        return pd.DataFrame(X)
    if isinstance(X, list | tuple):
        # As objects, so that one word in a row does not turn its numbers into words.
        X = np.asarray(X, dtype=object)
    return pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False), copy=False)


def few_rows(
    X: Any, wanted: list[str], by_position: list[str] | None = None
) -> list[list[Any]] | None:
    """The wanted cells of a few dicts, or of a short frame or array. None for anything else."""
    records = [X] if type(X) is dict else X
    if by_position is not None:
        if type(X) is not np.ndarray or X.shape[1:] != (len(by_position),) or len(X) > _FEW_ROWS:
            return None
        if X.dtype.kind not in "biufO":
            return None
        records = [dict(zip(by_position, row, strict=True)) for row in X.tolist()]
    elif isinstance(X, pd.DataFrame) and len(X) <= _FEW_ROWS:
        names = column_names(X)
        if len(set(names)) < len(names):
            return None
        records = [dict(zip(names, row, strict=True)) for row in X.to_numpy(object).tolist()]
    if not (isinstance(records, list) and 0 < len(records) <= _FEW_ROWS and wanted):
        return None
    if not all(type(record) is dict for record in records):
        return None
    try:
        return [[record[name] for name in wanted] for record in records]
    except KeyError:
        return None


def records_as_frame(
    X: Any, wanted: list[str], as_objects: Collection[str] = (), lists: Collection[str] = ()
) -> Any:
    """Dicts as a frame in which no row's cells depend on another's. Anything else as it is.

    One dict is a row, unless it holds columns. The columns in `lists` have lists for cells.
    """
    if type(X) is dict:
        cells = {str(name): cell for name, cell in X.items() if str(name) in wanted}
        long = [name for name, cell in cells.items() if not pd.api.types.is_scalar(cell)]
        is_mixed = len(long) < len(cells)
        columns = [n for n in long if n not in lists or (not is_mixed and _holds_rows(cells[n]))]
        if columns and is_mixed:
            raise ValueError(
                f"{columns[0]!r} holds several values, where other columns hold one. Give one "
                "value for each column, or a list of dicts for several rows."
            )
        X = X if columns else [X]
    if isinstance(X, list) and not X:
        raise ValueError("X has no rows to predict.")
    if not (isinstance(X, list) and all(isinstance(each, Mapping) for each in X)):
        return X
    keys = list(X[0])
    keys = [keys[at] for at in find_columns(wanted, list(map(str, keys)))]
    try:
        by_key = {key: [record[key] for record in X] for key in keys}
    except KeyError as error:
        row = next(at for at, record in enumerate(X) if error.args[0] not in record)
        raise ValueError(f"Row {row} has no {error}. For a blank cell, give None.") from None
    return pd.DataFrame(
        {
            key: pd.Series(cells, dtype=object if str(key) in as_objects else None)
            for key, cells in by_key.items()
        }
    )


def _holds_rows(cell: Any) -> bool:
    return not isinstance(cell, Mapping) and any(map(is_nested, cell))


def _to_numpy(column: Any) -> Any:
    if column.dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object)
    if column.dtype == nw.Categorical or column.dtype == nw.Enum:
        column = column.cast(nw.String)
    return column.to_numpy()


def column_names(frame: pd.DataFrame) -> list[str]:
    return [str(name) for name in frame.columns.tolist()]


def columns_at(frame: pd.DataFrame, positions: list[int]) -> list[pd.Series]:
    """`iloc` is slow for each of thousands of columns, and `items` for a few among thousands."""
    if 4 * len(positions) < frame.shape[1]:
        return [frame.iloc[:, at] for at in positions]
    every = [column for _, column in frame.items()]
    return [every[at] for at in positions]


def find_columns(wanted: list[str], present: list[str]) -> list[int]:
    """The position of each wanted column, or an error that names those that are missing."""
    positions = {name: position for position, name in enumerate(present)}
    if missing := [name for name in wanted if name not in positions]:
        spare = positions.keys() - set(wanted)
        named = [f"{name!r}{near_match(name, spare)}" for name in missing[:10]] + missing[10:]
        raise ValueError(f"Columns that the model needs are missing: {some_of(named)}.")
    if len(positions) < len(present):
        for name in set(wanted).intersection(pd.Index(present)[pd.Index(present).duplicated()]):
            raise ValueError(f"Two columns are named {name!r}. Rename or drop one.")
    return [positions[name] for name in wanted]
