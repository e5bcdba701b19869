"""Calibration and a second layer on top of the blend, each kept only if it clearly helps.

Across folds, one row's out-of-fold inputs come from models that saw another row's label, and a
second layer can score well by recovering those labels. So both are trained and checked within the
held-out rows of a single fold, none of which any of that fold's members has seen.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outfold.arrays import Array, one_hot, sample_rows, softmax
from outfold.columns.in_graph import GraphTable
from outfold.columns.table import Table
from outfold.combiners.pool import Pool
from outfold.folds import Fold, deal_rows
from outfold.graph import Value, side_by_side, total
from outfold.learners.boosting import Boosting
from outfold.learners.contract import Allowance, Dataset
from outfold.metrics.lookup import default_metric
from outfold.oof import Bag
from outfold.target import Target

_N_PARTS = 3
_FEWEST_ROWS = 900
_MOST_CELLS = 20_000
_MOST_COLUMNS = 60
_SHORTEST_BUDGET = 5
_LEAST_GAIN = 0.005
_LEAST_STANDARD_ERRORS = 3
_SMALLEST = 1e-6
_LARGEST_STEP = 2.0
_TREES = Boosting(rate=0.2, leaves=12, fewest_in_leaf=20, column_share=0.8, l2=10, most_rounds=150)


@dataclass
class Correction:
    """Trees whose output is added to the blend's value, or to its log-odds of each class.

    Calibration sees only the blend. A second layer also sees the members and the columns.
    """

    is_second_layer: bool
    trees: Bag

    @property
    def name(self) -> str:
        return "second layer" if self.is_second_layer else "calibration"

    def apply(self, blended: Array, outputs: Mapping[str, Array], table: Table) -> Array:
        return _shift(
            blended, self.trees.predict(_inputs(self.is_second_layer, blended, outputs, table))
        )

    def in_graph(
        self, blended: Value, outputs: Mapping[str, Value], table: GraphTable, width: int
    ) -> Value:
        def scores(values: Value) -> Value:
            return (
                values
                if width == 1
                else ((values + _SMALLEST) / (1 - values + _SMALLEST)).apply("Log")
            )

        models: Any = self.trees.models
        shifts = []
        for which, at in enumerate(range(width == 2, width)):
            own = scores(blended).columns([at])
            columns = [own, own * 0 + which]
            if self.is_second_layer:
                columns += [
                    *(scores(each).columns([at]) - own for each in outputs.values()),
                    table.numbers,
                ]
            inputs = replace(table, numbers=side_by_side(columns, np.float32))
            shifts.append(total(each.in_graph(inputs) for each in models) / len(models))
        if width == 1:
            return blended + shifts[0]
        steps = side_by_side(shifts).at_least(-_LARGEST_STEP).at_most(_LARGEST_STEP)
        logs = blended.at_least(1e-300).apply("Log")
        return (logs + (steps * [0, 1] if width == 2 else steps)).softmax()


def seconds_for_depth(budget: float, rows_in_fold: int, width: int) -> float:
    if budget < _SHORTEST_BUDGET or min(rows_in_fold, _most_rows(width)) < _FEWEST_ROWS:
        return 0
    return min(0.025 * budget, 1) if np.isfinite(budget) else np.inf


def _most_rows(width: int) -> int:
    return _MOST_CELLS // (width if width > 2 else 1)


def find_correction(
    pool: Pool, fold: Fold, predictions: Mapping[str, Array], data: Dataset, budget: float
) -> Correction | None:
    """The correction that beats the simpler choices on this fold's held-out rows, if any."""
    seconds = seconds_for_depth(budget, len(fold.held_out), data.target.width)
    if not seconds or fold.ordered:
        return None
    sample = sample_rows(len(fold.held_out), _most_rows(data.target.width))
    outputs = {name: predictions[name][sample] for name in pool.members}
    rows = fold.held_out[sample]
    table, target = data.features.take(rows), data.target.take(rows)
    return _choose(pool.combine(outputs), outputs, table, target, seconds)


def _choose(
    blended: Array, outputs: Mapping[str, Array], table: Table, target: Target, seconds: float
) -> Correction | None:
    clock, metric, weights = Allowance(seconds), default_metric(target), target.unit_weights
    steps, curvature = _newton_steps(blended, target)
    copies = len(steps) // len(target)
    units = np.arange(len(target)) if target.groups is None else target.groups
    goal = Target(steps, None, curvature * np.tile(weights, copies), np.tile(units, copies))
    parts = np.tile(deal_rows(target, _N_PARTS), copies)
    if parts.max() < _N_PARTS - 1:
        return None

    best, best_losses = None, metric.per_row(target.values, blended)
    kinds = (False, True) if table.n_columns <= _MOST_COLUMNS else (False,)
    for is_second_layer in kinds:
        data = Dataset(_inputs(is_second_layer, blended, outputs, table), goal)
        # A lone member differs from the blend only by rounding, which no tree may split on.
        dissent = data.features.numbers[:, 2 : 2 + len(outputs)]
        dissent *= np.abs(dissent).max(axis=0) > _SMALLEST
        shifts, models = np.empty((len(steps), 1)), []
        for part in range(_N_PARTS):
            if clock.is_over():
                return best
            fold = Fold(np.flatnonzero(parts != part), np.flatnonzero(parts == part))
            fit = _TREES.fit(data, fold, Allowance((seconds - clock.elapsed()) / (_N_PARTS - part)))
            shifts[fold.held_out] = fit.held_out
            models.append(fit.model)
        losses = metric.per_row(target.values, _shift(blended, shifts))
        gains = (best_losses - losses) * weights
        error = np.linalg.norm(np.bincount(units, gains - gains.mean()))
        if gains.sum() > max(_LEAST_STANDARD_ERRORS * error, _LEAST_GAIN * best_losses @ weights):
            best, best_losses = Correction(is_second_layer, Bag(models)), losses
    return best


def _corrected_columns(predictions: Array) -> Array:
    """End to end: the value, the second of two classes, or every class."""
    return (predictions[:, 1:] if predictions.shape[1] == 2 else predictions).T.ravel()


def _scores(predictions: Array) -> Array:
    values = _corrected_columns(predictions)
    if predictions.shape[1] == 1:
        return values
    return np.log((values + _SMALLEST) / (1 - values + _SMALLEST))


def _newton_steps(blended: Array, target: Target) -> tuple[Array, Array]:
    """A least-squares goal and weights whose fit is one Newton step on the blend's own loss."""
    if target.is_regression:
        return target.values - blended[:, 0], np.ones(len(target))
    probabilities = _corrected_columns(blended)
    curvature = np.maximum(probabilities * (1 - probabilities), 0.01)
    return (
        _corrected_columns(one_hot(target.values, target.width)) - probabilities
    ) / curvature, curvature


def _shift(blended: Array, shifts: Array) -> Array:
    shifts = shifts.reshape(-1, len(blended)).T
    if blended.shape[1] == 1:
        return blended + shifts
    logs = np.log(np.maximum(blended, 1e-300))
    logs[:, -shifts.shape[1] :] += np.clip(shifts, -_LARGEST_STEP, _LARGEST_STEP)
    return softmax(logs)


def _inputs(
    is_second_layer: bool, blended: Array, outputs: Mapping[str, Array], table: Table
) -> Table:
    """One row for each row and corrected column."""
    scores = _scores(blended)
    which, rows = np.divmod(np.arange(len(scores)), len(table))
    if not is_second_layer:
        profile = replace(table.profile, n_levels=table.profile.n_levels[:0])
        numbers = np.column_stack([scores, which]).astype(np.float32)
        return Table(numbers, table.codes[rows, :0], None, profile)
    dissent = [_scores(output) - scores for output in outputs.values()]
    numbers = np.column_stack([scores, which, *dissent, table.numbers[rows]]).astype(np.float32)
    return Table(numbers, table.codes[rows], None, table.profile)
