"""The folds of a search: the user's own, or shuffled ones that suit the table's size."""

import math

import numpy as np

from outfold.arrays import Array
from outfold.folds import Fold, deal_rows, in_time_order, refit_fold
from outfold.target import Target

_N_FOLDS = 5
_FEW_CLASSES = 30
_AMPLE_HELD_OUT_ROWS = 8000
_MOST_HELD_OUT_ROWS = 40_000
_LARGE_TABLE_FOLDS = 15
_MOST_HELD_OUT_CELLS = 1_200_000  # rows by classes; the blend is fitted to all of them, six times


class Splits:
    """Folds by number, over the rows of positive weight. A number below 0 is a refit.

    Without `folds` they are automatic. Refits use the first `n_training` rows, or else all.
    Automatic folds of several targets are `dealt_by` one that has all their rows.
    """

    def __init__(
        self,
        target: Target,
        seed: int,
        folds: list[Fold] | None = None,
        times: Array | None = None,
        n_training: int | None = None,
        dealt_by: Target | None = None,
    ) -> None:
        present = target.present
        self._target = target.take(np.flatnonzero(present))
        self._n_training = int(present[:n_training].sum())
        self.times = None if times is None else times[present]
        self.is_automatic = folds is None
        if folds is None:
            every = dealt_by or target
            dealt = every.take(np.flatnonzero(every.present))
            parts = deal_rows(dealt, max(_count_folds(dealt), 1), seed)[present[every.present]]
            numbers, self._parts = np.unique(parts, return_inverse=True)
            self.count = len(numbers)
        else:
            position = np.cumsum(present) - 1
            self._given = [
                Fold(position[fold.train], position[fold.held_out], fold.ordered)
                for fold in (fold.restricted_to(present) for fold in folds)
                if len(fold.train) and len(fold.held_out)
            ]
            self.count = len(self._given)
        if self.count < 1 + self.is_automatic:
            raise ValueError("Holding rows out needs at least 2 rows, or 2 groups, with weight.")
        self.ordered = self.times is not None

    def folds_holding_out(self, rows: int) -> int:
        wanted = math.ceil(rows * self.count / max(informative_rows(self._target), 1))
        return min(wanted, max(_most_held_out(self._target) * self.count // len(self._target), 1))

    def __getitem__(self, number: int) -> Fold:
        if number < 0:
            return refit_fold(in_time_order(np.arange(self._n_training), self.times), self.ordered)
        if not self.is_automatic:
            return self._given[number]
        is_held_out = self._parts == number
        return Fold(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out))


def informative_rows(target: Target) -> int:
    """Rows, or fewer where they say less: a rare outcome, or groups of related rows."""
    count = len(target)
    if not target.is_regression:
        count = min(count, 20 * (count - int(np.bincount(target.values).max())))
    return count if target.groups is None else min(count, 5 * len(np.unique(target.groups)))


def _most_held_out(target: Target) -> int:
    return len(target) if target.width <= _FEW_CLASSES else _MOST_HELD_OUT_CELLS // target.width


def _count_folds(target: Target) -> int:
    n_units = len(target) if target.groups is None else len(np.unique(target.groups))
    rows = informative_rows(target)
    wanted = max(min(rows // _AMPLE_HELD_OUT_ROWS, _LARGE_TABLE_FOLDS), rows // _MOST_HELD_OUT_ROWS)
    return min(max(_N_FOLDS, wanted, math.ceil(len(target) / _most_held_out(target))), n_units)
