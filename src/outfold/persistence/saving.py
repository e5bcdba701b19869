"""Writing a model file."""

import json
import platform
from collections.abc import Mapping
from dataclasses import asdict, replace
from numbers import Real
from pathlib import Path
from typing import Any

from outfold.columns.schema import KINDS
from outfold.combiners.combiner import Combiner
from outfold.combiners.pool import Pool
from outfold.ensemble.exposure import without_cells
from outfold.ensemble.reporting import contents_of
from outfold.ensemble.saved import Model, SavedAssessment
from outfold.ensemble.search_members import SearchMembers
from outfold.ensemble.user_members import UserMembers
from outfold.extras import installed_version
from outfold.files.archive import Archive
from outfold.files.plain import PlainWriter
from outfold.persistence.stored import (
    MODEL_FILE,
    STORED_TYPES,
    Findings,
    FoundMembers,
    GivenMembers,
    Stored,
)

_PLACES = ("from_recipe", "store", "client")  # which belong to the machine that fitted it
_LIBRARIES = ("numpy", "scipy", "pandas", "sklearn")


def without_rows(model: Model, full_importance: bool = False) -> Model:
    """With what it has found out about itself, in place of the rows that it found that on."""
    predictor, found = model.predictor, model.assessment
    members, contents, constant = (
        predictor.members,
        contents_of(found, full_importance),
        found.constant,
    )
    if isinstance(members, SearchMembers) and found.stack and members.carried["has_scorer"]:
        # A scorer cannot be stored, so a loaded model has the default metric in its place.
        constant = found.stack.candidates.target.baseline()
    known = {*members.common_levels(), *contents.classes, *found.board["name"], contents.target}
    known |= {*KINDS, "shuffle", *(name for name, _, _ in contents.columns)}
    reasons = [without_cells(each, known) for each in found.board["reason"]]
    saved = SavedAssessment(
        found.estimate,
        found.verdict,
        found.board | {"reason": reasons},
        found.conformal,
        contents,
        found.held_data,
        found.checks,
        *found.timings,
        found.recipe,
        constant if isinstance(members, SearchMembers) else None,
        found.reference,
        metric=found.metric,
    )
    return replace(
        model,
        predictor=replace(predictor, members=members.without_rows()),
        assessment=saved,
        warnings=[without_cells(each, known) for each in model.warnings],
    )


def write_models(path: Path, models: Mapping[str, Model], full_importance: bool = False) -> None:
    """By target. Several are stored as a mapping, and one as itself."""
    models = {name: without_rows(each, full_importance) for name, each in models.items()}
    stored, writer = (
        {name: _stored(each) for name, each in models.items()},
        PlainWriter(STORED_TYPES),
    )
    first, *others = models.values()
    state = writer.write(stored if others else next(iter(stored.values())))
    needed = {name for each in models.values() for name in each.predictor.members.packages()}
    packages = sorted({*_LIBRARIES, *needed, *writer.packages} - {"outfold"})
    manifest = {
        "kind": first.kind,
        "python": platform.python_version(),
        "libraries": {name: each for name in packages if (each := installed_version(name))},
        "columns": {name: kind for name, kind, _ in first.assessment.contents.columns},
        **({"targets": list(map(_summary, models.values()))} if others else _summary(first)),
    }
    MODEL_FILE.write(path, Archive(manifest, state, writer.arrays))


def _summary(model: Model) -> dict[str, Any]:
    found, combination = model.assessment, model.predictor.combination
    weights = combination.weights_ if isinstance(combination, Pool) else {}
    return {
        "target": found.contents.target,
        "classes": found.contents.classes,
        "metric": found.estimate.metric,
        "members": {name: weights.get(name) for name in combination.members},
        "estimate": json.loads(json.dumps(asdict(found.estimate)), parse_constant=_no_value),
        "training_data": found.held_data,
    }


def _stored(model: Model) -> Stored:
    predictor, found = model.predictor, model.assessment
    return Stored(
        model.kind,
        {
            key: each
            for key, each in model.settings.items()
            if _is_plain(each) and key not in _PLACES
        },
        predictor.decision.classes,
        _stored_members(model),
        predictor.combination,
        predictor.decision.class_factors,
        predictor.decision.rule,
        predictor.members.reading,
        Findings(
            found.estimate,
            found.verdict,
            found.board,
            found.conformal,
            found.contents,
            found.held_data,
            found.reference,
        ),
        *found.checks,
    )


def _stored_members(model: Model) -> FoundMembers | GivenMembers:
    predictor, assessment, members = model.predictor, model.assessment, model.predictor.members
    if isinstance(members, SearchMembers):
        assert assessment.constant is not None
        return FoundMembers(
            members.schema,
            members.loaded_bags,
            predictor.correction,
            members.carried,
            members.fingerprints,
            model.warnings,
            assessment.recipe,
            assessment.constant,
            *assessment.timings,
        )
    assert isinstance(members, UserMembers)
    last = {name: members.bags[name] for name in predictor.combination.members}
    chosen = model.settings["final_estimator"]
    return GivenMembers(
        [*members.layers[:-1], last],
        chosen if isinstance(chosen, Combiner) else None,
        members.originals,
        members.feature_names,
        members.is_whole and len(last) == len(members.bags),
        model.warnings,
        *assessment.timings,
    )


def _no_value(_: str) -> None:
    """JSON has no NaN."""


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, str) for item in value)
    if isinstance(value, dict):
        return all(isinstance(key, str) and isinstance(v, Real | str) for key, v in value.items())
    return value is None or isinstance(value, str | Real)
