"""Fitting the user's own estimators fold by fold, for stacks and blends alike."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import validate_data

from outfold import sparse
from outfold.arrays import Array, count_rows
from outfold.columns.containers import indexable
from outfold.columns.formats import Reading
from outfold.columns.originals import Originals
from outfold.ensemble.candidates import (
    CandidateRecord,
    Candidates,
    InputRows,
    Origin,
    index_of,
    name_of,
    rows_to_probe,
    rows_to_sample,
)
from outfold.ensemble.choice import FINAL, CombinerChoice
from outfold.ensemble.combining import Combining, Stack, combine
from outfold.ensemble.user_members import UserMembers
from outfold.ensemble.variants import NO_ROWS_TO_TIME
from outfold.estimators import members
from outfold.estimators.handbuilt.joint import Joint, Part, Split
from outfold.estimators.handbuilt.routing import routed_to_members
from outfold.estimators.handbuilt.running import run_learners, with_copies_grouped
from outfold.estimators.parameters import seed_of
from outfold.folds import Fold, refit_fold
from outfold.learners.contract import Dataset
from outfold.learners.estimator import METHODS, EstimatorLearner, has_rows, learner_for
from outfold.metrics.lookup import find_metric
from outfold.oof import Bag, OutOfFold, gather
from outfold.several_targets import target_columns
from outfold.target import Target, read_target

Learners = dict[str, EstimatorLearner]


def loops_of(
    model: Any,
    X: Any,
    y: Any,
    weights: Any,
    groups: Any,
    fit_params: dict[str, Any],
    reserves: members.Layer,
    splits_at_random: bool,
) -> Iterator[FoldLoop]:
    """One for each target. The first has any notes on what they share."""
    if (columns := target_columns(y)) is None:
        yield FoldLoop(model, X, y, weights, groups, fit_params, reserves, splits_at_random)
        return
    joint = Joint(model, X, columns, weights, groups, splits_at_random)
    for part in joint.parts():
        params = {
            key: part.of_rows(each) if has_rows(each, part.count) else each
            for key, each in fit_params.items()
        }
        X, weights, own_groups = map(
            part.of_rows, (joint.data.features, joint.given.weights, groups)
        )
        yield FoldLoop(
            model, X, part.y, weights, own_groups, params, reserves, splits_at_random, part
        )


class FoldLoop:
    """One fit of a hand-built `model`, which calls `add_layer` for each layer and then `finish`."""

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        weights: Any,
        groups: Any,
        fit_params: dict[str, Any],
        reserves: members.Layer,
        splits_at_random: bool,
        part: Part | None = None,
    ) -> None:
        """With a `part`, y is one of several targets, and the rows are those that have it."""
        X, classify = indexable(X), is_classifier(model)
        target = read_target(
            y, count_rows(X), classify=classify, sample_weight=weights, groups=groups
        )
        self._model, self._target_name = model, name_of(y)
        self._part, self.name = part, None if part is None else part.name  # of one of several
        self.seed = seed_of(model.random_state, model.store)
        # The default folds are the same in every fit, as scikit-learn's are.
        self.split_seed = 0 if model.random_state is None and splits_at_random else self.seed
        validate_data(model, X, skip_check_array=True)
        (*self.learners, self.reserves), for_final = self._make_learners(
            target, reserves, fit_params, groups
        )
        self.choice = CombinerChoice(
            Origin.FOLD_LOOP,
            model.final_estimator,
            None if model.metric is None else find_metric(model.metric, target),
            self.seed,
            passed_through=_own_copy(X) if model.passthrough else None,
            fit_params=for_final,
            groups=target.groups,
        )
        if part is None:
            target, self.notes = with_copies_grouped(X, target, splits_at_random)
        else:
            target, self.notes = (
                replace(target, groups=part.of_rows(part.joint.data.target.groups)),
                part.joint.notes * (not part.position),
            )
        self.data = Dataset(X, target)
        self._originals = Originals.of(X) if len(getattr(X, "shape", ())) == 2 else None
        if model.max_latency_ms is not None and not self._has_rows():
            raise ValueError(NO_ROWS_TO_TIME)
        if not self.reserves:  # so that a combiner or metric that cannot work costs no fits
            methods = [
                {name: each.method for name, each in layer.items()} for layer in self.learners
            ]
            self.choice.combiner(OutOfFold({}, methods[-1], target))
            self.choice.metric_for([OutOfFold({}, each, target) for each in methods])
        self.layers: list[dict[str, Bag]] = []
        self.tables: list[OutOfFold] = []
        self.records: list[CandidateRecord] = []
        self._fold_models: dict[str, Bag] = {}
        self._held_out: tuple[Any, Array] | None = None
        self._sample = None

    def _make_learners(
        self, target: Target, reserves: members.Layer, fit_params: dict[str, Any], given_groups: Any
    ) -> tuple[list[Learners], dict[str, Any]]:
        """By layer, then the reserves; and the meta-learner's parameters."""
        model = self._model
        if model.stack_method not in ("auto", *METHODS):
            raise ValueError(f"stack_method must be 'auto' or one of {METHODS}.")
        groups = [*members.as_layers(model.estimators), reserves]
        names = [name for group in groups for name, _ in group]
        members.check_names(names, model.get_params(deep=False))
        metadata = {key: value for key, value in fit_params.items() if "__" not in key}
        asked = routed_to_members(
            model, metadata | {"sample_weight": target.weights, "groups": given_groups}
        )
        named = {
            key: each for key, each in fit_params.items() if asked is None or key not in metadata
        }
        params = members.split_fit_params(named, [*names, FINAL])
        settings = {"seed": self.seed, "method": model.stack_method, "may_regress": True}
        learners = [
            {
                name: learner_for(
                    name,
                    estimator,
                    target,
                    fit_params=(asked or {}).get(name, {}) | params[name],
                    is_routed=asked is not None and not params[name],
                    **settings,
                )
                for name, estimator in members.without_dropped(group)
            }
            for group in groups
        ]
        if not all(learners[:-1]):
            raise ValueError("Every member of a layer is 'drop'. Keep at least one.")
        return learners, params[FINAL]

    def split(self, make: Callable[[Dataset], Split]) -> Split:
        """Several targets have one, which `make` is given all their rows for."""
        return make(self.data) if self._part is None else self._part.split(make)

    def as_input_rows(self, rows: Array) -> Array:
        return rows if self._part is None else self._part.rows[rows]

    def add_layer(
        self,
        data: Dataset,
        learners: Learners,
        folds: list[Fold],
        refit_on: Array | None = None,
        times: Array | None = None,
        may_share: bool = False,
    ) -> None:
        model = self._model
        # Refits go first, as they are the longest fits.
        plan = [] if refit_on is None else [(len(folds), refit_fold(refit_on, folds[0].ordered))]
        plan += enumerate(folds)
        results = self._part.common_fits(learners, plan) if self._part and may_share else {}
        own = {name: each for name, each in learners.items() if name not in results}
        results |= run_learners(model, data, own, plan)
        self._folds = folds
        bags, predictions = {}, {}
        probed = len(folds) - 1 if folds[0].ordered else 0
        if not self.layers:
            self._keep_held_out(folds[probed])
        for name in learners:
            fits, seconds = zip(*results[name], strict=True)
            bags[name] = Bag([fit.model for fit in (fits if refit_on is None else fits[:1])])
            predictions[name] = gather(zip(folds, fits[-len(folds) :], strict=True), data.target)
            layer, ended = (
                len(self.layers) + 1,
                sum(seconds, sum(r.fit_seconds for r in self.records)),
            )
            self.records.append(
                CandidateRecord(name, np.nan, len(fits), sum(seconds), layer=layer, ended=ended)
            )
            self._fold_models[name] = Bag([fits[probed - len(folds)].model])
            if model.verbose > 0:
                print(f"{name}: {len(fits)} fits in {sum(seconds):.2f} s", file=sys.stderr)
        methods = {name: learner.method for name, learner in learners.items()}
        self.layers.append(bags)
        self.tables.append(OutOfFold(predictions, methods, data.target, times))

    def _has_rows(self) -> bool:
        """Whether X is a table whose rows can be predicted on their own."""
        return self._originals is not None and not get_tags(self._model).input_tags.pairwise

    def _keep_held_out(self, fold: Fold) -> None:
        X, target = self.data.features, self.data.target
        if self._has_rows():
            width = 1 if sparse.issparse(X) else max(X.shape[1], 1)
            self._sample = _safe_indexing(X, rows_to_sample(np.flatnonzero(target.present), width))
            rows = rows_to_probe(fold, target, width)
            self._held_out = (_safe_indexing(X, rows), rows) if len(rows) else None

    def finish(self, holdout: Array | None = None) -> Stack:
        """A blend gives its `holdout` rows. It predicts with the very models that were scored."""
        model, X, target = self._model, self.data.features, self.data.target
        names = getattr(model, "feature_names_in_", None)
        fitted = UserMembers(
            self.layers,
            target.classes,
            self._originals,
            getattr(model, "n_features_in_", None),
            None if names is None else names.tolist(),
            bool(model.passthrough),
            Reading.of(X),
        )
        rows = InputRows(np.arange(len(target)), len(target), index_of(X))
        candidates = Candidates(
            Origin.FOLD_LOOP,
            type(model).__name__,
            self._target_name,
            self.tables,
            self.tables[-1],
            self.records,
            rows if self._part is None else self._part.input_rows(),
            fitted,
            self._folds,
            self._fold_models,
            self._held_out,
            self._sample,
            will_improve=holdout is None,
            row_order=holdout,
        )
        if self._sample is not None and not sparse.issparse(X):
            candidates.sample_scored(X, _safe_indexing, max(X.shape[1], 1))
        return combine(Combining.of(candidates, self.choice))


def _own_copy(X: Any) -> Any:
    """`recombine` and `estimate_` read X again later, when the caller may have changed it."""
    return X.copy() if hasattr(X, "copy") else X
