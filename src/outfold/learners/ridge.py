"""Least squares and logistic regression that stay linear, in the data and far beyond it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from outfold import sparse
from outfold.arrays import Array, sample_rows
from outfold.columns.in_graph import GraphTable, linear_inputs, sum_of_levels
from outfold.columns.linear_inputs import LinearInputs, can_be_logged, fit_linear_inputs
from outfold.columns.table import Table
from outfold.columns.target_encoding import signals
from outfold.graph import Value
from outfold.learners import newton
from outfold.learners.builtin import Job
from outfold.learners.link import Link
from outfold.learners.selection import better_unlogged, forward_selection

# Levels are solved for exactly, as dense inputs, while the Hessian takes this few products.
_MOST_DENSE_INPUTS = 300
_MOST_PRODUCTS = 1e8
_ROWS_TO_CHOOSE_LOGS = 3000
_LEAST_HEADROOM, _MOST_HEADROOM = 1.5, 1000
_ERROR_OF_A_LAW = 0.05  # as a share of the variance


@dataclass
class RidgeModel:
    """The coefficients of the dense inputs, of each level, and of any sparse block's columns."""

    inputs: LinearInputs
    of_dense: Array
    of_levels: Array
    of_sparse: Array | None
    intercept: Array
    link: Link

    def predict(self, features: Table) -> Array:
        return self.link.apply(self.scores(features))

    def scores(self, table: Table) -> Array:
        scores: Array = self.inputs.dense(table) @ self.of_dense + self.intercept
        if len(self.of_levels) and len(table) == 1:
            scores += self.of_levels[self.inputs.levels(table)[0]].sum(axis=0)
        elif len(self.of_levels):
            scores += self.inputs.one_hot(table) @ self.of_levels
        return scores if self.of_sparse is None else scores + table.sparse @ self.of_sparse

    def in_graph(self, table: GraphTable) -> Value:
        scores = linear_inputs(self.inputs, table) @ self.of_dense if len(self.of_dense) else None
        if len(self.of_levels):
            levels = sum_of_levels(self.inputs, table, self.of_levels)
            scores = levels if scores is None else scores + levels
        assert scores is not None
        return self.link.apply_in_graph(scores + self.intercept)

    @classmethod
    def of(
        cls, inputs: LinearInputs, coefficients: Array, intercept: Array, link: Link
    ) -> RidgeModel:
        """From the coefficients of all inputs, in order."""
        n_inputs, n_levels = len(inputs.groups()), inputs.n_levels.sum()
        dense, levels, rest = np.split(coefficients, [n_inputs - n_levels, n_inputs])
        return cls(inputs, dense, levels, rest if len(rest) else None, intercept, link)


def choose_inputs(
    job: Job, most_numbers: int, logs: bool, is_stepwise: bool
) -> tuple[LinearInputs, Array]:
    """The inputs, and the training rows' dense ones."""
    table, calendar = job.table, job.calendar
    numbers, categories = job.screen.numbers(most_numbers), job.screen.categories()
    numbers = np.setdiff1d(numbers, calendar.repeats)
    if is_stepwise and len(categories):
        ranking = job.screen.ranking()
        clear = ranking.order[: ranking.n_clear] - table.numbers.shape[1]
        categories = np.intersect1d(categories, clear)
    is_exponential = job.link.power != 1 or job.link.objective.kind == "tweedie"
    make = partial(
        fit_linear_inputs, table, calendar, numbers, categories, is_exponential=is_exponential
    )
    inputs = make(logged=np.flatnonzero(can_be_logged(table, calendar) & logs))
    if len(inputs.logged):
        inputs = make(logged=_better_logged(inputs, make(logged=numbers[:0]), job))
    dense = inputs.dense(table)
    if is_stepwise and len(numbers):
        roots = np.sqrt(job.target.unit_weights)[:, None]
        kept = forward_selection(dense[:, : len(numbers)] * roots, _goal(job) * roots)
        inputs = inputs.only(kept)
        dense = inputs.dense(table)
    return inputs, dense


def _goal(job: Job) -> Array:
    return job.link.goal(job.target, float) if job.target.is_regression else signals(job.target).T


def _better_logged(logged: LinearInputs, raw: LinearInputs, job: Job) -> Array:
    rows = sample_rows(len(job.table), _ROWS_TO_CHOOSE_LOGS)
    table, at = job.table.take(rows), logged.logged
    both = logged.dense(table)
    others = np.delete(both, at, axis=1)
    is_better_raw = better_unlogged(both[:, at], raw.dense(table)[:, at], others, _goal(job)[rows])
    return logged.numbers[at[~is_better_raw]]


def fit(job: Job, inputs: LinearInputs, dense: Array) -> RidgeModel:
    target, link, n_numbers = job.target, job.link, len(inputs.numbers)
    design = _design(job, inputs, dense)
    rotation = None
    if n_numbers > len(dense) and job.monotone is None:
        design, rotation = _in_span_of_rows(design, n_numbers)
    found = newton.solve(design, target, link, job.allowance)
    coefficients, intercept = found.coefficients, found.intercept
    if rotation is not None:
        turned, rest = np.split(coefficients, [rotation.shape[1]])
        coefficients = np.vstack([dense[:, :n_numbers].T @ (rotation @ turned), rest])
    if target.width == 2:
        coefficients, intercept = coefficients * [0, 1], intercept * [0, 1]
    if link.power == 0:
        errors = (link.goal(target, float) - found.scores)[:, 0]
        link = link.with_ceiling(_headroom(errors, link.spread) * target.values.max())
        if link.objective.kind == "default":
            # The exponential of a mean logarithm is below the mean (Duan's correction).
            factor = np.average(np.exp(errors * link.spread), weights=target.weights)
            intercept = intercept + np.log(factor) / link.spread
    elif link.objective.kind == "tweedie":
        link = link.with_ceiling(_LEAST_HEADROOM * target.values.max())
    job.note_progress(float(found.is_finished))
    model = RidgeModel.of(inputs, coefficients, intercept, link)
    job.checkpoints.offer(1, partial(model.predict, job.checkpoints.table))
    return model


def _headroom(errors: Array, spread: float) -> float:
    """The factor by which a model of logarithms may predict above the highest target.

    One far cell can multiply its answer. So it gets a standard deviation of those logarithms,
    `spread`, and more only as its standardised `errors` show it to be a law.
    """
    spreads = max(_ERROR_OF_A_LAW / (float(np.mean(errors**2)) + 1e-12), 1)
    return float(np.exp(np.clip(spreads * spread, *np.log([_LEAST_HEADROOM, _MOST_HEADROOM]))))


def _design(job: Job, inputs: LinearInputs, dense: Array) -> newton.Design:
    table, groups = job.table, inputs.groups()
    blocks = [inputs.one_hot(table)] if len(inputs.categories) else []
    is_small = len(groups) <= _MOST_DENSE_INPUTS and len(table) * len(groups) ** 2 < _MOST_PRODUCTS
    if blocks and is_small:
        dense = np.hstack([dense, blocks.pop().toarray()])
    if table.sparse is not None:
        blocks.append(table.sparse)
        edges = table.profile.sparse_edges
        sizes = [table.sparse.shape[1]] if edges is None else np.diff(edges)
        groups = np.append(
            groups, np.repeat(np.arange(len(sizes)), sizes) + groups.max(initial=0) + 1
        )
    block = sparse.hstack(blocks, format="csr", dtype=float) if blocks else None
    directions = np.empty(0) if job.monotone is None else job.monotone[inputs.numbers]
    return newton.Design(dense, block, groups, directions)


def _in_span_of_rows(design: newton.Design, n_numbers: int) -> tuple[newton.Design, Array]:
    """The same problem with no more numbers than rows, and the way back through those rows."""
    numbers, others = np.split(design.dense, [n_numbers], axis=1)
    squares, vectors = np.linalg.eigh(numbers @ numbers.T)
    is_real = squares > 1e-13 * squares[-1]
    lengths, vectors = np.sqrt(squares[is_real]), vectors[:, is_real]
    dense = np.hstack([vectors * lengths, others])
    groups = design.groups[n_numbers - len(lengths) :]
    return replace(design, dense=dense, groups=groups), vectors / lengths
