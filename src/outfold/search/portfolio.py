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


@dataclass(frozen=True)
class Entry:
    """`promise` is the gain to the blend that is expected of it, in per cent of the loss, and
    `share` is the most that it may take of the time for trying candidates."""

    name: str
    learner: Callable[[Shape], BuiltIn | None]  # None where it would only repeat another entry
    promise: float
    share: float

    @property
    def family(self) -> str:
        return next(family for family in FAMILIES if self.name.startswith(family))


PORTFOLIO = (
    Entry("linear", lambda shape: Linear(), 100, 0.02),
    Entry("lightgbm", lambda shape: Boosting(), 50, 0.2),
    Entry("kernel_ridge", lambda shape: Kernel(), 2, 0.2),
    Entry("mlp_ramps", lambda shape: Network(n_ramps=12), 1.5, 0.2),
    Entry("extra_trees", lambda shape: Forest(), 1, 0.15),
    Entry(
        "lightgbm_generated",
        lambda shape: Boosting(arithmetic=True, crosses=True, column_share=0.25),
        1.5,
        0.25,
    ),
    Entry(
        "lightgbm_shallow",
        lambda shape: Boosting(leaves=6, rate=0.1, most_native_levels=0),
        0.7,
        0.15,
    ),
    Entry("lightgbm_random", lambda shape: Boosting(random_splits=True, leaves=48), 0.6, 0.2),
    Entry("mlp", lambda shape: Network(), 0.5, 0.15),
)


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
