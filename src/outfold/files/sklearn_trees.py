"""Checks of scikit-learn's trees, whose compiled code trusts every index that it is given."""

import gc
import math
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from outfold.arrays import Array

# Estimators that hand their own columns to their trees unchecked.
_TREE_MODULES = (
    *("sklearn.tree", "sklearn.ensemble._forest", "sklearn.ensemble._gb"),
    *("sklearn.ensemble._hist", "sklearn.ensemble._iforest"),
)


def check_trees(estimator: Any) -> None:
    for part, width in _parts(estimator):
        kind = type(part)
        is_sound = _CHECKS.get(kind.__name__) if kind.__module__.startswith("sklearn.") else None
        if is_sound and not is_sound(part, width):
            raise ValueError(f"a {kind.__name__} in it points outside its arrays")


def _parts(root: Any) -> Iterator[tuple[Any, float]]:
    """Everything that it holds, each with the number of columns that it will be given."""
    waiting, seen = [(root, math.inf)], set()
    while waiting:
        part, width = waiting.pop()
        if (id(part), width) in seen or isinstance(part, type | ModuleType | FunctionType):
            continue
        seen.add((id(part), width))
        yield part, width
        if type(part).__module__.startswith(_TREE_MODULES):
            width = min(width, getattr(part, "n_features_in_", math.inf))
        is_of_objects = isinstance(part, np.ndarray) and part.dtype == object
        waiting += [
            (each, width) for each in (part.flat if is_of_objects else gc.get_referents(part))
        ]


def _are_within(indices: Array, low: Any, high: float) -> bool:
    return bool(((low <= indices) & (indices < high)).all())


def _paths_end(splits: Array, left: Array, right: Array) -> bool:
    """They do if each node's children come after it."""
    after = np.flatnonzero(splits) + 1
    return bool(len(splits)) and all(
        _are_within(side[splits], after, len(splits)) for side in (left, right)
    )


def _is_sound_tree(tree: Any, width: float) -> bool:
    if tree.node_count != tree.capacity:
        return False
    splits, columns = tree.children_left != -1, min(width, tree.n_features)
    has_columns = _are_within(tree.feature[splits], 0, columns)
    return has_columns and _paths_end(splits, tree.children_left, tree.children_right)


def _is_sound_predictor(tree: Any, width: float) -> bool:
    nodes, splits = tree.nodes, tree.nodes["is_leaf"] == 0
    n_sets = min(len(tree.raw_left_cat_bitsets), len(tree.binned_left_cat_bitsets))
    return (
        _are_within(nodes["feature_idx"][splits], 0, width)
        and _are_within(nodes["bitset_idx"][splits & (nodes["is_categorical"] != 0)], 0, n_sets)
        and _paths_end(splits, nodes["left"], nodes["right"])
    )


def _is_sound_index(tree: Any, width: float) -> bool:
    rows, order, nodes, bounds = map(np.asarray, tree.get_arrays())
    n_bounds = 2 if type(tree).__name__.startswith("KD") else 1
    return (
        bool(len(nodes))
        and bounds.shape == (n_bounds, len(nodes), rows.shape[1])
        and _are_within(order, 0, len(rows))
        and _are_within(nodes["idx_start"], 0, len(order) + 1)
        and _are_within(nodes["idx_end"], 0, len(order) + 1)
        and _are_within(2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2, 0, len(nodes))
    )


_CHECKS = {
    "Tree": _is_sound_tree,
    "TreePredictor": _is_sound_predictor,
    "KDTree": _is_sound_index,
    "BallTree": _is_sound_index,
}
