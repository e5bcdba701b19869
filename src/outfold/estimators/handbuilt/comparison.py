"""Each way of combining the same members, side by side on a test set."""

import time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from outfold.arrays import count_rows
from outfold.columns.containers import indexable
from outfold.columns.copies import Fingerprints, tables_to_compare
from outfold.combiners.fixed import Average, Vote
from outfold.estimators.handbuilt.blend import BlendClassifier, BlendRegressor
from outfold.estimators.handbuilt.stack import StackClassifier, StackRegressor
from outfold.estimators.members import as_layers, without_dropped
from outfold.estimators.parameters import seed_of
from outfold.execution.batch import run_all
from outfold.execution.tasks import Task
from outfold.folds import refit_fold
from outfold.learners.contract import Dataset
from outfold.learners.estimator import EstimatorModel, learner_for
from outfold.metrics.lookup import find_metric
from outfold.notices import warn
from outfold.oof import OutOfFold
from outfold.target import read_target, target_like


def compare(
    estimators: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    final_estimator: Any = None,
    cv: Any = 5,
    holdout: float = 0.2,
    metric: Any = None,
    sample_weight: Any = None,
    test_weight: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> pd.DataFrame:
    """Score each model alone, their majority vote, their blend and their stack on a test set.

    The table also has the member fits and the seconds of fitting that each row took. For regression
    an average stands in for the vote. `metric` is accuracy or RMSE by default. The other parameters
    are those of `StackClassifier`, `BlendClassifier` and their `fit`.
    """
    layers = list(map(without_dropped, as_layers(estimators)))
    if len(layers) > 1 or not layers[0]:
        raise ValueError("compare takes one layer of members.")
    classify = is_classifier(layers[0][0][1])
    train = read_target(
        y_train, count_rows(X_train), classify=classify, sample_weight=sample_weight, groups=groups
    )
    test = target_like(y_test, count_rows(X_test), test_weight, train.classes)
    _warn_of_overlap(X_train, X_test)
    judge = find_metric(metric or ("accuracy" if classify else None), train)
    on_labels = not classify or judge.on_labels
    seed = seed_of(random_state, None)
    shared: dict[str, Any] = {"n_jobs": n_jobs, "random_state": seed}
    blend, stack = (
        (BlendClassifier, StackClassifier) if classify else (BlendRegressor, StackRegressor)
    )
    ensembles = {
        "blend": blend(estimators, final_estimator, holdout=holdout, **shared),
        "stack": stack(estimators, final_estimator, cv=cv, **shared),
    }

    rows = []
    for name, ensemble in ensembles.items():
        start = time.perf_counter()
        ensemble.fit(X_train, y_train, sample_weight, groups)
        seconds = time.perf_counter() - start
        output = ensemble.predictor_.outputs(X_test, "predict" if on_labels else "predict_proba")
        rows.append(
            (name, judge.score(test, output), ensemble.leaderboard()["fits"].sum(), seconds)
        )

    everything = refit_fold(np.arange(len(train)))
    tasks = [
        Task(name, 0, learner_for(name, estimator, train, seed=seed), everything)
        for name, estimator in layers[0]
    ]
    fits = run_all(tasks, Dataset(indexable(X_train), train), n_jobs)
    alone, labels = [], {}
    for task, (fit, seconds) in zip(tasks, fits, strict=True):
        assert isinstance(fit.model, EstimatorModel)
        output = labels[task.candidate] = fit.model.predict(X_test, "predict")
        if not on_labels:
            has_probabilities = fit.model.method == "predict_proba"
            output = fit.model.predict(X_test) if has_probabilities else np.nan * output
        score = np.nan if np.isnan(output).any() else judge.score(test, output)
        alone.append((task.candidate, score, 1, seconds))

    name, combiner = ("majority vote", Vote()) if classify else ("average", Average())
    voted = combiner.learn(OutOfFold(labels, {}, test)).combine(labels)
    vote = (name, judge.score(test, voted), len(fits), sum(seconds for _, seconds in fits))
    columns = ["model", judge.name, "fits", "seconds"]
    return pd.DataFrame([*alone, vote, *rows], columns=columns).set_index("model")


def _warn_of_overlap(X_train: Any, X_test: Any) -> None:
    if tables := tables_to_compare(X_train, X_test):
        fingerprints = Fingerprints.of(tables[0])
        if count := fingerprints.count_in(tables[1]):
            warn(fingerprints.describe(count, len(tables[1])))
