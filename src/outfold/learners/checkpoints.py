"""Honest stopping: choosing a round, an epoch or a penalty on held-out rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from outfold.arrays import Array
from outfold.columns.table import Table
from outfold.folds import deal_rows
from outfold.metrics.contract import RowMetric
from outfold.target import Target

Option = TypeVar("Option")

_N_BLOCKS = 8
# Progress must exceed a share of the current loss plus a share of the first.
_LEAST_GAIN = 5e-4
_NEGLIGIBLE = 5e-5


class Checkpoints:
    """Chooses a checkpoint on held-out rows without flattering them.

    The model keeps the checkpoint that is best on all held-out rows. Each block of those rows is
    reported with the predictions of the checkpoint that is best on the other blocks. A refit has
    no held-out rows, and keeps the last checkpoint up to `stop_at`.
    """

    def __init__(
        self, table: Table, target: Target, loss: RowMetric, stop_at: float | None
    ) -> None:
        self.table, self.target, self._loss, self.stop_at = table, target, loss, stop_at
        self.predictions = np.full((len(target), target.width), np.nan)
        self.best = self.last = self._milestone_at = self._negligible = 0.0
        self._blocks = deal_rows(target, _N_BLOCKS)
        self._lowest = self._milestone = np.inf
        self._lowest_elsewhere = np.full(_N_BLOCKS, np.inf)

    def offer(self, position: float, predict: Callable[[], Array]) -> bool:
        """Whether the model should keep this checkpoint. Positions must rise."""
        self.last = position
        if not len(self.target):
            is_best = self.stop_at is None or position <= self.stop_at or not self.best
        else:
            predictions, target = predict(), self.target
            losses = self._loss.per_row(target.values, predictions)
            if target.weights is not None:
                losses *= target.weights
            by_block = np.bincount(self._blocks, losses, _N_BLOCKS)
            total = by_block.sum()
            improved = total - by_block <= self._lowest_elsewhere
            self._lowest_elsewhere[improved] = (total - by_block)[improved]
            np.copyto(self.predictions, predictions, where=improved[self._blocks, None])
            is_best = bool(total < self._lowest)
            self._negligible = self._negligible or _NEGLIGIBLE * total
            if total < self._milestone * (1 - _LEAST_GAIN) - self._negligible:
                self._milestone, self._milestone_at = total, position
            self._lowest = min(self._lowest, total)
        self.best = position if is_best else self.best
        return bool(is_best)

    def choose(self, options: Sequence[Option], predict: Callable[[Option], Array]) -> Option:
        """Offer each in turn, and return the one to keep."""
        for position, option in enumerate(options, 1):
            self.offer(position, partial(predict, option))
        return options[int(self.best) - 1]

    def has_stalled(self, patience: float) -> bool:
        if not len(self.target):
            return self.stop_at is not None and self.last >= self.stop_at
        return self.last - self._milestone_at >= patience
