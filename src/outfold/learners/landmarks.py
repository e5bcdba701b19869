"""Made-up points that lie where the rows do, for models that would otherwise keep the rows."""

import zlib
from typing import Any

import numpy as np

from outfold.arrays import Array

_CELLS_AT_ONCE = 200_000  # of the distances, which then stay in the cache
_N_TRIED = 300
# In standard deviations of a neighbourhood. The first keeps the spread of a column that the
# distances hardly count.
_SCATTERS = (0.95, 1.1, 1.25, 1.45, 1.7, 2.0, 2.5, 3.2, 4.0)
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


def draw_landmarks(rows: Array, neighbourhoods: Array) -> Array:
    """A random point for each neighbourhood, given as positions of rows with its centre first.

    A mean of neighbours is nearer to them than a new row would be. So the points are scattered
    until they are as far from their closest row as the rows are from each other.
    """
    # Seeded by the rows, so that nobody without them can draw the same noise and take it off.
    random = np.random.default_rng(zlib.crc32(rows[neighbourhoods[:, 0]].tobytes()))
    count = neighbourhoods.shape[1]
    means: Any = sum(rows[each] for each in neighbourhoods.T) / count
    variances: Any = sum(np.square(rows[each] - means) for each in neighbourhoods.T) / max(
        count - 1, 1
    )
    noise = np.sqrt(variances) * random.standard_normal(variances.shape, dtype=np.float32)
    tried = slice(None, None, len(means) // _N_TRIED + 1)
    centres, next_ones = neighbourhoods[tried, 0], neighbourhoods[tried, min(1, count - 1)]
    usual = _typical(rows[centres] - rows[next_ones])
    for scatter in _SCATTERS:
        points = means[tried] + scatter * noise[tried]
        closest = np.argmin(np.einsum("rc,rc->r", rows, rows) / 2 - points @ rows.T, axis=1)
        if (_typical(points - rows[closest]) >= usual).all():
            break
    return np.asarray(means + scatter * noise)


def _typical(differences: Array) -> Array:
    return np.quantile(np.linalg.norm(differences, axis=1), _COMPARED_QUANTILES)
