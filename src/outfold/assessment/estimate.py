"""The expected score on new rows, from rows that fitted neither members nor combiner."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from outfold.arrays import Array
from outfold.folds import deal_rows
from outfold.metrics import Metric, RowMetric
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
    greater_is_better: bool

    @property
    def beats_baseline(self) -> bool:
        return self.low > self.baseline if self.greater_is_better else self.high < self.baseline

    def __str__(self) -> str:
        return f"{self.metric} {self.value:.5g} (90% interval {self.low:.5g} to {self.high:.5g})"


def estimate_score(
    table: OutOfFold, metric: Metric, predict: Callable[[Array, Array], Array]
) -> Estimate:
    """Cross-fit the combiner: `predict(train, test)` fits it on some rows and predicts others."""
    rows = table.usable_rows()
    if table.ordered:
        parts = np.arange(len(rows)) * N_PARTS // len(rows)
    else:
        parts = deal_rows(table.target.take(rows), N_PARTS)
    tests, predictions, constants = [], [], []
    for part in np.unique(parts):
        train, test = rows[parts < part if table.ordered else parts != part], rows[parts == part]
        if len(train):
            tests.append(test)
            predictions.append(predict(train, test))
            constants.append(np.tile(table.target.take(train).baseline(), (len(test), 1)))
    if not tests:
        return Estimate(metric.name, np.nan, np.nan, np.nan, np.nan, metric.greater_is_better)
    target, combined = table.target.take(np.concatenate(tests)), np.vstack(predictions)
    value = metric.score(target, combined)
    low, high = _interval(metric, target, combined, value)
    baseline = metric.score(target, np.vstack(constants))
    return Estimate(metric.name, value, low, high, baseline, metric.greater_is_better)


def _interval(metric: Metric, target: Target, combined: Array, value: float) -> tuple[float, float]:
    # Rows of one group are not independent, so groups are the units of sampling.
    units = np.arange(len(target))
    if target.groups is not None:
        units = np.unique(target.groups, return_inverse=True)[1]
    if not isinstance(metric, RowMetric):
        margin = _Z_90 * _bootstrap_error(metric, target, combined, units)
        return value - margin, value + margin
    mean = value ** (1 / metric.power)
    deviations = (metric.per_row(target.values, combined) - mean) * target.unit_weights
    margin = _Z_90 * float(np.linalg.norm(np.bincount(units, deviations))) / len(target)
    ceiling = 1.0 if metric.greater_is_better else np.inf
    return max(mean - margin, 0.0) ** metric.power, min(mean + margin, ceiling) ** metric.power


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
