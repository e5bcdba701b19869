"""What a learner needs to predict its cost on a table, and to cut itself down to a time.

Each learner's constants are seconds on one core of the benchmark machine. `Experience.slowness`
corrects them from the fits finished so far, and every learner also watches its own clock.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from outfold.columns.generated import repeating_numbers
from outfold.columns.linear_inputs import can_be_logged
from outfold.columns.screening import MOST_CATEGORIES
from outfold.learners.contract import Dataset

if TYPE_CHECKING:
    from outfold.learners.builtin import BuiltIn

FEWEST_ROWS = 500  # that a learner is cut down to
MOST_CELLS = 8e7  # of a dense matrix of inputs: 320 MB in float32
USUALLY_CLEAR = 30  # columns that screening is assumed to keep


@dataclass(frozen=True)
class Shape:
    rows: int  # that one fold trains on
    width: int
    numbers: int
    levels: tuple[int, ...]
    sparse_per_row: float
    words_per_row: float  # the part of those that trees take
    has_text: bool  # which trees can read from its dense summary
    bins_per_number: float
    repeating_numbers: int
    is_positive: bool  # a numeric target that is never negative
    can_be_logged: bool  # some number can
    waves: int  # about how many a linear model makes of dates
    is_additive: bool  # a numeric target whose loss depends only on the error

    @classmethod
    def of(cls, data: Dataset, rows: int) -> Self:
        table, target, profile = data.features, data.target, data.features.profile
        distinct = profile.distinct_share * min(len(table), 50_000)
        bins = float(np.minimum(distinct, 255).mean()) if len(distinct) else 0.0
        blocks = table.sparse, table.sparse_for_trees
        filled, words = (0.0 if each is None else each.nnz / len(table) for each in blocks)
        levels, repeating = tuple(profile.n_levels.tolist()), len(repeating_numbers(table))
        is_positive = target.is_regression and bool(target.values.min() >= 0)
        return cls(
            rows,
            target.width,
            len(distinct),
            levels[:MOST_CATEGORIES],
            filled,
            words,
            profile.n_for_trees is not None,
            bins,
            repeating,
            is_positive,
            bool(can_be_logged(table, data.calendar).any()),
            10 * len(data.calendar.periods),
            target.is_regression and data.objective.kind in ("default", "quantile"),
        )

    @property
    def columns(self) -> int:
        return self.numbers + len(self.levels)

    def screened(self) -> Self:
        """With as many columns as are usually clear."""
        numbers, levels = min(self.numbers, USUALLY_CLEAR), self.levels[:USUALLY_CLEAR]
        return replace(self, numbers=numbers, levels=levels)

    @property
    def outputs(self) -> int:
        return 1 if self.width <= 2 else self.width

    def dense_inputs(self, most_numbers: int, most_levels: int = 32, n_ramps: int = 0) -> float:
        numbers = min(self.numbers, most_numbers)
        ramps = min(numbers * min(n_ramps, self.bins_per_number), 400)
        return numbers + ramps + min(sum(min(n, most_levels + 2) for n in self.levels), 1000)

    def affordable_rows(self, seconds: float, per_row: float) -> int:
        return int(min(self.rows, max(FEWEST_ROWS, seconds / per_row)))

    def row_limit(self, rows: int) -> int | None:
        return rows if rows < self.rows else None

    def share_used(self, rows: int, plenty: int) -> float:
        """The share of the table that is used, where `plenty` rows count as all of it."""
        return min(1.0, rows / min(self.rows, plenty))


@dataclass(frozen=True)
class Experience:
    slowness: float = 1.0
    boosting_path: float | None = None  # rounds times rate, at which boosting stopped improving


@dataclass(frozen=True)
class Sized:
    learner: BuiltIn
    seconds: float
    completeness: float  # 1 if nothing was cut; falls as the cuts start to cost accuracy
