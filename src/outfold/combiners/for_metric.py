"""Non-negative weights that follow any metric: the blend of an automatic stack."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from outfold.arrays import Array
from outfold.combiners.combiner import Combiner
from outfold.combiners.decision import learn_class_factors, with_class_factors
from outfold.combiners.greedy import GreedySelection
from outfold.combiners.nonnegative import (
    likeliest_weights,
    pool_around_baseline,
    with_skill,
)
from outfold.combiners.pool import Pool
from outfold.combiners.prior import Prior, clear_winner, prior_for, weighed_by_period
from outfold.deferred import minimize
from outfold.metrics.contract import Metric, RowMetric
from outfold.metrics.for_values import smooth_pinball
from outfold.metrics.lookup import default_metric, loss_of, smooth_metric
from outfold.oof import OutOfFold

_SAME_AS_THE_DEFAULT = ("log_loss", "rmse", "r2", "mean_squared_error")
_ROWS_TO_MEASURE_NOISE, _FAR_LESS = 100, 0.9
_GREEDY_STEPS = 6
_MOST_GREEDY_MEMBERS = 6
_FLOOR = 1e-3  # of the mean, as a deviance needs positive predictions
_ROUNDING = 0.1  # of the best member's loss


class ForMetric(Combiner):
    """The weights that minimise the metric's objective, or else the given `weights`.

    A metric that is no objective, such as ROC AUC, is too rough to fit weights to alone. It moves
    them halfway toward a greedy selection on it, and their sum, which sets calibration, stays.

    The many candidates of a search are weighed by the rules in `prior.py`. Those that a user has
    picked `are_equals`, and start from equal weights, as in `NonNegative`.
    """

    def __init__(
        self, metric: Metric, weights: Mapping[str, float] | None = None, are_equals: bool = False
    ) -> None:
        self.metric = metric
        self.weights = weights
        self.are_equals = are_equals

    def learn(self, table: OutOfFold) -> Pool:
        if not self.are_equals:
            table = weighed_by_period(table, loss_of(self.metric.objective, table.target))
        weights = dict.fromkeys(() if self.weights else table.predictions, 0.0)
        weights |= self.weights or self._find_weights(table)
        target, objective = table.target, self.metric.objective
        if objective.kind == "log1p":
            return replace(pool_around_baseline(weights, _logged(table).target), scale="log1p")
        if objective.kind == "tweedie":
            return Pool(weights, floor_=_FLOOR * target.baseline())
        if objective.kind == "quantile":
            residuals = target.values - Pool(weights).combine(table.predictions)[:, 0]
            intercept = self.metric.constant(replace(target, values=residuals))
            pool = Pool(weights, "values", intercept)
        else:
            pool = pool_around_baseline(weights, target)
        return replace(pool, is_never_negative=target.is_never_negative)

    def _find_weights(self, table: OutOfFold) -> dict[str, float]:
        metric = self.metric
        if metric.objective.kind in ("quantile", "tweedie"):
            loss = loss_of(metric.objective, table.target)
            return _descend(metric, *self._with_prior(table, loss))
        if metric.objective.kind == "log1p":
            return self._for_default_loss(_logged(table))
        weights = self._for_default_loss(table)
        if metric.name in _SAME_AS_THE_DEFAULT or not weights:
            return weights
        pool = pool_around_baseline(weights, table.target)
        class_factors = learn_class_factors(metric, table.target, pool.combine(table.predictions))
        heaviest = sorted(pool.members, key=pool.weights_.__getitem__)[-_MOST_GREEDY_MEMBERS:]
        outputs = {
            name: with_class_factors(table.predictions[name], class_factors) for name in heaviest
        }
        picks = GreedySelection(metric, _GREEDY_STEPS).learn(replace(table, predictions=outputs))
        total = sum(pool.weights_.values())
        return {
            name: (weight + total * picks.weights_.get(name, 0)) / 2
            for name, weight in pool.weights_.items()
        }

    def _with_prior(self, table: OutOfFold, loss: RowMetric) -> tuple[OutOfFold, Prior]:
        if self.are_equals:
            return table, Prior.toward_equal(len(table.predictions))
        return prior_for(table, loss)

    def _for_default_loss(self, table: OutOfFold) -> dict[str, float]:
        target, loss = table.target, default_metric(table.target)
        if not (table := with_skill(table)).predictions:
            return {}
        table, prior = self._with_prior(table, loss)
        weights = likeliest_weights(table, prior)
        blended = pool_around_baseline(weights, target).combine(table.predictions)
        if winner := clear_winner(weights, blended, table, loss):
            return {winner: 1.0}
        if target.is_regression and len(target) >= _ROWS_TO_MEASURE_NOISE and not self.are_equals:
            # The likelihood takes the best member's error for the noise. The blend's may be less.
            best = min(loss.score(target, each) for each in table.predictions.values())
            if (left := loss.score(target, blended)) < _FAR_LESS * best:
                return likeliest_weights(table, prior.times((left / best) ** 2))
        return weights


class BestOfFamily(Combiner):
    """`ForMetric` on the best candidate of each family."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric

    def learn(self, table: OutOfFold) -> Pool:
        judge = smooth_metric(self.metric, table.target)
        losses = {name: judge.loss(table.target, each) for name, each in table.predictions.items()}
        worst_first = sorted(losses, key=losses.__getitem__, reverse=True)
        best = {table.families[name]: name for name in worst_first}
        pool = ForMetric(self.metric).learn(table.only(best.values()))
        return replace(pool, weights_=dict.fromkeys(losses, 0.0) | pool.weights_)


def _logged(table: OutOfFold) -> OutOfFold:
    logs = {name: np.log1p(np.maximum(each, 0)) for name, each in table.predictions.items()}
    target = replace(table.target, values=np.log1p(table.target.values))
    return replace(table, predictions=logs, target=target)


def _descend(metric: Metric, table: OutOfFold, prior: Prior) -> dict[str, float]:
    """Weights for a quantile or a deviance."""
    target, objective = table.target, metric.objective
    loss, is_quantile = loss_of(objective, target), objective.kind == "quantile"
    members, truth = np.hstack([*table.predictions.values()]), target.values
    # Dividing by the best member's loss makes the sum about a negative log-likelihood.
    unit = max(min(loss.score(target, each) for each in table.predictions.values()), 1e-100)
    if is_quantile:
        members, truth = members - members.mean(axis=0), truth - truth.mean()
    else:
        members = np.maximum(members, _FLOOR * target.baseline())
    row_weights, spread = target.unit_weights / unit, target.spread()

    def value_and_gradient(point: Array) -> tuple[float, Array]:
        weights = point[:-1]
        predicted = members @ weights + point[-1] * spread
        if is_quantile:
            losses, slopes = smooth_pinball(
                objective.parameter, predicted - truth, _ROUNDING * unit
            )
        else:
            predicted = np.maximum(predicted, _FLOOR**2 * target.baseline())
            losses = loss.per_row(truth, predicted[:, None]) / 2
            slopes = (predicted - truth) / predicted**objective.parameter
        slopes = slopes * row_weights
        value = row_weights @ losses + prior.penalty(weights)
        gradient = np.append(slopes @ members + prior.gradient(weights), slopes.sum() * spread)
        return float(value) / len(truth), gradient / len(truth)

    start = np.append(prior.centre, 0)
    bounds = [*[(0, None)] * members.shape[1], (None, None) if is_quantile else (0, 0)]
    options = {"maxiter": 100, "ftol": 1e-8}
    found = minimize(value_and_gradient, start, jac=True, bounds=bounds, options=options)
    return dict(zip(table.predictions, found.x[:-1].tolist(), strict=True))
