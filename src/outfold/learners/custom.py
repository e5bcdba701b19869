"""A user's estimator in a search, on dense numbers unless it asks for the raw columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from outfold.arrays import Array
from outfold.columns.dense import DenseInputs, fit_dense_inputs
from outfold.columns.screening import Screen
from outfold.columns.table import Table
from outfold.deferred import clone
from outfold.folds import Fold
from outfold.learners.contract import Allowance, Dataset, FoldFit, Model
from outfold.learners.estimator import EstimatorLearner

_MOST_COLUMNS = 2000  # of each kind


@dataclass
class CustomModel:
    inputs: DenseInputs | None
    model: Model

    def predict(self, features: Table) -> Array:
        if self.inputs is None:
            return self.model.predict(features.raw)
        return self.model.predict(self.inputs.encode(features).astype(float))


@dataclass(frozen=True)
class CustomLearner:
    """`settings` are set on the estimator, with `prefix` before each name if it was wrapped."""

    learner: EstimatorLearner
    seed: int
    is_raw: bool = False
    prefix: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    foreign: ClassVar[bool] = True

    def all_settings(self) -> dict[str, Any]:
        own = self.learner.estimator.get_params().items()
        return {key.removeprefix(self.prefix): value for key, value in own} | {**self.settings}

    def fit(self, data: Dataset, fold: Fold, allowance: Allowance) -> FoldFit:
        table, target = data.features, data.target
        settings = {self.prefix + name: value for name, value in self.settings.items()}
        estimator = clone(self.learner.estimator).set_params(**settings)
        inputs, matrix = None, table.raw
        if not self.is_raw:
            screen = Screen(table, partial(data.ranking, fold.train))
            columns = screen.numbers(_MOST_COLUMNS), screen.categories(_MOST_COLUMNS)
            inputs, train = fit_dense_inputs(
                table.take(fold.train), target.take(fold.train), *columns, seed=self.seed
            )
            matrix = np.zeros((len(table), train.shape[1]))
            matrix[fold.train] = train
            matrix[fold.held_out] = inputs.encode(table.take(fold.held_out))
        learner = replace(self.learner, estimator=estimator)
        fit = learner.fit(Dataset(matrix, target), fold, allowance)
        return FoldFit(CustomModel(inputs, fit.model), fit.held_out)
