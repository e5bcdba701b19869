"""Between a learner's raw scores and predictions."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from outfold.arrays import Array, softmax
from outfold.graph import Value
from outfold.metrics.contract import Objective
from outfold.metrics.for_values import smooth_pinball
from outfold.target import Target

_SHIFT = 0.05  # of the mean, so that a target of 0 has a logarithm
_LEAST_MEAN = 1e-3  # of the overall mean, where a deviance needs a positive prediction
_LARGEST_EXPONENT = 15
_ROUNDING = 0.03


def boxcox(values: Any, power: float) -> Any:
    """As SciPy's, which takes longer to import than a saved model takes to start."""
    with np.errstate(all="ignore"):
        return np.expm1(power * np.log(values)) / power if power else np.log(values)


def inv_boxcox(values: Array, power: float) -> Array:
    with np.errstate(all="ignore"):
        return np.exp(np.log1p(power * values) / power if power else values)


@dataclass
class Link:
    """A softmax, or the target's own scale, and the `objective` that is minimised on it.

    With a `power` below 1, a target that is never negative is fitted on a Box-Cox scale.
    """

    is_regression: bool
    centre: float = 0.0
    spread: float = 1.0
    power: float = 1.0
    unit: float = 1.0
    lowest: float = -np.inf
    highest: float = np.inf  # on the Box-Cox scale
    objective: Objective = field(default_factory=Objective)
    shift: float = _SHIFT

    @classmethod
    def of(
        cls,
        target: Target,
        power: float,
        wanted: Objective,
        is_native: bool,
        is_unshifted: bool = False,
    ) -> Self:
        """A learner to which the wanted objective is not native minimises squared error.

        With `is_unshifted`, the power of a positive target is exact, as a product needs.
        """
        if not target.is_regression:
            return cls(False)
        is_native &= bool(target.values.any())  # all zeros have no logarithm of their mean
        link = cls(True, objective=wanted if is_native or wanted.kind == "log1p" else Objective())
        if wanted.kind == "tweedie":
            mean = float(target.baseline()[0]) or 1.0
            link.lowest, power = _LEAST_MEAN * mean, 1  # no other scale gives the mean
            if is_native:
                link.spread = mean
                return link
        if wanted.kind == "log1p":
            link.power, link.unit = 0, 1 / _SHIFT
        elif power != 1 and target.values.min() >= 0 and target.values.any():
            link.power, link.unit = power, float(target.values.mean())
            link.shift = 0.0 if is_unshifted and target.values.min() > 0 else _SHIFT
        if link.power != 1:
            link = link.with_ceiling(2 * target.values.max())
        straight = Target(link.straighten(target.values), weights=target.weights)
        link.centre, link.spread = float(straight.baseline()[0]), straight.spread()
        if link.objective.kind == "quantile":
            link.centre = float(straight.quantiles(wanted.parameter))
        return link

    def with_ceiling(self, value: float) -> Self:
        """One that never predicts more than `value`."""
        return replace(self, highest=float(self.straighten(np.asarray(value))))

    def straighten(self, values: Array) -> Array:
        return values if self.power == 1 else boxcox(values / self.unit + self.shift, self.power)

    def goal(self, target: Target, dtype: type = np.float32) -> Array:
        """What to fit: one-hot classes, or standardised values."""
        return ((self.straighten(target.matrix()) - self.centre) / self.spread).astype(dtype)

    def labels(self, target: Target) -> Array:
        """The goal as other libraries take it: class numbers, or standardised values."""
        return self.goal(target)[:, 0] if self.is_regression else target.values

    def rescale(self, values: Array) -> Array:
        """From the goal's scale to the target's."""
        values = values.astype(float) * self.spread + self.centre
        if self.power == 1:
            return np.minimum(np.maximum(values, self.lowest), self.highest)
        values = np.minimum(np.maximum(values, boxcox(self.shift, self.power)), self.highest)
        return (inv_boxcox(values, self.power) - self.shift) * self.unit

    def apply(self, scores: Array) -> Array:
        if not self.is_regression:
            return softmax(scores.astype(float))
        if self.objective.kind == "tweedie":
            scores = np.exp(np.minimum(scores, _LARGEST_EXPONENT))
        return self.rescale(scores)

    def rescale_in_graph(self, values: Value) -> Value:
        values = values * self.spread + self.centre
        if self.power == 1:
            return values.at_least(self.lowest).at_most(self.highest)
        values = values.at_least(boxcox(self.shift, self.power)).at_most(self.highest)
        if self.power:
            return (
                (values * self.power + 1).at_least(0) ** (1 / self.power) - self.shift
            ) * self.unit
        return (values.apply("Exp") - self.shift) * self.unit

    def apply_in_graph(self, scores: Value) -> Value:
        if not self.is_regression:
            return scores.softmax()
        if self.objective.kind == "tweedie":
            scores = scores.at_most(_LARGEST_EXPONENT).apply("Exp")
        return self.rescale_in_graph(scores)

    def losses_and_slopes(self, scores: Array, goal: Array) -> tuple[Array, Array]:
        """Of the objective, for each raw score of a numeric target."""
        kind, parameter = self.objective.kind, self.objective.parameter
        if kind == "quantile":
            return smooth_pinball(parameter, scores - goal, _ROUNDING)
        if kind != "tweedie":
            errors = scores - goal
            return errors**2 / 2, errors
        scores = np.clip(scores, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        pull, push = goal * np.exp((1 - parameter) * scores), np.exp((2 - parameter) * scores)
        reward = goal * scores if parameter == 1 else pull / (1 - parameter)
        return push / (2 - parameter) - reward, push - pull

    def curvatures(self, scores: Array, goal: Array) -> Array:
        """The weights with which a step of least squares lowers the objective."""
        kind, parameter = self.objective.kind, self.objective.parameter
        if kind == "quantile":
            steepest = np.where(scores > goal, 1 - parameter, parameter)
            return steepest / np.maximum(np.abs(scores - goal), steepest * _ROUNDING)
        if kind != "tweedie":
            return np.ones_like(scores)
        return np.exp((2 - parameter) * np.clip(scores, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
