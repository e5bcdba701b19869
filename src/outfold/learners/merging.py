"""Making one model of a bag's several, where that gives the same predictions with fewer calls."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from outfold.learners import tree_text
from outfold.learners.boosting import BoostingModel
from outfold.learners.contract import Model
from outfold.learners.forest import ForestModel
from outfold.learners.link import Link
from outfold.learners.network import NetworkModel
from outfold.learners.penalty_path import LinearModel


def merged(models: Sequence[Model], shares: Sequence[float]) -> list[tuple[Model, float]]:
    """Models and shares whose weighted sum is that of the given ones."""
    groups: list[tuple[list[Any], float]] = []
    for model, share in zip(models, shares, strict=True):
        if groups and groups[-1][1] == share and _can_merge(groups[-1][0][0], model):
            groups[-1][0].append(model)
        else:
            groups.append(([model], share))
    return [
        (group[0] if len(group) == 1 else _MERGERS[type(group[0])](group), share * len(group))
        for group, share in groups
    ]


def _can_merge(one: Any, other: Any) -> bool:
    if type(one) is not type(other) or type(one) not in _MERGERS:
        return False
    if not _are_equal(one.inputs, other.inputs):
        return False
    if isinstance(one, NetworkModel):
        shapes = [[layer.shape for layer in each.layers] for each in (one, other)]
        return bool(one.link == other.link and shapes[0] == shapes[1])
    if isinstance(one, LinearModel):
        return _is_straight(one.link) and _is_straight(other.link)
    if isinstance(one, ForestModel):
        is_mean = _is_straight(one.link) or not one.link.is_regression
        return bool(is_mean and one.link == other.link and len(one.roots) == len(other.roots))
    return bool(_is_straight(one.link) and one.link == other.link)


def _is_straight(link: Link) -> bool:
    return link.is_regression and link.power == 1 and link.lowest == -np.inf


def _are_equal(one: Any, other: Any) -> bool:
    if is_dataclass(one):
        return all(_are_equal(getattr(one, f.name), getattr(other, f.name)) for f in fields(one))
    if isinstance(one, list):
        return len(one) == len(other) and all(map(_are_equal, one, other, strict=False))
    return bool(np.array_equal(one, other))


def _linear(models: list[LinearModel]) -> Model:
    coefficients = [each.coefficients.astype(float) * each.link.spread for each in models]
    intercepts = [each.link.rescale(each.intercept) for each in models]
    return LinearModel(
        models[0].inputs, np.mean(coefficients, axis=0), np.mean(intercepts, axis=0), Link(True)
    )


def _boosters(models: list[BoostingModel]) -> Model:
    link = replace(models[0].link, spread=models[0].link.spread / len(models))
    return BoostingModel(models[0].inputs, tree_text.joined([each.trees for each in models]), link)


def _networks(models: list[NetworkModel]) -> Model:
    layers = [np.stack(layer) for layer in zip(*(each.layers for each in models), strict=True)]
    return replace(models[0], layers=layers)


def _forests(models: list[ForestModel]) -> Model:
    parts, n_splits, n_leaves = [], 0, 0
    for each in models:
        roots, children = (
            np.where(nodes < 0, nodes - n_leaves, nodes + n_splits)
            for nodes in (each.roots, each.children)
        )
        parts.append((roots, each.columns, each.thresholds, children, each.leaves))
        n_splits, n_leaves = n_splits + len(each.columns), n_leaves + len(each.leaves)
    roots, columns, thresholds, children, leaves = map(np.concatenate, zip(*parts, strict=True))
    inputs, prior = models[0].inputs, np.sum([each.prior for each in models], axis=0)
    return ForestModel(inputs, roots, columns, thresholds, children, leaves, prior, models[0].link)


_MERGERS: dict[type, Any] = {
    LinearModel: _linear,
    BoostingModel: _boosters,
    NetworkModel: _networks,
    ForestModel: _forests,
}
