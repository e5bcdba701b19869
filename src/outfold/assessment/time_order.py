"""Whether a table's rows are a series in time, which shuffled folds would flatter."""

import re
from dataclasses import dataclass

import numpy as np
from scipy.stats import f, rankdata

from outfold.arrays import Array, sample_rows
from outfold.columns.identifiers import words_of
from outfold.columns.schema import Schema
from outfold.columns.table import Table
from outfold.folds import periods_of
from outfold.target import Target

_MOST_ROWS = 50_000
_FEWEST_STEPS = 10
_STEPS_PER_STEP_BACK = 20  # as where one series follows another
_LEAST_AUTOCORRELATION = 0.3
_ROWS_PER_PERIOD, _MOST_PERIODS = 10, 40
_SHARE_THAT_MATTERS, _CLEAR_SHARE = 0.02, 0.1  # of the target's variance, between periods
_MOST_DATES = 10
_DATE_WORDS = re.compile(r"date|day|week|month|quarter|year|period|timestamp")


@dataclass(frozen=True)
class Dates:
    """A column of dates on which the target depends."""

    name: str
    times: Array
    is_series: bool  # the rows are in its order, and neighbours clearly depend on each other


def find_dates(schema: Schema, table: Table, target: Target) -> Dates | None:
    """A series if there is one, and otherwise any dates that matter."""
    sources, values = schema.sources(), _as_numbers(target)
    counted = [n for n in schema.numbers if any(map(_DATE_WORDS.fullmatch, words_of(n)[-1:]))]
    found = []
    for name in [*schema.dates, *counted][:_MOST_DATES]:
        times = (table.numbers if table.precise is None else table.precise)[:, sources.index(name)]
        is_sorted = _is_sorted(times)
        if not is_sorted and name in counted:  # such as a year of building
            continue
        share = _share_between_periods(times, values)
        is_clear = is_sorted and (share > _CLEAR_SHARE or likeness_of_neighbours(target) > 0)
        if is_clear or share > _SHARE_THAT_MATTERS:
            found.append(Dates(name, times, is_clear and not np.isnan(times).any()))
    return max(found, key=lambda each: each.is_series, default=None)


def likeness_of_neighbours(target: Target) -> float:
    """The correlation of each row's target with the next one's, or 0 if it is not clear."""
    values = rankdata(_as_numbers(target)[:_MOST_ROWS])
    are_apart = np.ones(len(values) - 1, dtype=bool)
    if target.groups is not None:
        are_apart = np.diff(target.groups[: len(values)]) != 0
    before, after = values[:-1][are_apart], values[1:][are_apart]
    # A file that is only sorted by its target turns up or down a few times at most.
    if min(np.count_nonzero(after > before), np.count_nonzero(after < before)) < _FEWEST_STEPS:
        return 0
    correlation = float(np.corrcoef(before, after)[0, 1])
    return correlation if correlation > max(_LEAST_AUTOCORRELATION, 5 / len(before) ** 0.5) else 0


def _as_numbers(target: Target) -> Array:
    return target.values if target.is_regression else target.values == np.argmax(target.baseline())


def _is_sorted(times: Array) -> bool:
    steps = np.diff(times)
    back, forward = sorted(map(np.count_nonzero, (steps > 0, steps < 0)))
    return bool(forward >= _FEWEST_STEPS + _STEPS_PER_STEP_BACK * back)


def _share_between_periods(times: Array, values: Array) -> float:
    """Of the variance of the values' ranks, or 0 if chance explains it."""
    rows = np.flatnonzero(~np.isnan(times))
    rows = rows[sample_rows(len(rows), _MOST_ROWS)]
    count = min(len(rows) // _ROWS_PER_PERIOD, _MOST_PERIODS)
    if count < 2 or not np.ptp(times[rows]):
        return 0
    periods, ranks = periods_of(times[rows], count), rankdata(values[rows])
    ranks -= ranks.mean()
    sizes = np.bincount(periods)
    share = (np.bincount(periods, ranks) ** 2 / sizes).sum() / max(ranks @ ranks, 1)
    between, within = len(sizes) - 1, len(rows) - len(sizes)
    if (
        not between
        or f.sf(share / between / max((1 - share) / within, 1e-300), between, within) > 1e-4
    ):
        return 0
    return float(1 - (1 - share) * (len(rows) - 1) / within)
