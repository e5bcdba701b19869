"""What a stack of classifiers, and a stack of regressors, each add to the shared interface."""

from functools import partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_consistent_length
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.metaestimators import available_if

from outfold.arrays import Array
from outfold.assessment.conformal import ends_of
from outfold.assessment.operating_point import OperatingPoint
from outfold.combiners.combiner import Combiner
from outfold.combiners.decision import with_class_factors
from outfold.combiners.features import meta_features
from outfold.combiners.meta_learner import MetaModel
from outfold.combiners.rules import Rule
from outfold.ensemble import deciding
from outfold.ensemble.choice import FINAL
from outfold.ensemble.predictor import Predictor, leaves_it_to_meta_learner
from outfold.ensemble.saved import SavedAssessment
from outfold.ensemble.uncertainty import Quantiles
from outfold.estimators.base import Ensemble
from outfold.estimators.by_target import (
    as_model,
    for_each_target,
    known_targets,
    of_classes,
    side_by_side,
)
from outfold.partitions.predicting import lazily
from outfold.partitions.source import is_partitioned

_LEAST_SCORE = 1e-300
_ONE_DEVIATION = 0.682689492137  # the share of a normal distribution within it


def _combiner_has(method: str) -> Any:
    def check(ensemble: Ensemble) -> bool:
        chosen = ensemble.final_estimator
        return chosen is None or isinstance(chosen, Combiner | str) or bool(getattr(chosen, method))

    return available_if(check)


def _by_meta_learner(model: Ensemble, X: Any, params: dict[str, Any]) -> Any:
    """What its `predict` gives with these parameters."""
    predictor = model.predictor_
    if not isinstance(combination := predictor.combination, MetaModel):
        raise TypeError(f"predict got {sorted(params)}, which only a meta-learner could take.")
    if get_config()["enable_metadata_routing"] and hasattr(model, "estimators"):
        params = process_routing(model, "predict", **params)[FINAL]["predict"]
    outputs, columns = predictor.members.outputs(predictor.members.encode(X), combination.members)
    features = meta_features(outputs, combination.classes, columns)
    return combination.model.estimator.predict(features, **params)


def _beside_truth(model: Ensemble, X: Any, y: Any, weights: Any) -> list[tuple[Array, ...]]:
    """For each of several targets: a mask of the rows that have it, and their truth and guesses."""
    columns, guesses = known_targets(model.targets_, y), cast(Any, model).predict(X)
    found: list[tuple[Array, ...]] = []
    for name, own in zip(model.targets_, guesses.T, strict=True):
        if name in columns:
            check_consistent_length(own, columns[name], weights)
            is_known = columns[name].notna().to_numpy()
            found.append((is_known, columns[name][is_known].to_numpy(), own[is_known]))
    return found


def _empty_frame(columns: Any) -> pd.DataFrame:
    """Dask writes Parquet only if the columns' names are strings."""
    return pd.DataFrame(columns=list(map(str, columns)), dtype=float)


def _refuse_in_parts(X: Any, what: str, instead: str) -> None:
    if is_partitioned(X):
        raise ValueError(
            f"{what} cannot be used on a Dask table. Use {instead}, or `compute()` the table first."
        )


class Classifier(ClassifierMixin, Ensemble):
    @for_each_target(side_by_side, shares=True)
    def predict(self, X: Any, **predict_params: Any) -> Array:
        """The class of each row, in the labels given to `fit`. Parameters go to a meta-learner."""
        predictor = self._predictor
        if predict_params:
            _refuse_in_parts(X, f"`{next(iter(predict_params))}`", "`predict` without it")
        if is_partitioned(X):
            labels = pd.Series(np.asarray(self.classes_), name="prediction")
            return lazily(X, predictor, Predictor.predict, labels[:0])
        if not predict_params:
            return predictor.predict(X, self.n_jobs)
        if predictor.decision.class_factors is not None:
            raise TypeError(
                "With a threshold of its own, the stack does not ask its meta-learner to predict."
            )
        named = _by_meta_learner(self, X, predict_params)
        return predictor.decision(
            cast(MetaModel, predictor.combination).model.aligned(named, "predict")
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Of several targets, a row is right if all that are not blank are right."""
        if "targets_" not in self.__dict__:
            return float(super().score(X, y, sample_weight))
        parts = _beside_truth(self, X, y, sample_weight)
        counts = np.any([is_known for is_known, _, _ in parts], axis=0)
        is_right = counts.copy()
        for is_known, truth, guesses in parts:
            is_right[is_known] &= truth == guesses
        weights = counts if sample_weight is None else counts * np.asarray(sample_weight)
        return float(np.average(is_right, weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    @for_each_target()
    def threshold_(self) -> float:
        """With two classes, `predict` names the second where its probability is above this."""
        decision = self._predictor.decision
        if len(self.classes_) != 2:
            raise AttributeError("Only a model of two classes has a threshold_.")
        predictor = self.predictor_
        if predictor.has_probabilities and leaves_it_to_meta_learner(
            predictor.combination, decision.class_factors
        ):
            point = self.assessment_.operating_point
            if point is not None and point.threshold is None:
                raise AttributeError("The threshold is that of final_estimator_.")
        return decision.threshold

    @property
    @for_each_target()
    def decision_(self) -> OperatingPoint:
        """The decision rule, and the expected `precision`, `recall`, share `flagged` and `cost`."""
        return cast(OperatingPoint, self._assessment.operating_point)

    @for_each_target(as_model)
    def with_decision(
        self,
        threshold: float | None = None,
        costs: Any = None,
        precision: float | None = None,
        recall: float | None = None,
        *,
        positive: Any = None,
    ) -> Self:
        """A new model that names its classes by another rule. Give one of the first four.

        Parameters
        ----------
        threshold : float, optional
            Name the positive class where its probability is above this. A loaded model takes
            only this, as the others are chosen on the out-of-fold predictions.
        costs : matrix, frame or dict of dicts, optional
            The cost of each outcome, with a row for each true class and a column for each
            predicted one, in the order of `classes_`. It also serves more than two classes.
        precision, recall : float, optional
            The least that is wanted; the other is made as high as it can be. If it cannot be
            met, the error gives the best that can.
        positive : class label, optional
            The class to flag. By default that of any earlier rule, or the second of `classes_`.

        Returns
        -------
        A fitted estimator of this class, whose `decision_` has the expected figures.
        """
        assessment = self._assessment
        wanted = {"threshold": threshold, "costs": costs, "precision": precision, "recall": recall}
        if positive is None and (earlier := self.predictor_.decision.rule) is not None:
            positive = earlier.positive
        rule = Rule.checked(self.classes_, positive, **wanted)
        if not isinstance(assessment, SavedAssessment):
            return self._holding(assessment.stack, self.max_latency_ms, rule)
        return self._with(*deciding.decided_without_rows(self.predictor_, assessment, rule))

    @_combiner_has("predict_proba")  # type: ignore[untyped-decorator]
    @for_each_target(of_classes, shares=True)
    def predict_proba(self, X: Any) -> Array:
        """One column per class, in the order of `classes_`."""
        predictor = self._predictor
        if is_partitioned(X):
            answer = partial(Predictor.outputs, method="predict_proba")
            return lazily(X, predictor, answer, _empty_frame(self.classes_))
        return predictor.outputs(X, "predict_proba", self.n_jobs)

    @_combiner_has("predict_proba")  # type: ignore[untyped-decorator]
    @for_each_target(shares=True)
    def predict_set(self, X: Any, coverage: float = 0.9) -> list[list[Any]]:
        """For each row, likeliest first, classes that hold the true one in `coverage` of rows."""
        _refuse_in_parts(X, "`predict_set`", "`predict_proba`")
        probabilities = self.predict_proba(X)
        return self.predictor_.decision.sets(probabilities, self.assessment_.conformal, coverage)

    @_combiner_has("decision_function")  # type: ignore[untyped-decorator]
    @for_each_target(of_classes, shares=True)
    def decision_function(self, X: Any) -> Array:
        """A meta-learner's decision values, or else logarithms of the probabilities.

        Two classes get one value for each row: the log-odds, less those of the threshold.
        """
        predictor = self._predictor
        _refuse_in_parts(X, "`decision_function`", "`predict_proba`")
        if leaves_it_to_meta_learner(predictor.combination, predictor.decision.class_factors):
            values = predictor.outputs(X, "decision_function", self.n_jobs)
            return values[:, 1] if values.shape[1] == 2 else values
        scores = with_class_factors(self.predict_proba(X), predictor.decision.class_factors)
        logs = np.log(np.maximum(scores, _LEAST_SCORE))
        return np.asarray(logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs)


class Regressor(RegressorMixin, Ensemble):
    @for_each_target(side_by_side, shares=True)
    def predict(self, X: Any, **predict_params: Any) -> Any:
        """The value of each row. Parameters go to a meta-learner.

        A built-in combiner takes `return_std=True`, and adds half the width of a 68% interval.
        """
        predictor = self._predictor
        if asked := [name for name, value in predict_params.items() if value is not False]:
            _refuse_in_parts(X, f"`{asked[0]}`", "`predict_interval`")
        if is_partitioned(X):
            return lazily(
                X, predictor, Predictor.predict, pd.Series(dtype=float, name="prediction")
            )
        if not isinstance(predictor.combination, MetaModel) and predict_params.pop(
            "return_std", False
        ):
            return self.predict(X, **predict_params), np.ptp(
                self.predict_interval(X, _ONE_DEVIATION), axis=1
            ) / 2
        return (
            _by_meta_learner(self, X, predict_params)
            if predict_params
            else predictor.predict(X, self.n_jobs)
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². Of several targets, its mean, with each scored on the rows where it is not blank."""
        if "targets_" not in self.__dict__:
            return float(super().score(X, y, sample_weight))
        scores = []
        for is_known, truth, guesses in _beside_truth(self, X, y, sample_weight):
            weights = None if sample_weight is None else np.asarray(sample_weight)[is_known]
            scores.append(r2_score(truth, guesses, sample_weight=weights))
        return float(np.mean(scores))

    @for_each_target(side_by_side, shares=True)
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """A low and a high column, between which the true value lies in `coverage` of new rows."""
        ends: Any = self.predict_quantiles(X, ends_of(coverage))
        return (
            ends.rename(columns=dict(zip(ends.columns, ["low", "high"], strict=True)))
            if is_partitioned(X)
            else ends
        )

    @for_each_target(side_by_side, shares=True)
    def predict_quantiles(self, X: Any, levels: Any = (0.1, 0.5, 0.9)) -> Array:
        """For each row, the values that its truth is at or below with these chances.

        They come from the held-out errors, are further apart for rows like those that were hard to
        predict, and never cross.

        Parameters
        ----------
        X : rows with the training columns
        levels : shares between 0 and 1

        Returns
        -------
        array
            A column for each level, in the order given.
        """
        predictor, quantiles = self._predictor, Quantiles.of(self._assessment, levels)
        if is_partitioned(X):
            return lazily(X, predictor, quantiles.of_rows, _empty_frame(np.atleast_1d(levels)))
        return quantiles.of_rows(predictor, X, self.n_jobs)
