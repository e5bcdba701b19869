"""Automatic stacks: search, then blend, within a time budget."""

import math
import sys
import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from outfold.arrays import sample_rows
from outfold.assessment.guards import giveaways, ignored_counters, order_in_time
from outfold.columns.copies import Fingerprints
from outfold.columns.table import Table
from outfold.combiners.fixed import Average, Vote
from outfold.combiners.for_metric import ForMetric
from outfold.combiners.pool import Combiner, Pool
from outfold.estimators.assessed import rows_to_probe
from outfold.estimators.automatic import planning
from outfold.estimators.automatic.problem import Problem
from outfold.estimators.automatic.roles import Roles, read_monotone
from outfold.estimators.automatic.searched import Searched
from outfold.estimators.base import Classifier, Regressor, Standing
from outfold.execution.cores import count_cores
from outfold.learners.contract import Dataset
from outfold.learners.custom import CustomLearner
from outfold.learners.family import Family, Needs
from outfold.metrics.lookup import find_metric
from outfold.notices import warn
from outfold.oof import Bag, OutOfFold
from outfold.search.depth import find_correction
from outfold.search.found import Found
from outfold.search.recipe import CARRIED, Recipe, as_plain, describe_member
from outfold.search.request import Plan, Progress, Request
from outfold.search.running import run_search
from outfold.target import Target

_CHARACTERS_PER_SECOND = 1_000_000  # of budget, which keeps text encoding to about a third of it
_ROWS_TO_TIME = 300
_SHARE_TO_MEET_A_LATENCY = 0.06  # of the budget
_PARAMETERS = """

    It takes a raw frame: numbers, strings, categories, booleans, dates, text and missing cells.

    Parameters
    ----------
    time_budget : float or None
        Seconds for the whole of `fit`. None needs `max_models`, and makes the search repeatable.
    metric : str or scorer, optional
        What the learners, the blend and the decision threshold aim at. Log loss or RMSE by default.
    cv : "auto", int, splitter or list of (train, held-out) positions
        "auto" picks shuffled folds, or one hold-out, from the table's size and the budget.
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
    from_recipe : dict or path, optional
        Train the members of this `recipe()` with its weights, in place of a search.
    max_latency_ms : float, optional
        Keep the best stack that predicts one row, as a dict, within this time on this machine.
    keep_rows : bool
        If False, leave out row hashes, and the families whose models hold training rows.
    store : folder, optional
        Keep each finished fit there, and go on from those that it has.
    client : Dask client or scheduler address, optional
        Run the fits on that cluster.
    n_jobs : int
        Cores to use; -1 means all.
    random_state : int or None
    verbose : int
        Print a line per candidate to standard error.
    """


class _AutoStack(Searched):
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
        from_recipe: Any = None,
        max_latency_ms: float | None = None,
        keep_rows: bool = True,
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
        X : pandas or polars frame, array or sparse matrix
        y : one label or value per row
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
        self._forget_fit()
        recipe = self._read_recipe()
        budget = math.inf
        if recipe is None:
            budget = planning.limit("time_budget", self.time_budget, "seconds")
            planning.check_search_ends(budget, self.max_models)
        carried = {key: self._own_or_recipes(key, recipe) for key in CARRIED}
        roles = Roles.of(carried)
        problem = Problem(X, y, sample_weight, groups, validation, roles, is_classifier(self))
        self._begin_fit(problem.target, None, X, y)
        latency = planning.limit("max_latency_ms", self.max_latency_ms, "milliseconds")
        self.warnings_ = []
        self._rows, (self._scored, self._index) = problem.target.present, problem.scored_rows
        target = problem.target.take(np.flatnonzero(self._rows))
        self._metric = find_metric(carried["metric"], target)
        own = planning.own_families(self.extra_candidates, target, self._seed)

        self._warn(*problem.parse(carried["column_kinds"], carried["monotone"], self._reading))
        self._schema, table = problem.encode(_CHARACTERS_PER_SECOND * budget, _any_raw(own))
        self._reading = self._schema.reading
        self._describe_columns()
        target = self._guard(problem, table)
        splits = problem.splits(self.cv, self._seed)
        monotone = read_monotone(carried["monotone"], self._schema, table, target)
        self._is_monotone = monotone is not None
        if own and self._is_monotone:
            raise ValueError("monotone cannot be promised for extra_candidates. Leave one out.")
        plan = self._plan(recipe, own, budget, target)
        calendar = self._schema.calendar(roles.time_column)
        data = Dataset(table, target, self._metric.objective, monotone, calendar)
        on_progress = on_progress or (_print_progress if self.verbose else None)
        for_search = budget * (1 if math.isinf(latency) else 1 - _SHARE_TO_MEET_A_LATENCY)
        request = self._request(started, for_search, plan, target, on_progress)
        found = run_search(request, data, splits, self._open_store(), self.client)

        self._keep(found, own, carried)
        self._sample = table.take(sample_rows(len(table), _ROWS_TO_TIME))
        rows = rows_to_probe(found.one_fold, target, table.n_columns)
        self._held_out = problem.held_out_rows(rows), rows
        self._will_improve = not problem.has_validation
        self._fixed = None if recipe is None else self._recipes_combiner(recipe, found)
        self._sizes = {} if recipe is None else recipe.sizes
        self._fit_combiner()
        if self._may_correct() and (recipe is None or recipe.has_correction):
            outputs = {name: fit.held_out for name, fit in found.fits_on_it.items()}
            pool = self.final_estimator_
            self._correction = find_correction(pool, found.one_fold, outputs, data, budget)
        if math.isfinite(latency):
            self._keep_within(latency)
        self._fetch_members()
        self._warn_of_surprises(own)
        return self

    def _keep_within(self, limit: float) -> None:
        """A limit that nothing meets must not cost the search, so the fastest stack is kept."""
        self.__dict__.update(vars(self._within(limit)))
        if self.latency_ms_ > limit:
            self._warn(self._too_slow(limit))

    def _guard(self, problem: Problem, table: Table) -> Target:
        """Look for leaks before the search, and return the target with any copies grouped."""
        self._warn(*problem.keep_copies_apart(table, self.cv))
        target = problem.target.take(np.flatnonzero(self._rows))
        self._warn(*ignored_counters(self._schema), *giveaways(self._schema, table, target))
        if problem.makes_shuffled_folds(self.cv):
            self._warn(*order_in_time(self._schema, table, target))
        self._fingerprints = Fingerprints.of(table) if self.keep_rows else Fingerprints.none()
        return target

    def _warn(self, *messages: str) -> None:
        self.warnings_ += messages
        warn(*messages)

    def _read_recipe(self) -> Recipe | None:
        if self.from_recipe is None:
            return None
        recipe = Recipe.read(self.from_recipe)
        if recipe.task != self._task:
            raise ValueError(f"The recipe is for {recipe.task}, but this is {self._task}.")
        return recipe

    @property
    def _task(self) -> str:
        return "classification" if is_classifier(self) else "regression"

    def _own_or_recipes(self, key: str, recipe: Recipe | None) -> Any:
        value = getattr(self, key)
        return value if value is not None or recipe is None else recipe.carried[key]

    def _plan(
        self, recipe: Recipe | None, own: dict[str, Family], budget: float, target: Target
    ) -> Plan:
        needs = Needs(target, self._is_monotone, bool(self.keep_rows))
        if recipe is not None:
            return recipe.plan(own, needs)
        return planning.plan_search(self.include, self.exclude, own, budget, needs)

    def _request(
        self, started: float, budget: float, plan: Plan, target: Target, on_progress: Any
    ) -> Request:
        combiner = self._combiner(OutOfFold({}, {}, target), is_checked=False)
        seconds, megabytes = self.max_seconds_per_model, self.max_megabytes_per_model
        cores = count_cores(self.n_jobs)
        if megabytes is not None and self.client is not None:
            raise ValueError(
                "`max_megabytes_per_model` cannot be enforced on a cluster, as Dask cannot end a "
                "task. Give the workers a --memory-limit."
            )
        # Fixed weights and meta-learners cannot say who deserves more fits.
        if not isinstance(combiner, Combiner) or isinstance(combiner, Average | Vote):
            combiner = ForMetric(self._metric)
        return Request(
            started=started,
            budget=budget,
            metric=self._metric,
            combiner=combiner,
            plan=plan,
            max_models=self.max_models,
            seconds_per_model=planning.limit("max_seconds_per_model", seconds, "seconds"),
            megabytes_per_model=planning.limit("max_megabytes_per_model", megabytes, "megabytes"),
            keeps_everyone=self.final_estimator is not None,
            count_slots=lambda: cores,
            seed=self._seed,
            on_progress=on_progress,
        )

    def _keep(self, found: Found, own: dict[str, Family], carried: dict[str, Any]) -> None:
        self._everyone, self._contenders = found.everyone, found.contenders
        self._bags, self._steering, self._folds = found.bags, found.steering, found.folds
        self._latency_budget, self._imitations = None, {}
        self._fold_models = {name: Bag([fit.model]) for name, fit in found.fits_on_it.items()}
        self._table = self._table_for(self.final_estimator)
        self._standings = [
            Standing(
                c.name,
                np.nan,
                c.n_fits,
                c.seconds,
                c.state,
                c.reason,
                family=c.family,
                ended=c.ended,
            )
            for c in found.candidates
        ]
        self._described = {
            each.name: describe_member(each, own)
            for each in found.candidates
            if each.name in found.bags
        }
        self._carried = as_plain(carried)
        self._recipe_header = {"task": self._task, **self._carried, "folds": found.n_folds}

    def _recipes_combiner(self, recipe: Recipe, found: Found) -> Combiner:
        for each in found.candidates:
            if each.state != "finished":
                raise ValueError(f"The recipe's member {each.name!r} {each.state}: {each.reason}")
        if recipe.combiner == "blend":
            return ForMetric(self._metric, recipe.weights)
        return (
            Average(recipe.weights)
            if recipe.combiner == "average"
            else Vote("hard", recipe.weights)
        )

    def _may_correct(self) -> bool:
        """A correction minimises the default loss, and would undo a constraint or a threshold."""
        is_default = self.final_estimator is None and self._metric.objective.kind == "default"
        is_free = not self._is_monotone and self._tilt is None
        return is_default and is_free and isinstance(self._combination, Pool)

    def _warn_of_surprises(self, own: dict[str, Family]) -> None:
        for each in self._standings:
            is_stopped_own = each.name in own and each.state == "stopped"
            broke_limit = is_stopped_own or "MemoryError" in each.reason
            if each.state == "failed" or broke_limit:
                self._warn(f"Candidate {each.name!r} {each.state}: {each.reason}")
        if not self.estimate_.beats_baseline:
            self._warn(
                f"Nothing clearly beat the constant baseline: {self.estimate_}, against "
                f"{self.estimate_.baseline:.5g} for always guessing the same."
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = True
        return tags


class AutoStackClassifier(Classifier, _AutoStack):
    __doc__ = "Find and blend classifiers within a time budget." + _PARAMETERS
    _kind = "AutoStackClassifier"


class AutoStackRegressor(Regressor, _AutoStack):
    __doc__ = "Find and blend regressors within a time budget." + _PARAMETERS
    _kind = "AutoStackRegressor"


def _any_raw(own: dict[str, Family]) -> bool:
    return any(
        isinstance(each.learner, CustomLearner) and each.learner.is_raw for each in own.values()
    )


def _print_progress(progress: Progress) -> None:
    print(progress, file=sys.stderr)
