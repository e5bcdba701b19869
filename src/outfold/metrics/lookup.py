"""From what a user types to a metric that suits the target."""

import inspect
import math
from typing import Any

from outfold.deferred import get_scorer_names
from outfold.figures import near_match
from outfold.metrics import for_classes, for_values
from outfold.metrics.contract import Metric, Objective, RowMetric
from outfold.metrics.for_classes import ACCURACY, BALANCED_ACCURACY, LOG_LOSS, MCC, OF_ONE_CLASS
from outfold.metrics.for_values import MAE, R2, RMSE, RMSLE
from outfold.target import Target

_FOR_CLASSES = {each.name: each for each in (LOG_LOSS, ACCURACY, BALANCED_ACCURACY, MCC)}
_FOR_VALUES = {each.name: each for each in (RMSE, MAE, RMSLE, R2)}
_FOR_VALUES["poisson"] = for_values.deviance("poisson", 1)
# How to make it, and its parameter's name, default and open range.
_WITH_PARAMETER = {
    "tweedie": (for_values.deviance, "power", 1.5, 1, 2),
    "pinball": (for_values.pinball, "quantile", 0.5, 0, 1),
}
_NAMES = (*_FOR_CLASSES, *OF_ONE_CLASS, *_FOR_VALUES, *_WITH_PARAMETER)
# These scorers are built in, and so drive the learners' objective too.
_SYNONYMS = {
    "neg_log_loss": "log_loss",
    "matthews_corrcoef": "mcc",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
    "neg_root_mean_squared_log_error": "rmsle",
    "neg_mean_poisson_deviance": "poisson",
}


def default_metric(target: Target) -> RowMetric:
    return RMSE if target.is_regression else LOG_LOSS


def loss_of(objective: Objective, target: Target) -> RowMetric:
    """The metric that an objective minimises."""
    if objective.kind == "quantile":
        return for_values.pinball("pinball", objective.parameter)
    if objective.kind == "tweedie":
        return for_values.deviance("tweedie", objective.parameter)
    return RMSLE if objective.kind == "log1p" else default_metric(target)


def usual_metrics(target: Target) -> list[Metric]:
    """Those that a leaderboard shows beside the chosen one."""
    names = ["rmse", "mae", "r2"]
    if not target.is_regression:
        names = ["log_loss", "roc_auc" if target.width == 2 else "balanced_accuracy", "accuracy"]
    return [find_metric(name, target) for name in names]


def find_metric(metric: Any, target: Target) -> Metric:
    """Resolve None, a name, or a scikit-learn scorer."""
    from outfold.metrics.scorers import ScorerMetric

    if metric is None:
        return default_metric(target)
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        if next(iter(inspect.signature(metric).parameters), "") == "y_true":
            raise ValueError(
                "A metric must be a name or a scorer, not a function of (y_true, y_pred). "
                "Wrap it in sklearn.metrics.make_scorer."
            )
        return ScorerMetric(metric, target)
    name = _SYNONYMS.get(str(metric), str(metric))
    kind = name.partition(":")[0]
    if kind in _NAMES:
        return _built_in(name, target)
    if name in get_scorer_names():
        return ScorerMetric(name, target)
    hint = near_match(kind, [*_NAMES, *get_scorer_names()])
    raise ValueError(
        f"Unknown metric {metric!r}{hint}. Use one of "
        f"{', '.join(_NAMES)}, or a name from sklearn.metrics.get_scorer_names()."
    )


def _built_in(name: str, target: Target) -> Metric:
    kind, has_parameter, parameter = name.partition(":")
    if (kind in _FOR_VALUES or kind in _WITH_PARAMETER) != target.is_regression:
        task = "regression" if target.is_regression else "classification"
        raise ValueError(f"The metric {name!r} does not apply to {task}.")
    if kind in OF_ONE_CLASS:
        positive = 1 if target.width == 2 else None
        positive = _find_class(parameter, target) if has_parameter else positive
        return for_classes.of_one_class(kind, name, positive)
    if kind in _WITH_PARAMETER:
        metric: Metric = _with_parameter(name)
    elif has_parameter:
        raise ValueError(f"The metric {kind!r} takes no parameter, so leave out ':{parameter}'.")
    else:
        metric = (_FOR_VALUES | _FOR_CLASSES)[kind]
    if metric.objective.kind in ("log1p", "tweedie") and target.values.min() < 0:
        raise ValueError(
            f"The metric {name!r} needs a target that is never negative, but y holds "
            f"{target.values.min():g}."
        )
    if metric.objective.kind == "tweedie" and not target.values.any():
        raise ValueError(f"The metric {name!r} needs a target that is not always 0.")
    return metric


def _with_parameter(name: str) -> RowMetric:
    kind, has_parameter, text = name.partition(":")
    make, meaning, default, low, high = _WITH_PARAMETER[kind]
    try:
        value = float(text) if has_parameter else default
    except ValueError:
        value = math.nan
    if not low < value < high:
        raise ValueError(
            f"In the metric {name!r}, the {meaning} must lie between {low} and {high}, as in "
            f"'{kind}:{default}'."
        )
    return make(name, value)


def _find_class(label: str, target: Target) -> int:
    assert target.classes is not None
    labels = list(map(str, target.classes))
    if label not in labels:
        raise ValueError(f"The metric names the class {label!r}, but y has {labels[:20]}.")
    return labels.index(label)


def smooth_metric(metric: Metric, target: Target) -> Metric:
    """What ranks candidates: the metric, unless it would first need a threshold for each."""
    return loss_of(metric.objective, target) if metric.on_labels else metric
