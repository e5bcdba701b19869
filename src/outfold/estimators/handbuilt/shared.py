"""What stacks and blends of the user's own estimators share."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from outfold.arrays import Array, count_rows
from outfold.columns.copies import describe_copies, find_copies, tables_to_compare
from outfold.columns.frames import as_frame, has_names, records_as_frame
from outfold.columns.originals import Originals
from outfold.combiners.features import meta_features
from outfold.combiners.meta_learner import default_meta_learner
from outfold.combiners.nonnegative import NonNegative
from outfold.combiners.pool import Combiner
from outfold.estimators import exposure, members
from outfold.estimators.assessed import rows_to_probe
from outfold.estimators.base import Standing
from outfold.estimators.exporting import Exportable
from outfold.estimators.saved import Saved
from outfold.estimators.stored import GivenMembers
from outfold.execution.batch import run_all
from outfold.execution.tasks import Task
from outfold.figures import some_of
from outfold.folds import Fold, refit_fold
from outfold.learners.contract import Dataset
from outfold.learners.estimator import METHODS, EstimatorLearner, learner_for
from outfold.learners.family import IN_ESTIMATORS
from outfold.metrics.for_classes import ACCURACY
from outfold.metrics.lookup import default_metric
from outfold.notices import warn
from outfold.oof import Bag, OutOfFold, gather
from outfold.store.shelf import Shelf
from outfold.target import Target, read_target

if TYPE_CHECKING:
    from outfold.files.later import Expected

Learners = dict[str, EstimatorLearner]
_FINAL = "final_estimator"


class HandBuilt(Saved):
    estimators: Any
    final_estimator: Any
    stack_method: str
    passthrough: bool
    n_jobs: int | None
    verbose: int
    _times: Array | None = None
    _layers: list[dict[str, Bag]]
    _originals: Originals | None
    _is_whole: bool

    def _fit_members(self, data: Dataset, layers: list[Learners], reserves: Learners) -> None:
        """Call `_add_layer` once per layer."""
        raise NotImplementedError

    def _splits_at_random(self) -> bool:
        return True

    def _reserves(self) -> members.Layer:
        return []

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **fit_params: Any
    ) -> Self:
        """Fit the members, then the combiner on rows that they did not see.

        Parameters
        ----------
        X : array, sparse matrix, pandas or polars frame
        y : one label or value per row
        sample_weight : one weight per row, optional
            For the members, the combiner and every score.
        groups : one label per row, optional
            No group is on both sides of a split.
        **fit_params
            ``member__parameter=value``. A value with one entry per row is cut to each fold's rows.
        """
        X = indexable(X)
        self._forget_fit()
        target = read_target(
            y,
            count_rows(X),
            classify=is_classifier(self),
            sample_weight=sample_weight,
            groups=groups,
        )
        self._begin_fit(target, X.index if isinstance(X, pd.DataFrame | pd.Series) else None, X, y)
        validate_data(self, X, skip_check_array=True)
        *layers, reserves = self._make_learners(target, fit_params)
        self._given_groups = target.groups  # estimators get only those, not groups of copies
        if target.groups is None and self._splits_at_random():
            target = _with_copies_grouped(X, target)
        is_table = len(getattr(X, "shape", ())) == 2
        self._originals, self._is_whole = Originals.of(X) if is_table else None, True
        self._passed_through = _own_copy(X) if self.passthrough else None
        methods = {name: learner.method for name, learner in layers[-1].items()}
        if not reserves:
            self._combiner(OutOfFold({}, methods, target))
        self._layers = []
        self._tables: list[OutOfFold] = []
        self._standings = []
        self._fold_models: dict[str, Bag] = {}  # of one fold, for explanations
        self._fit_members(Dataset(X, target), layers, reserves)
        self._score_members()
        self._fit_combiner()
        return self

    def _make_learners(self, target: Target, fit_params: dict[str, Any]) -> list[Learners]:
        if self.stack_method not in ("auto", *METHODS):
            raise ValueError(f"stack_method must be 'auto' or one of {METHODS}.")
        groups = [*members.as_layers(self.estimators), self._reserves()]
        names = [name for group in groups for name, _ in group]
        members.check_names(names, self.get_params(deep=False))
        routed = members.split_fit_params(fit_params, [*names, _FINAL])
        self._final_fit_params = routed[_FINAL]
        learners = [
            {
                name: learner_for(
                    name,
                    estimator,
                    target,
                    seed=self._seed,
                    method=self.stack_method,
                    fit_params=routed[name],
                )
                for name, estimator in members.without_dropped(group)
            }
            for group in groups
        ]
        if not all(learners[:-1]):
            raise ValueError("Every member of a layer is 'drop'. Keep at least one.")
        return learners

    def _add_layer(
        self, data: Dataset, learners: Learners, folds: list[Fold], refit_on: Array | None = None
    ) -> None:
        # Refits go first, as they are the longest fits.
        plan = [] if refit_on is None else [(len(folds), refit_fold(refit_on, folds[0].ordered))]
        plan += enumerate(folds)
        tasks = [
            Task(name, n, learner, fold) for name, learner in learners.items() for n, fold in plan
        ]
        shelf = None if (store := self._open_store()) is None else Shelf(store, data, folds)
        results = iter(run_all(tasks, data, self.n_jobs, self.client, shelf))
        self._folds = folds
        bags, predictions = {}, {}
        probed = len(folds) - 1 if folds[0].ordered else 0
        if not self._layers:
            self._keep_held_out(data, folds[probed])
        for name in learners:
            fits, seconds = zip(*(next(results) for _ in plan), strict=True)
            bags[name] = Bag([fit.model for fit in (fits if refit_on is None else fits[:1])])
            predictions[name] = gather(zip(folds, fits[-len(folds) :], strict=True), data.target)
            layer = len(self._layers) + 1
            ended = sum(seconds, sum(each.fit_seconds for each in self._standings))
            standing = Standing(name, np.nan, len(fits), sum(seconds), layer=layer, ended=ended)
            self._standings.append(standing)
            self._fold_models[name] = Bag([fits[probed - len(folds)].model])
            if self.verbose:
                print(f"{name}: {len(fits)} fits in {sum(seconds):.2f} s", file=sys.stderr)
        methods = {name: learner.method for name, learner in learners.items()}
        self._layers.append(bags)
        self._table = OutOfFold(predictions, methods, data.target, self._times)
        self._tables.append(self._table)

    def _keep_held_out(self, data: Dataset, fold: Fold) -> None:
        X, self._held_out = data.features, None
        if len(getattr(X, "shape", ())) == 2 and not get_tags(self).input_tags.pairwise:
            rows = rows_to_probe(fold, data.target, 1 if sparse.issparse(X) else max(X.shape[1], 1))
            self._held_out = (_safe_indexing(X, rows), rows) if len(rows) else None

    def _with_fold_models(self) -> Self:
        layers = [{name: self._fold_models[name] for name in layer} for layer in self._layers]
        return self._copy_with(_layers=layers)

    def _used_columns(self) -> dict[str, int]:
        assert self._held_out is not None
        X = self._held_out[0]
        names = getattr(X, "columns", [f"x{position}" for position in range(X.shape[1])])
        return {str(name): position for position, name in enumerate(names)}

    def _singles(self) -> OutOfFold:
        outputs = {name: each for table in self._tables for name, each in table.predictions.items()}
        return replace(self._table, predictions=outputs)

    def _layer_names(self) -> list[list[str]]:
        return [*map(list, self._layers[:-1]), self._combination.members]

    def _score_members(self) -> None:
        """Pick a metric that members and combiner can all be scored by, and score the members."""
        target = self._table.target
        methods = {method for table in self._tables for method in table.methods.values()}
        has_probabilities = methods == {"predict_proba"} and hasattr(self, "predict_proba")
        counts_votes = getattr(self.final_estimator, "voting", None) == "hard"
        is_smooth = target.is_regression or (has_probabilities and not counts_votes)
        self._metric = default_metric(target) if is_smooth else ACCURACY
        scores = {
            name: self._metric.score(table.target, values)
            for table in map(OutOfFold.usable, self._tables)
            if len(table.target)
            for name, values in table.predictions.items()
        }
        self._standings = [
            replace(each, score=scores.get(each.name, np.nan)) for each in self._standings
        ]

    def _combiner(self, table: OutOfFold) -> Combiner | EstimatorLearner:
        chosen, target = self.final_estimator, table.target
        if chosen is None:
            are_poolable = target.is_regression or set(table.methods.values()) == {"predict_proba"}
            if are_poolable and self._passed_through is None:
                return NonNegative()
            chosen = default_meta_learner(target.is_regression, self._passed_through)
        if isinstance(chosen, Combiner):
            chosen.check(table.methods, target.is_regression)
            return chosen
        params, target = self._final_fit_params, replace(target, groups=self._given_groups)
        return learner_for(_FINAL, chosen, target, seed=self._seed, fit_params=params)

    def _meta_inputs(self, X: Any, members: list[str]) -> tuple[Mapping[str, Array], Any]:
        originals = self._originals
        if originals and originals.names and has_names(X) and isinstance(X, dict | list):
            frame = as_frame(records_as_frame(X, list(map(str, originals.names))))
            X = originals.restore(frame[originals.names])
        X = features = indexable(X)
        if getattr(X, "ndim", 2) == 1 and hasattr(self, "n_features_in_"):
            raise ValueError("X is flat, but the model was fitted on a table. Reshape your data.")
        validate_data(self, X, skip_check_array=True, reset=False)
        columns = None if self._passed_through is None else X
        classes = self._classes
        for layer in self._layers[:-1]:
            outputs = {name: bag.predict(features) for name, bag in layer.items()}
            features = meta_features(outputs, classes, columns)
        return {name: self._layers[-1][name].predict(features) for name in members}, columns

    def recombine(self, final_estimator: Any = None) -> Self:
        """A new fitted ensemble with another combiner. No member is fitted again."""
        self._check_has_table(ValueError)
        twin = self._copy_with(final_estimator=final_estimator, _final_fit_params={})
        twin._score_members()
        twin._fit_combiner()
        return twin

    @property
    def oof_predictions_(self) -> dict[str, Any]:
        """By member name, in input order. A row that was never held out is NaN."""
        self._check_has_table(AttributeError)
        return {
            name: self._as_given(values, table.methods[name])
            for table in self._tables
            for name, values in table.predictions.items()
        }

    @property
    def named_estimators_(self) -> dict[str, list[Any]]:
        """By member name, the fitted copies that predict new rows."""
        check_is_fitted(self)
        return _estimators_of({name: bag for layer in self._layers for name, bag in layer.items()})

    def _to_export(self) -> Exportable:
        rows = np.arange(len(self._table.target))
        return Exportable(self._table, self._folds, rows, len(rows), self._index)

    def _candidates_on(self, X: Any, names: list[str]) -> dict[str, Array]:
        return dict(self._meta_inputs(X, names)[0])

    def _member_answers(self, X: Any) -> dict[str, Array]:
        return self._candidates_on(X, self._combination.members)

    def _held_data(self) -> list[str]:
        names = some_of([name for layer in self._layer_names() for name in layer])
        levels = list(self._originals.levels) if self._originals else []
        repeated = [f"the common levels: {some_of(levels)}"] if levels else []
        return [exposure.ALWAYS, *repeated, f"{IN_ESTIMATORS}: {names}"]

    def _column_notes(self) -> list[list[str]]:
        kinds = self._originals.kinds_by_name() if self._originals else {}
        return [[name, kind, ""] for name, kind in kinds.items()]

    def _expected(self) -> "Expected":
        from outfold.files.later import Expected

        check_is_fitted(self)
        if (originals := self._originals) is None:
            raise ValueError("This model was not fitted on a table, so no file can be read for it.")
        classes = None if self._classes is None else self._classes.tolist()
        are_named = originals.container == "frame"
        return Expected(
            originals.kinds_by_name(), originals.levels, classes, are_named, self._reading
        )

    def _predict_read(self, frame: pd.DataFrame, method: str) -> tuple[Array, dict[str, str]]:
        assert self._originals is not None
        return self._predict_matrix(self._originals.restore(frame), method), {}

    def _stored_members(self) -> GivenMembers:
        layers = [
            {name: layer[name] for name in names}
            for layer, names in zip(self._layers, self._layer_names(), strict=True)
        ]
        combiner = self.final_estimator if isinstance(self.final_estimator, Combiner) else None
        names = self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None
        is_whole = self._is_whole and len(layers[-1]) == len(self._layers[-1])
        return GivenMembers(layers, combiner, self._originals, names, is_whole)

    @classmethod
    def _with_members(cls, settings: dict[str, Any], members: GivenMembers) -> Self:
        model = cls(**settings | {"estimators": [], "final_estimator": members.combiner})
        model._layers, model._originals = members.layers, members.originals
        model._is_whole, model._kept = members.is_whole, {}
        model._passed_through = True if model.passthrough else None
        layers = [
            [(name, clone(fitted[0])) for name, fitted in _estimators_of(layer).items()]
            for layer in members.layers
        ]
        model.estimators = layers[0] if len(layers) == 1 else layers
        if members.originals is not None:
            model.n_features_in_ = members.originals.width
        if members.feature_names is not None:
            model.feature_names_in_ = np.array(members.feature_names, dtype=object)
        return model

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = super().get_params(deep)
        for name, member in members.by_name(self.estimators).items() if deep else ():
            params.setdefault(name, member)
            if hasattr(member, "get_params") and not isinstance(member, type):
                params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.estimators = params.pop("estimators", self.estimators)
        names = members.by_name(self.estimators).keys() & params.keys()
        if names:
            replacements = {name: params.pop(name) for name in names}
            self.estimators = members.with_replaced(self.estimators, replacements)
        super().set_params(**params)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        parts = list(members.by_name(self.estimators).values())
        if self.passthrough:
            parts.append(self.final_estimator)
        inputs = [get_tags(part).input_tags for part in parts if isinstance(part, BaseEstimator)]
        for tag in ("sparse", "allow_nan", "string"):
            setattr(tags.input_tags, tag, all(getattr(each, tag) for each in inputs))
        for tag in ("positive_only", "pairwise"):
            setattr(tags.input_tags, tag, any(getattr(each, tag) for each in inputs))
        return tags


def _with_copies_grouped(X: Any, target: Target) -> Target:
    copies = next(map(find_copies, tables_to_compare(X)), None)
    if copies is not None:
        warn(describe_copies(copies))
    return replace(target, groups=copies)


def _estimators_of(bags: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {name: [model.estimator for model in bag.models] for name, bag in bags.items()}


def indexable(X: Any) -> Any:
    """X in a form whose rows can be picked. Frames stay frames, and the members check the rest."""
    if sparse.issparse(X):
        return X.tocsr()
    if hasattr(X, "shape") or isinstance(X, list):
        return X
    if hasattr(X, "collect"):
        raise TypeError("X is a lazy frame. Call .collect() on it first.")
    return np.asarray(X)


def _own_copy(X: Any) -> Any:
    """`recombine` and `estimate_` read X again later, when the caller may have changed it."""
    return X.copy() if hasattr(X, "copy") else X
