"""Metrics of class probabilities. A search scores thousands of times, so none checks its input."""

from collections.abc import Callable
from functools import partial

import numpy as np

from outfold.arrays import Array
from outfold.metrics.contract import SMALLEST_PROBABILITY, RowMetric, TableMetric
from outfold.target import Target


def _log_losses(codes: Array, probabilities: Array) -> Array:
    of_truth = probabilities[np.arange(len(codes)), codes].astype(float)
    return -np.log(np.maximum(of_truth, SMALLEST_PROBABILITY))


def _hits(codes: Array, scores: Array) -> Array:
    return (scores.argmax(axis=1) == codes).astype(float)


def confusion(target: Target, scores: Array) -> Array:
    """Weighted counts, with true classes as rows and predicted ones as columns."""
    width = target.width
    cells = target.values * width + scores.argmax(axis=1)
    return np.bincount(cells, target.weights, width**2).reshape(width, width).astype(float)


def _balanced_accuracy(target: Target, scores: Array) -> float:
    counts = confusion(target, scores)
    true = counts.sum(axis=1)
    return float((counts.diagonal()[true > 0] / true[true > 0]).mean())


def _f1(positive: int | None, target: Target, scores: Array) -> float:
    counts = confusion(target, scores)
    either = counts.sum(axis=0) + counts.sum(axis=1)
    by_class = 2 * counts.diagonal() / np.maximum(either, 1e-300)
    return float(by_class[either > 0].mean() if positive is None else by_class[positive])


def _mcc(target: Target, scores: Array) -> float:
    shares = confusion(target, scores)
    shares /= shares.sum()
    true, predicted = shares.sum(axis=1), shares.sum(axis=0)
    spread = (1 - true @ true) * (1 - predicted @ predicted)
    return float((shares.trace() - true @ predicted) / np.sqrt(spread)) if spread > 1e-14 else 0.0


def rank_counts(target: Target, scores: Array, positive: int) -> tuple[Array, Array]:
    """The weight of true and of false positives at each distinct threshold, from the highest."""
    column = scores[:, positive]
    order = np.argsort(-column)
    column, weights = column[order], target.unit_weights[order]
    ends = np.append(np.flatnonzero(column[1:] != column[:-1]), len(column) - 1)
    true = np.cumsum(weights * (target.values[order] == positive))[ends]
    return true, np.cumsum(weights)[ends] - true


def _roc_area(true: Array, false: Array) -> float:
    return float(np.trapezoid(np.append(0, true), np.append(0, false)) / (true[-1] * false[-1]))


def _precision_area(true: Array, false: Array) -> float:
    return float(np.diff(true, prepend=0) @ (true / np.maximum(true + false, 1e-300)) / true[-1])


def _one_against_rest(
    area: Callable[[Array, Array], float], positive: int | None, target: Target, scores: Array
) -> float:
    present = np.flatnonzero(np.bincount(target.values, target.weights))
    if len(present) < 2:
        return np.nan
    classes = present.tolist() if positive is None else [positive]
    return float(np.mean([area(*rank_counts(target, scores, each)) for each in classes]))


LOG_LOSS = RowMetric("log_loss", _log_losses)
ACCURACY = RowMetric("accuracy", _hits, greater_is_better=True, on_labels=True)
BALANCED_ACCURACY = TableMetric("balanced_accuracy", _balanced_accuracy, on_labels=True)
MCC = TableMetric("mcc", _mcc, on_labels=True)
OF_ONE_CLASS = ("roc_auc", "average_precision", "f1")


def of_one_class(kind: str, name: str, positive: int | None) -> TableMetric:
    """One of `OF_ONE_CLASS` for the class at `positive`, or with None its mean over classes."""
    if kind == "f1":
        return TableMetric(name, partial(_f1, positive), on_labels=True)
    area = _roc_area if kind == "roc_auc" else _precision_area
    return TableMetric(name, partial(_one_against_rest, area, positive))
