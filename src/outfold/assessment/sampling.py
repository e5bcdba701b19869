"""How much a score, or the gap between two, would move with another sample of rows."""

from functools import cached_property

import numpy as np

from outfold.arrays import Array
from outfold.deferred import stdtrit
from outfold.folds import periods_of
from outfold.metrics.contract import Metric, RowMetric
from outfold.target import Target

N_RESAMPLES = 40
_MOST_RESAMPLED_UNITS = 5000
_MOST_LOG_FACTOR = 7  # so that an interval from one or two rows stays finite
_ROOM_FOR_VALUES, _ROOM_FOR_CLASSES = 4, 1.5  # for few groups; set on generated tables


class Sampling:
    """90% intervals for the first of several predictions of the same rows.

    With `times`, the interval is for the score of a later period, which can differ as these do.
    """

    def __init__(
        self, metric: Metric, target: Target, *predictions: Array, times: Array | None = None
    ) -> None:
        self._metric, self._target, self._predictions = metric, target, predictions
        self.scores = [metric.score(target, each) for each in predictions]
        self._periods = None if times is None else periods_of(times)
        # Rows of one group are not independent, so groups are the units of sampling.
        self._units = np.arange(len(target))
        if target.groups is not None:
            self._units = np.unique(target.groups, return_inverse=True)[1]
        self._shares = np.bincount(self._units, target.unit_weights) / len(target)
        # Units of unequal weight say as much as this many equal ones (Kish).
        self._effective_units = 1 / float(self._shares @ self._shares)
        freedom = max(self._effective_units - 1, 1) if len(self._shares) > 1 else np.nan
        self._errors_to_margin = float(stdtrit(freedom, 0.95))
        self._is_loss = isinstance(metric, RowMetric) and not metric.greater_is_better

    def interval(
        self, better: float = 1.0, worse: float = 1.0, gain: float = 0.0
    ) -> tuple[float, float]:
        """With the sampling error on the better side, and a loss's worse side, times these.

        A loss's better side reaches further by the share `gain`.
        """
        metric, score = self._metric, self.scores[0]
        limits, margins = metric.limits(self._target, score), self._margins()
        room, is_high_worse = self._room_for_few_groups(), int(not metric.greater_is_better)
        margins[1 - is_high_worse] *= better
        if self._is_loss:
            margins = margins * [1, worse] + [gain, room]
        elif np.isfinite(best := limits[1 - is_high_worse]):
            margins[is_high_worse] += abs(best - score) * np.expm1(room)
        margins = np.fmax(margins, self._between_periods()) * [-1, 1]
        if self._is_loss:
            ends = score * np.exp(np.clip(margins, -_MOST_LOG_FACTOR, _MOST_LOG_FACTOR))
        else:
            ends = score + margins
        low, high = np.clip(ends, *limits).tolist()
        return low, high

    def _room_for_few_groups(self) -> float:
        """The logarithm of a factor by which the errors on new groups may be larger.

        A model can fit the differences between a few groups by luck. Their losses are then all low
        and show no spread, so this goes by how much the target differs between them.
        """
        target = self._target
        if target.groups is None:
            return 0.0
        deviations = (target.matrix() - target.baseline()).T / len(target) ** 0.5
        sizes = np.bincount(self._units)
        between = sum((np.bincount(self._units, each) ** 2 / sizes).sum() for each in deviations)
        share = between / (float(np.square(deviations).sum()) or 1)
        room = _ROOM_FOR_VALUES if target.is_regression else _ROOM_FOR_CLASSES
        room *= self._metric.power if isinstance(self._metric, RowMetric) else 1
        return float(self._errors_to_margin * room * np.sqrt(share) / self._effective_units)

    def _margins(self) -> Array:
        """Below and above the score. Losses are skewed, so theirs are in logarithms."""
        metric, score = self._metric, self.scores[0]
        if not isinstance(metric, RowMetric):
            margin = self._errors_to_margin * self._resampled_error(self._resampled[:, 0])
            if not (margin or self._target.is_regression):
                # No resample of faultless rows has a fault, so this is the rule of three.
                margin = 3 / max(int(np.bincount(self._target.values).min()), 3)
            return np.full(2, margin)
        margin = self._errors_to_margin * self._row_error(self._per_row(0))
        if self._is_loss:
            return np.full(2, metric.power * margin / (score ** (1 / metric.power) or 1))
        # Wilson's interval, which stays wide when every row is right.
        count = score * (1 - score) / margin**2 if margin else self._effective_units / 2.706
        centre = (score * count + 0.5) / (count + 1)
        margin = np.sqrt(score * (1 - score) * count + 0.25) / (count + 1)
        return np.array([score - centre + margin, centre + margin - score])

    def _between_periods(self) -> float:
        """The margin for one more period."""
        scores = self._by_period[:, 0]
        if self._is_loss:
            scores = np.log(scores[scores > 0])
        return _margin_of_mean(scores) * float(np.sqrt(len(scores) + 1))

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
        in_time = _margin_of_mean(self._by_period[:, 0] - self._by_period[:, other])
        gain = ours - theirs if metric.greater_is_better else theirs - ours
        margin = self._errors_to_margin * error
        if self._is_loss and ours > 0 and 0 < gain < margin:
            margin = min(margin, gain - self._least_gain_by_ratio(other))
        return float(gain), float(np.fmax(margin, in_time))

    def _least_gain_by_ratio(self, other: int) -> float:
        """A few large losses blur the gap between two scores far more than their ratio."""
        assert isinstance(self._metric, RowMetric)
        power, scores = self._metric.power, (self.scores[0], self.scores[other])
        ours, theirs = (self._per_row(at) / self.scores[at] ** (1 / power) for at in (0, other))
        logs = np.array([self._row_error(ours - theirs), self._row_error(theirs)])
        logs = np.minimum(logs * power * self._errors_to_margin, _MOST_LOG_FACTOR)
        least = (scores[1] - scores[0] * np.exp(logs[0])) * np.exp(-logs[1])
        return float(least) if least > 0 else -np.inf

    def _per_row(self, which: int) -> Array:
        assert isinstance(self._metric, RowMetric)
        return self._metric.per_row(self._target.values, self._predictions[which])

    def _row_error(self, per_row: Array) -> float:
        """The standard error of their mean, by the jackknife over units."""
        deviations = per_row - np.average(per_row, weights=self._target.weights)
        scale = float(np.abs(deviations).max()) or 1  # their squares could overflow
        by_unit = np.bincount(self._units, deviations / scale * self._target.unit_weights)
        moves = by_unit / len(per_row) / np.maximum(1 - self._shares, 1e-12)
        return scale * float(np.linalg.norm(moves) * np.sqrt(1 - 1 / len(moves)))

    def _resampled_error(self, scores: Array) -> float:
        count = len(self._shares)
        share = min(count, _MOST_RESAMPLED_UNITS) / max(count - 1, 1)
        return _spread(scores) * float(np.sqrt(share))

    def _scores_on(self, rows: Array) -> list[float]:
        sample = self._target.take(rows)
        return [self._metric.score(sample, each[rows]) for each in self._predictions]

    def _with_every_class(self, copies: Array) -> Array:
        """Rows, from the number of copies of each. Scorers such as ROC AUC need every class."""
        target = self._target
        if not target.is_regression and not isinstance(self._metric, RowMetric):
            by_class = np.bincount(target.values, copies, target.width)
            copies = np.where(by_class[target.values] == 0, 1, copies)
        return np.repeat(np.arange(len(copies)), copies)

    @cached_property
    def _by_period(self) -> Array:
        periods = self._periods
        masks = [] if periods is None else [periods == each for each in np.unique(periods)]
        scores = [self._scores_on(self._with_every_class(mask.astype(int))) for mask in masks]
        return np.array(scores, float).reshape(-1, len(self._predictions))

    @cached_property
    def _resampled(self) -> Array:
        """Scores on resamples of at most a few thousand units."""
        random, count, scores = np.random.default_rng(0), len(self._shares), []
        for _ in range(N_RESAMPLES):
            drawn = random.integers(count, size=min(count, _MOST_RESAMPLED_UNITS))
            copies = np.bincount(drawn, minlength=count)[self._units]
            scores.append(self._scores_on(self._with_every_class(copies)))
        return np.array(scores)


def _spread(values: Array) -> float:
    scale = float(np.abs(values).max()) or 1
    return scale * float(np.std(values / scale, ddof=1))


def _margin_of_mean(values: Array) -> float:
    """NaN for fewer than two values."""
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return np.nan
    return float(stdtrit(len(values) - 1, 0.95) * _spread(values) / np.sqrt(len(values)))
