"""Symmetric boosted trees, by CatBoost. It is an extra, so it is imported on use."""

import json
import math
import tempfile
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from outfold.arrays import Array, softmax
from outfold.columns.generated import TreeInputs
from outfold.columns.in_graph import GraphTable, tree_inputs
from outfold.columns.table import Table
from outfold.extras import import_extra
from outfold.files.plain import StoredType
from outfold.graph import Value
from outfold.learners.boosting import BOOSTING_SPACE, ROUNDS_PER_CHECK, Boosting
from outfold.learners.builtin import Job
from outfold.learners.contract import Allowance, Dataset, Model
from outfold.learners.family import Family
from outfold.learners.link import Link

_SHARE_OF_TIME = 0.85
_UNSEEN_SCORE = -15.0


@dataclass
class CatBoostModel:
    inputs: TreeInputs
    trees: Array  # the bytes of CatBoost's own format
    seen: Array  # the classes that its training rows had
    width: int
    link: Link
    package: ClassVar[str] = "catboost"

    @cached_property
    def _booster(self) -> Any:
        return import_extra("catboost").CatBoost().load_model(blob=self.trees.tobytes())

    def predict(self, features: Table) -> Array:
        matrix = self.inputs.encode(features)
        return self.finish(self._booster.predict(matrix, "RawFormulaVal", thread_count=1))

    def in_graph(self, table: GraphTable) -> Value:
        with tempfile.TemporaryDirectory() as folder:
            self._booster.save_model(str(Path(folder, "trees")), format="json")
            content = json.loads(Path(folder, "trees").read_bytes())
        trees, (scale, bias) = content["oblivious_trees"], content["scale_and_bias"]
        splits = [each for tree in trees for each in tree["splits"] or ()]
        values = tree_inputs(self.inputs, table).columns(
            [each["float_feature_index"] for each in splits]
        )
        # Each split of a symmetric tree is one binary digit of the leaf's number.
        digits = (values > [each["border"] for each in splits]).cast(np.int64)
        depths = np.array([len(tree["splits"] or ()) for tree in trees])
        places, starts = np.arange(depths.max()), np.cumsum(depths) - depths
        is_used = places < depths[:, None]
        leaves = digits.columns(np.where(is_used, starts[:, None] + places, 0)) * (
            is_used << places
        )
        reached = leaves.reduce("Sum", axis=2, keep=False) + (np.cumsum(2**depths) - 2**depths)
        outputs = np.concatenate([tree["leaf_values"] for tree in trees]).reshape(-1, len(bias))
        scores = reached.looked_up(outputs.astype(float)).reduce("Sum", keep=False) * scale + bias
        if self.link.is_regression:
            return self.link.apply_in_graph(scores)
        spread = np.eye(self.width)[self.seen]
        scores = (scores * [0, 1] if len(bias) == 1 else scores) @ spread
        return (scores + _UNSEEN_SCORE * (1 - spread.sum(axis=0))).softmax()

    def finish(self, scores: Array) -> Array:
        if self.link.is_regression:
            return self.link.apply(scores[:, None])
        every_class = np.full((len(scores), self.width), _UNSEEN_SCORE)
        every_class[:, self.seen] = np.outer(scores, [0, 1]) if scores.ndim == 1 else scores
        return softmax(every_class)


@dataclass(frozen=True)
class _Clock:
    allowance: Allowance

    def after_iteration(self, _: Any) -> bool:
        return self.allowance.spent() < _SHARE_OF_TIME


@dataclass(frozen=True, kw_only=True)
class CatBoost(Boosting):
    """Trees have the depth that `leaves` fills. Categories are target-encoded."""

    leaves: int = 64
    column_share: float = 0.8
    most_native_levels: int = 0
    randomness: float = 1.0
    package: ClassVar[str] = "catboost"
    # Its fit redirects the whole process's logging and signals, so fits cannot share a process.
    foreign: ClassVar[bool] = True
    beside_lightgbm: ClassVar[tuple[float, float, float]] = 3e-4, 1.3, 3.0

    def minimises(self, data: Dataset) -> bool:
        return data.monotone is None

    def train(self, job: Job) -> Model:
        catboost, target, checkpoints = import_extra("catboost"), job.target, job.checkpoints
        if not np.ptp(target.values):  # which CatBoost refuses, and LightGBM fits as a constant
            return Boosting().train(job)
        inputs, matrix = self._fit_inputs(job)
        seen = np.empty(0, int) if target.is_regression else np.unique(target.values)
        model = CatBoostModel(inputs, np.empty(0), seen, target.width, job.link)
        settings = self._catboost_settings(job, matrix.shape[1], len(seen))
        if job.monotone is not None:
            settings["monotone_constraints"] = inputs.directions(job.monotone, matrix.shape[1])

        def pool(rows: Any, part: Any) -> Any:
            weights = None if part.weights is None else part.unit_weights
            return catboost.Pool(rows, job.link.labels(part), weight=weights, thread_count=1)

        stopping, held_out = {}, None
        if len(checkpoints.table):
            held_out = inputs.encode(checkpoints.table)
            is_seen = target.is_regression | np.isin(checkpoints.target.values, seen)
            if len(known := np.flatnonzero(is_seen)):
                stopping = {
                    "eval_set": pool(held_out[known], checkpoints.target.take(known)),
                    "early_stopping_rounds": int(2 * self._patience(0)),
                }
        booster, setup = catboost.CatBoost(settings), job.allowance.elapsed()
        booster.fit(pool(matrix, target), callbacks=[_Clock(job.allowance)], **stopping)
        rounds = kept = booster.tree_count_
        job.learnt |= {
            "rounds": rounds,
            "round_seconds": (job.allowance.elapsed() - setup) / rounds,
        }
        if held_out is None:
            checkpoints.offer(rounds, partial(np.empty, 0))
        else:
            step = max(ROUNDS_PER_CHECK, rounds // 50)
            stages = booster.staged_predict(held_out, "RawFormulaVal", 0, 0, step, thread_count=1)
            for number, scores in enumerate(stages, 1):
                checkpoints.offer(min(number * step, rounds), partial(model.finish, scores))
            kept = int(checkpoints.best)
        booster.shrink(kept)
        with tempfile.TemporaryDirectory() as folder:  # it can save only to a file
            booster.save_model(str(Path(folder, "model")))
            model.trees = np.fromfile(Path(folder, "model"), np.uint8)
        return model

    def _catboost_settings(self, job: Job, n_columns: int, n_classes: int) -> dict[str, Any]:
        return {
            "loss_function": _loss_function(job.link, n_classes),
            "iterations": min(self.most_rounds, math.ceil(self.stop_at or self.most_rounds)),
            "learning_rate": self.rate,
            "depth": max(1, round(np.log2(self.leaves))),
            "rsm": self._share_of(n_columns),
            "l2_leaf_reg": self.l2,
            "random_strength": self.randomness,
            "boosting_type": "Plain",
            # One Newton step on a log scale overshoots a rare, huge count.
            "leaf_estimation_iterations": 10 if job.link.objective.kind == "tweedie" else 1,
            "use_best_model": False,
            "allow_writing_files": False,
            "logging_level": "Silent",
            "random_seed": job.seed,
            "thread_count": job.allowance.threads,
        }


def _loss_function(link: Link, n_classes: int) -> str:
    kind, parameter = link.objective.kind, link.objective.parameter
    if kind == "quantile":
        return f"Quantile:alpha={parameter}"
    if kind == "tweedie":
        return "Poisson" if parameter == 1 else f"Tweedie:variance_power={parameter}"
    return "RMSE" if link.is_regression else "Logloss" if n_classes <= 2 else "MultiClass"


_STORED = (StoredType("CatBoostModel", CatBoostModel, "inputs trees seen width link"),)
FAMILIES = (
    Family(
        "catboost",
        CatBoost(),
        BOOSTING_SPACE | {"randomness": (0.1, 5.0, "log")},
        description="Small decision trees, each of which corrects those before it (CatBoost)",
        promise=0.4,
        keeps_of_rows="",
        stored_types=_STORED,
        shortest_budget=30,
        extra="catboost",
    ),
)
