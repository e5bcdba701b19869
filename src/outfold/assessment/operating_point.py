"""How a classifier decides, and what that is expected to bring on new rows."""

from dataclasses import dataclass, replace

import numpy as np

from outfold.arrays import Array
from outfold.assessment.estimate import CrossFit
from outfold.assessment.sampling import Sampling
from outfold.figures import inert, number
from outfold.metrics.for_classes import ACCURACY
from outfold.metrics.for_values import MAE


@dataclass(frozen=True, repr=False)
class Interval:
    """A figure and its 90% interval."""

    value: float
    low: float
    high: float

    def __repr__(self) -> str:
        return f"{number(self.value, 3)} ({number(self.low, 3)} to {number(self.high, 3)})"

    def as_share(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


@dataclass(frozen=True, repr=False)
class OperatingPoint:
    """The decision rule, and its figures on held-out rows that had no say in it.

    With two classes, `positive` is named where its probability is above `threshold`. `cost` is for
    one row. A figure that does not apply, or that no rows can show, is None.
    """

    reason: str
    positive: str | None = None
    threshold: float | None = None
    precision: Interval | None = None
    recall: Interval | None = None
    flagged: Interval | None = None
    cost: Interval | None = None

    @property
    def sentence(self) -> str:
        if self.threshold is None:
            return f"It predicts the class {self.reason}."
        return (
            f"It predicts {self.positive} when its probability is above {self.threshold:.1%}, "
            f"{self.reason}."
        )

    @property
    def figures(self) -> dict[str, str]:
        shares = {"precision": self.precision, "recall": self.recall, "share flagged": self.flagged}
        found = {name: each.as_share() for name, each in shares.items() if each}
        return found | ({"cost per row": repr(self.cost)} if self.cost else {})

    def __repr__(self) -> str:
        figures = ", ".join(f"{name} {text}" for name, text in self.figures.items())
        return inert(self.sentence) + f"\nExpected, with 90% intervals: {figures}." * bool(figures)


def with_figures(
    point: OperatingPoint, fit: CrossFit, positive: int, costs: Array | None
) -> OperatingPoint:
    named, truth = fit.decisions.argmax(axis=1), fit.target.values
    if costs is not None and len(truth):
        point = replace(point, cost=_mean(fit, costs[truth, named]))
    if fit.target.width > 2:
        return point
    is_flagged, is_true = named == positive, truth == positive
    return replace(
        point,
        precision=_share(fit, is_true, is_flagged),
        recall=_share(fit, is_flagged, is_true),
        flagged=_share(fit, is_flagged, np.ones(len(truth), bool)),
    )


def _share(fit: CrossFit, is_hit: Array, among: Array) -> Interval | None:
    """As the accuracy of always saying yes, so that groups, weights and periods count."""
    if not len(rows := np.flatnonzero(among)):
        return None
    hits = replace(fit.target.take(rows), values=is_hit[rows].astype(int), classes=np.arange(2))
    times = None if fit.times is None else fit.times[rows]
    sampling = Sampling(ACCURACY, hits, np.tile([0.0, 1.0], (len(rows), 1)), times=times)
    return Interval(sampling.scores[0], *sampling.interval())


def _mean(fit: CrossFit, values: Array) -> Interval:
    least = min(float(values.min()), 0)  # a gain is a cost below 0
    target = replace(fit.target, values=values - least, classes=None)
    sampling = Sampling(MAE, target, np.zeros((len(values), 1)), times=fit.times)
    return Interval(*(least + each for each in (sampling.scores[0], *sampling.interval())))
