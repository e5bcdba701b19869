"""A learner that starts from a linear model, which carries sums and trends beyond the data."""

from dataclasses import dataclass, replace
from typing import Any

from outfold.arrays import Array
from outfold.columns.in_graph import GraphTable
from outfold.columns.table import Table
from outfold.folds import Fold
from outfold.graph import Value, total
from outfold.learners.builtin import PROGRESS, BuiltIn
from outfold.learners.contract import Allowance, Dataset, FoldFit, Model
from outfold.learners.linear import Linear


@dataclass
class ResidualModel:
    start: Model
    rest: Model

    def predict(self, features: Table) -> Array:
        return self.start.predict(features) + self.rest.predict(features)

    def in_graph(self, table: GraphTable) -> Value:
        parts: Any = self.start, self.rest
        return total(each.in_graph(table) for each in parts)


def fit_on_residuals(learner: BuiltIn, data: Dataset, fold: Fold, allowance: Allowance) -> FoldFit:
    """For a numeric target: fit least squares, and then `learner` to what that leaves."""
    linear = Linear(method="ridge", seed=learner.seed, most_rows=learner.most_rows)
    start, values = linear.fit(data, fold, allowance), data.target.values.copy()
    values[fold.train] -= start.model.predict(data.features.take(fold.train))[:, 0]
    values[fold.held_out] -= start.held_out[:, 0]
    left = replace(data.target, values=values, is_never_negative=False)
    rest = learner.fit(replace(data, target=left), fold, allowance)
    learnt = rest.learnt | {PROGRESS: min(start.learnt[PROGRESS], rest.learnt[PROGRESS])}
    return FoldFit(ResidualModel(start.model, rest.model), start.held_out + rest.held_out, learnt)
