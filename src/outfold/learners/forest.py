"""Random forests and extremely randomised trees, grown by scikit-learn and kept as arrays."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from outfold.arrays import Array, rounded_down
from outfold.columns.dense import DenseInputs
from outfold.columns.in_graph import GraphTable, dense_inputs
from outfold.columns.table import Table
from outfold.deferred import config_context
from outfold.files.plain import StoredType
from outfold.graph import Value
from outfold.keeping import FEWEST_IN_A_MEAN
from outfold.learners.builtin import BuiltIn, Job
from outfold.learners.costs import Experience, Shape, Sized
from outfold.learners.family import TARGET_POWERS, Family
from outfold.learners.link import Link
from outfold.learners.tree_graph import TreeTable

_MOST_PATHS_AT_ONCE = 60_000
_MOST_LEAF_CELLS = 8_000_000


@dataclass
class ForestModel:
    """All trees' splits in one list. A child or root below 0 is the leaf at `~child`."""

    inputs: DenseInputs
    roots: Array
    columns: Array
    thresholds: Array
    children: Array  # left and right, interleaved
    leaves: Array
    prior: Array  # counts as one more tree, so that no class is impossible
    link: Link

    def predict(self, features: Table) -> Array:
        matrix = self.inputs.encode(features)
        total = np.zeros((len(matrix), self.leaves.shape[1]))
        # A few trees at a time stay in the cache; for a few rows, all go at once.
        step = max(1, _MOST_PATHS_AT_ONCE // max(len(matrix), 1))
        for start in range(0, len(self.roots), step):
            leaves = self._descend(matrix, self.roots[start : start + step])
            total += self.leaves[leaves].sum(axis=0, dtype=float)
        return self.finish(total)

    def in_graph(self, table: GraphTable) -> Value:
        trees = TreeTable(
            self.roots, self.columns, self.thresholds, *self.children.reshape(-1, 2).T
        )
        reached = trees.leaves_reached(dense_inputs(self.inputs, table))
        total = reached.looked_up(self.leaves).cast(float).reduce("Sum", keep=False)
        return self.link.rescale_in_graph(
            (total + self.prior) / (len(self.roots) + self.prior.sum())
        )

    @property
    def nanoseconds_per_row(self) -> float:
        return 20 * len(self.roots) * math.log2(1 + len(self.leaves) / len(self.roots))

    def check(self) -> None:
        """Every path must end, which it does if each split comes after its parent."""
        parents = np.arange(len(self.children)) // 2
        if ((self.children >= 0) & (self.children <= parents)).any():
            raise ValueError("a forest's tree has a loop")

    def finish(self, total: Array) -> Array:
        return self.link.rescale((total + self.prior) / (len(self.roots) + self.prior.sum()))

    def _descend(self, matrix: Array, roots: Array) -> Array:
        cells, (n_rows, width) = matrix.ravel(), matrix.shape
        nodes = np.repeat(roots, n_rows)
        reached = np.empty_like(nodes)
        paths = np.arange(len(nodes))
        row_starts = paths % max(n_rows, 1) * width
        while len(nodes):
            if nodes.min() < 0:
                reached[paths] = nodes
                moving = np.flatnonzero(nodes >= 0)
                nodes, paths, row_starts = nodes[moving], paths[moving], row_starts[moving]
            goes_right = cells.take(row_starts + self.columns.take(nodes)) > self.thresholds.take(
                nodes
            )
            nodes = self.children.take(2 * nodes + goes_right)
        return ~reached.reshape(len(roots), n_rows)


@dataclass(frozen=True, kw_only=True)
class Forest(BuiltIn):
    """With `best_splits`, each tree gets a bootstrap sample; without, random thresholds."""

    n_trees: int = 40
    column_share: float = 0.5
    fewest_in_leaf: int = 1
    best_splits: bool = False
    can_be_monotone: ClassVar[bool] = True

    def with_effort(self, factor: float) -> Self:
        return replace(self, n_trees=int(self.n_trees * factor))

    def sized_for(self, shape: Shape, seconds: float, experience: Experience) -> Sized:
        inputs = shape.dense_inputs(200, 8) * self.column_share * (4 if self.best_splits else 1)
        per_row = math.log2(shape.rows + 1) * (inputs * 6e-9 + 9e-8 + shape.outputs * 4e-9)
        rows = shape.affordable_rows(seconds / 20, per_row)
        per_tree = 4e-4 + rows * per_row
        trees = int(min(self.n_trees, max(10, seconds / per_tree)))
        sized = replace(self, n_trees=trees, most_rows=shape.row_limit(rows))
        return Sized(
            sized, trees * per_tree, shape.share_used(rows, 100_000) * min(1, trees / 40) ** 0.5
        )

    def train(self, job: Job) -> ForestModel:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor  # slow to import

        target, link = job.target, job.link
        inputs, matrix = job.dense_inputs(most_levels=8, most_numbers=200)
        held_out = inputs.encode(job.checkpoints.table)
        matrix = np.asfortranarray(matrix)
        labels, weights = link.labels(target), target.weights
        kind = DecisionTreeRegressor if target.is_regression else DecisionTreeClassifier
        crowding = -(-len(matrix) * target.width * self.n_trees // _MOST_LEAF_CELLS)
        fewest = 1 if job.may_keep_rows else FEWEST_IN_A_MEAN
        random = np.random.RandomState(job.seed)
        total = np.zeros((len(held_out), target.width))
        trees: list[tuple[Array, ...]] = []
        n_splits = n_leaves = 0
        setup = job.allowance.spent()
        while len(trees) < self.n_trees:
            tree = kind(
                splitter="best" if self.best_splits else "random",
                monotonic_cst=None if job.monotone is None else inputs.directions(job.monotone),
                max_features=self.column_share,
                min_samples_leaf=max(self.fewest_in_leaf, crowding),
                min_samples_split=2 * fewest,
                random_state=random,
            )
            if self.best_splits:
                drawn = random.randint(len(matrix), size=len(matrix))
                weights = np.bincount(drawn, minlength=len(matrix)) * target.unit_weights
            with config_context(skip_parameter_validation=True):
                tree.fit(matrix, labels, weights, check_input=False)
            stand_ins = _bypass_small_leaves(tree.tree_, fewest)
            values = np.zeros((tree.tree_.node_count, target.width), np.float32)
            values[:, getattr(tree, "classes_", [0])] = tree.tree_.value[:, 0]
            total += values[tree.apply(held_out, check_input=False)]
            trees.append(_flatten(tree.tree_, stand_ins, values, n_splits, n_leaves))
            n_splits, n_leaves = n_splits + len(trees[-1][1]), n_leaves + len(trees[-1][4])
            spent = job.allowance.spent()
            if spent + (spent - setup) / len(trees) >= 1:
                break
        prior = np.zeros(1) if target.is_regression else target.baseline() / 4
        roots, columns, thresholds, children, leaves = map(np.concatenate, zip(*trees, strict=True))
        model = ForestModel(inputs, roots, columns, thresholds, children, leaves, prior, link)
        job.checkpoints.offer(len(trees), lambda: model.finish(total))
        return model


def _bypass_small_leaves(tree: Any, fewest: int) -> Array:
    """Send a small leaf's rows to its sibling. Returns the node that each now stands for, or -1.

    As a limit while growing, `fewest` would end a branch at its first unlucky random threshold.
    """
    nodes, is_small = np.arange(tree.node_count), tree.n_node_samples < fewest
    stand_ins, sides = nodes.copy(), (tree.children_left, tree.children_right)
    for side, sibling, threshold in zip(sides, sides[::-1], (-np.inf, np.inf), strict=True):
        bypassed = (side >= 0) & is_small[side]
        stand_ins[bypassed], tree.threshold[bypassed] = sibling[bypassed], threshold
    while not np.array_equal(stand_ins, further := stand_ins[stand_ins]):
        stand_ins = further
    return np.where(is_small & (nodes > 0), -1, stand_ins)


def _flatten(
    tree: Any, stand_ins: Array, values: Array, first_split: int, first_leaf: int
) -> tuple[Array, ...]:
    is_kept = stand_ins == np.arange(tree.node_count)
    splits, leaves = is_kept & (tree.children_left >= 0), is_kept & (tree.children_left < 0)
    numbers = np.where(
        splits, first_split + splits.cumsum() - 1, ~(first_leaf + leaves.cumsum() - 1)
    )
    numbers = numbers.astype(np.int32)[stand_ins]
    children = np.column_stack([tree.children_left[splits], tree.children_right[splits]])
    thresholds = rounded_down(tree.threshold[splits])
    columns = tree.feature[splits].astype(np.min_scalar_type(tree.n_features))
    return numbers[:1], columns, thresholds, numbers[children.ravel()], values[leaves]


_STORED = (
    StoredType(
        "ForestModel", ForestModel, "inputs roots columns thresholds children leaves prior link"
    ),
)
FOREST_SPACE = {"column_share": (0.1, 1.0), "fewest_in_leaf": (1, 12, "log")}
_family = partial(
    Family,
    space=FOREST_SPACE | TARGET_POWERS,
    promise=0.1,
    keeps_of_rows="leaves that can hold a single row's target",
    keeps_instead="leaves with the mean target of three or more rows",
    stored_types=_STORED,
)
FAMILIES = (
    _family(
        "extra_trees",
        Forest(),
        description="The mean of many decision trees with random splits",
        shortest_budget=0,
    ),
    _family(
        "random_forest",
        Forest(best_splits=True),
        description="The mean of many decision trees, each on a resample of the rows",
    ),
)
