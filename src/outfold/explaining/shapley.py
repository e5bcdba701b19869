"""Shapley values against background rows, from sampled orders of the columns.

The columns of a background row are replaced by the row's own, one at a time, and each is credited
with the change that it makes. Every order is also walked backwards, which is exact for sums and
for interactions of two columns. Each background row has its own orders, so their errors cancel.
"""

from collections.abc import Callable

import numpy as np

from outfold.arrays import Array
from outfold.columns.mixing import Coalitions


class Walks:
    """The same for every row, so that an explanation does not depend on its batch."""

    def __init__(self, n_columns: int, n_backgrounds: int, n_permutations: int) -> None:
        n_pairs = -(-n_permutations // (2 * n_backgrounds)) * n_backgrounds
        orders = np.random.default_rng(0).permuted(
            np.tile(np.arange(n_columns), (n_pairs, 1)), axis=1
        )
        self._orders = np.vstack([orders, orders[:, ::-1]])
        self._ranks = np.argsort(self._orders, axis=1).astype(np.int32)
        self._backgrounds = np.arange(2 * n_pairs) % n_backgrounds

    @property
    def n_steps(self) -> int:
        """The most for one row."""
        return int(self._orders.size)

    def contributions(
        self,
        differs: Array,
        of_rows: Array,
        of_backgrounds: Array,
        predict: Callable[[Coalitions], Array],
        most_at_once: int,
    ) -> Array:
        """By row, column and output. A step on which row and background agree is skipped."""
        rows, walks, steps = np.nonzero(differs[:, self._backgrounds[:, None], self._orders])
        backgrounds, edges = self._backgrounds[walks], rows * len(self._orders) + walks
        is_first = np.diff(edges, prepend=-1) > 0
        after, inner = of_rows[rows], np.flatnonzero(~is_first) - 1  # a walk ends at the row
        for start in range(0, len(inner), most_at_once):
            at = inner[start : start + most_at_once]
            after[at] = predict(
                Coalitions(rows[at], backgrounds[at], walks[at], steps[at], self._ranks)
            )
        before = np.where(is_first[:, None], of_backgrounds[backgrounds], np.roll(after, 1, axis=0))
        n_rows, _, n_columns = differs.shape
        cells = rows * n_columns + self._orders[walks, steps]
        sums = [np.bincount(cells, gains, n_rows * n_columns) for gains in (after - before).T]
        return np.transpose(sums).reshape(n_rows, n_columns, -1) / len(self._orders)
