"""What a metric is, and what it asks learners to minimise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from outfold.arrays import Array
from outfold.target import Target

SMALLEST_PROBABILITY = 1e-7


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
    highest: float = np.inf
    counts_cells: bool = True  # on labels, it is a function of the weighted confusion matrix
    objective: Objective = Objective()

    def score(self, target: Target, predictions: Array) -> float:
        """The value in its usual units."""
        raise NotImplementedError

    def loss(self, target: Target, predictions: Array) -> float:
        """The score, signed so that lower is better."""
        score = self.score(target, predictions)
        return -score if self.greater_is_better else score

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
    highest: float = 1.0  # where greater is better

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
    highest: float = 1.0

    def score(self, target: Target, predictions: Array) -> float:
        return float(self.function(target, predictions))
