"""What an automatic stack does once its search is over: predict, list, recombine and save."""

import json
import math
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from outfold.arrays import Array
from outfold.assessment.drift import describe_drift, find_drift
from outfold.assessment.estimate import CrossFit, estimate_score
from outfold.assessment.evaluation import Evaluation
from outfold.columns.containers import own_columns
from outfold.columns.frames import as_frame, has_names, near_match
from outfold.columns.records import Fingerprints
from outfold.columns.schema import Schema
from outfold.columns.table import Table
from outfold.combiners.decision import tilted
from outfold.combiners.fixed import Average
from outfold.combiners.for_metric import BestOfFamily, ForMetric, smooth_metric
from outfold.combiners.greedy import GreedySelection
from outfold.combiners.meta_learner import MetaModel
from outfold.combiners.pool import Combiner, Pool
from outfold.estimators import board
from outfold.estimators.assessed import Assessed
from outfold.estimators.base import kept
from outfold.estimators.problem import Roles
from outfold.estimators.stored import STORED_TYPES, StoredStack
from outfold.execution.cores import count_cores
from outfold.files.atomic import replacing
from outfold.files.formats import Reading
from outfold.files.model_file import write_model
from outfold.learners.custom import CustomModel
from outfold.learners.estimator import EstimatorLearner, learner_for
from outfold.metrics.contract import Metric
from outfold.metrics.lookup import find_metric, usual_metrics
from outfold.oof import Bag, OutOfFold
from outfold.search.depth import Correction
from outfold.search.recipe import write_recipe
from outfold.target import target_like

if TYPE_CHECKING:
    from outfold.files.later import Expected

_ROWS_AT_ONCE = 10_000
_FEWEST_ROWS_FOR_THREADS = 1000
_BEST_OF_FAMILY = "best_of_family"


class Searched(Assessed):
    final_estimator: Any
    n_jobs: int | None
    _schema: Schema
    _bags: dict[str, Bag]
    _correction: Correction | None = None
    _carried: dict[str, Any]  # the parameters that a recipe carries, as plain values
    _fingerprints: Fingerprints
    _reading: Reading | None
    warnings_: list[str]
    # A model file holds none of the rest.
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

    def _column_notes(self) -> list[list[str]]:
        notes, formats = self._schema.notes(), self._reading.formats if self._reading else {}
        written = {name: each.note() for name, each in formats.items()}
        return [
            [name, kind, ", ".join(filter(None, [written.get(name), notes.get(name)]))]
            for name, kind in self.column_kinds_.items()
        ]

    def _expected(self) -> "Expected":
        """What the reader needs to read a later file as the training file was read."""
        from outfold.files.later import Expected

        check_is_fitted(self)
        levels = {name: each.names for name, each in self._schema.categories.items()}
        kinds = self.column_kinds_
        if any(model.inputs is None for model in self._own_models()):
            # An estimator that takes the raw frame also takes the columns that outfold ignores.
            kinds = kinds | {
                name: "text"
                for name in self._schema.raw_columns or kinds
                if kinds[name] == "ignored"
            }
        roles = {self._carried["weight_column"]: "number", self._carried["group_column"]: "text"}
        classes = self.classes_.tolist() if hasattr(self, "classes_") else None
        for_scoring = {str(name): kind for name, kind in roles.items() if name is not None}
        return Expected(kinds, levels, classes, self._schema.are_named, self._reading, for_scoring)

    def _in_training_order(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A model that was fitted without column names takes all of them, by position."""
        return frame if self._schema.are_named else frame.reindex(columns=self._schema.names)

    @kept
    def _constant(self) -> Array:
        return self._metric.constant(self._table.target)

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> Evaluation:
        """Scores on labelled rows. It warns if they were used in training, or have drifted.

        The weight and group columns of training count here too, if X has them.
        """
        check_is_fitted(self)
        table, frame = self._encode(X), as_frame(X)
        roles = Roles.of(self._carried).present_in(frame)
        weights = roles.read("weight_column", frame) if sample_weight is None else sample_weight
        groups, classes = roles.read("group_column", frame), getattr(self, "classes_", None)
        target = target_like(y, len(table), weights, classes, groups)
        predictions = self._predict_encoded(
            table, "predict" if classes is None else "predict_proba"
        )
        decisions, constants = (
            tilted(predictions, self._tilt),
            np.tile(self._constant(), (len(table), 1)),
        )
        fit = CrossFit(np.arange(len(table)), target, predictions, decisions, constants).within(
            target.present
        )
        metric = getattr(self, "_metric", None) or find_metric(self._carried["metric"], target)
        scores = {each.name: fit.score(each) for each in (metric, *usual_metrics(target))}
        seen, drift = self._fingerprints.count_in(table), find_drift(self._schema, table)
        if seen:
            warnings.warn(self._fingerprints.describe(seen, len(table)), stacklevel=2)
        for message in describe_drift(drift):
            warnings.warn(message, stacklevel=2)
        return Evaluation(len(fit.rows), estimate_score(fit, metric), scores, seen, drift)

    def _predict_matrix(self, X: Any, method: str) -> Array:
        check_is_fitted(self)
        return self._predict_encoded(self._encode(X), method)

    def _predict_encoded(self, table: Table, method: str) -> Array:
        predict = self._predict_table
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

    def _findings(self) -> dict[str, Any]:
        """What a loaded model can tell without its table, by the name of the method."""
        makers = (
            self._made_board,
            self._made_recipe,
            self._conformal,
            self._constant,
            self._contents,
        )
        findings: dict[str, Any] = {make.__name__: make() for make in makers}
        if self._carried["metric"] is None:  # also a scorer, in whose place it has the default
            findings["_constant"] = self._table.target.baseline()
        return findings | {"estimate_": self.estimate_, "verdict_": self.verdict_}

    def _restore(self, stored: StoredStack) -> Self:
        if stored.classes is not None:
            self.classes_ = stored.classes
        self._schema, self._bags, self._combination = stored.schema, stored.bags, stored.combination
        self._tilt, self._correction = stored.tilt, stored.correction
        self._fingerprints, self.warnings_ = stored.fingerprints, stored.warnings
        self._carried = stored.carried
        self._reading = stored.reading
        contents = stored.findings["_contents"]
        parts = {"diversity": contents.diversity, "_explanation": contents.explanation}
        self._kept = stored.findings | parts
        self._describe_columns()
        return self


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, str) for item in value)
    if isinstance(value, dict):
        return all(isinstance(key, str) and isinstance(each, Real) for key, each in value.items())
    return value is None or isinstance(value, str | Real)
