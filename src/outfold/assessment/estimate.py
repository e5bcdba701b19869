"""The expected score on new rows, from rows that fitted neither members nor combiner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from outfold.arrays import Array
from outfold.folds import deal_rows
from outfold.metrics.contract import Metric, RowMetric
from outfold.oof import OutOfFold
from outfold.target import Target

N_PARTS = 5
_Z_90 = 1.6449
N_RESAMPLES = 40
_MOST_RESAMPLED_UNITS = 5000


@dataclass(frozen=True)
class Estimate:
    """A score, its 90% interval from the sampling of rows, and a constant prediction's score."""

    metric: str
    value: float
    low: float
    high: float
    baseline: float
    beats_baseline: bool
    greater_is_better: bool

    def __str__(self) -> str:
        return f"{self.metric} {self.value:.5g} (90% interval {self.low:.5g} to {self.high:.5g})"


@dataclass(frozen=True)
class CrossFit:
    """Predictions for `rows`, each from a combiner that was fitted on other rows."""

    rows: Array
    target: Target
    predictions: Array
    decisions: Array  # the largest in a row is the class that would be named
    constants: Array

    def seen_by(self, metric: Metric) -> Array:
        return self.decisions if metric.on_labels else self.predictions

    def score(self, metric: Metric) -> float:
        return metric.score(self.target, self.seen_by(metric)) if len(self.rows) else np.nan

    def within(self, allowed: Array) -> Self:
        """The part whose rows are set in a mask over the whole table."""
        kept = np.flatnonzero(allowed[self.rows])
        matrices = (each[kept] for each in (self.predictions, self.decisions, self.constants))
        return type(self)(self.rows[kept], self.target.take(kept), *matrices)


def cross_fit(
    table: OutOfFold, metric: Metric, predict: Callable[[Array, Array], tuple[Array, Array]]
) -> CrossFit:
    """`predict(train, test)` fits the combiner on some rows, and predicts and decides others."""
    rows, target = table.usable_rows(), table.target
    if table.ordered:
        parts = np.arange(len(rows)) * N_PARTS // len(rows)
    else:
        parts = deal_rows(target.take(rows), N_PARTS)
    found = [(rows[:0], *np.empty((3, 0, target.width)))]
    for part in np.unique(parts):
        train, test = rows[parts < part if table.ordered else parts != part], rows[parts == part]
        if len(train):
            constant = np.tile(metric.constant(target.take(train)), (len(test), 1))
            found.append((test, *predict(train, test), constant))
    rows, *matrices = map(np.concatenate, zip(*found, strict=True))
    return CrossFit(rows, target.take(rows), *matrices)


def estimate_score(fit: CrossFit, metric: Metric) -> Estimate:
    if not len(fit.rows):
        return Estimate(
            metric.name, np.nan, np.nan, np.nan, np.nan, False, metric.greater_is_better
        )
    target, combined, constant = fit.target, fit.seen_by(metric), fit.constants
    value, baseline = metric.score(target, combined), metric.score(target, constant)
    # Rows of one group are not independent, so groups are the units of sampling.
    units = np.arange(len(target))
    if target.groups is not None:
        units = np.unique(target.groups, return_inverse=True)[1]
    sign = 1 if metric.greater_is_better else -1
    if isinstance(metric, RowMetric):
        scores = metric.per_row(target.values, combined)
        low, high = _row_interval(metric, *_mean_and_margin(scores, target, units))
        gains = sign * (scores - metric.per_row(target.values, constant))
        gain, margin = _mean_and_margin(gains, target, units)
    else:
        margin = _Z_90 * _bootstrap_error(metric, target, combined, units)
        low, high, gain = value - margin, value + margin, sign * (value - baseline)
    is_better = bool(gain > margin and not np.isclose(value, baseline, rtol=1e-9, atol=0))
    return Estimate(metric.name, value, low, high, baseline, is_better, metric.greater_is_better)


def _mean_and_margin(per_row: Array, target: Target, units: Array) -> tuple[float, float]:
    mean = float(np.average(per_row, weights=target.weights))
    by_unit = np.bincount(units, (per_row - mean) * target.unit_weights)
    return mean, _Z_90 * float(np.linalg.norm(by_unit)) / len(target)


def _row_interval(metric: RowMetric, mean: float, margin: float) -> tuple[float, float]:
    if metric.greater_is_better:
        return max(mean - margin, 0.0), min(mean + margin, 1.0)
    # Losses are positive and skewed, so the interval is symmetric in their logarithm.
    factor = float(np.exp(margin / mean)) if mean else 1.0
    return (mean / factor) ** metric.power, (mean * factor) ** metric.power


def _bootstrap_error(metric: Metric, target: Target, combined: Array, units: Array) -> float:
    """From resamples of at most a few thousand units, scaled to the full number."""
    n_units, random = int(units.max()) + 1, np.random.default_rng(0)
    n_drawn = min(n_units, _MOST_RESAMPLED_UNITS)
    scores = []
    for _ in range(N_RESAMPLES):
        copies = np.bincount(random.integers(n_units, size=n_drawn), minlength=n_units)[units]
        if not target.is_regression:  # scorers such as ROC AUC need every class
            drawn = np.bincount(target.values, copies, target.width)
            copies[drawn[target.values] == 0] = 1
        rows = np.repeat(np.arange(len(units)), copies)
        scores.append(metric.score(target.take(rows), combined[rows]))
    return float(np.std(scores, ddof=1) * np.sqrt(n_drawn / n_units))
