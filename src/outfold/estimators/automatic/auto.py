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

from outfold.arrays import Array, sample_rows
from outfold.assessment.guards import giveaways, ignored_counters
from outfold.columns.copies import Fingerprints
from outfold.columns.formats import Reading
from outfold.columns.roles import Roles
from outfold.columns.schema import Schema
from outfold.columns.sentences import Sentences, fit_sentences
from outfold.columns.table import Table
from outfold.combiners.combiner import Combiner
from outfold.combiners.fixed import Average, Vote
from outfold.combiners.for_metric import ForMetric
from outfold.combiners.rules import Rule
from outfold.ensemble.assessment import AnyAssessment
from outfold.ensemble.candidates import (
    CandidateRecord,
    Candidates,
    InputRows,
    Origin,
    name_of,
    rows_to_probe,
    rows_to_sample,
)
from outfold.ensemble.choice import CombinerChoice
from outfold.ensemble.predictor import Predictor
from outfold.ensemble.search_members import SearchMembers
from outfold.estimators.automatic import planning
from outfold.estimators.automatic.finishing import stack_of
from outfold.estimators.automatic.problem import Problem
from outfold.estimators.automatic.roles import read_monotone
from outfold.estimators.automatic.watching import Watcher
from outfold.estimators.base import Classifier, Ensemble, Regressor
from outfold.estimators.parameters import limit, open_store, seed_of
from outfold.execution.cores import count_cores
from outfold.figures import plain_number
from outfold.files.atomic import replacing
from outfold.keeping import Keep
from outfold.learners.contract import Dataset
from outfold.learners.custom import CustomLearner
from outfold.learners.family import Family, Needs
from outfold.metrics.lookup import find_metric, smooth_metric
from outfold.oof import Bag, OutOfFold
from outfold.search.recipe import CARRIED, Recipe, as_plain, describe_member
from outfold.search.request import Plan, Progress, Request
from outfold.search.result import SearchResult
from outfold.search.running import run_search
from outfold.states import State
from outfold.target import Target

_CHARACTERS_PER_SECOND = 1_000_000  # of budget, which keeps text encoding to about a third of it
_SHARE_TO_EMBED = 0.45  # of the budget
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
        An ONNX sentence encoder, whose embeddings of text join its words. It needs outfold[text].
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
        self._begin_fit()
        recipe, budget, keep = self._read_recipe(), math.inf, Keep.of(self.keep_rows)
        if recipe is None:
            budget = limit("time_budget", self.time_budget, "seconds")
            planning.check_search_ends(budget, self.max_models)
        carried = {key: self._own_or_recipes(key, recipe) for key in CARRIED}
        roles = Roles.of(carried)
        problem = Problem(X, y, sample_weight, groups, validation, roles, is_classifier(self))
        seed, present = (
            seed_of(self.random_state, self.store),
            np.flatnonzero(problem.target.present),
        )
        target = problem.target.take(present)
        metric, own = (
            find_metric(carried["metric"], target),
            planning.own_families(self.extra_candidates, target, seed),
        )

        rule = None
        if recipe is not None and recipe.decision and target.classes is not None:
            rule = Rule.checked(target.classes, **recipe.decision)

        self._warn(*problem.parse(carried["column_kinds"], carried["monotone"], Reading.of(X)))
        embed = carried["text_encoder"] and partial(self._embed, carried["text_encoder"], budget)
        schema, table = problem.encode(_CHARACTERS_PER_SECOND * budget, _any_raw(own), keep, embed)
        self._describe(schema, metric.name)
        target = self._guard(problem, schema, table)
        splits = problem.splits(self.cv, seed)
        monotone = read_monotone(carried["monotone"], schema, table, target)
        if own and monotone is not None:
            raise ValueError("monotone cannot be promised for extra_candidates. Leave one out.")
        choice = CombinerChoice(
            Origin.SEARCH, self.final_estimator, metric, seed, monotone is not None
        )
        plan = self._plan(recipe, own, budget, Needs(target, choice.is_monotone, keep))
        self._warn(*planning.rows_kept_by(plan, own, keep))
        data = Dataset(
            table,
            target,
            metric.objective,
            monotone,
            schema.calendar(roles.time_column),
            keep is Keep.ROWS,
        )
        fingerprints = Fingerprints.of(table, keep)
        watcher = Watcher(on_progress, self.verbose, smooth_metric(metric, target), self.max_models)
        request = self._request(started, budget, plan, choice, target, watcher)
        with watcher.watching(budget - (time.perf_counter() - started)):
            found = run_search(request, data, splits, open_store(self.store), self.client)

        sample = table.take(sample_rows(len(table), _ROWS_TO_TIME))
        members = SearchMembers(
            schema, found.bags, fingerprints, as_plain(carried), sample, keep is Keep.ROWS
        )
        candidates = self._candidates(found, problem, members, own, name_of(y))
        candidates.sample = table.take(rows_to_sample(splits[-1].train, table.n_columns))
        self._finish_fit(stack_of(candidates, choice, found, recipe, data, budget), rule)
        self._warn_of_surprises(candidates, own)
        return self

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

    def _guard(self, problem: Problem, schema: Schema, table: Table) -> Target:
        """Look for leaks before the search, and return the target with any copies grouped."""
        self._warn(*problem.follow_time(schema, table, self.cv))
        self._warn(*problem.keep_copies_apart(table, self.cv))
        target = problem.target.take(np.flatnonzero(problem.target.present))
        self._warn(*ignored_counters(schema), *giveaways(schema, table, target))
        return target

    def _read_recipe(self) -> Recipe | None:
        if self.from_recipe is None:
            return None
        recipe = Recipe.read(self.from_recipe)
        if recipe.task != self._task:
            raise ValueError(f"The recipe is for {recipe.task}, but this is {self._task}.")
        if recipe.has_scorer and self.metric is None:
            raise ValueError(
                "The recipe was made with a scorer of your own, which it cannot hold. Pass that "
                "scorer, or a metric's name, as `metric`."
            )
        return recipe

    @property
    def _task(self) -> str:
        return "classification" if is_classifier(self) else "regression"

    def _own_or_recipes(self, key: str, recipe: Recipe | None) -> Any:
        value = getattr(self, key)
        return value if value is not None or recipe is None else recipe.carried[key]

    def _plan(
        self, recipe: Recipe | None, own: dict[str, Family], budget: float, needs: Needs
    ) -> Plan:
        if recipe is not None:
            return recipe.plan(own, needs)
        return planning.plan_search(self.include, self.exclude, own, budget, needs)

    def _request(
        self,
        started: float,
        budget: float,
        plan: Plan,
        choice: CombinerChoice,
        target: Target,
        on_progress: Any,
    ) -> Request:
        combiner = choice.combiner(OutOfFold({}, {}, target), is_checked=False)
        metric = choice.metric_for([OutOfFold({}, {}, target)])
        seconds, megabytes = self.max_seconds_per_model, self.max_megabytes_per_model
        cores = count_cores(self.n_jobs)
        if megabytes is not None and self.client is not None:
            raise ValueError(
                "`max_megabytes_per_model` cannot be enforced on a cluster, as Dask cannot end a "
                "task. Give the workers a --memory-limit."
            )
        # Fixed weights and meta-learners cannot say who deserves more fits.
        if not isinstance(combiner, Combiner) or isinstance(combiner, Average | Vote):
            combiner = ForMetric(metric)
        return Request(
            started=started,
            budget=budget * (1 if self.max_latency_ms is None else 1 - _SHARE_TO_MEET_A_LATENCY),
            metric=metric,
            combiner=combiner,
            plan=plan,
            max_models=self.max_models,
            seconds_per_model=limit("max_seconds_per_model", seconds, "seconds"),
            megabytes_per_model=limit("max_megabytes_per_model", megabytes, "megabytes"),
            keeps_everyone=self.final_estimator is not None,
            count_slots=lambda: cores,
            seed=choice.seed,
            on_progress=on_progress,
        )

    def _candidates(
        self,
        found: SearchResult,
        problem: Problem,
        members: SearchMembers,
        own: dict[str, Family],
        target_name: str,
    ) -> Candidates:
        (scored, index), present = problem.scored_rows, problem.target.present
        assert members.sample is not None
        probed = rows_to_probe(found.one_fold, found.everyone.target, members.sample.n_columns)
        records = [
            CandidateRecord(
                c.name, np.nan, c.n_fits, c.seconds, c.state, c.reason, 1, c.family, c.ended
            )
            for c in found.candidates
        ]
        self._first_scored = scored.start
        return Candidates(
            Origin.SEARCH,
            type(self).__name__,
            target_name,
            [found.everyone],
            found.contenders,
            records,
            InputRows(np.flatnonzero(present) - scored.start, len(present[scored]), index),
            members,
            found.folds,
            {name: Bag([fit.model]) for name, fit in found.fits_on_it.items()},
            (problem.held_out_rows(probed), probed),
            steering=found.steering,
            will_improve=not problem.has_validation,
            scope=problem.scope,
            n_jobs=self.n_jobs,
            recipe_header={"task": self._task, **members.carried, "folds": found.n_folds},
            recipe_members={
                c.name: describe_member(c, own) for c in found.candidates if c.name in found.bags
            },
        )

    def _warn_of_surprises(self, candidates: Candidates, own: dict[str, Family]) -> None:
        for each in candidates.records:
            is_stopped_own = each.name in own and each.state == State.STOPPED
            broke_limit = is_stopped_own or "MemoryError" in each.reason
            if each.state == State.FAILED or broke_limit:
                self._warn(f"Candidate {each.name!r} {each.state}: {each.reason}")
        if not self.estimate_.beats_baseline:
            self._warn(
                f"Nothing clearly beat the constant baseline: {self.estimate_}, against "
                f"{plain_number(self.estimate_.baseline)} for always guessing the same."
            )

    @property
    def folds_(self) -> list[tuple[Array, Array]]:
        """The training and held-out positions of each fold, as `cv=` takes them."""
        candidates = self._stack(AttributeError).candidates
        positions = candidates.rows.positions + self._first_scored
        return [(positions[fold.train], positions[fold.held_out]) for fold in candidates.folds]

    @property
    def correction_(self) -> str | None:
        """What follows the blend: None, "calibration" or "second layer"."""
        correction = self._predictor.correction
        return None if correction is None else correction.name

    def recipe(self, path: str | PathLike[str] | None = None) -> dict[str, Any]:
        """The members, settings and weights as plain JSON values, also written to any `path`.

        Pass it as `from_recipe` to train the same stack on new data with no search.
        """
        if (recipe := self._assessment.recipe) is None:
            raise ValueError("A recipe holds weights, so it cannot describe your own meta-learner.")
        text = json.dumps(recipe, indent=1)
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
