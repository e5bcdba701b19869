"""Predicting what a learner costs on a table, and cutting it down to the time that it may have.

The constants are seconds on one core of the benchmark machine. `Experience.slowness` corrects them
from the fits finished so far, and every learner also watches its own clock.
"""

import math
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Self

import numpy as np

from outfold.columns.generated import repeating_numbers
from outfold.columns.linear_inputs import can_be_logged
from outfold.columns.screening import MOST_CATEGORIES
from outfold.learners import classic
from outfold.learners.boosting import Boosting
from outfold.learners.builtin import BuiltIn
from outfold.learners.catboost_trees import CatBoost
from outfold.learners.contract import Dataset
from outfold.learners.discriminant import MOST_LEVELS
from outfold.learners.forest import Forest
from outfold.learners.kernel import Kernel
from outfold.learners.linear import Linear
from outfold.learners.network import Network
from outfold.learners.prototypes import Prototypes
from outfold.learners.quadratic import Quadratic
from outfold.learners.xgboost_trees import XGBoost
from outfold.search.candidate import Candidate

_FEWEST_ROWS = 500
_MOST_CELLS = 8e7
_MOST_EFFORT = 3.5
_USUALLY_CLEAR = 30
_LONGEST_BLIND_FIT = 200
_HIGHEST_RATE = 0.25  # past it, boosting does better on fewer rows
_MOST_TREES = 6000  # unless that leaves many classes too few rounds
# Beside LightGBM: a further fixed cost of a round, its cost per row, and the rounds needed.
_OTHER_BOOSTERS = {XGBoost: (1e-4, 1.3, 1.0), CatBoost: (3e-4, 1.3, 3.0)}


@dataclass(frozen=True)
class Shape:
    rows: int  # that one fold trains on
    width: int
    numbers: int
    levels: tuple[int, ...]
    sparse_per_row: float
    bins_per_number: float
    repeating_numbers: int
    is_positive: bool  # a numeric target that is never negative
    can_be_logged: bool  # some number can
    waves: int  # about how many a linear model makes of dates
    is_additive: bool  # a numeric target whose loss depends only on the error

    @classmethod
    def of(cls, data: Dataset, rows: int) -> Self:
        table, target, profile = data.features, data.target, data.features.profile
        distinct = profile.distinct_share * min(len(table), 50_000)
        bins = float(np.minimum(distinct, 255).mean()) if len(distinct) else 0.0
        filled = 0.0 if table.sparse is None else table.sparse.nnz / len(table)
        levels, repeating = tuple(profile.n_levels.tolist()), len(repeating_numbers(table))
        is_positive = target.is_regression and bool(target.values.min() >= 0)
        return cls(
            rows,
            target.width,
            len(distinct),
            levels[:MOST_CATEGORIES],
            filled,
            bins,
            repeating,
            is_positive,
            bool(can_be_logged(table, data.calendar).any()),
            10 * len(data.calendar.periods),
            target.is_regression and data.objective.kind in ("default", "quantile"),
        )

    @property
    def columns(self) -> int:
        return self.numbers + len(self.levels)

    def screened(self) -> Self:
        """With as many columns as are usually clear."""
        numbers, levels = min(self.numbers, _USUALLY_CLEAR), self.levels[:_USUALLY_CLEAR]
        return replace(self, numbers=numbers, levels=levels)

    @property
    def outputs(self) -> int:
        return 1 if self.width <= 2 else self.width

    def dense_inputs(self, most_numbers: int, most_levels: int = 32, n_ramps: int = 0) -> float:
        numbers = min(self.numbers, most_numbers)
        ramps = min(numbers * min(n_ramps, self.bins_per_number), 400)
        return numbers + ramps + min(sum(min(n, most_levels + 2) for n in self.levels), 1000)


@dataclass(frozen=True)
class Experience:
    slowness: float = 1.0
    boosting_path: float | None = None  # rounds times rate, at which boosting stopped improving


@dataclass(frozen=True)
class Sized:
    learner: BuiltIn
    seconds: float
    completeness: float  # 1 if nothing was cut; falls as the cuts start to cost accuracy


def fit_into(learner: BuiltIn, shape: Shape, seconds: float, experience: Experience) -> Sized:
    """The learner, with its effort cut or raised so that one fold takes at most `seconds`."""
    seconds /= experience.slowness
    shape = shape.screened() if learner.clear_columns_only else shape
    sized = _size(learner, shape, seconds, experience)
    if 1.1 * sized.seconds < seconds < math.inf:
        # Spare time is split between more effort here and more candidates later.
        factor = min((seconds / sized.seconds) ** 0.6, _MOST_EFFORT)
        raised = _size(learner.with_effort(factor), shape, seconds, experience)
        sized = replace(raised, completeness=sized.completeness)
    return replace(sized, seconds=sized.seconds * experience.slowness)


def _affordable_rows(shape: Shape, seconds: float, per_row: float) -> int:
    return int(min(shape.rows, max(_FEWEST_ROWS, seconds / per_row)))


def _limit(rows: int, shape: Shape) -> int | None:
    return rows if rows < shape.rows else None


def _enough(rows: int, shape: Shape, plenty: int) -> float:
    """The share of the table that is used, where `plenty` rows count as all of it."""
    return min(1.0, rows / min(shape.rows, plenty))


@singledispatch
def _size(learner: BuiltIn, shape: Shape, seconds: float, experience: Experience) -> Sized:
    raise NotImplementedError


@_size.register
def _(learner: Linear, shape: Shape, seconds: float, experience: Experience) -> Sized:
    rows = shape.rows
    while rows > _FEWEST_ROWS and _linear_seconds(learner, shape, rows) > seconds:
        rows = max(int(rows * 0.85), _FEWEST_ROWS)
    sized = replace(learner, most_rows=_limit(rows, shape))
    return Sized(sized, _linear_seconds(learner, shape, rows), _enough(rows, shape, 50_000) ** 0.2)


def _linear_seconds(learner: Linear, shape: Shape, rows: int) -> float:
    if learner.method == "path":
        inputs = shape.dense_inputs(learner.most_numbers, n_ramps=learner.n_ramps)
        per_row = (inputs + 8 * shape.sparse_per_row) * (1 + 0.2 * shape.width) * 4e-8
        return 0.008 + rows * (per_row + shape.width * 2e-6) * (3 if learner.l1_share else 1)
    dense = min(shape.numbers, learner.most_numbers) + shape.waves
    seconds = 0.002 + rows * dense * (3e-8 if learner.logs else 1.5e-8)
    if learner.method == "discriminant":
        dense += min(sum(shape.levels), MOST_LEVELS)
        return seconds + rows * dense * (1e-8 + dense * 3e-11) + dense**3 * 5e-10
    filled = len(shape.levels) + shape.sparse_per_row
    if learner.method == "stepwise":
        seconds += rows * dense * 3e-8
        dense, filled = min(dense, _USUALLY_CLEAR), min(filled, _USUALLY_CLEAR)
    solved = min(dense, rows)
    seconds += rows * dense * solved * (3e-11 if shape.width == 1 else 1.5e-10) + solved**3 * 6e-10
    per_output = 3e-7 + filled * 2e-7 + solved * (1e-8 if shape.width <= 2 and not filled else 4e-8)
    return seconds + rows * (per_output * shape.outputs**0.7 + (shape.width - 1) * 8e-7)


@_size.register
def _(learner: Quadratic, shape: Shape, seconds: float, experience: Experience) -> Sized:
    inputs = min(shape.numbers, learner.most_numbers)
    per_row = 5e-7 * shape.width + inputs * (2e-8 + shape.width * 5e-9)
    rows = _affordable_rows(shape, seconds, per_row)
    sized = replace(learner, most_rows=_limit(rows, shape))
    return Sized(sized, 0.003 + rows * per_row, _enough(rows, shape, 20_000) ** 0.2)


@_size.register
def _(learner: Prototypes, shape: Shape, seconds: float, experience: Experience) -> Sized:
    inputs, count = shape.dense_inputs(learner.most_numbers), learner.most_prototypes
    per_row = 2e-6 + min(count, shape.rows) * (4e-9 + inputs * 4e-11) + shape.width * 1e-7
    rows = _affordable_rows(shape, seconds, per_row)
    sized = replace(learner, most_rows=_limit(rows, shape))
    return Sized(sized, 0.003 + rows * per_row, _enough(rows, shape, 20_000) ** 0.5)


@_size.register
def _(learner: Forest, shape: Shape, seconds: float, experience: Experience) -> Sized:
    inputs = shape.dense_inputs(200, 8) * learner.column_share * (4 if learner.best_splits else 1)
    per_row = math.log2(shape.rows + 1) * (inputs * 6e-9 + 9e-8 + shape.outputs * 4e-9)
    rows = _affordable_rows(shape, seconds / 20, per_row)
    per_tree = 4e-4 + rows * per_row
    trees = int(min(learner.n_trees, max(10, seconds / per_tree)))
    sized = replace(learner, n_trees=trees, most_rows=_limit(rows, shape))
    return Sized(sized, trees * per_tree, _enough(rows, shape, 100_000) * min(1, trees / 40) ** 0.5)


@_size.register
def _(learner: Kernel, shape: Shape, seconds: float, experience: Experience) -> Sized:
    inputs = shape.dense_inputs(learner.most_numbers, n_ramps=learner.n_ramps)
    batch = min(learner.batch_size, shape.rows)
    per_step = 3e-4 + batch**2 * (1.2e-8 + batch * 3e-11 + inputs * 8e-11)
    steps = int(min(learner.n_steps, max(6, 0.4 * seconds / per_step)))
    left = max(seconds - steps * per_step, seconds / 4)

    def per_row(cell_rows: int) -> float:
        size, copies = float(shape.rows), 1.0
        while size > cell_rows:
            size, copies = size * 0.55, copies * 1.1
        return copies * (3e-6 + size * (6e-9 + inputs * 3e-11 + size * 4e-12))

    cell_rows = learner.cell_rows
    while cell_rows > 1000 and shape.rows * per_row(cell_rows) > left:
        cell_rows = int(cell_rows * 0.7)
    # The model keeps its rows, so their number is bounded however long the budget is.
    rows = min(_affordable_rows(shape, left, per_row(cell_rows)), int(_MOST_CELLS / 20 / inputs))
    sized = replace(learner, n_steps=steps, cell_rows=cell_rows, most_rows=_limit(rows, shape))
    return Sized(sized, steps * per_step + rows * per_row(cell_rows), _enough(rows, shape, 60_000))


@_size.register
def _(learner: Network, shape: Shape, seconds: float, experience: Experience) -> Sized:
    inputs = shape.dense_inputs(learner.most_numbers, n_ramps=learner.n_ramps)
    weights = learner.width * (inputs + (learner.depth - 1) * learner.width + shape.width)
    batch = learner.batch_rows(shape.rows)
    units = learner.width * learner.depth
    per_step = 3e-4 + weights * (2.2e-8 + batch * 8e-11) + batch * units * 1.5e-9
    # The inputs must fit in memory, and encoding them must leave time to learn from them.
    per_row = inputs * 1e-8
    rows = min(_affordable_rows(shape, seconds / 5, per_row), int(_MOST_CELLS / inputs))
    steps = min(learner.count_steps(shape.rows), max(seconds - rows * per_row, 0) / per_step)
    epochs = learner.epochs * steps / learner.count_steps(rows)
    sized = replace(learner, epochs=epochs, most_rows=_limit(rows, shape))
    completeness = min(1, steps / min(learner.count_steps(shape.rows), 1000)) ** 0.4
    completeness *= _enough(rows, shape, 100_000) ** 0.5
    return Sized(sized, rows * per_row + steps * per_step, completeness)


@_size.register
def _(learner: Boosting, shape: Shape, seconds: float, experience: Experience) -> Sized:
    setup_per_row, per_round, round_per_row = _boosting_costs(learner, shape)
    usual = (0.35 if shape.width == 1 else 0.1) * math.sqrt(min(shape.rows, 40_000)) + 3
    path = (experience.boosting_path or usual) * _path_factor(learner)
    fewest_rounds = min(150, path / _HIGHEST_RATE + 10)
    rows = _affordable_rows(shape, seconds, setup_per_row + fewest_rounds * round_per_row)
    setup, per_round = 0.005 + rows * setup_per_row, per_round + rows * round_per_row
    most_rounds = min(learner.most_rounds, max(_MOST_TREES // shape.outputs, 400))
    rounds = min(max((seconds - setup) / per_round, 10), most_rounds)
    rate = min(max(learner.rate, path / rounds), _HIGHEST_RATE)
    sized = replace(learner, rate=rate, most_rounds=most_rounds, most_rows=_limit(rows, shape))
    needed = (1.1 * path + 1) / rate + 10
    completeness = (_enough(rows, shape, 500_000) * min(1, rounds * rate / path) ** 0.5) ** 0.5
    return Sized(sized, setup + min(rounds, needed) * per_round, completeness)


@_size.register
def _(learner: classic.Classic, shape: Shape, seconds: float, experience: Experience) -> Sized:
    encoded = shape.dense_inputs(classic.MOST_NUMBERS, classic.MOST_LEVELS[learner.encoding])
    factors = min(encoded, 2 + learner.feature_share * classic.MOST_POLYNOMIAL_INPUTS)
    inputs = {
        "selected": max(1, learner.feature_share * encoded),
        "kernel": learner.feature_share * classic.MOST_LANDMARKS,
        "polynomial": factors * (factors + 3) / 2,
    }.get(learner.features, encoded)

    def cost(rows: int) -> float:
        preparing = 0.01 + rows * (encoded * 2e-7 + inputs * (2e-8 + inputs * 5e-11))
        return preparing + learner.fit_seconds(rows, inputs, shape.outputs)

    rows = min(shape.rows, int(_MOST_CELLS / 4 / max(inputs, encoded)))
    # These fits cannot watch a clock, so even an untimed one is held to a few minutes.
    while rows > _FEWEST_ROWS and cost(rows) > min(seconds, _LONGEST_BLIND_FIT):
        rows = int(rows * 0.8)
    sized = replace(learner, most_rows=_limit(rows, shape))
    return Sized(sized, cost(rows), _enough(rows, shape, 20_000) ** 0.5)


def _boosting_costs(learner: Boosting, shape: Shape) -> tuple[float, float, float]:
    """Seconds to set up per row, for a round, and for a round per row."""
    numbers = min(shape.numbers, learner.most_numbers)
    encoded = sum(n > max(learner.most_native_levels, 2) for n in shape.levels)
    encoded += min(learner.crosses, (shape.repeating_numbers + len(shape.levels)) ** 2) * 2 // 3
    made = encoded * (1 + min(shape.outputs, 6)) + min(learner.arithmetic, 2 * numbers**2)
    columns = numbers + len(shape.levels) + made + shape.sparse_per_row * 2
    bins = numbers * shape.bins_per_number + made * 128 + shape.sparse_per_row * 300
    bins += 3 * sum(n for n in shape.levels if n <= learner.most_native_levels)
    leaves = min(learner.leaves, 2 + shape.rows / learner.fewest_in_leaf / 2)
    used = columns * learner.column_share
    per_tree = 3e-5 + leaves * (4e-6 + bins * learner.column_share * 8e-9)
    per_row = math.log2(leaves) * (7e-9 + (used + min(used, 20)) * 5.5e-10)
    per_row += 3.5e-8 * (shape.width > 1)
    setup = columns * 7e-8 + encoded * 2e-7 + (3e-6 if learner.crosses or learner.arithmetic else 0)
    if learner.starts_linear:
        setup += _linear_seconds(Linear(method="ridge"), shape, shape.rows) / shape.rows
    overhead, factor, _ = _OTHER_BOOSTERS.get(type(learner), (0, 1, 1))
    return setup, overhead + shape.outputs * per_tree * factor, shape.outputs * per_row * factor


def _path_factor(learner: Boosting) -> float:
    """How much further than the default settings these must boost."""
    factor = _OTHER_BOOSTERS.get(type(learner), (0, 1, 1))[2] * (2 if learner.random_splits else 1)
    return float((31 / learner.leaves) ** 0.7 * factor)


def learn_from(fitted: list[Candidate], shape: Shape) -> Experience:
    """What one family's fits so far say about this table and this machine."""
    ratios, paths = [], []
    for each in fitted:
        learner = each.learner
        if isinstance(learner, Boosting):
            seen = shape.screened() if learner.clear_columns_only else shape
            _, per_round, per_row = _boosting_costs(learner, seen)
            expected = per_round + per_row * (learner.most_rows or shape.rows)
            ratios.append(each.learnt("round_seconds") / expected)
            was_cut_short = each.learnt("best") > each.learnt("rounds") - 10
            path = each.learnt("best") * learner.rate * (1.5 if was_cut_short else 1)
            paths += [] if learner.starts_linear else [max(path / _path_factor(learner), 2)]
        elif each.expected_seconds:
            ratios.append(each.seconds_per_fold / each.expected_seconds)
    if not ratios:
        return Experience()
    slowness = float(np.clip(np.median(ratios), 0.4, 5))
    return Experience(slowness, float(np.median(paths)) if paths else None)
