"""The built-in candidates, in the order in which an untimed search tries them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from outfold.columns.frames import near_match
from outfold.learners.boosting import Boosting
from outfold.learners.builtin import BuiltIn
from outfold.learners.forest import Forest
from outfold.learners.kernel import Kernel
from outfold.learners.linear import Linear
from outfold.learners.network import Network
from outfold.search.sizing import Shape

FAMILIES = ("linear", "extra_trees", "lightgbm", "kernel_ridge", "mlp")


def _always(shape: Shape) -> bool:
    return True


def _has_numbers(shape: Shape) -> bool:
    return shape.numbers > 1


def _has_levels(shape: Shape) -> bool:
    return bool(shape.levels or shape.repeating_numbers)


@dataclass(frozen=True)
class Entry:
    """A candidate's settings, and what is expected of it before the table says otherwise.

    `promise` is its gain to the blend, roughly in per cent of the loss. `share` is the most that
    it may take of the race's time. Where `suits` is false, it would only repeat another entry.
    """

    name: str
    learner: BuiltIn
    promise: float
    share: float
    suits: Callable[[Shape], bool] = _always

    @property
    def family(self) -> str:
        return next(family for family in FAMILIES if self.name.startswith(family))


# A target power takes effect only on a numeric target that is never negative.
# fmt: off
PORTFOLIO = (
    Entry("linear", Linear(), 100, 0.015),
    Entry("lightgbm", Boosting(rate=0.1), 50, 0.12),
    Entry("mlp_ramps", Network(n_ramps=16, target_power=0.5), 2.2, 0.22),
    Entry("kernel_ridge", Kernel(), 1.5, 0.14),
    Entry("extra_trees", Forest(), 1.5, 0.12),
    Entry("lightgbm_crosses", Boosting(crosses=24, column_share=0.3, fewest_in_leaf=20), 1.1, 0.22, _has_levels),
    Entry("lightgbm_arithmetic", Boosting(arithmetic=20, column_share=0.35, target_power=0.5), 0.7, 0.15, _has_numbers),
    Entry("lightgbm_narrow", Boosting(rate=0.1, leaves=10, column_share=0.15, l2=0.1, fewest_in_leaf=20), 0.35, 0.1),
    Entry("lightgbm_random", Boosting(rate=0.1, random_splits=True, leaves=24, column_share=0.8, l2=1, fewest_in_leaf=4), 0.35, 0.12),
    Entry("kernel_ridge_ramps", Kernel(n_ramps=8, cell_rows=1500, target_power=0.5), 0.7, 0.1, _has_numbers),
    Entry("mlp", Network(), 0.5, 0.12),
    Entry("lightgbm_shallow", Boosting(rate=0.12, leaves=5, most_native_levels=0, target_power=0.5), 0.2, 0.1),
    Entry("linear_ramps", Linear(n_ramps=8, target_power=0), 0.25, 0.04, _has_numbers),
    Entry("linear_wide", Linear(most_numbers=50_000), 2, 0.1, lambda shape: shape.numbers > 2000),
    Entry("linear_selected", Linear(most_numbers=40), 2, 0.05, lambda shape: shape.numbers > 150),
    Entry("extra_trees_smooth", Forest(fewest_in_leaf=3, column_share=0.9, n_trees=25), 0.3, 0.06),
    Entry("mlp_wide", Network(width=192, depth=2, n_ramps=32, epochs=30, dropout=0.05), 0.4, 0.2),
    Entry("lightgbm_generated", Boosting(crosses=10, arithmetic=12, leaves=14, column_share=0.25, l2=10, fewest_in_leaf=20), 0.2, 0.15),
    Entry("lightgbm_deep", Boosting(rate=0.06, leaves=100, column_share=0.4, fewest_in_leaf=4, l2=5, target_power=0.5), 0.15, 0.15),
    Entry("kernel_ridge_log", Kernel(target_power=0, batch_size=600), 0.4, 0.1, lambda shape: shape.is_positive),
    Entry("mlp_sparse", Network(n_ramps=6, depth=2, dropout=0.15, decay=0.03, gate_decay=0.02), 0.2, 0.1),
)
# fmt: on


def choose_families(include: Any, exclude: Any, has_extras: bool) -> set[str]:
    named = [[each] if isinstance(each, str) else each for each in (include, exclude)]
    wanted, unwanted = (FAMILIES if named[0] is None else named[0]), named[1] or ()
    for name in (*wanted, *unwanted):
        if name not in FAMILIES:
            raise ValueError(
                f"There is no family {name!r}{near_match(str(name), FAMILIES)}. "
                f"The families are {', '.join(FAMILIES)}."
            )
    families = set(wanted) - set(unwanted)
    if not families and not has_extras:
        raise ValueError("include and exclude leave no family to search.")
    return families
