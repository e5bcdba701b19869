"""Metrics of predicted values."""

from functools import partial

import numpy as np

from outfold.arrays import Array
from outfold.deferred import xlogy
from outfold.metrics.contract import Objective, RowMetric, TableMetric
from outfold.target import Target

SMALLEST_MEAN = 1e-12


def _squared_errors(values: Array, predictions: Array) -> Array:
    return (predictions[:, 0] - values) ** 2


def _absolute_errors(values: Array, predictions: Array) -> Array:
    return np.abs(predictions[:, 0] - values)


def _squared_log_errors(values: Array, predictions: Array) -> Array:
    return (np.log1p(np.maximum(predictions[:, 0], 0)) - np.log1p(values)) ** 2


def _pinball_losses(level: float, values: Array, predictions: Array) -> Array:
    shortfall = values - predictions[:, 0]
    return np.maximum(level * shortfall, (level - 1) * shortfall)


def _deviances(power: float, values: Array, predictions: Array) -> Array:
    means = np.maximum(predictions[:, 0], SMALLEST_MEAN)
    if power == 1:
        return 2 * (xlogy(values, values / means) - values + means)
    low, high = 1 - power, 2 - power
    return 2 * (values**high / (low * high) - values * means**low / low + means**high / high)


def _r2(target: Target, predictions: Array) -> float:
    return 1 - (RMSE.score(target, predictions) / target.spread()) ** 2


RMSE = RowMetric("rmse", _squared_errors, power=0.5)
MAE = RowMetric("mae", _absolute_errors, objective=Objective("quantile", 0.5))
RMSLE = RowMetric("rmsle", _squared_log_errors, objective=Objective("log1p"), power=0.5)
R2 = TableMetric("r2", _r2)


def pinball(name: str, level: float) -> RowMetric:
    return RowMetric(name, partial(_pinball_losses, level), objective=Objective("quantile", level))


def deviance(name: str, power: float) -> RowMetric:
    return RowMetric(name, partial(_deviances, power), objective=Objective("tweedie", power))


def smooth_pinball(level: float, excess: Array, width: float) -> tuple[Array, Array]:
    """The pinball loss of predictions `excess` too high, rounded near 0, and its slope."""
    slopes = np.clip(excess / width, -level, 1 - level)
    return slopes * (excess - width * slopes / 2), slopes
