"""Boosting that goes on from one sample to the next, and ends as one ordinary LightGBM model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.columns.generated import TreeInputs
from outfold.columns.table import Table
from outfold.columns.target_encoding import fewest_rows, keys_of
from outfold.learners import tree_text
from outfold.learners.boosting import Boosting, BoostingModel
from outfold.learners.builtin import Job
from outfold.learners.contract import Dataset
from outfold.learners.link import Link
from outfold.partitions.counting import Counts
from outfold.target import Target


def can_be_staged(learner: Any, model: Any) -> bool:
    """A power's scale would not hold for a negative value in a later sample."""
    is_plain = type(learner) is Boosting and learner.target_power == 1
    return is_plain and isinstance(model, BoostingModel)


@dataclass(frozen=True)
class Stages:
    """The features and the link that the search found, and the trees so far."""

    inputs: TreeInputs
    link: Link
    trees: str = ""

    @property
    def model(self) -> BoostingModel:
        return BoostingModel(self.inputs, self.trees, self.link)

    def with_counts(self, counts: Counts, data: Dataset) -> Stages:
        encodings = [
            counts[cross].encoding(cross, fewest_rows(cross, data.features, data.may_keep_rows))
            for cross in self.inputs.crosses
        ]
        return replace(self, inputs=replace(self.inputs, encodings=encodings))

    def plus_mean_of(self, models: list[BoostingModel]) -> Stages:
        added = [tree_text.scaled(each.trees, 1 / len(models)) for each in models]
        return replace(self, trees=tree_text.joined([self.trees, *added] if self.trees else added))


@dataclass(frozen=True, kw_only=True)
class NextStage(Boosting):
    """It fits what the earlier stages leave. `parts` has one for each row of the sample."""

    earlier: Stages
    counts: Counts
    parts: Array

    def link_for(self, target: Target, data: Dataset) -> Link:
        return self.earlier.link

    def _fit_inputs(self, job: Job) -> tuple[TreeInputs, Any]:
        return self.earlier.inputs, self._cross_fitted(job, job.table, job.fold.train)

    def _held_out_inputs(self, job: Job, inputs: TreeInputs) -> Any:
        return self._cross_fitted(job, job.checkpoints.table, job.fold.held_out)

    def _scores_to_start_from(self, matrix: Any) -> Array | None:
        return self.earlier.model.scores(matrix) if self.earlier.trees else None

    def _cross_fitted(self, job: Job, table: Table, rows: Array) -> Any:
        """These rows were counted too, so each is encoded from the parts that it is not in."""
        encoded, has_groups = [], job.target.groups is not None
        for cross in self.earlier.inputs.crosses:
            sums, fewest = self.counts[cross], fewest_rows(cross, table, job.may_keep_rows)
            levels = sums.positions(keys_of(table, cross))
            values = sums.cross_fitted(levels, self.parts[rows], has_groups, fewest)
            encoded.append(np.where(levels[:, None] < 0, np.float32(0), values))
        return self.earlier.inputs.encode(table, encoded)
