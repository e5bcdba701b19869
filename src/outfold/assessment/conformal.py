"""Quantiles, prediction intervals and sets, from the errors on held-out rows."""

import math
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np

from outfold.arrays import Array
from outfold.assessment.estimate import CrossFit
from outfold.assessment.spread import FEWEST_ROWS, N_PARTS, Spread
from outfold.folds import deal_rows, periods_of
from outfold.target import Target

_N_LEVELS = 2000
_ROWS_PER_KNOT = 150
_MOST_KNOTS = 12
_SHARE_AT_A_CAP = 0.01


@dataclass(frozen=True)
class Conformal:
    """Evenly spaced quantiles of a score of error, measured on `n_rows`.

    For a value the score is the residual over its usual size at that prediction, and then as any
    `spread` expects it of the row's columns. For classes it is one minus the true class's
    probability.
    """

    quantiles: Array
    n_rows: int
    knots: Array = field(default_factory=lambda: np.zeros(1))
    sizes: Array = field(default_factory=lambda: np.ones(1))
    lowest: float = -math.inf
    highest: float = math.inf
    spread: Spread | None = None

    @classmethod
    def of(cls, fit: CrossFit, is_never_negative: bool, numbers: Array | None = None) -> Self:
        """`numbers` has the columns of the rows in `fit`."""
        target, count = fit.target, len(fit.rows)
        if not count:
            return cls(np.empty(0), 0)

        def quantiles(scores: Array) -> Array:
            levels = np.linspace(0, 1, min(count, _N_LEVELS) + 1)
            # Just under each level, so that rounding cannot step to the next row.
            return Target(scores, weights=target.weights).quantiles(np.maximum(levels - 1e-9, 0))

        if not target.is_regression:
            return cls(quantiles(1 - fit.predictions[np.arange(count), target.values]), count)
        predicted = fit.predictions[:, 0]
        residuals = target.values - predicted
        parts = np.array_split(
            np.argsort(predicted), np.clip(count // _ROWS_PER_KNOT, 1, _MOST_KNOTS)
        )
        knots = np.array([np.median(predicted[rows]) for rows in parts])
        sizes = np.array([np.abs(residuals[rows]).mean() for rows in parts])
        sizes = np.maximum(sizes, 0.05 * sizes.mean() + 1e-300)
        scores = residuals / np.interp(predicted, knots, sizes)
        spread = None
        if numbers is not None and count >= FEWEST_ROWS and np.ptp(scores):
            dealt = (
                deal_rows(target, N_PARTS) if fit.times is None else periods_of(fit.times, N_PARTS)
            )
            if np.bincount(dealt, minlength=N_PARTS).min() >= FEWEST_ROWS / 10:
                errors = Target(scores, None, target.weights)
                spread, scores = Spread.of(np.column_stack([predicted, numbers]), errors, dealt)
        top = float(target.values.max())
        is_capped = fit.times is None and np.sum(target.values == top) > max(
            _SHARE_AT_A_CAP * count, 5
        )
        limits = 0 if is_never_negative else -math.inf, top if is_capped else math.inf
        return cls(quantiles(scores), count, knots, sizes, *limits, spread)

    def _steps_in(self, miss: float) -> int:
        """How many steps of `quantiles` may be left out at a tail that holds this share of rows."""
        spare_rows = math.floor((self.n_rows + 1) * miss + 1e-9) - 1
        if spare_rows < 0:
            raise ValueError(
                f"Leaving out only {miss:g} of the rows at one end needs "
                f"{math.ceil(1 / miss - 1e-9) - 1:,} held-out "
                f"rows, but this model had {self.n_rows:,}. Ask for less, or fit on more rows."
            )
        return spare_rows * (len(self.quantiles) - 1) // self.n_rows

    def _score_at(self, level: float) -> float:
        """Rounded away from the median, so that an interval holds at least its share."""
        steps, last = self._steps_in(min(level, 1 - level)), len(self.quantiles) - 1
        middle = (last + 1) // 2
        at = min(steps + bool(steps), middle) if level < 0.5 else max(last - steps, middle)
        return float(self.quantiles[middle if level == 0.5 else at])

    def values_at(self, levels: Any, predicted: Array, numbers: Array | None = None) -> Array:
        """A column for each level. A row's values never cross."""
        levels = np.atleast_1d(np.asarray(levels, object))
        if levels.ndim != 1 or not len(levels):
            raise ValueError("levels must be a list of shares, such as [0.1, 0.5, 0.9].")
        errors = np.array([[self._score_at(_share("Each level", each)) for each in levels]])
        if self.spread is not None:
            assert numbers is not None
            errors = self.spread.restore(np.column_stack([predicted, numbers]), errors)
        sizes = np.interp(predicted, self.knots, self.sizes)
        return np.asarray(
            np.clip(predicted[:, None] + sizes[:, None] * errors, self.lowest, self.highest)
        )

    def sets(self, probabilities: Array, coverage: float) -> Array:
        """A mask by row and class. The likeliest class is always in."""
        steps = self._steps_in(1 - _share("coverage", coverage))
        is_likeliest = probabilities == probabilities.max(axis=1, keepdims=True)
        return np.asarray((1 - probabilities <= self.quantiles[-1 - steps]) | is_likeliest)


def ends_of(coverage: float) -> list[float]:
    """The levels between which this share of rows lies."""
    miss = (1 - _share("coverage", coverage)) / 2
    return [miss, 1 - miss]


def _share(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must be a share between 0 and 1, not {value!r}.")
    return float(value)
