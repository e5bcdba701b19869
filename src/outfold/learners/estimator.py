"""A user's scikit-learn estimator as a learner."""

import copy
import zlib
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from outfold.arrays import Array, count_rows, one_hot
from outfold.deferred import clone, config_context, get_tags, safe_indexing
from outfold.folds import Fold
from outfold.learners import early_stopping, inspection
from outfold.learners.contract import Allowance, Dataset, FoldFit
from outfold.target import Target

METHODS = ("predict_proba", "decision_function", "predict")


@dataclass
class EstimatorModel:
    """A fitted estimator whose outputs line up with all of the target's classes.

    It was shown `labels[i]` for the class at position `seen[i]`; a fold can lack some classes.
    """

    estimator: Any
    method: str
    width: int
    seen: Array | None = None
    labels: Array | None = None
    kernel_columns: Array | None = None

    @cached_property
    def regresses_classes(self) -> bool:
        """A regressor among classifiers is fitted to the classes' positions."""
        return self.seen is not None and inspection.regresses(self.estimator)

    def predict(self, features: Any, method: str | None = None) -> Array:
        method = method or self.method
        if self.kernel_columns is not None:
            features = safe_indexing(features, self.kernel_columns, axis=1)
        n_rows = count_rows(features)
        if self.seen is None or self.labels is None:
            return np.asarray(self.estimator.predict(features), dtype=float).reshape(n_rows, 1)
        if len(self.seen) == 1:
            return one_hot(np.repeat(self.seen, n_rows), self.width)
        if self.regresses_classes:
            # Scores that are linear in its value, and highest for the nearest class.
            positions = np.arange(self.width)
            scores = (
                np.reshape(self.estimator.predict(features), (n_rows, 1)) * positions
                - positions**2 / 2
            )
            return one_hot(scores.argmax(axis=1), self.width) if method == "predict" else scores
        return self.aligned(np.asarray(getattr(self.estimator, method)(features)), method)

    def aligned(self, output: Array, method: str) -> Array:
        """A classifier's output, with a column for each of the target's classes."""
        assert self.seen is not None and self.labels is not None
        if method == "predict":
            order = np.argsort(self.labels)
            found = order[np.searchsorted(self.labels, output.ravel(), sorter=order)]
            return one_hot(self.seen[found], self.width)
        if output.ndim == 1:
            output = np.column_stack([-output, output])
        if output.shape[1] != len(self.seen):
            raise ValueError(
                f"{method} gave {output.shape[1]} columns for {len(self.seen)} classes"
            )
        aligned = np.zeros((len(output), self.width))
        if method == "decision_function":
            aligned[:] = output.min(axis=1, keepdims=True) - 1
        aligned[:, self.seen] = output
        return aligned

    def follow_own_order(self) -> None:
        """Not every estimator sorts its classes as NumPy does: CatBoost puts "9" before "10"."""
        if self.seen is not None and self.labels is not None:
            places = {label: at for at, label in enumerate(self.labels.tolist())}
            own = np.asarray(getattr(self.estimator, "classes_", ())).tolist()
            if set(own) == places.keys():
                order = [places[label] for label in own]
                self.seen, self.labels = self.seen[order], self.labels[order]

    def own_labels(self, target: Target) -> Array:
        """The target as this estimator knows it."""
        if self.seen is not None and inspection.regresses(self.estimator):
            return target.values
        if self.seen is None or not inspection.needs_dense_labels(self.estimator):
            return target.labels
        positions = np.full(self.width, -1)
        positions[self.seen] = np.arange(len(self.seen))
        return positions[target.values]


@dataclass(frozen=True)
class EstimatorLearner:
    """Fit parameters with one entry per row are cut to each fold's rows."""

    estimator: Any
    method: str
    fit_params: dict[str, Any] = field(default_factory=dict)
    is_routed: bool = False  # they are as scikit-learn's metadata routing passes them
    foreign: ClassVar[bool] = True

    def routing(self) -> Any:
        return config_context(enable_metadata_routing=True) if self.is_routed else nullcontext()

    def params_of(self, rows: Array, n_rows: int) -> dict[str, Any]:
        return {
            key: safe_indexing(value, rows) if has_rows(value, n_rows) else copy.deepcopy(value)
            for key, value in self.fit_params.items()
        }

    def fit(self, data: Dataset, fold: Fold, allowance: Allowance) -> FoldFit:
        from sklearn.dummy import DummyClassifier

        model = self._unfitted_model(data.target, fold)
        labels = model.own_labels(data.target)

        def features_of(rows: Array) -> Any:
            part = safe_indexing(data.features, rows)
            columns = model.kernel_columns
            return part if columns is None else safe_indexing(part, columns, axis=1)

        estimator = model.estimator
        with inspection.limited_threads(estimator, allowance.threads), self.routing():
            if not len(fold.train):
                pass  # it is frozen
            elif model.seen is not None and len(model.seen) == 1:
                # Most classifiers refuse one class, and none could learn more than this.
                model.estimator = DummyClassifier().fit(fold.train, labels[fold.train])
            elif early_stopping.is_wanted(estimator, self.fit_params):
                train, watched = (
                    (features_of(rows), labels[rows], self.params_of(rows, len(labels)))
                    for rows in early_stopping.split(fold, data.target)
                )
                early_stopping.fit(estimator, train, watched)
            else:
                estimator.fit(
                    features_of(fold.train),
                    labels[fold.train],
                    **self.params_of(fold.train, len(labels)),
                )
            model.follow_own_order()
            if not len(fold.held_out):
                return FoldFit(model, np.empty((0, model.width)))
            return FoldFit(model, model.predict(safe_indexing(data.features, fold.held_out)))

    def _unfitted_model(self, target: Target, fold: Fold) -> EstimatorModel:
        model = EstimatorModel(clone(self.estimator), self.method, target.width)
        if (
            hasattr(self.estimator, "__sklearn_tags__")
            and get_tags(self.estimator).input_tags.pairwise
        ):
            model.kernel_columns = fold.train
        if target.classes is not None:
            model.seen = np.unique(target.values[fold.train])
            if inspection.is_frozen(self.estimator) and inspection.regresses(self.estimator):
                model.seen = np.arange(target.width)
            elif inspection.is_frozen(self.estimator):
                model.seen = _frozen_classes(self.estimator, target.classes)
            dense = inspection.needs_dense_labels(self.estimator)
            model.labels = np.arange(len(model.seen)) if dense else target.classes[model.seen]
        return model


def learner_for(
    name: str,
    estimator: Any,
    target: Target,
    *,
    seed: int,
    method: str = "auto",
    fit_params: dict[str, Any] | None = None,
    may_regress: bool = False,
    is_routed: bool = False,
) -> EstimatorLearner:
    """Check that an estimator can do what will be asked, then seed it and route its weights.

    With `is_routed`, the `fit_params` already hold any weights and groups that it wants.
    """
    inspection.check_is_estimator(name, estimator, target.is_regression, may_regress)
    offered = ["predict"] if target.is_regression else METHODS if method == "auto" else [method]
    found = next((each for each in offered if hasattr(estimator, each)), None)
    if found is None:
        raise ValueError(f"{name!r} has no {offered[-1]} method, which is needed here.")
    if not target.is_regression and inspection.regresses(estimator):
        found = "decision_function"
    if inspection.is_frozen(estimator):
        return EstimatorLearner(estimator, found)
    params = ({} if is_routed else _weights_and_groups(name, estimator, target)) | (
        fit_params or {}
    )
    estimator = inspection.fresh_copy(estimator)
    # Seeds follow names, so copies of one model differ and a new member changes no other.
    unseeded = {
        key: zlib.crc32(f"{seed} {name} {key}".encode()) >> 1
        for key, value in estimator.get_params().items()
        if key.rpartition("__")[2] == "random_state" and value is None
    }
    return EstimatorLearner(
        estimator.set_params(**unseeded) if unseeded else estimator, found, params, is_routed
    )


def _weights_and_groups(name: str, estimator: Any, target: Target) -> dict[str, Any]:
    params = {}
    if target.weights is not None and not inspection.declines(estimator, "sample_weight"):
        key = inspection.route_to_last_step(estimator, "sample_weight", or_any_keyword=True)
        if key is None:
            raise ValueError(
                f"{name!r} cannot take sample_weight: its fit method has no such parameter. "
                "Replace it, or fit without weights."
            )
        params[key] = target.weights
    if target.groups is not None and not inspection.declines(estimator, "groups"):
        key = inspection.route_to_last_step(
            estimator, "groups", inspection.splits_by_groups(estimator)
        )
        params |= {key: target.groups} if key else {}
    return params


def has_rows(value: Any, n_rows: int) -> bool:
    is_column = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
    return is_column and count_rows(value) == n_rows


def _frozen_classes(estimator: Any, classes: Array) -> Array:
    known = np.asarray(estimator.classes_)
    if not np.isin(known, classes).all():
        raise ValueError(f"it was fitted on classes {known.tolist()}, but y has {classes.tolist()}")
    return np.searchsorted(classes, known)
