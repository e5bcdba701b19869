"""A multilayer perceptron in NumPy."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from outfold.arrays import Array, softmax
from outfold.columns.dense import DenseInputs, fit_dense_inputs
from outfold.columns.table import Table
from outfold.learners.builtin import BuiltIn, Job, Link

_N_CHECKS = 16
_WARM_UP = 0.05
_SHARE_OF_TIME = 0.97


@dataclass
class NetworkModel:
    inputs: DenseInputs
    layers: list[Array]  # each layer's weights, with its bias as the last row
    link: Link

    def predict(self, features: Table) -> Array:
        return self.link.apply(_forward(self.layers, self.inputs.encode(features).astype(float)))


def _forward(layers: list[Array], values: Array) -> Array:
    for depth, layer in enumerate(layers):
        values = (np.maximum(values, 0, out=values) if depth else values) @ layer[:-1]
        values += layer[-1]
    return values


@dataclass(frozen=True, kw_only=True)
class Network(BuiltIn):
    """The schedule follows the steps or the clock, whichever is ahead, so it always anneals."""

    width: int = 128
    depth: int = 2
    dropout: float = 0.1
    rate: float = 0.003
    decay: float = 0.05
    batch_size: int = 256
    epochs: float = 30
    n_ramps: int = 0
    most_numbers: int = 300
    muon: float = 0.0
    smoothing: float = 0.0
    input_noise: float = 0.0
    gate_rate: float = 0.0
    fewest_batches: int = 8

    def batch_rows(self, n_rows: int) -> int:
        return min(self.batch_size, max(32, n_rows // self.fewest_batches), n_rows)

    def count_steps(self, n_rows: int) -> int:
        return max(_N_CHECKS, int(self.epochs * n_rows / self.batch_rows(n_rows)))

    def train(self, job: Job) -> NetworkModel:
        link, random = Link.of(job.target), np.random.default_rng(job.seed)
        inputs, matrix = fit_dense_inputs(
            job.table,
            job.target,
            seed=job.seed,
            n_ramps=self.n_ramps,
            most_numbers=self.most_numbers,
        )
        held_out = inputs.encode(job.checkpoints.table)
        goal, weights = link.goal(job.target), job.target.unit_weights.astype(np.float32)[:, None]
        batch_size = self.batch_rows(len(matrix))
        sizes = [matrix.shape[1], *[self.width] * self.depth, job.target.width]
        trainer = _Trainer(self, sizes, batch_size, link.is_regression, random)
        if not link.is_regression:
            trainer.layers[-1][-1] = np.log(job.target.baseline())
        n_steps = self.count_steps(len(matrix))
        setup = min(job.allowance.spent(), 0.9)
        order, progress, step, checks = np.empty(0, int), 0.0, 0, 0
        best = trainer.averaged()
        while progress < 1:
            if len(order) < batch_size:
                order = random.permutation(len(matrix))
            rows, order = order[:batch_size], order[batch_size:]
            step += 1
            by_clock = (job.allowance.spent() - setup) / (_SHARE_OF_TIME - setup)
            progress = min(1.0, max(step / n_steps, by_clock))
            pace = min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
            trainer.step(
                matrix[rows],
                goal[rows],
                weights[rows],
                pace,
                min(1, 20 * progress / step if step > 1 else 1),
            )
            if int(progress * _N_CHECKS) > checks:
                checks, layers = int(progress * _N_CHECKS), trainer.averaged()
                if job.checkpoints.offer(checks, lambda: link.apply(_forward(layers, held_out))):  # noqa: B023
                    best = layers
                if job.checkpoints.has_stalled(6):
                    break
        job.learnt["epochs"] = step * batch_size / len(matrix)
        return NetworkModel(inputs, best, link)


class _Trainer:
    """Parameters, gradients and optimiser state, each in one flat buffer."""

    def __init__(
        self,
        settings: Network,
        sizes: list[int],
        batch_size: int,
        is_regression: bool,
        random: np.random.Generator,
    ) -> None:
        self._settings, self._is_regression, self._random = settings, is_regression, random
        self._shapes = [(fan_in + 1, fan_out) for fan_in, fan_out in pairwise(sizes)]
        total = sum(math.prod(shape) for shape in self._shapes)
        self._values, self._gradient, self._mean, self._square, self._average, self._change = (
            np.zeros((6, total), np.float32)
        )
        self.layers, self._gradients = self._split(self._values), self._split(self._gradient)
        self._means, self._changes = self._split(self._mean), self._split(self._change)
        for layer in self.layers[:-1]:
            layer[:] = random.uniform(-1, 1, layer.shape) / np.sqrt(len(layer))
        self._average[:] = self._values
        # Drawing a fresh dropout mask costs as much as a layer; a random window on one is free.
        keep = 1 - settings.dropout
        self._masks = (
            (random.random(2 * batch_size * settings.width + 9973) < keep) / keep
        ).astype(np.float32)
        self._noise = (
            random.normal(0, settings.input_noise, batch_size * sizes[0] * 2 + 9973).astype(
                np.float32
            )
            if settings.input_noise
            else None
        )
        self._ones = np.ones(batch_size, np.float32)
        self._steps = 0
        self._gate = np.ones(sizes[0], np.float32)
        self._gate_state = np.zeros((3, sizes[0]), np.float32)
        self._gate_state[2] = 1

    def _split(self, flat: Array) -> list[Array]:
        ends = np.cumsum([math.prod(shape) for shape in self._shapes])
        return [
            part.reshape(shape)
            for part, shape in zip(np.split(flat, ends[:-1]), self._shapes, strict=True)
        ]

    def averaged(self) -> list[Array]:
        layers = self._split(self._average.copy())
        layers[0][:-1] *= self._gate_state[2][:, None]
        return layers

    def _window(self, pool: Array, like: Array) -> Array:
        start = self._random.integers(len(pool) - like.size)
        return pool[start : start + like.size].reshape(like.shape)

    def step(self, values: Array, goal: Array, weights: Array, pace: float, memory: float) -> None:
        if self._noise is not None:
            values += self._window(self._noise, values)
        seen, slopes = [], []
        for depth, layer in enumerate(self.layers):
            if depth:
                slopes.append(self._window(self._masks, values) * (values > 0))
                values *= slopes[-1]
            seen.append(values)
            values = values @ (
                layer[:-1]
                if depth or not self._settings.gate_rate
                else layer[:-1] * self._gate[:, None]
            )
            values += layer[-1]
        errors = (values if self._is_regression else softmax(values)) - goal
        errors *= weights / len(errors)
        for depth in reversed(range(len(self.layers))):
            np.matmul(seen[depth].T, errors, out=self._gradients[depth][:-1])
            np.matmul(self._ones, errors, out=self._gradients[depth][-1])
            if depth:
                errors = errors @ self.layers[depth][:-1].T
                errors *= slopes[depth - 1]
        self._update(pace, memory)

    def _update(self, pace: float, memory: float) -> None:
        settings, change = self._settings, self._change
        self._steps += 1
        correction = math.sqrt(1 - 0.98**self._steps) / (1 - 0.9**self._steps)
        if settings.gate_rate:
            g = np.einsum("io,io->i", self._gradients[0][:-1], self.layers[0][:-1])
            self._gradients[0][:-1] *= self._gate[:, None]
            m, s, a = self._gate_state
            m += 0.1 * (g - m)
            s += 0.02 * (g * g - s)
            self._gate -= settings.gate_rate * pace * correction * m / (np.sqrt(s) + 1e-8)
            a += memory * (self._gate - a)
        self._gradient += 1e-12  # keeps dead units' moments out of the slow denormal range
        np.subtract(self._gradient, self._mean, out=change)
        change *= 0.1
        self._mean += change
        np.square(self._gradient, out=change)
        change -= self._square
        change *= 0.02
        self._square += change
        np.sqrt(self._square, out=change)
        change += 1e-8
        np.divide(self._mean, change, out=change)
        change *= settings.rate * pace * correction
        if settings.muon:
            for mean, part in zip(self._means[:-1], self._changes[:-1], strict=True):
                part[:-1] = _orthogonalise(mean[:-1]) * (settings.muon * pace)
        self._values *= 1 - settings.rate * pace * settings.decay
        self._values -= change
        np.subtract(self._values, self._average, out=change)
        change *= memory
        self._average += change


def _orthogonalise(matrix: Array) -> Array:
    is_tall = matrix.shape[0] > matrix.shape[1]
    wide = matrix.T if is_tall else matrix
    wide = wide / (np.linalg.norm(wide) + 1e-12)
    for a, b, c in (
        (4.6182, -12.9582, 9.3299),
        (3.8496, -7.9585, 4.3052),
        (3.5204, -7.2918, 4.0606),
    )[:0] or ((3.4445, -4.775, 2.0315),) * 3:
        gram = wide @ wide.T
        mix = gram @ gram
        mix *= c
        gram *= b
        mix += gram
        mix.flat[:: len(mix) + 1] += a
        wide = mix @ wide
    return wide.T if is_tall else wide
