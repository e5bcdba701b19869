"""How an automatic stack chooses the models that predict: all that matter, or those in time."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from outfold.arrays import Array
from outfold.assessment.estimate import CrossFit, cross_fit, on_common_rows
from outfold.columns.table import Table
from outfold.combiners.for_metric import ForMetric
from outfold.combiners.meta_learner import MetaModel
from outfold.combiners.pool import Pool
from outfold.combiners.prior import is_beyond_luck
from outfold.combiners.trimming import Choice, Imitation, Price
from outfold.estimators.automatic import latency
from outfold.estimators.automatic.deployed import Deployed
from outfold.estimators.base import Board, kept
from outfold.oof import OutOfFold

_NEGLIGIBLE = 5e-4  # of the loss
_HEADROOM = 0.85  # of a latency limit, as timings vary from run to run
_MOST_ATTEMPTS = 6
_STEP = 1.7  # between the frontier's latencies


@dataclass(frozen=True)
class _LatencyBudget:
    """Milliseconds for the members, and what each would take."""

    prices: dict[str, Price]
    milliseconds: float


class Trimmed(Deployed):
    final_estimator: Any
    max_latency_ms: float | None
    _everyone: OutOfFold
    _sample: Table
    _latency_budget: _LatencyBudget | None = None
    _imitations: dict[Any, Imitation]  # copies share it, as they all start from the same blends

    def _imitation(self, rows: Array) -> Imitation:
        key = (*self._table.predictions, self._metric.name, hash(rows.tobytes()))
        if key not in self._imitations:
            pool = ForMetric(self._metric).learn(self._table.take(rows))
            self._imitations[key] = self._imitation_of(pool, rows)
        return self._imitations[key]

    def _imitation_of(self, pool: Pool, rows: Array) -> Imitation:
        is_anchored = self._metric.objective.kind != "tweedie"
        return Imitation(pool, self._table.take(rows), is_anchored)

    def _pool_of(self, choice: Choice, rows: Array) -> Pool:
        weights = choice.weights | {
            name: 0.0 for name in self._table.predictions if name not in choice.weights
        }
        if any(choice.weights.values()):
            weights = {name: weights[name] for name in self._table.predictions}
        return ForMetric(self._metric, weights).learn(self._table.only(choice.weights).take(rows))

    def _in_time(self, rows: Array) -> Choice | None:
        allowance = self._latency_budget
        if allowance is None or not allowance.prices.keys() & self._table.predictions:
            return None
        return self._imitation(rows).choose(allowance.prices, allowance.milliseconds)

    def _combine_on(self, rows: Array) -> Pool | MetaModel:
        if (choice := self._in_time(rows)) is None:
            return super()._combine_on(rows)
        if self.final_estimator is None:
            return self._pool_of(choice, rows)
        chosen = self._copy_with(_table=self._table.only(choice.weights), _latency_budget=None)
        return chosen._combine_on(rows)

    def _final_combination(self, rows: Array) -> Pool | MetaModel:
        """Trimming what is negligible moves no score, so the estimate need not repeat it."""
        combination = self._combine_on(rows)
        choice = self._in_time(rows)
        if choice is None and self.final_estimator is None:
            assert isinstance(combination, Pool)
            prices = {name: latency.price_by_size(self._bags[name]) for name in combination.members}
            imitation = self._imitation_of(combination, rows)
            choice = imitation.choose(prices, negligible=_NEGLIGIBLE)
            combination = self._pool_of(choice, rows)
            if len(choice.weights) == 1 and any(choice.weights.values()):
                alone = ForMetric(self._metric).learn(self._table.only(choice.weights).take(rows))
                combination = replace(alone, weights_=combination.weights_ | alone.weights_)
        self._sizes = {} if choice is None else choice.sizes
        return combination

    @kept
    def _cross_fit(self) -> CrossFit:
        """A stack of one member is scored as that member, unless luck could have chosen it."""
        pool, scored = self._combination, self
        is_ours = self.final_estimator is None and isinstance(pool, Pool)
        if is_ours and len(pool.members) == 1:
            table, (name,) = self._table.only(pool.members), pool.members
            if is_beyond_luck(table.usable()):
                weights = {name: 1.0} if self.weights_[name] == 1 else None
                combiner = ForMetric(self._metric, weights)
                scored = self._copy_with(
                    _table=table, final_estimator=combiner, _latency_budget=None
                )
        return cross_fit(self._table, self._metric, scored._cross_predict)

    def _prices(self, only_at_hand: bool) -> dict[str, Price]:
        members = self._combination.members
        return {
            name: latency.price_by_clock(self._bags[name], self._sample, name in members)
            for name in self._everyone.predictions
            if name in members or not only_at_hand or self._bags[name].is_at_hand
        }

    def _single_rows(self) -> list[Any]:
        assert self._held_out is not None
        is_raw = self._sample.raw is not None  # such an estimator may need the frame's own dtypes
        return latency.single_rows(self._held_out[0], self._schema.are_named, is_raw)

    @property
    @kept
    def latency_ms_(self) -> float:
        """The median time for one row as a dict, on the machine that fitted the model."""
        return latency.median_ms(self.predict, self._single_rows() * 2)

    def _allowed(self, prices: dict[str, Price], milliseconds: float) -> Self:
        allowance = _LatencyBudget(prices, milliseconds)
        twin = self._copy_with(_table=self._everyone, _latency_budget=allowance, _correction=None)
        twin._fit_combiner()
        return twin

    def _cost(self, prices: dict[str, Price]) -> float:
        sizes = {name: len(bag.models) for name, bag in self._member_bags().items()}
        return sum(prices[name].costs[size - 1] for name, size in sizes.items() if name in prices)

    def _within(self, limit: float) -> Self:
        """The best stack that is measured to meet the limit, or else the fastest."""
        goal = _HEADROOM * limit
        if self.latency_ms_ <= goal:
            return self
        prices = self._prices(only_at_hand=False)
        cheapest = min(each.costs[0] for each in prices.values())
        milliseconds = goal - latency.median_ms(self._encode, self._single_rows())
        for attempt in range(_MOST_ATTEMPTS):
            twin = self._allowed(prices, milliseconds if attempt < _MOST_ATTEMPTS - 1 else 0)
            if twin.latency_ms_ <= goal or milliseconds <= cheapest:
                break
            milliseconds = twin._cost(prices) * min(goal / twin.latency_ms_, 0.95) ** (1 + attempt)
        return twin

    def frontier(self) -> pd.DataFrame:
        """One row's latency and the estimate, of the whole stack and of the best faster ones.

        `recombine(max_latency_ms=...)` gives the best one within a limit.
        """
        check_is_fitted(self)
        return pd.DataFrame(self._made_frontier())

    def _unlimited(self) -> Self:
        raise NotImplementedError

    @kept
    def _made_frontier(self) -> Board:
        whole = self._unlimited()
        prices = whole._prices(only_at_hand=True)
        cheapest = min(each.costs[0] for each in prices.values())
        count = math.ceil(math.log(max(whole._cost(prices) / cheapest, 1), _STEP))
        stacks = [whole._allowed(prices, cheapest * _STEP**step) for step in range(count)]
        smaller = {str(each._sizes): each for each in stacks if each._sizes != whole._sizes}
        distinct = [*smaller.values(), whole]
        fits = on_common_rows([each._unseen(each._cross_fit()) for each in distinct])
        rows = [
            {
                "latency_ms": stack.latency_ms_,
                self._metric.name: fit.score(self._metric),
                "models": sum(len(bag.models) for bag in stack._member_bags().values()),
                "members": ", ".join(stack._combination.members),
            }
            for stack, fit in zip(distinct, fits, strict=True)
        ]
        table = pd.DataFrame(rows).sort_values("latency_ms")
        losses = table[self._metric.name] * (-1 if self._metric.greater_is_better else 1)
        is_better = ~(losses >= losses.cummin().shift()) | (table.index == len(rows) - 1)
        return dict(table[is_better].to_dict("list"))
