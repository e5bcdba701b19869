"""Signs, before a search, that its scores will not hold on new rows."""

import numpy as np
from scipy.stats import rankdata

from outfold.arrays import Array, sample_rows
from outfold.columns.identifiers import COUNTS_ROWS
from outfold.columns.schema import Schema
from outfold.columns.table import Table
from outfold.figures import some_of
from outfold.target import Target

_MOST_ROWS = 2000
_MOST_CELLS = 1_000_000
_FEWEST_ROWS = 30
_FEWEST_IN_SMALLER_CLASS = 10
_MOST_UNEXPLAINED = 0.04


def ignored_counters(schema: Schema) -> list[str]:
    counters = [repr(name) for name, why in schema.reasons.items() if why == COUNTS_ROWS]
    advice = (
        "whose values only count the rows. If that is a real quantity, give its kind as 'number'."
    )
    return [f"Ignored {some_of(counters, 5)}, {advice}"] if counters else []


def giveaways(schema: Schema, table: Table, target: Target) -> list[str]:
    """Columns by which each row's neighbour nearly has its target (Chatterjee's coefficient)."""
    rows = _telling_rows(target, min(_MOST_ROWS, max(_MOST_CELLS // table.n_columns, 100)))
    values = target.values[rows]
    if len(rows) < _FEWEST_ROWS or not np.ptp(values):
        return []
    if target.is_regression:
        values = rankdata(values)
        by_chance = np.abs(values - np.roll(values, 1)).mean()
    else:
        counts = np.bincount(values)
        if len(rows) - counts.max() < _FEWEST_IN_SMALLER_CLASS:
            return []
        by_chance = 1 - np.square(counts / len(rows)).sum()
    sources = schema.sources()
    cells = np.vstack([table.numbers[rows].T, table.codes[rows].T], dtype=np.float32)
    steps = np.diff(values[np.argsort(cells, axis=1, kind="stable")], axis=1)
    # Even a perfect column must step through the target's values once.
    changes = (
        np.abs(steps).sum(axis=1) - np.ptp(values)
        if target.is_regression
        else (steps != 0).sum(axis=1)
    )
    unexplained = changes / len(rows) / by_chance
    names = dict.fromkeys(sources[at] for at in np.flatnonzero(unexplained < _MOST_UNEXPLAINED))
    names.pop(None, None)
    if not names:
        return []
    named = some_of(list(map(repr, names)), 5)
    return [
        f"The target is nearly given away by {named} alone. If that is not known when you predict, "
        "the scores are too good: leave it out."
    ]


def _telling_rows(target: Target, most: int) -> Array:
    """Shuffled, one for each group, and with as many of each class as can be."""
    rows = np.random.default_rng(0).permutation(sample_rows(len(target), 100 * most))
    if target.groups is not None:
        rows = rows[np.sort(np.unique(target.groups[rows], return_index=True)[1])]
    if target.is_regression:
        return rows[:most]
    labels, is_kept = target.values[rows], np.zeros(len(rows), dtype=bool)
    for label in np.unique(labels):
        is_kept[np.flatnonzero(labels == label)[: max(most // target.width, 5)]] = True
    return rows[is_kept]
