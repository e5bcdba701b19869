"""What an automatic stack does with new rows. A loaded model can do all of it."""

import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from outfold.arrays import Array
from outfold.assessment.drift import describe_drift, find_drift
from outfold.assessment.estimate import CrossFit, estimate_score
from outfold.assessment.evaluation import Evaluation
from outfold.columns.containers import own_columns
from outfold.columns.copies import Fingerprints
from outfold.columns.frames import as_frame, few_rows, has_names, records_as_frame
from outfold.columns.schema import Schema
from outfold.columns.table import Table
from outfold.combiners.decision import tilted
from outfold.combiners.pool import Pool
from outfold.estimators import exposure
from outfold.estimators.automatic.latency import quickened
from outfold.estimators.automatic.roles import Roles
from outfold.estimators.base import kept
from outfold.estimators.saved import Saved
from outfold.execution.cores import count_cores, one_blas_thread
from outfold.learners.custom import CustomModel
from outfold.metrics.lookup import find_metric, usual_metrics
from outfold.notices import warn
from outfold.oof import Bag
from outfold.search.depth import Correction
from outfold.target import target_like

if TYPE_CHECKING:
    from outfold.files.later import Expected

_ROWS_AT_ONCE = 10_000
_FEWEST_ROWS_FOR_THREADS = 200


class Deployed(Saved):
    n_jobs: int | None
    _schema: Schema
    _bags: dict[str, Bag]
    _sizes: dict[str, int]  # how many models of a member's bag predict, if not all
    _correction: Correction | None = None
    _carried: dict[str, Any]  # the parameters that a recipe carries, as plain values
    _fingerprints: Fingerprints
    warnings_: list[str]

    def _describe_columns(self) -> None:
        self.n_features_in_ = len(self._schema.names)
        self.column_kinds_ = self._schema.kinds()
        self.__dict__.pop("feature_names_in_", None)
        if self._schema.are_named:
            self.feature_names_in_ = np.array(self._schema.names, dtype=object)

    def _column_notes(self) -> list[list[str]]:
        notes, formats = self._schema.notes(), self._reading.formats if self._reading else {}
        written = {name: each.note() for name, each in formats.items()}
        return [
            [name, kind, ", ".join(filter(None, [written.get(name), notes.get(name)]))]
            for name, kind in self.column_kinds_.items()
        ]

    def _expected(self) -> "Expected":
        from outfold.files.later import Expected

        check_is_fitted(self)
        levels = {name: each.names for name, each in self._schema.categories.items()}
        ignored = [name for name in self._needed_columns() if self.column_kinds_[name] == "ignored"]
        kinds = self.column_kinds_ | dict.fromkeys(ignored, "text")
        roles = {self._carried["weight_column"]: "number", self._carried["group_column"]: "text"}
        classes = None if self._classes is None else self._classes.tolist()
        for_scoring = {str(name): kind for name, kind in roles.items() if name is not None}
        schema = self._schema
        complete = {name for name, each in schema.categories.items() if each.has_every_level}
        return Expected(
            kinds, levels, classes, schema.are_named, self._reading, for_scoring, complete
        )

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
        groups, classes = roles.read("group_column", frame), self._classes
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
            warn(self._fingerprints.describe(seen, len(table)))
        for message in describe_drift(drift):
            warn(message)
        return Evaluation(len(fit.rows), estimate_score(fit, metric), scores, seen, drift)

    def _predict_matrix(self, X: Any, method: str) -> Array:
        self._check_is_fitted()
        return self._predict_encoded(self._encode(X), method)

    def _predict_read(self, frame: pd.DataFrame, method: str) -> tuple[Array, dict[str, str]]:
        table = self._encode(self._in_training_order(frame))
        return self._predict_encoded(table, method), find_drift(self._schema, table)

    def _predict_encoded(self, table: Table, method: str) -> Array:
        predict = self._predict_table
        if not len(table):
            raise ValueError("X has no rows to predict.")
        if len(table) == 1:
            return predict(table, method)
        if len(table) < _FEWEST_ROWS_FOR_THREADS:
            with one_blas_thread():
                return predict(table, method)
        # Users' estimators may not be thread-safe.
        cores = 1 if self._own_models() else count_cores(self.n_jobs)
        self._quick_bags()  # so that only one thread merges them
        size = math.ceil(len(table) / cores / math.ceil(len(table) / cores / _ROWS_AT_ONCE))
        parts = [table.take(slice(at, at + size)) for at in range(0, len(table), size)]
        with one_blas_thread(), ThreadPoolExecutor(cores) as threads:
            return np.vstack(list(threads.map(predict, parts, [method] * len(parts))))

    def _encode(self, X: Any) -> Table:
        schema, needs_raw = self._schema, self._needs_raw()
        rows = few_rows(X, schema.used, None if schema.are_named else schema.names)
        if rows and not needs_raw and (table := schema.encode_cells(rows)) is not None:
            return table
        if schema.are_named and not schema.is_sparse:
            lists = [name for name, each in schema.categories.items() if each.are_lists]
            X = records_as_frame(X, self._needed_columns(), schema.categories, lists)
        frame, by_name = as_frame(X), self._schema.are_named and has_names(X)
        if not by_name and frame.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        table = self._schema.encode(frame, by_name)
        if not needs_raw:
            return table
        if self._schema.are_named and not by_name:
            X = frame.set_axis(self._schema.names, axis=1)
        return replace(table, raw=own_columns(X, self._schema.raw_columns))

    @kept
    def _member_bags(self) -> dict[str, Bag]:
        members = self._combination.members
        return {name: self._bags[name].first(self._sizes.get(name)).at_hand() for name in members}

    @kept
    def _quick_bags(self) -> dict[str, Bag]:
        return {name: quickened(bag) for name, bag in self._member_bags().items()}

    @kept
    def _own_models(self) -> list[CustomModel]:
        firsts = [bag.models[0] for bag in self._member_bags().values()]
        return [model for model in firsts if isinstance(model, CustomModel)]

    def _predict_table(self, table: Table, method: str) -> Array:
        if self._correction is None:
            return super()._predict_matrix(table, method)
        pool = self._combination
        assert isinstance(pool, Pool)
        outputs, _ = self._meta_inputs(table, pool.members)
        return pool.bounded(self._correction.apply(pool.combine(outputs), outputs, table))

    def _meta_inputs(self, X: Any, members: list[str]) -> tuple[Mapping[str, Array], Any]:
        return {name: bag.predict(X) for name, bag in self._quick_bags().items()}, None

    def _member_answers(self, X: Any) -> dict[str, Array]:
        return dict(self._meta_inputs(self._encode(X), self._combination.members)[0])

    def _held_data(self) -> list[str]:
        return exposure.held_by(self._schema, self._member_bags(), self._fingerprints)

    def _unused_columns(self) -> list[int]:
        assert self._held_out is not None
        X, schema = self._held_out[0], self._schema
        if schema.is_sparse:
            return []
        names = list(map(str, X.columns)) if schema.are_named and has_names(X) else schema.names
        needed = set(self._needed_columns())
        return [at for at, name in enumerate(names) if name not in needed]

    def _needed_columns(self) -> list[str]:
        """An estimator that takes the raw frame also takes the columns that outfold ignores."""
        schema = self._schema
        return (schema.raw_columns or schema.names) if self._needs_raw() else schema.used

    @kept
    def _needs_raw(self) -> bool:
        return any(model.inputs is None for model in self._own_models())

    def _boosters(self) -> set[str]:
        firsts = [bag.models[0] for bag in self._member_bags().values()]
        return {"lightgbm"} | {each.package for each in firsts if hasattr(each, "package")}

    @property
    def correction_(self) -> str | None:
        """What follows the blend: None, "calibration" or "second layer"."""
        check_is_fitted(self)
        if self._correction is None:
            return None
        return "second layer" if self._correction.is_second_layer else "calibration"
