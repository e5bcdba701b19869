"""Automatic stacks: search, then blend, within a time budget."""

import json
import math
import time
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from sklearn.base import is_classifier

from outfold.arrays import Array
from outfold.assessment.guards import ignored_counters
from outfold.columns.formats import Reading
from outfold.columns.roles import Roles
from outfold.columns.schema import Schema
from outfold.columns.sentences import Sentences, fit_sentences
from outfold.combiners.rules import Rule
from outfold.ensemble.assessment import AnyAssessment
from outfold.ensemble.candidates import (
    name_of,
)
from outfold.ensemble.predictor import Predictor
from outfold.ensemble.search_members import SearchMembers
from outfold.estimators.automatic import planning
from outfold.estimators.automatic.in_parts import Sample
from outfold.estimators.automatic.problem import Problem
from outfold.estimators.automatic.searching import Goal, Shared, TargetSearch, task_of
from outfold.estimators.base import Ensemble
from outfold.estimators.by_target import for_each_target
from outfold.estimators.parameters import limit, seed_of
from outfold.estimators.tasks import Classifier, Regressor
from outfold.execution.cores import count_cores
from outfold.figures import plain_number
from outfold.files.atomic import replacing
from outfold.keeping import Keep
from outfold.learners.custom import CustomLearner
from outfold.learners.family import Family
from outfold.metrics.lookup import find_metric
from outfold.partitions.source import is_partitioned
from outfold.search.recipe import CARRIED, Recipe, joined_recipes
from outfold.search.request import Progress
from outfold.several_targets import target_columns
from outfold.target import Target

_CHARACTERS_PER_SECOND = 1_000_000  # of budget, which keeps text encoding to about a third of it
_SHARE_TO_EMBED = 0.45  # of the budget
_LEAST_SHARE = 0.05  # of the budget, for the last targets if the first ones ran over
_PARAMETERS = """

    It takes a raw frame: numbers, strings, categories, booleans, dates, text and missing cells.

    Parameters
    ----------
    time_budget : float or None
        Seconds for the whole of `fit`. None needs `max_models`, and makes the search repeatable.
    metric : str or scorer, optional
        What the learners, the blend and the decision threshold aim at. Log loss or RMSE by default.
    cv : "auto", "shuffle", int, splitter or list of (train, held-out) positions
        "auto" picks folds, or one hold-out, from the table's size and the budget. They are in time
        order if the rows are a series sorted by date. "shuffle" picks shuffled ones in any case.
    max_models : int, optional
        The most candidates to try, not counting your own estimators as given.
    include, exclude : list of str, optional
        Families, such as "lightgbm", "xgboost" or "svm", or the groups "sklearn" and "all".
    extra_candidates : list of (name, estimator or Custom), optional
        Your own estimators. They run in processes that can be stopped.
    final_estimator : combiner, estimator or "best_of_family", optional
        By default, non-negative weights on all candidates.
    max_seconds_per_model, max_megabytes_per_model : float, optional
        For all of one candidate's fits together, and for the memory of one fit.
    fold_column, weight_column, group_column, time_column : str, optional
        Columns of X that give each row's fold, weight, group or time.
    monotone : dict by column name, optional
        1 if predictions must never fall as that number rises, and -1 if they must never rise.
    column_kinds : dict by column name, optional
        "number", "category", "datetime", "text" or "ignored", in place of what a column suggests.
    text_encoder : folder, or name on the Hugging Face hub, optional
        An ONNX sentence encoder, whose embeddings of text join its words. It needs the text extra.
    from_recipe : dict or path, optional
        Train the members of this `recipe()` with its weights, in place of a search.
    max_latency_ms : float, optional
        Keep the best stack that predicts one row, as a dict, within this time on this machine.
    keep_rows : bool, optional
        By default a model file or pickle holds no training row and no rare word. True allows them,
        for exact kernels. False also leaves out all hashes, and families that summarise few rows.
    store : folder, optional
        Keep each finished fit there, and go on from those that it has.
    client : Dask client or scheduler address, optional
        Run the fits on that cluster.
    n_jobs : int
        Cores to use; -1 means all.
    random_state : int or None
    verbose : int
        1 prints a line per candidate to standard error, and -1 hides the progress bar.

    Attributes
    ----------
    column_kinds_ : dict
        How each column was read.
    weights_ : dict
        Each candidate's weight, for the built-in combiners.
    estimate_ : Estimate
        The expected score on new rows, with a 90% interval.
    verdict_ : Verdict
        Whether the stack clearly beat its best single model, and a constant.
    oof_predictions_ : dict
        Each candidate's held-out predictions, in input order.
    warnings_ : list of str
        What `fit` warned of.

    See Also
    --------
    StackClassifier, StackRegressor : Stacks of estimators that you choose.
    """


class _AutoStack(Ensemble):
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
        final_estimator: Any = None,
        max_seconds_per_model: float | None = None,
        max_megabytes_per_model: float | None = None,
        fold_column: Any = None,
        weight_column: Any = None,
        group_column: Any = None,
        time_column: Any = None,
        monotone: Any = None,
        column_kinds: Any = None,
        text_encoder: Any = None,
        from_recipe: Any = None,
        max_latency_ms: float | None = None,
        keep_rows: bool | None = None,
        store: Any = None,
        client: Any = None,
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
        self.final_estimator = final_estimator
        self.max_seconds_per_model = max_seconds_per_model
        self.max_megabytes_per_model = max_megabytes_per_model
        self.fold_column = fold_column
        self.weight_column = weight_column
        self.group_column = group_column
        self.time_column = time_column
        self.monotone = monotone
        self.column_kinds = column_kinds
        self.text_encoder = text_encoder
        self.from_recipe = from_recipe
        self.max_latency_ms = max_latency_ms
        self.keep_rows = keep_rows
        self.store = store
        self.client = client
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
        validation: Any = None,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Self:
        """Search and blend. Ctrl-C ends the search early and keeps what is finished.

        Parameters
        ----------
        X : pandas or polars frame, array or sparse matrix; or a Dask DataFrame of any size
        y : one label or value per row, or a column for each of several targets
        sample_weight : one weight per row, optional
            A row of weight 0 counts as absent.
        groups : one label per row, optional
            No group is on both sides of any split.
        validation : (X, y) or (X, y, sample_weight), optional
            Rows that stop, choose and blend the members in place of folds. None trains on them.
        on_progress : callable, optional
            Called, from any thread, each time that a candidate ends.
        """
        started = time.perf_counter()
        self._begin_fit()
        budget, keep = math.inf, Keep.of(self.keep_rows)
        if self.from_recipe is None:
            budget = limit("time_budget", self.time_budget, "seconds")
            planning.check_search_ends(budget, self.max_models)
        first = self._read_recipe(
            None if is_partitioned(y) else next(iter(target_columns(y) or [None]))
        )
        carried = {key: self._own_or_recipes(key, first) for key in CARRIED}
        roles, seed, sample = Roles.of(carried), seed_of(self.random_state, self.store), None
        if is_partitioned(X):
            given = X, y, sample_weight, groups
            sample = Sample(given, roles, is_classifier(self), seed, self.client, self.n_jobs)
            sample.refuse(self.cv, validation)
            X, y, sample_weight, groups = sample.arguments
        problem = Problem(X, y, sample_weight, groups, validation, roles, is_classifier(self))
        goals = {name: self._goal(name, problem.known_target(name), seed) for name in problem.names}
        goal = next(iter(goals.values()))

        self._warn(*problem.parse(carried["column_kinds"], carried["monotone"], Reading.of(X)))
        embed = carried["text_encoder"] and partial(self._embed, carried["text_encoder"], budget)
        schema, table = problem.encode(
            _CHARACTERS_PER_SECOND * budget,
            _any_raw(goal.own),
            keep,
            embed,
            sample.all_levels if sample else None,
        )
        self._describe(schema, goal.metric.name)
        self._warn(*problem.follow_time(schema, table, self.cv))
        self._warn(*problem.keep_copies_apart(table, self.cv), *ignored_counters(schema))
        if sample is None or sample.is_whole:
            splits, rest = problem.splits(self.cv, seed), None
        else:
            splits, rest = sample.split(problem, schema, seed)
        shared = Shared(problem, schema, table, splits, rest, seed, on_progress, name_of(y))

        def search(model: Self, position: int) -> None:
            """Each target gets an equal share of the time that is left."""
            start, name = time.perf_counter() if position else started, problem.names[position]
            share = max(started + budget - start, _LEAST_SHARE * budget) / (len(goals) - position)
            _AutoStack._search(model, shared, goals[name], start, share)

        self._fit_each(zip(goals, range(len(goals)), strict=True), search)
        return self

    def _goal(self, name: str | None, target: Target, seed: int) -> Goal:
        recipe, rule = self._read_recipe(name), None
        carried = {key: self._own_or_recipes(key, recipe) for key in CARRIED}
        if recipe is not None and recipe.decision and target.classes is not None:
            rule = Rule.checked(target.classes, **recipe.decision)
        own = planning.own_families(self.extra_candidates, target, seed)
        return Goal(name, recipe, carried, find_metric(carried["metric"], target), own, rule)

    def _search(self, shared: Shared, goal: Goal, started: float, budget: float) -> None:
        self.metric_name_, self._first_scored = (
            goal.metric.name,
            shared.problem.scored_rows[0].start,
        )
        self._finish_fit(
            TargetSearch(self, shared, goal, self._warn).run(started, budget), goal.rule
        )
        if not self.estimate_.beats_baseline:
            self._warn(
                f"Nothing clearly beat the constant baseline: {self.estimate_}, against "
                f"{plain_number(self.estimate_.baseline)} for always guessing the same."
            )

    def _embed(self, source: Any, budget: float, columns: list[Any]) -> Sentences | None:
        seconds = _SHARE_TO_EMBED * budget
        sentences = fit_sentences(str(source), seconds, count_cores(self.n_jobs), columns)
        if sentences is None:
            self._warn(
                f"The text encoder is not used: {seconds:.2g} s of the budget would not embed even "
                "the first words of each cell. Give the search more time."
            )
        return sentences

    def _describe(self, schema: Schema, metric_name: str) -> None:
        """Known before the search, so that a progress display can show it."""
        self.n_features_in_, self.column_kinds_ = len(schema.names), schema.kinds()
        self.column_notes_, self.metric_name_ = schema.column_notes(), metric_name
        self.__dict__.pop("feature_names_in_", None)
        if schema.are_named:
            self.feature_names_in_ = np.array(schema.names, dtype=object)

    def _hold(self, predictor: Predictor, assessment: AnyAssessment) -> None:
        super()._hold(predictor, assessment)
        if assessment.stack is None:  # it was loaded
            schema = cast(SearchMembers, predictor.members).schema
            self._describe(schema, assessment.estimate.metric)

    def _saved_metric(self) -> str | None:
        """It may have come from a recipe."""
        return self.metric or cast(SearchMembers, self.predictor_.members).carried["metric"]

    def _read_recipe(self, target: str | None) -> Recipe | None:
        if self.from_recipe is None:
            return None
        recipe = Recipe.read(self.from_recipe, target)
        if recipe.task != task_of(self):
            raise ValueError(f"The recipe is for {recipe.task}, but this is {task_of(self)}.")
        if recipe.has_scorer and self.metric is None:
            raise ValueError(
                "The recipe was made with a scorer of your own, which it cannot hold. Pass that "
                "scorer, or a metric's name, as `metric`."
            )
        return recipe

    def _own_or_recipes(self, key: str, recipe: Recipe | None) -> Any:
        value = getattr(self, key)
        return value if value is not None or recipe is None else recipe.carried[key]

    @property
    @for_each_target()
    def rows_used_(self) -> int:
        """The rows that were learnt from. Of a table in parts, those that there was time for."""
        return self._assessment.n_rows

    @property
    @for_each_target()
    def folds_(self) -> list[tuple[Array, Array]]:
        """The training and held-out positions of each fold, as `cv=` takes them."""
        candidates = self._stack(AttributeError).candidates
        positions = candidates.rows.positions + self._first_scored
        return [(positions[fold.train], positions[fold.held_out]) for fold in candidates.folds]

    @property
    @for_each_target()
    def correction_(self) -> str | None:
        """What follows the blend: None, "calibration" or "second layer"."""
        correction = self._predictor.correction
        return None if correction is None else correction.name

    def recipe(self, path: str | PathLike[str] | None = None) -> dict[str, Any]:
        """The members, settings and weights as plain JSON values, also written to any `path`.

        Pass it as `from_recipe` to train the same stack on new data with no search.
        """
        recipes = {name: each.assessment.recipe for name, each in self._as_models().items()}
        if None in recipes.values():
            raise ValueError("A recipe holds weights, so it cannot describe your own meta-learner.")
        text = json.dumps(joined_recipes(recipes), indent=1)
        if path is not None:
            with replacing(Path(path)) as scratch:
                scratch.write_text(text + "\n", encoding="utf-8")
        return dict(json.loads(text))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = True
        return tags


class AutoStackClassifier(Classifier, _AutoStack):
    __doc__ = "Find and blend classifiers within a time budget." + _PARAMETERS
    __doc__ += """
    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoStackClassifier(time_budget=None, max_models=2).fit(X, y)
    >>> model.predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """
    _kind = "AutoStackClassifier"


class AutoStackRegressor(Regressor, _AutoStack):
    __doc__ = "Find and blend regressors within a time budget." + _PARAMETERS
    __doc__ += """
    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = AutoStackRegressor(time_budget=None, max_models=2).fit(X, y)
    >>> model.estimate_.beats_baseline
    True
    """
    _kind = "AutoStackRegressor"


def _any_raw(own: dict[str, Family]) -> bool:
    return any(
        isinstance(each.learner, CustomLearner) and each.learner.is_raw for each in own.values()
    )
