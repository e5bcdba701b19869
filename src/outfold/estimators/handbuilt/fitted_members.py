"""The fitted members, under the names that scikit-learn's stacks give them."""

from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils import Bunch

from outfold.ensemble.user_members import UserMembers
from outfold.estimators import members
from outfold.oof import Bag

_AVERAGED = ("coef_", "intercept_", "feature_importances_")


class FittedCopies(list[Any]):
    """A member's fitted copies, which also answer as one estimator.

    Its predictions, `coef_`, `intercept_` and `feature_importances_` are the mean of the copies'.
    Any other attribute is the first copy's.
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
            return lambda *arguments, **keywords: type(self[0]).score(self, *arguments, **keywords)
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


def named_estimators(fitted: UserMembers, estimators: Any) -> Bunch:
    bags = {name: bag for layer in fitted.layers for name, bag in layer.items()}
    given = members.by_name(estimators)
    dropped = given.keys() - dict(members.without_dropped(list(given.items()))) - bags.keys()
    names = [name for name in dict.fromkeys([*given, *bags]) if name in bags or name in dropped]
    return Bunch(
        **{
            name: FittedCopies(bags[name], fitted.classes) if name in bags else "drop"
            for name in names
        }
    )


def each_estimator(fitted: UserMembers) -> list[Any]:
    copies = [
        FittedCopies(bag, fitted.classes) for layer in fitted.layers for bag in layer.values()
    ]
    return [each[0] if len(each) == 1 else each for each in copies]


def stack_methods(fitted: UserMembers) -> list[str]:
    firsts: list[Any] = [bag.models[0] for layer in fitted.layers for bag in layer.values()]
    return [
        "predict" if getattr(each, "regresses_classes", False) else each.method for each in firsts
    ]
