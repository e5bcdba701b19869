"""The cheapest few models whose blend predicts nearly what the whole blend does.

The smaller blend is fitted to the whole one's out-of-fold predictions, not to the labels, so
choosing it cannot overfit. How far the two are apart is, to second order, the rise in loss.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from outfold.arrays import Array, sample_rows
from outfold.combiners.pool import Pool
from outfold.deferred import nnls
from outfold.metrics.for_classes import LOG_LOSS
from outfold.oof import OutOfFold

_MOST_CELLS = 12_000
# Of what no other candidate explains of one, about this share differs from seed to seed.
_NOISE_SHARE = 0.5
_MOST_NOISE = 0.1  # of the loss
_THRIFTS = (1, 0.5, 0)  # the power of its cost by which a step's gain is divided


@dataclass(frozen=True)
class Price:
    """What the first 1, 2, ... models of a candidate's bag cost, and their shares of it."""

    costs: Array
    shares: Array


@dataclass(frozen=True)
class Choice:
    weights: dict[str, float]
    sizes: dict[str, int]  # the models to keep of each member's bag
    excess: float  # the expected rise in loss, as a share of it
    cost: float


class Imitation:
    """`is_anchored` says that the pool gives the baseline whatever its weights lack of one."""

    def __init__(self, pool: Pool, table: OutOfFold, is_anchored: bool) -> None:
        target = table.target
        table = table.take(sample_rows(len(target), max(_MOST_CELLS // target.width, 500)))
        self._names = list(table.predictions)
        self._weights = np.array([pool.weights_.get(name, 0.0) for name in self._names])
        outputs = np.array([pool.on_scale(each) for each in table.predictions.values()], float)
        outputs -= pool.on_scale(target.baseline()) * is_anchored
        blended, sample = pool.combine(table.predictions), table.target
        curvature = sample.unit_weights[:, None] / len(sample)
        if target.is_regression:
            errors = pool.on_scale(blended) - pool.on_scale(sample.matrix())
            loss = float((curvature * errors**2).sum())
        else:
            outputs -= (outputs * blended).sum(axis=2, keepdims=True)
            curvature, loss = curvature * blended, LOG_LOSS.score(sample, blended)
        flat = (outputs * np.sqrt(curvature)).reshape(len(outputs), -1)
        gram = flat @ flat.T / (2 * max(loss, 1e-12 * float(np.square(flat).sum()), 1e-300))
        self._gram = gram + np.diag(1e-10 * gram.diagonal() + 1e-12)
        unexplained = 1 / np.linalg.inv(self._gram).diagonal()
        self._noise = np.clip(_NOISE_SHARE * unexplained, 0, _MOST_NOISE / 2)

    def choose(
        self, prices: Mapping[str, Price], allowance: float = math.inf, negligible: float = 0
    ) -> Choice:
        """The closest within `allowance`; or the cheapest whose excess is `negligible`."""
        known = {name: prices[name] for name in self._names if name in prices}
        choices = [self._grow(known, allowance, negligible, thrift) for thrift in _THRIFTS]
        return min(choices, key=lambda each: (max(each.excess, negligible), each.cost))

    def _grow(
        self, prices: Mapping[str, Price], allowance: float, negligible: float, thrift: float
    ) -> Choice:
        """Add one model at a time: a new member's first, or another of a member's bag."""
        at = np.array([self._names.index(name) for name in prices])
        gram, pull = self._gram[np.ix_(at, at)], self._gram[at] @ self._weights
        whole = self._weights @ self._gram @ self._weights
        costs, noises = _by_size(list(prices.values()))
        noises *= self._noise[at, None]
        each = np.arange(len(at))
        sizes, weights, is_out = np.zeros(len(at), int), np.zeros(len(at)), np.zeros(len(at), bool)
        while True:
            noise, cost = noises[each, sizes], costs[each, sizes].sum()
            excess = whole - 2 * pull @ weights + weights @ gram @ weights + noise @ weights**2
            chosen = np.flatnonzero(sizes)
            explained = np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[chosen]) * gram[chosen]
            own = np.maximum(gram.diagonal() - explained.sum(axis=0), 1e-300) + noises[:, 1]
            gains = np.maximum(pull - gram @ weights, 0) ** 2 / own
            gains[chosen] = (weights**2 * (noise - noises[each, sizes + 1]))[chosen]
            extra = costs[each, sizes + 1] - costs[each, sizes]
            is_open = np.isfinite(extra) & (cost + extra <= allowance) & ~is_out & (gains > 0)
            if len(chosen) and (excess <= negligible or not is_open.any()):
                break
            values = np.where(is_open, gains / np.maximum(extra, 1e-9) ** thrift, -1)
            sizes[values.argmax() if is_open.any() else extra.argmin()] += 1
            chosen = np.flatnonzero(sizes)
            root = np.linalg.cholesky(gram[np.ix_(chosen, chosen)])
            weights[chosen] = nnls(root.T, np.linalg.solve(root, pull[chosen]))[0]
            if weights.any():
                is_out |= (sizes > 0) & (weights == 0)
                sizes[is_out] = 0
        kept = {name: n for n, name in enumerate(prices) if sizes[n]}
        return Choice(
            {name: float(weights[n]) for name, n in kept.items()},
            {name: int(sizes[n]) for name, n in kept.items()},
            float(excess),
            float(cost),
        )


def _by_size(prices: list[Price]) -> tuple[Array, Array]:
    """By candidate and number of models: the cost, and the noise beyond that of its whole bag."""
    width = max(len(each.costs) for each in prices) + 2
    costs, noises = np.full((len(prices), width), np.inf), np.zeros((len(prices), width))
    costs[:, 0] = 0
    for row, each in enumerate(prices):
        left = np.cumsum(each.shares**2) / np.cumsum(each.shares) ** 2
        costs[row, 1 : len(left) + 1], noises[row, 1 : len(left) + 1] = each.costs, left - left[-1]
    return costs, noises
