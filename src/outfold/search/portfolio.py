"""The built-in candidates, in the order in which an untimed search tries them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from outfold.learners import classic_families as classic
from outfold.learners.boosting import Boosting
from outfold.learners.builtin import BuiltIn
from outfold.learners.catboost_trees import CatBoost
from outfold.learners.costs import Shape
from outfold.learners.forest import Forest
from outfold.learners.kernel import Kernel
from outfold.learners.linear import Linear
from outfold.learners.network import Network
from outfold.learners.prototypes import Prototypes
from outfold.learners.quadratic import Quadratic
from outfold.learners.xgboost_trees import XGBoost

_PROMISE_IF_ASKED_FOR = 2.0
_MANY_CLASSES = 30
_MOST_ROWS_OF_SHORT_TEXT = 15_000


def _always(shape: Shape) -> bool:
    return True


def _has_numbers(shape: Shape) -> bool:
    return shape.numbers > 1


def _has_levels(shape: Shape) -> bool:
    return bool(shape.levels or shape.repeating_numbers)


def _has_many_classes(shape: Shape) -> bool:
    return shape.width > _MANY_CLASSES


def _has_short_text(shape: Shape) -> bool:
    """A linear model is then often the best, and can have all rows from the start."""
    return shape.has_text and shape.rows <= _MOST_ROWS_OF_SHORT_TEXT


def _is_wide(shape: Shape) -> bool:
    return shape.columns > max(30, shape.rows / 20)


def _is_very_wide(shape: Shape) -> bool:
    return shape.columns > max(30, shape.rows / 5)


@dataclass(frozen=True)
class Entry:
    """A candidate's settings, and what is expected of it before the table says otherwise.

    `promise` is its gain to the blend, roughly in per cent of the loss. `share` is the most that
    it may take of the race's time. Where `suits` is false, it would only repeat another entry.
    A simple model that is sometimes exactly right `stands_alone`: how the others of its family did
    says nothing of it.
    """

    name: str
    family: str
    learner: BuiltIn
    promise: float
    share: float
    suits: Callable[[Shape], bool] = _always
    stands_alone: bool = False


# A target power takes effect only on a numeric target that is never negative.
# fmt: off
PORTFOLIO = (
    Entry("linear", "linear", Linear(method="ridge"), 100, 0.03, lambda shape: not (_has_many_classes(shape) or _has_short_text(shape))),
    Entry("linear", "linear", Linear(method="ridge"), 100, 0.3, lambda shape: _has_short_text(shape) and not _has_many_classes(shape)),
    Entry("linear", "linear", Linear(method="discriminant", most_numbers=1000), 100, 0.1, _has_many_classes),
    Entry("lightgbm", "lightgbm", Boosting(rate=0.1), 50, 0.12),
    Entry("mlp_ramps", "mlp", Network(n_ramps=16, target_power=0.5), 2.2, 0.22),
    Entry("kernel_ridge", "kernel_ridge", Kernel(n_metric_steps=20), 1.5, 0.14),
    Entry("extra_trees", "extra_trees", Forest(column_share=0.9, n_trees=25), 1, 0.08),
    Entry("linear_log", "linear", Linear(method="ridge", logs=True, target_power=0), 3, 0.015, lambda shape: shape.is_positive, True),
    Entry("lightgbm_generated", "lightgbm", Boosting(rate=0.1, crosses=16, arithmetic=20, grids=8, leaves=20, column_share=0.25, l2=5), 4, 0.2),
    Entry("linear_log_inputs", "linear", Linear(method="ridge", logs=True), 3, 0.015, lambda shape: shape.can_be_logged and not _has_many_classes(shape), True),
    Entry("linear_stepwise", "linear", Linear(method="stepwise"), 3, 0.015, lambda shape: shape.numbers > 2 and not (_is_wide(shape) or _has_many_classes(shape) or shape.has_text), True),
    Entry("linear_stepwise", "linear", Linear(method="stepwise", most_numbers=20_000), 10, 0.15, lambda shape: _is_wide(shape) and not _has_many_classes(shape), True),
    Entry("linear_discriminant", "linear", Linear(method="discriminant", most_numbers=200), 3, 0.015, lambda shape: shape.width > 1 and not _has_many_classes(shape), True),
    Entry("linear_logistic", "linear", Linear(method="ridge"), 1.5, 0.25, _has_many_classes, True),
    Entry("lightgbm_residual", "lightgbm", Boosting(rate=0.1, leaves=16, starts_linear=True), 0.8, 0.1, lambda shape: shape.is_additive, True),
    Entry("lightgbm_screened", "lightgbm", Boosting(leaves=8, clear_columns_only=True), 2, 0.05, _is_very_wide, True),
    Entry("kernel_ridge_screened", "kernel_ridge", Kernel(clear_columns_only=True), 2, 0.05, _is_very_wide, True),
    Entry("lightgbm_words", "lightgbm", Boosting(rate=0.1, leaves=16, column_share=0.3, reads_words=True), 1, 0.2, lambda shape: shape.has_text and shape.words_per_row > 0, True),
    Entry("lightgbm_plain", "lightgbm", Boosting(rate=0.1, column_share=1, l2=0, fewest_in_leaf=20), 0.5, 0.1),
    Entry("prototypes", "prototypes", Prototypes(), 2, 0.03, lambda shape: not shape.has_text, True),
    Entry("lightgbm_crosses", "lightgbm", Boosting(crosses=24, column_share=0.3, fewest_in_leaf=20), 0.8, 0.22, _has_levels),
    Entry("lightgbm_arithmetic", "lightgbm", Boosting(arithmetic=20, column_share=0.35, target_power=0.5), 0.4, 0.15, _has_numbers),
    Entry("lightgbm_narrow", "lightgbm", Boosting(rate=0.1, leaves=10, column_share=0.15, l2=0.1, fewest_in_leaf=20), 0.35, 0.1),
    Entry("lightgbm_random", "lightgbm", Boosting(rate=0.1, random_splits=True, crosses=24, arithmetic=60, leaves=48, column_share=0.3, l2=1, fewest_in_leaf=4, target_power=0.5), 1, 0.2),
    Entry("quadratic", "quadratic", Quadratic(), 0.5, 0.02, lambda shape: shape.numbers > 1 and shape.width <= 30),
    Entry("kernel_ridge_ramps", "kernel_ridge", Kernel(n_ramps=8, cell_rows=1500, target_power=0.5), 0.7, 0.1, _has_numbers),
    Entry("mlp", "mlp", Network(), 0.5, 0.12),
    Entry("linear_ramps", "linear", Linear(n_ramps=8, target_power=0), 0.25, 0.04, _has_numbers),
    Entry("linear_robust", "linear", Linear(), 1, 0.02),
    Entry("linear_wide", "linear", Linear(method="ridge", most_numbers=50_000), 2, 0.1, lambda shape: shape.numbers > 2000),
    Entry("mlp_wide", "mlp", Network(width=192, depth=2, n_ramps=32, epochs=30, dropout=0.05), 0.4, 0.2),
    Entry("lightgbm_deep", "lightgbm", Boosting(rate=0.06, leaves=100, column_share=0.4, fewest_in_leaf=4, l2=5, target_power=0.5), 0.3, 0.15),
    Entry("kernel_ridge_log", "kernel_ridge", Kernel(target_power=0, batch_size=600), 0.4, 0.1, lambda shape: shape.is_positive),
    Entry("xgboost", "xgboost", XGBoost(), 0.2, 0.12),
    Entry("catboost", "catboost", CatBoost(), 0.3, 0.15),
    Entry("xgboost_shallow", "xgboost", XGBoost(leaves=8, column_share=0.3, l2=1, target_power=0.5), 0.1, 0.1),
    Entry("catboost_generated", "catboost", CatBoost(leaves=32, crosses=16, arithmetic=12, target_power=0.5), 0.15, 0.15),
    Entry("glm", "glm", Linear(l1_share=0.5), 0.3, 0.03),
    Entry("glm_ramps", "glm", Linear(l1_share=0.9, n_ramps=8, target_power=0), 0.25, 0.04, _has_numbers),
    Entry("random_forest", "random_forest", Forest(best_splits=True, column_share=0.3), 0.3, 0.12),
    Entry("random_forest_smooth", "random_forest", Forest(best_splits=True, column_share=0.6, fewest_in_leaf=5, n_trees=25), 0.1, 0.08),
    Entry("sklearn_linear", "sklearn_linear", classic.ClassicLinear(), 1, 0.03),
    Entry("sklearn_boosting", "sklearn_boosting", classic.ClassicBoosting(), 2, 0.15),
    Entry("sklearn_forest", "sklearn_forest", classic.ClassicForest(), 1.5, 0.15),
    Entry("svm", "svm", classic.Svm(), 1, 0.1),
    Entry("knn", "knn", classic.Neighbours(), 0.3, 0.04),
    Entry("discriminant", "discriminant", classic.Discriminant(), 0.3, 0.03),
    Entry("naive_bayes", "naive_bayes", classic.NaiveBayes(scaling="quantile"), 0.1, 0.03),
    Entry("decision_tree", "decision_tree", classic.Tree(), 0.1, 0.03),
    Entry("sklearn_boosting_shallow", "sklearn_boosting", classic.ClassicBoosting(leaves=8, rounds=300, encoding="target"), 0.8, 0.12),
    Entry("svm_quantile", "svm", classic.Svm(cost=20, gamma=0.3, scaling="quantile", target_power=0.5), 0.6, 0.1),
    Entry("sklearn_linear_polynomial", "sklearn_linear", classic.ClassicLinear(penalty=10, features="polynomial"), 0.4, 0.05),
    Entry("sklearn_linear_kernel", "sklearn_linear", classic.ClassicLinear(penalty=0.03, features="kernel"), 0.3, 0.05),
    Entry("discriminant_quadratic", "discriminant", classic.Discriminant(shrinkage=0.01, is_quadratic=True), 0.4, 0.03),
    Entry("sklearn_forest_bagged", "sklearn_forest", classic.ClassicForest(best_splits=True, n_trees=60, fewest_in_leaf=2), 0.4, 0.12),
)
# fmt: on


def entries_of(families: Collection[str], were_asked_for: bool) -> list[Entry]:
    """Families that were asked for each get their first entry before any gets a second."""
    entries = [entry for entry in PORTFOLIO if entry.family in families]
    if not were_asked_for:
        return entries
    firsts = [
        replace(entry, promise=max(entry.promise, _PROMISE_IF_ASKED_FOR))
        for entry in entries
        if entry.name == entry.family
    ]
    return firsts + [entry for entry in entries if entry.name != entry.family]
