"""Gradient-boosted trees, by XGBoost. It is an extra, so it is imported on use."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from outfold.arrays import Array
from outfold.columns.generated import TreeInputs
from outfold.columns.in_graph import GraphTable, tree_inputs
from outfold.columns.table import Table
from outfold.extras import import_extra
from outfold.files.plain import StoredType
from outfold.graph import Value
from outfold.learners.boosting import (
    BOOSTING_SPACE,
    BOUNDED_STEPS,
    LEAF_SPACE,
    Boosting,
    as_predictions,
)
from outfold.learners.builtin import Job
from outfold.learners.family import Family
from outfold.learners.link import Link
from outfold.learners.tree_graph import TreeTable

_LARGEST = 1e38  # generated features can overflow, and XGBoost refuses infinity


@dataclass
class XGBoostModel:
    inputs: TreeInputs
    trees: Array  # the bytes of XGBoost's UBJSON format
    link: Link
    package: ClassVar[str] = "xgboost"

    @cached_property
    def _booster(self) -> Any:
        return import_extra("xgboost").Booster({"nthread": 1}, model_file=bytearray(self.trees))

    def predict(self, features: Table) -> Array:
        output = self._booster.inplace_predict(_finite(self.inputs.encode(features)))
        output = np.asarray(output, dtype=float)
        if output.ndim == 2:  # float32 probabilities miss 1 by enough for scikit-learn to warn
            output /= output.sum(axis=1, keepdims=True)
        return as_predictions(output, self.link)

    def in_graph(self, table: GraphTable) -> Value:
        learner = json.loads(self._booster.save_raw("json"))["learner"]
        trees, outputs = (
            learner["gradient_booster"]["model"][key] for key in ("trees", "tree_info")
        )
        keys = (
            "left_children",
            "right_children",
            "split_indices",
            "split_conditions",
            "default_left",
        )
        left, right, columns, values, blanks = (
            np.concatenate([t[key] for t in trees]) for key in keys
        )
        sizes = np.array([len(each["left_children"]) for each in trees])
        starts, is_split = np.cumsum(sizes) - sizes, left >= 0
        numbers = np.where(is_split, is_split.cumsum() - 1, ~((~is_split).cumsum() - 1))
        sides = (numbers[(each + np.repeat(starts, sizes))[is_split]] for each in (left, right))
        # XGBoost sends a value left only if it is below the threshold.
        thresholds = np.nextafter(values[is_split].astype(np.float32), np.float32(-np.inf))
        splits = TreeTable(numbers[starts], columns[is_split], thresholds, *sides, blanks[is_split])  # type: ignore[call-arg]
        matrix = tree_inputs(self.inputs, table).at_least(-_LARGEST).at_most(_LARGEST)
        n_outputs = max(outputs) + 1
        scores = splits.sums(
            matrix, values[~is_split], np.repeat(outputs, sizes)[~is_split], n_outputs
        )
        base = np.array(json.loads(learner["learner_model_param"]["base_score"]))
        if n_outputs == 1 and not self.link.is_regression:
            return ((scores + np.log(base / (1 - base))) * [0, 1]).softmax()
        is_logged = self.link.objective.kind == "tweedie"
        return self.link.apply_in_graph(scores + (np.log(base) if is_logged else base))


def _finite(matrix: Any) -> Any:
    if isinstance(matrix, np.ndarray):
        return np.clip(matrix, -_LARGEST, _LARGEST)
    np.clip(matrix.data, -_LARGEST, _LARGEST, out=matrix.data)
    return matrix


@dataclass(frozen=True, kw_only=True)
class XGBoost(Boosting):
    """Trees grow by levels, to the depth that `leaves` fills. Categories are target-encoded."""

    leaves: int = 64
    fewest_in_leaf: int = 4
    most_native_levels: int = 0
    row_share: float = 0.8
    package: ClassVar[str] = "xgboost"
    beside_lightgbm: ClassVar[tuple[float, float, float]] = 1e-4, 1.3, 1.0

    def train(self, job: Job) -> XGBoostModel:
        xgboost, target, link = import_extra("xgboost"), job.target, job.link
        inputs, matrix = self._fit_inputs(job)
        threads = {"nthread": job.allowance.threads}
        settings = self._xgboost_settings(job, matrix.shape[1]) | threads
        if job.monotone is not None:
            settings["monotone_constraints"] = (*inputs.directions(job.monotone, matrix.shape[1]),)
        weights = None if target.weights is None else target.unit_weights
        rows = xgboost.QuantileDMatrix(
            _finite(matrix), link.labels(target), weight=weights, **threads
        )
        del matrix
        matrices = [rows]
        if len(job.checkpoints.table):
            # The labels are unused, but the quantile objective refuses rows without any.
            watched = _finite(inputs.encode(job.checkpoints.table))
            matrices.append(xgboost.DMatrix(watched, np.zeros(watched.shape[0]), **threads))
        booster = xgboost.Booster(settings, matrices)  # which caches their running predictions

        def add_round() -> int:
            booster.update(rows, booster.num_boosted_rounds())
            return int(booster.num_boosted_rounds())

        def held_out_predictions() -> Array:
            return as_predictions(booster.predict(matrices[1]).astype(float), link)

        kept = self._boost(job, add_round, held_out_predictions)
        return XGBoostModel(inputs, np.frombuffer(booster[:kept].save_raw("ubj"), np.uint8), link)

    def _xgboost_settings(self, job: Job, n_columns: int) -> dict[str, Any]:
        # It counts rows by their curvature, which for classes is about a tenth.
        least_weight = self.fewest_in_leaf * (1 if job.target.is_regression else 0.1)
        return {
            **_objective(job),
            "eta": self.rate,
            "max_depth": max(1, round(np.log2(self.leaves))),
            "min_child_weight": min(least_weight, len(job.target) / 50),
            "colsample_bytree": self._share_of(n_columns),
            "subsample": self.row_share,
            "lambda": self.l2,
            "seed": job.seed,
        }


def _objective(job: Job) -> dict[str, Any]:
    kind, parameter = job.link.objective.kind, job.link.objective.parameter
    if kind == "quantile":
        return {"objective": "reg:quantileerror", "quantile_alpha": parameter}
    if kind == "tweedie":
        return {"objective": "reg:tweedie", "tweedie_variance_power": parameter, **BOUNDED_STEPS}
    if job.target.is_regression:
        return {"objective": "reg:squarederror"}
    if job.target.width == 2:
        return {"objective": "binary:logistic", "base_score": job.target.baseline()[1]}
    return {"objective": "multi:softprob", "num_class": job.target.width}


_STORED = (StoredType("XGBoostModel", XGBoostModel, "inputs trees link"),)
FAMILIES = (
    Family(
        "xgboost",
        XGBoost(),
        BOOSTING_SPACE | LEAF_SPACE | {"row_share": (0.5, 1.0)},
        description="Small decision trees, each of which corrects those before it (XGBoost)",
        promise=0.4,
        keeps_of_rows="",
        stored_types=_STORED,
        shortest_budget=30,
        extra="xgboost",
    ),
)
