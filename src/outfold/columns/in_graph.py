"""A table and its encodings in an ONNX graph.

Trees turn a last bit into a step, so each function repeats its NumPy twin's operations in the same
precision. `tests/shipping` holds the two together.
"""

from dataclasses import dataclass, replace

import numpy as np

from outfold.arrays import Array
from outfold.columns.dense import DenseInputs
from outfold.columns.generated import TreeInputs, by_sign
from outfold.columns.level_hashes import xor_shifted
from outfold.columns.linear_inputs import LinearInputs
from outfold.columns.table import LINEAR_RANGE, MOST_EXCESS, N_QUANTILES, Profile
from outfold.columns.target_encoding import ODD_MULTIPLIER, SHIFT, TargetEncoding
from outfold.graph import Value, side_by_side

_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}
_INFINITY_BITS = 0x7F800000


@dataclass(frozen=True)
class GraphTable:
    """As a `Table`. Either block may have no columns."""

    numbers: Value
    codes: Value  # int64
    precise: Value
    profile: Profile

    @property
    def standardised(self) -> Value:
        medians = self.profile.quantiles[N_QUANTILES // 2]
        scaled = (self.numbers - medians) / self.profile.scales
        scaled = scaled.replaced(scaled.is_nan(), 0)
        size = scaled.apply("Abs")
        excess = (size - LINEAR_RANGE).at_least(0).at_most(MOST_EXCESS)
        drawn_in = (excess.cast(float) + 1).apply("Log").cast(np.float32) + LINEAR_RANGE
        return scaled.replaced(size > LINEAR_RANGE, drawn_in * scaled.apply("Sign"))

    def on_grid(self, fineness: int) -> GraphTable:
        steps = (self.standardised * fineness).apply("Floor") if fineness else self.numbers
        return replace(self, numbers=steps)


def _bits(numbers: Value) -> Value:
    """Of float32 numbers, with 0 for -0 and those of infinity for a blank."""
    size = numbers.cast(float).apply("Abs")
    exponent = (size.apply("Log") / np.log(2)).apply("Floor").at_least(-126)
    bits = (
        (exponent + 126) * 2**23 + size / 2 ** (exponent - 23) + (numbers < 0).cast(float) * 2**31
    )
    return bits.replaced(numbers.is_nan(), _INFINITY_BITS).apply("Round").cast(np.int64)


def _encoded(encoding: TargetEncoding, table: GraphTable) -> Value:
    cells = side_by_side([_bits(table.on_grid(encoding.fineness).numbers), table.codes])
    keys, *others = (cells.columns(at) for at in encoding.columns)
    for each in others:
        keys = xor_shifted(keys * ODD_MULTIPLIER.astype(np.int64), int(SHIFT)) + each
    found = keys.position_in(encoding.keys.astype(np.int64), len(encoding.keys))
    return found.looked_up(encoding.values)


def tree_inputs(inputs: TreeInputs, table: GraphTable) -> Value:
    blocks = [table.codes.columns(inputs.native), table.numbers.columns(inputs.numbers)]
    if inputs.arithmetic:
        groups = by_sign(tuple(map(tuple, inputs.arithmetic)))
        results = side_by_side(
            table.numbers.columns(lefts).apply(_OPERATORS[sign], table.numbers.columns(rights))
            for sign, _, lefts, rights in groups
        )
        blocks.append(results.columns(np.argsort(np.concatenate([each[1] for each in groups]))))
    blocks += [_encoded(each, table) for each in inputs.encodings]
    return side_by_side(blocks, np.float32)


def dense_inputs(inputs: DenseInputs, table: GraphTable) -> Value:
    (columns, levels), numbers = inputs.one_hot, table.standardised
    blocks = [numbers.columns(inputs.numbers)]
    if len(inputs.flagged):
        blocks.append(table.numbers.columns(inputs.flagged).is_nan())
    if len(columns):
        blocks.append(table.codes.columns(columns).equals(levels))
    if inputs.encodings:
        encoded = side_by_side(_encoded(each, table) for each in inputs.encodings)
        blocks.append(encoded * inputs.encoding_scales)
    if len(inputs.ramp_columns):
        rising = (numbers.columns(inputs.ramp_columns) - inputs.ramp_starts) * inputs.ramp_slopes
        blocks.append(rising.at_least(0).at_most(1) - 0.5)
    matrix = side_by_side(blocks, np.float32)
    bounds = inputs.bounds
    return matrix if bounds is None else matrix.at_least(bounds[0]).at_most(bounds[1])


def linear_inputs(inputs: LinearInputs, table: GraphTable) -> Value:
    raw = table.precise.columns(inputs.numbers)
    values = raw.at_least(inputs.lowest).at_most(inputs.highest)
    if len(inputs.logged):
        shifts = np.full(len(inputs.numbers), np.nan)
        shifts[inputs.logged] = inputs.shifts
        is_logged = raw.graph.constant(~np.isnan(shifts))
        values = values.replaced(is_logged, (values + shifts).apply("Log"))
    blocks = [((values - inputs.centres) / inputs.scales).replaced(raw.is_nan(), 0)]
    if len(inputs.flagged):
        blocks.append(raw.columns(inputs.flagged).is_nan())
    if len(inputs.waves):
        angles = raw.columns(inputs.waves) * inputs.frequencies + (inputs.phases + np.pi / 2)
        blocks.append(angles.apply("Sin").replaced(angles.is_nan(), 0))
    return side_by_side(blocks, float)


def sum_of_levels(inputs: LinearInputs, table: GraphTable, coefficients: Array) -> Value:
    codes = table.codes.columns(inputs.categories).at_most(inputs.n_levels - 1)
    levels = codes + (inputs.n_levels.cumsum() - inputs.n_levels)
    return levels.looked_up(coefficients.astype(float)).reduce("Sum", keep=False)
