"""Reading a model file back and checking that it still gives its answers."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from outfold.columns.sentences import open_encoder
from outfold.combiners.meta_learner import MetaModel
from outfold.deferred import clone
from outfold.ensemble.predictor import Decision, Members, Predictor
from outfold.ensemble.saved import Model, SavedAssessment, answers_of
from outfold.ensemble.search_members import SearchMembers
from outfold.extras import installed_version
from outfold.files.objects import EstimatorError, UntrustedError
from outfold.files.plain import PlainReader
from outfold.notices import warn
from outfold.persistence.migrations import migrated
from outfold.persistence.stored import MODEL_FILE, STORED_TYPES, FoundMembers, Stored

_TOLERANCE = 1e-5


def read_models(
    path: Path,
    trusted: Iterable[str],
    text_encoder: str | None,
    build: Callable[[dict[str, Model]], Any] = lambda models: models,
) -> Any:
    """By target, or as the estimator that `build` makes. If that fails, the file is damaged."""
    archive = MODEL_FILE.read(path)
    try:
        with MODEL_FILE.finding_damage(path, UntrustedError, EstimatorError):
            migrate = partial(migrated, archive.manifest["format_version"])
            reader = PlainReader(archive.arrays, STORED_TYPES, trusted, migrate)
            stored = _by_target(reader.read(archive.state))
            estimator = build(models := {name: _restored(each) for name, each in stored.items()})
            changes = _changes(archive.manifest["libraries"])
    except EstimatorError as error:
        with MODEL_FILE.finding_damage(path):
            changes = _changes(archive.manifest["libraries"])
        raise ValueError(f"An estimator in {path} cannot be built: {error}. {changes}") from error
    members = next(iter(models.values())).predictor.members
    if text_encoder is not None and isinstance(members, SearchMembers):
        open_encoder(text_encoder, may_download=True)
        for sentences in members.sentences:
            sentences.source = text_encoder
    for name in models if changes else ():
        _check_answers(models[name].predictor, stored[name], f"{path}", changes)
    return estimator


def _by_target(state: Stored | dict[str, Stored]) -> dict[str, Stored]:
    if isinstance(state, Stored):
        return {state.findings.contents.target: state}
    first, *others = (each.members for each in state.values())
    for members in others:
        if isinstance(first, FoundMembers) and isinstance(members, FoundMembers):
            members.schema = first.schema  # as it was, so that new rows are encoded once
    return state


def _restored(stored: Stored) -> Model:
    given, found, settings = stored.members, stored.findings, dict(stored.settings)
    members: Members
    if isinstance(given, FoundMembers):
        members = SearchMembers(given.schema, given.bags, given.fingerprints, given.carried)
        correction, recipe, constant = given.correction, given.recipe, given.constant
    else:
        from outfold.ensemble.user_members import UserMembers  # which needs scikit-learn

        members = UserMembers(
            given.layers,
            stored.classes,
            given.originals,
            None if given.originals is None else given.originals.width,
            given.feature_names,
            bool(settings.get("passthrough")),
            stored.reading,
            given.is_whole,
        )
        layers = [
            [(n, clone(fits[0])) for n, fits in each.items()] for each in members.estimators()
        ]
        settings["estimators"] = layers[0] if len(layers) == 1 else layers
        settings["final_estimator"], correction, recipe, constant = given.combiner, None, None, None
    if isinstance(stored.combination, MetaModel):
        settings["final_estimator"] = clone(stored.combination.model.estimator)
    assessment = SavedAssessment(
        **vars(found),
        checks=(stored.check_rows, stored.answers),
        latency_ms=given.latency_ms,
        frontier=given.frontier,
        recipe=recipe,
        constant=constant,
    )
    decision = Decision(stored.classes, stored.class_factors, stored.rule)
    predictor = Predictor(members, stored.combination, decision, correction)
    return Model(stored.kind, settings, predictor, assessment, list(given.warnings))


def _changes(libraries: dict[str, str]) -> str:
    """A sentence on the libraries whose versions differ here, if any do."""
    here = {name: installed_version(name) for name in libraries}
    changed = [
        f"{name} {version} (here {here[name]})"
        for name, version in libraries.items()
        if here[name] not in (None, version)
    ]
    return f"It was saved with {', '.join(changed)}." if changed else ""


def _check_answers(predictor: Predictor, stored: Stored, name: str, changes: str) -> None:
    if not stored.answers:
        warn(f"{name} has no check rows to test it on. {changes}")
        return
    assert stored.check_rows is not None
    advice = f"{changes} Install those versions, or fit the model again."
    try:
        answers = answers_of(predictor, stored.check_rows)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"{name} can no longer predict ({cause}). {advice}") from error
    for member, recorded in stored.answers.items():
        margin, given = _TOLERANCE * np.abs(recorded).max(), answers[member]
        if given.shape != recorded.shape or not np.allclose(given, recorded, 0, margin):
            who = f"the member {member!r}" if member else "the combiner"
            raise ValueError(f"In {name}, {who} no longer gives its recorded answers. {advice}")
