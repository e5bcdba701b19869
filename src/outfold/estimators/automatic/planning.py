"""From an automatic stack's parameters to the plan of its search."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

from outfold.ensemble.variants import STACK_ROWS
from outfold.estimators import members
from outfold.figures import some_of
from outfold.keeping import Keep
from outfold.learners.family import Family, Needs
from outfold.learners.registry import FAMILIES
from outfold.search.custom import own_family
from outfold.search.families import choose_families
from outfold.search.portfolio import PORTFOLIO, entries_of
from outfold.search.request import Given, Plan
from outfold.target import Target


def check_search_ends(budget: float, max_models: Any) -> None:
    if max_models is not None and not (isinstance(max_models, Integral) and int(max_models) > 0):
        raise ValueError(f"max_models must be a whole number of 1 or more, not {max_models!r}.")
    if math.isinf(budget) and max_models is None:
        raise ValueError("With time_budget=None, give max_models so that the search can end.")


def own_families(extra_candidates: Any, target: Target, seed: int) -> dict[str, Family]:
    if not extra_candidates:
        return {}
    pairs, *deeper = members.as_layers(extra_candidates, "extra_candidates")
    if deeper:
        raise ValueError("extra_candidates must be one list of (name, estimator) pairs.")
    members.check_names([name for name, _ in pairs], STACK_ROWS)
    for name, _ in pairs:
        if "_trial_" in name:
            raise ValueError(f"{name!r} cannot name a candidate: '_trial_' marks tuned settings.")
    return {name: own_family(name, estimator, target, seed) for name, estimator in pairs}


def rows_kept_by(plan: Plan, own: dict[str, Family], keep: Keep) -> list[str]:
    """To name a family that needs rows is to allow them, and the user should know that."""
    planned = {each.family for each in plan.given} | {each.family for each in plan.entries}
    names = sorted(name for name in planned - own.keys() if FAMILIES[name].needs_rows)
    if keep is Keep.ROWS or not names:
        return []
    return [
        f"You asked for {some_of(names)}, whose models can hold training rows. If one joins the "
        "stack, so does the model file. Pass `keep_rows=True` to say that you accept this."
    ]


def plan_search(
    include: Any,
    exclude: Any,
    own: dict[str, Family],
    budget: float,
    needs: Needs,
) -> Plan:
    families, target = choose_families(include, exclude, budget, needs), needs.target
    # The user's own "svm" or "xgboost" takes the place of the built-in one.
    families = {name: family for name, family in families.items() if name not in own}
    if not families and not own:
        raise ValueError(
            f"`include` and `exclude` leave no family to search, of {', '.join(FAMILIES)}."
        )
    if not target.is_regression or target.values.min() < 0:  # a power would change nothing
        families = {
            name: replace(each, space={k: v for k, v in each.space.items() if k != "target_power"})
            for name, each in families.items()
        }
    taken = {entry.name for entry in PORTFOLIO} & own.keys()
    return Plan(
        [Given(name, name, family.learner) for name, family in own.items()],
        [each for each in entries_of(families, include is not None) if each.name not in taken],
        [family for family in (own | families).values() if family.space],
        is_default=include is None and not any(family.space for family in own.values()),
    )
