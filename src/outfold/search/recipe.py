"""A stack's recipe: plain JSON from which its members are trained again with no search.

`docs/recipes.md` describes the format. Learners' field names are part of it.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from outfold.combiners.pool import Pool
from outfold.combiners.rules import Rule
from outfold.extras import require_extra
from outfold.figures import near_match
from outfold.learners.builtin import BuiltIn
from outfold.learners.custom import CustomLearner
from outfold.learners.family import Family, Needs
from outfold.learners.registry import FAMILIES
from outfold.search.candidate import Candidate
from outfold.search.request import Given, Plan

FORMAT_VERSION = 2
_FORMAT = "outfold-recipe"
_MOST_FITS = 1000
# A recipe supplies these parameters, where the estimator that fits it has none of its own.
CARRIED = (
    "metric",
    "monotone",
    "column_kinds",
    "text_encoder",
    "fold_column",
    "weight_column",
    "group_column",
    "time_column",
)


def as_plain(carried: Mapping[str, Any]) -> dict[str, Any]:
    """Column names become text. A scorer is an object, so it must be passed again."""
    plain = {key: None if callable(value) else value for key, value in carried.items()}
    plain["text_encoder"] = plain["text_encoder"] and str(plain["text_encoder"])
    by_column = {key: value for key, value in plain.items() if isinstance(value, Mapping)}
    return (
        plain
        | {"has_scorer": callable(carried["metric"])}
        | {key: {str(name): each[name] for name in each} for key, each in by_column.items()}
    )


def describe_member(candidate: Candidate, own: Mapping[str, Family]) -> dict[str, Any]:
    learner = candidate.learner
    if isinstance(learner, CustomLearner):
        space = own[candidate.family].space
        settings = {key: _plain(value, space[key]) for key, value in learner.settings.items()}
    else:
        settings = {key: value for key, value in candidate.settings().items() if key != "stop_at"}
    refits = sum(number < 0 for number in candidate.fits)
    return {"family": candidate.family, "refits": refits, "settings": settings}


def _plain(value: Any, dimension: Any) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    choices = getattr(dimension, "choices", dimension)
    return {"choice": next(at for at, each in enumerate(choices) if each is value)}


def write_recipe(
    header: Mapping[str, Any], members: Mapping[str, Mapping[str, Any]], pool: Pool
) -> dict[str, Any]:
    is_mean = pool.intercept_ is None and pool.floor_ is None
    combiner = "vote" if pool.scale == "votes" else "average" if is_mean else "blend"
    weighted = [
        {"name": each, "weight": pool.weights_[each], **members[each]} for each in pool.members
    ]
    recipe = {"format": _FORMAT, "format_version": FORMAT_VERSION, **header, "combiner": combiner}
    return dict(json.loads(json.dumps(recipe | {"members": weighted}, default=lambda n: n.item())))


def joined_recipes(by_target: Mapping[str, Any]) -> dict[str, Any]:
    first, *others = by_target.values()
    return (
        {"format": _FORMAT, "format_version": FORMAT_VERSION, "targets": by_target}
        if others
        else first
    )


def task_of_recipe(path: Path) -> str:
    try:
        return Recipe.read(path).task
    except _OtherTargets as error:
        return Recipe.read(path, error.names[0]).task


def _for_target(content: Mapping[str, Any], target: str | None) -> Mapping[str, Any]:
    if "targets" in content and target not in content["targets"]:
        raise _OtherTargets(list(content["targets"]))
    return content["targets"][target] if "targets" in content else content


class _OtherTargets(ValueError):
    def __init__(self, names: list[str]) -> None:
        super().__init__(f"The recipe is for the targets {names}.")
        self.names = names


@dataclass(frozen=True)
class Recipe:
    """A recipe that has been read and checked."""

    task: str
    carried: dict[str, Any]
    n_folds: int
    combiner: str
    has_correction: bool
    members: list[dict[str, Any]]
    has_scorer: bool
    decision: dict[str, Any] | None  # the arguments of `with_decision`

    @classmethod
    def read(
        cls, source: Mapping[str, Any] | str | PathLike[str], target: str | None = None
    ) -> Self:
        """A recipe of several targets needs the name of one."""
        where = "from_recipe" if isinstance(source, Mapping) else str(source)
        try:
            content = (
                source if isinstance(source, Mapping) else json.loads(Path(source).read_bytes())
            )
            if content["format"] != _FORMAT:
                raise ValueError(f"its format is {content['format']!r}")
            if content["format_version"] <= FORMAT_VERSION:
                return cls._of(_for_target(content, target))
        except _OtherTargets:
            raise
        except KeyError as error:
            raise ValueError(f"{where} is not an outfold recipe: it lacks {error}.") from error
        except (TypeError, ValueError, AttributeError) as error:
            raise ValueError(f"{where} is not an outfold recipe: {error}.") from error
        raise ValueError(f"{where} is a recipe of a newer format. Upgrade outfold.")

    @classmethod
    def _of(cls, content: Mapping[str, Any]) -> Self:
        members = [
            {key: kind(member[key]) for key, kind in _MEMBER.items()}
            | {"models": int(member.get("models", _MOST_FITS))}
            for member in content["members"]
        ]
        if not members or len({member["name"] for member in members}) < len(members):
            raise ValueError("it needs members, each with its own name")
        if not all(0 <= member["weight"] < math.inf for member in members):
            raise ValueError("weights must be finite and 0 or more")
        counts = [int(content["folds"]) - 1, *(member["refits"] for member in members)]
        if not 0 <= min(counts) <= max(counts) <= _MOST_FITS:
            raise ValueError(f"it needs 1 or more folds, and at most {_MOST_FITS} folds or refits")
        if min(member["models"] for member in members) < 1:
            raise ValueError("each member needs 1 or more models")
        if content["combiner"] not in ("blend", "average", "vote"):
            raise ValueError("its combiner must be 'blend', 'average' or 'vote'")
        if not set(content.get("decision") or ()) <= {each.name for each in fields(Rule)}:
            raise ValueError("its decision has a key that `with_decision` does not take")
        carried = {key: content.get(key) for key in CARRIED}
        has_correction = bool(content.get("correction"))
        return cls(
            content["task"],
            carried,
            counts[0] + 1,
            content["combiner"],
            has_correction,
            members,
            bool(content.get("has_scorer")),
            dict(content["decision"]) if content.get("decision") else None,
        )

    @property
    def weights(self) -> dict[str, float]:
        return {member["name"]: member["weight"] for member in self.members}

    @property
    def sizes(self) -> dict[str, int]:
        return {member["name"]: member["models"] for member in self.members}

    def plan(self, own: Mapping[str, Family], needs: Needs) -> Plan:
        for name in {member["family"] for member in self.members} & FAMILIES.keys() - own.keys():
            if objection := FAMILIES[name].objection(needs):
                raise ValueError(f"The recipe has a member of {name!r}, which {objection}.")
        given = [
            Given(each["name"], each["family"], _learner(each, own), each["refits"])
            for each in self.members
        ]
        return Plan(given, n_folds=self.n_folds)


_MEMBER: dict[str, Any] = {
    "name": str,
    "family": str,
    "weight": float,
    "refits": int,
    "settings": dict,
}


def _learner(member: Mapping[str, Any], own: Mapping[str, Family]) -> BuiltIn | CustomLearner:
    name, settings = member["family"], member["settings"]
    family = own.get(name) or FAMILIES.get(name)
    if family is None:
        raise ValueError(
            f"The recipe has a member of the family {name!r}, which is not built in. Pass that "
            "estimator in extra_candidates, under the same name."
        )
    learner = family.learner
    if isinstance(learner, CustomLearner):
        return replace(
            learner, settings={key: _chosen(family, key, settings[key]) for key in settings}
        )
    if family.extra:
        require_extra(family.extra)
    known = [each.name for each in fields(learner)]
    for key, value in settings.items():
        if key not in known:
            raise ValueError(f"The family {name!r} has no setting {key!r}{near_match(key, known)}.")
        if isinstance(value, str) != isinstance(getattr(learner, key), str):
            raise ValueError(f"The recipe's {key!r} of {member['name']!r} cannot be {value!r}.")
    return replace(learner, **settings)


def _chosen(family: Family, key: str, value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    try:
        dimension = family.space[key]
        return getattr(dimension, "choices", dimension)[value["choice"]]
    except LookupError, TypeError:
        raise ValueError(
            f"The recipe picks {key!r} from the space of {family.name!r}. Pass the same space."
        ) from None
