"""Linear models of inputs whose outliers are drawn in, along a path of penalties."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from outfold.arrays import Array, softmax
from outfold.columns.dense import DenseInputs
from outfold.columns.in_graph import GraphTable, dense_inputs
from outfold.columns.table import Table
from outfold.deferred import Bounds, minimize
from outfold.graph import Value
from outfold.learners.builtin import Job
from outfold.learners.link import Link

PENALTIES = (1000.0, 100.0, 20.0, 4.0, 1.0, 0.2, 0.03, 0.003)
_MOST_ITERATIONS = 40
# Sparse columns are small and many, and need a lighter penalty than standardised ones.
_SPARSE_GAIN = 4.0


@dataclass
class LinearModel:
    inputs: DenseInputs
    coefficients: Array  # dense inputs, then sparse ones
    intercept: Array
    link: Link

    def predict(self, features: Table) -> Array:
        # In float64, so that a row's prediction does not depend on its batch.
        dense = self.inputs.encode(features).astype(float)
        return self.link.apply(_product(dense, features.sparse, self.coefficients) + self.intercept)

    def in_graph(self, table: GraphTable) -> Value:
        dense = dense_inputs(self.inputs, table).cast(float)
        return self.link.apply_in_graph(dense @ self.coefficients + self.intercept)


def _product(dense: Array, sparse: Any, coefficients: Array) -> Array:
    scores: Array = dense @ coefficients[: dense.shape[1]]
    if sparse is not None:
        scores += sparse @ (_SPARSE_GAIN * coefficients[dense.shape[1] :])
    return scores


def fit(job: Job, n_ramps: int, most_numbers: int, l1_share: float) -> LinearModel:
    """Walk from a heavy penalty to a light one, and keep the best."""
    inputs, dense = job.dense_inputs(most_numbers, n_ramps=n_ramps)
    link, checkpoints, held_out = job.link, job.checkpoints, job.checkpoints.table
    directions = None if job.monotone is None else inputs.directions(job.monotone)
    problem = _Problem(dense, job, l1_share, directions)
    held_out_dense = inputs.encode(held_out)
    for position, penalty in enumerate(PENALTIES, 1):
        coefficients, intercept = problem.solve(penalty)
        scores = _product(held_out_dense, held_out.sparse, coefficients) + intercept
        if checkpoints.offer(position, partial(link.apply, scores)) or position == 1:
            model = LinearModel(inputs, coefficients, intercept, link)
        if job.allowance.is_over():
            job.note_progress(0)
            break
        # Under a heavy L1 penalty, several steps can pass with every coefficient at 0.
        is_waiting = l1_share and not coefficients.any() and checkpoints.stop_at is None
        if checkpoints.has_stalled(2) and not is_waiting:
            break
    return model


class _Problem:
    """The penalised objective, each solution starting from the one before."""

    def __init__(self, dense: Array, job: Job, l1_share: float, directions: Array | None) -> None:
        link = self._link = job.link
        self._mean = dense.mean(axis=0)
        dense -= self._mean
        self._dense, self._sparse, self._allowance = dense, job.table.sparse, job.allowance
        # Outputs by rows, as sums over a short last axis are slow.
        self._goal = np.ascontiguousarray(link.goal(job.target).T)
        self._weights = job.target.unit_weights.astype(np.float32)
        variances = [np.einsum("rc,rc->c", dense, dense)]
        if self._sparse is not None:
            variances.append(
                _SPARSE_GAIN**2 * np.asarray(self._sparse.power(2).sum(axis=0)).ravel()
            )
        curvature = 1 if link.is_regression else 0.2 / np.sqrt(job.target.width)
        self._curvature = curvature * np.concatenate([*variances, [len(dense)]])[:, None]
        self._solution = np.zeros((len(self._curvature), job.target.width))
        if not link.is_regression:
            self._solution[-1] = np.log(job.target.baseline())
        self._l1_share = l1_share
        self._directions = np.zeros(self._solution.shape)
        if directions is not None:
            # The score of the first of two classes moves against the second's.
            self._directions[: len(directions)] = np.outer(directions, [-1, 1][-job.target.width :])

    def solve(self, penalty: float) -> tuple[Array, Array]:
        ridge = penalty * (1 - self._l1_share)
        # Scaling by the Hessian's diagonal lets L-BFGS treat rare and common inputs alike.
        scale = 1 / np.sqrt(self._curvature + penalty)
        # An L1 penalty is smooth in a coefficient's positive and negative parts, both 0 or more.
        is_split = self._l1_share or self._directions.any()
        signs = np.array([1.0, -1.0] if is_split else [1.0])[:, None, None]
        lasso = np.append(np.full(len(scale) - 1, penalty * self._l1_share), 0)[:, None] * scale
        start, bounds = signs * self._solution / scale, None
        if is_split:
            start = np.maximum(start, 0)
            bounds = Bounds(0, np.where(signs * self._directions < 0, 0, np.inf).ravel())

        def objective(point: Array) -> tuple[float, Array]:
            parts = point.reshape(start.shape)
            value, gradient = self._loss((signs * parts).sum(axis=0) * scale, ridge)
            return value + (lasso * parts).sum(), (signs * gradient * scale + lasso).ravel()

        def watch_clock(_: Array) -> None:
            if self._allowance.is_over():
                raise StopIteration

        found = minimize(
            objective,
            start.ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            callback=watch_clock,
            options={"maxiter": _MOST_ITERATIONS, "ftol": 1e-5, "maxcor": 6, "maxls": 8},
        )
        self._solution = (signs * found.x.reshape(start.shape)).sum(axis=0) * scale
        coefficients = self._solution[:-1].astype(np.float32)
        return coefficients, self._solution[-1] - self._mean @ coefficients[: len(self._mean)]

    def _loss(self, solution: Array, penalty: float) -> tuple[float, Array]:
        coefficients = solution[:-1].astype(np.float32)
        scores = np.ascontiguousarray(_product(self._dense, self._sparse, coefficients).T)
        scores += solution[-1:].T.astype(np.float32)
        if self._link.is_regression:
            losses, errors = self._link.losses_and_slopes(scores, self._goal)
        else:
            errors = softmax(scores, axis=0)
            losses = -np.log(np.maximum((errors * self._goal).sum(axis=0), 1e-30))
            errors -= self._goal
        errors *= self._weights
        blocks = [(errors @ self._dense).T, errors.sum(axis=1)[None, :]]
        if self._sparse is not None:
            blocks.insert(1, _SPARSE_GAIN * (self._sparse.T @ errors.T))
        gradient = np.vstack(blocks, dtype=float)
        gradient[:-1] += penalty * solution[:-1]
        value = (losses * self._weights).sum(dtype=float) + penalty / 2 * (solution[:-1] ** 2).sum()
        return float(value), gradient
