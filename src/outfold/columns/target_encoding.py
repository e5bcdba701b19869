"""The target's mean for each level of a column, or each combination of several columns' levels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.columns.table import Table
from outfold.folds import deal_rows
from outfold.target import Target

_N_PARTS = 5
_MOST_CLASSES = 6
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def level_keys(table: Table, columns: list[int]) -> Array:
    """One 64-bit key per row. Numbers count as levels by their exact value."""
    keys = np.zeros(len(table), np.uint64)
    for position in columns:
        column = table.column(position)
        if column.dtype.kind == "f":
            # Give 0 and -0 one bit pattern, and every NaN another.
            column = np.where(np.isnan(column), np.float32(np.inf), column + np.float32(0))
        keys *= _ODD_MULTIPLIER
        keys ^= keys >> np.uint64(29)
        keys += column.view(np.uint32)
    return keys


def signals(target: Target) -> Array:
    """The target as (outputs, rows), standardised: its value, or its commonest classes."""
    if target.is_regression:
        return ((target.values - target.baseline()) / target.spread())[None, :]
    prior = target.baseline()
    classes = np.argsort(-prior, kind="stable")[: 1 if target.width == 2 else _MOST_CLASSES]
    shares = prior[classes, None]
    return np.asarray(
        ((target.values == classes[:, None]) - shares) / np.sqrt(shares * (1 - shares))
    )


@dataclass
class TargetEncoding:
    """`values` holds the shrunken means, then the log count; its last row is for unseen levels."""

    columns: list[int]
    keys: Array
    values: Array

    def encode(self, table: Table) -> Array:
        keys = level_keys(table, self.columns)
        found = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return self.values[np.where(self.keys[found] == keys, found, -1)]


class TargetEncoder:
    """Encodes each training row from other rows, so that none sees its own label or group."""

    def __init__(self, table: Table, target: Target, seed: int) -> None:
        self._table, self._has_groups = table, target.groups is not None
        self._weights = target.unit_weights
        self._weighted_signals = signals(target) * self._weights
        self._parts = deal_rows(target, _N_PARTS, seed)

    def fit(self, columns: list[int]) -> tuple[TargetEncoding, Array]:
        """The encoding for new rows, and the cross-fitted values of the training rows."""
        levels, keys = pd.factorize(level_keys(self._table, columns))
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
        return TargetEncoding(columns, keys[order], values), crossed


def _smoothing(sums: Array, mass: Array) -> float:
    """Empirical Bayes: the variance within levels over the variance between them."""
    between = ((sums**2 / np.maximum(mass, 1e-12)).sum() - len(mass)) / max(
        mass.sum() - len(mass), 1
    )
    return float(np.clip((1 - between) / max(between, 1e-6), 1, 30))
