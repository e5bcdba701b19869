"""The target's mean for each level of a column, or each combination of several columns' levels."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.columns.table import Table
from outfold.folds import deal_rows
from outfold.target import Target

_N_PARTS = 5
_MOST_CLASSES = 6
_FEWEST_ROWS_TO_HASH = 1000
ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
SHIFT = np.uint64(29)


type Crosses = tuple[tuple[int, ...], ...]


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


def signals(target: Target) -> Array:
    """The target as (outputs, rows), standardised: its value, or its commonest classes."""
    if target.is_regression:
        return ((target.values - target.baseline()) / target.spread())[None, :]
    classes = target.commonest(1 if target.width == 2 else _MOST_CLASSES)
    shares = target.baseline()[classes, None]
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
        """The encoding for new rows, and the cross-fitted values of the training rows.

        A level of under `fewest` rows counts as unseen.
        """
        levels, keys = pd.factorize(level_keys(self._table.on_grid(fineness), (tuple(columns),))[0])
        cells = self._parts * len(keys) + levels

        def by_part(values: Array | None) -> Array:
            return np.bincount(cells, values, _N_PARTS * len(keys)).reshape(_N_PARTS, -1)

        mass, rows = by_part(self._weights), by_part(None)
        all_mass, all_rows = mass.sum(axis=0), rows.sum(axis=0)
        values = np.zeros((len(keys) + 1, len(self._weighted_signals) + 1), np.float32)
        crossed = np.empty((len(levels), values.shape[1]), np.float32)
        order = np.argsort(keys)
        for output, sums in enumerate(map(by_part, self._weighted_signals)):
            all_sums = sums.sum(axis=0)
            smoothing = _smoothing(all_sums, all_mass)
            values[:-1, output] = (all_sums / (all_mass + smoothing))[order]
            crossed[:, output] = ((all_sums - sums) / (all_mass - mass + smoothing)).ravel()[cells]
        values[:-1, -1] = np.log1p(all_rows)[order]
        # A new row is not in its level's count, so a training row must not be either.
        others = (all_rows - rows).ravel()[cells] if self._has_groups else all_rows[levels] - 1
        crossed[:, -1] = np.log1p(others)
        is_kept = all_rows[order] >= min(fewest, all_rows.max())
        if fewest > 1:
            crossed[others < fewest] = 0
        kept = keys[order][is_kept], values[np.append(is_kept, True)]
        return TargetEncoding(columns, *kept, fineness), crossed


def _smoothing(sums: Array, mass: Array) -> float:
    """Empirical Bayes: the variance within levels over the variance between them."""
    between = ((sums**2 / np.maximum(mass, 1e-12)).sum() - len(mass)) / max(
        mass.sum() - len(mass), 1
    )
    return float(np.clip((1 - between) / max(between, 1e-6), 1, 30))
