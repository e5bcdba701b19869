"""Reading a model file back into an estimator."""

from collections.abc import Iterable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from outfold.estimators.automatic.auto import AutoStackClassifier, AutoStackRegressor
from outfold.estimators.handbuilt.blend import BlendClassifier, BlendRegressor
from outfold.estimators.handbuilt.stack import StackClassifier, StackRegressor
from outfold.estimators.migrations import migrated
from outfold.estimators.saved import Saved
from outfold.estimators.stored import MODEL_FILE, STORED_TYPES, Stored
from outfold.extras import installed_version
from outfold.files.objects import EstimatorError, UntrustedError
from outfold.files.plain import PlainReader
from outfold.notices import warn

_KINDS: dict[str, type[Saved]] = {
    kind.__name__: kind
    for kind in (
        *(AutoStackClassifier, AutoStackRegressor, StackClassifier, StackRegressor),
        *(BlendClassifier, BlendRegressor),
    )
}
_TOLERANCE = 1e-5


def load(path: str | PathLike[str], *, trusted: Iterable[str] = ()) -> Any:
    """Read a model that `save` or ``outfold fit`` wrote. No pickle is involved.

    `trusted` names, as "module.Class", any types in your own estimators that are not on the
    allow-list. Loading imports them, so name only those of a file whose maker you trust.
    """
    path = Path(path)
    archive = MODEL_FILE.read(path)
    try:
        with MODEL_FILE.finding_damage(path, UntrustedError, EstimatorError):
            migrate = partial(migrated, archive.manifest["format_version"])
            reader = PlainReader(archive.arrays, STORED_TYPES, trusted, migrate)
            stored = reader.read(archive.state)
            model = _KINDS[stored.kind]._restored(stored)
            changes = _changes(archive.manifest["libraries"])
    except EstimatorError as error:
        with MODEL_FILE.finding_damage(path):
            changes = _changes(archive.manifest["libraries"])
        raise ValueError(f"An estimator in {path} cannot be built: {error}. {changes}") from error
    if changes:
        _check_answers(model, stored, f"{path}", changes)
    return model


def _changes(libraries: dict[str, str]) -> str:
    """A sentence on the libraries whose versions differ here, if any do."""
    here = {name: installed_version(name) for name in libraries}
    changed = [
        f"{name} {version} (here {here[name]})"
        for name, version in libraries.items()
        if here[name] not in (None, version)
    ]
    return f"It was saved with {', '.join(changed)}." if changed else ""


def _check_answers(model: Saved, stored: Stored, name: str, changes: str) -> None:
    if not stored.answers:
        warn(f"{name} has no check rows to test it on. {changes}")
        return
    assert stored.check_rows is not None
    advice = f"{changes} Install those versions, or fit the model again."
    try:
        answers = model._answers(stored.check_rows.rows())
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"{name} can no longer predict ({cause}). {advice}") from error
    for member, recorded in stored.answers.items():
        margin, given = _TOLERANCE * np.abs(recorded).max(), answers[member]
        if given.shape != recorded.shape or not np.allclose(given, recorded, 0, margin):
            who = f"the member {member!r}" if member else "the combiner"
            raise ValueError(f"In {name}, {who} no longer gives its recorded answers. {advice}")
