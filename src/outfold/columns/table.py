"""A table as built-in learners see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from outfold.arrays import Array, sample_rows
from outfold.columns.containers import stack_rows

N_QUANTILES = 48
_MOST_SAMPLED_CELLS = 2_000_000
_LINEAR_RANGE = 3.0


@dataclass
class Profile:
    """What all folds share about the columns. None of it comes from the target."""

    quantiles: Array  # (N_QUANTILES + 1, numbers), from the minimum to the maximum
    scales: Array
    missing_share: Array
    distinct_share: Array  # distinct values per sampled row, for each number column
    n_levels: Array  # for each category column
    n_repeated_levels: Array

    @classmethod
    def of(cls, numbers: Array, n_levels: Array, n_repeated_levels: Array) -> Self:
        limit = np.clip(_MOST_SAMPLED_CELLS // max(numbers.shape[1], 1), 500, 50_000)
        ordered = np.sort(numbers[sample_rows(len(numbers), limit)].T, axis=1)  # NaN goes last
        known = len(ordered.T) - np.isnan(ordered).sum(axis=1)

        def quantiles(shares: Any) -> Array:
            ranks = np.outer(np.maximum(known - 1, 0), shares).round().astype(int)
            return np.nan_to_num(np.take_along_axis(ordered, ranks, axis=1)).T

        # The spread without the outer 1% on each side, unless nothing else varies.
        trimmed = quantiles(np.linspace(0.01, 0.99, 99)).std(axis=0, dtype=float)
        edges = quantiles(np.linspace(0, 1, N_QUANTILES + 1))
        scales = np.where(trimmed > 0, trimmed, np.ptp(edges.astype(float), axis=0) / 4)
        scales = np.where(scales > 1e-30, scales, 1).astype(np.float32)
        distinct = 1 + (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1)
        # A blank that the sample missed still counts.
        missing = np.maximum(
            1 - known / len(ordered.T), np.isnan(numbers.max(axis=0)) / len(numbers)
        )
        return cls(edges, scales, missing, distinct / len(ordered.T), n_levels, n_repeated_levels)

    def standardise(self, numbers: Array) -> Array:
        """Centre and scale. Missing goes to the median, and far values grow logarithmically."""
        with np.errstate(over="ignore"):
            scaled: Array = (numbers - self.quantiles[N_QUANTILES // 2]) / self.scales
        scaled[np.isnan(scaled)] = 0
        if np.count_nonzero(far := np.abs(scaled) > _LINEAR_RANGE):
            excess = np.minimum(np.abs(scaled[far]) - _LINEAR_RANGE, 1e4)
            scaled[far] = np.copysign(_LINEAR_RANGE + np.log1p(excess), scaled[far])
        return scaled


@dataclass(frozen=True)
class Table:
    numbers: Array  # float32, NaN where missing
    codes: Array  # int32, see `Levels`
    sparse: Any  # CSR, or None
    profile: Profile
    raw: Any = None  # the user's own columns, if a candidate asks for them

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def n_columns(self) -> int:
        """Dense columns are counted as the numbers, then the categories."""
        return int(self.numbers.shape[1] + self.codes.shape[1])

    def column(self, position: int) -> Array:
        n_numbers = self.numbers.shape[1]
        is_number = position < n_numbers
        return self.numbers[:, position] if is_number else self.codes[:, position - n_numbers]

    def take(self, rows: Array | slice) -> "Table":
        block = None if self.sparse is None else self.sparse[rows]
        raw = None if self.raw is None else _safe_indexing(self.raw, rows)
        return Table(self.numbers[rows], self.codes[rows], block, self.profile, raw)

    def followed_by(self, other: "Table") -> "Table":
        block = None if self.sparse is None else sparse.vstack([self.sparse, other.sparse], "csr")
        raw = None if self.raw is None else stack_rows(self.raw, other.raw)
        numbers, codes = (
            np.vstack([self.numbers, other.numbers]),
            np.vstack([self.codes, other.codes]),
        )
        return Table(numbers, codes, block, self.profile, raw)

    @cached_property
    def standardised(self) -> Array:
        return self.profile.standardise(self.numbers)
