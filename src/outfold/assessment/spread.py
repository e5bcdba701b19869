"""How large, and how lopsided, the error of a row with these columns tends to be."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from outfold.arrays import Array
from outfold.columns.table import LARGEST, Profile, Table
from outfold.folds import Fold
from outfold.learners.boosting import Boosting
from outfold.learners.contract import Allowance, Dataset
from outfold.metrics.contract import Objective
from outfold.oof import Bag
from outfold.target import Target

N_PARTS, FEWEST_ROWS = 3, 300
_TREES = Boosting(
    rate=0.15, leaves=8, fewest_in_leaf=30, column_share=0.7, most_numbers=40, most_rounds=100
)
_OF_SIZES, _OF_MEDIANS = Objective("tweedie", 1.5), Objective("quantile", 0.5)
_LEAST_SIZE, _LARGEST_SIZE = 0.02, 10  # in usual errors, so that no one row sets a width


@dataclass
class Spread:
    """Small boosters, each fitted to what those before it leave of the held-out errors."""

    size: Bag
    median: Bag
    below: Bag
    above: Bag

    @classmethod
    def of(cls, numbers: Array, errors: Target, parts: Array) -> tuple[Self, Array]:
        """With each error as `restore` would be given it, by boosters that did not see it."""
        table, left = _as_table(numbers), errors.values
        none = np.empty(0, int)
        table = replace(table, profile=Profile.of(table.numbers, none, none))

        def learn(values: Array, objective: Objective, among: Array) -> tuple[Bag, Array]:
            data = Dataset(table, replace(errors, values=values), objective)
            found, models = np.zeros(len(values)), []
            for part in range(N_PARTS):
                fold = Fold(
                    np.flatnonzero(among & (parts != part)), np.flatnonzero(among & (parts == part))
                )
                fit = _TREES.fit(data, fold, Allowance())
                found[fold.held_out] = fit.held_out[:, 0]
                models.append(fit.model)
            return Bag(models), found

        def sizes(values: Array) -> Array:
            return np.asarray(np.minimum(np.abs(values), _LARGEST_SIZE) + _LEAST_SIZE)

        every = np.ones(len(left), bool)
        size, usual = learn(sizes(left), _OF_SIZES, every)
        median, middle = learn(left / usual, _OF_MEDIANS, every)
        left = left / usual - middle
        # Errors that are all alike leave one side with too few rows, and then both share them all.
        sides = [left <= 0, left > 0]
        has_both = all(np.bincount(parts[side], minlength=N_PARTS).min() > 1 for side in sides)
        (below, downs), (above, ups) = (
            learn(sizes(left), _OF_SIZES, side if has_both else every) for side in sides
        )
        return cls(size, median, below, above), left / np.where(left > 0, ups, downs)

    def restore(self, numbers: Array, scores: Array) -> Array:
        """For each row, the error that each score stands for. They keep the scores' order."""
        table = _as_table(numbers)
        size, median, below, above = (
            each.predict(table) for each in (self.size, self.median, self.below, self.above)
        )
        return np.asarray(size * (median + scores * np.where(scores > 0, above, below)))


def _as_table(numbers: Array) -> Table:
    no_codes = np.empty((len(numbers), 0), np.int32)
    return Table(
        np.clip(numbers, -LARGEST, LARGEST).astype(np.float32), no_codes, None, _NO_PROFILE
    )


_NO_PROFILE = Profile(*np.empty((6, 0)))  # which trees do not read
