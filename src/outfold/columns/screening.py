"""Which columns of a wide table are worth a learner's time, judged on training rows alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from outfold import sparse
from outfold.arrays import Array, sample_rows
from outfold.columns.table import N_QUANTILES, Table
from outfold.columns.target_encoding import signals
from outfold.target import Target

MOST_CATEGORIES = 200
_MOST_CELLS = 4_000_000
_FEWEST_ROWS = 500
_N_BINS = 6
_MOST_PASSES = 4
_MOST_EFFECTS_A_PASS = 20
_FEWEST_CLEAR = 3
# Of many more columns than a learner takes, the best few hundred are mostly the luckiest, so it
# gets this many for each clear one, and at least this share of what it could take.
_KEPT_PER_CLEAR_COLUMN = 4
_LEAST_SHARE_KEPT = 1 / 8


@dataclass(frozen=True)
class Ranking:
    """Dense columns, best first. The first `n_clear` say more of the target than luck would."""

    order: Array
    n_clear: int


@dataclass(frozen=True)
class Screen:
    """Picks a learner's columns. `ranking` is called only if there is a choice to make."""

    table: Table
    ranking: Callable[[], Ranking]
    clear_only: bool = False
    left_out: tuple[int, ...] = ()  # numbers

    def numbers(self, most: int) -> Array:
        best = self._best_of(0, self.table.numbers.shape[1], most)
        return best[~np.isin(best, self.left_out)] if self.left_out else best

    def categories(self, most: int = MOST_CATEGORIES) -> Array:
        return self._best_of(self.table.numbers.shape[1], self.table.codes.shape[1], most)

    def _best_of(self, first: int, count: int, most: int) -> Array:
        if not most or not count or (count <= most and not self.clear_only):
            return np.arange(min(count, most))
        ranking = self.ranking()
        ranked = ranking.order[: max(ranking.n_clear, _FEWEST_CLEAR) if self.clear_only else None]
        ranked = ranked[(ranked >= first) & (ranked < first + count)] - first
        if count > 2 * most:
            wanted = _KEPT_PER_CLEAR_COLUMN * ranking.n_clear
            most = int(np.clip(wanted, np.ceil(_LEAST_SHARE_KEPT * most), most))
        return np.sort(ranked[:most])


def rank_columns(table: Table, target: Target, rows: Array) -> Ranking:
    """By the significance of a straight line, or of the means of a number's bins or of levels.

    Strong effects hide weak ones, so they are taken off the target and the rest is judged again.
    """
    rows = rows[sample_rows(len(rows), max(_FEWEST_ROWS, _MOST_CELLS // table.n_columns))]
    effects, target = _Effects(table.take(rows)), target.take(rows)
    residuals = (signals(target) * np.sqrt(target.unit_weights)).T.astype(np.float32)
    luck = np.sqrt(2 * np.log(2 * table.n_columns))  # about the best score among useless columns
    best = np.full(table.n_columns, -np.inf)
    for _ in range(_MOST_PASSES):
        residuals -= residuals.mean(axis=0)
        straight, stepped = effects.scores(residuals / (residuals.std(axis=0) + 1e-20))
        scores = np.maximum(straight, stepped)
        was_clear, best = best > luck, np.where(best > luck, best, scores)
        if not (scores[~was_clear] > luck).any():
            break
        strongest = np.argsort(-scores, kind="stable")[:_MOST_EFFECTS_A_PASS]
        for column in strongest[scores[strongest] > luck]:
            residuals -= effects.fitted(column, residuals, straight[column] > stepped[column])
    return Ranking(np.argsort(-best, kind="stable"), int((best > luck).sum()))


class _Effects:
    def __init__(self, table: Table) -> None:
        values = table.standardised - table.standardised.mean(axis=0)
        self._lines = values / (np.sqrt(np.einsum("rc,rc->c", values, values)) + 1e-9)
        bins = np.isnan(table.numbers) * np.int8(_N_BINS)
        for edge in table.profile.quantiles[N_QUANTILES // _N_BINS : -1 : N_QUANTILES // _N_BINS]:
            bins += table.numbers > edge
        sizes = np.append(np.full(bins.shape[1], _N_BINS + 1), table.profile.n_levels + 1)
        self._starts = np.cumsum(sizes) - sizes
        self._cells = np.hstack([bins, table.codes], dtype=np.int32)
        self._cells += self._starts.astype(np.int32)
        ends = np.arange(len(table) + 1) * table.n_columns
        self._one_hot: Any = sparse.csc_array(
            (np.ones(self._cells.size, np.float32), self._cells.ravel(), ends),
            shape=(sizes.sum(), len(table)),
        )
        self._counts = self._one_hot @ np.ones(len(table), np.float32)

    def scores(self, residuals: Array) -> tuple[Array, Array]:
        """Each column's two tests, in standard normal units."""
        outputs, straight = residuals.shape[1], np.full(len(self._starts), -np.inf)
        squares = np.square(residuals.T @ self._lines).sum(axis=0)
        straight[: len(squares)] = _as_normal(squares, outputs)
        by_cell = np.square(self._one_hot @ residuals).sum(axis=1) / np.maximum(self._counts, 1)
        filled = np.add.reduceat(self._counts > 0, self._starts, dtype=int)
        freedom = outputs * np.maximum(filled - 1, 1)
        return straight, _as_normal(np.add.reduceat(by_cell, self._starts), freedom)

    def fitted(self, column: int, residuals: Array, is_straight: bool) -> Array:
        if is_straight:
            return np.outer(self._lines[:, column], self._lines[:, column] @ residuals)
        cells = self._cells[:, column] - self._starts[column]
        sizes = np.bincount(cells) + 1
        return np.transpose([(np.bincount(cells, each) / sizes)[cells] for each in residuals.T])


def _as_normal(chi_squared: Array, freedom: Any) -> Array:
    """Wilson and Hilferty's approximation."""
    variance = 2 / (9 * freedom)
    return (np.cbrt(chi_squared / freedom) - 1 + variance) / np.sqrt(variance)
