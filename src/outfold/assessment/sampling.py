"""How much a score, or the gap between two, would move with another sample of rows."""

from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from outfold.arrays import Array
from outfold.metrics.contract import Metric, RowMetric
from outfold.target import Target

N_RESAMPLES = 40
_MOST_RESAMPLED_UNITS = 5000


class Sampling:
    """90% intervals for the first of several predictions of the same rows."""

    def __init__(self, metric: Metric, target: Target, *predictions: Array) -> None:
        self._metric, self._target, self._predictions = metric, target, predictions
        self.scores = [metric.score(target, each) for each in predictions]
        # Rows of one group are not independent, so groups are the units of sampling.
        self._units = np.arange(len(target))
        if target.groups is not None:
            self._units = np.unique(target.groups, return_inverse=True)[1]
        self._n_units = int(self._units.max()) + 1
        self._errors_to_margin = float(stdtrit(self._n_units - 1, 0.95))  # NaN for one unit

    def interval(self, stretch: float = 1.0) -> tuple[float, float]:
        """With its better side `stretch` times as long."""
        metric, score, (low, high) = self._metric, self.scores[0], self._interval()
        if metric.greater_is_better:
            return low, min(score + stretch * (high - score), metric.highest)
        is_positive = isinstance(metric, RowMetric) and score > 0
        return score * (low / score) ** stretch if is_positive else score - stretch * (
            score - low
        ), high

    def _interval(self) -> tuple[float, float]:
        metric, score = self._metric, self.scores[0]
        if not isinstance(metric, RowMetric):
            margin = self._errors_to_margin * self._resampled_error(self._resampled[:, 0])
            return score - margin, score + margin
        margin = self._errors_to_margin * self._row_error(self._per_row(0))
        if metric.greater_is_better:
            # Wilson's interval, which stays wide when every row is right.
            count = score * (1 - score) / margin**2 if margin else self._n_units / 2.706
            centre = (score * count + 0.5) / (count + 1)
            margin = np.sqrt(score * (1 - score) * count + 0.25) / (count + 1)
            return float(max(centre - margin, 0)), float(min(centre + margin, 1))
        # Losses are positive and skewed, so the interval is symmetric in their logarithm.
        factor = (
            float(np.exp(metric.power * margin / score ** (1 / metric.power))) if score else 1.0
        )
        return score / factor, score * factor

    def gain_over(self, other: int) -> tuple[float, float]:
        """By how much the first beats another, in the metric's units, and the margin of that."""
        metric, (ours, theirs) = self._metric, (self.scores[0], self.scores[other])
        if np.isclose(ours, theirs, rtol=1e-9, atol=0):
            return 0.0, 0.0
        if isinstance(metric, RowMetric):
            error = self._row_error(self._per_row(0) - self._per_row(other))
            error /= ours + theirs if metric.power != 1 else 1  # from squares to their roots
        else:
            error = self._resampled_error(self._resampled[:, 0] - self._resampled[:, other])
        gain = ours - theirs if metric.greater_is_better else theirs - ours
        return float(gain), float(self._errors_to_margin * error)

    def _per_row(self, which: int) -> Array:
        assert isinstance(self._metric, RowMetric)
        return self._metric.per_row(self._target.values, self._predictions[which])

    def _row_error(self, per_row: Array) -> float:
        deviations = per_row - np.average(per_row, weights=self._target.weights)
        by_unit = np.bincount(self._units, deviations * self._target.unit_weights)
        return float(np.linalg.norm(by_unit)) / len(per_row)

    def _resampled_error(self, scores: Array) -> float:
        share = min(1, _MOST_RESAMPLED_UNITS / self._n_units)
        return float(np.std(scores, ddof=1) * np.sqrt(share))

    @cached_property
    def _resampled(self) -> Array:
        """Scores on resamples of at most a few thousand units."""
        target, random, scores = self._target, np.random.default_rng(0), []
        for _ in range(N_RESAMPLES):
            drawn = random.integers(self._n_units, size=min(self._n_units, _MOST_RESAMPLED_UNITS))
            copies = np.bincount(drawn, minlength=self._n_units)[self._units]
            if not target.is_regression:  # scorers such as ROC AUC need every class
                by_class = np.bincount(target.values, copies, target.width)
                copies[by_class[target.values] == 0] = 1
            rows = np.repeat(np.arange(len(copies)), copies)
            sample = target.take(rows)
            scores.append([self._metric.score(sample, each[rows]) for each in self._predictions])
        return np.array(scores)
