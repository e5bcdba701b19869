"""scikit-learn's metadata routing, for a hand-built stack or blend."""

from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from outfold.ensemble.choice import FINAL
from outfold.estimators import members


def router_of(model: Any, reserves: members.Layer) -> MetadataRouter:
    """The stack itself takes weights and groups, for its combiner, its scores and its folds."""
    router = MetadataRouter(owner=model).add_self_request(model)
    for name, member in members.without_dropped(
        [*members.by_name(model.estimators).items(), *reserves]
    ):
        router.add(**{name: member}, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
    if hasattr(model.final_estimator, "predict"):
        mapping = MethodMapping().add(caller="predict", callee="predict")
        router.add(**{FINAL: model.final_estimator}, method_mapping=mapping)
    return router


def routed_to_members(model: Any, metadata: dict[str, Any]) -> dict[str, dict[str, Any]] | None:
    """What each member has asked for. None unless routing is on."""
    if not get_config()["enable_metadata_routing"]:
        return None
    given = {name: value for name, value in metadata.items() if value is not None}
    routed = process_routing(model, "fit", **given) if given else {}
    return {name: dict(each["fit"]) for name, each in routed.items() if "fit" in each}
