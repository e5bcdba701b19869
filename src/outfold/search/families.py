"""The families of candidates: their settings to tune, and when they take part."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from outfold.extras import EXTRAS, is_installed, require_extra
from outfold.figures import near_match
from outfold.learners import classic_families as classic
from outfold.learners.boosting import Boosting
from outfold.learners.builtin import BuiltIn
from outfold.learners.catboost_trees import CatBoost
from outfold.learners.classic import Classic
from outfold.learners.custom import CustomLearner
from outfold.learners.forest import Forest
from outfold.learners.kernel import Kernel
from outfold.learners.linear import Linear
from outfold.learners.network import Network
from outfold.learners.prototypes import Prototypes
from outfold.learners.quadratic import Quadratic
from outfold.learners.xgboost_trees import XGBoost
from outfold.target import Target

_ON_REQUEST = math.nan  # no budget is at least this
_KEEP_ROWS = (Kernel, Prototypes, Forest, Classic)


@dataclass(frozen=True)
class Needs:
    """What a family must be able to do to take part."""

    target: Target
    is_monotone: bool = False
    may_keep_rows: bool = True


@dataclass(frozen=True)
class Family:
    """`space` is as `Custom` takes it, and `promise` is the family's claim on tuning time."""

    name: str
    learner: BuiltIn | CustomLearner
    space: Mapping[str, Any]
    promise: float
    shortest_budget: float = _ON_REQUEST  # at which it takes part unasked
    is_for_classes: bool = False

    def objection(self, needs: Needs) -> str:
        assert isinstance(self.learner, BuiltIn)
        if self.is_for_classes and needs.target.is_regression:
            return "is for classification only"
        if needs.target.weights is not None and not self.learner.takes_weights:
            return "cannot take row weights"
        if needs.is_monotone and not self.learner.can_be_monotone:
            return "cannot keep a monotonic constraint"
        if not needs.may_keep_rows and isinstance(self.learner, _KEEP_ROWS):
            return "keeps training rows, or their targets, in the model"
        return ""


_POWER = {"target_power": [1.0, 0.5]}
_RAMPS = {"n_ramps": [0, 4, 8, 16], "target_power": [1.0, 0.5, 0.0]}
_FOREST = {"column_share": (0.1, 1.0), "fewest_in_leaf": (1, 12, "log")}
_BOOSTING = {
    "leaves": (4, 128, "log"),
    "column_share": (0.1, 1.0, "log"),
    "l2": (0.1, 30.0, "log"),
    "arithmetic": [0, 12, 20],
    "crosses": [0, 10, 24],
    **_POWER,
}
_LEAF = {"fewest_in_leaf": (2, 60, "log")}
_LIGHTGBM = {"random_splits": [False, True], "most_native_levels": [32, 0], **_BOOSTING, **_LEAF}
_KERNEL = {"batch_size": (300, 700), "cell_rows": (1200, 3000), **_RAMPS, "n_ramps": [0, 4, 8]}
_NETWORK = {
    "width": (64, 256, "log"),
    "depth": (2, 4),
    "dropout": (0.0, 0.3),
    "rate": (0.015, 0.1, "log"),
    "decay": (0.004, 0.08, "log"),
    "gate_decay": (0.001, 0.04, "log"),
    "epochs": (12.0, 80.0, "log"),
    "n_ramps": [0, 6, 16, 32],
    **_POWER,
}
_PREPROCESSING = {
    "imputation": ["median", "mean"],
    "encoding": ["one_hot", "target"],
    "scaling": ["standard", "robust", "quantile"],
    "features": ["all", "selected", "pca", "kernel", "polynomial"],
    "feature_share": (0.1, 1.0),
    **_POWER,
}
# On kernel features, trees are slow and gain nothing.
_FOR_TREES = _PREPROCESSING | {"features": ["all", "selected", "pca", "polynomial"]}
_SVM = {"cost": (0.1, 300.0, "log"), "gamma": (0.03, 10.0, "log"), "margin": (0.02, 0.4, "log")}
_NEIGHBOURS = {"count": (2, 100, "log"), "weighting": ["distance", "uniform"]}
_DISCRIMINANT = {"shrinkage": (1e-3, 0.9, "log"), "is_quadratic": [False, True]}
_CLASSIC_BOOSTING = {
    "rate": (0.02, 0.2, "log"),
    "rounds": (60, 600, "log"),
    **{key: _BOOSTING[key] for key in ("leaves", "column_share", "l2")},
    **_LEAF,
}

# fmt: off
FAMILIES = {family.name: family for family in (
    Family("linear", Linear(), _RAMPS, 0.02, 0),
    Family("lightgbm", Boosting(), _LIGHTGBM, 1, 0),
    Family("mlp", Network(), _NETWORK, 1, 0),
    Family("kernel_ridge", Kernel(), _KERNEL, 0.15, 0),
    Family("extra_trees", Forest(), _FOREST | _POWER, 0.1, 0),
    Family("quadratic", Quadratic(), {}, 0, 0, is_for_classes=True),
    Family("prototypes", Prototypes(), {}, 0, 0),
    Family("xgboost", XGBoost(), _BOOSTING | _LEAF | {"row_share": (0.5, 1.0)}, 0.4, 30),
    Family("catboost", CatBoost(), _BOOSTING | {"randomness": (0.1, 5.0, "log")}, 0.4, 30),
    Family("glm", Linear(l1_share=0.5), _RAMPS | {"l1_share": (0.05, 1.0)}, 0.05),
    Family("random_forest", Forest(best_splits=True), _FOREST | _POWER, 0.1),
    Family("svm", classic.Svm(), _SVM | _PREPROCESSING | {"features": ["all", "selected", "pca"]}, 0.6),
    Family("knn", classic.Neighbours(), _NEIGHBOURS | _PREPROCESSING, 0.15),
    Family("naive_bayes", classic.NaiveBayes(), {"smoothing": (1e-6, 1.0, "log")} | _PREPROCESSING, 0.03, is_for_classes=True),
    Family("discriminant", classic.Discriminant(), _DISCRIMINANT | _PREPROCESSING, 0.15, is_for_classes=True),
    Family("decision_tree", classic.Tree(), {"depth": (2, 20)} | _LEAF | _FOR_TREES, 0.03),
    Family("sklearn_linear", classic.ClassicLinear(), {"penalty": (1e-3, 1e3, "log")} | _PREPROCESSING, 0.3),
    Family("sklearn_forest", classic.ClassicForest(), _FOREST | {"best_splits": [False, True]} | _FOR_TREES, 0.4),
    Family("sklearn_boosting", classic.ClassicBoosting(), _CLASSIC_BOOSTING | _FOR_TREES, 1),
)}
# fmt: on

_GROUPS = {
    "all": list(FAMILIES),
    "sklearn": [name for name, each in FAMILIES.items() if isinstance(each.learner, Classic)],
}


def choose_families(include: Any, exclude: Any, budget: float, needs: Needs) -> dict[str, Family]:
    """One that cannot do the job is an error if it was named itself, and otherwise left out."""
    named, unwanted = _names(include), _expanded(_names(exclude))
    wanted = _expanded(named)
    if include is None:
        wanted = {name for name, each in FAMILIES.items() if budget >= each.shortest_budget}
    chosen = {}
    for name, family in FAMILIES.items():
        if name not in wanted or name in unwanted:
            continue
        objection = family.objection(needs)
        if name in named and objection:
            raise ValueError(f"The family {name!r} {objection}. Leave it out of `include`.")
        if name in named and name in EXTRAS:
            require_extra(name)
        if not objection and (name not in EXTRAS or is_installed(name)):
            chosen[name] = family
    return chosen


def _names(given: Any) -> list[str]:
    names = [] if given is None else [given] if isinstance(given, str) else list(given)
    for name in names:
        if name not in FAMILIES and name not in _GROUPS:
            raise ValueError(
                f"There is no family {name!r}{near_match(str(name), [*FAMILIES, *_GROUPS])}. The "
                f"families are {', '.join(FAMILIES)}, and the groups {' and '.join(_GROUPS)}."
            )
    return names


def _expanded(names: list[str]) -> set[str]:
    return {each for name in names for each in _GROUPS.get(name, [name])}
