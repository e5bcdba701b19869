"""The target's mean for each level of a column, or each combination of several columns' levels."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Self

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.columns.table import Table
from outfold.folds import deal_rows
from outfold.keeping import FEWEST_IN_A_MEAN
from outfold.target import Target

_N_PARTS = 5
_MOST_CLASSES = 6
_FEWEST_ROWS_TO_HASH = 1000
ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
SHIFT = np.uint64(29)


type Crosses = tuple[tuple[int, ...], ...]
type Cross = tuple[tuple[int, ...], int]  # columns, and the fineness of any grid


def level_keys(table: Table, crosses: Crosses) -> Array:
    """A 64-bit key for each cross of columns and each row. Numbers count by their exact value.

    Model files store these keys, so they must never change.
    """
    at_numbers, at_codes, steps = _plan(crosses, table.numbers.shape[1])
    # Give 0 and -0 one bit pattern, and every NaN another.
    numbers = np.fmin(table.numbers.T[at_numbers] + np.float32(0), np.float32(np.inf))
    padding = np.zeros((1, len(table)), np.int32)
    cells = np.concatenate([numbers.view(np.int32), table.codes.T[at_codes], padding])
    keys = cells.view(np.uint32)[steps[0]].astype(np.uint64)
    for step in steps[1:]:
        keys *= ODD_MULTIPLIER
        keys ^= keys >> SHIFT
        keys += cells.view(np.uint32)[step]
    return keys


@lru_cache(1024)
def _plan(crosses: Crosses, n_numbers: int) -> tuple[Array, Array, Array]:
    """The columns in use, and each cross's place among them. Leading zeros change no key."""
    used, length = sorted({at for each in crosses for at in each}), max(map(len, crosses))
    steps = [[-1] * (length - len(each)) + [used.index(at) for at in each] for each in crosses]
    positions = np.array(used)
    is_number = positions < n_numbers
    return positions[is_number], positions[~is_number] - n_numbers, np.transpose(steps)


def keys_of(table: Table, cross: Cross) -> Array:
    columns, fineness = cross
    return np.asarray(level_keys(table.on_grid(fineness), (columns,))[0])


def fewest_rows(cross: Cross, table: Table, may_keep_rows: bool) -> int:
    """A cell of a grid, or of most of the numbers, is a near copy of any row alone in it."""
    columns, fineness = cross
    is_of_most = columns[0] < table.numbers.shape[1] and 2 * len(columns) > table.n_columns
    return FEWEST_IN_A_MEAN if (fineness or is_of_most) and not may_keep_rows else 1


def signals(target: Target, like: Target | None = None) -> Array:
    """The target as (outputs, rows): its value, or its commonest classes.

    It is standardised by its own mean and spread, or by those of `like`.
    """
    like = target if like is None else like
    if target.is_regression:
        return ((target.values - like.baseline()) / like.spread())[None, :]
    classes = like.commonest(1 if target.width == 2 else _MOST_CLASSES)
    shares = like.baseline()[classes, None]
    return np.asarray(
        ((target.values == classes[:, None]) - shares) / np.sqrt(shares * (1 - shares))
    )


@dataclass
class TargetEncoding:
    """`values` holds the shrunken means, then the log count; its last row is for unseen levels."""

    columns: list[int]
    keys: Array
    values: Array
    fineness: int = 0  # of the grid that its numbers are rounded to, if any

    def look_up(self, keys: Array) -> Array:
        if len(keys) < _FEWEST_ROWS_TO_HASH:
            return self._search(keys)
        codes, distinct = pd.factorize(keys)
        return self._search(distinct).take(codes, axis=0)

    def _search(self, keys: Array) -> Array:
        found = self.keys.searchsorted(keys)
        found[self.keys.take(found, mode="clip") != keys] = -1
        return self.values.take(found, axis=0)


def encode_all(encodings: list[TargetEncoding], table: Table) -> list[Array]:
    encoded: list[Array] = []
    for fineness, group in groupby(encodings, lambda each: each.fineness):
        alike = list(group)
        keys = level_keys(table.on_grid(fineness), tuple(tuple(each.columns) for each in alike))
        encoded += map(TargetEncoding.look_up, alike, keys, strict=True)
    return encoded


@dataclass(frozen=True)
class LevelSums:
    """For each part of the rows and each level: the count, the weight, and each weighted signal."""

    keys: Array
    sums: Array  # (2 + outputs, parts, levels)

    @classmethod
    def of(
        cls, keys: Array, levels: Array, parts: Array, n_parts: int, weights: Array, weighted: Array
    ) -> Self:
        cells = parts * len(keys) + levels
        sums = [
            np.bincount(cells, each, n_parts * len(keys)) for each in (None, weights, *weighted)
        ]
        return cls(keys, np.reshape(sums, (-1, n_parts, len(keys))))

    @classmethod
    def merged(cls, several: list[LevelSums], most_bytes: float) -> Self:
        """Those of all their rows, for as many of the commonest levels as fit."""
        levels, keys = pd.factorize(np.concatenate([each.keys for each in several]))
        sums = np.zeros((*several[0].sums.shape[:2], len(keys)))
        for each in several:
            own, levels = np.split(levels, [len(each.keys)])
            for total, added in zip(
                sums.reshape(-1, len(keys)), each.sums.reshape(-1, len(own)), strict=True
            ):
                total[own] += added
        if sums.nbytes <= most_bytes:
            return cls(keys, sums)
        count = max(int(len(keys) * most_bytes / sums.nbytes), 1)
        kept = np.argsort(-sums[0].sum(axis=0), kind="stable")[:count]
        return cls(keys[kept], sums[..., kept])

    def __sizeof__(self) -> int:
        """Dask asks, to decide what to send at once and what to move to disk."""
        return int(self.keys.nbytes + self.sums.nbytes)

    def positions(self, keys: Array) -> Array:
        """-1 for a level that is not here."""
        return np.asarray(pd.Index(self.keys).get_indexer(keys))

    def encoding(self, cross: Cross, fewest: int) -> TargetEncoding:
        """For new rows. A level of under `fewest` rows counts as unseen."""
        rows, mass, *outputs = self.sums.sum(axis=1)
        kept = np.argsort(self.keys)
        kept = kept[rows[kept] >= min(fewest, rows.max())]
        values = np.zeros((len(kept) + 1, len(outputs) + 1), np.float32)
        for at, sums in enumerate(outputs):
            values[:-1, at] = (sums / (mass + _smoothing(sums, mass)))[kept]
        values[:-1, -1] = np.log1p(rows)[kept]
        return TargetEncoding(list(cross[0]), self.keys[kept], values, cross[1])

    def cross_fitted(self, levels: Array, parts: Array, has_groups: bool, fewest: int) -> Array:
        """For rows that were counted: each one's values from the parts that it is not in."""
        rows, mass, *outputs = self.sums
        all_rows, all_mass, cells = (
            rows.sum(axis=0),
            mass.sum(axis=0),
            parts * len(self.keys) + levels,
        )
        values = np.empty((len(levels), len(outputs) + 1), np.float32)
        for at, sums in enumerate(outputs):
            all_sums = sums.sum(axis=0)
            smoothing = _smoothing(all_sums, all_mass)
            values[:, at] = ((all_sums - sums) / (all_mass - mass + smoothing)).ravel()[cells]
        # A new row is not in its level's count, so a training row must not be either.
        others = (all_rows - rows).ravel()[cells] if has_groups else all_rows[levels] - 1
        values[:, -1] = np.log1p(others)
        if fewest > 1:
            values[others < fewest] = 0
        return values


class TargetEncoder:
    """Encodes each training row from other rows, so that none sees its own label or group."""

    def __init__(self, table: Table, target: Target, seed: int) -> None:
        self._table, self._has_groups = table, target.groups is not None
        self._weights = target.unit_weights
        self._weighted_signals = signals(target) * self._weights
        self._parts = deal_rows(target, _N_PARTS, seed)

    def fit(
        self, columns: list[int], fineness: int = 0, fewest: int = 1
    ) -> tuple[TargetEncoding, Array]:
        """The encoding for new rows, and the cross-fitted values of the training rows."""
        cross, parts = (tuple(columns), fineness), self._parts
        levels, keys = pd.factorize(keys_of(self._table, cross))
        sums = LevelSums.of(keys, levels, parts, _N_PARTS, self._weights, self._weighted_signals)
        return sums.encoding(cross, fewest), sums.cross_fitted(
            levels, parts, self._has_groups, fewest
        )


def _smoothing(sums: Array, mass: Array) -> float:
    """Empirical Bayes: the variance within levels over the variance between them."""
    between = ((sums**2 / np.maximum(mass, 1e-12)).sum() - len(mass)) / max(
        mass.sum() - len(mass), 1
    )
    return float(np.clip((1 - between) / max(between, 1e-6), 1, 30))
