"""A multilayer perceptron in NumPy."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Self

import numpy as np

from outfold.arrays import Array, softmax
from outfold.columns.dense import DenseInputs
from outfold.columns.in_graph import GraphTable, dense_inputs
from outfold.columns.table import Table
from outfold.files.plain import StoredType
from outfold.graph import Value
from outfold.learners.builtin import BuiltIn, Job
from outfold.learners.contract import Dataset
from outfold.learners.costs import MOST_CELLS, Experience, Shape, Sized
from outfold.learners.family import TARGET_POWERS, Family
from outfold.learners.link import Link
from outfold.learners.optimisers import Adam, Muon

_N_CHECKS = 16
_ROWS_FOR_WHOLE_EPOCHS = 20_000
_WARM_UP = 0.05
_SHARE_OF_TIME = 0.95
_ADAM_RATE = 0.003
_GATE_RATE = 0.05
_ROWS_AT_ONCE = 256  # whose activations stay in the cache


@dataclass
class NetworkModel:
    """One network, or several of one shape along a first axis, whose predictions are averaged."""

    inputs: DenseInputs
    layers: list[Array]  # each layer's weights, with its bias as the last row
    link: Link

    @cached_property
    def _exact_layers(self) -> list[tuple[Array, Array]]:
        """In float64, so that a row's prediction does not depend on its batch."""
        return _split([layer.astype(float) for layer in self.layers])

    def predict(self, features: Table) -> Array:
        matrix, parts = self.inputs.encode(features), []
        for start in range(0, len(matrix), _ROWS_AT_ONCE):
            rows = matrix[start : start + _ROWS_AT_ONCE].astype(float)
            each = self.link.apply(_forward(self._exact_layers, rows))
            parts.append(each if each.ndim == 2 else each.sum(axis=0) / len(each))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @property
    def nanoseconds_per_row(self) -> float:
        return sum(layer.size for layer in self.layers) / 12

    def in_graph(self, table: GraphTable) -> Value:
        values = dense_inputs(self.inputs, table).cast(float)
        for depth, (weights, bias) in enumerate(self._exact_layers):
            values = (values.at_least(0) if depth else values) @ weights + bias
        if self.layers[0].ndim == 2:
            return self.link.apply_in_graph(values)
        return self.link.apply_in_graph(values).reduce("Mean", axis=0, keep=False)


def _split(layers: list[Array]) -> list[tuple[Array, Array]]:
    return [(layer[..., :-1, :], layer[..., -1:, :]) for layer in layers]


def _forward(layers: list[tuple[Array, Array]], values: Array) -> Array:
    for depth, (weights, bias) in enumerate(layers):
        values = (np.maximum(values, 0, out=values) if depth else values) @ weights
        values += bias
    return values


@dataclass(frozen=True, kw_only=True)
class Network(BuiltIn):
    """ReLU layers behind a learnt scale per input, trained with Muon, with averaged weights.

    The schedule follows the steps or the clock, whichever is ahead, so it always anneals.
    """

    width: int = 96
    depth: int = 3
    dropout: float = 0.0
    rate: float = 0.05
    decay: float = 0.015
    gate_decay: float = 0.005
    batch_size: int = 512
    epochs: float = 25
    n_ramps: int = 0
    most_numbers: int = 300

    def batch_rows(self, n_rows: int) -> int:
        return min(self.batch_size, max(64, n_rows // 6), n_rows)

    def count_steps(self, n_rows: int) -> int:
        # A large table needs more steps, but not in proportion.
        rows_per_epoch = min(n_rows, (n_rows * _ROWS_FOR_WHOLE_EPOCHS) ** 0.5)
        return max(_N_CHECKS, int(self.epochs * rows_per_epoch / self.batch_rows(n_rows)))

    def with_effort(self, factor: float) -> Self:
        return replace(self, epochs=self.epochs * factor)

    def minimises(self, data: Dataset) -> bool:
        return True

    def sized_for(self, shape: Shape, seconds: float, experience: Experience) -> Sized:
        inputs = shape.dense_inputs(self.most_numbers, n_ramps=self.n_ramps)
        weights = self.width * (inputs + (self.depth - 1) * self.width + shape.width)
        batch = self.batch_rows(shape.rows)
        units = self.width * self.depth
        per_step = 3e-4 + weights * (2.2e-8 + batch * 8e-11) + batch * units * 1.5e-9
        # The inputs must fit in memory, and encoding them must leave time to learn from them.
        per_row = inputs * 1e-8
        rows = min(shape.affordable_rows(seconds / 5, per_row), int(MOST_CELLS / inputs))
        steps = min(self.count_steps(shape.rows), max(seconds - rows * per_row, 0) / per_step)
        epochs = self.epochs * steps / self.count_steps(rows)
        sized = replace(self, epochs=epochs, most_rows=shape.row_limit(rows))
        completeness = min(1, steps / min(self.count_steps(shape.rows), 1000)) ** 0.4
        completeness *= shape.share_used(rows, 100_000) ** 0.5
        return Sized(sized, rows * per_row + steps * per_step, completeness)

    def train(self, job: Job) -> NetworkModel:
        link, checkpoints, random = job.link, job.checkpoints, np.random.default_rng(job.seed)
        inputs, matrix = job.dense_inputs(n_ramps=self.n_ramps, most_numbers=self.most_numbers)
        held_out = inputs.encode(checkpoints.table)
        goal, weights = link.goal(job.target), job.target.unit_weights.astype(np.float32)[:, None]
        batch_size, n_steps = self.batch_rows(len(matrix)), self.count_steps(len(matrix))
        trainer = _Trainer(self, matrix.shape[1], batch_size, job, random)
        # Checking costs a third of a step per row, and must not crowd out the training.
        n_checks = int(np.clip(n_steps * batch_size / max(4 * len(held_out), 1), 2, _N_CHECKS))
        setup = min(job.allowance.spent(), 0.9)
        order, progress, step, checks = np.empty(0, int), 0.0, 0, 0
        best = trainer.averaged()

        def predict_held_out(layers: list[Array]) -> Array:
            return link.apply(
                _forward(_split([each.astype(np.float32) for each in layers]), held_out)
            )

        while progress < 1:
            if len(order) < batch_size:
                order = random.permutation(len(matrix))
            rows, order = order[:batch_size], order[batch_size:]
            step += 1
            by_clock = (job.allowance.spent() - setup) / (_SHARE_OF_TIME - setup)
            progress = min(1.0, max(step / n_steps, by_clock))
            trainer.backpropagate(matrix[rows], goal[rows], weights[rows])
            pace = min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
            trainer.update(pace, freshness=min(1, 20 * progress / step))
            if int(progress * n_checks) > checks:
                checks, layers = int(progress * n_checks), trainer.averaged()
                if checkpoints.offer(checks / n_checks, partial(predict_held_out, layers)):
                    best = layers
                if checkpoints.has_stalled(0.6):
                    break
        job.note_progress(step / n_steps / progress)
        if not all(np.isfinite(layer).all() for layer in best):
            raise FloatingPointError("the network diverged")
        return NetworkModel(inputs, best, link)


class _Trainer:
    def __init__(
        self,
        settings: Network,
        n_inputs: int,
        batch_size: int,
        job: Job,
        random: np.random.Generator,
    ) -> None:
        self._settings, self._random, self._link = settings, random, job.link

        def drawn(fan_in: int, *shape: int) -> Array:
            return (random.uniform(-1, 1, shape) / np.sqrt(fan_in + 1)).astype(np.float32)

        shapes = list(pairwise([n_inputs, *[settings.width] * settings.depth]))
        self._gate = Adam(np.ones(n_inputs, np.float32), _GATE_RATE, settings.gate_decay)
        self._weights: list[Adam | Muon] = [
            Muon(drawn(shape[0], *shape), settings.rate, settings.decay) for shape in shapes
        ]
        self._biases = [Adam(drawn(*shape), _ADAM_RATE, settings.decay) for shape in shapes]
        start = np.zeros(1) if job.link.is_regression else np.log(job.target.baseline())
        self._weights.append(Adam(np.zeros((settings.width, len(start)), np.float32), _ADAM_RATE))
        self._biases.append(Adam(start.astype(np.float32), _ADAM_RATE))
        self._ones = np.ones(batch_size, np.float32)
        if settings.dropout:
            # Drawing a fresh mask costs as much as a layer; a random window on one is free.
            is_kept = random.random(2 * batch_size * settings.width + 9973) >= settings.dropout
            self._masks = (is_kept / (1 - settings.dropout)).astype(np.float32)

    def averaged(self) -> list[Array]:
        pairs = zip(self._weights, self._biases, strict=True)
        layers = [np.vstack([weights.average, bias.average]) for weights, bias in pairs]
        layers[0][:-1] *= self._gate.average[:, None]
        # Training noise is far above this rounding, which halves the model.
        return [layer.astype(np.float16) for layer in layers]

    def backpropagate(self, values: Array, goal: Array, row_weights: Array) -> None:
        gate = self._gate.values[:, None]
        matrices = [weights.values for weights in self._weights]
        seen, slopes = [], []
        for depth, matrix in enumerate([matrices[0] * gate, *matrices[1:]]):
            if depth:
                slopes.append(self._slopes(values))
                values *= slopes[-1]
            seen.append(values)
            values = values @ matrix
            values += self._biases[depth].values
        if self._link.is_regression:
            errors = self._link.losses_and_slopes(values, goal)[1]
        else:
            errors = softmax(values) - goal
        errors *= row_weights / len(errors)
        for depth in reversed(range(len(matrices))):
            self._weights[depth].gradient = seen[depth].T @ errors
            self._biases[depth].gradient = self._ones @ errors
            if depth:
                errors = np.dot(errors, matrices[depth].T)
                errors *= slopes[depth - 1]
        self._gate.gradient = np.einsum("io,io->i", self._weights[0].gradient, matrices[0])
        self._weights[0].gradient *= gate

    def _slopes(self, values: Array) -> Array:
        """Of ReLU followed by dropout."""
        slopes = (values > 0).astype(np.float32)
        if self._settings.dropout:
            start = self._random.integers(len(self._masks) - values.size)
            slopes *= self._masks[start : start + values.size].reshape(values.shape)
        return slopes

    def update(self, pace: float, freshness: float) -> None:
        for parameter in (self._gate, *self._weights, *self._biases):
            parameter.update(pace, freshness)


_STORED = (StoredType("NetworkModel", NetworkModel, "inputs layers link"),)
_NETWORK = {
    "width": (64, 256, "log"),
    "depth": (2, 4),
    "dropout": (0.0, 0.3),
    "rate": (0.015, 0.1, "log"),
    "decay": (0.004, 0.08, "log"),
    "gate_decay": (0.001, 0.04, "log"),
    "epochs": (12.0, 80.0, "log"),
    "n_ramps": [0, 6, 16, 32],
    **TARGET_POWERS,
}
FAMILIES = (
    Family(
        "mlp",
        Network(),
        _NETWORK,
        description="A small neural network",
        promise=1,
        keeps_of_rows="",
        stored_types=_STORED,
        shortest_budget=0,
    ),
)
