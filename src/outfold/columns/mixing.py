"""Rows that take some columns from one row, and the rest from a background row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outfold import sparse
from outfold.arrays import Array


@dataclass(frozen=True)
class Coalitions:
    """Each keeps the columns of its row that come no later than its step in its order."""

    rows: Array
    backgrounds: Array
    orders: Array
    steps: Array
    ranks: Array  # (orders, columns): when each column joins

    def __len__(self) -> int:
        return len(self.rows)

    def keeps(self, sources: Array) -> Array:
        """A mask by coalition and input, given the column that each input comes from."""
        return np.asarray(self.ranks[:, sources].take(self.orders, axis=0) <= self.steps[:, None])

    def mix(self, rows: Any, background: Any, sources: Array) -> Any:
        """Of two arrays, sparse matrices or pandas frames with the same dtypes."""
        if sparse.issparse(rows):
            own = self._cells(rows[self.rows], sources, are_kept=True)
            return own + self._cells(background[self.backgrounds], sources, are_kept=False)
        if isinstance(rows, np.ndarray):
            own, others = rows.take(self.rows, axis=0), background.take(self.backgrounds, axis=0)
            return np.where(self.keeps(sources), own, others)
        both = pd.concat([rows, background], ignore_index=True)
        picks = np.where(self.keeps(sources).T, self.rows, len(rows) + self.backgrounds)
        pairs = zip(both.items(), picks, strict=True)
        columns = {at: column.take(pick).array for at, ((_, column), pick) in enumerate(pairs)}
        return pd.DataFrame(columns, copy=False).set_axis(rows.columns, axis=1)

    def _cells(self, block: Any, sources: Array, are_kept: bool) -> Any:
        counts = np.diff(block.indptr)
        ranks = self.ranks[np.repeat(self.orders, counts), sources[block.indices]]
        block.data *= (ranks <= np.repeat(self.steps, counts)) == are_kept
        block.eliminate_zeros()
        return block


def differences(rows: Any, background: Any, sources: Array, n_columns: int) -> Array:
    """A mask by row, background row and column, of where the two differ."""
    if isinstance(rows, pd.DataFrame):
        both = pd.concat([rows, background], ignore_index=True)
        codes = np.transpose([_codes(column) for _, column in both.items()])
        rows, background = codes[: len(rows)], codes[len(rows) :]
    n_rows, n_others = rows.shape[0], background.shape[0]
    if sparse.issparse(rows):
        own, other = np.divmod(np.arange(n_rows * n_others), n_others)
        pairs, inputs = (rows[own] != background[other]).nonzero()
    else:
        is_same = rows[:, None] == background
        is_same |= pd.isna(rows)[:, None] & pd.isna(background)
        pairs, inputs = np.nonzero(~is_same.reshape(n_rows * n_others, -1))
    differs = np.zeros((n_rows * n_others, n_columns), bool)
    differs[pairs, sources[inputs]] = True
    return differs.reshape(n_rows, n_others, n_columns)


def _codes(column: pd.Series) -> Array:
    return np.asarray(pd.factorize(column.map(repr) if column.dtype == object else column)[0])
