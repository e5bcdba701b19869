"""The population stability index of binned rows, allowing for the sizes of the samples."""

import numpy as np

from outfold.arrays import Array
from outfold.deferred import chdtrc, xlogy

LEAST_PSI = 0.1  # the usual line between "stable" and "shifted"
_FALSE_ALARMS = 0.01  # over all columns together


def stability(before: Array, after: Array) -> tuple[Array, Array]:
    """From counts by column and bin: each column's PSI, and the p-value of its change."""
    counts = np.array([before, after], float)
    sizes, pooled = counts.sum(axis=2, keepdims=True), counts.sum(axis=0)
    is_used = pooled > 0
    freedom = is_used.sum(axis=1) - 1
    smoothed = counts + 0.5 * is_used  # so that an empty bin has a logarithm
    shares = np.where(is_used, smoothed / smoothed.sum(axis=2, keepdims=True), 1)
    psi = ((shares[1] - shares[0]) * np.log(shares[1] / shares[0])).sum(axis=1)
    # Two samples from one source have this much on average.
    by_chance = freedom * (1 / np.maximum(sizes[..., 0], 1)).sum(axis=0)
    expected = np.where(is_used, sizes * pooled / sizes.sum(axis=0), 1)
    g = 2 * xlogy(counts, counts / np.maximum(expected, 1e-300)).sum(axis=(0, 2))
    # Williams' correction, without which small samples raise too many alarms.
    total = sizes.sum(axis=0)
    of_samples = (total / np.maximum(sizes, 1)).sum(axis=(0, 2)) - 1
    of_bins = (total / np.where(is_used, pooled, np.inf)).sum(axis=1) - 1
    g /= 1 + of_samples * of_bins / (6 * total[:, 0] * np.maximum(freedom, 1))
    return np.maximum(psi - by_chance, 0), chdtrc(np.maximum(freedom, 1), np.maximum(g, 0))


def has_drifted(psi: Array, p_values: Array) -> Array:
    """A change must both matter and be beyond chance."""
    return np.asarray((psi >= LEAST_PSI) & (p_values <= _FALSE_ALARMS / len(psi)))


def describe_change(before: Array, after: Array, kind: str) -> str:
    """Of one column's counts, whose last is of blanks."""
    changes = after / after.sum() - before / before.sum()
    if abs(changes[-1]) >= np.abs(changes).sum() / 3:
        return f"{after[-1] / after.sum():.0%} blank, against {before[-1] / before.sum():.0%}"
    if kind != "number":
        return "other shares of its levels"
    gaps = np.cumsum(changes[:-1])
    if min(gaps.max(), -gaps.min()) > np.abs(gaps).max() / 2:
        return "another spread"
    return "lower values" if gaps.max() > -gaps.min() else "higher values"
