"""Kernel ridge regression with a learnt length scale per column.

A table of over `cell_rows` rows is cut into overlapping cells with a model in each, which keeps the
cost linear in the rows and still uses the nearest of them. A model rests on made-up landmarks, or
on the rows themselves if it may keep them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from outfold.arrays import Array, softmax
from outfold.columns.dense import DenseInputs
from outfold.columns.in_graph import GraphTable, dense_inputs
from outfold.columns.table import Table
from outfold.files.plain import StoredType
from outfold.graph import Value
from outfold.learners import matern
from outfold.learners.builtin import BuiltIn, Job
from outfold.learners.costs import MOST_CELLS, Experience, Shape, Sized
from outfold.learners.family import Family
from outfold.learners.landmarks import draw_landmarks, nearest
from outfold.learners.link import Link
from outfold.learners.tree_graph import TreeTable

_OVERLAP = 0.05
_MOST_INPUTS_FOR_A_METRIC = 250
_N_NEIGHBOURS = 6  # from which a landmark is drawn
_LANDMARKS_PER_ROW = 0.4, 1.25  # in a full cell, and at most
_LARGEST = 60_000  # in float16
_CELLS_AT_ONCE = 50_000  # of the kernel matrix, which then stays in the cache
# A class's fitted indicator becomes a probability through a soft floor and a power.
_SOFTNESS_AND_POWER = list(product((0.02, 0.05, 0.1, 0.2), (0.7, 1.0, 1.4, 2.0, 3.0)))


@dataclass
class Cell:
    """Landmark `points` relative to `centre`, their dual weights, and the cell's mean goal."""

    centre: Array
    points: Array
    dual: Array
    level: Array

    @cached_property
    def _exact(self) -> tuple[Array, Array]:
        """In float64, as the dual weights nearly cancel and a row must not depend on its batch."""
        return matern.as_landmarks(self.points.astype(float)), self.dual.astype(float)

    def predict(self, points: Array) -> Array:
        (landmarks, dual), points = self._exact, points.astype(float) - self.centre
        step = max(_CELLS_AT_ONCE // len(dual), 16)
        parts = [
            matern.kernel(points[at : at + step], landmarks) @ dual
            for at in range(0, len(points), step)
        ]
        return np.concatenate(parts) + self.level


@dataclass
class Cut:
    direction: Array
    threshold: float
    below: Cut | Cell
    above: Cut | Cell

    def predict(self, points: Array) -> Array:
        is_above = points.astype(float) @ self.direction > self.threshold
        if (n_above := np.count_nonzero(is_above)) in (0, len(points)):
            return (self.above if n_above else self.below).predict(points)
        parts = [self.below.predict(points[~is_above]), self.above.predict(points[is_above])]
        return np.vstack(parts)[np.argsort(np.argsort(is_above, kind="stable"))]


@dataclass
class KernelModel:
    inputs: DenseInputs
    scales: Array
    root: Cut | Cell
    link: Link
    softness: float = 0.05
    power: float = 1.0

    def predict(self, features: Table) -> Array:
        return self.finish(self.fitted_goal(features))

    def in_graph(self, table: GraphTable) -> Value:
        points = dense_inputs(self.inputs, table)
        points = (
            (points * self.scales).cast(float)
            if self.scales.ndim == 1
            else points.cast(float) @ self.scales
        )
        goal = _goal_in_graph(self.root, points)
        if self.link.is_regression:
            return self.link.rescale_in_graph(goal)
        scaled = goal / self.softness
        softplus = scaled.at_least(0) + ((scaled.apply("Abs") * -1).apply("Exp") + 1).apply("Log")
        return ((softplus + 1e-12).apply("Log") * self.power).softmax()

    @property
    def nanoseconds_per_row(self) -> float:
        cell = self.root
        while isinstance(cell, Cut):
            cell = cell.below
        return len(cell.points) * (10 + cell.points.shape[1] / 25)

    def fitted_goal(self, features: Table) -> Array:
        # A product of matrices is in float64, so that a row does not depend on its batch.
        scales = self.scales if self.scales.ndim == 1 else self.scales.astype(float)
        return self.root.predict(matern.scaled(self.inputs.encode(features), scales))

    def finish(self, goal: Array) -> Array:
        if self.link.is_regression:
            return self.link.rescale(goal)
        return softmax(self.power * np.log(np.logaddexp(0, goal / self.softness) + 1e-12))


def _goal_in_graph(root: Cut | Cell, points: Value) -> Value:
    cuts: list[Cut] = []
    cells: list[Cell] = []
    children: dict[int, tuple[int, int]] = {}

    def number(node: Cut | Cell) -> int:
        if isinstance(node, Cell):
            cells.append(node)
            return ~(len(cells) - 1)
        at = len(cuts)
        cuts.append(node)
        children[at] = number(node.below), number(node.above)
        return at

    number(root)
    # Cells are padded to one size with landmarks of no weight.
    size = max(len(each.dual) for each in cells)
    landmarks, duals = (
        np.stack([np.pad(each, ((0, size - len(each)), (0, 0))) for each in arrays])
        for arrays in zip(
            *((each.points.astype(np.float32), each.dual) for each in cells), strict=True
        )
    )
    centres, levels = (
        np.array([each.centre for each in cells]),
        np.array([each.level for each in cells]),
    )

    def in_cell(rows: Value, cell: Value) -> Value:
        centre, own, dual, level = (
            cell.looked_up(each).cast(float) for each in (centres, landmarks, duals, levels)
        )
        return matern.kernel_in_graph(rows - centre, own) @ dual + level

    if not cuts:
        return in_cell(points, points.graph.constant(0))
    thresholds, sides = (
        np.array([each.threshold for each in cuts]),
        np.array([children[at] for at in range(len(cuts))]),
    )
    trees = TreeTable(np.zeros(1, int), np.arange(len(cuts)), thresholds, *sides.T)
    reached = trees.leaves_reached(points @ np.transpose([each.direction for each in cuts]))
    return points.graph.for_each_row(in_cell, points, reached.columns(0))


@dataclass(frozen=True, kw_only=True)
class Kernel(BuiltIn):
    cell_rows: int = 2500
    n_steps: int = 25
    n_metric_steps: int = 0  # that go on from a scale per column to a full metric
    batch_size: int = 400
    n_ramps: int = 0
    most_numbers: int = 200

    def with_effort(self, factor: float) -> Self:
        return replace(
            self,
            n_steps=int(self.n_steps * factor**0.5),
            cell_rows=int(self.cell_rows * factor**0.4),
        )

    def sized_for(self, shape: Shape, seconds: float, experience: Experience) -> Sized:
        inputs = shape.dense_inputs(self.most_numbers, n_ramps=self.n_ramps)
        batch = min(self.batch_size, shape.rows)
        per_step = 3e-4 + batch**2 * (1.2e-8 + batch * 3e-11 + inputs * 8e-11)
        steps = int(min(self.n_steps, max(6, 0.4 * seconds / per_step)))
        turns = self.n_metric_steps * steps // max(self.n_steps, 1)
        turns *= 1 < inputs <= _MOST_INPUTS_FOR_A_METRIC
        learning = steps * per_step + turns * (per_step + inputs**3 * 1e-9)
        left = max(seconds - learning, seconds / 4)

        def per_row(cell_rows: int) -> float:
            size, copies = float(shape.rows), 1.0
            while size > cell_rows:
                size, copies = size * 0.55, copies * 1.1
            count = _count_landmarks(int(size), cell_rows)
            per_pair = 1e-8 + inputs * 6e-11 + count * (2e-11 + count / size * 1.5e-11)
            return copies * (3e-6 + count * per_pair)

        cell_rows = self.cell_rows
        while cell_rows > 1000 and shape.rows * per_row(cell_rows) > left:
            cell_rows = int(cell_rows * 0.7)
        # The model grows with its rows, so their number is bounded however long the budget is.
        rows = min(shape.affordable_rows(left, per_row(cell_rows)), int(MOST_CELLS / 20 / inputs))
        sized = replace(
            self,
            n_steps=steps,
            n_metric_steps=turns,
            cell_rows=cell_rows,
            most_rows=shape.row_limit(rows),
        )
        return Sized(sized, learning + rows * per_row(cell_rows), shape.share_used(rows, 60_000))

    def train(self, job: Job) -> KernelModel:
        link, random = job.link, np.random.default_rng(job.seed)
        inputs, matrix = job.dense_inputs(most_numbers=self.most_numbers, n_ramps=self.n_ramps)
        goal = link.goal(job.target)
        centred = goal - goal.mean(axis=0)
        centred = centred[:, 1:] if job.target.width == 2 else centred
        shared: Any = {"batch_size": self.batch_size, "random": random, "allowance": job.allowance}
        scales, noise, steps = matern.learn_scales(
            matrix, centred, inputs.sources(), n_steps=self.n_steps, **shared
        )
        job.note_progress(steps / max(self.n_steps, 1))
        matrix *= scales
        if self.n_metric_steps:
            turn = matern.learn_metric(
                matrix, centred, noise, n_steps=self.n_metric_steps, **shared
            )
            matrix, scales = matrix @ turn, scales[:, None] * turn
        row_noise = noise / np.clip(job.target.unit_weights, 1e-6, None)

        def grow(rows: Array) -> Cut | Cell:
            points = matrix[rows]
            if len(rows) <= self.cell_rows:
                count = _count_landmarks(len(rows), self.cell_rows)
                return _fit_cell(points, goal[rows], row_noise[rows], count, job)
            direction = _wide_direction(points, random)
            along = points @ direction
            order = np.argsort(along, kind="stable")
            half = int(len(rows) * (0.5 + _OVERLAP))
            below, above = (rows[np.sort(side)] for side in (order[:half], order[-half:]))
            return Cut(direction, float(np.median(along)), grow(below), grow(above))

        model = KernelModel(inputs, scales, grow(random.permutation(len(matrix))), link)
        held_out = job.checkpoints.table
        fitted = model.fitted_goal(held_out) if len(held_out) else np.empty(0)
        options = _SOFTNESS_AND_POWER[:1] if job.target.is_regression else _SOFTNESS_AND_POWER
        models = [replace(model, softness=softness, power=power) for softness, power in options]
        return job.checkpoints.choose(models, lambda each: each.finish(fitted))


def _count_landmarks(n_rows: int, cell_rows: int) -> int:
    return max(int(min(np.multiply(_LANDMARKS_PER_ROW, (cell_rows, n_rows)))), 1)


def _rounded(points: Array) -> Array:
    """Rounded before the solve, which then stays exact, the landmarks take half the room."""
    return np.clip(points, -_LARGEST, _LARGEST).astype(np.float16)


def _fit_cell(points: Array, goal: Array, noise: Array, n_landmarks: int, job: Job) -> Cell:
    """The rows are in random order."""
    centre, level = points.mean(axis=0), np.average(goal, axis=0, weights=1 / noise)
    points, residuals = points - centre, (goal - level).astype(np.float32)
    if not job.may_keep_rows:
        near = nearest(points[:n_landmarks], points, min(_N_NEIGHBOURS, len(points)))
        stored = _rounded(draw_landmarks(points, near[np.arange(n_landmarks) % len(near)]))
        dual, n_used = matern.solve_on(
            stored.astype(np.float32), points, residuals, noise, job.allowance
        )
        job.note_progress(n_used / len(points))
        return Cell(centre, stored, dual, level)
    stored = _rounded(points)
    points = stored.astype(np.float32)
    while True:
        try:
            dual = matern.solve(points, residuals, noise, job.allowance)
            job.note_progress(len(dual) / len(points))
            return Cell(centre, stored[: len(dual)], dual, level)
        except np.linalg.LinAlgError:  # rounding error outweighed the noise
            noise = noise * 10


def _wide_direction(points: Array, random: np.random.Generator) -> Array:
    """Two power iterations from a random start: wide, yet different in each fold's model."""
    sample = points[:2000] - points[:2000].mean(axis=0)
    direction = random.normal(size=points.shape[1:])
    for _ in range(2):
        direction = sample.T @ (sample @ direction)
        direction /= np.linalg.norm(direction) + 1e-30
    return direction


_STORED = (
    StoredType("KernelModel", KernelModel, "inputs scales root link softness power"),
    StoredType("Cut", Cut, "direction threshold below above"),
    StoredType("Cell", Cell, "centre points dual level"),
)
_SPACE = {
    "batch_size": (300, 700),
    "cell_rows": (1200, 3000),
    "n_metric_steps": [0, 20],
    "n_ramps": [0, 4, 8],
    "target_power": [1.0, 0.5, 0.0],
}
FAMILIES = (
    Family(
        "kernel_ridge",
        Kernel(),
        _SPACE,
        description="A smooth surface through the rows, on which like rows get like answers",
        promise=0.15,
        keeps_of_rows="scaled training rows, as kernel landmarks",
        keeps_instead="made-up points that lie among the rows, as kernel landmarks",
        stored_types=_STORED,
        shortest_budget=0,
    ),
)
