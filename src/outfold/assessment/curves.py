"""Summaries of held-out predictions for the report. None of them holds a single row."""

import numpy as np

from outfold.arrays import Array
from outfold.assessment.estimate import CrossFit
from outfold.metrics.for_classes import confusion, rank_counts
from outfold.target import Target

_N_BINS = 12
_ROWS_PER_BIN = 25
_N_ROC_POINTS = 100
_N_RESIDUAL_BINS = 31
_MOST_CLASSES = 10


def summarise(fit: CrossFit, has_probabilities: bool, positive: int) -> dict[str, Array]:
    """By name, arrays whose first row is the x of a plot; and the confusion matrix."""
    target, predictions = fit.target, fit.predictions
    if not len(target):
        return {}
    if target.is_regression:
        return _residual_curves(predictions[:, 0], target)
    commonest = np.sort(target.commonest(_MOST_CLASSES))
    counts = confusion(Target(target.values, target.classes), fit.decisions)
    curves = {"confusion": counts[np.ix_(commonest, commonest)], "confusion_classes": commonest}
    if has_probabilities:
        classes = np.ones(len(target), int) if target.width == 2 else predictions.argmax(axis=1)
        claimed = predictions[np.arange(len(target)), classes]
        curves["calibration"] = _binned_means(claimed, target.values == classes, target)
    if has_probabilities and np.ptp(target.values):
        curves["roc"] = _roc(target, predictions)
        if target.width == 2:
            curves["precision_recall"] = _precision_recall(target, predictions, positive)
    return curves


def _precision_recall(target: Target, predictions: Array, positive: int) -> Array:
    true, false = rank_counts(target, predictions, positive)
    at = np.unique(true.searchsorted(np.linspace(0.02, 1, _N_ROC_POINTS // 2) * true[-1]))
    return np.array([true[at] / true[-1], true[at] / (true + false)[at]])


def _roc(target: Target, predictions: Array) -> Array:
    """With more than two classes, the mean of each class's curve against the rest."""
    grid, heights = np.linspace(0, 1, _N_ROC_POINTS) ** 2, []
    for positive in [1] if target.width == 2 else np.unique(target.values).tolist():
        true, false = rank_counts(target, predictions, positive)
        heights.append(
            np.interp(grid, np.append(0, false / false[-1]), np.append(0, true / true[-1]))
        )
    return np.array([np.append(0, grid), np.append(0, np.mean(heights, axis=0))])


def _bins(values: Array) -> list[Array]:
    count = np.clip(len(values) // _ROWS_PER_BIN, 1, _N_BINS)
    return np.array_split(np.argsort(values, kind="stable"), count)


def _binned_means(x: Array, y: Array, target: Target) -> Array:
    pairs, weights = np.array([x, y]), target.unit_weights
    return np.column_stack([np.average(pairs[:, rows], 1, weights[rows]) for rows in _bins(x)])


def _residual_curves(predicted: Array, target: Target) -> dict[str, Array]:
    residuals = target.values - predicted
    means = _binned_means(predicted, target.values, target)
    spreads = [np.quantile(residuals[rows], [0.1, 0.5, 0.9]) for rows in _bins(predicted)]
    reach = float(np.quantile(np.abs(residuals), 0.99)) or 1.0
    counts, edges = np.histogram(
        np.clip(residuals, -reach, reach), _N_RESIDUAL_BINS, (-reach, reach)
    )
    return {
        "calibration": means,
        "residuals": np.vstack([means[0], np.transpose(spreads)]),
        "residual_counts": np.array([(edges[1:] + edges[:-1]) / 2, counts]),
    }
