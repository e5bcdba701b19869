"""What an automatic stack does once its search is over: list, recombine and save."""

import json
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from outfold.arrays import Array
from outfold.assessment.estimate import CrossFit
from outfold.columns.frames import has_names
from outfold.combiners.fixed import Average
from outfold.combiners.for_metric import BestOfFamily, combiner_for
from outfold.combiners.greedy import GreedySelection
from outfold.combiners.meta_learner import MetaModel
from outfold.combiners.pool import Combiner, Pool
from outfold.estimators.automatic import board, planning
from outfold.estimators.automatic.trimmed import Trimmed
from outfold.estimators.base import Board, kept
from outfold.estimators.exporting import Exportable
from outfold.estimators.stored import FoundMembers
from outfold.figures import near_match
from outfold.files.atomic import replacing
from outfold.folds import Fold
from outfold.learners.estimator import EstimatorLearner
from outfold.metrics.contract import Metric
from outfold.metrics.lookup import smooth_metric, usual_metrics
from outfold.oof import Bag, OutOfFold
from outfold.search.recipe import write_recipe

_BEST_OF_FAMILY = "best_of_family"


class Searched(Trimmed):
    # A model file holds none of these.
    _contenders: OutOfFold
    _steering: Array | None
    _rows: Array  # a mask of the given rows that have weight
    _scored: slice
    _folds: list[Fold]
    _fold_models: dict[str, Bag]
    _is_monotone: bool
    _fixed: Combiner | None  # gives the weights of a recipe
    _described: dict[str, dict[str, Any]]
    _recipe_header: dict[str, Any]

    def _table_for(self, final_estimator: Any) -> OutOfFold:
        return self._contenders if final_estimator is None else self._everyone

    def _combiner(self, table: OutOfFold, is_checked: bool = True) -> Combiner | EstimatorLearner:
        chosen, target = self.final_estimator, table.target
        if isinstance(chosen, str):
            if chosen != _BEST_OF_FAMILY:
                raise ValueError(f"The only name for final_estimator is {_BEST_OF_FAMILY!r}.")
            return BestOfFamily(self._metric)
        combiner = combiner_for(chosen, self._metric, target, self._seed)
        if isinstance(combiner, GreedySelection) or (is_checked and isinstance(combiner, Combiner)):
            combiner.check(table.methods, target.is_regression)
        if self._is_monotone and not isinstance(combiner, Combiner):
            raise ValueError("A meta-learner could break monotone. Use a built-in combiner.")
        return combiner

    def _fit_combiner(self) -> None:
        self._correction = None
        super()._fit_combiner()

    def _final_combination(self, rows: Array) -> Pool | MetaModel:
        # A recipe's weights may have come from these very rows, so the estimate learns its own.
        if self._fixed is None or self._latency_budget is not None:
            return super()._final_combination(rows)
        return self._fixed.learn(self._table.take(rows))

    def _cross_predict(self, train: Array, test: Array) -> tuple[Array, Array]:
        """The race's rows chose the contenders, so they are scored by a blend of everyone."""
        predictions, decisions = super()._cross_predict(train, test)
        if (
            self._table is self._contenders
            and self._everyone.predictions.keys() - self._table.predictions
        ):
            raced = self._everyone.usable_rows()
            train, is_raced = train[np.isin(train, raced)], np.isin(test, raced)
            if len(train) and is_raced.any():
                everyone = self._copy_with(_table=self._everyone)
                predictions[is_raced], decisions[is_raced] = everyone._cross_predict(
                    train, test[is_raced]
                )
        return predictions, decisions

    def _unseen(self, fit: CrossFit) -> CrossFit:
        return fit if self._steering is None else fit.within(~self._steering)

    @property
    def _judge(self) -> Metric:
        return smooth_metric(self._metric, self._table.target)

    def _singles(self) -> OutOfFold:
        return self._everyone.only(
            n for n in self._table.predictions if n in self._everyone.predictions
        )

    def _raced(self) -> OutOfFold:
        return self._everyone if self._table is self._contenders else self._table

    def _with_fold_models(self) -> Self:
        return self._copy_with(_bags=self._fold_models, _correction=None)

    def _used_columns(self) -> dict[str, int]:
        assert self._held_out is not None
        X, kinds = self._held_out[0], self.column_kinds_
        names = (
            map(str, X.columns) if self._schema.are_named and has_names(X) else self._schema.names
        )
        return {
            name: at for at, name in enumerate(names) if kinds.get(name, "ignored") != "ignored"
        }

    def recombine(self, final_estimator: Any = None, max_latency_ms: float | None = None) -> Self:
        """A new fitted stack of the same candidates. None is fitted again.

        With `max_latency_ms`, it is the best that predicts one row, as a dict, within that time.
        """
        self._check_has_table(ValueError)
        limit = planning.limit("max_latency_ms", max_latency_ms, "milliseconds")
        twin = self._refitted(final_estimator, self._table_for(final_estimator))
        if max_latency_ms is not None:
            twin = twin._within(limit)
            if twin.latency_ms_ > limit:
                raise ValueError(twin._too_slow(limit))
        twin.max_latency_ms = max_latency_ms
        twin._fetch_members()
        return twin

    def _fetch_members(self) -> None:
        """So that the model outlives the store or the cluster that holds its parts."""
        self._member_bags()
        for name in self._combination.members:
            self._fold_models[name].at_hand()

    def _too_slow(self, limit: float) -> str:
        return (
            f"No stack predicts a row within {limit:g} ms. The fastest takes "
            f"{self.latency_ms_:.2g} ms on this machine."
        )

    def _refitted(self, final_estimator: Any, table: OutOfFold) -> Self:
        twin = self._copy_with(
            final_estimator=final_estimator,
            max_latency_ms=None,
            _table=table,
            _fixed=None,
            _latency_budget=None,
        )
        twin._fit_combiner()
        return twin

    def _unlimited(self) -> Self:
        if self._own_row == board.STACK_ALL:
            return self
        return self._refitted(None, self._contenders)

    @property
    def _own_row(self) -> str:
        is_default = self.final_estimator is None and self._fixed is self._latency_budget is None
        return board.STACK_ALL if is_default else board.STACK_CHOSEN

    def extract(self, name: str) -> Self:
        """A finished row of the leaderboard as a fitted model of its own. Nothing is refitted."""
        self._check_has_table(ValueError)
        if name in (board.STACK_CHOSEN, self._own_row):
            return self._copy_with(_kept=dict(self._kept))
        if name in board.STACK_ROWS:
            combiner = None if name == board.STACK_ALL else _BEST_OF_FAMILY
            return self._refitted(combiner, self._table_for(combiner))
        if name in self._everyone.predictions:
            return self._refitted(Average(), self._everyone.only([name]))
        standings = {each.name: each for each in self._standings}
        if name in standings:
            state, reason = standings[name].state, standings[name].reason
            raise ValueError(f"{name!r} has no model to take out. It is {state}: {reason}.")
        hint = near_match(str(name), [*standings, *board.STACK_ROWS])
        raise ValueError(f"The leaderboard has no row {name!r}{hint}.")

    def leaderboard(self) -> pd.DataFrame:
        """Every candidate and the stacks of them, best first: scores, weight, costs and state.

        All are scored on the same out-of-fold rows. `predict_ms` is for 1,000 rows on one core.
        """
        return super().leaderboard()

    @kept
    def _made_board(self) -> Board:
        names = dict.fromkeys([self._own_row, board.STACK_ALL, board.STACK_BEST_OF_FAMILY])
        models = {name: self.extract(name) for name in names}
        stacks = {name: model._combination.members for name, model in models.items()}
        models |= {name: self.extract(name) for name in self._everyone.predictions}
        others = [
            each for each in usual_metrics(self._table.target) if each.name != self._metric.name
        ]
        weights = (
            dict.fromkeys(self._bags, 0.0) | self.weights_ if hasattr(self, "weights_") else {}
        )
        fits = {name: model._cross_fit() for name, model in models.items()}
        metrics, times = [self._metric, *others], board.time_predictions(self._bags, self._sample)
        return board.make_board(self._standings, stacks, fits, metrics, weights, times)

    @property
    def oof_predictions_(self) -> dict[str, Any]:
        """By candidate name, in input order. A row that was never held out is NaN."""
        self._check_has_table(AttributeError)
        presented = {}
        for name, values in self._everyone.predictions.items():
            every_row = np.full((len(self._rows), values.shape[1]), np.nan)
            every_row[self._rows] = values
            presented[name] = self._as_given(every_row[self._scored], "predict_proba")
        return presented

    @property
    def folds_(self) -> list[tuple[Array, Array]]:
        """The training and held-out positions of each fold, as `cv=` takes them."""
        self._check_has_table(AttributeError)
        positions = np.flatnonzero(self._rows)
        return [(positions[fold.train], positions[fold.held_out]) for fold in self._folds]

    def _to_export(self) -> Exportable:
        rows = np.flatnonzero(self._rows)
        return Exportable(
            self._everyone,
            self._folds,
            rows - self._scored.start,
            len(self._rows[self._scored]),
            self._index,
        )

    def _candidates_on(self, X: Any, names: list[str]) -> dict[str, Array]:
        return {name: self.extract(name)._predict_matrix(X, "predict_proba") for name in names}

    def recipe(self, path: str | PathLike[str] | None = None) -> dict[str, Any]:
        """The members, settings and weights as plain JSON values, also written to any `path`.

        Pass it as `from_recipe` to train the same stack on new data with no search.
        """
        check_is_fitted(self)
        recipe = self._made_recipe()
        if recipe is None:
            raise ValueError("A recipe holds weights, so it cannot describe your own meta-learner.")
        text = json.dumps(recipe, indent=1)
        if path is not None:
            with replacing(Path(path)) as scratch:
                scratch.write_text(text + "\n", encoding="utf-8")
        return dict(json.loads(text))

    @kept
    def _made_recipe(self) -> dict[str, Any] | None:
        if not isinstance(self._combination, Pool):
            return None
        header = self._recipe_header | {"correction": self.correction_}
        described = dict(self._described)
        for name, bag in self._member_bags().items():
            refits, models = described[name]["refits"], len(bag.models)
            described[name] = described[name] | {"refits": min(refits, models), "models": models}
        return write_recipe(header, described, self._combination)

    def _stored_members(self) -> FoundMembers:
        return FoundMembers(
            self._schema,
            self._member_bags(),
            self._correction,
            self._carried,
            self._fingerprints,
            self.warnings_,
            self._made_recipe(),
            self._stored_constant(),
            self.latency_ms_,
            self._made_frontier(),
        )

    def _stored_constant(self) -> Array:
        """A scorer cannot be stored, so a loaded model has the default metric in its place."""
        has_scorer = self._carried["metric"] is None and hasattr(self, "_table")
        return self._table.target.baseline() if has_scorer else self._constant()

    @classmethod
    def _with_members(cls, settings: dict[str, Any], members: FoundMembers) -> Self:
        model = cls(**settings)
        model._schema, model._bags, model._sizes = members.schema, members.bags, {}
        model._correction, model._carried = members.correction, members.carried
        model._fingerprints, model.warnings_ = members.fingerprints, members.warnings
        model._kept = {
            "_made_recipe": members.recipe,
            "_constant": members.constant,
            "latency_ms_": members.latency_ms,
            "_made_frontier": members.frontier,
        }
        model._describe_columns()
        return model
