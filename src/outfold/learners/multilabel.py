"""A user's classifier that learns every label in one fit."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from outfold.arrays import Array, one_hot
from outfold.deferred import clone, get_tags, safe_indexing
from outfold.folds import Fold
from outfold.learners import early_stopping, inspection
from outfold.learners.contract import Allowance, Dataset, FoldFit
from outfold.learners.estimator import EstimatorLearner
from outfold.sharing import shared


@dataclass
class LabelModel:
    """One label's part of a fitted estimator, which the other labels' stacks share."""

    estimator: Any
    method: str
    position: int

    def predict(self, features: Any) -> Array:
        every = shared(lambda: self.of_every_label(features), self.estimator, features)
        return self.as_two_classes(every[:, self.position])

    def of_every_label(self, features: Any) -> Array:
        """Estimators give a column for each label, or else a matrix for each."""
        output = getattr(self.estimator, self.method)(features)
        if isinstance(output, list):
            output = np.column_stack([each[:, -1] for each in output])
        return np.asarray(output, float)

    def as_two_classes(self, column: Array) -> Array:
        if self.method == "predict":
            return one_hot(column.astype(int), 2)
        return np.column_stack([(self.method == "predict_proba") - column, column])


@dataclass(frozen=True)
class MultiLabelLearner:
    """Its held-out predictions have a column for each label."""

    learner: EstimatorLearner
    labels: Array
    foreign: ClassVar[bool] = True

    def fit(self, data: Dataset, fold: Fold, allowance: Allowance) -> FoldFit:
        learner = self.learner
        model = LabelModel(clone(learner.estimator), learner.method, 0)
        with inspection.limited_threads(model.estimator, allowance.threads), learner.routing():
            params = learner.params_of(fold.train, len(self.labels))
            model.estimator.fit(
                safe_indexing(data.features, fold.train), self.labels[fold.train], **params
            )
            if not len(fold.held_out):
                return FoldFit(model, self.labels[:0].astype(float))
            return FoldFit(model, model.of_every_label(safe_indexing(data.features, fold.held_out)))


def learns_every_label(learner: EstimatorLearner) -> bool:
    """A chain or a wrapper of single labels says so too, and needs them all."""
    step = inspection.last_step(learner.estimator)[1]
    if inspection.is_frozen(step) or not hasattr(step, "__sklearn_tags__"):
        return False
    tags = get_tags(step)
    can = tags.classifier_tags and (
        tags.classifier_tags.multi_label or not tags.target_tags.single_output
    )
    return bool(
        can
        and not tags.input_tags.pairwise
        and not early_stopping.is_wanted(learner.estimator, learner.fit_params)
    )
