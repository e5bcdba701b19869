"""What a worker does with one sample: fit every member on it, and predict the held-out rows."""

import math
import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.columns.roles import Roles
from outfold.columns.schema import Schema
from outfold.columns.table import Table
from outfold.execution.cores import one_blas_thread
from outfold.folds import Fold, deal_rows
from outfold.learners.boosting import Boosting
from outfold.learners.builtin import BuiltIn
from outfold.learners.contract import Allowance, Dataset, FoldFit
from outfold.learners.costs import Experience, Shape
from outfold.partitions.source import GROUP, TARGET, WEIGHT
from outfold.search.sizing import fit_into
from outfold.target import target_like

_ROWS_TO_STOP_ON, _FEWEST_PARTS = 15_000, 10
_FEWEST_ROWS = 100
_LEAST_SHARE_OF_TIME = 0.25  # with less left, a fit is not started
_SHARE_TO_PLAN, _SHARE_TO_FIT = 0.75, 0.9  # of a member's time; the rest predicts the held-out rows
_BYTES_PER_DENSE_INPUT = 14  # with the copies that a fit makes


@dataclass(frozen=True)
class Member:
    name: str
    learner: BuiltIn
    experience: Experience
    share: float  # of a sample's time


@dataclass(frozen=True)
class Trained:
    fit: FoldFit  # whose predictions are of the held-out sample
    n_rows: int
    seconds: float


@dataclass(frozen=True)
class Training:
    """`held_out` has that sample for its rows, and the search's objective and constraints."""

    schema: Schema
    roles: Roles
    held_out: Dataset
    members: list[Member]
    seconds: float  # for one sample
    deadline: float  # by the wall clock, which the machines share
    most_bytes: float
    time_at: int | None  # in time order, the number that tells the time
    barred_groups: Array | None  # in time order, those that are held out

    def on(self, frame: pd.DataFrame, number: int) -> dict[str, Trained | str]:
        """By member, or why it failed."""
        started, found = time.time(), dict[str, Trained | str]()
        ends = min(started + self.seconds, self.deadline)
        if (
            ends - started < _LEAST_SHARE_OF_TIME * self.seconds < math.inf
            or len(frame) < _FEWEST_ROWS
        ):
            return found
        with one_blas_thread(), warnings.catch_warnings(action="ignore"):
            data, fold = self._prepared(frame, number)
            for at, member in enumerate(
                self.members if min(len(fold.train), len(fold.held_out)) else ()
            ):
                seconds = (
                    (ends - time.time())
                    * member.share
                    / sum(each.share for each in self.members[at:])
                )
                try:
                    found |= (
                        {member.name: self._fit(member, data, fold, seconds, number)}
                        if seconds > 0
                        else {}
                    )
                except Exception as error:
                    found[member.name] = f"{type(error).__name__}: {error}"
        return found

    def _prepared(self, frame: pd.DataFrame, number: int) -> tuple[Dataset, Fold]:
        weights = self.roles.given_or_read(
            frame.get(WEIGHT), "sample_weight", "weight_column", frame
        )
        groups = self.roles.given_or_read(frame.get(GROUP), "groups", "group_column", frame)
        like, table = self.held_out.target, self.schema.encode(frame, by_name=True)
        target = target_like(frame[TARGET], len(frame), weights, like.classes, groups)
        target = replace(
            target, is_never_negative=like.is_never_negative and target.values.min() >= 0
        )
        rows, n_parts = (
            np.flatnonzero(target.present),
            max(len(frame) // _ROWS_TO_STOP_ON, _FEWEST_PARTS),
        )
        if self.time_at is None:
            is_watched = deal_rows(target, n_parts, number)[rows] == 0
        else:
            times = table.numbers[:, self.time_at]
            rows = rows[times[rows] < self.held_out.features.numbers[:, self.time_at].min()]
            rows = (
                rows if groups is None else rows[~groups.isin(self.barred_groups).to_numpy()[rows]]
            )
            rows = rows[np.argsort(times[rows], kind="stable")]
            is_watched = np.arange(len(rows)) >= len(rows) - len(rows) // n_parts
        fold = Fold(rows[~is_watched], rows[is_watched], self.time_at is not None)
        return replace(self.held_out, features=table, target=target), fold

    def _fit(
        self, member: Member, data: Dataset, fold: Fold, seconds: float, number: int
    ) -> Trained:
        allowance, shape = Allowance(_SHARE_TO_FIT * seconds), Shape.of(data, len(fold.train))
        learner = replace(
            member.learner, most_rows=None, seed=(member.learner.seed + number + 1) % 2**31
        )
        learner = fit_into(learner, shape, _SHARE_TO_PLAN * seconds, member.experience).learner
        n_rows = min(
            learner.most_rows or shape.rows, int(self.most_bytes / _bytes_per_row(learner, shape))
        )
        fit = replace(learner, most_rows=shape.row_limit(n_rows)).fit(data, fold, allowance)
        predictions = _in_batches(fit.model, self.held_out.features)
        if not np.isfinite(predictions).all():
            raise ValueError("its predictions contain NaN or infinity")
        return Trained(
            FoldFit(fit.model, predictions), min(n_rows, shape.rows), allowance.elapsed()
        )


def _bytes_per_row(learner: BuiltIn, shape: Shape) -> float:
    if isinstance(learner, Boosting):
        made = learner.arithmetic + (learner.crosses + learner.grids + len(shape.levels)) * (
            1 + min(shape.outputs, 6)
        )
        return 10 * (shape.columns + made + shape.sparse_per_row) + 30 * shape.outputs
    inputs = shape.dense_inputs(
        getattr(learner, "most_numbers", 200), n_ramps=getattr(learner, "n_ramps", 0)
    )
    return _BYTES_PER_DENSE_INPUT * (inputs + shape.sparse_per_row + 2 * shape.width)


def _in_batches(model: Any, table: Table, size: int = 10_000) -> Array:
    parts = [model.predict(table.take(slice(at, at + size))) for at in range(0, len(table), size)]
    return np.concatenate(parts, dtype=np.float32)
