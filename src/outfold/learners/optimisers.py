"""A network's parameters, each with the rule that updates it and a running average."""

import math

import numpy as np

from outfold.arrays import Array

_MOMENTUM = 0.9
_SQUARE_MOMENTUM = 0.98
# A dead unit's moments would decay into float32's denormals, on which arithmetic is very slow.
_ABOVE_DENORMALS = 1e-12
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEPS = 3


class _Parameter:
    def __init__(self, values: Array, rate: float, decay: float = 0.0) -> None:
        self.values, self.average = values, values.copy()
        self.gradient, self._mean = np.zeros_like(values), np.zeros_like(values)
        self._rate, self._decay, self._steps = rate, decay, 0

    def _direction(self) -> Array:
        raise NotImplementedError

    def update(self, pace: float, freshness: float) -> None:
        """`pace` scales the step, and `freshness` is the new values' share of the average."""
        self._steps += 1
        self.gradient += _ABOVE_DENORMALS
        self._mean *= _MOMENTUM
        self._mean += self.gradient
        change = self._direction()
        change *= self._rate * pace
        self.values *= 1 - self._decay * pace
        self.values -= change
        np.subtract(self.values, self.average, out=change)
        change *= freshness
        self.average += change


class Adam(_Parameter):
    _square: Array | float = 0.0

    def _direction(self) -> Array:
        self._square = _SQUARE_MOMENTUM * self._square + self.gradient * self.gradient
        mean_weight = (1 - _MOMENTUM) / (1 - _MOMENTUM**self._steps)
        square_weight = (1 - _SQUARE_MOMENTUM) / (1 - _SQUARE_MOMENTUM**self._steps)
        return self._mean / (
            np.sqrt(self._square) * (math.sqrt(square_weight) / mean_weight) + 1e-7
        )


class Muon(_Parameter):
    """Momentum with its singular values pushed toward one (Jordan et al., 2024)."""

    def _direction(self) -> Array:
        is_tall = self._mean.shape[0] > self._mean.shape[1]
        wide = self._mean.T if is_tall else self._mean
        wide = wide / (np.linalg.norm(wide) + 1e-7)
        constant, linear, quadratic = _NEWTON_SCHULZ
        for _ in range(_NEWTON_SCHULZ_STEPS):
            gram = wide @ wide.T
            polynomial = gram @ gram
            polynomial *= quadratic
            gram *= linear
            polynomial += gram
            polynomial.flat[:: len(polynomial) + 1] += constant
            wide = (wide.T @ polynomial).T if is_tall else polynomial @ wide
        return wide.T if is_tall else wide
