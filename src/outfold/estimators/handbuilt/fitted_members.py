"""The fitted members, under the names that scikit-learn's stacks give them."""

from functools import partial
from typing import Any, cast

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_regressor
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from outfold.ensemble.user_members import UserMembers
from outfold.estimators import members
from outfold.estimators.by_target import for_each_target
from outfold.oof import Bag

_AVERAGED = ("coef_", "intercept_", "feature_importances_")


class FittedCopies(list[Any]):
    """A member's fitted copies, which also answer as one estimator.

    Its predictions, `coef_`, `intercept_` and `feature_importances_` are the mean of the copies'.
    `score` is the accuracy or R² of those predictions. Any other attribute is the first copy's.
    """

    def __init__(self, bag: Bag, classes: Any) -> None:
        models: Any = bag.models
        self._models, self._classes = models, classes
        super().__init__(each.estimator for each in models)

    def __getattr__(self, name: str) -> Any:
        if (name.startswith("__") and not name.startswith("__sklearn")) or not self:
            raise AttributeError(name)
        first = getattr(self[0], name)
        if len(self) > 1 and name in _AVERAGED:
            return np.mean([getattr(each, name) for each in self], axis=0)
        if len(self) > 1 and name in ("predict", "predict_proba", "decision_function"):
            return lambda X: self._mean(name, X)
        if len(self) > 1 and name == "score":
            # A pipeline's or a search's own `score` would ask the first copy's last step.
            is_value = self._classes is None or is_regressor(self[0])
            return partial((RegressorMixin if is_value else ClassifierMixin).score, self)
        return first

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def _mean(self, method: str, X: Any) -> Any:
        if self._classes is None or is_regressor(self[0]):
            return np.mean([each.predict(X) for each in self], axis=0)
        is_own = method == "predict" or method == self._models[0].method
        mean = np.mean(
            [each.predict(X) if is_own else each.predict(X, method) for each in self._models],
            axis=0,
        )
        if method == "predict":
            return self._classes[mean.argmax(axis=1)]
        return mean[:, 1] if method == "decision_function" and mean.shape[1] == 2 else mean


def members_of(model: Any) -> UserMembers:
    check_is_fitted(model)
    return cast(UserMembers, model.predictor_.members)


@for_each_target()
def _by_name(model: Any) -> Any:
    """By member name, and as attributes: the list of fitted copies that predict new rows.

    Each list also answers as one estimator, with the mean of its copies.
    """
    fitted = members_of(model)
    bags = {name: bag for layer in fitted.layers for name, bag in layer.items()}
    given = members.by_name(model.estimators)
    dropped = given.keys() - dict(members.without_dropped(list(given.items()))) - bags.keys()
    names = [name for name in dict.fromkeys([*given, *bags]) if name in bags or name in dropped]
    return Bunch(
        **{
            name: FittedCopies(bags[name], fitted.classes) if name in bags else "drop"
            for name in names
        }
    )


@for_each_target()
def _each(model: Any) -> list[Any]:
    """Each member that is not dropped: its one fitted copy, or else the list of them."""
    fitted = members_of(model)
    copies = [
        FittedCopies(bag, fitted.classes) for layer in fitted.layers for bag in layer.values()
    ]
    return [each[0] if len(each) == 1 else each for each in copies]


@for_each_target(lambda _, found: next(iter(found.values())))
def _methods(model: Any) -> list[str]:
    """The method that each of `estimators_` is asked by."""
    layers = members_of(model).layers
    firsts: list[Any] = [bag.models[0] for layer in layers for bag in layer.values()]
    return [
        "predict" if getattr(each, "regresses_classes", False) else each.method for each in firsts
    ]


def _unfitted(model: Any) -> Any:
    """The unfitted members, by name and as attributes."""
    return Bunch(**members.by_name(model.estimators))


# For the class bodies of stacks and blends.
named_estimators_ = property(_by_name)
estimators_ = property(_each)
stack_method_ = property(_methods)
named_estimators = property(_unfitted)
