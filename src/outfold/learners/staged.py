"""Boosting that goes on from one sample of a large table to the next.

A mean of models is as timid about a rare level as each of them is. Here each stage fits, on new
rows, what the stages before it have left.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.columns.in_graph import GraphTable
from outfold.columns.table import Table
from outfold.graph import Value, total
from outfold.learners.boosting import Boosting, BoostingModel
from outfold.learners.contract import Dataset
from outfold.learners.link import Link
from outfold.learners.mean import MeanModel, in_batches
from outfold.target import Target


@dataclass
class StagedModel:
    """The sum of each stage's mean raw score. All the models have one link."""

    stages: list[list[BoostingModel]]

    @property
    def models(self) -> list[BoostingModel]:
        return [each for stage in self.stages for each in stage]

    def scores(self, features: Table) -> Array:
        return np.asarray(
            sum(each.scores(features) / len(stage) for stage in self.stages for each in stage)
        )

    def predict(self, features: Table) -> Array:
        return self.stages[0][0].from_scores(self.scores(features))

    def in_graph(self, table: GraphTable) -> Value:
        means = (
            total(each.scores_in_graph(table) for each in stage) / len(stage)
            for stage in self.stages
        )
        return self.stages[0][0].link.apply_in_graph(total(means))


@dataclass(frozen=True, kw_only=True)
class NextStage(Boosting):
    link: Link
    earlier: StagedModel

    def link_for(self, target: Target, data: Dataset) -> Link:
        return self.link

    def scores_to_start_from(self, table: Table) -> Array | None:
        return in_batches(self.earlier.scores, table) if self.earlier.stages else None


def can_be_staged(learner: Any, model: Any) -> bool:
    """A power's scale would not hold for a negative value in a later sample."""
    is_plain = type(learner) is Boosting and learner.target_power == 1
    return is_plain and isinstance(model, BoostingModel)


def parts_of(model: Any) -> list[Any]:
    """The models of each sample, or else the model itself."""
    return model.models if isinstance(model, MeanModel | StagedModel) else [model]
