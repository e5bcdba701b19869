"""What a metric is, and what it asks learners to minimise."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from outfold.arrays import Array
from outfold.target import Target

SMALLEST_PROBABILITY = 1e-7
_FAR_OFF = 1e6


@dataclass(frozen=True)
class Objective:
    """A loss that learners can minimise.

    "default" is log loss or squared error, and "log1p" is squared error of ``log(1 + y)``. The
    `parameter` is the level of a "quantile", or the power of a "tweedie" deviance.
    """

    kind: str = "default"
    parameter: float = 0.0


class Metric:
    name: str
    greater_is_better: bool
    on_labels: bool = False  # it sees only the likeliest class of each row
    counts_cells: bool = True  # on labels, it is a function of the weighted confusion matrix
    objective: Objective = Objective()

    def score(self, target: Target, predictions: Array) -> float:
        """The value in its usual units."""
        raise NotImplementedError

    def loss(self, target: Target, predictions: Array) -> float:
        """The score, signed so that lower is better."""
        score = self.score(target, predictions)
        return -score if self.greater_is_better else score

    def limits(self, target: Target, score: float) -> tuple[float, float]:
        """Its range around a `score`: what perfect and thoroughly wrong predictions would get."""
        perfect, centre = target.matrix(), target.baseline()
        wrong = np.roll(perfect, 1, axis=1)
        if target.is_regression:
            wrong = centre - _FAR_OFF * (perfect - centre)
        ends = [np.nan, np.nan]
        for at, predictions in enumerate([wrong, perfect][:: 1 if self.greater_is_better else -1]):
            # A user's scorer may refuse such predictions, and then that end is unknown.
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                ends[at] = self.score(target, predictions)
        return ends[0] if ends[0] <= score else -np.inf, ends[1] if ends[1] >= score else np.inf

    def constant(self, target: Target) -> Array:
        """The best prediction that ignores the features."""
        kind = self.objective.kind
        if kind == "quantile":
            return target.quantiles([self.objective.parameter])
        if kind == "log1p":
            return np.expm1([np.average(np.log1p(target.values), weights=target.weights)])
        if self.on_labels:
            counts = target.baseline()
            return self._best_of(np.eye(target.width)[[counts.argmax(), counts.argmin()]], target)
        return target.baseline()

    def _best_of(self, options: Array, target: Target) -> Array:
        shape = (len(target), target.width)
        return options[np.argmin([self.loss(target, np.broadcast_to(o, shape)) for o in options])]


@dataclass
class RowMetric(Metric):
    """A metric that is a mean over rows, or the root of one."""

    name: str
    per_row: Callable[[Array, Array], Array]
    greater_is_better: bool = False
    on_labels: bool = False
    objective: Objective = Objective()
    power: float = 1.0

    def score(self, target: Target, predictions: Array) -> float:
        rows = self.per_row(target.values, predictions)
        return float(np.average(rows, weights=target.weights) ** self.power)


@dataclass
class TableMetric(Metric):
    """A score that needs all rows at once. Greater is better."""

    name: str
    function: Callable[[Target, Array], float]
    on_labels: bool = False
    greater_is_better: bool = True

    def score(self, target: Target, predictions: Array) -> float:
        return float(self.function(target, predictions))
