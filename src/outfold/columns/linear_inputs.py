"""Inputs on which a linear model is truly linear: numbers or their logs, levels, and seasons."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outfold import sparse
from outfold.arrays import Array
from outfold.columns.table import LARGEST, Calendar, Table

# How far a number is followed beyond the training rows, in units of their range. Under an
# exponential link, a far value would give an absurd answer, so only time is followed far.
_REACH = 50
_REACH_IF_EXPONENTIAL = 0.25
_REACH_OF_TIME_IF_EXPONENTIAL = 3
_REACH_TOWARD_ZERO = 10  # as a factor, for a number that is logged
_MOST_HARMONICS = {7: 3, 12: 6, 24: 12}  # as many as tell all weekdays, months or hours apart
_USUAL_HARMONICS = 3
_FEWEST_VALUES_TO_LOG = 3


@dataclass
class LinearInputs:
    """The dense inputs are numbers, missing flags and waves; then comes one input for each level.

    `logged`, `flagged` and `waves` are positions in `numbers`. A wave is the cosine of a part of a
    date, such as the weekday, times a frequency plus a phase.
    """

    numbers: Array
    lowest: Array
    highest: Array
    logged: Array
    shifts: Array  # added before the logarithm
    centres: Array  # also what a blank counts as
    scales: Array
    flagged: Array
    waves: Array
    frequencies: Array
    phases: Array
    categories: Array
    n_levels: Array  # each category's inputs; the last is for all further levels

    def dense(self, table: Table) -> Array:
        values = table.precise_numbers(self.numbers)
        is_blank = np.isnan(values)
        blocks = [values, is_blank.take(self.flagged, axis=1)] if len(self.flagged) else [values]
        if len(self.waves):
            angles = values.take(self.waves, axis=1) * self.frequencies + self.phases
            blocks.append(np.where(np.isnan(angles), 0, np.cos(angles)))
        self.straighten(values)
        values -= self.centres
        values /= self.scales
        values[is_blank] = 0
        return np.concatenate(blocks, axis=1) if len(blocks) > 1 else values

    def straighten(self, values: Array) -> None:
        np.minimum(np.maximum(values, self.lowest, out=values), self.highest, out=values)
        if len(self.logged):
            values[:, self.logged] = np.log(values[:, self.logged] + self.shifts)

    def levels(self, table: Table) -> Array:
        """For each row and category, the position of its level among all levels."""
        codes = np.minimum(table.codes.take(self.categories, axis=1), self.n_levels - 1)
        return codes + (self.n_levels.cumsum() - self.n_levels)

    def one_hot(self, table: Table) -> Any:
        levels = self.levels(table)
        ends = np.arange(len(table) + 1) * levels.shape[1]
        shape = len(table), int(self.n_levels.sum())
        return sparse.csr_array((np.ones(levels.size), levels.ravel(), ends), shape=shape)

    def groups(self) -> Array:
        """For each input: 0 for numbers, 1 for flags, or the label of its season or category."""
        seasons = 2 + self.waves
        levels = 2 + len(self.numbers) + np.repeat(np.arange(len(self.n_levels)), self.n_levels)
        fixed = np.repeat([0, 1], [len(self.numbers), len(self.flagged)])
        return np.concatenate([fixed, seasons, levels])

    def only(self, kept: Array) -> LinearInputs:
        """With these positions of `numbers`, in order, and those that waves are made of."""
        kept = np.union1d(kept, self.waves).astype(int)
        per_number = ("numbers", "lowest", "highest", "centres", "scales")
        is_logged = np.isin(self.logged, kept)
        return replace(
            self,
            **{name: getattr(self, name)[kept] for name in per_number},
            logged=kept.searchsorted(self.logged[is_logged]),
            shifts=self.shifts[is_logged],
            flagged=kept.searchsorted(np.intersect1d(self.flagged, kept)),
            waves=kept.searchsorted(self.waves),
        )


def can_be_logged(table: Table, calendar: Calendar) -> Array:
    """A mask of the numbers that are never negative, take several values and are no dates."""
    quantiles = table.profile.quantiles
    n_values = 1 + (np.diff(quantiles, axis=0) > 0).sum(axis=0)
    mask: Array = (quantiles[0] >= 0) & (n_values >= _FEWEST_VALUES_TO_LOG)
    mask[list(calendar.date_parts)] = False
    return mask


def fit_linear_inputs(
    table: Table,
    calendar: Calendar,
    numbers: Array,
    categories: Array,
    *,
    logged: Array,
    is_exponential: bool,
) -> LinearInputs:
    """`logged` lists the table's numbers that are to be logged, if these rows allow it."""
    values = table.precise_numbers(numbers)
    is_blank = np.isnan(values)
    values[np.abs(values) >= LARGEST / 2] = np.nan  # an infinite cell says nothing of the range
    low, high = (np.nan_to_num(each.reduce(values, axis=0)) for each in (np.fmin, np.fmax))
    reach = np.full(len(numbers), _REACH_IF_EXPONENTIAL if is_exponential else _REACH, float)
    if is_exponential:
        reach[np.isin(numbers, calendar.instants)] = _REACH_OF_TIME_IF_EXPONENTIAL
    lowest, highest = low - reach * (high - low), high + reach * (high - low)

    at = np.flatnonzero(np.isin(numbers, logged) & (low >= 0) & (high > 0))
    least_positive = np.where(values[:, at] > 0, values[:, at], np.inf).min(axis=0)
    shifts = np.where(low[at] > 0, 0, least_positive)
    lowest[at], highest[at] = low[at] / _REACH_TOWARD_ZERO, high[at] * _REACH
    waves, frequencies, phases = _waves(numbers, high > low, calendar)
    inputs = LinearInputs(
        numbers,
        lowest,
        highest,
        at,
        shifts,
        centres=np.empty(0),
        scales=np.empty(0),
        flagged=np.flatnonzero(is_blank.any(axis=0)),
        waves=waves,
        frequencies=frequencies,
        phases=phases,
        categories=categories,
        n_levels=table.profile.n_levels[categories] + 1,
    )
    inputs.straighten(values)
    is_unknown = np.isnan(values)
    known = np.maximum(len(values) - is_unknown.sum(axis=0), 1)
    values[is_unknown] = 0
    inputs.centres = values.sum(axis=0) / known
    values -= inputs.centres
    values[is_unknown] = 0
    spreads = np.sqrt(np.einsum("rc,rc->c", values, values) / known)
    # An infinite scale turns an input off: a constant, or a part of a date that waves stand for.
    is_off = (high == low) | (spreads == 0) | np.isin(numbers, list(calendar.periods))
    inputs.scales = np.where(is_off, np.inf, spreads)
    return inputs


def _waves(numbers: Array, varies: Array, calendar: Calendar) -> tuple[Array, Array, Array]:
    waves = [
        (at, 2 * np.pi * harmonic / period, phase)
        for at in np.flatnonzero(varies & np.isin(numbers, list(calendar.periods)))
        for period in [calendar.periods[numbers[at]]]
        for harmonic in range(1, 1 + _MOST_HARMONICS.get(int(period), _USUAL_HARMONICS))
        for phase in (0, np.pi / 2)
    ]
    positions, frequencies, phases = np.array(waves, float).reshape(-1, 3).T
    return positions.astype(int), frequencies, phases
