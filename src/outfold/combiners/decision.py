"""Which class to name. The probabilities stay as they are; only the choice leans on a metric."""

import numpy as np

from outfold.arrays import Array, sample_rows
from outfold.deferred import gaussian_filter1d
from outfold.metrics.contract import Metric
from outfold.metrics.for_classes import ACCURACY, BALANCED_ACCURACY
from outfold.target import Target

N_OPTIONS = 41
_MOST_CELLS = 100_000
_TRUST = 0.7


def with_class_factors(probabilities: Array, class_factors: Array | None) -> Array:
    """Scores whose largest is the class to name. A matrix has gains by true and named class."""
    if class_factors is None:
        return probabilities
    return (
        probabilities * class_factors if class_factors.ndim == 1 else probabilities @ class_factors
    )


def needs_class_factors(metric: Metric) -> bool:
    """For calibrated probabilities, the likeliest class is already the most accurate."""
    return metric.on_labels and metric.name != ACCURACY.name


def learn_class_factors(metric: Metric, target: Target, probabilities: Array) -> Array | None:
    """A factor for each class's probability, or None to name the likeliest class."""
    if not needs_class_factors(metric):
        return None
    if metric.name == BALANCED_ACCURACY.name:
        return 1 / target.baseline()  # exact, where a search could only miss
    rows = sample_rows(len(target), _MOST_CELLS // target.width)
    target, probabilities = target.take(rows), probabilities[rows]
    options = _options(target, probabilities)
    if metric.counts_cells and target.width == 2:
        target, probabilities = _with_soft_labels(target, probabilities)
    losses = [metric.loss(target, with_class_factors(probabilities, option)) for option in options]
    # One row more or less moves the score in steps, so the best stretch beats the best point.
    smoothed = gaussian_filter1d(np.nan_to_num(losses, nan=np.inf), 1, mode="nearest")
    ties = np.flatnonzero(smoothed <= smoothed.min() + 1e-12)
    return options[ties[len(ties) // 2]]


def _with_soft_labels(target: Target, probabilities: Array) -> tuple[Target, Array]:
    """Each row under both labels, weighted mostly by their probabilities, which are less noisy."""
    shares = (_TRUST * probabilities + (1 - _TRUST) * target.matrix()) * target.unit_weights[
        :, None
    ]
    both = Target(np.tile([0, 1], len(target)), target.classes, shares.ravel())
    return both, np.repeat(probabilities, 2, axis=0)


def _options(target: Target, probabilities: Array) -> Array:
    if target.width > 2:
        return target.baseline() ** -np.linspace(-0.5, 1.5, N_OPTIONS)[:, None]
    extremes = np.clip([probabilities[:, 1].min(), probabilities[:, 1].max()], 1e-4, 1 - 1e-4)
    low, high = np.log(extremes / (1 - extremes))
    return np.exp(-np.outer(np.linspace(low - 0.1, high + 0.1, N_OPTIONS), [0, 1]))
