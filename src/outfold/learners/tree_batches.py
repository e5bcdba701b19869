"""Boosted trees on many rows at once, with a bit for each row.

LightGBM walks each row down each tree, and the processor guesses half of the turns wrongly. Here
each distinct test is made once for all rows, and a split parts 64 of them with one instruction.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from outfold.arrays import Array, rounded_down
from outfold.learners.tree_text import Trees

_ZERO = np.float32(1e-35)  # LightGBM takes anything smaller for 0
_MOST_TEST_BYTES = 2**25
_ROWS_AT_ONCE = 4096
_LEAVES_AT_ONCE = 2**14  # with fewer, the steps are so short that threads wait on each other
_CELLS_AT_ONCE = 2**20


@dataclass
class _Grove:
    """Some trees, grown again split by split. Split k keeps the rows that go left in the slot that
    it parts, and moves the others to slot k + 1."""

    parted: Array  # (splits, trees), as places in all the slots
    tests: Array  # (splits, trees)
    leaves: Array  # (trees, slots)

    def scores(self, passed: Array) -> Array:
        """The sum of the trees for each row."""
        (n_trees, n_slots), width = self.leaves.shape, passed.shape[1]
        slots = np.zeros((n_slots, n_trees, width), np.uint64)
        slots[0], flat = ~np.uint64(0), slots.reshape(-1, width)
        for right, parted, tests in zip(slots[1:], self.parted, self.tests, strict=False):
            rows, left = flat.take(parted, axis=0), passed.take(tests, axis=0)
            left &= rows
            np.bitwise_xor(rows, left, out=right)
            flat[parted] = left
        found = np.zeros((n_trees, 64 * width), np.min_scalar_type(n_slots - 1))
        while half := len(slots) // 2:  # one binary digit of each row's slot at a time
            found += found
            found += _unpacked(np.bitwise_or.reduce(slots[half:]))
            slots = np.bitwise_or(slots[:half], slots[half:], out=slots[:half])
        total, step = np.zeros(64 * width), max(_CELLS_AT_ONCE // (256 * width), 1)
        starts = n_slots * np.arange(n_trees)[:, None]
        for at in range(0, n_trees, step):
            places = found[at : at + step] + starts[at : at + step]
            total += self.leaves.take(places, mode="wrap").sum(axis=0)
        return total


class BatchTrees:
    def __init__(self, trees: Trees) -> None:
        on_levels = trees.is_on_levels
        thresholds, blanks_go_left = (each[~on_levels] for each in trees.thresholds())
        keys = trees.columns[~on_levels] << 33 | blanks_go_left.astype(int) << 32
        codes, keys = pd.factorize(keys | rounded_down(thresholds).view(np.uint32), sort=True)
        self._thresholds = keys.astype(np.uint32).view(np.float32)[:, None]
        self._runs = [(kind >> 1, kind & 1, run) for kind, run in _runs(keys >> 32)]

        tests = np.empty(len(on_levels), np.intp)
        tests[~on_levels], self._n_tests, self._sets = codes, len(keys), []
        level_sets, places = trees.level_sets(), np.flatnonzero(on_levels)
        for column in np.unique(trees.columns[places]).tolist():
            is_own = trees.columns[places] == column
            sets, codes = np.unique(level_sets[is_own], axis=0, return_inverse=True)
            members = sparse.csr_array(_unpacked(sets), dtype=np.uint64)
            tests[places[is_own]] = self._n_tests + codes.ravel()
            self._sets.append((column, members, slice(self._n_tests, self._n_tests + len(sets))))
            self._n_tests += len(sets)
        self._groves = _groves(trees, tests)

    def scores(self, matrix: Array) -> Array:
        """LightGBM's raw scores for float32 rows, as (rows, outputs)."""
        most = np.clip(8 * _MOST_TEST_BYTES // (self._n_tests + 1), 512, _ROWS_AT_ONCE)
        parts = []
        for rows in np.array_split(matrix, -(-len(matrix) // most)):
            passed = self._passed(rows)
            sums = [sum(each.scores(passed) for each in groves) for groves in self._groves]
            parts.append(np.column_stack(sums)[: len(rows)])
        return np.concatenate(parts)

    def _passed(self, rows: Array) -> Array:
        """For each test, the rows that go left. All pass the last, which small trees end with."""
        columns = np.zeros((rows.shape[1], -(-len(rows) // 64) * 64), np.float32)
        columns[:, : len(rows)] = rows.T
        columns[np.abs(columns) <= _ZERO] = 0
        passed = np.empty((self._n_tests + 1, columns.shape[1] // 64), np.uint64)
        passed[-1], step = ~np.uint64(0), _CELLS_AT_ONCE // columns.shape[1]
        for column, blanks_go_left, run in self._runs:
            values = (
                np.fmax(columns[column], np.float32(-np.inf)) if blanks_go_left else columns[column]
            )
            for at in range(run.start, run.stop, step):
                some = slice(at, min(at + step, run.stop))
                passed[some] = _packed(values <= self._thresholds[some])
        for column, members, run in self._sets:
            # No row has two levels, so a sum is a union.
            levels = np.arange(members.indices.max(initial=0) + 1, dtype=np.float32)[:, None]
            passed[run] = members[:, : len(levels)] @ _packed(columns[column] == levels)
        return passed


def _groves(trees: Trees, tests: Array) -> list[list[_Grove]]:
    """For each output. Trees of a like size go together, as all take the steps of the largest."""
    n_splits, values = trees.n_splits, trees.leaves()
    first_split = np.cumsum(n_splits) - n_splits
    first_leaf = first_split + np.arange(len(n_splits))
    # A right child has its own slot, and a left one its parent's. Leaves come after all splits.
    left, right = (
        np.where(
            each < 0, len(tests) + first_leaf[trees.tree] + ~each, first_split[trees.tree] + each
        )
        for each in (trees.left, trees.right)
    )
    slots = np.zeros(len(tests) + len(values), np.intp)
    slots[right] = trees.node + 1
    parents = np.flatnonzero(slots[: len(tests)])
    while len(parents):
        slots[left[parents]] = slots[parents]
        parents = left[parents][left[parents] < len(tests)]

    def grove(members: Array) -> _Grove:
        counts, each = n_splits[members], np.arange(len(members))
        steps = np.arange(counts.max() + 1)[:, None]
        is_split, at = steps[:-1] < counts, first_split[members] + steps[:-1]
        at, parted = at[is_split], np.zeros(is_split.shape, np.intp)
        own_tests = np.full(is_split.shape, -1)
        parted[is_split], own_tests[is_split] = slots[at], tests[at]
        leaves = np.zeros((len(members), 1 << int(counts.max()).bit_length()))
        at_leaf = first_leaf[members] + np.minimum(steps, counts)
        leaves[each, slots[len(tests) + at_leaf]] = values[at_leaf]
        return _Grove(parted * len(members) + each, own_tests, leaves)

    def groves(members: Array) -> Iterator[_Grove]:
        members = members[np.argsort(-n_splits[members], kind="stable")]
        while len(members):
            count = max(_LEAVES_AT_ONCE >> int(n_splits[members[0]]).bit_length(), 1)
            yield grove(members[:count])
            members = members[count:]

    return [list(groves(each)) for each in np.arange(len(n_splits)).reshape(-1, trees.n_outputs).T]


def _runs(ordered: Array) -> list[tuple[int, slice]]:
    values, starts, counts = np.unique(ordered, return_index=True, return_counts=True)
    return list(
        zip(values.tolist(), map(slice, starts, starts + counts, strict=False), strict=True)
    )


def _packed(flags: Array) -> Array:
    return np.packbits(flags, axis=-1, bitorder="little").view(np.uint64)


def _unpacked(bits: Array) -> Array:
    return np.unpackbits(bits.view(np.uint8), axis=-1, bitorder="little")
