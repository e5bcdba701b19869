"""Reading a model file back into an estimator."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from outfold.ensemble.saved import Model
from outfold.estimators.automatic.auto import AutoStackClassifier, AutoStackRegressor
from outfold.estimators.base import Ensemble
from outfold.estimators.handbuilt.blend import BlendClassifier, BlendRegressor
from outfold.estimators.handbuilt.stack import StackClassifier, StackRegressor
from outfold.persistence.loading import read_models

_KINDS: dict[str, type[Ensemble]] = {
    kind.__name__: kind
    for kind in (
        *(AutoStackClassifier, AutoStackRegressor, StackClassifier, StackRegressor),
        *(BlendClassifier, BlendRegressor),
    )
}


def load(
    path: str | PathLike[str],
    *,
    trusted: Iterable[str] = (),
    text_encoder: str | PathLike[str] | None = None,
) -> Any:
    """Read a model that `save` or ``outfold fit`` wrote. No pickle is involved.

    Parameters
    ----------
    path : the model file
    trusted : list of str
        Any types in your own estimators that are not on the allow-list, as "module.Class".
        Loading imports them, so name only those of a file whose maker you trust.
    text_encoder : folder, or name on the Hugging Face hub, optional
        Where the model's encoder is now. Nothing is downloaded unless you name it here.

    Returns
    -------
    The fitted estimator, without its out-of-fold predictions.
    """
    source = None if text_encoder is None else str(text_encoder)
    return read_models(Path(path), trusted, source, _estimator_of)


def _estimator_of(models: dict[str, Model]) -> Ensemble:
    return _KINDS[next(iter(models.values())).kind].from_saved(models)
