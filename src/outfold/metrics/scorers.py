"""Any scikit-learn scorer as a metric, applied to predictions that already exist."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from outfold.arrays import Array, one_hot
from outfold.metrics.contract import SMALLEST_PROBABILITY, Metric
from outfold.metrics.for_classes import confusion
from outfold.target import Target

_NEED_POSITIVE_PREDICTIONS = ("_log_error", "_deviance")


class ScorerMetric(Metric):
    def __init__(self, scorer: Any, target: Target) -> None:
        """Tries the scorer on a few rows, to fail early and to see what it asks of a model."""
        self._scorer = get_scorer(scorer)
        self._is_named = isinstance(scorer, str)
        self.greater_is_better = not (self._is_named and scorer.startswith("neg_"))
        self.name = scorer.removeprefix("neg_") if self._is_named else "score"
        rows = np.unique(target.values, return_index=True)[1][: max(target.width, 3)]
        sample = Target(np.tile(target.values[rows], 2), target.classes)
        if target.weights is not None:
            sample = replace(sample, weights=np.ones(len(sample)))
        replay = self._replay(sample)
        try:
            self._call(replay, sample, sample.matrix())
        except (ValueError, AttributeError, TypeError) as error:
            message = f"The metric {self.name!r} cannot score this target: {error}"
            raise ValueError(message) from error
        self.on_labels = isinstance(replay, _ReplayClassifier) and not replay.gave_probabilities
        self.counts_cells = self.on_labels and self._depends_only_on_counts(target)

    def _depends_only_on_counts(self, target: Target) -> bool:
        truth, guesses = np.random.default_rng(0).integers(target.width, size=(2, 8 * target.width))
        trial, predictions = Target(truth, target.classes), one_hot(guesses, target.width)
        try:
            by_cell = self._score_cells(trial, predictions)
        except TypeError:  # it takes no sample_weight
            return False
        return bool(np.isclose(by_cell, self._call(self._replay(trial), trial, predictions)))

    def _score_cells(self, target: Target, predictions: Array) -> float:
        """One weighted row for each cell of the confusion matrix, as scorers are slow on many."""
        counts = confusion(target, predictions)
        true, named = np.nonzero(counts)
        cells = Target(true, target.classes, counts[true, named])
        return self._call(self._replay(cells), cells, one_hot(named, target.width))

    def score(self, target: Target, predictions: Array) -> float:
        if self.counts_cells:
            return self._score_cells(target, predictions)
        return self._call(self._replay(target), target, predictions)

    def constant(self, target: Target) -> Array:
        if not target.is_regression:
            return super().constant(target)
        options = np.append(target.baseline(), target.quantiles(np.linspace(0.1, 0.9, 5)))
        return self._best_of(options[:, None], target)

    def _replay(self, target: Target) -> BaseEstimator:
        if target.classes is None:
            return _ReplayRegressor()
        # Named scorers such as "recall" take class 1 as positive, whatever the user calls it.
        labels = np.arange(target.width) if self._is_named else target.classes
        present = np.unique(target.values)
        return _ReplayClassifier(labels, present if len(present) > 1 else np.arange(target.width))

    def _call(self, replay: BaseEstimator, target: Target, predictions: Array) -> float:
        if self.name.endswith(_NEED_POSITIVE_PREDICTIONS):
            predictions = np.maximum(predictions, SMALLEST_PROBABILITY)
        truth = target.values if self._is_named else target.labels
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
        self.gave_probabilities = False

    def predict(self, predictions: Array) -> Array:
        return self.labels[predictions.argmax(axis=1)]

    def predict_proba(self, predictions: Array) -> Array:
        self.gave_probabilities = True
        if len(self.present) == len(self.labels):
            return predictions
        kept = predictions[:, self.present] + SMALLEST_PROBABILITY
        return kept / kept.sum(axis=1, keepdims=True)
