"""The `estimators` parameter: named members, in one layer or several."""

from collections.abc import Mapping
from typing import Any, TypeAlias

Layer: TypeAlias = list[tuple[str, Any]]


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
