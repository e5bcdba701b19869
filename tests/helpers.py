"""Small tables, and estimators that reveal what they were given."""

import datetime
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_classification, make_regression

NEEDS_BOOSTERS = pytest.mark.skipif(
    not (find_spec("xgboost") and find_spec("catboost")), reason="needs XGBoost and CatBoost"
)


def with_boosters(*values):
    """A test's parameters that need the extras."""
    return pytest.param(*values, marks=NEEDS_BOOSTERS)


def xgboost_model(kind, **settings):
    return find_spec("xgboost") and getattr(import_module("xgboost"), kind)(**settings)


def classes(n_rows=150, n_classes=2):
    return make_classification(
        n_rows, 6, n_informative=4, n_redundant=0, n_classes=n_classes, random_state=0
    )


def values(n_rows=120):
    return make_regression(n_rows, 4, noise=10, random_state=0)


def numbered(n_rows):
    """One feature, the row's number."""
    return np.arange(n_rows, dtype=float)[:, None], np.random.default_rng(0).normal(size=n_rows)


def shop(n_rows, seed=0):
    """Columns of every kind, each of which moves the target."""
    random = np.random.default_rng(seed)
    price, member = random.normal(size=n_rows), random.random(n_rows) < 0.5
    store, day = random.integers(50, size=n_rows), random.integers(200, size=n_rows)
    mood = random.choice(["great", "awful"], n_rows)
    columns = {
        "price [€]": [None if row % 10 == 0 else each for row, each in enumerate(price.tolist())],
        'store, "code"': [f"{each:03}" for each in store],
        "member": member.tolist(),
        "day": [datetime.datetime(2024, 1, 1) + datetime.timedelta(int(each)) for each in day],
        "review": [f"an {each} visit number {random.integers(999)}" for each in mood],
        "id": [f"id{row}" for row in range(n_rows)],
        "constant": [1] * n_rows,
    }
    price[::10] = 0
    return columns, price + store % 2 + member + 2 * (day % 7 >= 5) + (mood == "great")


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
