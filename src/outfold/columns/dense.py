"""Scaled, dense inputs for the linear, forest, kernel and network learners."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outfold.arrays import Array
from outfold.columns.table import N_QUANTILES, Table
from outfold.columns.target_encoding import TargetEncoder, TargetEncoding, encode_all
from outfold.target import Target

_MOST_ONE_HOT_COLUMNS = 1000
_MOST_RAMPS = 400
_COUNT_SCALE = 0.2


@dataclass
class DenseInputs:
    """In order: numbers, missing flags, one-hot levels, target encodings, and ramps.

    A ramp rises from -0.5 to 0.5 between two quantiles of a number, so that a sum of ramps is any
    piecewise-linear function of it.
    """

    numbers: Array
    flagged: Array
    one_hot_widths: Array
    encodings: list[TargetEncoding]
    encoding_scales: Array
    ramp_columns: Array
    ramp_starts: Array
    ramp_slopes: Array
    bounds: Array | None = None  # each input's lowest and highest value, if it is held to them

    @cached_property
    def one_hot(self) -> tuple[Array, Array]:
        """The category column and the level behind each one-hot input."""
        widths = self.one_hot_widths
        columns = np.repeat(np.arange(len(widths)), widths)
        levels = np.arange(len(columns)) - (np.cumsum(widths) - widths)[columns]
        return columns, levels.astype(np.int32)

    def encode(self, table: Table, encoded: list[Array] | None = None) -> Array:
        columns, levels = self.one_hot
        blocks = [table.standardised_numbers(self.numbers)]
        if len(self.flagged):
            blocks.append(np.isnan(table.numbers.take(self.flagged, axis=1)))
        if len(columns):
            blocks.append(table.codes.take(columns, axis=1) == levels)
        if self.encodings:
            encoded = encode_all(self.encodings, table) if encoded is None else encoded
            blocks.append(np.concatenate(encoded, axis=1) * self.encoding_scales)
        if len(self.ramp_columns):
            rising = blocks[0].take(self.numbers.searchsorted(self.ramp_columns), axis=1)
            rising -= self.ramp_starts
            rising *= self.ramp_slopes
            np.minimum(np.maximum(rising, 0, out=rising), 1, out=rising)
            blocks.append(np.subtract(rising, 0.5, out=rising))
        matrix = np.concatenate(blocks, axis=1, dtype=np.float32) if len(blocks) > 1 else blocks[0]
        if self.bounds is not None:
            np.minimum(np.maximum(matrix, self.bounds[0], out=matrix), self.bounds[1], out=matrix)
        return matrix

    def directions(self, monotone: Array) -> Array:
        """Each input's monotonic constraint, from those of the table's numbers."""
        free = len(self.flagged) + self.one_hot_widths.sum() + len(self.encoding_scales)
        parts = [monotone[self.numbers], np.zeros(free, int), monotone[self.ramp_columns]]
        return np.concatenate(parts)

    def sources(self) -> Array:
        """A number for each input; the one-hot inputs of a column share one."""
        singles = [
            len(self.numbers) + len(self.flagged),
            len(self.encoding_scales) + len(self.ramp_columns),
        ]
        before, after = (np.ones(count, int) for count in singles)
        sizes = np.concatenate([before, self.one_hot_widths[self.one_hot_widths > 0], after])
        return np.repeat(np.arange(len(sizes)), sizes)


def fit_dense_inputs(
    table: Table,
    target: Target,
    numbers: Array,
    categories: Array,
    *,
    seed: int,
    most_levels: int = 32,
    n_ramps: int = 0,
) -> tuple[DenseInputs, Array]:
    """Inputs from these columns, fitted on these training rows, and the rows' own matrix."""
    profile, n_numbers = table.profile, table.numbers.shape[1]
    most_levels = min(most_levels, max(2, _MOST_ONE_HOT_COLUMNS // max(len(categories), 1)))
    # One input tells two levels apart.
    widths = np.where(profile.n_levels == 2, 1, np.minimum(profile.n_repeated_levels, most_levels))
    widths *= np.isin(np.arange(len(widths)), categories)
    long_tailed = categories[profile.n_levels[categories] > most_levels] + n_numbers
    encodings, crossed, scales = [], [], []
    encoder = TargetEncoder(table, target, seed) if len(long_tailed) else None
    for position in long_tailed.tolist():
        assert encoder is not None
        encoding, values = encoder.fit([position])
        encodings.append(encoding)
        crossed.append(values)
        scales += [*(1 / np.maximum(values[:, :-1].std(axis=0), 0.1)), _COUNT_SCALE]
    flagged = numbers[profile.missing_share[numbers] > 0]
    ramps = _ramps(table, numbers, n_ramps)
    inputs = DenseInputs(numbers, flagged, widths, encodings, np.array(scales, np.float32), *ramps)
    return inputs, inputs.encode(table, crossed)


def _ramps(table: Table, numbers: Array, n_ramps: int) -> tuple[Array, Array, Array]:
    n_ramps = min(n_ramps, _MOST_RAMPS // max(len(numbers), 1))
    if n_ramps < 2:
        return np.empty(0, int), np.empty(0, np.float32), np.empty(0, np.float32)
    picks = np.linspace(0, N_QUANTILES, n_ramps + 1).round().astype(int)
    edges = table.profile.standardise(table.profile.quantiles[picks])[:, numbers].T
    widths = np.diff(edges, axis=1)
    is_open = widths > 1e-6
    # A single ramp would only repeat the number.
    columns, steps = np.nonzero(is_open & (is_open.sum(axis=1, keepdims=True) > 1))
    return numbers[columns], edges[columns, steps], 1 / widths[columns, steps]
