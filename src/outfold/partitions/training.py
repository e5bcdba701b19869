"""What a worker does with one sample: fit every member on it, and predict the held-out rows."""

import math
import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from outfold.arrays import Array
from outfold.columns.roles import Roles
from outfold.columns.schema import Schema
from outfold.combiners.combiner import Combiner
from outfold.execution.cores import one_blas_thread
from outfold.folds import Fold, deal_rows
from outfold.learners.boosting import Boosting
from outfold.learners.builtin import BuiltIn
from outfold.learners.contract import Allowance, Dataset, FoldFit
from outfold.learners.costs import Experience, Shape
from outfold.learners.link import Link
from outfold.learners.mean import MeanModel, in_batches
from outfold.learners.staged import NextStage, StagedModel
from outfold.oof import OutOfFold
from outfold.partitions.source import GROUP, TARGET, WEIGHT
from outfold.search.sizing import fit_into
from outfold.target import target_like

_ROWS_TO_STOP_ON, _FEWEST_PARTS = 15_000, 10
_FEWEST_ROWS = 100
LEAST_SHARE_OF_BLEND = 0.12
_LEAST_SHARE_OF_TIME = 0.25  # with less left, a fit is not started
_SHARE_TO_PLAN, _SHARE_TO_FIT = 0.75, 0.9  # of a member's time; the rest predicts the held-out rows
_BYTES_PER_DENSE_INPUT = 14  # with the copies that a fit makes


@dataclass(frozen=True)
class Trained:
    fit: FoldFit  # with the held-out sample's predictions, or a stage's raw scores
    n_rows: int
    seconds: float
    seconds_per_row: float  # to predict


@dataclass(frozen=True)
class Member:
    """With a `link`, each stage boosts on from those before. Otherwise all models are averaged."""

    name: str
    learner: BuiltIn
    experience: Experience
    share: float  # of a sample's time
    link: Link | None
    stages: tuple[list[Trained], ...] = ()
    failures: tuple[str, ...] = ()

    @property
    def trained(self) -> list[Trained]:
        return [each for stage in self.stages for each in stage]

    def after(self, outcomes: list[Trained | str]) -> Member:
        stage = [each for each in outcomes if isinstance(each, Trained)]
        failures = [each for each in outcomes if isinstance(each, str)]
        stages = (*self.stages, stage) if stage else self.stages
        return replace(self, stages=stages, failures=(*self.failures, *failures))

    def staged(self) -> StagedModel:
        models: list[list[Any]] = [[each.fit.model for each in stage] for stage in self.stages]
        return StagedModel(models)

    def whole(self) -> FoldFit:
        """Its one model, and that model's predictions of the held-out sample."""
        if self.link is None:
            return FoldFit(
                MeanModel([each.fit.model for each in self.trained]), _mean(self.trained)
            )
        model, scores = self.staged(), np.sum([_mean(stage) for stage in self.stages], axis=0)
        return FoldFit(model, model.models[0].from_scores(scores))


def _mean(trained: list[Trained]) -> Array:
    return np.asarray(np.mean([each.fit.held_out for each in trained], axis=0, dtype=float))


@dataclass(frozen=True)
class Training:
    """`held_out` has that sample for its rows, and the search's objective and constraints."""

    schema: Schema
    roles: Roles
    held_out: Dataset
    members: list[Member]
    combiner: Combiner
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
        pa.default_memory_pool().release_unused()  # what reading the files left, about 150 MB
        with one_blas_thread(), warnings.catch_warnings(action="ignore"):
            data, fold = self._prepared(frame, number)
            can_fit = min(len(fold.train), len(fold.held_out)) > 0
            members = [each for each in self.members if each.share and can_fit]
            for at, member in enumerate(members):
                share = member.share / sum(each.share for each in members[at:])
                if (seconds := share * (ends - time.time())) <= 0:
                    break
                try:
                    found[member.name] = self._fit(member, data, fold, seconds, number)
                except Exception as error:
                    found[member.name] = f"{type(error).__name__}: {error}"
        return found

    def after(self, stage: list[dict[str, Trained | str]]) -> Training:
        members = [
            member.after([each[member.name] for each in stage if member.name in each])
            for member in self.members
        ]
        fitted = {each.name: each.whole().held_out for each in members if each.stages}
        if len(fitted) > 1 and math.isfinite(self.seconds):  # the time goes to those that help
            methods = dict.fromkeys(fitted, "predict_proba")
            weights = self.combiner.learn(
                OutOfFold(fitted, methods, self.held_out.target).usable()
            ).weights_
            least = LEAST_SHARE_OF_BLEND * sum(weights.values())
            members = [
                replace(each, share=0) if weights.get(each.name, least) < least else each
                for each in members
            ]
        return replace(self, members=members)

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
        to_start = shape.rows * sum(each.seconds_per_row for each in member.trained if member.link)
        planned = _SHARE_TO_PLAN * max(seconds - to_start, _LEAST_SHARE_OF_TIME * seconds)
        learner = fit_into(learner, shape, planned, member.experience).learner
        n_rows = min(
            learner.most_rows or shape.rows, int(self.most_bytes / bytes_per_row(learner, shape))
        )
        learner = replace(learner, most_rows=shape.row_limit(n_rows))
        if member.link is not None:
            learner = NextStage(**vars(learner), link=member.link, earlier=member.staged())
        model: Any = learner.fit(data, fold, allowance).model
        fitted = allowance.elapsed()
        predict = model.predict if member.link is None else model.scores
        predictions = in_batches(predict, self.held_out.features)
        if not np.isfinite(predictions).all():
            raise ValueError("its predictions contain NaN or infinity")
        per_row = (allowance.elapsed() - fitted) / len(predictions)
        return Trained(
            FoldFit(model, predictions), min(n_rows, shape.rows), allowance.elapsed(), per_row
        )


def bytes_per_row(learner: BuiltIn, shape: Shape) -> float:
    """The peak of a fit, from measurements."""
    if isinstance(learner, Boosting):
        made = learner.arithmetic + (learner.crosses + learner.grids + len(shape.levels)) * (
            1 + min(shape.outputs, 6)
        )
        return 11 * (shape.columns + made + shape.sparse_per_row) + 30 * shape.outputs + 150
    inputs = shape.dense_inputs(
        getattr(learner, "most_numbers", 200), n_ramps=getattr(learner, "n_ramps", 0)
    )
    return max(_BYTES_PER_DENSE_INPUT * (inputs + shape.sparse_per_row + 2 * shape.width), 1200)
