"""Ridge-penalised linear models by Newton's method, with penalties learnt from the training rows.

Each group of inputs has a penalty that maximises the marginal likelihood (MacKay's update). That
needs no held-out rows, of which a small table has too few to choose by. Dense inputs are solved
for exactly, and sparse ones by conjugate gradients.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from outfold.arrays import Array, one_hot
from outfold.deferred import LinearOperator, cg, expit, logsumexp
from outfold.learners.contract import Allowance
from outfold.learners.link import Link
from outfold.target import Target

_MOST_ROUNDS = 16
_MOST_HALVINGS = 8
_MOST_CG_STEPS = 25
_CG_TOLERANCE = 0.02
_SETTLED = 2e-3  # of the loss, from one round to the next
_PENALTY_RANGE = (1e-12, 1e6)  # per row; the least keeps exact copies of a column solvable
_FIRST_PENALTY_OF_LEVELS = 3.0
# Few rows can make a penalty run to 0 or infinity, so the numbers' penalty counts this many
# further coefficients of a usual size.
_USUAL_COEFFICIENTS = 0.5
_FREEDOM_TO_PROBE = 50  # from here, a random probe counts a group's freedom well enough
_FORBIDDEN = 1e12  # per row: the penalty that holds a coefficient at 0


@dataclass
class Design:
    """The inputs, `dense` then `sparse`, each with the label of its group. Group 0 is the numbers.

    `directions` has 1 or -1 for each leading input whose coefficient must have that sign, or 0.
    """

    dense: Array
    sparse: Any
    groups: Array
    directions: Array


@dataclass(frozen=True)
class Solution:
    coefficients: Array
    intercept: Array
    scores: Array  # of the training rows
    is_finished: bool


@dataclass(frozen=True)
class _Point:
    """The loss at some scores, and its derivatives by them, with the rows' weights in."""

    loss: float
    slopes: Array
    curvature: Array  # one for each row: with several outputs, their mean
    hessian_times: Callable[[Array], Array]


class _Loss:
    def __init__(self, target: Target, link: Link) -> None:
        self._link, self._weights = link, target.unit_weights[:, None]
        self.is_quadratic = target.is_regression and link.objective.kind in ("default", "log1p")
        self.has_noise, log_prior = target.is_regression, np.zeros(1)
        if target.is_regression:
            self._goal = link.goal(target, float)
        else:
            self._goal, log_prior = one_hot(target.values, target.width), np.log(target.baseline())
        if target.width == 2:  # one score, of the second class
            self._goal, log_prior = self._goal[:, 1:], np.diff(log_prior)
        self.start = log_prior

    def at(self, scores: Array) -> _Point:
        goal, weights = self._goal, self._weights
        if scores.shape[1] > 1:
            return self._of_several_classes(scores)
        if self.has_noise:
            losses, slopes = self._link.losses_and_slopes(scores, goal)
            curvature = weights * self._link.curvatures(scores, goal)
        else:
            losses, chances = np.logaddexp(0, scores) - goal * scores, expit(scores)
            slopes, curvature = chances - goal, weights * (chances * (1 - chances) + 1e-12)
        loss = float(np.vdot(weights, losses))
        return _Point(loss, weights * slopes, curvature, curvature.__mul__)

    def _of_several_classes(self, scores: Array) -> _Point:
        logs = scores - logsumexp(scores, axis=1, keepdims=True)
        chances = np.exp(logs)
        weighted = self._weights * chances
        spread = (weighted * (1 - chances)).sum(axis=1, keepdims=True) + 1e-12

        def hessian_times(change: Array) -> Array:
            return weighted * (change - np.einsum("rc,rc->r", chances, change)[:, None])

        goal = self._weights * self._goal
        loss = -float(np.vdot(goal, logs))
        return _Point(loss, weighted - goal, spread / (scores.shape[1] - 1), hessian_times)


def solve(design: Design, target: Target, link: Link, allowance: Allowance) -> Solution:
    """One Newton step for each update of the penalties, until the loss has settled."""
    return _Solver(design, _Loss(target, link)).run(allowance)


class _Solver:
    """Row 0 of the coefficients is the intercept, which is group 0 here and has no penalty."""

    def __init__(self, design: Design, loss: _Loss) -> None:
        self._dense = np.column_stack([np.ones(len(design.dense)), design.dense])
        self._n_rows, self._n_dense = self._dense.shape
        self._sparse, self._loss = design.sparse, loss
        self._transposed = None if design.sparse is None else design.sparse.T.tocsr()
        self._groups = np.append(0, design.groups + 1)
        self._directions = np.zeros(len(self._groups))
        self._directions[1:][: len(design.directions)] = design.directions
        self._is_forbidden = np.zeros(len(self._groups), dtype=bool)
        self._coefficients = np.zeros((len(self._groups), len(loss.start)))
        self._coefficients[0] = loss.start
        numbers = design.dense[:, design.groups[: design.dense.shape[1]] == 0]
        # The variance of a coefficient, if the numbers together moved the score by about 1.
        self._usual = self._n_rows / max(float(np.vdot(numbers, numbers)), self._n_rows)
        self._by_group = np.full(max(self._groups.max(), 1) + 1, _FIRST_PENALTY_OF_LEVELS)
        self._by_group[1] = (1 if loss.has_noise else 0.3) / self._usual
        self._probe = np.random.default_rng(0).choice([-1.0, 1.0], (self._n_rows, 1))
        self._probed = np.zeros((len(self._groups), 1))

    def run(self, allowance: Allowance) -> Solution:
        scores = self._times(self._coefficients)
        point, is_finished = self._loss.at(scores), True
        for number in range(_MOST_ROUNDS):
            if not (number and self._loss.is_quadratic):
                self._measure(point.curvature)
            self._set_penalties()
            earlier, (scores, point) = point, self._step(scores, point)
            is_wrong = (self._directions * self._coefficients[:, 0] < 0) & ~self._is_forbidden
            self._is_forbidden |= is_wrong
            has_settled = abs(earlier.loss - point.loss) <= _SETTLED * abs(point.loss)
            if number > 1 and has_settled and not is_wrong.any():
                break
            if allowance.is_over():
                is_finished = False
                break
            self._learn_penalties(point)
        self._coefficients[self._is_forbidden] = 0
        return Solution(self._coefficients[1:], self._coefficients[0], scores, is_finished)

    def _times(self, coefficients: Array) -> Array:
        scores: Array = self._dense @ coefficients[: self._n_dense]
        if self._sparse is not None:
            scores += self._sparse @ coefficients[self._n_dense :]
        return scores

    def _transposed_times(self, values: Array) -> Array:
        sums: Array = (values.T @ self._dense).T
        return sums if self._transposed is None else np.vstack([sums, self._transposed @ values])

    def _measure(self, curvature: Array) -> None:
        """The Hessian of the dense inputs, and its diagonal for the sparse ones."""
        scaled = self._dense * np.sqrt(curvature)
        self._gram, self._diagonal = scaled.T @ scaled, np.empty((0, 1))
        if self._transposed is not None:
            self._diagonal = self._transposed.power(2) @ curvature

    def _set_penalties(self) -> None:
        self._by_group[0] = 0
        self._by_group = np.clip(self._by_group, *np.multiply(_PENALTY_RANGE, self._n_rows))
        penalties = self._by_group[self._groups]
        penalties[self._is_forbidden] = _FORBIDDEN * self._n_rows
        self._penalties = penalties[:, None]
        self._inverse = np.linalg.inv(self._gram + np.diag(penalties[: self._n_dense]))

    def _precondition(self, values: Array) -> Array:
        rest = values[self._n_dense :] / (self._diagonal + self._penalties[self._n_dense :])
        return np.vstack([self._inverse @ values[: self._n_dense], rest])

    def _divide(self, values: Array, hessian_times: Callable[[Array], Array]) -> Array:
        """`values` times the inverse of the penalised Hessian."""
        if self._sparse is None and values.shape[1] == 1:
            return self._precondition(values)

        def forward(change: Array) -> Array:
            moved = hessian_times(self._times(change))
            return self._transposed_times(moved) + self._penalties * change

        def operator(function: Callable[[Array], Array]) -> Any:
            shape = values.size, values.size
            return LinearOperator(shape, lambda v: function(v.reshape(values.shape)), dtype=float)

        settings = {"rtol": _CG_TOLERANCE, "maxiter": _MOST_CG_STEPS}
        found = cg(operator(forward), values.ravel(), M=operator(self._precondition), **settings)
        return found[0].reshape(values.shape)

    def _step(self, scores: Array, point: _Point) -> tuple[Array, _Point]:
        def penalised(loss: float, coefficients: Array) -> float:
            return loss + float(np.vdot(self._penalties * coefficients, coefficients)) / 2

        start = self._coefficients
        if self._is_forbidden.any():
            start[self._is_forbidden] = 0
            point = self._loss.at(scores := self._times(start))
        gradient = self._transposed_times(point.slopes) + self._penalties * start
        step = self._divide(gradient, point.hessian_times)
        moved, to_beat = self._times(step), penalised(point.loss, start)
        for share in 0.5 ** np.arange(_MOST_HALVINGS):
            trial = self._loss.at(scores - share * moved)
            if penalised(trial.loss, start - share * step) <= to_beat:
                self._coefficients = start - share * step
                return scores - share * moved, trial
        return scores, point

    def _learn_penalties(self, point: _Point) -> None:
        freedom, noise = self._freedom(point.curvature), 1.0
        if self._loss.has_noise:
            spare = max(self._n_rows - freedom.sum(), 0.5)
            noise = float((point.slopes**2 / point.curvature).sum()) / spare
        freedom *= max(self._coefficients.shape[1] - 1, 1)
        squares = np.bincount(self._groups, np.square(self._coefficients).sum(axis=1), len(freedom))
        freedom[1] += _USUAL_COEFFICIENTS
        squares[1] += _USUAL_COEFFICIENTS * self._usual
        self._by_group = noise * (freedom + 1e-9) / (squares + 1e-30)

    def _freedom(self, curvature: Array) -> Array:
        """Each group's effective number of coefficients, for one output."""
        n_groups = len(self._by_group)
        dense = 1 - self._penalties[: self._n_dense, 0] * self._inverse.diagonal()
        rest = self._diagonal / (self._diagonal + self._penalties[self._n_dense :])
        freedom = np.bincount(self._groups, np.append(dense, rest).clip(0, 1), n_groups)
        of_sparse = np.bincount(self._groups[self._n_dense :], rest[:, 0], n_groups)
        if (is_large := of_sparse > _FREEDOM_TO_PROBE).any():
            # The diagonal counts twice what sparse inputs share. Hutchinson's estimate does not.
            pull = self._transposed_times(np.sqrt(curvature) * self._probe)
            reached = self._transposed_times(curvature * self._times(self._probed))
            lacking = pull - reached - self._penalties * self._probed
            self._probed += self._divide(lacking, curvature.__mul__)
            probed = np.bincount(self._groups, (pull * self._probed)[:, 0], n_groups)
            freedom[is_large] = np.clip(probed, freedom / 20, freedom)[is_large]
        return freedom
