"""Reading a model file back into an estimator."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from outfold.estimators.auto import AutoStackClassifier, AutoStackRegressor
from outfold.estimators.stored import STORED_TYPES, StoredStack
from outfold.files.model_file import read_model


def load(
    path: str | PathLike[str], *, trusted: Iterable[str] = ()
) -> AutoStackClassifier | AutoStackRegressor:
    """Read a model that `save` or ``outfold fit`` wrote. No pickle is involved.

    `trusted` names, as "module.Class", any types in your own estimators that are not on the
    allow-list. Loading imports them, so name only those of a file whose maker you trust.
    """
    stored = read_model(Path(path), STORED_TYPES, trusted)
    if not isinstance(stored, StoredStack):
        raise ValueError(f"{path} is not an outfold model.")
    kind = AutoStackRegressor if stored.classes is None else AutoStackClassifier
    model: AutoStackClassifier | AutoStackRegressor = kind(**stored.settings)
    return model._restore(stored)
