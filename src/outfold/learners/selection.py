"""Choosing a linear model's inputs on its training rows: which to keep, and which to log."""

import numpy as np

from outfold.arrays import Array

_MOST_STEPS = 120
_PATIENCE = 12  # steps without a better criterion; among correlated inputs it can be slow to come
_LEAST_NEW_SHARE = 1e-12  # of an input's variance, beyond what the chosen ones explain
_CLEAR = 3.0  # standard errors


def forward_selection(inputs: Array, goal: Array) -> Array:
    """The positions of the inputs that explain more of `goal`, (rows, outputs), than luck would.

    Each step adds the input that lowers the squared error most, at a price that is highest for the
    first, as in a test of false discoveries. Inputs that later ones made needless are then dropped.
    """
    (n_rows, n_inputs), n_outputs = inputs.shape, goal.shape[1]
    inputs, goal = inputs - inputs.mean(axis=0), goal - goal.mean(axis=0)
    lengths = np.einsum("rc,rc->c", inputs, inputs)
    unexplained, pulls, residuals = lengths.copy(), goal.T @ inputs, goal.copy()
    n_steps = min(_MOST_STEPS, n_inputs, n_rows // 2)
    ranks = np.arange(1, n_steps + 1)
    prices = n_outputs + 1 + 2 * np.log(n_inputs / ranks) * np.sqrt(n_outputs)
    # Few rows also make the estimate of the noise lucky, as in the corrected AIC.
    prices *= (n_rows / np.maximum(n_rows - ranks - 2, 1)) ** 2 / (n_rows * n_outputs)
    basis, chosen = np.empty((n_steps, n_rows)), list[int]()
    least = 1e-24 * np.vdot(goal, goal) + 1e-300
    criteria = [np.log(np.vdot(goal, goal) + least)]
    for step in range(n_steps):
        is_open = unexplained > _LEAST_NEW_SHARE * lengths
        if not is_open.any() or step - np.argmin(criteria) >= _PATIENCE:
            break
        gains = np.square(pulls).sum(axis=0) / np.where(is_open, unexplained, np.inf)
        chosen.append(int(np.where(is_open, gains, -1).argmax()))
        new = inputs[:, chosen[-1]].copy()
        for _ in range(2):  # twice, as once leaves a rounding error among near copies
            new -= (basis[:step] @ new) @ basis[:step]
        basis[step] = new / np.linalg.norm(new)
        shared, explained = basis[step] @ inputs, basis[step] @ residuals
        unexplained -= shared**2
        pulls -= np.outer(explained, shared)
        residuals -= np.outer(basis[step], explained)
        criteria.append(np.log(np.vdot(residuals, residuals) + least) + prices[: step + 1].sum())
    kept = chosen[: np.argmin(criteria)]
    while kept:
        rises, error = _rises_if_dropped(inputs[:, kept], goal)
        if np.log1p(rises.min() / (error + least)) > prices[len(kept) - 1]:
            break
        del kept[rises.argmin()]
    return np.sort(np.array(kept, int))


def better_unlogged(logged: Array, raw: Array, others: Array, goal: Array) -> Array:
    """A mask of the inputs whose `raw` form adds clearly more to the fit than the `logged`."""
    inputs, n_pairs = np.hstack([logged, raw, others]), logged.shape[1]
    if 2 * inputs.shape[1] > len(inputs):
        return np.zeros(n_pairs, dtype=bool)
    rises, error = _rises_if_dropped(inputs - inputs.mean(axis=0), goal - goal.mean(axis=0))
    noise = error / (len(inputs) - inputs.shape[1])
    return rises[n_pairs : 2 * n_pairs] > rises[:n_pairs] + _CLEAR**2 * noise


def _rises_if_dropped(inputs: Array, goal: Array) -> tuple[Array, float]:
    """What the squared error would gain without each input, and that error with them all."""
    gram = inputs.T @ inputs
    inverse = np.linalg.inv(gram + np.diag(1e-12 * gram.diagonal() + 1e-30))
    coefficients = inverse @ (inputs.T @ goal)
    error = float(np.square(goal - inputs @ coefficients).sum())
    return np.square(coefficients).sum(axis=1) / np.abs(inverse.diagonal()), error
