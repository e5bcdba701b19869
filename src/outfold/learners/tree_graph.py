"""Any trees as one operator of an ONNX graph, in double precision."""

from dataclasses import dataclass

import numpy as np

from outfold.arrays import Array
from outfold.graph import ML, Value
from outfold.learners.tree_text import Trees

_AT_MOST, _MEMBER = 0, 6  # ONNX's kinds of test


@dataclass
class TreeTable:
    """All trees' splits, each after its parent. A child or root below 0 is the leaf at `~child`."""

    roots: Array
    columns: Array
    thresholds: Array  # the largest value that goes left
    left: Array
    right: Array
    blanks_go_left: Array | None = None
    level_sets: dict[int, Array] | None = None  # by split, the levels that go left

    def sums(self, matrix: Value, leaves: Array, outputs: Array, n_outputs: int) -> Value:
        """Each leaf adds its value to one of the outputs."""
        # A tree must have a split, so a lone leaf gets one whose sides are alike.
        lone, roots = self.roots[self.roots < 0], self.roots.copy()
        roots[roots < 0] = len(self.columns) + np.arange(len(lone))
        blanks = np.zeros(len(self.columns)) if self.blanks_go_left is None else self.blanks_go_left
        columns, thresholds, blanks = (
            np.pad(each, (0, len(lone))) for each in (self.columns, self.thresholds, blanks)
        )
        sides = {}
        for name, children in (("true", self.left), ("false", self.right)):
            children = np.append(children, lone).astype(int)
            sides[f"nodes_{name}leafs"] = (children < 0).astype(int).tolist()
            sides[f"nodes_{name}nodeids"] = np.where(children < 0, ~children, children).tolist()
        modes = np.full(len(columns), _AT_MOST, np.uint8)
        if self.level_sets:
            modes[list(self.level_sets)] = _MEMBER
            sets = [np.append(each, np.nan) for each in self.level_sets.values()]
            sides["membership_values"] = np.concatenate(sets)
        return matrix.cast(float).apply(
            "TreeEnsemble",
            domain=ML,
            n_targets=n_outputs,
            tree_roots=roots.tolist(),
            nodes_featureids=columns.astype(int).tolist(),
            nodes_splits=thresholds.astype(float),
            nodes_modes=modes,
            nodes_missing_value_tracks_true=blanks.astype(int).tolist(),
            leaf_targetids=outputs.astype(int).tolist(),
            leaf_weights=leaves.astype(float),
            **sides,
        )

    def leaves_reached(self, matrix: Value) -> Value:
        """For each row and tree, the number of its leaf."""
        nodes, trees = self.roots, np.arange(len(self.roots))
        owners = np.zeros(len(self.columns) + len(self.roots), int)
        while len(nodes):
            owners[~nodes[nodes < 0]] = trees[nodes < 0]
            splits, trees = nodes[nodes >= 0], np.tile(trees[nodes >= 0], 2)
            nodes = np.append(self.left[splits], self.right[splits])
        return self.sums(matrix, np.arange(len(owners)), owners, len(self.roots)).cast(np.int64)


def lightgbm_scores(trees: Trees, matrix: Value) -> Value:
    n_trees, first_split = len(trees.n_splits), np.cumsum(trees.n_splits) - trees.n_splits
    first_leaf = first_split + np.arange(n_trees)
    left, right = (
        np.where(each < 0, each - first_leaf[trees.tree], each + first_split[trees.tree])
        for each in (trees.left, trees.right)
    )
    thresholds, blanks_go_left = trees.thresholds()
    members = np.unpackbits(trees.level_sets(), axis=1, bitorder="little")
    on_levels = np.flatnonzero(trees.is_on_levels).tolist()
    table = TreeTable(
        np.where(trees.n_splits > 0, first_split, ~first_leaf),
        trees.columns,
        thresholds,
        left,
        right,
        blanks_go_left & ~trees.is_on_levels,
        dict(zip(on_levels, map(np.flatnonzero, members), strict=True)),
    )
    outputs = np.repeat(np.arange(n_trees) % trees.n_outputs, trees.n_splits + 1)
    return table.sums(matrix, trees.leaves(), outputs, trees.n_outputs)
