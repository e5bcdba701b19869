"""The columns as a user's own estimators saw them, and made-up rows of that form."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold import sparse
from outfold.arrays import Array
from outfold.columns.frames import as_frame, column_names, has_names
from outfold.columns.kinds import infer_kind, is_number_dtype
from outfold.columns.levels import count_levels
from outfold.keeping import FEWEST_TO_NAME

_N_CHECK_ROWS = 8
_MOST_ROWS = 200  # to draw them from


@dataclass
class Originals:
    """`container` is "frame", "array" or "sparse". Only a frame has more than its width noted."""

    container: str
    width: int
    names: list[Any]
    dtypes: list[str]
    kinds: list[str]
    levels: dict[str, list[str]]  # the common ones

    @classmethod
    def of(cls, X: Any, with_levels: bool = True) -> Self:
        if not has_names(X):
            return cls("sparse" if sparse.issparse(X) else "array", X.shape[1], [], [], [], {})
        frame = as_frame(X)
        dtypes, names = frame.dtypes.tolist(), column_names(frame)
        kinds = [
            "number" if is_number_dtype(dtype) else _kind_of_values(frame.iloc[:, at])
            for at, dtype in enumerate(dtypes)
        ]
        words = [at for at, kind in enumerate(kinds) if kind == "category" and with_levels]
        found = {names[at]: _common_levels(frame.iloc[:, at]) for at in words}
        levels = {name: each for name, each in found.items() if each}
        labels = [each if isinstance(each, int) else str(each) for each in frame.columns.tolist()]
        return cls("frame", len(kinds), labels, list(map(str, dtypes)), kinds, levels)

    def kinds_by_name(self) -> dict[str, str]:
        if self.container != "frame":
            return dict.fromkeys(map(str, range(self.width)), "number")
        return dict(zip(map(str, self.names), self.kinds, strict=True))

    def restore(self, frame: pd.DataFrame) -> Any:
        """A frame of these columns in their order, in the form that training had."""
        if self.container != "frame":
            matrix = frame.to_numpy(float)
            return sparse.csr_matrix(matrix) if self.container == "sparse" else matrix
        wanted = zip(frame.dtypes.tolist(), self.dtypes, self.kinds, strict=True)
        others = {
            at: _as_dtype(frame.iloc[:, at], dtype, kind)
            for at, (held, dtype, kind) in enumerate(wanted)
            if str(held) != dtype or kind == "datetime"
        }
        alike = [at for at in range(self.width) if at not in others]
        frame = pd.concat([frame.iloc[:, alike], *others.values()], axis=1)
        return frame.iloc[:, np.argsort([*alike, *others])].set_axis(self.names, axis=1)


@dataclass
class CheckRows:
    """Each column's typical values, drawn on their own, so that they are nobody's rows."""

    originals: Originals
    cells: Array | list[list[Any]]  # by column

    @classmethod
    def like(cls, X: Any, unused: Collection[int] = ()) -> Self:
        """The columns at the `unused` positions are left blank."""
        originals, random = Originals.of(X, with_levels=False), np.random.default_rng(0)
        shares = random.uniform(0.1, 0.9, (originals.width, _N_CHECK_ROWS))
        if originals.container == "sparse":
            return cls(originals, shares < 0.1 + min(20 / originals.width, 0.4))
        if originals.container == "array" and is_number_dtype(X.dtype):
            ordered = np.sort(np.asarray(X).T, axis=1)
            ordered[list(unused)] = 0
            return cls(originals, np.take_along_axis(ordered, (shares * len(X)).astype(int), 1))
        if originals.container == "array":
            return cls(originals, [])
        columns = as_frame(X).head(_MOST_ROWS).to_numpy(object).T
        cells = list(map(_typical, columns, originals.kinds, shares, strict=True))
        for at in unused:
            cells[at], originals.kinds[at], originals.dtypes[at] = [None] * len(shares[at]), "", "O"
        return cls(originals, cells)

    def rows(self) -> Any:
        cells = self.cells
        table = cells.T if isinstance(cells, np.ndarray) else dict(enumerate(cells))
        return self.originals.restore(pd.DataFrame(table))


def _kind_of_values(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.cat.categories)
    return "category" if column.dtype.kind == "c" else infer_kind(column)


def _common_levels(column: pd.Series) -> list[str]:
    return [name for name, count in count_levels(column).items() if count >= FEWEST_TO_NAME]


def _typical(column: Array, kind: str, shares: Array) -> list[Any]:
    values = column[~pd.isna(column)].tolist()
    if kind in ("category", "text"):
        values = [each for each, n in Counter(map(str, values)).items() if n >= FEWEST_TO_NAME]
    if not values:
        return ["" if kind in ("category", "text") else None] * len(shares)
    values.sort()
    picked = [values[at] for at in (shares * len(values)).astype(int).tolist()]
    picked = [each.item() if isinstance(each, np.number | np.bool_) else each for each in picked]
    return [each if isinstance(each, int | float) else str(each) for each in picked]


def _as_dtype(column: pd.Series, dtype: str, kind: str) -> pd.Series:
    if kind == "datetime":
        instants = pd.to_datetime(column, utc=True, format="ISO8601")
        zone = getattr(pd.api.types.pandas_dtype(dtype), "tz", None)
        return instants.dt.tz_convert(zone)
    is_whole = dtype.lower().startswith(("int", "uint", "bool"))
    if is_whole and not (column.dtype.kind in "biu" or (column % 1 == 0).all()):
        return column  # blanks and fractions have no such form
    if is_whole and dtype.lower() != "int64" and (column.astype(dtype) != column).any():
        return column
    return column.astype(dtype)
