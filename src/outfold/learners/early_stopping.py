"""Early stopping for a user's booster, on rows taken from the fold's own training side.

Stopping on the held-out rows would flatter the out-of-fold predictions.
"""

import inspect
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.deferred import get_config
from outfold.folds import Fold, deal_rows
from outfold.learners.inspection import last_step
from outfold.target import Target

type Rows = tuple[Any, Array, dict[str, Any]]  # features, labels and fit parameters

_ONE_ROW_IN = 10
_PATIENCE = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change")
_WATCHED_WEIGHTS = ("eval_sample_weight", "sample_weight_eval_set")


def is_wanted(estimator: Any, fit_params: dict[str, Any]) -> bool:
    """Whether a booster is set to stop early but has been given no rows to watch."""
    prefix, booster = last_step(estimator)
    if "eval_set" not in inspect.signature(booster.fit).parameters:
        return False
    given = {key.removeprefix(prefix): value for key, value in fit_params.items()}
    if "eval_set" in given or "eval_X" in given:
        return False
    settings = booster.get_params() | given
    callbacks = settings.get("callbacks") or []
    return any(settings.get(key) for key in _PATIENCE) or any(
        "EarlyStopping" in type(callback).__name__ for callback in callbacks
    )


def split(fold: Fold, target: Target) -> tuple[Array, Array]:
    """Rows to train on and rows to watch: the latest, if the fold is in time order."""
    part = target.take(fold.train)
    if fold.ordered:
        watched = np.arange(len(part)) >= len(part) - max(1, len(part) // _ONE_ROW_IN)
    else:
        watched = deal_rows(part, _ONE_ROW_IN) == 1
    if not part.is_regression:
        watched &= np.isin(part.values, part.values[~watched])
    return fold.train[~watched], fold.train[watched]


def fit(estimator: Any, train: Rows, watched: Rows) -> None:
    from sklearn.pipeline import Pipeline

    (X, y, params), (X_watched, y_watched, watched_params) = train, watched
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        prefix = "" if get_config()["enable_metadata_routing"] else f"{name}__"
        if len(estimator) > 1:
            head = estimator[:-1]
            earlier = {key: value for key, value in params.items() if not key.startswith(prefix)}
            X, X_watched = head.fit_transform(X, y, **earlier), head.transform(X_watched)
            estimator.steps[:-1] = head.steps
        params, watched_params = (
            {key.removeprefix(prefix): each[key] for key in each if key.startswith(prefix)}
            for each in (params, watched_params)
        )
        fit(step, (X, y, params), (X_watched, y_watched, watched_params))
        return
    accepted = inspect.signature(estimator.fit).parameters
    extra: dict[str, Any] = {"eval_set": [(X_watched, y_watched)]}
    if "eval_X" in accepted:
        extra = {"eval_X": X_watched, "eval_y": y_watched}
    if "verbose" in accepted:
        extra["verbose"] = False
    if "sample_weight" in watched_params:
        weights = [watched_params["sample_weight"]]
        extra |= {key: weights for key in _WATCHED_WEIGHTS if key in accepted}
    estimator.fit(X, y, **(extra | params))
