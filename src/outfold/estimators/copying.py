"""What a copy, a pickle and skops each take of an estimator."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

from outfold.ensemble.saved import Model
from outfold.persistence.loading import read_models
from outfold.persistence.saving import without_rows

_MODEL_FILE = "outfold_model_file"


def whole_state(estimator: Any) -> dict[str, Any]:
    """A connection to a cluster cannot be copied, and a fitted model does not need it."""
    state = dict(BaseEstimator.__getstate__(estimator))
    return state if isinstance(state.get("client", ""), str) else state | {"client": None}


def pickled_state(estimator: Any, as_models: Callable[[], Mapping[str, Model]]) -> dict[str, Any]:
    """A pickle is shipped as a model file is, so by default it holds no more of the rows."""
    state = whole_state(estimator)
    if estimator.keep_rows or "predictor_" not in state or estimator.assessment_.stack is None:
        return state
    state.pop("_gate_rows", None)
    (model,) = map(without_rows, as_models().values())
    fitted = {"predictor_": model.predictor, "assessment_": model.assessment}
    return state | fitted | {"warnings_": model.warnings}


def state_for_skops(estimator: Any) -> dict[str, Any]:
    """And so for MLflow: a fitted model is its model file, whose format never changes."""
    if not estimator.__sklearn_is_fitted__():
        return whole_state(estimator)
    with tempfile.TemporaryDirectory() as folder:
        estimator.save(path := Path(folder, "model"))
        return {_MODEL_FILE: path.read_bytes()}


def restore(estimator: Any, state: dict[str, Any]) -> None:
    if _MODEL_FILE not in state:
        BaseEstimator.__setstate__(estimator, state)
        return
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model")).write_bytes(state[_MODEL_FILE])
        vars(estimator).update(vars(read_models(path, (), None, estimator.from_saved)))
