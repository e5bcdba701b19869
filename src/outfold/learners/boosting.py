"""Gradient-boosted trees, by LightGBM."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import lightgbm
import numpy as np

from outfold.arrays import Array, sample_rows
from outfold.columns import generated
from outfold.columns.dense import rank_numbers
from outfold.columns.generated import TreeInputs, fit_tree_inputs
from outfold.columns.table import Table
from outfold.learners.builtin import BuiltIn, Job, Link
from outfold.target import Target

_ROUNDS_PER_CHECK = 5
_SCOUT_ROWS = 8000
_SCOUT_TREES = 24
_QUIET = {"verbosity": -1, "metric": "None", "deterministic": True, "force_col_wise": True}


@dataclass
class BoostingModel:
    inputs: TreeInputs
    trees: str  # LightGBM's text format
    link: Link

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.trees)

    def predict(self, features: Table) -> Array:
        output = self._booster.predict(self.inputs.encode(features), num_threads=1)
        return _as_predictions(np.asarray(output), self.link)


def _as_predictions(output: Array, link: Link) -> Array:
    if link.is_regression:
        return link.rescale(output[:, None])
    return np.column_stack([1 - output, output]) if output.ndim == 1 else output


@dataclass(frozen=True, kw_only=True)
class Boosting(BuiltIn):
    """Categories with up to `most_native_levels` are split natively, and the rest target-encoded."""

    rate: float = 0.06
    leaves: int = 31
    fewest_in_leaf: int = 10
    column_share: float = 0.5
    row_share: float = 1.0
    l2: float = 1.0
    bins: int = 255
    random_splits: bool = False
    most_native_levels: int = 32
    most_numbers: int = 500
    arithmetic: bool = False
    crosses: bool = False
    most_rounds: int = 3000
    extra: Any = None

    def train(self, job: Job) -> BoostingModel:
        link, checkpoints = Link.of(job.target), job.checkpoints
        inputs, matrix = self._fit_inputs(job, link)
        settings = self._settings(job.target, job)
        rows = _dataset(matrix, job.target, link, len(inputs.native), settings)
        del matrix
        booster = lightgbm.Booster(settings, rows)
        if len(checkpoints.table):
            watched = inputs.encode(checkpoints.table)
            # The labels are unused: `checkpoints` does the scoring.
            valid = rows.create_valid(watched, np.zeros(watched.shape[0]), params=rows.params)
            booster.add_valid(valid, "held out")

        def held_out_predictions() -> Array:
            outputs = []

            def keep(output: Array, _: Any) -> tuple[str, float, bool]:
                outputs.append(output)
                return "", 0.0, False

            booster.eval_valid(keep)
            return _as_predictions(outputs[0], link)

        setup = job.allowance.elapsed()
        for done in range(1, self.most_rounds + 1):
            is_last = booster.update() or done == self.most_rounds or job.allowance.is_over()
            if is_last or done % _ROUNDS_PER_CHECK == 0:
                checkpoints.offer(done, held_out_predictions)
                if is_last or checkpoints.has_stalled(10 + 1 / self.rate + 0.1 * done):
                    break
        job.learnt |= {
            "rounds": done,
            "setup": setup,
            "round_seconds": (job.allowance.elapsed() - setup) / done,
        }
        return BoostingModel(inputs, booster.model_to_string(int(checkpoints.best)), link)

    def _settings(self, target: Target, job: Job) -> dict[str, Any]:
        return {
            **_QUIET,
            **_objective(target),
            "learning_rate": self.rate,
            "num_leaves": self.leaves,
            "min_data_in_leaf": int(np.clip(len(target) // 20, 1, self.fewest_in_leaf)),
            "min_data_in_bin": 1 if len(target) < 200 else 3,
            "feature_fraction": self.column_share,
            "bagging_fraction": self.row_share if len(target) >= 50 else 1,
            "bagging_freq": int(self.row_share < 1),
            "lambda_l2": self.l2,
            "max_bin": self.bins,
            "bin_construct_sample_cnt": 30_000,
            "extra_trees": self.random_splits,
            "min_data_per_group": self.fewest_in_leaf,
            "cat_l2": 1,
            "max_cat_to_onehot": 8,
            "seed": job.seed,
            "num_threads": job.allowance.threads,
            **(self.extra or {}),
        }

    def _fit_inputs(self, job: Job, link: Link) -> tuple[TreeInputs, Any]:
        table, n_numbers = job.table, job.table.numbers.shape[1]
        numbers = np.arange(n_numbers)
        if n_numbers > self.most_numbers:
            numbers = np.sort(rank_numbers(table, job.target)[: self.most_numbers])
        is_native = table.profile.n_levels <= max(self.most_native_levels, 2)
        inputs = TreeInputs(
            np.flatnonzero(is_native), numbers, uses_sparse=table.sparse is not None
        )
        keys = [[position] for position in (np.flatnonzero(~is_native) + n_numbers).tolist()]
        if self.arithmetic or self.crosses:
            ranked = self._rank_columns(job, link, numbers)
            inputs.arithmetic = (
                generated.propose_arithmetic(ranked, table) if self.arithmetic else []
            )
            keys += generated.propose_crosses(ranked, table) if self.crosses else []
        return inputs, fit_tree_inputs(inputs, keys, table, job.target, job.seed)

    def _rank_columns(self, job: Job, link: Link, numbers: Array) -> list[int]:
        """Dense columns by their gain in a few quick trees on this fold's training rows."""
        rows = sample_rows(len(job.table), _SCOUT_ROWS, job.seed)
        table, target = job.table.take(rows), job.target.take(rows)
        categories = np.arange(table.codes.shape[1])
        settings = self._settings(target, job) | {"learning_rate": 0.3, "feature_fraction": 0.6}
        settings |= {"max_bin": 63, "num_leaves": 24, "extra_trees": False}
        matrix = TreeInputs(categories, numbers).encode(table)
        scout = lightgbm.Booster(
            settings, _dataset(matrix, target, link, len(categories), settings)
        )
        for _ in range(max(2, _SCOUT_TREES // scout.num_model_per_iteration())):
            scout.update()
        positions = np.concatenate([categories + table.numbers.shape[1], numbers])
        order = np.argsort(-scout.feature_importance("gain"), kind="stable")
        ranked: list[int] = positions[order].tolist()
        return ranked


def _objective(target: Target) -> dict[str, Any]:
    if target.is_regression:
        return {"objective": "regression"}
    if target.width == 2:
        return {"objective": "binary"}
    return {"objective": "multiclass", "num_class": target.width}


def _dataset(
    matrix: Any, target: Target, link: Link, n_native: int, settings: dict[str, Any]
) -> lightgbm.Dataset:
    labels = link.goal(target)[:, 0] if target.is_regression else target.values
    weights = None if target.weights is None else target.unit_weights
    native = list(range(n_native))
    return lightgbm.Dataset(
        matrix, labels, weight=weights, categorical_feature=native, params=settings
    )
