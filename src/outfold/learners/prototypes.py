"""Nearest neighbours among prototypes, each of which is the mean of a few rows that lie together.

The means are less noisy than the rows, and there need not be as many.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from outfold.arrays import Array, sample_rows
from outfold.columns.dense import DenseInputs
from outfold.columns.in_graph import GraphTable, dense_inputs
from outfold.columns.table import Table
from outfold.files.plain import StoredType
from outfold.graph import Value
from outfold.learners.builtin import BuiltIn, Job
from outfold.learners.costs import Experience, Shape, Sized
from outfold.learners.family import Family
from outfold.learners.landmarks import draw_landmarks, nearest
from outfold.learners.link import Link

_COUNTS = (1, 2, 4, 8, 16, 32)  # of the nearest prototypes that are averaged
_PRIOR_ROWS = 0.3  # so that no class is impossible


@dataclass
class PrototypeModel:
    inputs: DenseInputs
    points: Array
    goals: Array
    prior: Array  # is added to the sum of the nearest goals
    link: Link
    count: int

    @cached_property
    def _exact_points(self) -> Array:
        """In float64, so that a row's neighbours do not depend on its batch."""
        return self.points.astype(float)

    def predict(self, features: Table) -> Array:
        return self.finish(self.neighbours(features))

    def in_graph(self, table: GraphTable) -> Value:
        points, rows = self._exact_points, dense_inputs(self.inputs, table).cast(float)
        near = rows.graph.smallest(np.square(points).sum(axis=1) / 2 - rows @ points.T, self.count)
        total = near.looked_up(self.goals).cast(float).reduce("Sum", keep=False)
        mean = (total + self.prior) / (self.count + self.prior.sum())
        return (
            self.link.rescale_in_graph(mean)
            if self.link.is_regression
            else mean / mean.reduce("Sum")
        )

    @property
    def nanoseconds_per_row(self) -> float:
        return len(self.points) * (8 + self.points.shape[1] / 25)

    def neighbours(self, table: Table) -> Array:
        return nearest(self.inputs.encode(table).astype(float), self._exact_points, self.count)

    def finish(self, neighbours: Array) -> Array:
        total = sum(self.goals[each].astype(float) for each in neighbours.T[: self.count])
        mean = (total + self.prior) / (self.count + self.prior.sum())
        return self.link.rescale(mean) if self.link.is_regression else mean / mean.sum(1)[:, None]


@dataclass(frozen=True, kw_only=True)
class Prototypes(BuiltIn):
    rows_each: int = 5
    most_prototypes: int = 2500
    most_numbers: int = 200
    most_refits: ClassVar[int] = 1

    def sized_for(self, shape: Shape, seconds: float, experience: Experience) -> Sized:
        inputs, count = shape.dense_inputs(self.most_numbers), self.most_prototypes
        per_row = 2e-6 + min(count, shape.rows) * (7e-9 + inputs * 7e-11) + shape.width * 1e-7
        rows = shape.affordable_rows(seconds, per_row)
        sized = replace(self, most_rows=shape.row_limit(rows))
        return Sized(sized, 0.003 + rows * per_row, shape.share_used(rows, 20_000) ** 0.5)

    def train(self, job: Job) -> PrototypeModel:
        target, held_out = job.target, job.checkpoints.table
        inputs, matrix = job.dense_inputs(self.most_numbers)
        anchors = sample_rows(len(matrix), self.most_prototypes, job.seed)
        rows_each = min(max(self.rows_each, 2 * len(matrix) // len(anchors)), len(matrix))
        members = nearest(matrix[anchors], matrix, rows_each)
        points = None if job.may_keep_rows else draw_landmarks(matrix, members, pools_columns=True)
        members = members if points is None else nearest(points, matrix, rows_each)
        shares = target.unit_weights[members]
        shares /= shares.sum(axis=1, keepdims=True)
        points = _means(matrix, members, shares) if points is None else points
        goals = _means(job.link.goal(target), members, shares)
        prior = np.zeros(1) if target.is_regression else target.baseline() * _PRIOR_ROWS / rows_each
        counts = [min(count, len(anchors)) for count in _COUNTS]
        stored = points.astype(np.float16), goals.astype(np.float32)
        model = PrototypeModel(inputs, *stored, prior, job.link, counts[-1])
        near = model.neighbours(held_out) if len(held_out) else np.empty(0)
        models = [replace(model, count=count) for count in counts]
        return job.checkpoints.choose(models, lambda each: each.finish(near))


def _means(values: Array, members: Array, shares: Array) -> Array:
    pairs = zip(shares.T, members.T, strict=True)
    return np.asarray(sum(share[:, None] * values[rows] for share, rows in pairs))


_STORED = (StoredType("PrototypeModel", PrototypeModel, "inputs points goals prior link count"),)
FAMILIES = (
    Family(
        "prototypes",
        Prototypes(),
        {},
        description="The mean outcome of the nearest small groups of rows",
        promise=0,
        keeps_of_rows="means of a few neighbouring training rows, and of their targets",
        keeps_instead="made-up points, each with the mean target of a few rows near it",
        stored_types=_STORED,
        shortest_budget=0,
        is_quick=True,
    ),
)
