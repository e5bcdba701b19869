"""Inputs for boosted trees: the columns as they are, and features generated from them."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from outfold.arrays import Array
from outfold.columns.table import Table
from outfold.columns.target_encoding import TargetEncoder, TargetEncoding
from outfold.target import Target

_OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_N_NUMBERS_TO_PAIR = 7
_N_LEVELLED_TO_PAIR = 8
# A number whose values repeat this much can also be read as a category.
_MOST_DISTINCT_SHARE = 0.2


@dataclass
class TreeInputs:
    """In order: native categories, numbers, arithmetic, target encodings, and any sparse block."""

    native: Array
    numbers: Array
    arithmetic: list[tuple[str, int, int]] = field(default_factory=list)
    encodings: list[TargetEncoding] = field(default_factory=list)
    uses_sparse: bool = False

    def encode(self, table: Table, encoded: list[Array] | None = None) -> Any:
        if encoded is None:
            encoded = [encoding.encode(table) for encoding in self.encodings]
        numbers = table.numbers
        with np.errstate(all="ignore"):
            results = [
                _OPERATIONS[sign](numbers[:, left], numbers[:, right])[:, None]
                for sign, left, right in self.arithmetic
            ]
        if len(self.numbers) < numbers.shape[1]:
            numbers = numbers[:, self.numbers]
        blocks = [table.codes[:, self.native], numbers, *results, *encoded]
        blocks = [block for block in blocks if block.shape[1]]
        matrix = (
            numbers
            if len(blocks) == 1 and numbers.shape[1]
            else np.hstack(blocks, dtype=np.float32)
        )
        if self.uses_sparse:
            return sparse.hstack([sparse.csr_matrix(matrix), table.sparse], format="csr")
        return matrix


def fit_tree_inputs(
    inputs: TreeInputs, keys: list[list[int]], table: Table, target: Target, seed: int
) -> Any:
    """Add a target encoding of each key to `inputs`, and return these training rows' matrix."""
    crossed = []
    if keys:
        encoder = TargetEncoder(table, target, seed)
        for encoding, values in map(encoder.fit, keys):
            inputs.encodings.append(encoding)
            crossed.append(values)
    return inputs.encode(table, crossed)


def propose_arithmetic(ranked: list[int], table: Table) -> list[tuple[str, int, int]]:
    """Ratios, sums and differences of the most used numbers. `ranked` lists dense columns."""
    numbers = [position for position in ranked if position < table.numbers.shape[1]]
    pairs = combinations(numbers[:_N_NUMBERS_TO_PAIR], 2)
    return [(sign, left, right) for left, right in pairs for sign in "/+-"]


def propose_crosses(ranked: list[int], table: Table) -> list[list[int]]:
    """The most used columns that have levels, alone and in pairs."""
    n_numbers, shares = table.numbers.shape[1], table.profile.distinct_share
    levelled = [
        position
        for position in ranked
        if position >= n_numbers or shares[position] <= _MOST_DISTINCT_SHARE
    ][:_N_LEVELLED_TO_PAIR]
    singles = [[position] for position in levelled if position < n_numbers]
    return singles + [list(pair) for pair in combinations(levelled, 2)]
