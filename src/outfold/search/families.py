"""Which families take part in a search."""

from typing import Any

from outfold.extras import is_installed, require_extra
from outfold.figures import near_match
from outfold.learners.classic import Classic
from outfold.learners.family import Family, Needs
from outfold.learners.registry import FAMILIES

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
        if name in named and family.extra:
            require_extra(family.extra)
        if not objection and (not family.extra or is_installed(family.extra)):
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
