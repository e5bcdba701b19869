"""LightGBM's text format: cutting it to what prediction needs, joining it, and checking it."""

import re
from collections.abc import Sequence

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
_TREE = (
    r"^\d+\nnum_leaves=(?P<num_leaves>\d{1,6})\nnum_cat=(?P<num_cat>\d{1,6})\n"
    + "".join(rf"{key}=(?P<{key}>[^\n]*)\n" for key in (*_PER_SPLIT, "leaf_value"))
    + r"(?:cat_boundaries=(?P<cat_boundaries>[^\n]*)\ncat_threshold=(?P<cat_threshold>[^\n]*)\n)?"
    + r"\n\n$"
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
    before, *trees = text[header.end() : -len(_END)].split("Tree=")
    found = pc.extract_regex(pa.array(trees, pa.string()), _TREE)
    _require(not before and not found.null_count and len(trees) % int(header[1]) == 0)

    def lists(key: str, lengths: Array) -> pa.Array:
        """The values of one line of every tree, end to end."""
        cells = pc.split_pattern(found.field(key).filter(lengths > 0), " ")
        _require(pc.list_value_length(cells).to_numpy() == lengths[lengths > 0])
        return cells.flatten()

    def whole(cells: pa.Array) -> Array:
        return np.asarray(cells.cast(pa.int32()))

    n_leaves, n_sets = (whole(found.field(key)) for key in ("num_leaves", "num_cat"))
    _require(n_leaves > 0)
    lists("leaf_value", n_leaves)
    splits = {key: lists(key, n_leaves - 1) for key in _PER_SPLIT}
    tree = np.repeat(np.arange(len(trees)), n_leaves - 1)
    node = np.arange(len(tree)) - (np.cumsum(n_leaves - 1) - (n_leaves - 1))[tree]
    columns = whole(splits["split_feature"])
    _require((columns >= 0) & (columns <= int(header[2])))
    for child in (whole(splits["left_child"]), whole(splits["right_child"])):
        is_later_split = (node < child) & (child < n_leaves[tree] - 1)
        _require(np.where(child < 0, ~child < n_leaves[tree], is_later_split))

    is_on_levels = whole(splits["decision_type"]) & 1 == 1
    sets = whole(splits["threshold"].filter(is_on_levels))
    _require((sets >= 0) & (sets < n_sets[tree[is_on_levels]]))
    n_bounds = np.where(n_sets > 0, n_sets + 1, 0)
    bounds, n_words = whole(lists("cat_boundaries", n_bounds)), np.zeros(len(trees), int)
    n_words[n_sets > 0] = bounds[np.cumsum(n_bounds)[n_sets > 0] - 1]
    _require((bounds >= 0) & (bounds <= np.repeat(n_words, n_bounds)))
    lists("cat_threshold", n_words)


def _require(condition: Array | bool) -> None:
    if not np.all(condition):
        raise ValueError("a booster's trees are malformed")
