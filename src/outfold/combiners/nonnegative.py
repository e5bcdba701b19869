"""Non-negative weights, shrunk toward equal."""

from collections.abc import Callable, Mapping

import numpy as np

from outfold.arrays import Array
from outfold.combiners.combiner import Combiner
from outfold.combiners.pool import Pool
from outfold.combiners.prior import USUAL_SHRINKAGE, Prior, is_clear
from outfold.deferred import nnls
from outfold.execution.cores import one_blas_thread
from outfold.metrics.lookup import default_metric
from outfold.oof import OutOfFold
from outfold.target import Target

# At given weights: a negative log-likelihood, and a function for its gradient and Hessian.
type _Likelihood = Callable[[Array], tuple[float, Callable[[], tuple[Array, Array]]]]

_MOST_NEWTON_STEPS = 30
_TOLERANCE = 1e-4
# Of each class's frequency. A forest's probability of 0 must not be able to veto other members.
_FLOOR = 1e-3


class NonNegative(Combiner):
    """Non-negative weights on values, or on clipped log-probabilities.

    The weights need not sum to one. The rest, which may be negative, goes to the constant
    baseline, so the combiner can also sharpen or soften its members.

    Parameters
    ----------
    shrinkage : float
        The pull toward equal weights: ``shrinkage / 2 * sum((w - 1 / M) ** 2)`` is added to the
        negative log-likelihood of all rows, so it matters less as the table grows. Unless it is
        0, a member that neither beats the baseline nor correlates with the target gets no weight.
    """

    def __init__(self, shrinkage: float = USUAL_SHRINKAGE) -> None:
        self.shrinkage = shrinkage

    def check(self, methods: Mapping[str, str], is_regression: bool) -> None:
        super().check(methods, is_regression)
        if not 0 <= self.shrinkage < np.inf:
            raise ValueError(f"shrinkage must be finite and 0 or more, not {self.shrinkage!r}.")

    def learn(self, table: OutOfFold) -> Pool:
        weights = dict.fromkeys(table.predictions, 0.0)
        kept = with_skill(table) if self.shrinkage else table
        if count := len(kept.predictions):
            weights |= likeliest_weights(kept, Prior.toward_equal(count, self.shrinkage))
        return pool_around_baseline(weights, table.target)


def likeliest_weights(table: OutOfFold, prior: Prior) -> dict[str, float]:
    target, baseline, outputs = table.target, table.target.baseline(), table.predictions
    if target.is_regression:
        members = np.hstack([*outputs.values()]) - baseline
        objective = _gaussian(members, target.values - baseline, target)
    else:
        objective = _categorical([*outputs.values()], np.log(baseline), _FLOOR * baseline, target)
    with one_blas_thread():  # on a busy machine, more make these products far slower
        return dict(zip(outputs, _minimise(objective, prior).tolist(), strict=True))


def pool_around_baseline(weights: dict[str, float], target: Target) -> Pool:
    """A pool that gives the constant baseline whatever the weights lack of one."""
    baseline, rest = target.baseline(), 1 - sum(weights.values())
    if target.is_regression:
        return Pool(weights, "values", rest * baseline)
    return Pool(weights, "log", rest * np.log(baseline), _FLOOR * baseline)


def with_skill(table: OutOfFold) -> OutOfFold:
    """Members that beat the baseline or clearly follow the target. Others could only fit noise."""
    target, metric = table.target, default_metric(table.target)
    constant = np.broadcast_to(target.baseline(), (len(target), target.width))
    to_beat = metric.score(target, constant)

    def follows(output: Array) -> bool:
        products = (output - output.mean(axis=0)) * (target.matrix() - constant)
        return is_clear(products.sum(axis=1), target)

    return table.only(
        name
        for name, output in table.predictions.items()
        if metric.score(target, output) < to_beat or follows(output)
    )


def _gaussian(members: Array, truth: Array, target: Target) -> _Likelihood:
    row_weights = target.unit_weights
    best_error = (row_weights @ (members - truth[:, None]) ** 2).min() / len(truth)
    noise = max(best_error, 1e-10 * target.spread() ** 2)
    weighted = members.T * (row_weights / noise)
    hessian, pull = weighted @ members, weighted @ truth

    def objective(weights: Array) -> tuple[float, Callable[[], tuple[Array, Array]]]:
        value = float(weights @ hessian @ weights / 2 - pull @ weights)
        return value, lambda: (hessian @ weights - pull, hessian)

    return objective


def _categorical(
    outputs: list[Array], log_prior: Array, floor: Array, target: Target
) -> _Likelihood:
    # Laid out as (member, class, row), relative to the first class, which then drops out.
    evidence = np.empty((len(outputs), target.width - 1, len(target)))
    for member, output in zip(evidence, outputs, strict=True):
        logs = np.log(np.maximum(output.T, floor[:, None])) - log_prior[:, None]
        np.subtract(logs[1:], logs[0], out=member)
    flat = evidence.reshape(len(outputs), -1)
    offset = (log_prior[1:] - log_prior[0])[:, None]
    row_weights = target.unit_weights
    observed = flat @ (target.matrix().T[1:] * row_weights).ravel()

    def objective(weights: Array) -> tuple[float, Callable[[], tuple[Array, Array]]]:
        logits = (weights @ flat).reshape(evidence.shape[1:]) + offset
        highest = np.maximum(logits.max(axis=0), 0)
        odds = np.exp(logits - highest)
        total = odds.sum(axis=0) + np.exp(-highest)

        def derivatives() -> tuple[Array, Array]:
            probabilities = odds / total
            expected = np.einsum("mcr,cr->mr", evidence, probabilities)
            scaled = flat * np.sqrt(probabilities * row_weights).ravel()
            hessian = scaled @ scaled.T - (expected * row_weights) @ expected.T
            return expected @ row_weights - observed, hessian

        return row_weights @ (np.log(total) + highest) - weights @ observed, derivatives

    return objective


def _minimise(objective: _Likelihood, prior: Prior) -> Array:
    """Newton's method, with each step a non-negative least-squares problem."""
    weights = prior.centre
    value, derivatives = objective(weights)
    for _ in range(_MOST_NEWTON_STEPS):
        gradient, hessian = derivatives()
        gradient = gradient + prior.gradient(weights)
        # The last term keeps identical members solvable without shrinkage.
        hessian = hessian + prior.hessian() + np.diag(1e-10 * (np.abs(np.diag(hessian)) + 1))
        root = np.linalg.cholesky(hessian)
        goal = nnls(root.T, root.T @ weights - np.linalg.solve(root, gradient))[0]
        while np.abs(goal - weights).max() > _TOLERANCE:
            trial, derivatives = objective(goal)
            trial += prior.penalty(goal)
            if trial <= value:
                break
            goal = (goal + weights) / 2
        else:
            return goal
        weights, value = goal, trial
    return weights
