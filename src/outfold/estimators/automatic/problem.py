"""From the arguments of an automatic stack's `fit` to what its search works on."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from outfold import sparse
from outfold.arrays import Array, count_rows
from outfold.assessment.time_order import find_dates, likeness_of_neighbours
from outfold.columns.containers import own_columns
from outfold.columns.copies import describe_copies, find_copies
from outfold.columns.formats import Reading
from outfold.columns.frames import as_frame, has_names
from outfold.columns.roles import Roles
from outfold.columns.schema import Schema, learn_schema
from outfold.columns.table import Table
from outfold.columns.typed_frames import parse_frame, ranks_in_time
from outfold.columns.views import Embed
from outfold.estimators.automatic.roles import read_kinds
from outfold.folds import Fold, forward_folds, make_folds
from outfold.keeping import Keep
from outfold.search.splits import Splits
from outfold.several_targets import Columns, joint_target, read_column, target_columns
from outfold.target import Target, read_target

_MOST_CLASSES = 1000
_IN_TIME_ORDER = (
    "The rows are in order of {!r} and depend on their neighbours, so they are validated in time "
    "order. If you will predict rows from the same period, pass `cv='shuffle'`."
)
_LIKE_NEIGHBOURS = (
    "Neighbouring rows have like targets (correlation {:.2f}), as rows in time order or in groups "
    "do, but no column says which. The folds are shuffled, so for later rows or new groups the "
    "scores are too good: name a time column or a group column."
)


class Problem:
    """The training rows, followed by those of any validation table."""

    def __init__(
        self,
        X: Any,
        y: Any,
        weights: Any,
        groups: Any,
        validation: Any,
        roles: Roles,
        classify: bool,
    ) -> None:
        self._given, self._roles = [X], roles
        self._times: Array | None = None  # of a series that was found
        self.scope, self.time_name = "", str(roles.time_column)
        self._frames = [as_frame(X)]
        self._n_training = count_rows(self._frames[0])
        weights = roles.given_or_read(weights, "sample_weight", "weight_column", self._frames[0])
        groups = roles.given_or_read(groups, "groups", "group_column", self._frames[0])
        if not (
            validation is None
            or (isinstance(validation, tuple | list) and len(validation) in (2, 3))
        ):
            raise ValueError("validation must be (X, y) or (X, y, sample_weight).")
        if (columns := target_columns(y)) is None:
            self._read_target(y, weights, groups, validation, classify)
            self._targets: dict[str | None, Target] = {None: self.target}
            self._is_weighted = True
        else:
            self._read_targets(columns, weights, groups, validation, classify)
        if (width := max(each.width for each in self._targets.values())) > _MOST_CLASSES:
            raise ValueError(
                f"The target has {width:,} classes, and the limit is {_MOST_CLASSES:,}. If it is a "
                "quantity, treat it as regression."
            )
        self._validating = np.arange(self._n_training, len(self.target))

    def _read_target(
        self, y: Any, weights: Any, groups: Any, validation: Any, classify: bool
    ) -> None:
        self.target = read_target(
            y, self._n_training, classify=classify, sample_weight=weights, groups=groups
        )
        if validation is not None:
            self._add_validation(validation, groups, classify)

    def _read_targets(
        self, columns: Columns, weights: Any, groups: Any, validation: Any, classify: bool
    ) -> None:
        """`target` then has the rows that any of them has, and what the folds are stratified by."""
        zeros = np.zeros(len(next(iter(columns.values()))))
        if validation is not None:
            later = target_columns(validation[1], list(columns)) or {}
            columns = {
                name: pd.concat([each, later[name]], ignore_index=True)
                for name, each in columns.items()
            }
            validation = validation[0], np.zeros(count_rows(validation[1])), *validation[2:]
        self._read_target(zeros, weights, groups, validation, False)
        self._is_weighted = self.target.weights is not None
        targets = {name: read_column(each, classify, self.target) for name, each in columns.items()}
        is_known = np.any([each.present for each in targets.values()], axis=0)
        if not is_known.all():
            self.target = replace(self.target, weights=self.target.unit_weights * is_known)
        self.target, self._targets = joint_target(targets, self.target), dict(targets.items())

    @property
    def names(self) -> list[str | None]:
        """Of several targets. A lone one is None."""
        return list(self._targets)

    def target_of(self, name: str | None) -> Target:
        """On every row, with weight 0 where it is blank."""
        return replace(self._targets[name], groups=self.target.groups)

    def known_target(self, name: str | None) -> Target:
        """On the rows that count for it."""
        target = self.target_of(name)
        target = target.take(np.flatnonzero(target.present))
        return target if self._is_weighted else replace(target, weights=None)

    def known_rows(self, name: str | None, table: Table) -> Table:
        is_known = self._targets[name].present[self.target.present]
        return table if is_known.all() else table.take(np.flatnonzero(is_known))

    @property
    def has_validation(self) -> bool:
        return len(self._frames) > 1

    @property
    def scored_rows(self) -> tuple[slice, Any]:
        """The rows that can be held out, and their index if they have one."""
        given = self._given[-1]
        index = given.index if isinstance(given, pd.DataFrame) else None
        return slice(self._n_training if self.has_validation else 0, None), index

    def _add_validation(self, validation: Any, groups: Any, classify: bool) -> None:
        (X, y, *rest), roles, training = validation, self._roles, self.target
        frame, name = as_frame(X), "the validation table"
        weights = roles.given_or_read(
            next(iter(rest), None), "weights", "weight_column", frame, name
        )
        if np.ndim(y) != 1 or len(y) != count_rows(frame) or not len(y):
            raise ValueError("The validation table needs rows, and one y for each.")
        if weights is not None or training.weights is not None:
            weights = np.ones(len(y)) if weights is None else np.asarray(weights)
            first = np.ones(len(training)) if training.weights is None else training.weights
            weights = np.concatenate([first, weights])
        if roles.group_column is not None:
            groups = pd.concat([groups, roles.read("group_column", frame, name)])
        elif training.groups is not None:
            groups = np.append(training.groups, training.groups.max() + 1 + np.arange(len(y)))
        labels = pd.concat([pd.Series(training.labels), pd.Series(np.asarray(y))])
        self.target = read_target(
            labels, len(labels), classify=classify, sample_weight=weights, groups=groups
        )
        if self.target.width > training.width:
            unknown = np.setdiff1d(self.target.labels, training.labels).tolist()[0]
            raise ValueError(f"The validation table has the class {unknown!r}, which y does not.")
        self._given.append(X)
        self._frames.append(frame)

    def parse(self, given_kinds: Any, monotone: Any, reading: Reading | None) -> list[str]:
        """Type the training frame's text and object columns. Returns what was done to them."""
        frame, notes = self._frames[0], list[str]()
        if not sparse.issparse(frame):
            kinds = read_kinds(given_kinds, monotone, self._roles, frame)
            self._frames[0], reading = parse_frame(frame, kinds, reading, notes)
        self._kinds = read_kinds(given_kinds, monotone, self._roles, self._frames[0])
        self._reading = reading
        return notes

    def encode(
        self,
        most_characters: float,
        with_raw: bool,
        keep: Keep,
        embed: Embed | None,
        all_levels: dict[str, pd.Series] | None,
    ) -> tuple[Schema, Table]:
        """The schema of the parsed training rows, and the table of all rows that have weight."""
        present, self._with_raw = np.split(self.target.present, [self._n_training]), with_raw
        kept = [_rows_of(frame, mask) for frame, mask in zip(self._frames, present, strict=False)]
        schema, table = learn_schema(
            kept[0],
            most_characters,
            self._kinds,
            self.target.is_regression,
            self._reading,
            keep,
            embed,
            all_levels,
        )
        schema.are_named = has_names(self._given[0])
        if with_raw and schema.are_named:
            schema.raw_columns = [name for name in schema.names if name not in self._roles.ignored]
        tables = [table, *(schema.encode(frame, has_names(self._given[1])) for frame in kept[1:])]
        if with_raw:
            tables = [
                replace(each, raw=_rows_of(own_columns(X, schema.raw_columns), mask))
                for each, X, mask in zip(tables, self._given, present, strict=False)
            ]
        return schema, tables[0].followed_by(tables[1]) if self.has_validation else tables[0]

    def makes_shuffled_folds(self, cv: Any) -> bool:
        is_ours = isinstance(cv, Integral) or _is_one_of(cv, "auto", "shuffle")
        has_columns = self._roles.fold_column is not None or self._roles.time_column is not None
        return is_ours and not has_columns and not self.has_validation and self._times is None

    def follow_time(self, schema: Schema, table: Table, cv: Any) -> list[str]:
        """Validate a series in time order, unless `cv` says otherwise. Returns what to say."""
        notes: list[str] = []
        for name in self.names:
            if self.makes_shuffled_folds(cv):
                found = self._follow_time(schema, table, cv, self.target_of(name))
                notes = found if self._times is not None else notes or found
        return notes

    def _follow_time(self, schema: Schema, table: Table, cv: Any, target: Target) -> list[str]:
        present = self.target.present
        target = target.take(np.flatnonzero(present))
        if (dates := find_dates(schema, table, target)) is None:
            likeness = likeness_of_neighbours(target) if _is_one_of(cv, "auto") else 0
            return [_LIKE_NEIGHBOURS.format(likeness)] if likeness else []
        if dates.is_series and _is_one_of(cv, "auto"):
            times = np.zeros(len(present), int)
            times[present] = np.unique(dates.times, return_inverse=True)[1]
            with suppress(ValueError):  # every group may go on to the end
                forward_folds(times, None, self.target)
                self._times, self.scope = times, f"for rows that are later in {dates.name!r}"
                self.time_name = dates.name
                return [_IN_TIME_ORDER.format(dates.name)]
        self.scope = f"for rows from the same period of {dates.name!r}, not for later ones"
        return []

    def keep_copies_apart(self, table: Table, cv: Any) -> list[str]:
        """So that no record is scored by a model of its own copy. Says what that took."""
        is_free = self.makes_shuffled_folds(cv) and self.target.groups is None
        copies = find_copies(table) if is_free or self.has_validation else None
        if copies is None:
            return []
        groups = np.full(len(self.target), -1)
        groups[self.target.present] = copies
        if is_free:  # a row without weight is in no fold
            self.target = replace(self.target, groups=np.maximum(groups, 0))
            return [describe_copies(copies)]
        training, given = np.split(groups, [self._n_training])
        is_seen = np.isin(given, training[training >= 0])
        self._validating = self._validating[~is_seen]
        seen = f"{is_seen.sum():,} of {len(given):,} validation rows are copies of training rows"
        if not (given[~is_seen] >= 0).any():
            raise ValueError(f"{seen}. Validate on other rows.")
        return [f"{seen}, and are left out."] if is_seen.any() else []

    def held_out_rows(self, name: str | None, rows: Array) -> Any:
        """As any raw candidate needs them, from their positions among the rows that have weight."""
        positions = np.flatnonzero(self._targets[name].present)[rows] - self.scored_rows[0].start
        is_frame = self._with_raw and nw.dependencies.is_into_dataframe(self._given[-1])
        return _safe_indexing(self._given[-1] if is_frame else self._frames[-1], positions)

    def ranks_in_time(self) -> Array | None:
        """By the time column, or by the dates of a series that was found."""
        column = self._roles.read("time_column", self._frames[0])
        return self._times if column is None else ranks_in_time(column)

    def splits(self, cv: Any, seed: int) -> Callable[[Target], Splits]:
        """For any of its targets, which all get the same folds."""
        roles, target, frame = self._roles, self.target, self._frames[0]
        is_automatic = _is_one_of(cv, "auto", "shuffle")
        is_count = isinstance(cv, Integral) and roles.time_column is not None
        ways = {
            "cv": not (_is_one_of(cv, "auto") or is_count),
            "a fold column": roles.fold_column is not None,
            "a time column": roles.time_column is not None,
            "a validation table": self.has_validation,
        }
        if len(chosen := [way for way, is_chosen in ways.items() if is_chosen]) > 1:
            raise ValueError(
                f"Both {chosen[0]} and {chosen[1]} say how to split the rows. Give one."
            )
        if self.has_validation:
            fold = Fold(np.arange(self._n_training), self._validating)
            groups = target.groups
            if groups is not None and np.isin(groups[fold.held_out], groups[fold.train]).any():
                raise ValueError("The validation table shares groups with the training rows.")
            return partial(Splits, seed=seed, folds=[fold], n_training=self._n_training)
        if is_count and cv < 1:
            raise ValueError(f"cv must be 1 or more, not {cv}.")
        if (times := self.ranks_in_time()) is not None:
            folds = forward_folds(times, cv if is_count else None, target)
            return partial(Splits, seed=seed, folds=folds, times=times)
        if (column := roles.read("fold_column", frame)) is not None:
            cv, is_automatic = _folds_from(column), False
        if is_automatic:
            return partial(Splits, seed=seed, dealt_by=target)
        folds, times = make_folds(cv, frame, target, seed)
        return partial(Splits, seed=seed, folds=folds, times=times)


def _is_one_of(cv: Any, *words: str) -> bool:
    return isinstance(cv, str) and cv in words


def _rows_of(frame: Any, mask: Array) -> Any:
    return frame if mask.all() else _safe_indexing(frame, np.flatnonzero(mask))


def _folds_from(column: pd.Series) -> list[tuple[Array, Array]]:
    codes, labels = pd.factorize(column, sort=True)
    if not 2 <= len(labels) <= max(len(column) // 2, 2):
        raise ValueError(
            f"The fold column {column.name!r} has {len(labels):,} different values in "
            f"{len(column):,} rows. It needs a few that repeat, such as 0 to 4."
        )
    return [(np.flatnonzero(codes != n), np.flatnonzero(codes == n)) for n in range(len(labels))]
