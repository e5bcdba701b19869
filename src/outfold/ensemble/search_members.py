"""The members of an automatic stack, which share one encoding of the columns."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.assessment.drift import find_drift
from outfold.columns.containers import own_columns
from outfold.columns.copies import Fingerprints
from outfold.columns.formats import Reading
from outfold.columns.frames import as_frame, few_rows, has_names, records_as_frame
from outfold.columns.roles import Roles
from outfold.columns.schema import Schema
from outfold.columns.sentences import Sentences
from outfold.columns.table import Table
from outfold.ensemble import exposure, latency
from outfold.execution.cores import count_cores, one_blas_thread
from outfold.learners.custom import CustomModel
from outfold.learners.mean import first_of
from outfold.notices import warn
from outfold.oof import Bag
from outfold.sharing import shared

if TYPE_CHECKING:
    from outfold.files.like_training import Expected

_ROWS_AT_ONCE = 10_000
_FEWEST_ROWS_FOR_THREADS = 200


@dataclass(frozen=True)
class SearchMembers:
    schema: Schema
    bags: dict[str, Bag]
    fingerprints: Fingerprints
    carried: dict[str, Any]  # the parameters that a recipe carries, as plain values
    sample: Table | None = None  # of training rows, to time the models on; no file holds it
    keeps_rows: bool = False

    @property
    def reading(self) -> Reading:
        return self.schema.reading

    @property
    def roles(self) -> Roles:
        return Roles.of(self.carried)

    @cached_property
    def loaded_bags(self) -> dict[str, Bag]:
        return {name: bag.loaded() for name, bag in self.bags.items()}

    @cached_property
    def merged_bags(self) -> dict[str, Bag]:
        return {name: latency.merged_bag(bag) for name, bag in self.loaded_bags.items()}

    @cached_property
    def _own_models(self) -> list[CustomModel]:
        firsts = [bag.models[0] for bag in self.loaded_bags.values()]
        return [model for model in firsts if isinstance(model, CustomModel)]

    @cached_property
    def needs_raw(self) -> bool:
        return any(model.inputs is None for model in self._own_models)

    @property
    def sentences(self) -> list[Sentences]:
        return [each.encoder for each in self.schema.views if isinstance(each.encoder, Sentences)]

    @property
    def has_plain_columns(self) -> bool:
        """Whether each of the user's columns becomes a few dense ones, and nothing else."""
        return self.schema.summary is None and not self.needs_raw

    @property
    def _needed_columns(self) -> list[str]:
        """An estimator that takes the raw frame also takes the columns that outfold ignores."""
        schema = self.schema
        return (schema.raw_columns or schema.names) if self.needs_raw else schema.used

    def only(self, names: list[str], sizes: Mapping[str, int]) -> Self:
        return replace(self, bags={name: self.bags[name].first(sizes.get(name)) for name in names})

    def with_bags(self, bags: Mapping[str, Bag]) -> Self:
        return replace(self, bags={name: bags[name] for name in self.bags})

    def encode(self, X: Any) -> Table:
        return shared(lambda: self._encode(X), self.schema, self.needs_raw, X)

    def _encode(self, X: Any) -> Table:
        schema = self.schema
        rows = few_rows(X, schema.used, None if schema.are_named else schema.names)
        if rows and not self.needs_raw and (table := schema.encode_cells(rows)) is not None:
            return table
        if schema.are_named and not schema.is_sparse:
            lists = [name for name, each in schema.categories.items() if each.are_lists]
            X = records_as_frame(X, self._needed_columns, schema.categories, lists)
        frame, by_name = as_frame(X), schema.are_named and has_names(X)
        if not by_name and frame.shape[1] != len(schema.names):
            raise ValueError(
                f"X has {frame.shape[1]} features, but AutoStack is expecting "
                f"{len(schema.names)} features as input."
            )
        table = schema.encode(frame, by_name)
        if not self.needs_raw:
            return table
        if schema.are_named and not by_name:
            X = frame.set_axis(schema.names, axis=1)
        return replace(table, raw=own_columns(X, schema.raw_columns))

    def outputs(self, encoded: Table, names: list[str]) -> tuple[Mapping[str, Array], Any]:
        return {name: self.merged_bags[name].predict(encoded) for name in names}, None

    def in_batches(
        self, predict: Callable[[Any], Array], encoded: Table, n_jobs: int | None
    ) -> Array:
        if not (n_rows := len(encoded)):
            raise ValueError("X has no rows to predict.")
        if n_rows == 1:
            return predict(encoded)
        if n_rows < _FEWEST_ROWS_FOR_THREADS:
            with one_blas_thread():
                return predict(encoded)
        # Users' estimators may not be thread-safe.
        cores = 1 if self._own_models else count_cores(n_jobs)
        _ = self.merged_bags  # so that only one thread merges them
        size = math.ceil(n_rows / cores / math.ceil(n_rows / cores / _ROWS_AT_ONCE))
        parts = [encoded.take(slice(at, at + size)) for at in range(0, n_rows, size)]
        with one_blas_thread(), ThreadPoolExecutor(cores) as threads:
            return np.vstack(list(threads.map(predict, parts)))

    def drift(self, encoded: Table) -> dict[str, str]:
        return find_drift(self.schema, encoded)

    def rows_seen(self, encoded: Table) -> int:
        if seen := self.fingerprints.count_in(encoded):
            warn(self.fingerprints.describe(seen, len(encoded)))
        return seen

    def expected(self, classes: list[Any] | None) -> Expected:
        from outfold.files.like_training import Expected

        schema, kinds = self.schema, self.schema.kinds()
        levels = {name: each.names for name, each in schema.categories.items()}
        kinds |= {name: "text" for name in self._needed_columns if kinds[name] == "ignored"}
        for_scoring = kinds_for_scoring(self.roles)
        complete = {name for name, each in schema.categories.items() if each.rarely_meets_others}
        return Expected(
            kinds, levels, classes, schema.are_named, schema.reading, for_scoring, complete
        )

    def from_file(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A model that was fitted without column names takes all of them, by position."""
        return frame if self.schema.are_named else frame.reindex(columns=self.schema.names)

    def lower_layers(self) -> list[list[str]]:
        return []

    def column_notes(self) -> list[list[str]]:
        return self.schema.column_notes()

    def _names_in(self, X: Any) -> list[str]:
        is_named = self.schema.are_named and has_names(X)
        return list(map(str, X.columns)) if is_named else self.schema.names

    def used_columns(self, X: Any) -> dict[str, int]:
        kinds, names = self.schema.kinds(), self._names_in(X)
        return {n: at for at, n in enumerate(names) if kinds.get(n, "ignored") != "ignored"}

    def unread_columns(self, X: Any) -> list[int]:
        if self.schema.is_sparse:
            return []
        needed = set(self._needed_columns)
        return [at for at, name in enumerate(self._names_in(X)) if name not in needed]

    def single_rows(self, X: Any) -> list[Any]:
        # An estimator that takes the raw frame may need its dtypes.
        is_raw = self.sample is not None and self.sample.raw is not None
        return latency.single_rows(X, self.schema.are_named, is_raw)

    def rows_to_time(self, X: Any) -> list[Any]:
        assert self.sample is not None
        count = min(len(self.sample), latency.N_ROWS // 2)
        return [self.sample.take(slice(at, at + 1)) for at in range(count)]

    def held_data(self, names: list[str]) -> list[str]:
        return exposure.held_by(self.schema, self.loaded_bags, self.fingerprints, self.keeps_rows)

    def without_rows(self) -> Self:
        return replace(self, bags=self.loaded_bags, sample=None)

    def common_levels(self) -> set[str]:
        return {name for each in self.schema.categories.values() for name in each.names}

    def packages(self) -> set[str]:
        firsts = [first_of(bag.models[0]) for bag in self.loaded_bags.values()]
        return {"lightgbm"} | {each.package for each in firsts if hasattr(each, "package")}


def kinds_for_scoring(roles: Roles) -> dict[str, str]:
    """How a labelled file's weights and groups are read. As text, "01" and "1" stay two groups."""
    kinds = {roles.weight_column: "number", roles.group_column: "text"}
    return {str(name): kind for name, kind in kinds.items() if name is not None}
