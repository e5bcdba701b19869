"""A table as built-in learners see it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from outfold import sparse
from outfold.arrays import Array, sample_rows
from outfold.columns.containers import stack_rows
from outfold.deferred import safe_indexing

_WHOLE_CYCLE = 0.9  # twelve months are only eleven months apart
N_QUANTILES = 48
LARGEST = 1e36  # numbers are cut off here, so that float32 holds them
_MOST_SAMPLED_CELLS = 2_000_000
LINEAR_RANGE, MOST_EXCESS = 3.0, 1e4  # of standardised numbers


@dataclass
class Profile:
    """What all folds share about the columns. None of it comes from the target."""

    quantiles: Array  # (N_QUANTILES + 1, numbers), from the minimum to the maximum
    scales: Array
    missing_share: Array
    distinct_share: Array  # distinct values per sampled row, for each number column
    n_levels: Array  # for each category column
    n_repeated_levels: Array
    sparse_edges: Array | None = None  # between the parts of the sparse block, if it has several
    n_for_trees: int | None = None  # its leading columns; the rest are too full to be worth theirs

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

    def standardise(self, numbers: Array, columns: Array | slice = slice(None)) -> Array:
        """Centre and scale. Missing goes to the median, and far values grow logarithmically."""
        medians, scales = self.quantiles[N_QUANTILES // 2, columns], self.scales[columns]
        with np.errstate(over="ignore"):
            scaled: Array = (numbers - medians) / scales
        scaled[np.isnan(scaled)] = 0
        if np.count_nonzero(far := np.abs(scaled) > LINEAR_RANGE):
            excess = np.minimum(np.abs(scaled[far]) - LINEAR_RANGE, MOST_EXCESS)
            scaled[far] = np.copysign(LINEAR_RANGE + np.log1p(excess), scaled[far])
        return scaled


@dataclass(frozen=True)
class Calendar:
    """Which of a table's numbers tell the time, by their positions."""

    instants: tuple[int, ...] = ()  # dates, and a time column of numbers
    repeats: tuple[int, ...] = ()  # the whole day of a date that also has a time of day
    periods: dict[int, float] = field(default_factory=dict)  # of the month, the weekday and so on
    date_parts: tuple[int, ...] = ()  # all that come from dates
    cycles: dict[int, tuple[int, float]] = field(default_factory=dict)  # a part's instant, and days

    def unfinished_cycles(self, numbers: Array) -> tuple[int, ...]:
        """The parts that do not come round in these rows, and so say nothing of later ones."""
        spans = {
            instant: np.fmax.reduce(numbers[:, instant]) - np.fmin.reduce(numbers[:, instant])
            for instant, _ in self.cycles.values()
        }
        cycles = self.cycles.items()
        return tuple(at for at, (instant, days) in cycles if spans[instant] < _WHOLE_CYCLE * days)


@dataclass(frozen=True)
class Table:
    numbers: Array  # float32, NaN where missing
    codes: Array  # int32, see `Levels`
    sparse: Any  # CSR, or None
    profile: Profile
    raw: Any = None  # the user's own columns, if a candidate asks for them
    precise: Array | None = None  # `numbers` in float64, where an exact sum could be at stake

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def n_columns(self) -> int:
        """Dense columns are counted as the numbers, then the categories."""
        return int(self.numbers.shape[1] + self.codes.shape[1])

    @cached_property
    def sparse_for_trees(self) -> Any:
        count = self.profile.n_for_trees
        if count is None or self.sparse is None:
            return self.sparse
        return self.sparse[:, :count] if count else None

    def column(self, position: int) -> Array:
        n_numbers = self.numbers.shape[1]
        is_number = position < n_numbers
        return self.numbers[:, position] if is_number else self.codes[:, position - n_numbers]

    def take(self, rows: Array | slice) -> Table:
        block = None if self.sparse is None else self.sparse[rows]
        raw = None if self.raw is None else safe_indexing(self.raw, rows)
        precise = None if self.precise is None else self.precise[rows]
        return Table(self.numbers[rows], self.codes[rows], block, self.profile, raw, precise)

    def followed_by(self, other: Table) -> Table:
        block = None if self.sparse is None else sparse.vstack([self.sparse, other.sparse], "csr")
        raw = None if self.raw is None else stack_rows(self.raw, other.raw)
        numbers, codes = (
            np.vstack([self.numbers, other.numbers]),
            np.vstack([self.codes, other.codes]),
        )
        both = [each for each in (self.precise, other.precise) if each is not None]
        return Table(numbers, codes, block, self.profile, raw, np.vstack(both) if both else None)

    def precise_numbers(self, columns: Array) -> Array:
        """A copy of these numbers, in float64."""
        source = self.numbers if self.precise is None else self.precise
        return source.take(columns, axis=1).astype(float, copy=False)

    def standardised_numbers(self, columns: Array) -> Array:
        """A copy of these columns of `standardised`. Of a wide table, only they are worked out."""
        if 2 * len(columns) >= self.numbers.shape[1]:
            return self.standardised.take(columns, axis=1)
        return self.profile.standardise(self.numbers.take(columns, axis=1), columns)

    def on_grid(self, fineness: int) -> Table:
        """With its numbers rounded to this many steps for each standard deviation; 0 for none."""
        if not fineness:
            return self
        if fineness not in self._grids:
            self._grids[fineness] = np.floor(self.standardised * fineness)
        return Table(self._grids[fineness], self.codes, None, self.profile)

    @cached_property
    def _grids(self) -> dict[int, Array]:
        return {}

    @cached_property
    def standardised(self) -> Array:
        return self.profile.standardise(self.numbers)
