"""What a user's estimator is, and what its `fit` accepts."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from outfold.deferred import clone, get_config, get_tags, is_classifier, is_regressor


def check_is_estimator(
    name: str, estimator: Any, for_regression: bool, may_regress: bool = False
) -> None:
    if isinstance(estimator, type):
        raise TypeError(f"{name!r} is a class. Pass an instance: {estimator.__name__}().")
    if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        raise TypeError(f"{name!r} is not a scikit-learn estimator: it needs fit and get_params.")
    is_wrong_kind = is_classifier if for_regression else is_regressor
    is_checked = hasattr(estimator, "__sklearn_tags__") and (for_regression or not may_regress)
    if is_checked and is_wrong_kind(estimator):
        have, need = ("classifier", "regressor") if for_regression else ("regressor", "classifier")
        raise ValueError(f"{name!r} is a {have}, but this ensemble needs a {need}.")


def declines(estimator: Any, name: str) -> bool:
    """Whether metadata routing is on, and its `fit` has asked not to be given this."""
    from sklearn.utils.metadata_routing import get_routing_for_object

    if not get_config()["enable_metadata_routing"]:
        return False
    requests = getattr(get_routing_for_object(last_step(estimator)[1]), "fit", None)
    return requests is not None and requests.requests.get(name) is False


def splits_by_groups(estimator: Any) -> bool:
    """Such as a search with GroupKFold, whose `fit` takes groups among its other keywords."""
    from sklearn.utils.metadata_routing import get_routing_for_object

    splitter = getattr(last_step(estimator)[1], "cv", None)
    return hasattr(splitter, "split") and bool(
        get_routing_for_object(splitter).consumes("split", ["groups"])
    )


def regresses(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and bool(is_regressor(estimator))


def is_frozen(estimator: Any) -> bool:
    from sklearn.frozen import FrozenEstimator

    return isinstance(last_step(estimator)[1], FrozenEstimator)


def refuse_if_fitted(name: str, estimator: Any) -> None:
    """For a member of a stack: no part of it may already have learnt from labels."""
    if _has_seen_labels(estimator, is_fitted=False):
        raise ValueError(
            f"{name!r} is already fitted, in whole or in part, so its predictions would not be out "
            "of fold. Pass it unfitted, or fit a blend on rows that it has never seen."
        )


def _has_seen_labels(estimator: Any, is_fitted: bool) -> bool:
    """A pipeline or a search does not say that it needs labels, but one of its parts does."""
    from sklearn.frozen import FrozenEstimator

    return any(
        _has_seen_labels(part.estimator, is_fitted=True)
        if isinstance(part, FrozenEstimator)
        else is_fitted and hasattr(part, "__sklearn_tags__") and get_tags(part).target_tags.required
        for part in _parts(estimator)
    )


def last_step(estimator: Any) -> tuple[str, Any]:
    """The estimator at the end of any pipelines, and the prefix of its fit parameters."""
    from sklearn.pipeline import Pipeline

    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def route_to_last_step(estimator: Any, name: str, or_any_keyword: bool = False) -> str | None:
    """The keyword that hands `name` to the last step's `fit`, or None if it is not accepted."""
    prefix, step = last_step(estimator)
    parameters = inspect.signature(step.fit).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return prefix + name if name in parameters or (or_any_keyword and takes_any) else None


def needs_dense_labels(estimator: Any) -> bool:
    """XGBoost accepts only the labels 0 to k-1."""
    return any("xgboost" in _libraries(part) for part in _parts(estimator))


def fresh_copy(estimator: Any) -> Any:
    """CatBoost copies a setting that is a list, such as `cat_features`, so `clone` refuses it."""
    if any(map(_is_unfitted_catboost, _parts(estimator))):
        estimator = copy.deepcopy(estimator)
        for part in filter(_is_unfitted_catboost, _parts(estimator)):
            part.set_params(
                **{k: tuple(v) for k, v in part.get_params().items() if type(v) is list}
            )
    return clone(estimator)


def _is_unfitted_catboost(part: Any) -> bool:
    return "catboost" in _libraries(part) and not part.is_fitted()


@contextmanager
def limited_threads(estimator: Any, threads: int | None) -> Iterator[None]:
    """Hold an estimator to its share of the cores, then give it its own settings back."""
    changed = []
    for part in _parts(estimator) if threads is not None else []:
        libraries, n_jobs = _libraries(part), part.get_params(deep=False).get("n_jobs")
        # These two use every core unless told otherwise, whatever limit OpenMP has been given.
        if _is_unfitted_catboost(part):  # once it is fitted, it refuses new settings
            part.set_params(thread_count=threads)
        elif "lightgbm" in libraries or n_jobs not in (None, 1):
            part.set_params(n_jobs=threads)
            changed.append((part, n_jobs))
    yield
    for part, n_jobs in changed:
        part.set_params(n_jobs=n_jobs)


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _parts(estimator: Any) -> list[Any]:
    if not _is_estimator(estimator):
        return []
    return [estimator, *filter(_is_estimator, estimator.get_params().values())]


def _libraries(part: Any) -> set[str]:
    return {ancestor.__module__.partition(".")[0] for ancestor in type(part).__mro__}
