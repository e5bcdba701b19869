"""What a `final_estimator` stands for, in every kind of stack."""

from dataclasses import dataclass, field, replace
from typing import Any

from outfold.arrays import Array
from outfold.combiners.combiner import Combiner
from outfold.combiners.for_metric import BestOfFamily, ForMetric
from outfold.combiners.greedy import GreedySelection
from outfold.combiners.meta_learner import default_meta_learner
from outfold.combiners.nonnegative import NonNegative
from outfold.deferred import clone
from outfold.ensemble.candidates import Origin
from outfold.learners.estimator import EstimatorLearner, learner_for
from outfold.metrics.contract import Metric
from outfold.metrics.for_classes import ACCURACY
from outfold.metrics.lookup import default_metric, smooth_metric
from outfold.oof import OutOfFold

BEST_OF_FAMILY, FINAL = "best_of_family", "final_estimator"


@dataclass(frozen=True)
class CombinerChoice:
    origin: Origin
    final_estimator: Any
    metric: Metric | None  # to follow; a hand-built stack need not have one
    seed: int
    is_monotone: bool = False
    passed_through: Any = None
    fit_params: dict[str, Any] = field(default_factory=dict)  # for a meta-learner
    groups: Array | None = None  # the user's own, not groups of copies, for a meta-learner

    def can_pool(self, table: OutOfFold) -> bool:
        """Whether weights alone can combine these outputs."""
        return _are_poolable(table) and self.passed_through is None

    def blend(self, metric: Metric, weights: dict[str, float] | None = None) -> ForMetric:
        return ForMetric(metric, weights, are_equals=self.origin is not Origin.SEARCH)

    def combiner(self, table: OutOfFold, is_checked: bool = True) -> Combiner | EstimatorLearner:
        """Without `is_checked`, the table need not list its candidates yet."""
        chosen, metric, target = self.final_estimator, self.metric, table.target
        if isinstance(chosen, str) and self.origin is Origin.SEARCH and metric:
            if chosen != BEST_OF_FAMILY:
                raise ValueError(f"The only name for final_estimator is {BEST_OF_FAMILY!r}.")
            return BestOfFamily(metric)
        if chosen is None and self.can_pool(table):
            return NonNegative() if metric is None else self.blend(metric)
        if chosen is None:
            chosen = default_meta_learner(target.is_regression, self.passed_through)
        if isinstance(chosen, GreedySelection) and chosen.metric is None and metric:
            chosen = clone(chosen).set_params(metric=smooth_metric(metric, target))
        if isinstance(chosen, Combiner):
            if is_checked or isinstance(chosen, GreedySelection):
                chosen.check(table.methods, target.is_regression)
            return chosen
        if self.is_monotone:
            raise ValueError("A meta-learner could break monotone. Use a built-in combiner.")
        if self.origin is not Origin.FOLD_LOOP:
            return learner_for(FINAL, chosen, target, seed=self.seed, method="predict_proba")
        target = replace(target, groups=self.groups)
        return learner_for(FINAL, chosen, target, seed=self.seed, fit_params=self.fit_params)

    def metric_for(self, layers: list[OutOfFold]) -> Metric:
        """The given one, or else one by which the members and the combiner can all be scored."""
        chosen, target = self.final_estimator, layers[-1].target
        gives_them = chosen is None or isinstance(chosen, Combiner | str)
        gives_them = gives_them or hasattr(chosen, "predict_proba")
        counts_votes = getattr(chosen, "voting", None) == "hard"
        is_smooth = target.is_regression or (
            gives_them and not counts_votes and all(map(_are_poolable, layers))
        )
        if self.metric is None:
            return default_metric(target) if is_smooth else ACCURACY
        if self.origin is Origin.FOLD_LOOP and not (is_smooth or self.metric is ACCURACY):
            raise ValueError(
                f"The metric {self.metric.name!r} needs probabilities from every member and from "
                "the combiner. Use 'accuracy', or estimators that have predict_proba."
            )
        return self.metric

    def judge_for(self, layers: list[OutOfFold]) -> Metric:
        """The metric by which members and columns are compared."""
        metric = self.metric_for(layers)
        is_smoothed = self.metric is not None and all(map(_are_poolable, layers))
        return smooth_metric(metric, layers[-1].target) if is_smoothed else metric


def _are_poolable(table: OutOfFold) -> bool:
    return table.target.is_regression or set(table.methods.values()) <= {"predict_proba"}
