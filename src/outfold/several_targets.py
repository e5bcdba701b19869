"""A two-dimensional y: its columns, and what the folds that they share are stratified by."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from outfold import sparse
from outfold.arrays import Array
from outfold.target import Target, read_target

type Columns = dict[str, pd.Series]

_MOST_STRATA, _FEWEST_IN_A_STRATUM = 30, 10


def target_columns(y: Any, names: list[str] | None = None) -> Columns | None:
    """By name, or None for one target. With the `names` of training, those."""
    y = y.toarray() if sparse.issparse(y) else y
    if hasattr(y, "columns"):
        columns = {str(name): y[name] for name in y.columns}
        if len(columns) < len(y.columns):
            raise ValueError("Two targets have the same name. Rename one.")
    elif (matrix := np.asarray(y, object if isinstance(y, list | tuple) else None)).ndim == 2:
        is_as_wide = names is not None and len(names) == matrix.shape[1]
        labels = names if names and is_as_wide else map(str, range(matrix.shape[1]))
        columns = dict(zip(labels, matrix.T, strict=True))
    else:
        columns = {}
    if names is not None and not columns.keys() >= set(names):
        raise ValueError(f"y needs a column for each of the targets {names[:20]}.")
    names = names or list(columns)
    return {name: _as_series(columns[name], name) for name in names} if len(names) > 1 else None


def _as_series(column: Any, name: str) -> pd.Series:
    if isinstance(column, pd.Series):
        return column.reset_index(drop=True).rename(name)
    return pd.Series(np.asarray(column), name=name).infer_objects()


def read_column(column: pd.Series, classify: bool, like: Target) -> Target:
    """With the weights and groups of `like`. A blank gets weight 0, and so counts as absent."""
    is_known, weights = column.notna().to_numpy(), like.weights
    try:
        if np.count_nonzero(is_known & like.present) < 2:
            raise ValueError("It is blank in nearly every row.")
        if not is_known.all():
            column, weights = column.fillna(column[is_known].iloc[0]), is_known * _or_ones(like)
        target = read_target(column, len(like), classify=classify, sample_weight=weights)
    except ValueError as error:
        raise ValueError(f"In the target {column.name!r}: {error}") from None
    return replace(target, groups=like.groups)


def _or_ones(target: Target) -> Array:
    return np.ones(len(target)) if target.weights is None else target.weights


def joint_target(targets: Mapping[str, Target], like: Target) -> Target:
    """The commonest combinations of classes, or else the first value."""
    first = next(iter(targets.values()))
    if first.is_regression:
        return replace(like, values=first.values, classes=None)
    codes = np.zeros(len(like), int)
    for each in targets.values():
        codes = pd.factorize(codes * each.width + each.values)[0]
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[:_MOST_STRATA]
    is_kept = np.isin(codes, common[counts[common] >= _FEWEST_IN_A_STRATUM])
    strata, codes = np.unique(np.where(is_kept, codes, -1), return_inverse=True)
    return replace(like, values=codes, classes=np.arange(len(strata)))


def are_labels(classes: list[Array]) -> bool:
    """Whether every target is 0 or 1, as in a multi-label indicator."""
    return all(each.tolist() == [0, 1] for each in classes)


def stacks_of(model: Any) -> dict[str, Any]:
    """By target, whether it has one or several."""
    return dict(getattr(model, "targets_", None) or {model.assessment_.target_name: model})
