"""What a worker does with one sample: fit every member on it, and predict the held-out rows."""

import math
import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.combiners.combiner import Combiner
from outfold.execution.allocator import release_freed_memory
from outfold.execution.cores import one_blas_thread
from outfold.folds import Fold, deal_rows
from outfold.learners.boosting import Boosting
from outfold.learners.builtin import BuiltIn
from outfold.learners.contract import Allowance, Dataset
from outfold.learners.costs import Shape
from outfold.oof import OutOfFold
from outfold.partitions.counting import Counts, parts_of
from outfold.partitions.member import Member, SampleFit
from outfold.partitions.preparation import Preparation
from outfold.partitions.stages import NextStage, Stages
from outfold.search.sizing import fit_into

LEAST_WEIGHT_TO_GO_ON = 0.12  # as a share of the blend
_ROWS_TO_STOP_ON, _FEWEST_PARTS = 15_000, 10
_FEWEST_ROWS, _ROWS_AT_ONCE = 100, 10_000
_LEAST_SHARE_OF_TIME = 0.25  # with less left, a fit is not started
_SHARE_TO_PLAN, _SHARE_TO_FIT = 0.75, 0.9  # of a member's time; the rest predicts the held-out rows
_BYTES_PER_DENSE_INPUT = 14  # with the copies that a fit makes

type Outcomes = dict[str, SampleFit | str]  # by member: its fit, or why it failed


@dataclass(frozen=True)
class Training:
    preparation: Preparation
    members: list[Member]
    combiner: Combiner
    seconds: float  # for one sample
    deadline: float  # by the wall clock, which the machines share
    most_bytes: float

    def with_counts(self, counts: Counts) -> Training:
        data = self.preparation.held_out
        members = [
            replace(each, stages=each.stages and each.stages.with_counts(counts, data))
            for each in self.members
        ]
        return replace(self, members=members)

    def on(self, frame: pd.DataFrame, counts: Counts, number: int) -> Outcomes:
        started, outcomes = time.time(), dict[str, SampleFit | str]()
        ends = min(started + self.seconds, self.deadline)
        is_late = ends - started < _LEAST_SHARE_OF_TIME * self.seconds < math.inf
        if is_late or len(frame) < _FEWEST_ROWS:
            return outcomes
        release_freed_memory()  # reading the files leaves over 100 MB
        with one_blas_thread(), warnings.catch_warnings(action="ignore"):
            if (prepared := self.preparation.of(frame)) is None:
                return outcomes
            data, fold = prepared[0], self._fold(*prepared, number)
            can_fit = len(fold.train) and len(fold.held_out)
            members = [each for each in self.members if each.share and can_fit]
            for at, member in enumerate(members):
                share = member.share / sum(each.share for each in members[at:])
                if (seconds := share * (ends - time.time())) <= 0:
                    break
                try:
                    learner = self._sized(member, data, fold, seconds, number)
                    if member.stages is not None:
                        learner = NextStage(
                            **vars(learner),
                            earlier=member.stages,
                            counts=counts,
                            parts=parts_of(frame),
                        )
                    outcomes[member.name] = self._fit(learner, data, fold, seconds)
                except Exception as error:
                    outcomes[member.name] = f"{type(error).__name__}: {error}"
        return outcomes

    def after(self, wave: list[Outcomes]) -> Training:
        """With a budget, the later samples' time goes to the members that have earned weight."""
        members = [
            member.after([each[member.name] for each in wave if member.name in each])
            for member in self.members
        ]
        going_on = [each for each in members if each.waves and each.share]
        if len(going_on) > 1 and math.isfinite(self.seconds):
            predictions = {each.name: each.whole().held_out for each in going_on}
            methods = dict.fromkeys(predictions, "predict_proba")
            table = OutOfFold(predictions, methods, self.preparation.held_out.target)
            weights = self.combiner.learn(table.usable()).weights_
            least = LEAST_WEIGHT_TO_GO_ON * sum(weights.values())
            members = [
                replace(each, share=0) if weights.get(each.name, least) < least else each
                for each in members
            ]
        return replace(self, members=members)

    def _fold(self, data: Dataset, rows: Array, number: int) -> Fold:
        """Some rows of the sample say when to stop."""
        n_parts = max(len(rows) // _ROWS_TO_STOP_ON, _FEWEST_PARTS)
        if is_ordered := self.preparation.time_at is not None:
            is_watched = np.arange(len(rows)) >= len(rows) - len(rows) // n_parts
        else:
            is_watched = deal_rows(data.target, n_parts, number)[rows] == 0
        return Fold(rows[~is_watched], rows[is_watched], is_ordered)

    def _sized(
        self, member: Member, data: Dataset, fold: Fold, seconds: float, number: int
    ) -> BuiltIn:
        """Its learner, cut down to this time and to the worker's memory."""
        shape = Shape.of(data, len(fold.train))
        learner = replace(member.learner, seed=(member.learner.seed + number + 1) % 2**31)
        to_start = shape.rows * sum(each.seconds_per_row for each in member.fits if member.stages)
        planned = _SHARE_TO_PLAN * max(seconds - to_start, _LEAST_SHARE_OF_TIME * seconds)
        learner = fit_into(learner, shape, planned, member.experience).learner
        room = int(self.most_bytes / bytes_per_row(learner, member.stages, shape))
        return replace(learner, most_rows=shape.row_limit(min(learner.most_rows or room, room)))

    def _fit(self, learner: BuiltIn, data: Dataset, fold: Fold, seconds: float) -> SampleFit:
        release_freed_memory()
        allowance, table = Allowance(_SHARE_TO_FIT * seconds), self.preparation.held_out.features
        model: Any = learner.fit(data, fold, allowance).model
        fitted = allowance.elapsed()
        batches = (
            table.take(slice(at, at + _ROWS_AT_ONCE)) for at in range(0, len(table), _ROWS_AT_ONCE)
        )
        if isinstance(learner, NextStage):
            outputs = [model.scores(model.inputs.encode(each)) for each in batches]
        else:
            outputs = [model.predict(each) for each in batches]
        if not np.isfinite(held_out := np.concatenate(outputs, dtype=np.float32)).all():
            raise ValueError("its predictions contain NaN or infinity")
        n_rows, spent = learner.most_rows or len(fold.train), allowance.elapsed()
        return SampleFit(model, held_out, n_rows, spent, (spent - fitted) / len(table))


def bytes_per_row(learner: BuiltIn, stages: Stages | None, shape: Shape) -> float:
    """The peak of a fit, from measurements."""
    if not isinstance(learner, Boosting):
        most_numbers, n_ramps = (
            getattr(learner, "most_numbers", 200),
            getattr(learner, "n_ramps", 0),
        )
        inputs = shape.dense_inputs(most_numbers, n_ramps=n_ramps) + shape.sparse_per_row
        return max(_BYTES_PER_DENSE_INPUT * (inputs + 2 * shape.width), 1200)
    n_terms, n_encodings = learner.arithmetic, learner.crosses + learner.grids + len(shape.levels)
    if stages is not None:
        n_terms, n_encodings = len(stages.inputs.arithmetic), len(stages.inputs.encodings)
    made = n_terms + n_encodings * (1 + min(shape.outputs, 6))
    return 11 * (shape.columns + made + shape.sparse_per_row) + 30 * shape.outputs + 150
