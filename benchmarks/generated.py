"""Seeded kinds of table, most of them ones that some simple model suits very well."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from benchmarks.protocol import Split

TEST_ROWS = 3000
Random = np.random.Generator


@dataclass(frozen=True)
class Kind:
    """`make(random, rows)` gives the columns and the target, whole numbers if it is classes."""

    make: Callable[[Random, int], tuple]
    rows: int
    test_rows: int
    time_column: str | None


KINDS: dict[str, Kind] = {}


def kind(rows: int, test_rows: int = TEST_ROWS, time_column: str | None = None):
    def register(make):
        KINDS[make.__name__] = Kind(make, rows, test_rows, time_column)
        return make

    return register


def in_time(rows: int):
    """Tested on the next quarter as many rows."""
    return kind(rows, rows // 4, "when")


def generate(name: str, seed: int) -> Split:
    each = KINDS[name]
    X, y = each.make(np.random.default_rng([seed, *name.encode()]), each.rows + each.test_rows)
    X = pd.DataFrame(X).rename(columns=lambda at: at if isinstance(at, str) else f"x{at}")
    y, n, task = np.asarray(y), each.rows, "regression"
    if y.dtype.kind in "bi":
        is_known = np.isin(y, y[:n])  # no model can name a class that it has never seen
        X, y = X[is_known], np.unique(y[is_known], return_inverse=True)[1]
        task = "binary" if y.max() == 1 else "multiclass"
    return Split(task, X[:n], X[n:], y[:n], y[n:], each.time_column)


def words(codes: np.ndarray) -> np.ndarray:
    return np.char.add("v", codes.astype(str))


def coin(r: Random, log_odds: np.ndarray) -> np.ndarray:
    return r.random(len(log_odds)) < expit(log_odds)


def dice(r: Random, scores: np.ndarray) -> np.ndarray:
    return (softmax(scores, axis=1).cumsum(axis=1) < r.random((len(scores), 1))).sum(axis=1)


def correlated(r: Random, n: int, width: int, rho: float) -> np.ndarray:
    return np.sqrt(rho) * r.normal(size=(n, 1)) + np.sqrt(1 - rho) * r.normal(size=(n, width))


# Sums, ratios and products


@kind(700)
def profit(r, n):
    sales = r.lognormal(10, 1, n)
    cost = sales * r.uniform(0.6, 1, n)
    return {"sales": sales, "cost": cost}, sales - cost + r.normal(0, 100, n)


@kind(3000)
def skewed_sum(r, n):
    X = r.lognormal(0, 1.5, (n, 8))
    return X, X @ r.uniform(0.5, 2, 8) + r.normal(size=n)


@kind(2000)
def heavy_tailed_sum(r, n):
    X = r.standard_t(1.5, (n, 6))
    return X, X @ r.normal(size=6) + r.normal(size=n)


@kind(1000)
def invoice_identity(r, n):
    parts = r.lognormal([8, 6, 3, 5], 1.2, (n, 4)).round(2)
    X = pd.DataFrame(parts, columns=["net", "tax", "postage", "discount"])
    X["region"], X["items"] = words(r.integers(6, size=n)), r.poisson(3, n)
    return X, parts @ [1, 1, 1, -1]


@kind(400)
def totals_among_rows(r, n):
    X = r.lognormal(8, 0.6, (n, 1)) * r.uniform(0.1, 1, (n, 10))
    y = X[:, :3].sum(axis=1) + r.normal(0, 30, n)
    for row in range(25, n, 26):
        X[row], y[row] = X[row - 25 : row].sum(axis=0), y[row - 25 : row].sum()
    return X, y


@kind(1500)
def product(r, n):
    X = r.lognormal(1, 0.7, (n, 5))
    return X, X[:, :3].prod(axis=1) * r.lognormal(0, 0.05, n)


@kind(1500)
def ratio(r, n):
    X = r.lognormal([4, 2, 0, 0], 0.8, (n, 4))
    return X, X[:, 0] / X[:, 1] * r.lognormal(0, 0.03, n)


@kind(2000)
def power_law_with_levels(r, n):
    X, town = pd.DataFrame(r.lognormal(2, 0.9, (n, 4))), r.integers(25, size=n)
    logs = np.log(X) @ [0.7, 0.4, -0.5, 0] + r.normal(0, 0.4, 25)[town] + r.normal(0, 0.25, n)
    return X.assign(town=words(town)), np.exp(logs)


@kind(1000)
def exponential(r, n):
    X = r.normal(size=(n, 6))
    return X, np.exp(X @ r.normal(0, 0.4, 6) + r.normal(0, 0.1, n))


@kind(1000)
def sum_of_logs(r, n):
    X = r.lognormal(3, 2, (n, 6))
    return X, np.log(X) @ r.normal(size=6) + r.normal(0, 0.3, n)


@kind(2000)
def skewed_sum_and_a_step(r, n):
    X = r.lognormal(0, 1.2, (n, 6))
    return X, X[:, :4].sum(axis=1) + 3 * (X[:, 4] > 1) * (X[:, 5] > 1) + r.normal(0, 0.5, n)


@kind(1500)
def skewed_sum_with_blanks(r, n):
    X = r.lognormal(2, 1.2, (n, 6))
    X[r.random(X.shape) < 0.3] = 0
    y = X.sum(axis=1) + r.normal(size=n)
    X[:, 3:][X[:, 3:] == 0] = np.nan
    return X, y


@kind(2000)
def odds_from_a_difference(r, n):
    income = r.lognormal(10, 1, n)
    spending = income + r.normal(0, 2000, n)
    X = {"income": income, "spending": spending, "age": r.uniform(20, 70, n)}
    return X, coin(r, (spending - income) / 500)


@kind(2000)
def odds_from_a_ratio(r, n):
    X = r.lognormal(5, 2, (n, 1)) * r.lognormal(0, 0.4, (n, 5))
    return X, coin(r, 6 * np.log(X[:, 0] / X[:, 1]))


@kind(40_000)
def large_skewed_sum(r, n):
    X = r.pareto(2.5, (n, 30))
    return X, X @ r.normal(size=30) + r.normal(0, 0.3, n)


# Categories


def _additive(r, n, sizes):
    codes = [r.integers(size, size=n) for size in sizes]
    effect = sum(r.normal(size=size)[each] for size, each in zip(sizes, codes, strict=True))
    return pd.DataFrame(dict(enumerate(map(words, codes)))), effect


@kind(20_000)
def thousands_of_levels(r, n):
    X, effect = _additive(r, n, [3000, 1500, 400])
    return X, effect + r.normal(0, 0.5, n)


@kind(4000)
def hundreds_of_levels(r, n):
    X, effect = _additive(r, n, [300, 200, 150, 100, 50, 5])
    X["size"] = r.normal(size=n)
    return X, effect + X["size"] + r.normal(0, 0.3, n)


@kind(20_000)
def odds_from_many_levels(r, n):
    X, effect = _additive(r, n, [1000, 600, 300, 100])
    return X, coin(r, 1.5 * effect)


@kind(8000)
def classes_from_many_levels(r, n):
    codes = r.integers(200, size=(n, 4))
    return words(codes), dice(r, r.normal(0, 1.5, (4, 200, 10))[range(4), codes].sum(axis=1))


@kind(10_000)
def long_tailed_levels(r, n):
    codes = r.zipf(1.2, (n, 3)) % 5000
    return words(codes), r.normal(size=(3, 5000))[range(3), codes].sum(axis=1) + r.normal(0, 0.4, n)


@kind(3000)
def crossed_levels(r, n):
    codes = r.integers(6, size=(n, 6))
    return words(codes), r.normal(size=(6, 6, 6))[*codes.T[:3]] + r.normal(0, 0.5, n)


@kind(2000)
def parity(r, n):
    codes = r.integers(2, size=(n, 10))
    return words(codes), coin(r, 6 * (codes[:, :3].sum(axis=1) % 2 - 0.5))


@kind(3000)
def slope_by_level(r, n):
    shop, units = r.integers(12, size=n), r.lognormal(3, 1, n)
    return {"shop": words(shop), "units": units}, units * r.uniform(1, 9, 12)[shop] + r.normal(
        size=n
    )


# Many classes, rare ones, and nearly separable ones


def _blobs(r, n, n_classes, width, spread):
    y = r.integers(n_classes, size=n)
    return r.normal(size=(n_classes, width))[y] + spread * r.normal(size=(n, width)), y


@kind(6000)
def classes_300(r, n):
    X, y = _blobs(r, n, 300, 12, 0.7)
    return X @ r.normal(size=(12, 12)), y


@kind(15_000)
def classes_1000(r, n):
    return _blobs(r, n, 1000, 20, 0.8)


@kind(3000)
def classes_of_unequal_size(r, n):
    y = np.minimum(r.zipf(1.4, n), 60)
    return r.normal(size=(61, 15))[y] + r.normal(size=(n, 15)), y


@kind(10_000, 30_000)
def rare_positives(r, n):
    X = r.normal(size=(n, 20))
    return X, coin(r, X[:, :5] @ r.normal(0, 0.7, 5) - 6)


@kind(1000, 20_000)
def a_handful_of_positives(r, n):
    X = r.normal(size=(n, 8))
    return X, coin(r, X[:, 0] + X[:, 1] - 5)


@kind(1000, 20_000)
def nearly_separable(r, n):
    X = r.normal(size=(n, 10))
    return X, coin(r, 8 * X @ r.normal(size=10))


@kind(1000, 20_000)
def nearly_separable_classes(r, n):
    return _blobs(r, n, 7, 16, 0.9)


@kind(2000)
def softmax_of_many_numbers(r, n):
    X = r.normal(size=(n, 60))
    return X, dice(r, X @ r.normal(0, 0.4, (60, 5)))


# Few rows


@kind(30)
def rows_30(r, n):
    X = r.normal(size=(n, 3))
    return X, X @ [2, -1, 0.5] + r.normal(0, 0.5, n)


@kind(50)
def rows_50_noisy(r, n):
    X = correlated(r, n, 10, 0.4)
    return X, X @ r.normal(0, 0.5, 10) + r.normal(0, 1.5, n)


@kind(60)
def rows_60_sparse(r, n):
    X = r.normal(size=(n, 40))
    return X, X[:, :3] @ [2, -1.5, 1] + r.normal(0, 0.7, n)


@kind(40)
def rows_40_product(r, n):
    X = r.lognormal(1, 0.5, (n, 3))
    return X, X[:, 0] ** 2 * X[:, 1] * r.lognormal(0, 0.1, n)


@kind(50)
def rows_50_two_classes(r, n):
    X = r.normal(size=(n, 5))
    return X, coin(r, X @ [2, -1.5, 1, 0, 0])


@kind(60)
def rows_60_three_classes(r, n):
    return _blobs(r, n, 3, 6, 1.2)


# Wide tables


def _spectra(r, n):
    amounts, grid = r.uniform(size=(n, 8)), np.linspace(0, 1, 600)
    peaks = np.exp(-(((grid - r.uniform(size=(8, 1))) / r.uniform(0.03, 0.15, (8, 1))) ** 2))
    drift = r.normal(0, 2, (n, 1)) + r.normal(size=(n, 1)) * grid
    return amounts @ peaks + drift + r.normal(0, 0.01, (n, 600)), amounts


@kind(200, 1000)
def spectra(r, n):
    X, amounts = _spectra(r, n)
    return X, amounts[:, 0] + r.normal(0, 0.01, n)


@kind(300, 1500)
def spectra_classes(r, n):
    X, amounts = _spectra(r, n)
    return X, coin(r, 15 * (amounts[:, 0] - amounts[:, 1]))


@kind(500, 1000)
def few_of_5000_numbers(r, n):
    X = r.normal(size=(n, 5000))
    return X, X[:, :6] @ [2, -1.5, 1, 0.7, -0.5, 0.3] + r.normal(size=n)


@kind(600, 1000)
def curves_among_5000_numbers(r, n):
    X = r.normal(size=(n, 5000))
    return X, X[:, 0] ** 2 + 2 * (X[:, 1] > 0.5) + np.sin(2 * X[:, 2]) + r.normal(0, 0.5, n)


@kind(400, 1000)
def odds_from_few_of_5000(r, n):
    X = r.normal(size=(n, 5000))
    return X, coin(r, X[:, :4] @ [2, -2, 1.5, 1])


@kind(500, 1000)
def few_of_5000_categories(r, n):
    codes = r.integers(4, size=(n, 5000))
    y = 2.0 * (codes[:, 0] == 0) + np.array([-1, 0, 0.5, 1])[codes[:, 1]] + r.normal(size=n)
    return np.array(list("abcd"))[codes], y


@kind(1000, 1000)
def many_weak_signals(r, n):
    X = r.normal(size=(n, 400))
    return X, X @ r.normal(0, 0.1, 400) + r.normal(size=n)


@kind(400, 1000)
def some_of_1000_correlated(r, n):
    X = correlated(r, n, 1000, 0.5)
    return X, X[:, :30] @ r.normal(size=30) + r.normal(0, 1.5, n)


# Tables that suit neighbours or trees, and none


@kind(3000)
def chequerboard(r, n):
    X = r.uniform(0, 6, (n, 2)) @ [[0.8, 0.6], [-0.6, 0.8]]
    return X, coin(r, 8 * (np.floor(X @ [[0.8, -0.6], [0.6, 0.8]]).sum(axis=1) % 2 - 0.5))


@kind(3000)
def many_clusters(r, n):
    X, cluster = _blobs(r, n, 200, 30, 0.6)
    return X, r.normal(size=200)[cluster] + r.normal(0, 0.2, n)


@kind(3000)
def rules(r, n):
    X = r.uniform(size=(n, 12))
    y = 5.0 * (X[:, 0] > 0.7) * (X[:, 1] < 0.4) + 2 * (X[:, 2] > 0.5) - 3 * (X[:, 3] > 0.9)
    return X, y + r.normal(0, 0.2, n)


@kind(3000)
def counts(r, n):
    X = r.normal(size=(n, 6))
    return X, r.poisson(np.exp(X @ r.normal(0, 0.4, 6))).astype(float)


@kind(1000)
def wild_errors(r, n):
    X = r.normal(size=(n, 8))
    return X, X @ r.normal(size=8) + r.standard_t(2.2, n)


@kind(500)
def pure_noise(r, n):
    return r.normal(size=(n, 20)), r.normal(size=n)


# Rows in time order


def _days(r, n, per_day=1):
    days = np.arange(n) // per_day
    X = pd.DataFrame(r.normal(size=(n, 3)))
    return X.assign(when=np.datetime64("2019-01-01") + days.astype("m8[D]")), days


@in_time(2000)
def trend(r, n):
    X = pd.DataFrame(r.normal(size=(n, 4))).assign(when=np.arange(n))
    return X, 2 * X[0] + X[1] + 0.01 * X["when"] + r.normal(0, 0.5, n)


@in_time(800)
def trend_and_weekdays(r, n):
    X, days = _days(r, n)
    return X, 0.02 * days + r.normal(0, 2, 7)[days % 7] + X[0] + r.normal(0, 0.5, n)


@in_time(1200)
def trend_and_seasons(r, n):
    X, days = _days(r, n)
    return X, 0.005 * days + 3 * np.sin(days * 2 * np.pi / 365.25) + X[0] + r.normal(0, 0.7, n)


@in_time(4000)
def trend_and_interaction(r, n):
    X, days = _days(r, n, 5)
    return X, 0.01 * days + 2 * X[0] * X[1] + np.abs(X[2]) + r.normal(0, 0.5, n)


@in_time(1000)
def growth(r, n):
    X, days = _days(r, n)
    return X, 100 * np.exp(0.002 * days + 0.2 * X[0] + 0.3 * (days % 7 > 4) + r.normal(0, 0.05, n))


@in_time(3000)
def level_shift(r, n):
    X, days = _days(r, n, 3)
    return X, 4.0 * (days > r.integers(300, 850)) + X[0] - X[1] + r.normal(0, 0.7, n)


@in_time(2000)
def trend_that_ends(r, n):
    X, days = _days(r, n, 2)
    return X, 0.02 * np.minimum(days, 600) + X[0] + r.normal(0, 0.7, n)


@in_time(6000)
def new_levels(r, n):
    X, days = _days(r, n, 10)
    item = np.maximum(days // 3 - r.integers(120, size=n), 0)
    y = r.normal(size=item.max() + 1)[item] + X[0] + 0.5 * X[1] ** 2 + r.normal(0, 0.5, n)
    return X.assign(item=words(item)), y


@in_time(3000)
def rising_inputs(r, n):
    X, days = _days(r, n, 3)
    X[0] += days / 100
    return X, 2 * X[0] - X[1] + r.normal(0, 0.5, n)


@in_time(5000)
def drifting_odds(r, n):
    X, days = _days(r, n, 5)
    return X, coin(r, 1.5 * X[0] - X[1] + (days - 700) / 200)
