"""The distinct tests of a booster's splits, and a bit set of the rows that pass each."""

import numpy as np
import pandas as pd

from outfold.arrays import Array, rounded_down
from outfold.learners.tree_text import Trees

ALL_ROWS = ~np.uint64(0)
_ZERO = np.float32(1e-35)  # LightGBM takes anything smaller for 0
_CELLS_AT_ONCE = 2**20


class SplitTests:
    def __init__(self, trees: Trees) -> None:
        on_levels = trees.is_on_levels
        thresholds, blanks_go_left = (each[~on_levels] for each in trees.thresholds())
        keys = trees.columns[~on_levels] << 33 | blanks_go_left.astype(int) << 32
        codes, keys = pd.factorize(keys | rounded_down(thresholds).view(np.uint32), sort=True)
        self._thresholds = keys.astype(np.uint32).view(np.float32)[:, None]
        kinds, starts, counts = np.unique(keys >> 32, return_index=True, return_counts=True)
        self._runs = [
            (kind >> 1, kind & 1, slice(start, start + count))
            for kind, start, count in np.column_stack([kinds, starts, counts]).tolist()
        ]

        self.of_splits, self.count = np.empty(len(on_levels), np.intp), len(keys)
        self.of_splits[~on_levels], self._sets = codes, []
        level_sets, places = trees.level_sets(), np.flatnonzero(on_levels)
        for column in np.unique(trees.columns[places]).tolist():
            is_own = trees.columns[places] == column
            sets, codes = np.unique(level_sets[is_own], axis=0, return_inverse=True)
            self.of_splits[places[is_own]] = self.count + codes.ravel()
            sets = sets[:, : np.flatnonzero(sets.any(axis=0)).max(initial=0) + 1]
            self._sets.append((column, sets, slice(self.count, self.count + len(sets))))
            self.count += len(sets)

    def passed(self, rows: Array) -> Array:
        """For each test, the rows that go left, as (tests, words of 64 rows)."""
        columns = np.zeros((rows.shape[1], -(-len(rows) // 64) * 64), np.float32)
        columns[:, : len(rows)] = rows.T
        columns *= np.abs(columns) > _ZERO  # a blank stays one
        passed = np.empty((self.count, columns.shape[1] // 64), np.uint64)
        step = _CELLS_AT_ONCE // columns.shape[1]
        for column, blanks_go_left, run in self._runs:
            values = columns[column]
            if blanks_go_left and np.isnan(values.min()):
                values = np.fmax(values, np.float32(-np.inf))
            for at in range(run.start, run.stop, step):
                some = slice(at, min(at + step, run.stop))
                passed[some] = _packed(values <= self._thresholds[some])
        for column, sets, run in self._sets:
            passed[run] = _in_sets(columns[column], sets)
        return passed


def _in_sets(codes: Array, sets: Array) -> Array:
    """Each byte of a set is looked up among all the unions of its eight levels."""
    levels = np.arange(8 * sets.shape[1], dtype=np.float32).reshape(-1, 8, 1)
    passed, unions = (np.zeros((n, len(codes) // 64), np.uint64) for n in (len(sets), 256))
    for eight, chosen in zip(levels, sets.T, strict=True):
        for at, rows in enumerate(_packed(codes == eight)):
            np.bitwise_or(unions[: 1 << at], rows, out=unions[1 << at : 2 << at])
        passed |= unions.take(chosen, axis=0)
    return passed


def _packed(flags: Array) -> Array:
    return np.packbits(flags, axis=-1, bitorder="little").view(np.uint64)
