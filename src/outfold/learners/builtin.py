"""What the built-in learners share: their settings, their rows, and the form of a job."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from outfold.arrays import Array, sample_rows
from outfold.columns.dense import DenseInputs, fit_dense_inputs
from outfold.columns.screening import Screen
from outfold.columns.table import Calendar, Table
from outfold.folds import Fold
from outfold.learners.checkpoints import Checkpoints
from outfold.learners.contract import Allowance, Dataset, FoldFit, Model
from outfold.learners.costs import Experience, Shape, Sized
from outfold.learners.link import Link
from outfold.metrics.lookup import loss_of
from outfold.target import Target

PROGRESS = "progress"  # in `FoldFit.learnt`: the share of the planned work that the clock allowed
_LEAST_SHARE_OF_EQUAL = 0.2  # of a sample, for a rare class


@dataclass
class Job:
    """One fold as a built-in learner gets it. It may note facts about the fit in `learnt`."""

    table: Table
    target: Target
    link: Link
    checkpoints: Checkpoints
    allowance: Allowance
    seed: int
    monotone: Array | None
    screen: Screen
    calendar: Calendar
    fold: Fold  # where the rows of `table`, and those of `checkpoints`, are in the dataset
    may_keep_rows: bool
    learnt: dict[str, float] = field(default_factory=dict)
    progress: float = 1.0

    def note_progress(self, share: float) -> None:
        """Say that the clock allowed only this share of some part of the work."""
        self.progress = min(self.progress, share)

    def dense_inputs(self, most_numbers: int, **settings: int) -> tuple[DenseInputs, Array]:
        numbers, categories = self.screen.numbers(most_numbers), self.screen.categories()
        inputs, matrix = fit_dense_inputs(
            self.table, self.target, numbers, categories, seed=self.seed, **settings
        )
        if self.fold.ordered:  # later dates and new levels lie where these rows say nothing
            inputs.bounds = np.array([matrix.min(axis=0), matrix.max(axis=0)])
        return inputs, matrix


@dataclass(frozen=True, kw_only=True)
class BuiltIn:
    """Settings of a built-in learner. Recipes store them by these fields' names."""

    seed: int = 0
    most_rows: int | None = None
    stop_at: float | None = None
    target_power: float = 1.0
    clear_columns_only: bool = False  # those that screening finds to matter
    most_refits: ClassVar[int] = 4  # each with its own seed
    foreign: ClassVar[bool] = False
    takes_weights: ClassVar[bool] = True
    # It needs a sample of all times, not the latest rows, in which a season looks like a trend.
    carries_trends: ClassVar[bool] = False
    can_be_monotone: ClassVar[bool] = False

    def with_effort(self, factor: float) -> Self:
        """These settings with about `factor` times the work, where more work helps."""
        return self

    def for_refit(self, best: float) -> Self:
        """These settings for a fit with no held-out rows, given the folds' best checkpoint."""
        return replace(self, stop_at=best)

    def minimises(self, data: Dataset) -> bool:
        """Whether it can fit a quantile or a deviance itself."""
        return False

    def link_for(self, target: Target, data: Dataset) -> Link:
        return Link.of(target, self.target_power, data.objective, self.minimises(data))

    def sized_for(self, shape: Shape, seconds: float, experience: Experience) -> Sized:
        """A copy that is cut down, if need be, so that one fold takes at most `seconds`."""
        raise NotImplementedError

    def train(self, job: Job) -> Model:
        """Fit within `job.allowance`, offering at least one checkpoint."""
        raise NotImplementedError

    def fit(self, data: Dataset, fold: Fold, allowance: Allowance) -> FoldFit:
        table = data.features
        rows, target = self._training_rows(data.target, fold)
        link = self.link_for(target, data)
        held_out = table.take(fold.held_out), data.target.take(fold.held_out)
        checkpoints = Checkpoints(*held_out, loss_of(link.objective, target), self.stop_at)
        training = table.take(rows)
        left_out = data.calendar.unfinished_cycles(training.numbers) if fold.ordered else ()
        screen = Screen(table, partial(data.ranking, fold.train), self.clear_columns_only, left_out)
        job = Job(
            training,
            target,
            link,
            checkpoints,
            allowance,
            self.seed,
            data.monotone,
            screen,
            data.calendar,
            replace(fold, train=rows),
            data.may_keep_rows,
        )
        model = self.train(job)
        if self.stop_at:
            job.note_progress(checkpoints.last / self.stop_at)
        learnt = {"best": checkpoints.best, PROGRESS: job.progress, **job.learnt}
        return FoldFit(model, checkpoints.predictions, learnt)

    def _training_rows(self, target: Target, fold: Fold) -> tuple[Array, Target]:
        rows, most = fold.train, self.most_rows or len(fold.train)
        if len(rows) > most and fold.ordered and not self.carries_trends:
            rows = rows[-most:]
        elif len(rows) > most:
            if not target.is_regression and self.takes_weights:
                kept, sample = _sample_keeping_rare(target.take(rows), most, self.seed)
                return rows[kept], sample
            rows = rows[sample_rows(len(rows), most, self.seed)]
        return rows, target.take(rows)


def _sample_keeping_rare(target: Target, size: int, seed: int) -> tuple[Array, Target]:
    """About `size` rows. Rare classes get more than their share, and weights undo that."""
    counts = np.maximum(np.bincount(target.values, minlength=target.width), 1)
    usual = size / len(target)
    chances = np.clip(_LEAST_SHARE_OF_EQUAL * size / target.width / counts, usual, 1)
    if (chances == usual).all():
        kept = sample_rows(len(target), size, seed)
        return kept, target.take(kept)
    chances = chances[target.values]
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(target)) < chances)
    return kept, replace(target, weights=target.unit_weights / chances).take(kept)
