"""What an automatic stack does once its search is over: list, recombine and save."""

import json
from dataclasses import asdict
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from outfold.arrays import Array
from outfold.assessment.estimate import CrossFit
from outfold.columns.frames import has_names, near_match
from outfold.columns.table import Table
from outfold.combiners.fixed import Average
from outfold.combiners.for_metric import BestOfFamily, ForMetric, smooth_metric
from outfold.combiners.greedy import GreedySelection
from outfold.combiners.meta_learner import MetaModel
from outfold.combiners.pool import Combiner, Pool
from outfold.estimators import board
from outfold.estimators.base import kept
from outfold.estimators.deployed import Deployed
from outfold.estimators.stored import STORED_TYPES, Findings, StoredStack
from outfold.files.atomic import replacing
from outfold.files.model_file import write_model
from outfold.learners.estimator import EstimatorLearner, learner_for
from outfold.metrics.contract import Metric
from outfold.metrics.lookup import usual_metrics
from outfold.oof import Bag, OutOfFold
from outfold.search.recipe import write_recipe

_BEST_OF_FAMILY = "best_of_family"


class Searched(Deployed):
    final_estimator: Any
    # A model file holds none of these.
    _everyone: OutOfFold
    _contenders: OutOfFold
    _steering: Array | None
    _rows: Array  # a mask of the given rows that have weight
    _scored: slice
    _sample: Table
    _fold_models: dict[str, Bag]
    _is_monotone: bool
    _fixed: Combiner | None  # gives the weights of a recipe
    _described: dict[str, dict[str, Any]]
    _recipe_header: dict[str, Any]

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
        self._correction = None
        super()._fit_combiner()

    def _final_combination(self, rows: Array) -> Pool | MetaModel:
        # A recipe's weights may have come from these very rows, so the estimate learns its own.
        if self._fixed is None:
            return self._combine_on(rows)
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

    def recombine(self, final_estimator: Any = None) -> Self:
        """A new fitted stack of the same candidates with another combiner. None is fitted again."""
        self._check_has_table(ValueError)
        return self._refitted(final_estimator, self._table_for(final_estimator))

    def _refitted(self, final_estimator: Any, table: OutOfFold) -> Self:
        twin = self._copy_with(final_estimator=final_estimator, _table=table, _fixed=None)
        twin._fit_combiner()
        return twin

    @property
    def _own_row(self) -> str:
        is_default = self.final_estimator is None and self._fixed is None
        return board.STACK_ALL if is_default else board.STACK_CHOSEN

    def extract(self, name: str) -> Self:
        """A finished row of the leaderboard as a fitted model of its own. Nothing is refitted."""
        self._check_has_table(ValueError)
        if name in (board.STACK_CHOSEN, self._own_row):
            return self._copy_with(_kept=dict(self._kept))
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

    @kept
    def _made_board(self) -> board.Board:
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

    @kept
    def _made_recipe(self) -> dict[str, Any] | None:
        if not isinstance(self._combination, Pool):
            return None
        header = self._recipe_header | {"correction": self.correction_}
        return write_recipe(header, self._described, self._combination)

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
            self._carried,
            self._fingerprints,
            self._reading,
            self.warnings_,
            self._findings(),
        )
        weights = getattr(self, "weights_", {})
        manifest = {
            "columns": self.column_kinds_,
            "members": {name: weights.get(name) for name in members},
            "estimate": asdict(self.estimate_),
        }
        write_model(Path(path), manifest, stored, STORED_TYPES)

    @kept
    def _findings(self) -> Findings:
        # A scorer cannot be stored, so a loaded model has the default metric in its place.
        has_metric = self._carried["metric"] is not None
        constant = self._constant() if has_metric else self._table.target.baseline()
        made = self._made_board(), self._made_recipe(), self._conformal(), self._contents()
        return Findings(self.estimate_, self.verdict_, *made, constant)

    def _restore(self, stored: StoredStack) -> Self:
        if stored.classes is not None:
            self.classes_ = stored.classes
        self._schema, self._bags, self._combination = stored.schema, stored.bags, stored.combination
        self._tilt, self._correction = stored.tilt, stored.correction
        self._fingerprints, self.warnings_ = stored.fingerprints, stored.warnings
        self._carried, self._reading, found = stored.carried, stored.reading, stored.findings
        self._kept = {  # by the name of what would compute each from the out-of-fold table
            "_findings": found,
            "estimate_": found.estimate,
            "verdict_": found.verdict,
            "_made_board": found.board,
            "_made_recipe": found.recipe,
            "_conformal": found.conformal,
            "_constant": found.constant,
            "_contents": found.contents,
            "diversity": found.contents.diversity,
            "_explanation": found.contents.explanation,
        }
        self._describe_columns()
        return self


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, str) for item in value)
    if isinstance(value, dict):
        return all(isinstance(key, str) and isinstance(each, Real) for key, each in value.items())
    return value is None or isinstance(value, str | Real)
