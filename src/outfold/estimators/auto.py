"""Automatic stacks: search, then blend, within a time budget."""

import math
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from outfold.arrays import Array
from outfold.columns.frames import as_frame, has_names
from outfold.columns.schema import learn_schema
from outfold.columns.table import Table
from outfold.combiners.greedy import GreedySelection
from outfold.combiners.nonnegative import NonNegative
from outfold.combiners.pool import Combiner, Pool
from outfold.estimators import members
from outfold.estimators.base import Classifier, Ensemble, Regressor, Standing
from outfold.estimators.stored import STORED_TYPES, StoredStack
from outfold.execution.cores import count_cores
from outfold.files.model_file import read_model, write_model
from outfold.learners.contract import Dataset
from outfold.learners.encoded import EncodedLearner, EncodedModel
from outfold.learners.estimator import EstimatorLearner, learner_for
from outfold.learners.inspection import refuse_if_fitted
from outfold.metrics import check_can_score, find_metric
from outfold.oof import OutOfFold
from outfold.search.depth import Correction, find_correction
from outfold.search.portfolio import PORTFOLIO, choose_families
from outfold.search.request import Progress, Request
from outfold.search.running import run_search
from outfold.target import Target

_SQUARED_ERROR_METRICS = ("rmse", "r2", "mean_squared_error", "root_mean_squared_error")
_ROWS_AT_ONCE = 10_000
_FEWEST_ROWS_FOR_THREADS = 1000
_CHARACTERS_PER_SECOND = 1_000_000  # of budget, which keeps text encoding to about a third of it
_PARAMETERS = """

    It takes a raw frame: numbers, strings, categories, booleans, dates, text and missing cells.

    Parameters
    ----------
    time_budget : float or None
        Seconds for the whole of `fit`. None needs `max_models`, and makes the search repeatable.
    metric : str or scorer, optional
        For the leaderboard and `estimate_`. Log loss or RMSE by default.
    cv : "auto", int, splitter or list of (train, held-out) positions
        "auto" picks shuffled folds, or one hold-out, from the table's size and the budget.
    max_models : int, optional
        The most built-in candidates to try.
    include, exclude : list of str, optional
        Families, of "linear", "extra_trees", "lightgbm", "kernel_ridge" and "mlp".
    extra_candidates : list of (name, estimator), optional
        Your own estimators. They get encoded numbers, and run in processes that can be stopped.
    n_jobs : int
        Cores to use; -1 means all.
    random_state : int or None
    verbose : int
        Print a line per candidate to standard error.
    """


class _AutoStack(Ensemble):
    _correction: Correction | None

    def __init__(
        self,
        time_budget: float | None = 60,
        *,
        metric: Any = None,
        cv: Any = "auto",
        max_models: int | None = None,
        include: Any = None,
        exclude: Any = None,
        extra_candidates: Any = None,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.time_budget = time_budget
        self.metric = metric
        self.cv = cv
        self.max_models = max_models
        self.include = include
        self.exclude = exclude
        self.extra_candidates = extra_candidates
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Self:
        """Search and blend. Ctrl-C ends the search early and keeps what is finished.

        Parameters
        ----------
        X : pandas or polars frame, array or sparse matrix
        y : one label or value per row
        sample_weight : one weight per row, optional
            A row of weight 0 counts as absent.
        groups : one label per row, optional
            No group is on both sides of any split.
        on_progress : callable, optional
            Called, from any thread, each time that a candidate ends.
        """
        started, budget = time.perf_counter(), self._checked_budget()
        frame = as_frame(X)
        target = self._begin_fit(frame, y, sample_weight, groups)
        self._index = self._index if frame is X else None
        self._use_metric(find_metric(self.metric, target))
        check_can_score(self._metric, target)
        self._rows = target.present
        rows = np.flatnonzero(self._rows)
        kept = frame
        if len(rows) < len(target):
            kept = frame[rows] if sparse.issparse(frame) else frame.iloc[rows]
        self._schema, table = learn_schema(kept, _CHARACTERS_PER_SECOND * budget)
        self._describe_columns(has_names(X))
        request = Request(
            started=started,
            budget=budget,
            metric=self._metric,
            combiner=self._default_combiner(target),
            families=choose_families(self.include, self.exclude, bool(self.extra_candidates)),
            max_models=self.max_models,
            extras=self._extra_learners(target.take(rows)),
            cores=count_cores(self.n_jobs),
            seed=self._seed,
            on_progress=on_progress or (_print_progress if self.verbose else None),
        )
        found = run_search(request, table, target, self.cv, frame)
        self._table, self._bags, self._predictions = found.table, found.bags, found.predictions
        self._standings = [
            Standing(each.name, each.score, len(each.fits), each.seconds, each.state, each.reason)
            for each in found.candidates
        ]
        self._chosen_combiner = None
        self._fit_combiner()
        self._correction = None
        if isinstance(request.combiner, NonNegative):
            pool = self.final_estimator_
            data = Dataset(table, found.table.target)
            self._correction = find_correction(
                pool, found.first_fold, found.first_predictions, data, budget
            )
        self._warn_of_surprises()
        return self

    def _checked_budget(self) -> float:
        budget, most = self.time_budget, self.max_models
        if budget is not None and not (isinstance(budget, Real) and 0 < float(budget) < math.inf):
            raise ValueError(f"time_budget must be a positive number of seconds, not {budget!r}.")
        if most is not None and not (isinstance(most, Integral) and most > 0):
            raise ValueError(f"max_models must be a whole number of 1 or more, not {most!r}.")
        if budget is None and most is None:
            raise ValueError("With time_budget=None, give max_models so that the search can end.")
        return math.inf if budget is None else float(budget)

    def _describe_columns(self, are_named: bool) -> None:
        self._are_columns_named = are_named
        self.n_features_in_ = len(self._schema.names)
        self.column_kinds_ = self._schema.kinds()
        self.__dict__.pop("feature_names_in_", None)
        if are_named:
            self.feature_names_in_ = np.array(self._schema.names, dtype=object)

    def _extra_learners(self, target: Target) -> dict[str, EncodedLearner]:
        if not self.extra_candidates:
            return {}
        pairs, *deeper = members.as_layers(self.extra_candidates, "extra_candidates")
        if deeper:
            raise ValueError("extra_candidates must be one list of (name, estimator) pairs.")
        members.check_names([name for name, _ in pairs], [entry.name for entry in PORTFOLIO])
        for name, estimator in pairs:
            refuse_if_fitted(name, estimator)
        seed = self._seed
        return {
            name: EncodedLearner(
                learner_for(name, estimator, target, seed=seed, method="predict_proba"), seed
            )
            for name, estimator in pairs
        }

    def _default_combiner(self, target: Target) -> Combiner:
        if target.is_regression and self._metric.name not in _SQUARED_ERROR_METRICS:
            return GreedySelection(self._metric, n_steps=15)
        return NonNegative()

    def _combiner(self, table: OutOfFold) -> Combiner | EstimatorLearner:
        chosen = self._chosen_combiner
        if chosen is None:
            return self._default_combiner(table.target)
        if isinstance(chosen, Combiner):
            chosen.check(table.methods, table.target.is_regression)
            return chosen
        return learner_for(
            "final_estimator", chosen, table.target, seed=self._seed, method="predict_proba"
        )

    def _warn_of_surprises(self) -> None:
        for each in self._standings:
            is_extra = each.name not in {entry.name for entry in PORTFOLIO}
            if each.state == "failed" or (each.state == "stopped" and is_extra):
                warnings.warn(f"Candidate {each.name!r} {each.state}: {each.reason}", stacklevel=3)
        if not self.estimate_.beats_baseline:
            warnings.warn(
                f"Nothing clearly beat the constant baseline: {self.estimate_}, against "
                f"{self.estimate_.baseline:.5g} for always guessing the same.",
                stacklevel=3,
            )

    def _predict_matrix(self, X: Any, method: str) -> Array:
        check_is_fitted(self)
        frame, by_name = as_frame(X), self._are_columns_named and has_names(X)
        if not by_name and frame.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        table, predict = self._schema.encode(frame, by_name), self._predict_table
        if not len(table):
            raise ValueError("X has no rows to predict.")
        if len(table) < _FEWEST_ROWS_FOR_THREADS:
            return predict(table, method)
        # Users' estimators may not be thread-safe.
        cores = 1 if self.extra_candidates else count_cores(self.n_jobs)
        size = math.ceil(len(table) / cores / math.ceil(len(table) / cores / _ROWS_AT_ONCE))
        parts = [table.take(slice(at, at + size)) for at in range(0, len(table), size)]
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores) as threads:
            return np.vstack(list(threads.map(predict, parts, [method] * len(parts))))

    def _predict_table(self, table: Table, method: str) -> Array:
        if self._correction is None:
            return super()._predict_matrix(table, method)
        outputs, _ = self._meta_inputs(table, self._combination.members)
        return self._correction.apply(self._combination.combine(outputs), outputs, table)

    @property
    def correction_(self) -> str | None:
        """What follows the blend: None, "calibration" or "second layer"."""
        check_is_fitted(self)
        if self._correction is None:
            return None
        return "second layer" if self._correction.is_second_layer else "calibration"

    def _meta_inputs(self, X: Any, members: list[str]) -> tuple[Mapping[str, Array], Any]:
        return {name: self._bags[name].predict(X) for name in members}, None

    def recombine(self, final_estimator: Any = None) -> Self:
        """A new fitted stack of the same candidates with another combiner. None is fitted again."""
        self._check_has_table(ValueError)
        twin = self._copy_with(_chosen_combiner=final_estimator, _correction=None)
        twin._fit_combiner()
        return twin

    @property
    def oof_predictions_(self) -> dict[str, Any]:
        """By candidate name, in input order. A row that was never held out is NaN."""
        self._check_has_table(AttributeError)
        presented = {}
        for name, values in self._predictions.items():
            every_row = np.full((len(self._rows), values.shape[1]), np.nan)
            every_row[self._rows] = values
            presented[name] = self._as_given(every_row, "predict_proba")
        return presented

    def _check_has_table(self, error: type[Exception]) -> None:
        check_is_fitted(self)
        if not hasattr(self, "_table"):
            raise error(
                "A model file holds no out-of-fold predictions. Use the model that was fitted."
            )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the members with weight to one file, as plain data. `outfold.load` reads it."""
        check_is_fitted(self)
        pool = self._combination
        if not isinstance(pool, Pool):
            raise ValueError("A model file cannot hold your own meta-learner. Use pickle.")
        bags = {name: self._bags[name] for name in pool.members}
        if own := [name for name, bag in bags.items() if isinstance(bag.models[0], EncodedModel)]:
            raise ValueError(f"A model file cannot hold your own estimators, {own}. Use pickle.")
        settings = self.get_params(deep=False).items()
        stored = StoredStack(
            {key: value for key, value in settings if _is_plain(value)},
            getattr(self, "classes_", None),
            self._schema,
            self._are_columns_named,
            bags,
            pool,
            self._correction,
            self._standings,
            self.estimate_,
        )
        manifest = {
            "columns": self.column_kinds_,
            "members": {name: pool.weights_[name] for name in bags},
            "estimate": asdict(self.estimate_),
        }
        write_model(Path(path), manifest, stored, STORED_TYPES)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = True
        return tags


class AutoStackClassifier(Classifier, _AutoStack):
    __doc__ = "Find and blend classifiers within a time budget." + _PARAMETERS


class AutoStackRegressor(Regressor, _AutoStack):
    __doc__ = "Find and blend regressors within a time budget." + _PARAMETERS


def load(path: str | PathLike[str]) -> AutoStackClassifier | AutoStackRegressor:
    """Read a model that `save` or ``outfold fit`` wrote. No pickle is involved."""
    stored = read_model(Path(path), STORED_TYPES)
    if not isinstance(stored, StoredStack):
        raise ValueError(f"{path} is not an outfold model.")
    kind = AutoStackRegressor if stored.classes is None else AutoStackClassifier
    model: AutoStackClassifier | AutoStackRegressor = kind(**stored.settings)
    if stored.classes is not None:
        model.classes_ = stored.classes
    model._schema, model._bags, model._combination = stored.schema, stored.bags, stored.pool
    model._standings, model._estimate = stored.standings, stored.estimate
    model._correction = stored.correction
    model._metric_name = stored.estimate.metric
    model._greater_is_better = stored.estimate.greater_is_better
    model._describe_columns(stored.are_columns_named)
    return model


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, str) for item in value)
    return value is None or isinstance(value, str | Real)


def _print_progress(progress: Progress) -> None:
    print(progress, file=sys.stderr)
