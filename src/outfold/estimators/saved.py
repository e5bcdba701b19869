"""What every ensemble shares in a model file. Each kind adds its own members."""

import json
import platform
import warnings
from dataclasses import asdict
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from outfold.arrays import Array
from outfold.columns.originals import CheckRows
from outfold.combiners.meta_learner import MetaModel
from outfold.estimators.base import kept
from outfold.estimators.exporting import Exporting
from outfold.estimators.stored import MODEL_FILE, STORED_TYPES, Findings, Stored
from outfold.extras import installed_version
from outfold.files.archive import Archive
from outfold.files.plain import PlainWriter

if TYPE_CHECKING:
    from outfold.files.later import Expected

_PLACES = ("from_recipe", "store", "client")  # which belong to the machine that fitted it
_LIBRARIES = ("numpy", "scipy", "pandas", "sklearn")


class Saved(Exporting):
    final_estimator: Any
    _kind: str  # the public class, whatever a user's subclass is called

    def _stored_members(self) -> Any:
        raise NotImplementedError

    @classmethod
    def _with_members(cls, settings: dict[str, Any], members: Any) -> Self:
        raise NotImplementedError

    def _member_answers(self, X: Any) -> dict[str, Array]:
        raise NotImplementedError

    def _held_data(self) -> list[str]:
        """What of the training data a file would hold, as phrases."""
        raise NotImplementedError

    def _unused_columns(self) -> list[int]:
        """Positions in the held-out rows of columns that no member reads."""
        return []

    def _boosters(self) -> set[str]:
        """The packages that read any member's own format."""
        return set()

    def _expected(self) -> "Expected":
        """What the reader needs to read a later file as the training file was read."""
        raise NotImplementedError

    def _predict_read(self, frame: pd.DataFrame, method: str) -> tuple[Array, dict[str, str]]:
        """The predictions for a frame that was read so, and its columns' drift."""
        raise NotImplementedError

    def _answers(self, X: Any) -> dict[str, Array]:
        """By member, and last the whole ensemble's under an empty name."""
        with warnings.catch_warnings(action="ignore"):
            return self._member_answers(X) | {"": self._predict_matrix(X, self._method)}

    @kept
    def _checks(self) -> tuple[CheckRows | None, dict[str, Array]]:
        if self._held_out is not None:
            try:
                rows = CheckRows.like(self._held_out[0], self._unused_columns())
                answers = self._answers(rows.rows())
                if all(np.isfinite(each).all() for each in answers.values()):
                    return rows, answers
            except Exception:  # a user's estimator may refuse made-up rows; `load` then warns
                pass
        return None, {}

    @kept
    def _findings(self) -> Findings:
        made = self._made_board(), self._conformal(), self._contents(), self._held_data()
        return Findings(self.estimate_, self.verdict_, *made)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the members with weight to one file, with no pickle. `outfold.load` reads it."""
        check_is_fitted(self)
        findings, settings = self._findings(), self.get_params(deep=False).items()
        stored = Stored(
            self._kind,
            {key: value for key, value in settings if _is_plain(value) and key not in _PLACES},
            self._classes,
            self._stored_members(),
            self._combination,
            self._tilt,
            self._reading,
            findings,
            *self._checks(),
        )
        writer = PlainWriter(STORED_TYPES)
        state = writer.write(stored)
        packages = sorted({*_LIBRARIES, *self._boosters(), *writer.packages} - {"outfold"})
        weights = getattr(self, "weights_", {})
        manifest = {
            "kind": self._kind,
            "python": platform.python_version(),
            "libraries": {name: each for name in packages if (each := installed_version(name))},
            "target": findings.contents.target,
            "classes": findings.contents.classes,
            "columns": {name: kind for name, kind, _ in findings.contents.columns},
            "metric": findings.estimate.metric,
            "members": {name: weights.get(name) for name in self._combination.members},
            "estimate": json.loads(json.dumps(asdict(findings.estimate)), parse_constant=_no_value),
            "training_data": findings.held_data,
        }
        MODEL_FILE.write(Path(path), Archive(manifest, state, writer.arrays))

    @classmethod
    def _restored(cls, stored: Stored) -> Self:
        model, found = cls._with_members(stored.settings, stored.members), stored.findings
        if stored.classes is not None:
            model.classes_ = stored.classes
        model._combination, model._tilt = stored.combination, stored.tilt
        model._reading = stored.reading
        if isinstance(stored.combination, MetaModel):
            model.final_estimator = clone(stored.combination.model.estimator)
        model._kept |= {  # by the name of what would compute each from the out-of-fold table
            "_findings": found,
            "_checks": (stored.check_rows, stored.answers),
            "estimate_": found.estimate,
            "verdict_": found.verdict,
            "_made_board": found.board,
            "_conformal": found.conformal,
            "_contents": found.contents,
        }
        optional = {
            "diversity": found.contents.diversity,
            "_explanation": found.contents.explanation,
        }
        model._kept |= {name: each for name, each in optional.items() if each is not None}
        return model


def _no_value(_: str) -> None:
    """JSON has no NaN."""


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, str) for item in value)
    if isinstance(value, dict):
        return all(isinstance(key, str) and isinstance(v, Real | str) for key, v in value.items())
    return value is None or isinstance(value, str | Real)
