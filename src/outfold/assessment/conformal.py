"""Prediction intervals and sets, from the errors on held-out rows."""

import math
from dataclasses import dataclass, field
from numbers import Real
from typing import Self

import numpy as np

from outfold.arrays import Array
from outfold.assessment.estimate import CrossFit
from outfold.target import Target

_N_LEVELS = 2000
_ROWS_PER_KNOT = 150
_MOST_KNOTS = 12


@dataclass(frozen=True)
class Conformal:
    """Evenly spaced quantiles of a score of error, measured on `n_rows`.

    For a value the score is the residual over its usual size at that prediction, so intervals are
    wider where errors are. For classes it is one minus the true class's probability.
    """

    quantiles: Array
    n_rows: int
    knots: Array = field(default_factory=lambda: np.zeros(1))
    sizes: Array = field(default_factory=lambda: np.ones(1))
    lowest: float = -math.inf

    @classmethod
    def of(cls, fit: CrossFit, is_never_negative: bool) -> Self:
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
        return cls(quantiles(scores), count, knots, sizes, 0 if is_never_negative else -math.inf)

    def _steps_in(self, coverage: float, n_tails: int) -> int:
        """How many steps of `quantiles` may be left out at each tail."""
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(f"coverage must be a share between 0 and 1, not {coverage!r}.")
        miss = (1 - coverage) / n_tails
        spare_rows = math.floor((self.n_rows + 1) * miss + 1e-9) - 1
        if spare_rows < 0:
            raise ValueError(
                f"A coverage of {coverage:g} needs {math.ceil(1 / miss - 1e-9) - 1:,} held-out "
                f"rows, but this model had {self.n_rows:,}. Ask for less, or fit on more rows."
            )
        return spare_rows * (len(self.quantiles) - 1) // self.n_rows

    def intervals(self, predicted: Array, coverage: float) -> Array:
        steps = self._steps_in(coverage, n_tails=2)
        ends = self.quantiles[[steps + 1 if steps else 0, -1 - steps]]
        sizes = np.interp(predicted, self.knots, self.sizes)
        return np.maximum(predicted[:, None] + np.outer(sizes, ends), self.lowest)

    def sets(self, probabilities: Array, coverage: float) -> Array:
        """A mask by row and class. The likeliest class is always in."""
        steps = self._steps_in(coverage, n_tails=1)
        is_likeliest = probabilities == probabilities.max(axis=1, keepdims=True)
        return np.asarray((1 - probabilities <= self.quantiles[-1 - steps]) | is_likeliest)
