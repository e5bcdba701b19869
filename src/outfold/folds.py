"""Splitting rows into those that fit a model and those that it is judged on."""

import copy
import warnings
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from outfold.arrays import NO_ROWS, Array
from outfold.deferred import model_selection
from outfold.target import Target

# StratifiedGroupKFold loops over groups in Python. With this many, chance balances the classes.
_MOST_GROUPS_TO_STRATIFY = 2000
_ROWS_FOR_FEWER_FOLDS = 10_000
N_PERIODS = 8


@dataclass(frozen=True, eq=False)
class Fold:
    """Row numbers. `ordered` says that later training rows come later in time."""

    train: Array
    held_out: Array
    ordered: bool = False

    def restricted_to(self, allowed: Array) -> Fold:
        train, held_out = self.train, self.held_out
        return Fold(train[allowed[train]], held_out[allowed[held_out]], self.ordered)


def refit_fold(rows: Array, ordered: bool = False) -> Fold:
    return Fold(rows, NO_ROWS, ordered)


def make_folds(cv: Any, X: Any, target: Target, seed: Any) -> tuple[list[Fold], Array | None]:
    """Turn a number of folds, a splitter or index lists into folds that cannot leak.

    If they move forward in time, each row's rank in time comes with them.
    """
    if isinstance(cv, str):
        raise ValueError(
            f"cv={cv!r} is not offered: the combiner must learn from rows that the members have "
            "not seen. Give a number of folds or a splitter. To combine fitted models, wrap them "
            "in FrozenEstimator and fit a blend on fresh rows."
        )
    labels = target.labels
    if cv is None or isinstance(cv, Integral):
        cv, labels = _shuffled_splitter(5 if cv is None else int(cv), target, seed), target.values
    elif getattr(cv, "random_state", 0) is None:
        cv = copy.copy(cv)
        cv.random_state = seed
    with warnings.catch_warnings():
        # A class may be missing from a fold, and ignored groups are checked below.
        warnings.filterwarnings("ignore", "The least populated class|The groups parameter is")
        splits = list(model_selection().check_cv(cv).split(X, labels, target.groups))
    if not splits:
        raise ValueError("cv gave no splits. If it is a generator, it is used up: pass a list.")
    rows = np.arange(len(target))
    try:
        folds = [Fold(rows[train], rows[held_out]) for train, held_out in splits]
    except IndexError as error:
        raise ValueError(f"cv must give positions among {len(rows)} rows: {error}") from None
    for number, fold in enumerate(folds, 1):
        _check_separate(fold, target, number)
    times = _ranks_in_time(folds, len(target))
    ordered = times is not None
    return [Fold(in_time_order(fold.train, times), fold.held_out, ordered) for fold in folds], times


def forward_folds(times: Array, n_folds: int | None, target: Target) -> list[Fold]:
    """Later and later blocks of rows, each held out from all before it. Ties stay together.

    A group that is held out is taken out of that fold's training rows.
    """
    n_rows, groups = len(times), target.groups
    order = np.argsort(times, kind="stable")
    ordered = times[order]
    n_folds = n_folds or (4 if n_rows < _ROWS_FOR_FEWER_FOLDS else 2)
    share = np.clip(2 * _ROWS_FOR_FEWER_FOLDS / n_rows, 0.1, 0.5)
    wanted = (n_rows * np.linspace(1 - share, 1, n_folds, endpoint=False)).astype(int)
    starts = np.searchsorted(ordered, ordered[wanted])
    starts = np.unique(np.where(starts > 0, starts, np.searchsorted(ordered, ordered[0], "right")))
    folds = []
    for start, end in pairwise([*starts, n_rows]):
        train, held_out = order[:start], order[start:end]
        if groups is not None:
            train = train[~np.isin(groups[train], groups[held_out])]
        if len(train) and len(held_out):
            folds.append(Fold(train, held_out, ordered=True))
    if not folds:
        raise ValueError(
            "No rows can be held out from earlier ones: the time column has one value, or every "
            "earlier row shares a group with a later one. Use the times or the groups, not both."
        )
    return folds


def periods_of(times: Array, count: int = N_PERIODS) -> Array:
    """Each row's period, of up to `count` with about as many rows each, numbered from the oldest.

    Rows of one time stay together, unless there is only one time, as in a single split.
    """
    positions = np.searchsorted(np.sort(times), times) if np.ptp(times) else np.arange(len(times))
    return np.unique(positions * count // len(times), return_inverse=True)[1]


def in_time_order(rows: Array, times: Array | None) -> Array:
    return rows if times is None else rows[np.argsort(times[rows], kind="stable")]


def holdout_fold(rows: Array, target: Target, fraction: float, seed: Any) -> Fold:
    """Split `rows` as `train_test_split` does: stratified for classes, whole groups apart."""
    part = target.take(rows)
    if part.groups is not None:
        splitter = model_selection().GroupShuffleSplit(1, test_size=fraction, random_state=seed)
        train, held_out = next(splitter.split(rows, groups=part.groups))
        return Fold(rows[train], rows[held_out])
    alone = np.zeros(len(rows), dtype=bool)
    if not part.is_regression:
        # A class with one row cannot be stratified; it stays with the members.
        alone = np.bincount(part.values)[part.values] == 1
    strata = None if part.is_regression else part.values[~alone]
    train, held_out = model_selection().train_test_split(
        rows[~alone], test_size=fraction, random_state=seed, stratify=strata
    )
    return Fold(np.concatenate([train, rows[alone]]), held_out)


def deal_rows(target: Target, n_parts: int, seed: int = 0) -> Array:
    """Give each row a part number, keeping groups whole and classes even."""
    if target.groups is not None:
        _, firsts, group_of_row = np.unique(target.groups, return_index=True, return_inverse=True)
        by_group = Target(target.values[firsts], target.classes)
        return deal_rows(by_group, n_parts, seed)[group_of_row]
    order = np.random.default_rng(seed).permutation(len(target))
    if not target.is_regression:
        order = order[np.argsort(target.values[order], kind="stable")]
    parts = np.empty(len(target), dtype=np.intp)
    parts[order] = np.arange(len(target)) % n_parts
    return parts


def _shuffled_splitter(n_folds: int, target: Target, seed: Any) -> Any:
    if target.groups is None:
        can_stratify = not target.is_regression and np.bincount(target.values).max() >= n_folds
        kind = model_selection().StratifiedKFold if can_stratify else model_selection().KFold
    elif target.is_regression or target.groups.max() > _MOST_GROUPS_TO_STRATIFY:
        kind = model_selection().GroupKFold
    else:
        kind = model_selection().StratifiedGroupKFold
    return kind(n_folds, shuffle=True, random_state=seed)


def _check_separate(fold: Fold, target: Target, number: int) -> None:
    if not len(fold.train) or not len(fold.held_out):
        raise ValueError(
            f"Fold {number} has no training rows or no held-out rows. Use fewer folds."
        )
    if np.isin(fold.held_out, fold.train).any():
        raise ValueError(
            f"Fold {number} holds out rows that it also trains on, so the combiner would learn "
            "from in-fold predictions. Make the two sides of each split disjoint."
        )
    groups = target.groups
    if groups is not None and np.isin(groups[fold.held_out], groups[fold.train]).any():
        raise ValueError(
            f"Fold {number} has rows of one group on both sides, because this cv ignores groups. "
            "Give a number of folds, or a splitter such as GroupKFold."
        )


def _ranks_in_time(folds: list[Fold], n_rows: int) -> Array | None:
    """None unless these splits move forward in time. The rows need not be sorted by it."""
    if all(fold.train.max() < fold.held_out.min() for fold in folds):
        return np.arange(n_rows)
    trained_on, held_out = np.zeros((2, n_rows), dtype=bool)
    first_seen = np.full(n_rows, 2 * len(folds))
    for number, fold in enumerate(folds):
        if trained_on[fold.held_out].any():
            return None
        trained_on[fold.train] = held_out[fold.held_out] = True
        for rank, rows in enumerate((fold.train, fold.held_out), 2 * number):
            first_seen[rows] = np.minimum(first_seen[rows], rank)
    return first_seen if (trained_on & held_out).any() else None
