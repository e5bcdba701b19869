"""The Matérn 3/2 kernel: its values, its linear system, and learning its length scales."""

import numpy as np

from outfold.arrays import Array
from outfold.deferred import dtrtri, solve_triangular, spotrf, strtri
from outfold.graph import Value
from outfold.learners.contract import Allowance

_PANEL = 192
_ROWS_AT_ONCE = 500
_JITTER = 1e-5
_FURTHEST = 25  # keeps values above float32's denormals, on which arithmetic is very slow
_SMALLEST_NOISE = 3e-4  # below this a float32 Cholesky factorisation starts to fail
_LARGEST_NOISE = 30.0
_SHARE_OF_TIME = 0.5
_SHARE_WITH_A_METRIC = 0.65
_RATE, _METRIC_RATE = 0.25, 0.35
_NEIGHBOURHOOD_POOL = 4000


def as_landmarks(points: Array) -> Array:
    """The form in which one product with other rows gives their squared distances."""
    squares = np.einsum("rc,rc->r", points, points)
    return np.vstack([-2 * points.T, squares, np.ones_like(squares)])


def _distances(points: Array, landmarks: Array) -> Array:
    padded = np.ones((len(points), len(landmarks)), points.dtype)
    padded[:, :-2], padded[:, -1] = points, (points * points).sum(axis=1)
    squares: Array = padded @ landmarks
    return np.sqrt(squares.clip(0, _FURTHEST**2, out=squares), out=squares)


def kernel(points: Array, landmarks: Array) -> Array:
    """``(1 + d) exp(-d)`` for the distance d between each pair of already scaled rows."""
    values = _distances(points, landmarks)
    growth = np.exp(values)
    values += 1
    values /= growth
    return values


def kernel_in_graph(points: Value, landmarks: Value) -> Value:
    """For one point, or for a matrix of them."""
    squares = points.reduce("SumSquare", axis=-1) + landmarks.reduce("SumSquare", keep=False)
    squares -= points @ landmarks.apply("Transpose") * 2
    distances = squares.at_least(0).at_most(_FURTHEST**2).apply("Sqrt")
    return (distances + 1) / distances.apply("Exp")


def solve(points: Array, goal: Array, noise: Array, allowance: Allowance) -> Array:
    """Solve ``(K + diag(noise)) x = goal``, for only the first rows if time runs out.

    A Cholesky factorisation by panels: unlike one LAPACK call it can stop early, builds half of K,
    and spends its time in matrix products that let other threads run.
    """
    factor = np.zeros((len(points), len(points)), np.float32)
    for start in range(0, len(points), _PANEL):
        end = min(start + _PANEL, len(points))
        panel = kernel(points[start:], as_landmarks(points[start:end]))
        panel -= factor[start:, :start] @ factor[start:end, :start].T
        corner = panel[: end - start].astype(float) + np.diag(noise[start:end])
        root = np.linalg.cholesky(corner)
        factor[start:end, start:end] = root
        inverse = dtrtri(root, lower=True)[0].astype(np.float32)
        factor[end:, start:end] = panel[end - start :] @ inverse.T
        if allowance.is_over():
            break
    upper = factor[:end, :end].T
    half = solve_triangular(upper, goal[:end], trans="T", check_finite=False)
    return np.asarray(solve_triangular(upper, half, check_finite=False))


def solve_on(
    landmarks: Array, points: Array, goal: Array, noise: Array, allowance: Allowance
) -> tuple[Array, int]:
    """The landmarks' weights that fit these rows best, and how many rows there was time for."""
    exact, form = landmarks.astype(float), as_landmarks(landmarks)
    system, sums = kernel(exact, as_landmarks(exact)), np.zeros((len(exact), goal.shape[1]))
    for start in range(0, len(points), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        scales = noise[rows, None] ** -0.5
        values = np.multiply(kernel(points[rows], form), scales, dtype=float)
        system += values.T @ values
        sums += values.T @ (goal[rows] * scales)
        if allowance.is_over():
            break
    system[np.diag_indices(len(system))] += _JITTER + 1e-13 * np.trace(system)
    factor = np.linalg.cholesky(system).T
    half = solve_triangular(factor, sums, trans="T", check_finite=False)
    return solve_triangular(factor, half, check_finite=False), min(rows.stop, len(points))


def learn_scales(
    matrix: Array,
    goal: Array,
    sources: Array,
    *,
    n_steps: int,
    batch_size: int,
    random: np.random.Generator,
    allowance: Allowance,
) -> tuple[Array, float, int]:
    """Inverse length scales per input, the noise, and the steps of Adam that there was time for."""
    spread = np.sqrt(max(float(matrix[:2000].var(axis=0).sum()), 1e-6))
    start = np.append(np.full(sources.max() + 1, -np.log(spread)), np.log(0.1))
    logs, mean, square = start.copy(), np.zeros(len(start)), np.zeros(len(start))
    done = 0
    for step in range(1, n_steps + 1):
        progress = max(step / (n_steps + 1), allowance.spent() / _SHARE_OF_TIME)
        if progress >= 1:
            break
        scales, done = np.exp(logs[sources]).astype(np.float32), step
        rows, points = _batch(matrix, scales, batch_size, step, random)
        by_input, by_noise = gradient(points, goal[rows], np.exp(logs[-1]))
        slope = np.append(np.bincount(sources, by_input), by_noise)
        slope[:-1] += len(rows) / len(matrix) * (logs[:-1] - logs[:-1].mean())
        mean, square = 0.7 * mean + 0.3 * slope, 0.95 * square + 0.05 * slope**2
        size = np.sqrt(square / (1 - 0.95**step))
        # The shared term stops inputs with a faint, noisy gradient from wandering at full speed.
        logs -= (
            _RATE
            * min(1, 2 * (1 - progress))
            * mean
            / (1 - 0.7**step)
            / (size + 0.1 * np.median(size) + 1e-9)
        )
        logs[-1] = np.clip(logs[-1], np.log(_SMALLEST_NOISE), np.log(_LARGEST_NOISE))
    return np.exp(logs[sources]).astype(np.float32), float(np.exp(logs[-1])), done


def learn_metric(
    matrix: Array,
    goal: Array,
    noise: float,
    *,
    n_steps: int,
    batch_size: int,
    random: np.random.Generator,
    allowance: Allowance,
) -> Array:
    """A linear map that also stretches scaled rows along directions that mix their columns."""
    turn = np.eye(matrix.shape[1], dtype=np.float32)
    mean = np.zeros_like(turn)
    for step in range(1, n_steps + 1):
        if allowance.spent() >= _SHARE_WITH_A_METRIC:
            break
        rows, points = _batch(matrix, turn, batch_size, step, random)
        if (found := _pulls(points, goal[rows], noise)) is None:
            continue
        mean = 0.6 * mean + 0.4 * (points.T @ found[0])
        slopes, directions = np.linalg.eigh(mean + mean.T)
        # As in Adam, but by direction. Faint ones are mostly noise, and move little.
        paces = slopes / (np.abs(slopes) + 2 * np.sqrt(np.mean(slopes**2)) + 1e-9)
        factors = np.exp(-_METRIC_RATE * min(1, 2 * (1 - step / (n_steps + 1))) * paces)
        turn = turn @ (directions * factors) @ directions.T
    return turn


def scaled(matrix: Array, scales: Array) -> Array:
    """By a factor for each column, or by a linear map."""
    return matrix * scales if scales.ndim == 1 else matrix @ scales


def _batch(
    matrix: Array, scales: Array, size: int, step: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """Rows, and their scaled and centred points. Every other batch is a neighbourhood."""
    count = min(len(matrix), max(_NEIGHBOURHOOD_POOL if step % 2 else 0, size))
    rows = random.choice(len(matrix), count, replace=False)
    points = scaled(matrix[rows], scales)
    if len(rows) > size:
        # Near neighbours are as dense as the rows that the final model will see.
        near = np.argpartition(_distances(points, as_landmarks(points[:1]))[:, 0], size)[:size]
        rows, points = rows[near], points[near]
    return rows, points - points.mean(axis=0)


def gradient(points: Array, goal: Array, noise: float) -> tuple[Array, float]:
    """Of the negative log marginal likelihood, by each log scale and by the log noise."""
    if (found := _pulls(points, goal, noise)) is None:
        return np.zeros(points.shape[1]), -1.0
    return (points * found[0]).sum(axis=0), found[1]


def _pulls(points: Array, goal: Array, noise: float) -> tuple[Array, float] | None:
    """That gradient by each point and by the log noise. None if the noise is too small."""
    distances = _distances(points, as_landmarks(points))
    decay = np.exp(-distances)
    covariance = (1 + distances) * decay
    np.fill_diagonal(covariance, 1 + noise)
    root, failed = spotrf(covariance.T, lower=True, overwrite_a=True)
    if failed:
        return None
    root_inverse = strtri(root, lower=True, overwrite_c=True)[0]
    precision = root_inverse.T @ root_inverse
    dual = precision @ goal
    # The signal variance has a closed-form best value, so it needs no steps of its own.
    variance = max(float((dual * goal).sum()) / goal.size, 1e-12)
    precision -= (dual / np.float32(variance * goal.shape[1])) @ dual.T
    by_noise = noise * float(np.trace(precision)) / 2
    precision *= decay
    return precision @ points - precision.sum(axis=1)[:, None] * points, by_noise
