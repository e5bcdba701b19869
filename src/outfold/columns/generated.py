"""Inputs for boosted trees: the columns as they are, and features generated from them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd

from outfold import sparse
from outfold.arrays import Array, sample_rows
from outfold.columns.table import Table
from outfold.columns.target_encoding import Cross, TargetEncoding, encode_all, level_keys

_OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_N_NUMBERS_TO_PAIR = 7
_N_LEVELLED_TO_PAIR = 10
_ROWS_TO_SCREEN_ARITHMETIC = 6000
_ROWS_TO_SCREEN_CROSSES = 60_000
_ROWS_TO_SCREEN_GRIDS, _N_COLUMNS_FOR_GRIDS, _FINENESSES = 20_000, 6, (3, 10, 30, 100)
_N_SCREENING_BINS = 12
_LEAST_GAIN = 20
_MOST_DISTINCT_SHARE = 0.2


@dataclass
class TreeInputs:
    """In order: native categories, numbers, arithmetic, target encodings, and any sparse block."""

    native: Array
    numbers: Array
    arithmetic: list[tuple[str, int, int]] = field(default_factory=list)
    encodings: list[TargetEncoding] = field(default_factory=list)
    uses_sparse: bool = False

    @property
    def crosses(self) -> list[Cross]:
        return [(tuple(each.columns), each.fineness) for each in self.encodings]

    def encode(self, table: Table, encoded: list[Array] | None = None) -> Any:
        matrix = table.numbers
        if len(self.numbers) < matrix.shape[1]:
            matrix = matrix.take(self.numbers, axis=1)
        if len(self.native) or self.arithmetic or self.encodings:
            blocks = [table.codes.take(self.native, axis=1), matrix]
            blocks += [_calculate(self.arithmetic, table.numbers)] if self.arithmetic else []
            blocks += encode_all(self.encodings, table) if encoded is None else encoded
            matrix = np.concatenate(blocks, axis=1, dtype=np.float32)
        if self.uses_sparse:
            # Every cell is stored, because XGBoost takes one that is not for missing, not for 0.
            dense = sparse.csr_matrix(np.ones(matrix.shape, np.float32))
            dense.data[:] = matrix.ravel()
            return sparse.hstack([dense, table.sparse_for_trees], format="csr")
        return matrix

    def directions(self, monotone: Array, n_inputs: int) -> list[int]:
        """Each input's monotonic constraint. No feature is generated from a constrained number."""
        directions = np.zeros(n_inputs, int)
        directions[len(self.native) :][: len(self.numbers)] = monotone[self.numbers]
        return list(directions.tolist())


def find_arithmetic(
    ranked: list[int], table: Table, residuals: Array, most: int
) -> list[tuple[str, int, int]]:
    """The sums, differences, products and ratios of numbers that best explain the residuals.

    `ranked` lists dense columns from the most used, and `residuals` is (outputs, rows).
    """
    rows = sample_rows(len(table), _ROWS_TO_SCREEN_ARITHMETIC)
    columns = [position for position in ranked if position < table.numbers.shape[1]]
    pairs = combinations(columns[: max(_N_NUMBERS_TO_PAIR, math.isqrt(most) + 1)], 2)
    options = [(sign, left, right) for left, right in pairs for sign in _OPERATIONS]
    if len(options) <= most:
        return options
    order = np.argsort(_calculate(options, table.numbers[rows]).T, axis=1)
    starts = np.linspace(0, len(rows), _N_SCREENING_BINS, endpoint=False).astype(int)
    sums = [np.add.reduceat(output[order], starts, axis=1) for output in residuals[:, rows]]
    gains = np.square(sums).sum(axis=(0, 2))
    return [options[position] for position in np.argsort(-gains, kind="stable")[:most]]


def repeating_numbers(table: Table) -> Array:
    """Number columns whose values repeat so much that they can also be read as categories."""
    return np.flatnonzero(table.profile.distinct_share <= _MOST_DISTINCT_SHARE)


def find_crosses(ranked: list[int], table: Table, residuals: Array, most: int) -> list[list[int]]:
    """Columns that have levels, alone or two or three together, whose levels explain residuals."""
    repeating = set(repeating_numbers(table).tolist())
    levelled = [at for at in ranked if at >= table.numbers.shape[1] or at in repeating]
    levelled = levelled[:_N_LEVELLED_TO_PAIR]
    rows = sample_rows(len(table), _ROWS_TO_SCREEN_CROSSES)
    table, residuals = table.take(rows), residuals[:, rows]
    gains: dict[tuple[int, ...], float] = {}

    def screen(options: Iterable[tuple[int, ...]]) -> list[tuple[int, ...]]:
        for columns in sorted({tuple(sorted(set(each))) for each in options} - gains.keys()):
            gains[columns] = _gain_of_levels(level_keys(table, (columns,))[0], residuals)
        useful = [columns for columns, gain in gains.items() if gain > _LEAST_GAIN]
        return sorted(useful, key=gains.__getitem__, reverse=True)

    best = screen(combinations_with_replacement(levelled, 2))
    best = screen((*columns, third) for columns in best[:2] for third in levelled)
    return [list(columns) for columns in best[:most]]


def find_grids(
    ranked: list[int], table: Table, residuals: Array, most: int
) -> list[tuple[list[int], int]]:
    """Rounded numbers, alone or with another column, whose cells explain residuals."""
    rows = sample_rows(len(table), _ROWS_TO_SCREEN_GRIDS)
    table, residuals, gains = table.take(rows), residuals[:, rows], {}
    for pair in combinations_with_replacement(sorted(ranked[:_N_COLUMNS_FOR_GRIDS]), 2):
        columns = tuple(dict.fromkeys(pair))
        for fineness in _FINENESSES if pair[0] < table.numbers.shape[1] else ():
            keys = level_keys(table.on_grid(fineness), (columns,))[0]
            gains[columns, fineness] = _gain_of_levels(keys, residuals)
    best = sorted(gains, key=gains.__getitem__, reverse=True)[:most]
    useful = [
        (list(columns), steps) for columns, steps in best if gains[columns, steps] > _LEAST_GAIN
    ]
    return sorted(useful, key=lambda each: each[1])


def _gain_of_levels(keys: Array, residuals: Array) -> float:
    """How well a level's other rows predict each residual. About 2 at most for useless levels."""
    levels = pd.factorize(keys)[0]
    others = np.bincount(levels)[levels] + 2.0
    guesses = np.array([(np.bincount(levels, each)[levels] - each) / others for each in residuals])
    agreement = max(float(np.vdot(guesses, residuals)), 0.0)
    return agreement**2 / (np.vdot(guesses, guesses) * np.mean(residuals**2) + 1e-30)


def _calculate(arithmetic: list[tuple[str, int, int]], numbers: Array) -> Array:
    results = np.empty((len(arithmetic), len(numbers)), np.float32)
    with np.errstate(all="ignore"):
        for sign, places, lefts, rights in by_sign(tuple(map(tuple, arithmetic))):
            results[places] = _OPERATIONS[sign](numbers.T[lefts], numbers.T[rights])
    return results.T


@lru_cache(256)
def by_sign(arithmetic: tuple[tuple[str, int, int], ...]) -> list[tuple[Any, ...]]:
    signs, lefts, rights = map(np.array, zip(*arithmetic, strict=True))
    places = {sign: np.flatnonzero(signs == sign) for sign in dict.fromkeys(signs.tolist())}
    return [(sign, at, lefts[at], rights[at]) for sign, at in places.items()]
