"""The expected score on new rows, from rows that fitted neither members nor combiner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from outfold.arrays import Array
from outfold.assessment.sampling import Sampling
from outfold.figures import plain_number
from outfold.folds import deal_rows, periods_of
from outfold.metrics.contract import Metric
from outfold.oof import OutOfFold
from outfold.target import Target

N_PARTS = 5
# What refits and whole bags gain or lose beside single fold models cannot be scored. Like the
# sampling error it shrinks as rows grow, so the interval's better and worse sides are stretched.
_STRETCH = (1.4, 1.15)
_USUAL_GAIN = 0.026  # of a loss: the estimate's mean caution on the 20 benchmark tables


@dataclass(frozen=True, repr=False)
class Estimate:
    """A score, its 90% interval from the sampling of rows, and a constant prediction's score."""

    metric: str
    value: float
    low: float
    high: float
    baseline: float
    beats_baseline: bool
    greater_is_better: bool
    scope: str = ""  # the rows that it holds for, where those are not just any new ones

    def __repr__(self) -> str:
        value, low, high = map(plain_number, (self.value, self.low, self.high))
        return f"{self.metric} {value} (90% interval {low} to {high}) {self.scope}".rstrip()


@dataclass(frozen=True)
class CrossFit:
    """Predictions for `rows`, each from a combiner that was fitted on other rows."""

    rows: Array
    target: Target
    predictions: Array
    decisions: Array  # the largest in a row is the class that would be named
    constants: Array
    times: Array | None = None  # if the folds move forward

    def seen_by(self, metric: Metric) -> Array:
        return self.decisions if metric.on_labels else self.predictions

    def sampling(self, metric: Metric, *others: Array) -> Sampling:
        return Sampling(metric, self.target, self.seen_by(metric), *others, times=self.times)

    def score(self, metric: Metric) -> float:
        return metric.score(self.target, self.seen_by(metric)) if len(self.rows) else np.nan

    def within(self, allowed: Array) -> Self:
        """The part whose rows are set in a mask over the whole table."""
        return self.take(np.flatnonzero(allowed[self.rows]))

    def take(self, kept: Array) -> Self:
        predictions, decisions = self.predictions[kept], self.decisions[kept]
        times = None if self.times is None else self.times[kept]
        target, constants = self.target.take(kept), self.constants[kept]
        return type(self)(self.rows[kept], target, predictions, decisions, constants, times)


def cross_fit(
    table: OutOfFold,
    metric: Metric,
    predict: Callable[[Array, Array], tuple[Array, Array]],
    rows: Array | None = None,
) -> CrossFit:
    """`predict(train, test)` fits the combiner on some rows, and predicts and decides others."""
    rows, target = table.usable_rows() if rows is None else rows, table.target
    times = table.times
    parts = (
        deal_rows(target.take(rows), N_PARTS) if times is None else periods_of(times[rows], N_PARTS)
    )
    found = [(rows[:0], *np.empty((3, 0, target.width)))]
    for part in np.unique(parts):
        train, test = rows[parts < part if table.ordered else parts != part], rows[parts == part]
        if table.ordered and target.groups is not None:
            train = train[~np.isin(target.groups[train], target.groups[test])]
        if len(train):
            constant = np.tile(metric.constant(target.take(train)), (len(test), 1))
            found.append((test, *predict(train, test), constant))
    rows, predictions, decisions, constants = map(np.concatenate, zip(*found, strict=True))
    times = None if times is None else times[rows]
    return CrossFit(rows, target.take(rows), predictions, decisions, constants, times)


def cross_decided(fit: CrossFit, decide: Callable[[CrossFit, Array], Array]) -> CrossFit:
    """`decide(others, predictions)` chooses a rule on some rows, and applies it to the rest."""
    if len(fit.rows) < 2:
        return fit
    parts = deal_rows(fit.target, N_PARTS) if fit.times is None else periods_of(fit.times, N_PARTS)
    decisions = fit.predictions.copy()
    for part in np.unique(parts):
        is_other = parts < part if fit.times is not None and part else parts != part
        if is_other.any():
            others = fit.take(np.flatnonzero(is_other))
            decisions[parts == part] = decide(others, fit.predictions[parts == part])
    return replace(fit, decisions=decisions)


def estimate_score(fit: CrossFit, metric: Metric, will_improve: bool = False) -> Estimate:
    """With `will_improve`, new rows go through refits or whole bags, not the scored fold models."""
    if not len(fit.rows):
        return Estimate(
            metric.name, np.nan, np.nan, np.nan, np.nan, False, metric.greater_is_better
        )
    sampling = fit.sampling(metric, fit.constants)
    (value, baseline), (gain, margin) = sampling.scores, sampling.gain_over(1)
    low, high = sampling.interval(*((*_STRETCH, _USUAL_GAIN) if will_improve else ()))
    return Estimate(
        metric.name, value, low, high, baseline, gain > margin, metric.greater_is_better
    )


def on_common_rows(fits: Sequence[CrossFit]) -> list[CrossFit]:
    """Scores are comparable only on the same rows."""
    common = np.bincount(np.concatenate([fit.rows for fit in fits])) == len(fits)
    return [fit.within(common) for fit in fits]
