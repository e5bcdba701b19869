"""Boosted trees on many rows at once, with a bit for each row.

LightGBM walks each row down each tree, and the processor guesses half of the turns wrongly. Here
each distinct test is made once for all rows, and a split parts 64 of them with one instruction.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from outfold.arrays import Array
from outfold.learners.tree_tests import ALL_ROWS, SplitTests
from outfold.learners.tree_text import Trees

_MOST_TEST_BYTES = 2**25
_ROWS_AT_ONCE = 4096
_LEAVES_AT_ONCE = 2**14  # with fewer, the steps are so short that threads wait on each other
_CELLS_AT_ONCE = 2**17
_NO_ROWS, _ROOT, _FIRST_CHILD = range(3)  # places among a block's bit sets


@dataclass
class _TreeBlock:
    """Trees of a like size, which are walked together. Each node gets a bit set of its rows."""

    depths: list[tuple[Array, Array]]  # the splits at each depth: their bit sets, and their tests
    leaf_sets: Array  # (leaves, trees), padded to a power of two
    leaf_values: Array  # (trees, leaves)

    @property
    def n_sets(self) -> int:
        return _FIRST_CHILD + sum(2 * len(tests) for _, tests in self.depths) + self.leaf_sets.size

    def scores(self, passed: Array, scratch: Array) -> Array:
        """The sum of the trees for each row."""
        digits = _leaf_digits(self._rows_by_leaf(passed, scratch))
        return _sum_of_leaves(digits, self.leaf_values)

    def _rows_by_leaf(self, passed: Array, sets: Array) -> Array:
        sets[_NO_ROWS], sets[_ROOT], end = 0, ALL_ROWS, _FIRST_CHILD
        for parents, tests in self.depths:
            left, right = sets[end : end + 2 * len(tests)].reshape(2, len(tests), -1)
            sets[:end].take(parents, 0, right, "clip")
            passed.take(tests, 0, left, "clip")
            left &= right
            right ^= left
            end += 2 * len(tests)
        by_leaf = sets[end : self.n_sets].reshape(*self.leaf_sets.shape, -1)
        return sets[:end].take(self.leaf_sets, 0, by_leaf, "clip")


def _leaf_digits(by_leaf: Array) -> Array:
    """The binary digits of each row's leaf, lowest first, as (digits, trees, words of rows)."""
    digits = np.empty((len(by_leaf).bit_length() - 1, *by_leaf.shape[1:]), np.uint64)
    for digit in digits[::-1]:
        by_leaf, upper = by_leaf.reshape(2, -1, *digit.shape)
        np.bitwise_or.reduce(upper, out=digit)
        by_leaf |= upper
    return digits


def _sum_of_leaves(digits: Array, values: Array) -> Array:
    """A look-up costs the most, so a few trees share one, in a table of their leaves' sums."""
    n_digits, n_trees, n_words = digits.shape
    n_joined = max(((64 * n_words).bit_length() - 1) // n_digits, 1)
    n_tables, size = -(-n_trees // n_joined), 1 << n_digits * n_joined
    lane = np.promote_types(np.min_scalar_type(size - 1), np.uint16)
    planes = np.zeros((8 * lane.itemsize, n_tables, n_words), np.uint64)
    leaves = np.zeros((n_joined, n_tables, values.shape[1]))
    leaves.reshape(-1, values.shape[1])[:n_trees] = values
    for at in range(n_joined):
        some = digits[:, at * n_tables : (at + 1) * n_tables]
        planes[at * n_digits : (at + 1) * n_digits, : some.shape[1]] = some
    places = _transposed(planes).view(lane)  # (row within its lane, tables, lanes)
    step = max(min(2 ** len(planes) // size, _CELLS_AT_ONCE // (64 * n_words)), 1)
    places += (np.arange(n_tables) % step * size).astype(lane)[:, None]
    total = np.zeros((len(places), places.shape[2]))
    for at in range(0, n_tables, step):
        tables = leaves[0, at : at + step]
        for more in leaves[1:, at : at + step]:
            tables = (more[:, :, None] + tables[:, None]).reshape(len(more), -1)
        total += tables.take(places[:, at : at + step], mode="clip").sum(axis=1)
    return total.T.ravel()


def _transposed(planes: Array) -> Array:
    """In each lane of a bit for every plane, bit i of plane j becomes bit j of plane i."""
    shift = len(planes)
    while shift := shift // 2:
        low, high = planes.reshape(-1, 2, shift * planes[0].size).swapaxes(0, 1)
        swapped = low >> np.uint64(shift)
        swapped ^= high
        swapped &= ALL_ROWS // np.uint64(2**shift + 1)  # every other run of `shift` bits
        high ^= swapped
        swapped <<= np.uint64(shift)
        low ^= swapped
    return planes


class BatchTrees:
    def __init__(self, trees: Trees) -> None:
        self._tests = SplitTests(trees)
        by_output = np.arange(len(trees.n_splits)).reshape(-1, trees.n_outputs).T
        layout = _Layout(trees, self._tests.of_splits)
        self._blocks = [list(layout.blocks(members)) for members in by_output]

    def scores(self, matrix: Array) -> Array:
        """LightGBM's raw scores for float32 rows, as (rows, outputs)."""
        most = np.clip(8 * _MOST_TEST_BYTES // (self._tests.count + 1), 512, _ROWS_AT_ONCE)
        most = 1 << int(most).bit_length() - 1
        n_sets = max((each.n_sets for blocks in self._blocks for each in blocks), default=0)
        scratch = np.empty(n_sets * -(-min(len(matrix), most) // 64), np.uint64)
        scores = np.zeros((len(self._blocks), len(matrix)))
        for at in range(0, len(matrix), most):
            passed = self._tests.passed(matrix[at : at + most])
            sets = scratch[: n_sets * passed.shape[1]].reshape(n_sets, -1)
            for total, blocks in zip(scores[:, at : at + most], self._blocks, strict=True):
                for block in blocks:
                    total += block.scores(passed, sets)[: len(total)]
        return scores.T


class _Layout:
    """All trees' nodes in one numbering: the splits, then the leaves."""

    def __init__(self, trees: Trees, tests: Array) -> None:
        self._n_splits, self._tests, self._values = trees.n_splits, tests, trees.leaves()
        self._first_split = np.cumsum(trees.n_splits) - trees.n_splits
        self._first_leaf = self._first_split + np.arange(len(trees.n_splits))
        splits, leaves = self._first_split[trees.tree], len(tests) + self._first_leaf[trees.tree]
        self._children = np.array(
            [
                np.where(side < 0, leaves + ~side, splits + side)
                for side in (trees.left, trees.right)
            ]
        )
        self._places = np.full(len(tests) + len(self._values), _ROOT)

    def blocks(self, members: Array) -> Iterator[_TreeBlock]:
        members = members[np.argsort(-self._n_splits[members], kind="stable")]
        while len(members):
            n_leaves = 1 << max(int(self._n_splits[members[0]]).bit_length(), 1)
            count = max(_LEAVES_AT_ONCE // n_leaves, 1)
            yield self._block(members[:count], n_leaves)
            members = members[count:]

    def _block(self, members: Array, n_leaves: int) -> _TreeBlock:
        counts, n_all, depths, end = self._n_splits[members], len(self._tests), [], _FIRST_CHILD
        splits = self._first_split[members][counts > 0]
        while len(splits):
            depths.append((self._places[splits], self._tests[splits]))
            children = self._children[:, splits].ravel()
            self._places[children] = end + np.arange(len(children))
            splits, end = children[children < n_all], end + len(children)
        numbers = np.arange(n_leaves)[:, None]
        leaves = self._first_leaf[members] + np.minimum(numbers, counts)
        sets = np.where(numbers <= counts, self._places[n_all + leaves], _NO_ROWS)
        return _TreeBlock(depths, sets, self._values[leaves].T)
