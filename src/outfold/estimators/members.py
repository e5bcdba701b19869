"""The `estimators` parameter: named members, in one layer or several."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

type Layer = list[tuple[str, Any]]


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)


def as_layers(estimators: Any, parameter: str = "estimators") -> list[Layer]:
    """Check the shape of the list, and return it as layers. "drop" members are kept."""
    if isinstance(estimators, list | tuple) and estimators:
        for layers in ([estimators], estimators):
            if all(
                isinstance(layer, list | tuple) and layer and all(map(_is_pair, layer))
                for layer in layers
            ):
                return [[(name, member) for name, member in layer] for layer in layers]
    raise ValueError(
        f"{parameter} must be a list of (name, estimator) pairs, such as "
        "[('forest', RandomForestClassifier())], or a list of such lists for layers."
    )


def without_dropped(layer: Layer) -> Layer:
    return [(name, each) for name, each in layer if not (isinstance(each, str) and each == "drop")]


def check_names(names: list[str], reserved: Any) -> None:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"Two members are named {name!r}. Give each its own name.")
        if "__" in name or name in reserved:
            raise ValueError(
                f"{name!r} cannot name a member: a name may not contain '__' or be one of "
                f"{sorted(reserved)}."
            )


def by_name(estimators: Any) -> dict[str, Any]:
    """Members of every layer; none if the list is malformed, which `fit` will report."""
    try:
        return {name: member for layer in as_layers(estimators) for name, member in layer}
    except ValueError:
        return {}


def with_replaced(estimators: Any, replacements: Mapping[str, Any]) -> Any:
    layers = [
        [(name, replacements.get(name, member)) for name, member in layer]
        for layer in as_layers(estimators)
    ]
    return layers[0] if _is_pair(estimators[0]) else layers


def with_members_params(params: dict[str, Any], estimators: Any) -> dict[str, Any]:
    """With each member under its name, and its parameters under `name__parameter`."""
    for name, member in by_name(estimators).items():
        params.setdefault(name, member)
        if hasattr(member, "get_params") and not isinstance(member, type):
            params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
    return params


def set_members(model: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Replace the members that `params` names, and return the other parameters."""
    model.estimators = params.pop("estimators", model.estimators)
    if names := by_name(model.estimators).keys() & params.keys():
        replacements = {name: params.pop(name) for name in names}
        model.estimators = with_replaced(model.estimators, replacements)
    return params


def with_members_tags(tags: Any, model: Any) -> Any:
    """A stack takes only the input that all its parts take."""
    parts = list(by_name(model.estimators).values())
    if model.passthrough:
        parts.append(model.final_estimator)
    inputs = [get_tags(part).input_tags for part in parts if isinstance(part, BaseEstimator)]
    for tag in ("sparse", "allow_nan", "string"):
        setattr(tags.input_tags, tag, all(getattr(each, tag) for each in inputs))
    for tag in ("positive_only", "pairwise"):
        setattr(tags.input_tags, tag, any(getattr(each, tag) for each in inputs))
    return tags


def split_fit_params(fit_params: Mapping[str, Any], names: list[str]) -> dict[str, dict[str, Any]]:
    """Sort `member__parameter` keywords by member."""
    routed: dict[str, dict[str, Any]] = {name: {} for name in names}
    for key, value in fit_params.items():
        name, _, parameter = key.partition("__")
        if name not in routed or not parameter:
            raise TypeError(
                f"fit got the keyword {key!r}. Write member__parameter, where member is one of "
                f"{names}."
            )
        routed[name][parameter] = value
    return routed
