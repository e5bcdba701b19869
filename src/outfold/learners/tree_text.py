"""LightGBM's text format: cutting it to what prediction needs, joining it, and reading it."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outfold.arrays import Array

_END = "end of trees\n"
# LightGBM's parser takes all of these as optional.
_UNUSED = re.compile(
    r"\n(?:tree_sizes|split_gain|leaf_weight|leaf_count|internal_\w+|is_linear|shrinkage)=.*"
)
_LEAVES = re.compile(r"\nleaf_value=.*")
_SPARE_DIGITS = re.compile(r"(?<=[1-9]\d{4})\d{7,}(?![\d.])")
_HEADER = re.compile(
    r"tree\nversion=v4\nnum_class=([1-9]\d{0,3})\nnum_tree_per_iteration=\1\nlabel_index=0\n"
    r"max_feature_idx=(\d{1,9})\nobjective=(?:regression|quantile|tweedie|binary sigmoid:1|"
    r"multiclass num_class:\1)\nfeature_names=.*\n(?:monotone_constraints=.*\n)?"
    r"feature_infos=.*\n\n"
)
_PER_SPLIT = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
_TREE = re.compile(
    r"Tree=\d+\nnum_leaves=(?P<num_leaves>\d{1,6})\nnum_cat=(?P<num_cat>\d{1,6})\n"
    + "".join(rf"{key}=(?P<{key}>.*)\n" for key in (*_PER_SPLIT, "leaf_value"))
    + r"(?:cat_boundaries=(?P<cat_boundaries>.*)\ncat_threshold=(?P<cat_threshold>.*)\n)?\n\n"
)


def stripped(text: str) -> str:
    """With five digits of each leaf's value, which is far within its noise."""
    text = _UNUSED.sub("", text[: text.index(_END) + len(_END)])
    return _LEAVES.sub(lambda line: _SPARE_DIGITS.sub("", line[0]), text)


def joined(texts: Sequence[str]) -> str:
    """One model whose raw score is the sum of these models' raw scores."""
    trees = [text[text.index("\nTree=") + 1 : -len(_END)] for text in texts[1:]]
    return "".join([texts[0][: -len(_END)], *trees, _END])


def scaled(text: str, factor: float) -> str:
    """The model whose raw score is this one's times `factor`."""

    def of_leaves(line: re.Match[str]) -> str:
        values = line[0].partition("=")[2].split()
        return "\nleaf_value=" + " ".join(f"{float(each) * factor:.7g}" for each in values)

    return _LEAVES.sub(of_leaves, text)


class Trees:
    """Every tree's splits, end to end. A child below 0 is the tree's leaf at `~child`.

    LightGBM follows the indices in its trees without checking them, so making this does.
    """

    def __init__(self, text: str) -> None:
        header = _HEADER.match(text)
        _require(bool(header) and text.endswith(_END) and "\r" not in text and "\0" not in text)
        assert header is not None
        # Splitting leaves each tree's lines after the text before them, which must be empty.
        parts, step = _TREE.split(text[header.end() : -len(_END)]), _TREE.groups + 1
        self._lines = {key: parts[at::step] for key, at in _TREE.groupindex.items()}
        self.n_outputs, n_trees = int(header[1]), len(parts) // step
        _require(not any(parts[::step]) and n_trees % self.n_outputs == 0)

        n_leaves = np.array(list(map(int, self._lines["num_leaves"])), int)
        _require(np.array([line.count(" ") + 1 for line in self._lines["leaf_value"]]) == n_leaves)
        self.n_splits = n_splits = n_leaves - 1
        self.tree = np.repeat(np.arange(n_trees), n_splits)
        self.node = np.arange(len(self.tree)) - (np.cumsum(n_splits) - n_splits)[self.tree]
        self.columns = self._values("split_feature", n_splits)
        _require((self.columns >= 0) & (self.columns <= int(header[2])))
        self.left, self.right = (self._values(key, n_splits) for key in _PER_SPLIT[-2:])
        most = n_splits[self.tree]
        for child in (self.left, self.right):
            _require(np.where(child < 0, ~child <= most, (self.node < child) & (child < most)))
        self._decisions = self._values("decision_type", n_splits)
        _require(self._decisions >> 2 != 1)  # which would take 0 for a blank
        self.is_on_levels = self._decisions & 1 == 1
        self._read_sets()

    def _read_sets(self) -> None:
        """A split on levels has the number of a set, which is a run of 32-bit words."""
        n_sets = np.array(list(map(int, self._lines["num_cat"])), int)
        has_sets, trees = n_sets > 0, self.tree[self.is_on_levels]
        _require(has_sets[trees])
        sets = self._values("threshold", self.n_splits * has_sets)
        sets = sets[self.is_on_levels[has_sets[self.tree]]]
        _require((sets >= 0) & (sets < n_sets[trees]))
        n_bounds, n_words = (n_sets + 1) * has_sets, np.zeros(len(n_sets), int)
        bounds = self._values("cat_boundaries", n_bounds)
        n_words[has_sets] = bounds[np.cumsum(n_bounds)[has_sets] - 1]
        _require((bounds >= 0) & (bounds <= np.repeat(n_words, n_bounds)))
        self._words = self._values("cat_threshold", n_words)
        at = (np.cumsum(n_bounds) - n_bounds)[trees] + sets.astype(int)
        self._first_words = (np.cumsum(n_words) - n_words)[trees] + bounds[at]
        self._set_lengths = bounds[at + 1] - bounds[at]

    def _values(self, key: str, lengths: Array) -> Array:
        """The values of one line of every tree whose length is above 0, end to end."""
        lines = pa.array(compress(self._lines[key], lengths.tolist()), pa.string())
        cells = pc.split_pattern(lines, " ")
        _require(pc.list_value_length(cells).to_numpy(zero_copy_only=False) == lengths[lengths > 0])
        is_real = key in ("threshold", "leaf_value")
        return np.asarray(cells.flatten().cast(pa.float64() if is_real else pa.int64()))

    def leaves(self) -> Array:
        return self._values("leaf_value", self.n_splits + 1)

    def thresholds(self) -> tuple[Array, Array]:
        """The largest number that goes left at each split, and whether a blank does."""
        thresholds = self._values("threshold", self.n_splits)
        has_seen_blanks = self._decisions >> 2 == 2  # or else a blank counts as 0
        return thresholds, np.where(has_seen_blanks, self._decisions & 2 == 2, thresholds >= 0)

    def level_sets(self) -> Array:
        """For each split on levels, a row of bytes whose bits are the levels that go left."""
        places = np.arange(self._set_lengths.max(initial=0))
        words = self._words.take(self._first_words[:, None] + places, mode="clip")
        return (words * (places < self._set_lengths[:, None])).astype("<u4").view(np.uint8)


def _require(condition: Array | bool) -> None:
    if not np.all(condition):
        raise ValueError("a booster's trees are malformed")
