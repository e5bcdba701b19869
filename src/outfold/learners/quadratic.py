"""Regularised discriminant analysis: one normal distribution of the numbers for each class."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from outfold.arrays import Array, softmax
from outfold.columns.in_graph import GraphTable
from outfold.columns.table import Table
from outfold.files.plain import StoredType
from outfold.graph import Value
from outfold.learners.builtin import BuiltIn, Job
from outfold.learners.costs import Experience, Shape, Sized
from outfold.learners.family import Family

# How far each class's covariance is pulled to the pooled one, and what its diagonal gains.
_SHRINKAGES = ((0.9, 0.1), (0.5, 0.03), (0.2, 0.003), (0.03, 0.001))
_SHARPNESSES = (0.15, 0.3, 0.5, 0.8)
_LEAST_SCORE = -12.0  # normal tails are too thin to be believed further


@dataclass
class QuadraticModel:
    numbers: Array
    means: Array
    whiteners: Array  # by class; each turns deviations into independent standard normal ones
    log_prior: Array
    sharpness: float = 1.0

    def predict(self, features: Table) -> Array:
        return self.finish(self.log_densities(features))

    def in_graph(self, table: GraphTable) -> Value:
        values = table.standardised.columns(self.numbers).cast(float)
        whitened = (values - self.means[:, None]) @ self.whiteners  # by class, row and column
        distances = whitened.reduce("SumSquare", axis=2, keep=False).apply("Transpose")
        densities = np.log(np.einsum("cii->ci", self.whiteners)).sum(axis=1) - distances / 2
        scores = (densities - densities.reduce("Max")) * self.sharpness
        return (scores.at_least(_LEAST_SCORE) + self.log_prior).softmax()

    def log_densities(self, table: Table) -> Array:
        values = table.standardised_numbers(self.numbers).astype(float)
        pairs = zip(self.means, self.whiteners, strict=True)
        distances = [np.square((values - mean) @ whitener).sum(axis=1) for mean, whitener in pairs]
        log_volumes = np.log(np.einsum("cii->ci", self.whiteners)).sum(axis=1)
        return np.asarray(log_volumes - np.transpose(distances) / 2)

    def finish(self, log_densities: Array) -> Array:
        scores = self.sharpness * (log_densities - log_densities.max(axis=1, keepdims=True))
        return softmax(np.maximum(scores, _LEAST_SCORE) + self.log_prior)


@dataclass(frozen=True, kw_only=True)
class Quadratic(BuiltIn):
    most_numbers: int = 60
    most_refits: ClassVar[int] = 1

    def sized_for(self, shape: Shape, seconds: float, experience: Experience) -> Sized:
        inputs = min(shape.numbers, self.most_numbers)
        per_row = 5e-7 * shape.width + inputs * (2e-8 + shape.width * 5e-9)
        rows = shape.affordable_rows(seconds, per_row)
        sized = replace(self, most_rows=shape.row_limit(rows))
        return Sized(sized, 0.003 + rows * per_row, shape.share_used(rows, 20_000) ** 0.2)

    def train(self, job: Job) -> QuadraticModel:
        target, held_out = job.target, job.checkpoints.table
        numbers = job.screen.numbers(self.most_numbers)
        values, weights = job.table.standardised_numbers(numbers).astype(float), target.unit_weights
        masses = np.bincount(target.values, weights, target.width)[:, None, None]
        means, scatters = [], []
        for label, mass in enumerate(masses.ravel()):
            rows = target.values == label
            means.append(weights[rows] @ values[rows] / (mass or 1))
            deviations = values[rows] - means[-1]
            scatters.append((deviations.T * weights[rows]) @ deviations)
        pooled = np.sum(scatters, axis=0) / masses.sum()
        own = (np.array(scatters) + pooled) / (masses + 1)

        options = []
        for pull, ridge in _SHRINKAGES:
            covariances = (1 - pull) * own + pull * pooled + ridge * np.eye(len(numbers))
            whiteners = np.linalg.cholesky(np.linalg.inv(covariances))
            model = QuadraticModel(numbers, np.array(means), whiteners, np.log(target.baseline()))
            densities = model.log_densities(held_out)
            options += [(replace(model, sharpness=each), densities) for each in _SHARPNESSES]
        return job.checkpoints.choose(options, lambda each: each[0].finish(each[1]))[0]


_STORED = (
    StoredType("QuadraticModel", QuadraticModel, "numbers means whiteners log_prior sharpness"),
)
FAMILIES = (
    Family(
        "quadratic",
        Quadratic(),
        {},
        description="A normal distribution for each class (quadratic discriminant)",
        promise=0,
        keeps_of_rows="",
        stored_types=_STORED,
        shortest_budget=0,
        is_for_classes=True,
        is_quick=True,
    ),
)
