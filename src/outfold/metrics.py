"""Metrics over prediction matrices: one column per class, or one column of values."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from outfold.arrays import Array
from outfold.target import Target

SMALLEST_PROBABILITY = 1e-7
_NEED_POSITIVE_PREDICTIONS = ("_log_error", "_deviance")


class Metric:
    name: str
    greater_is_better: bool

    def score(self, target: Target, predictions: Array) -> float:
        """The value in its usual units."""
        raise NotImplementedError

    def loss(self, target: Target, predictions: Array) -> float:
        """The score, signed so that lower is better."""
        score = self.score(target, predictions)
        return -score if self.greater_is_better else score


@dataclass
class RowMetric(Metric):
    """A metric that is a mean over rows, or the root of one."""

    name: str
    per_row: Callable[[Array, Array], Array]
    for_regression: bool
    greater_is_better: bool = False
    power: float = 1.0

    def score(self, target: Target, predictions: Array) -> float:
        rows = self.per_row(target.values, predictions)
        return float(np.average(rows, weights=target.weights) ** self.power)


class ScorerMetric(Metric):
    """Any scikit-learn scorer, applied to predictions that already exist."""

    def __init__(self, scorer: Any) -> None:
        self._scorer = get_scorer(scorer)
        self._is_named = isinstance(scorer, str)
        self.greater_is_better = not (self._is_named and scorer.startswith("neg_"))
        self.name = scorer.removeprefix("neg_") if self._is_named else "score"

    def score(self, target: Target, predictions: Array) -> float:
        # Named scorers such as "f1" take class 1 as positive, whatever the user calls it.
        truth = target.values if self._is_named else target.labels
        replay: BaseEstimator
        if target.classes is None:
            replay = _ReplayRegressor()
            if self.name.endswith(_NEED_POSITIVE_PREDICTIONS):
                predictions = np.maximum(predictions, SMALLEST_PROBABILITY)
        else:
            labels = np.arange(target.width) if self._is_named else target.classes
            present = np.unique(target.values)
            replay = _ReplayClassifier(
                labels, present if len(present) > 1 else np.arange(target.width)
            )
        weights = {} if target.weights is None else {"sample_weight": target.weights}
        value = float(self._scorer(replay, predictions, truth, **weights))
        return value if self.greater_is_better else -value


class _ReplayRegressor(RegressorMixin, BaseEstimator):
    def predict(self, predictions: Array) -> Array:
        return predictions[:, 0]


class _ReplayClassifier(ClassifierMixin, BaseEstimator):
    """Scorers of probabilities fail on a class that is absent from the rows, so it is left out."""

    def __init__(self, labels: Array, present: Array) -> None:
        self.labels, self.present = labels, present
        self.classes_ = labels[present]

    def predict(self, predictions: Array) -> Array:
        return self.labels[predictions.argmax(axis=1)]

    def predict_proba(self, predictions: Array) -> Array:
        if len(self.present) == len(self.labels):
            return predictions
        kept = predictions[:, self.present] + SMALLEST_PROBABILITY
        return kept / kept.sum(axis=1, keepdims=True)


def _log_losses(codes: Array, probabilities: Array) -> Array:
    return -np.log(np.maximum(probabilities[np.arange(len(codes)), codes], SMALLEST_PROBABILITY))


def _hits(codes: Array, scores: Array) -> Array:
    return (scores.argmax(axis=1) == codes).astype(float)


def _squared_errors(values: Array, predictions: Array) -> Array:
    return (predictions[:, 0] - values) ** 2


def _absolute_errors(values: Array, predictions: Array) -> Array:
    return np.abs(predictions[:, 0] - values)


LOG_LOSS = RowMetric("log_loss", _log_losses, for_regression=False)
ACCURACY = RowMetric("accuracy", _hits, for_regression=False, greater_is_better=True)
RMSE = RowMetric("rmse", _squared_errors, for_regression=True, power=0.5)
MAE = RowMetric("mae", _absolute_errors, for_regression=True)
_BY_NAME = {metric.name: metric for metric in (LOG_LOSS, ACCURACY, RMSE, MAE)}


def default_metric(target: Target) -> RowMetric:
    return RMSE if target.is_regression else LOG_LOSS


def find_metric(metric: Any, target: Target) -> Metric:
    """Resolve None, a name, or a scikit-learn scorer."""
    if metric is None:
        return default_metric(target)
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        if next(iter(inspect.signature(metric).parameters), "") == "y_true":
            raise ValueError(
                "A metric must be a name or a scorer, not a function of (y_true, y_pred). "
                "Wrap it in sklearn.metrics.make_scorer."
            )
        return ScorerMetric(metric)
    if metric in _BY_NAME:
        if _BY_NAME[metric].for_regression != target.is_regression:
            task = "regression" if target.is_regression else "classification"
            raise ValueError(f"The metric {metric!r} does not apply to {task}.")
        return _BY_NAME[metric]
    if metric == "roc_auc" and target.width > 2:
        return ScorerMetric("roc_auc_ovr")
    if metric not in get_scorer_names():
        raise ValueError(
            f"Unknown metric {metric!r}. Use one of {', '.join(_BY_NAME)}, or a name from "
            "sklearn.metrics.get_scorer_names()."
        )
    return ScorerMetric(metric)


def check_can_score(metric: Metric, target: Target) -> None:
    """Find out before any fitting whether a scorer suits this kind of target."""
    rows = np.unique(target.values, return_index=True)[1][: max(target.width, 3)]
    sample = target.take(np.tile(rows, 2))
    try:
        metric.score(Target(sample.values, sample.classes), sample.matrix())
    except (ValueError, AttributeError) as error:
        raise ValueError(f"The metric {metric.name!r} cannot score this target: {error}") from error
