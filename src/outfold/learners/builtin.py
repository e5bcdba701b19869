"""What the built-in learners share: their rows, their output scale, and honest stopping."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import boxcox, inv_boxcox

from outfold.arrays import Array, sample_rows, softmax
from outfold.columns.table import Table
from outfold.folds import Fold, deal_rows
from outfold.learners.contract import Allowance, Dataset, FoldFit, Model
from outfold.metrics import default_metric
from outfold.target import Target

_N_BLOCKS = 8
_SHIFT = 0.05  # of the mean, so that a target of 0 has a logarithm
# Progress must exceed a share of the current loss plus a share of the first.
_LEAST_GAIN = 5e-4
_NEGLIGIBLE = 5e-5


class Checkpoints:
    """Chooses a round, an epoch or a penalty on held-out rows without flattering them.

    The model keeps the checkpoint that is best on all held-out rows. Each block of those rows is
    reported with the predictions of the checkpoint that is best on the other blocks. A refit has
    no held-out rows, and keeps the last checkpoint up to `stop_at`.
    """

    def __init__(self, table: Table, target: Target, stop_at: float | None) -> None:
        self.table, self._target, self.stop_at = table, target, stop_at
        self.predictions = np.full((len(target), target.width), np.nan)
        self.best = self.last = self._milestone_at = self._negligible = 0.0
        self._blocks = deal_rows(target, _N_BLOCKS)
        self._lowest = self._milestone = np.inf
        self._lowest_elsewhere = np.full(_N_BLOCKS, np.inf)

    def offer(self, position: float, predict: Callable[[], Array]) -> bool:
        """Whether the model should keep this checkpoint. Positions must rise."""
        self.last = position
        if not len(self._target):
            is_best = self.stop_at is None or position <= self.stop_at or not self.best
        else:
            predictions, target = predict(), self._target
            losses = default_metric(target).per_row(target.values, predictions)
            if target.weights is not None:
                losses *= target.weights
            by_block = np.bincount(self._blocks, losses, _N_BLOCKS)
            total = by_block.sum()
            improved = total - by_block <= self._lowest_elsewhere
            self._lowest_elsewhere[improved] = (total - by_block)[improved]
            np.copyto(self.predictions, predictions, where=improved[self._blocks, None])
            is_best = total < self._lowest
            self._negligible = self._negligible or _NEGLIGIBLE * total
            if total < self._milestone * (1 - _LEAST_GAIN) - self._negligible:
                self._milestone, self._milestone_at = total, position
            self._lowest = min(self._lowest, total)
        self.best = position if is_best else self.best
        return bool(is_best)

    def has_stalled(self, patience: float) -> bool:
        if not len(self._target):
            return self.stop_at is not None and self.last >= self.stop_at
        return self.last - self._milestone_at >= patience


@dataclass
class Link:
    """Between a learner's raw scores and predictions: a softmax, or the target's own scale.

    With a `power` below 1, a target that is never negative is fitted on a Box-Cox scale.
    """

    is_regression: bool
    centre: float = 0.0
    spread: float = 1.0
    power: float = 1.0
    unit: float = 1.0
    highest: float = np.inf

    @classmethod
    def of(cls, target: Target, power: float = 1.0) -> Self:
        if not target.is_regression:
            return cls(False)
        link = cls(True)
        if power != 1 and target.values.min() >= 0 and target.values.any():
            link.power, link.unit = power, float(target.values.mean())
            link.highest = float(link._straighten(2 * target.values.max()))
        straight = Target(link._straighten(target.values), weights=target.weights)
        link.centre, link.spread = float(straight.baseline()[0]), straight.spread()
        return link

    def _straighten(self, values: Array) -> Array:
        return values if self.power == 1 else boxcox(values / self.unit + _SHIFT, self.power)

    def goal(self, target: Target) -> Array:
        """What to fit: one-hot classes, or standardised values."""
        return ((self._straighten(target.matrix()) - self.centre) / self.spread).astype(np.float32)

    def rescale(self, values: Array) -> Array:
        values = values.astype(float) * self.spread + self.centre
        if self.power == 1:
            return values
        values = np.clip(values, boxcox(_SHIFT, self.power), self.highest)
        return (inv_boxcox(values, self.power) - _SHIFT) * self.unit

    def apply(self, scores: Array) -> Array:
        return self.rescale(scores) if self.is_regression else softmax(scores.astype(float))


@dataclass
class Job:
    """One fold as a built-in learner gets it. It may note facts about the fit in `learnt`."""

    table: Table
    target: Target
    link: Link
    checkpoints: Checkpoints
    allowance: Allowance
    seed: int
    learnt: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class BuiltIn:
    """Settings of a built-in learner. Its fitted model is a dataclass of plain data."""

    seed: int = 0
    most_rows: int | None = None
    stop_at: float | None = None
    target_power: float = 1.0
    most_refits: ClassVar[int] = 4  # each with its own seed
    foreign: ClassVar[bool] = False

    def with_effort(self, factor: float) -> Self:
        """These settings with about `factor` times the work, where more work helps."""
        return self

    def for_refit(self, best: float) -> Self:
        """These settings for a fit with no held-out rows, given the folds' best checkpoint."""
        return replace(self, stop_at=best)

    def train(self, job: Job) -> Model:
        """Fit within `job.allowance`, offering at least one checkpoint."""
        raise NotImplementedError

    def fit(self, data: Dataset, fold: Fold, allowance: Allowance) -> FoldFit:
        rows = fold.train
        if self.most_rows is not None and len(rows) > self.most_rows:
            latest = slice(-self.most_rows, None)
            rows = rows[
                latest if fold.ordered else sample_rows(len(rows), self.most_rows, self.seed)
            ]
        table, target = data.features, data.target
        checkpoints = Checkpoints(
            table.take(fold.held_out), target.take(fold.held_out), self.stop_at
        )
        target = target.take(rows)
        link = Link.of(target, self.target_power)
        job = Job(table.take(rows), target, link, checkpoints, allowance, self.seed)
        model = self.train(job)
        return FoldFit(model, checkpoints.predictions, {"best": checkpoints.best, **job.learnt})
