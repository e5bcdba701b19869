"""The members of a hand-built stack or blend: the user's own estimators, in layers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from outfold.arrays import Array
from outfold.columns.containers import indexable
from outfold.columns.formats import Reading
from outfold.columns.frames import as_frame, column_names, find_columns, has_names, records_as_frame
from outfold.columns.originals import Originals
from outfold.columns.roles import Roles
from outfold.combiners.features import meta_features
from outfold.ensemble import exposure, latency
from outfold.figures import some_of
from outfold.learners.family import IN_ESTIMATORS
from outfold.notices import warn
from outfold.oof import Bag

if TYPE_CHECKING:
    from outfold.files.like_training import Expected


class Model(BaseEstimator):
    """Stands for the model in scikit-learn's checks of the columns, whose messages name it."""


@dataclass(frozen=True)
class UserMembers:
    layers: list[dict[str, Bag]]
    classes: Array | None
    originals: Originals | None  # None unless X was a table
    n_features: int | None
    feature_names: list[str] | None
    passthrough: bool
    reading: Reading | None
    is_whole: bool = True  # no member of the last layer was left out

    @property
    def bags(self) -> dict[str, Bag]:
        return self.layers[-1]

    @property
    def roles(self) -> Roles:
        return Roles()

    def fitted_attributes(self) -> dict[str, Any]:
        """Those by which scikit-learn knows the training columns."""
        found: dict[str, Any] = {}
        if self.n_features is not None:
            found["n_features_in_"] = self.n_features
        if self.feature_names is not None:
            found["feature_names_in_"] = np.array(self.feature_names, dtype=object)
        return found

    @cached_property
    def _columns(self) -> Model:
        columns = Model()
        columns.__dict__.update(self.fitted_attributes())
        return columns

    def estimators(self) -> list[dict[str, list[Any]]]:
        """By layer and name, the fitted copies."""
        layers: list[dict[str, Any]] = self.layers
        return [
            {name: [model.estimator for model in bag.models] for name, bag in layer.items()}
            for layer in layers
        ]

    def only(self, names: list[str], sizes: Mapping[str, int]) -> Self:
        """Those without weight stay, for `transform`."""
        last = {name: bag.first(sizes.get(name)) for name, bag in self.bags.items()}
        return replace(self, layers=[*self.layers[:-1], last])

    def with_bags(self, bags: Mapping[str, Bag]) -> Self:
        return replace(self, layers=[{name: bags[name] for name in each} for each in self.layers])

    def encode(self, X: Any) -> Any:
        originals = self.originals
        if originals and originals.names and has_names(X) and isinstance(X, dict | list):
            names = list(map(str, originals.names))
            frame = as_frame(records_as_frame(X, names))
            frame = frame.iloc[:, find_columns(names, column_names(frame))]
            X = originals.restore(frame).set_axis(frame.columns, axis=1)
        elif originals and originals.names and self.feature_names is None:
            _check_other_names(X, originals.names)
        X = indexable(X)
        if getattr(X, "ndim", 2) == 1 and self.n_features is not None:
            raise ValueError("X is flat, but the model was fitted on a table. Reshape your data.")
        validate_data(self._columns, X, skip_check_array=True, reset=False)
        return X

    def _for_last_layer(self, X: Any) -> Any:
        features = X
        for layer in self.layers[:-1]:
            outputs = {name: bag.predict(features) for name, bag in layer.items()}
            features = meta_features(outputs, self.classes, X if self.passthrough else None)
        return features

    def outputs(self, encoded: Any, names: list[str]) -> tuple[Mapping[str, Array], Any]:
        features = self._for_last_layer(encoded)
        outputs = {name: self.bags[name].predict(features) for name in names}
        return outputs, encoded if self.passthrough else None

    def in_batches(
        self, predict: Callable[[Any], Array], encoded: Any, n_jobs: int | None
    ) -> Array:
        return predict(encoded)

    def drift(self, encoded: Any) -> dict[str, str]:
        return {}

    def rows_seen(self, encoded: Any) -> None:
        """It keeps no hashes of its rows."""

    def expected(self, classes: list[Any] | None) -> Expected:
        from outfold.files.like_training import Expected

        if (originals := self.originals) is None:
            raise ValueError("This model was not fitted on a table, so no file can be read for it.")
        kinds, are_named = originals.kinds_by_name(), originals.container == "frame"
        return Expected(kinds, originals.levels, classes, are_named, self.reading)

    def from_file(self, frame: pd.DataFrame) -> Any:
        assert self.originals is not None
        return self.originals.restore(frame)

    def lower_layers(self) -> list[list[str]]:
        return list(map(list, self.layers[:-1]))

    def column_notes(self) -> list[list[str]]:
        kinds = self.originals.kinds_by_name() if self.originals else {}
        return [[name, kind, ""] for name, kind in kinds.items()]

    def used_columns(self, X: Any) -> dict[str, int]:
        names = getattr(X, "columns", [f"x{position}" for position in range(X.shape[1])])
        return {str(name): position for position, name in enumerate(names)}

    def unread_columns(self, X: Any) -> list[int]:
        return []

    def single_rows(self, X: Any) -> list[Any]:
        return latency.single_rows(X, are_named=True, as_given=True)

    def rows_to_time(self, X: Any) -> list[Any]:
        return list(map(self._for_last_layer, self.single_rows(X)[: latency.N_ROWS // 2]))

    def held_data(self, names: list[str]) -> list[str]:
        holders = some_of([name for layer in (*self.lower_layers(), names) for name in layer])
        levels = list(self.originals.levels) if self.originals else []
        repeated = [f"the common levels: {some_of(levels)}"] if levels else []
        return [exposure.ALWAYS, *repeated, f"{IN_ESTIMATORS}: {holders}"]

    def without_rows(self) -> Self:
        return self

    def common_levels(self) -> set[str]:
        levels = self.originals.levels if self.originals else {}
        return {name for names in levels.values() for name in names}

    def packages(self) -> set[str]:
        return set()


def _check_other_names(X: Any, names: list[Any]) -> None:
    """scikit-learn checks only names that are strings, and reads any others by position."""
    if not isinstance(X, pd.DataFrame):
        if not has_names(X) and names != list(range(len(names))):
            warn(
                "X has no column names, but the model was fitted with some. It is read by position."
            )
        return
    ours, theirs = list(map(str, names)), column_names(X)
    if ours != theirs and set(ours) & set(theirs):
        raise ValueError(
            f"The columns of X must be those of training, in that order: {some_of(ours)}."
        )
