"""What an automatic stack does once its search is over: predict, list, recombine and save."""

import json
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from outfold.arrays import Array
from outfold.assessment.estimate import CrossFit
from outfold.columns.frames import as_frame, has_names, near_match, own_columns
from outfold.columns.schema import Schema
from outfold.columns.table import Table
from outfold.combiners.fixed import Average
from outfold.combiners.for_metric import BestOfFamily, ForMetric, smooth_metric
from outfold.combiners.greedy import GreedySelection
from outfold.combiners.meta_learner import MetaModel
from outfold.combiners.pool import Combiner, Pool
from outfold.estimators import board
from outfold.estimators.base import Ensemble
from outfold.estimators.stored import STORED_TYPES, StoredStack
from outfold.execution.cores import count_cores
from outfold.files.atomic import replacing
from outfold.files.model_file import write_model
from outfold.learners.custom import CustomModel
from outfold.learners.estimator import EstimatorLearner, learner_for
from outfold.metrics.lookup import usual_metrics
from outfold.oof import Bag, OutOfFold
from outfold.search.depth import Correction
from outfold.search.recipe import write_recipe

_ROWS_AT_ONCE = 10_000
_FEWEST_ROWS_FOR_THREADS = 1000
_BEST_OF_FAMILY = "best_of_family"


class Searched(Ensemble):
    final_estimator: Any
    n_jobs: int | None
    _schema: Schema
    _bags: dict[str, Bag]
    _correction: Correction | None = None
    _board: board.Board | None = None
    _recipe: dict[str, Any] | None = None
    # A model file holds none of the rest.
    _everyone: OutOfFold
    _contenders: OutOfFold
    _steering: Array | None
    _rows: Array  # a mask of the given rows that have weight
    _scored: slice
    _sample: Table
    _is_monotone: bool
    _fixed: Combiner | None  # gives the weights of a recipe
    _described: dict[str, dict[str, Any]]
    _recipe_header: dict[str, Any]

    def _describe_columns(self) -> None:
        self.n_features_in_ = len(self._schema.names)
        self.column_kinds_ = self._schema.kinds()
        self.__dict__.pop("feature_names_in_", None)
        if self._schema.are_named:
            self.feature_names_in_ = np.array(self._schema.names, dtype=object)

    def _table_for(self, final_estimator: Any) -> OutOfFold:
        return self._contenders if final_estimator is None else self._everyone

    def _combiner(self, table: OutOfFold, is_checked: bool = True) -> Combiner | EstimatorLearner:
        chosen, target = self.final_estimator, table.target
        if chosen is None:
            return ForMetric(self._metric)
        if isinstance(chosen, str):
            if chosen != _BEST_OF_FAMILY:
                raise ValueError(f"The only name for final_estimator is {_BEST_OF_FAMILY!r}.")
            return BestOfFamily(self._metric)
        if isinstance(chosen, GreedySelection) and chosen.metric is None:
            chosen = clone(chosen).set_params(metric=smooth_metric(self._metric, target))
        if isinstance(chosen, Combiner):
            if is_checked or isinstance(chosen, GreedySelection):
                chosen.check(table.methods, target.is_regression)
            return chosen
        if self._is_monotone:
            raise ValueError("A meta-learner could break monotone. Use a built-in combiner.")
        return learner_for(
            "final_estimator", chosen, target, seed=self._seed, method="predict_proba"
        )

    def _fit_combiner(self) -> None:
        self._correction = self._board = self._recipe = None
        super()._fit_combiner()

    def _final_combination(self, rows: Array) -> Pool | MetaModel:
        # A recipe's weights may have come from these very rows, so the estimate learns its own.
        if self._fixed is None:
            return self._combine_on(rows)
        return self._fixed.learn(self._table.take(rows))

    def _unseen(self, fit: CrossFit) -> CrossFit:
        return fit if self._steering is None else fit.within(~self._steering)

    def _predict_matrix(self, X: Any, method: str) -> Array:
        check_is_fitted(self)
        table, predict = self._encode(X), self._predict_table
        if not len(table):
            raise ValueError("X has no rows to predict.")
        if len(table) < _FEWEST_ROWS_FOR_THREADS:
            return predict(table, method)
        # Users' estimators may not be thread-safe.
        cores = 1 if self._own_models() else count_cores(self.n_jobs)
        size = math.ceil(len(table) / cores / math.ceil(len(table) / cores / _ROWS_AT_ONCE))
        parts = [table.take(slice(at, at + size)) for at in range(0, len(table), size)]
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores) as threads:
            return np.vstack(list(threads.map(predict, parts, [method] * len(parts))))

    def _encode(self, X: Any) -> Table:
        frame, by_name = as_frame(X), self._schema.are_named and has_names(X)
        if not by_name and frame.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        table = self._schema.encode(frame, by_name)
        if all(model.inputs is not None for model in self._own_models()):
            return table
        if self._schema.are_named and not by_name:
            X = frame.set_axis(self._schema.names, axis=1)
        return replace(table, raw=own_columns(X, self._schema.raw_columns))

    def _own_models(self) -> list[CustomModel]:
        firsts = [self._bags[name].models[0] for name in self._combination.members]
        return [model for model in firsts if isinstance(model, CustomModel)]

    def _predict_table(self, table: Table, method: str) -> Array:
        if self._correction is None:
            return super()._predict_matrix(table, method)
        outputs, _ = self._meta_inputs(table, self._combination.members)
        return self._correction.apply(self._combination.combine(outputs), outputs, table)

    def _meta_inputs(self, X: Any, members: list[str]) -> tuple[Mapping[str, Array], Any]:
        return {name: self._bags[name].predict(X) for name in members}, None

    @property
    def correction_(self) -> str | None:
        """What follows the blend: None, "calibration" or "second layer"."""
        check_is_fitted(self)
        if self._correction is None:
            return None
        return "second layer" if self._correction.is_second_layer else "calibration"

    def recombine(self, final_estimator: Any = None) -> Self:
        """A new fitted stack of the same candidates with another combiner. None is fitted again."""
        self._check_has_table(ValueError)
        return self._refitted(final_estimator, self._table_for(final_estimator))

    def _refitted(self, final_estimator: Any, table: OutOfFold) -> Self:
        twin = self._copy_with(final_estimator=final_estimator, _table=table, _fixed=None)
        twin._fit_combiner()
        return twin

    def extract(self, name: str) -> Self:
        """A finished row of the leaderboard as a fitted model of its own. Nothing is refitted."""
        self._check_has_table(ValueError)
        if name == board.STACK_CHOSEN:
            return self._copy_with()
        if name in board.STACK_ROWS:
            return self.recombine(None if name == board.STACK_ALL else _BEST_OF_FAMILY)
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
        check_is_fitted(self)
        return pd.DataFrame(self._made_board()).set_index("name")

    def _made_board(self) -> board.Board:
        if self._board is None:
            is_default = self.final_estimator is None and self._fixed is None
            models = {name: self.extract(name) for name in board.STACK_ROWS[is_default:2]}
            models[board.STACK_ALL if is_default else board.STACK_CHOSEN] = self
            stacks = {name: model._combination.members for name, model in models.items()}
            models |= {name: self.extract(name) for name in self._everyone.predictions}
            others = usual_metrics(self._table.target)
            with threadpool_limits(1):
                times = {
                    name: board.time_prediction(bag, self._sample)
                    for name, bag in self._bags.items()
                }
            self._board = board.make_board(
                self._standings,
                stacks,
                {name: model._cross_fit() for name, model in models.items()},
                [self._metric, *(each for each in others if each.name != self._metric.name)],
                dict.fromkeys(self._bags, 0.0) | self.weights_ if hasattr(self, "weights_") else {},
                times,
            )
        return self._board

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

    def _check_has_table(self, error: type[Exception]) -> None:
        check_is_fitted(self)
        if not hasattr(self, "_table"):
            raise error(
                "A model file holds no out-of-fold predictions. Use the model that was fitted."
            )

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

    def _made_recipe(self) -> dict[str, Any] | None:
        if self._recipe is None and isinstance(self._combination, Pool):
            header = self._recipe_header | {"correction": self.correction_}
            self._recipe = write_recipe(header, self._described, self._combination)
        return self._recipe

    def save(self, path: str | PathLike[str]) -> None:
        """Write the members with weight to one file, with no pickle. `outfold.load` reads it."""
        check_is_fitted(self)
        members, settings = self._combination.members, self.get_params(deep=False).items()
        stored = StoredStack(
            {key: value for key, value in settings if _is_plain(value) and key != "from_recipe"},
            getattr(self, "classes_", None),
            self._schema,
            {name: self._bags[name] for name in members},
            self._combination,
            self._tilt,
            self._correction,
            self._made_board(),
            self._made_recipe(),
            self.estimate_,
        )
        weights = getattr(self, "weights_", {})
        manifest = {
            "columns": self.column_kinds_,
            "members": {name: weights.get(name) for name in members},
            "estimate": asdict(self.estimate_),
        }
        write_model(Path(path), manifest, stored, STORED_TYPES)

    def _restore(self, stored: StoredStack) -> Self:
        if stored.classes is not None:
            self.classes_ = stored.classes
        self._schema, self._bags, self._combination = stored.schema, stored.bags, stored.combination
        self._tilt, self._correction = stored.tilt, stored.correction
        self._board, self._recipe, self._estimate = stored.board, stored.recipe, stored.estimate
        self._describe_columns()
        return self


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, str) for item in value)
    if isinstance(value, dict):
        return all(isinstance(key, str) and isinstance(each, Real) for key, each in value.items())
    return value is None or isinstance(value, str | Real)
