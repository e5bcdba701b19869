"""A user's estimator in a search, where it gets dense numbers in place of the raw columns."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from outfold.arrays import Array
from outfold.columns.dense import DenseInputs, fit_dense_inputs
from outfold.columns.table import Table
from outfold.folds import Fold
from outfold.learners.contract import Allowance, Dataset, FoldFit, Model
from outfold.learners.estimator import EstimatorLearner


@dataclass
class EncodedModel:
    inputs: DenseInputs
    model: Model

    def predict(self, features: Table) -> Array:
        return self.model.predict(self.inputs.encode(features).astype(float))


@dataclass(frozen=True)
class EncodedLearner:
    learner: EstimatorLearner
    seed: int
    foreign: ClassVar[bool] = True

    def fit(self, data: Dataset, fold: Fold, allowance: Allowance) -> FoldFit:
        table, target = data.features, data.target
        inputs, train = fit_dense_inputs(
            table.take(fold.train), target.take(fold.train), seed=self.seed
        )
        matrix = np.zeros((len(table), train.shape[1]))
        matrix[fold.train], matrix[fold.held_out] = train, inputs.encode(table.take(fold.held_out))
        fit = self.learner.fit(Dataset(matrix, target), fold, allowance)
        return FoldFit(EncodedModel(inputs, fit.model), fit.held_out)
