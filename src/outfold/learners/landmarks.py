"""Made-up points that lie where the rows do, for models that would otherwise keep the rows."""

import zlib
from bisect import bisect_left
from typing import Any

import numpy as np

from outfold.arrays import Array

_CELLS_AT_ONCE = 200_000  # of the distances, which then stay in the cache
_N_TRIED = 300
# In standard deviations of a neighbourhood. The first keeps the spread of a column that the
# distances hardly count.
_SCATTERS = np.geomspace(0.95, 4, 48).tolist()
_COMPARED_QUANTILES = 0.1, 0.5


def nearest(rows: Array, points: Array, count: int) -> Array:
    """For each row, the positions of the `count` nearest points, the nearest first."""
    halves, step = np.einsum("pc,pc->p", points, points) / 2, max(_CELLS_AT_ONCE // len(points), 8)
    found = []
    for start in range(0, len(rows), step):
        distances = halves - rows[start : start + step] @ points.T
        near = np.argpartition(distances, count - 1, axis=1)[:, :count]
        order = np.argsort(np.take_along_axis(distances, near, axis=1), axis=1, kind="stable")
        found.append(np.take_along_axis(near, order, axis=1))
    return np.concatenate(found)


def draw_landmarks(rows: Array, neighbourhoods: Array, pools_columns: bool = False) -> Array:
    """A random point for each neighbourhood, given as positions of rows with its centre first.

    A mean of neighbours is nearer to them than a new row would be. So the points are scattered
    until they are as far from their closest row as the rows are from each other. With
    `pools_columns`, neighbourhoods differ in the size of their scatter, but not in its shape.
    """
    # Seeded by the rows, so that nobody without them can draw the same noise and take it off.
    random = np.random.default_rng(zlib.crc32(rows[neighbourhoods[:, 0]].tobytes()))
    count = neighbourhoods.shape[1]
    means: Any = sum(rows[each] for each in neighbourhoods.T) / count
    variances: Any = sum(np.square(rows[each] - means) for each in neighbourhoods.T) / max(
        count - 1, 1
    )
    if pools_columns:
        variances = np.outer(variances.sum(axis=1), variances.sum(axis=0)) / (
            variances.sum() + 1e-30
        )
    noise = np.sqrt(variances) * random.standard_normal(variances.shape, dtype=np.float32)
    tried = slice(None, None, len(means) // _N_TRIED + 1)
    centres, next_ones = neighbourhoods[tried, 0], neighbourhoods[tried, min(1, count - 1)]
    usual = _typical(rows[centres] - rows[next_ones])
    halves = np.einsum("rc,rc->r", rows, rows) / 2

    def is_enough(scatter: float) -> bool:
        points = means[tried] + scatter * noise[tried]
        closest = np.argmin(halves - points @ rows.T, axis=1)
        return bool((_typical(points - rows[closest]) >= usual).all())

    least = bisect_left(_SCATTERS, True, hi=len(_SCATTERS) - 1, key=is_enough)
    return np.asarray(means + _SCATTERS[least] * noise)


def _typical(differences: Array) -> Array:
    return np.quantile(np.linalg.norm(differences, axis=1), _COMPARED_QUANTILES)
