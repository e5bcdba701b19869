"""Users' own estimators as candidates."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator

from outfold.figures import near_match
from outfold.learners.custom import CustomLearner
from outfold.learners.estimator import learner_for
from outfold.learners.family import IN_ESTIMATORS, Family
from outfold.learners.inspection import refuse_if_fitted
from outfold.target import Target

_PROMISE = 2.0  # whoever writes a space wants it searched


class Custom(BaseEstimator):
    """One of `extra_candidates`, with settings to tune or with the raw columns as its input.

    Parameters
    ----------
    estimator : a scikit-learn estimator
        It is tried as given, and then with settings from `space`.
    space : dict by parameter name, optional
        A list of choices; ``(low, high)`` or ``(low, high, "log")``, in whole numbers if both ends
        are; or a SciPy or Optuna distribution.
    raw : bool
        Give it X as it was passed to `fit`, not encoded numbers.
    """

    def __init__(
        self, estimator: Any, space: Mapping[str, Any] | None = None, *, raw: bool = False
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.raw = raw


def own_family(name: str, given: Any, target: Target, seed: int) -> Family:
    """Check an estimator and its space before anything is fitted."""
    custom = given if isinstance(given, Custom) else Custom(given)
    estimator, space, prefix = custom.estimator, dict(custom.space or {}), ""
    refuse_if_fitted(name, estimator)
    is_uncalibrated = hasattr(estimator, "decision_function") and not target.is_regression
    if is_uncalibrated and not hasattr(estimator, "predict_proba"):
        from sklearn.calibration import CalibratedClassifierCV

        learner_for(name, estimator, target, seed=seed)  # the wrapper would hide its faults
        estimator, prefix = CalibratedClassifierCV(estimator, cv=3, ensemble=False), "estimator__"
    learner = learner_for(name, estimator, target, seed=seed, method="predict_proba")
    known = custom.estimator.get_params()
    # CatBoost lists only the parameters that have been set.
    for key in space if not hasattr(custom.estimator, "get_all_params") else ():
        if key not in known:
            raise ValueError(f"{name!r} has no parameter {key!r}{near_match(key, known)}.")
    if space:
        from outfold.search.spaces import Space

        Space(space)
    return Family(
        name,
        CustomLearner(learner, seed, custom.raw, prefix),
        space,
        promise=_PROMISE,
        keeps_of_rows=IN_ESTIMATORS,
    )
