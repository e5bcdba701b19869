"""Writing a model file."""

import json
import platform
from dataclasses import asdict, dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from outfold.combiners.pool import Combiner, Pool
from outfold.ensemble.assessment import AnyAssessment, contents_of
from outfold.ensemble.predictor import Predictor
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


@dataclass(frozen=True)
class Model:
    """What is saved of an estimator, and what loading gives back."""

    kind: str  # its public class, whatever a user's subclass is called
    settings: dict[str, Any]
    predictor: Predictor
    assessment: AnyAssessment
    warnings: list[str]


def write_model(path: Path, model: Model, full_importance: bool = False) -> None:
    predictor, assessment, combination = (
        model.predictor,
        model.assessment,
        model.predictor.combination,
    )
    estimate, contents = assessment.estimate, contents_of(assessment, full_importance)
    findings = Findings(
        estimate,
        assessment.verdict,
        assessment.board,
        assessment.conformal,
        contents,
        assessment.held_data,
    )
    stored = Stored(
        model.kind,
        {
            key: each
            for key, each in model.settings.items()
            if _is_plain(each) and key not in _PLACES
        },
        predictor.decision.classes,
        _stored_members(model),
        combination,
        predictor.decision.class_factors,
        predictor.members.reading,
        findings,
        *assessment.checks,
    )
    writer = PlainWriter(STORED_TYPES)
    state = writer.write(stored)
    packages = sorted({*_LIBRARIES, *predictor.members.packages(), *writer.packages} - {"outfold"})
    weights = combination.weights_ if isinstance(combination, Pool) else {}
    manifest = {
        "kind": model.kind,
        "python": platform.python_version(),
        "libraries": {name: each for name in packages if (each := installed_version(name))},
        "target": contents.target,
        "classes": contents.classes,
        "columns": {name: kind for name, kind, _ in contents.columns},
        "metric": estimate.metric,
        "members": {name: weights.get(name) for name in combination.members},
        "estimate": json.loads(json.dumps(asdict(estimate)), parse_constant=_no_value),
        "training_data": findings.held_data,
    }
    MODEL_FILE.write(path, Archive(manifest, state, writer.arrays))


def _stored_members(model: Model) -> FoundMembers | GivenMembers:
    predictor, assessment, members = model.predictor, model.assessment, model.predictor.members
    if isinstance(members, SearchMembers):
        constant = assessment.constant
        if members.carried["metric"] is None and assessment.stack is not None:
            # A scorer cannot be stored, so a loaded model has the default metric in its place.
            constant = assessment.stack.candidates.target.baseline()
        assert constant is not None
        return FoundMembers(
            members.schema,
            members.loaded_bags,
            predictor.correction,
            members.carried,
            members.fingerprints,
            model.warnings,
            assessment.recipe,
            constant,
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
