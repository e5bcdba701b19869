"""How a stack was made, in plain words, for its report."""

from typing import Any

import numpy as np

from outfold.ensemble.candidates import Origin
from outfold.ensemble.combining import Stack
from outfold.ensemble.search_members import SearchMembers
from outfold.figures import plain_number
from outfold.learners.family import Family
from outfold.learners.mean import MeanModel
from outfold.learners.registry import FAMILIES
from outfold.oof import Bag

_LONGEST_SETTINGS = 400


def describe_split(stack: Stack) -> str:
    candidates, table = stack.candidates, stack.combining.table
    target, n_held_out = table.target, len(rows := table.usable_rows())
    folds = [each for each in candidates.folds if np.isin(each.held_out, rows).any()]
    held_out = f"{n_held_out:,} of {stack.n_rows:,} rows were held out"
    if candidates.origin is Origin.OUTSIDE:
        return "The out-of-fold predictions were made elsewhere, so outfold did not split the rows."
    if (candidates.rows.positions < 0).any():
        how = f"The members were chosen and blended on a separate table of {n_held_out:,} rows."
    elif table.ordered:
        how = f"{held_out}, in time order: each was predicted from earlier rows only."
    elif len(folds) == 1:
        how = f"{held_out} once, and predicted by members that were fitted on the others."
    else:
        how = (
            f"{held_out}, in {len(folds)} folds, each predicted by members that were fitted "
            "without it."
        )
    if target.groups is not None:
        how += (
            f" Each of {len(np.unique(target.groups)):,} groups, or sets of copies, stayed on one "
            "side of every split."
        )
    if candidates.n_in_table:
        how = f"The table of {candidates.n_in_table:,} rows was read in parts. {how}"
    return how + " The rows have weights." * (target.weights is not None)


def describe_constraints(stack: Stack) -> list[str]:
    members, found = stack.candidates.members, []
    if isinstance(members, SearchMembers):
        found += [
            f"The prediction never {'falls' if direction > 0 else 'rises'} as {name} rises."
            for name, direction in (members.carried["monotone"] or {}).items()
            if direction
        ]
    if getattr(stack.combination, "is_never_negative", False):
        found.append("The prediction is never below 0, as the target never was.")
    if stack.combining.budget is not None:
        found.append("The stack was cut down to meet a latency limit.")
    return found


def describe_members(stack: Stack) -> list[list[str]]:
    """Each member's name, what it is, and its settings."""
    if stack.candidates.members is None:
        return []
    members: Any = stack.predictor.members
    if isinstance(members, SearchMembers):
        given = stack.candidates.recipe_members
        return [[name, *_of_search(given[name], _count(bag))] for name, bag in members.bags.items()]
    wanted = {
        *stack.combination.members,
        *(name for each in members.lower_layers() for name in each),
    }
    return [
        [
            name,
            f"Your {type(fits[0]).__name__}{_copies(len(fits))}",
            " ".join(repr(fits[0]).split())[:_LONGEST_SETTINGS],
        ]
        for layer in members.estimators()
        for name, fits in layer.items()
        if name in wanted
    ]


def _of_search(member: dict[str, Any], n_models: int) -> list[str]:
    family = FAMILIES.get(member["family"], Family)
    settings = ", ".join(
        f"{key.replace('_', ' ')} "
        f"{plain_number(value, 3) if type(value) in (int, float) else value}"
        for key, value in member["settings"].items()
        if key != "seed" and (value != 1 if key == "target_power" else value not in (None, 0))
    )
    return [family.description + _copies(n_models), settings]


def _count(bag: Bag) -> int:
    return sum(len(each.models) if isinstance(each, MeanModel) else 1 for each in bag.models)


def _copies(count: int) -> str:
    return f"; the mean of {count} fits" * (count > 1)
