"""From candidates to a stack. `combine` is behind fit, recombine, extract and the frontier."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.assessment.estimate import N_PARTS, CrossFit, cross_decided, cross_fit
from outfold.combiners.combiner import Combiner
from outfold.combiners.decision import learn_class_factors, needs_class_factors, with_class_factors
from outfold.combiners.meta_learner import MetaModel, fit_meta_learner
from outfold.combiners.pool import Pool
from outfold.combiners.prior import is_beyond_luck
from outfold.combiners.trimming import Choice, Imitation, Price
from outfold.deferred import safe_indexing
from outfold.ensemble import latency
from outfold.ensemble.candidates import Candidates, Origin
from outfold.ensemble.choice import CombinerChoice
from outfold.ensemble.predictor import Decision, Members, Predictor, decisions_of, has_probabilities
from outfold.metrics.contract import Metric
from outfold.oof import OutOfFold
from outfold.search.correction import Correction

_NEGLIGIBLE = 0.0015  # of the loss


@dataclass(frozen=True)
class LatencyBudget:
    """Milliseconds for the members, and what each would take."""

    prices: dict[str, Price]
    milliseconds: float


@dataclass(frozen=True)
class Combining:
    """One way to combine some of the candidates, which can be fitted on any of their rows."""

    candidates: Candidates
    choice: CombinerChoice
    table: OutOfFold
    budget: LatencyBudget | None = None
    fixed: Combiner | None = None  # gives the weights of a recipe

    @classmethod
    def of(cls, candidates: Candidates, choice: CombinerChoice) -> Combining:
        is_default = choice.final_estimator is None
        return cls(candidates, choice, candidates.contenders if is_default else candidates.table)

    @cached_property
    def metric(self) -> Metric:
        return self.choice.metric_for(self.candidates.layers)

    @property
    def is_default(self) -> bool:
        return all(each is None for each in (self.choice.final_estimator, self.fixed, self.budget))

    def learn(self, rows: Array) -> Pool | MetaModel:
        if not len(rows):
            raise ValueError("No held-out row has a positive weight, so nothing can be combined.")
        if (kept := self.models_in_budget(rows)) is not None:
            if self.choice.final_estimator is None:
                return self.pool_of(kept, rows)
            return replace(self, table=self.table.only(kept.weights), budget=None).learn(rows)
        combiner = self.choice.combiner(self.table)
        if isinstance(combiner, Combiner):
            return combiner.learn(self.table.take(rows))
        return fit_meta_learner(combiner, self.table, rows, self.choice.passed_through)

    def apply(self, combination: Pool | MetaModel, rows: Array) -> Array:
        return combination.combine(*self._inputs(combination, rows))

    def _inputs(self, combination: Pool | MetaModel, rows: Array) -> tuple[dict[str, Array], Any]:
        X = self.choice.passed_through
        outputs = self.table.only(combination.members).take(rows).predictions
        return outputs, None if X is None else safe_indexing(X, rows)

    def learn_class_factors(self, combination: Pool | MetaModel, rows: Array) -> Array | None:
        if not needs_class_factors(self.metric):
            return None
        return learn_class_factors(
            self.metric, self.table.target.take(rows), self.apply(combination, rows)
        )

    def cross_predict(self, train: Array, test: Array) -> tuple[Array, Array]:
        """Predictions for `test` from a combiner fitted on `train`, then with class factors."""
        candidates = self.candidates
        fitted_on = candidates.sampled(train, self.table, N_PARTS)
        combination = self.learn(fitted_on)
        inputs = self._inputs(combination, test)
        predictions = combination.combine(*inputs)
        factors = self.learn_class_factors(combination, fitted_on)
        decisions = decisions_of(combination, factors, predictions, *inputs)
        left_behind = candidates.table.predictions.keys() - self.table.predictions
        if self.table is candidates.contenders and left_behind:
            # The race's rows chose the contenders, so they are scored by a blend of everyone.
            raced = candidates.table.usable_rows()
            train, is_raced = train[np.isin(train, raced)], np.isin(test, raced)
            if len(train) and is_raced.any():
                everyone = replace(self, table=candidates.table)
                predictions[is_raced], decisions[is_raced] = everyone.cross_predict(
                    train, test[is_raced]
                )
        return predictions, decisions

    def models_in_budget(self, rows: Array) -> Choice | None:
        """The models whose blend comes closest to the whole one within any latency budget."""
        if self.budget is None or not self.budget.prices.keys() & self.table.predictions:
            return None
        cache = self.candidates.imitations
        key = (*self.table.predictions, self.metric.name, hash(rows.tobytes()))
        if key not in cache:
            pool = self.choice.blend(self.metric).learn(self.table.take(rows))
            cache[key] = self.imitation_of(pool, rows)
        return cache[key].choose(self.budget.prices, self.budget.milliseconds)

    def imitation_of(self, pool: Pool, rows: Array) -> Imitation:
        is_anchored = self.metric.objective.kind != "tweedie"
        return Imitation(pool, self.table.take(rows), is_anchored)

    def pool_of(self, kept: Choice, rows: Array) -> Pool:
        names = self.table.predictions
        weights = kept.weights | {name: 0.0 for name in names if name not in kept.weights}
        if any(kept.weights.values()):
            weights = {name: weights[name] for name in names}
        table = self.table.only(kept.weights).take(rows)
        return self.choice.blend(self.metric, weights).learn(table)


@dataclass(frozen=True)
class Stack:
    """A fitted combination, with the candidates that it came from."""

    combining: Combining
    combination: Pool | MetaModel
    decision: Decision
    sizes: dict[str, int]  # how many models of a member's bag predict, if not all
    correction: Correction | None = None

    @property
    def candidates(self) -> Candidates:
        return self.combining.candidates

    @property
    def weights(self) -> dict[str, float]:
        """Empty for a meta-learner."""
        return dict(self.combination.weights_) if isinstance(self.combination, Pool) else {}

    @property
    def n_rows(self) -> int:
        """That it learnt from. Members that were fitted in parts all drew on the same rows."""
        candidates, n_held_out = self.candidates, len(self.combining.table.usable_rows())
        in_parts = [
            candidates.n_fitted_on.get(name, 0) + n_held_out for name in self.combination.members
        ]
        return min(
            max(len(candidates.target), *in_parts), candidates.n_in_table or len(candidates.target)
        )

    @property
    def has_probabilities(self) -> bool:
        return has_probabilities(self.combination, self.decision)

    @cached_property
    def predictor(self) -> Predictor:
        members = all_members(self.candidates).only(self.combination.members, self.sizes)
        return Predictor(members, self.combination, self.decision, self.correction)

    @cached_property
    def cross_fit(self) -> CrossFit:
        """A search's stack of one member is scored as that, unless luck could have chosen it."""
        scored, names = self.combining, self.combination.members
        if _is_trimmed(scored) and len(names) == 1:
            table = scored.table.only(names)
            if is_beyond_luck(table.usable()):
                weights = {names[0]: 1.0} if self.weights[names[0]] == 1 else None
                blend = scored.choice.blend(scored.metric, weights)
                choice = replace(scored.choice, final_estimator=blend)
                scored = replace(scored, choice=choice, table=table, budget=None)
        return self.under_rule(cross_fit(self.combining.table, scored.metric, scored.cross_predict))

    def under_rule(self, fit: CrossFit) -> CrossFit:
        """With the classes that this stack's decision rule, if it has one, would name."""
        return fit if self.decision.rule is None else cross_decided(fit, self._decide)

    def cross_fit_alone(self, name: str, table: OutOfFold) -> CrossFit:
        """Of one candidate of any layer, on the table's rows, deciding as this stack does."""
        layer = next(each for each in self.candidates.layers if name in each.predictions)
        outputs, metric = layer.predictions[name], self.combining.metric

        def predict(train: Array, test: Array) -> tuple[Array, Array]:
            factors = learn_class_factors(metric, table.target.take(train), outputs[train])
            return outputs[test], with_class_factors(outputs[test], factors)

        fit = cross_fit(table, metric, predict)
        return self.under_rule(fit) if layer.methods[name] == "predict_proba" else fit

    def _decide(self, others: CrossFit, predictions: Array) -> Array:
        assert self.decision.rule is not None
        factors, _ = self.decision.rule.class_factors(others.target, others.predictions)
        return with_class_factors(predictions, factors)

    def cross_val_predictions(self) -> Array:
        """For every row of the table; NaN for one that was not held out."""
        target = self.combining.table.target
        values = np.full((len(target), target.width), np.nan)
        values[self.cross_fit.rows] = self.cross_fit.predictions
        return values

    def unseen(self, fit: CrossFit) -> CrossFit:
        """The part whose rows had no say in which candidates there are."""
        steering = self.candidates.steering
        return fit if steering is None else fit.within(~steering)

    @cached_property
    def latency_ms(self) -> float:
        """NaN unless X was a table."""
        rows = self.candidates.single_rows
        return latency.median_ms(self.predictor.predict, rows * 2) if rows else np.nan

    def loaded(self) -> Stack:
        """With its models fetched, so that it outlives any store or cluster that held them."""
        for name in self.combination.members:
            self.predictor.members.bags[name].loaded()
            self.candidates.fold_models[name].loaded()
        return self


def combine(combining: Combining) -> Stack:
    """Fit the combiner and the decision rule on all the rows that they may use."""
    rows = combining.candidates.rows_to_combine(combining.table)
    combination: Pool | MetaModel
    # A recipe's weights may have come from these very rows, so the estimate learns its own.
    if combining.fixed is not None and combining.budget is None:
        combination, kept = combining.fixed.learn(combining.table.take(rows)), None
    else:
        combination, kept = _with_models_kept(combining, rows)
    decision = Decision(
        combining.table.target.classes, combining.learn_class_factors(combination, rows)
    )
    return Stack(combining, combination, decision, {} if kept is None else kept.sizes)


def all_members(candidates: Candidates) -> Members:
    if candidates.members is None:
        raise ValueError("These predictions were made elsewhere, so there is no model to run.")
    return candidates.members


def _is_trimmed(combining: Combining) -> bool:
    is_search = combining.candidates.origin is Origin.SEARCH
    return is_search and combining.choice.final_estimator is None


def _with_models_kept(combining: Combining, rows: Array) -> tuple[Pool | MetaModel, Choice | None]:
    """Trimming what is negligible moves no score, so the estimate need not repeat it."""
    combination, kept = combining.learn(rows), combining.models_in_budget(rows)
    if kept is not None or not (_is_trimmed(combining) and isinstance(combination, Pool)):
        return combination, kept
    bags = all_members(combining.candidates).bags
    prices = {name: latency.price_by_size(bags[name]) for name in combination.members}
    kept = combining.imitation_of(combination, rows).choose(prices, negligible=_NEGLIGIBLE)
    pool = combining.pool_of(kept, rows)
    if len(kept.weights) == 1 and any(kept.weights.values()):
        table = combining.table.only(kept.weights).take(rows)
        alone = combining.choice.blend(combining.metric).learn(table)
        pool = replace(alone, weights_=pool.weights_ | alone.weights_)
    return pool, kept
