"""Small estimators that reveal what they were given."""

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_classification, make_regression


def classes(n_rows=150, n_classes=2):
    return make_classification(
        n_rows, 6, n_informative=4, n_redundant=0, n_classes=n_classes, random_state=0
    )


def values(n_rows=120):
    return make_regression(n_rows, 4, noise=10, random_state=0)


def numbered(n_rows):
    """One feature, the row's number."""
    return np.arange(n_rows, dtype=float)[:, None], np.random.default_rng(0).normal(size=n_rows)


class Spy(RegressorMixin, BaseEstimator):
    """Remembers its training data, and predicts the largest value in its first column."""

    fits = 0

    def fit(self, X, y, sample_weight=None, extra=None):
        type(self).fits += 1
        self.X_, self.y_, self.weights_, self.extra_ = X, y, sample_weight, extra
        return self

    def predict(self, X):
        return np.full(X.shape[0], np.asarray(self.X_)[:, 0].max(), dtype=float)


class Column(RegressorMixin, BaseEstimator):
    """Predicts one of its input columns."""

    def __init__(self, position=0):
        self.position = position

    def fit(self, X, y, sample_weight=None):
        self.fitted_ = True
        return self

    def predict(self, X):
        return np.asarray(X)[:, self.position]
