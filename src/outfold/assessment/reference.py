"""What the training columns and the predictions looked like, with no row of either."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from outfold.arrays import Array
from outfold.columns.originals import Originals

N_TYPICAL = 32
_N_BINS, _MOST_EDGES = 10, 19
_LEAST_SHARE_OF_A_LEVEL, _FEWEST_ROWS_OF_A_LEVEL = 0.01, 10


@dataclass(frozen=True)
class Histograms:
    """For each column, the rows up to each edge, then those beyond the last, then the blanks."""

    edges: Array  # (columns, edges), padded with infinity
    counts: Array

    @classmethod
    def of(cls, numbers: Array, kinds: list[str]) -> Self:
        edges = np.full((len(kinds), _MOST_EDGES), np.inf)
        for own, values, kind in zip(edges, numbers.T, kinds, strict=True):
            found = _edges(values[~np.isnan(values)], kind)
            own[: len(found)] = found
        return cls(edges, cls(edges, edges).count(numbers))

    def count(self, numbers: Array) -> Array:
        """Other rows in the same bins."""
        width = self.edges.shape[1] + 2
        counts = np.zeros((len(self.edges), width), np.int64)
        for own, edges, values in zip(counts, self.edges, numbers.T, strict=True):
            own += np.bincount(
                np.where(np.isnan(values), width - 1, edges.searchsorted(values)), minlength=width
            )
        return counts


def _edges(values: Array, kind: str) -> Array:
    """Dates are expected to move on, so of them and of texts only the blanks are counted."""
    if not len(values) or kind not in ("number", "category", "class"):
        return np.empty(0)
    fewest = max(_LEAST_SHARE_OF_A_LEVEL * len(values), _FEWEST_ROWS_OF_A_LEVEL)
    if kind == "category":  # whose codes are in order of their frequency
        return np.flatnonzero(np.bincount(values.astype(int))[:_MOST_EDGES] >= fewest)
    if kind == "class":
        return _edges_of_classes(np.bincount(values.astype(int)), fewest)
    ordered = np.sort(values)
    deciles = np.unique(ordered[np.arange(1, _N_BINS) * len(ordered) // _N_BINS])
    n_tied = ordered.searchsorted(deciles, "right") - ordered.searchsorted(deciles)
    # A value that many rows have, such as 0, gets a bin of its own.
    return np.union1d(deciles, np.nextafter(deciles[n_tied > len(ordered) / _N_BINS], -np.inf))


def _edges_of_classes(counts: Array, fewest: float) -> Array:
    """The commonest classes get a bin each, which no rare class beside them shares."""
    edges: set[int] = set()
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= fewest)].tolist():
        if len(more := edges | {max(code - 1, 0), code}) <= _MOST_EDGES:
            edges = more
    return np.array(sorted(edges))


@dataclass(frozen=True)
class Reference:
    """Its columns are those of a `ColumnView`, as numbers. Sparse input has none."""

    columns: Histograms
    typical: Array  # (N_TYPICAL, columns): evenly spaced quantiles of each
    predictions: Histograms  # of held-out rows, and of the rows that the members were fitted on
    originals: Originals | None

    def background(self, n_rows: int) -> Array:
        """Rows in which each column has its typical values, in an order of its own."""
        picks = ((np.arange(n_rows) + 0.5) * N_TYPICAL / n_rows).astype(int)
        return np.random.default_rng(0).permuted(self.typical[picks], axis=0)


def typical_values(values: Array) -> Array:
    """Blanks get their share."""
    if not len(values):
        return np.full(N_TYPICAL, np.nan)
    return np.sort(values)[((np.arange(N_TYPICAL) + 0.5) * len(values) / N_TYPICAL).astype(int)]
