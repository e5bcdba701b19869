"""LightGBM's text format: cutting it to what prediction needs, joining it, and checking it."""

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


def check(text: str) -> None:
    """LightGBM follows the indices in its trees without checking them, so this does."""
    header = _HEADER.match(text)
    _require(header is not None and text.endswith(_END) and "\r" not in text and "\0" not in text)
    assert header is not None
    # Splitting leaves each tree's lines, after the text that came before it, which must be empty.
    parts, step = _TREE.split(text[header.end() : -len(_END)]), _TREE.groups + 1
    found = {key: parts[at::step] for key, at in _TREE.groupindex.items()}
    n_trees = len(parts) // step
    _require(not any(parts[::step]) and n_trees % int(header[1]) == 0)

    def whole(key: str, lengths: Array) -> Array:
        """The values of one line of every tree whose length is above 0, end to end."""
        lines = pa.array(compress(found[key], lengths.tolist()), pa.string())
        cells = pc.split_pattern(lines, " ")
        _require(pc.list_value_length(cells).to_numpy(zero_copy_only=False) == lengths[lengths > 0])
        return np.asarray(cells.flatten().cast(pa.float64() if key == "threshold" else pa.int64()))

    n_leaves, n_sets = (
        np.array(list(map(int, found[key])), int) for key in ("num_leaves", "num_cat")
    )
    _require(np.array([line.count(" ") + 1 for line in found["leaf_value"]]) == n_leaves)
    n_splits = n_leaves - 1
    tree = np.repeat(np.arange(n_trees), n_splits)
    node, most = np.arange(len(tree)) - (np.cumsum(n_splits) - n_splits)[tree], n_splits[tree]
    columns = whole("split_feature", n_splits)
    _require((columns >= 0) & (columns <= int(header[2])))
    for child in (whole("left_child", n_splits), whole("right_child", n_splits)):
        _require(np.where(child < 0, ~child <= most, (node < child) & (child < most)))

    is_on_levels, has_sets = whole("decision_type", n_splits) & 1 == 1, n_sets > 0
    _require(has_sets[tree[is_on_levels]])
    sets = whole("threshold", n_splits * has_sets)[is_on_levels[has_sets[tree]]]
    _require((sets >= 0) & (sets < n_sets[tree[is_on_levels]]))
    n_bounds, n_words = (n_sets + 1) * has_sets, np.zeros(n_trees, int)
    bounds = whole("cat_boundaries", n_bounds)
    n_words[has_sets] = bounds[np.cumsum(n_bounds)[has_sets] - 1]
    _require((bounds >= 0) & (bounds <= np.repeat(n_words, n_bounds)))
    whole("cat_threshold", n_words)


def _require(condition: Array | bool) -> None:
    if not np.all(condition):
        raise ValueError("a booster's trees are malformed")
