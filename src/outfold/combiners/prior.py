"""What an automatic blend expects of its weights, and how far held-out rows may move them."""

from dataclasses import dataclass, replace

import numpy as np

from outfold.arrays import Array, softmax
from outfold.folds import N_PERIODS, periods_of
from outfold.metrics.contract import RowMetric
from outfold.metrics.lookup import default_metric
from outfold.oof import OutOfFold
from outfold.target import Target

USUAL_SHRINKAGE = 5.0
_OLDEST_WEIGHT = 0.15  # of a held-out row in time order, beside the newest
_CLEAR, _CLEAR_AMONG_MANY = 2, 3  # standard errors
_NEARLY_ALL = 0.9  # of the weight
_SMALL_STEP = 0.01
_LEFT_BY_A_LAW, _LEFT_BY_A_ROUGH_LAW = 0.05, 0.25  # of the constant's loss
_ABOUT_AS_GOOD = 1.14  # times the best loss
_FEW_ROWS = 200
_LUCK = 10  # in log-likelihood


@dataclass(frozen=True)
class Prior:
    """A normal prior: its precision for each weight around `centre`, and for their sum around 1."""

    centre: Array
    shrinkage: float
    on_sum: float = 0.0

    @classmethod
    def toward_equal(cls, count: int, shrinkage: float = USUAL_SHRINKAGE) -> Prior:
        return cls(np.full(count, 1 / count), shrinkage)

    def times(self, factor: float) -> Prior:
        return Prior(self.centre, factor * self.shrinkage, factor * self.on_sum)

    def penalty(self, weights: Array) -> float:
        pull = weights - self.centre
        return float(self.shrinkage * pull @ pull + self.on_sum * pull.sum() ** 2) / 2

    def gradient(self, weights: Array) -> Array:
        pull = weights - self.centre
        return np.asarray(self.shrinkage * pull + self.on_sum * pull.sum())

    def hessian(self) -> Array:
        return self.shrinkage * np.eye(len(self.centre)) + self.on_sum


@dataclass(frozen=True)
class _Settings:
    """Set by replaying searches on generated tables, and on splits that no benchmark reports."""

    shrinkage: float
    on_sum: float
    tolerance: float  # a loss that is this share above the best starts with 1 / e of its weight
    far_behind: float  # times the best loss


_SHUFFLED = _Settings(shrinkage=20, on_sum=10, tolerance=0.1, far_behind=1.3)
_IN_TIME = _Settings(shrinkage=200, on_sum=60, tolerance=0.25, far_behind=2)


def weighed_by_period(table: OutOfFold, loss: RowMetric) -> OutOfFold:
    """In time order, newer rows count more, and a period of large errors no more than another."""
    if table.times is None:
        return table
    target, ranks = table.target, np.argsort(np.argsort(table.times, kind="stable"))
    weights = target.unit_weights * _OLDEST_WEIGHT ** (1 - ranks / len(ranks))
    if target.is_regression:
        periods = periods_of(table.times)
        lowest = _means_by(periods, _row_losses(table, loss), weights).min(axis=0)
        if lowest.any():
            weights /= np.maximum(lowest / lowest.mean(), 1 / N_PERIODS)[periods]
    return replace(table, target=replace(target, weights=weights))


def prior_for(table: OutOfFold, loss: RowMetric) -> tuple[OutOfFold, Prior]:
    """The candidates that may have weight, and a prior that favours those of low loss."""
    settings = _IN_TIME if table.ordered else _SHUFFLED
    table = _by_how_linear_it_is(table, loss)
    losses = _row_losses(table, loss)
    means = np.maximum(losses @ table.target.unit_weights, np.finfo(float).tiny)
    behind = np.log(means) - np.log(means.min())
    is_kept = np.ones(len(means), dtype=bool)
    if table.target.is_regression:
        # A few large errors can earn any candidate weight, so one that is far behind needs proof.
        # Rows in time order err together, and cannot give it.
        outputs, best = list(table.predictions.values()), behind.argmin()
        is_kept = behind <= np.log(settings.far_behind)
        for at in np.flatnonzero(~is_kept & (not table.ordered)):
            nudged = outputs[best] + _SMALL_STEP * (outputs[at] - outputs[best])
            gains = losses[best] - loss.per_row(table.target.values, nudged)
            is_kept[at] = is_clear(gains, table.target, _CLEAR_AMONG_MANY)
    doubt = _design_effect(losses - losses[behind.argmin()], table)
    centre = softmax(-behind[is_kept] / settings.tolerance)
    names = [name for name, kept in zip(table.predictions, is_kept, strict=True) if kept]
    return table.only(names), Prior(centre, settings.shrinkage, settings.on_sum).times(doubt)


def _by_how_linear_it_is(table: OutOfFold, loss: RowMetric) -> OutOfFold:
    """The candidates to trust on a row beyond those that they saw, which few folds hold.

    Where a linear model is nearly exact, any other would miss by far. Where a bounded model is the
    best, the relation is no straight line, and an unbounded one would.
    """
    target, outputs = table.target, table.predictions
    linear = [
        name for name in outputs if name in table.unbounded and table.families[name] == "linear"
    ]
    if not (target.is_regression and linear):
        return table
    scores = {name: loss.score(target, each) for name, each in outputs.items()}
    ours, best = min(linear, key=scores.__getitem__), min(scores, key=scores.__getitem__)
    constant = loss.score(target, np.broadcast_to(loss.constant(target), (len(target), 1)))
    if scores[ours] <= min(_LEFT_BY_A_LAW * constant, _ABOUT_AS_GOOD * scores[best]):
        return table.only(linear)
    if len(target) > _FEW_ROWS:
        is_trusted = table.ordered or best in table.unbounded
        return table if is_trusted else table.only(n for n in outputs if n not in table.unbounded)
    # Few rows cover less of the range, and more often favour another candidate by luck.
    gains = loss.per_row(target.values, outputs[ours]) - loss.per_row(target.values, outputs[best])
    is_close = scores[ours] <= _LEFT_BY_A_ROUGH_LAW * constant and not is_clear(gains, target)
    return table.only(linear) if is_close else table


def clear_winner(
    weights: dict[str, float], blended: Array, table: OutOfFold, loss: RowMetric
) -> str | None:
    """The member with nearly all the weight, unless the blend is clearly better than it alone."""
    name, values = max(weights, key=weights.__getitem__), table.target.values
    if not weights[name] > _NEARLY_ALL * max(sum(weights.values()), 1):
        return None
    gains = loss.per_row(values, table.predictions[name]) - loss.per_row(values, blended)
    return None if is_clear(gains, table.target) else name


def is_beyond_luck(table: OutOfFold) -> bool:
    """Whether its one candidate beats a constant by more than the best of many guesses would."""
    target, (output,) = table.target, table.predictions.values()
    loss, constant = default_metric(target), np.broadcast_to(target.baseline(), output.shape)
    ours, to_beat = loss.score(target, output), loss.score(target, constant)
    return len(target) * (to_beat - ours) > _LUCK * (to_beat if target.is_regression else 1)


def _row_losses(table: OutOfFold, loss: RowMetric) -> Array:
    """By candidate and row."""
    values = table.target.values
    return np.array([loss.per_row(values, each) for each in table.predictions.values()])


def _means_by(periods: Array, values: Array, weights: Array) -> Array:
    totals = np.array([np.bincount(periods, each * weights) for each in values])
    return totals / np.bincount(periods, weights)


def is_clear(gains: Array, target: Target, errors: float = _CLEAR) -> bool:
    """Whether these rows' gains add up to more than luck would give."""
    gains = gains / (np.abs(gains).max() or 1) * target.unit_weights
    return bool(gains.sum() > errors * np.linalg.norm(gains))


def _design_effect(gaps: Array, table: OutOfFold) -> float:
    """How many rows say as much as one independent row, as candidates' gaps differ by period."""
    gaps = gaps[np.ptp(gaps, axis=1) > 0]
    if table.times is None or not len(gaps) or not (periods := periods_of(table.times)).any():
        return 1.0
    gaps = gaps / np.abs(gaps).max(axis=1, keepdims=True)
    by_period = _means_by(periods, gaps, table.target.unit_weights)
    if_independent = gaps.var(axis=1) * by_period.shape[1] / len(periods)
    return max(float(np.median(by_period.var(axis=1, ddof=1) / if_independent)), 1.0)
