"""A stack's inputs by the user's own columns, for explanations and drift.

`as_numbers` gives one number for each cell: its value, its day, the code of its level, or for a
text whether it has any words.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from outfold import sparse
from outfold.arrays import Array
from outfold.columns.frames import as_frame, column_names, has_names, records_as_frame
from outfold.columns.kinds import SECONDS_PER_DAY, to_days, to_numbers
from outfold.columns.levels import Levels
from outfold.columns.mixing import Coalitions, differences
from outfold.columns.originals import Originals
from outfold.columns.table import Table
from outfold.columns.words import LevelMatcher
from outfold.deferred import safe_indexing
from outfold.ensemble.predictor import Members
from outfold.ensemble.search_members import SearchMembers

_UNSEEN = "a level that training did not have"


class EncodedColumns:
    """Of a search whose members all read its `Table`, which is quicker to change than a frame."""

    originals = None
    takes_unseen = True

    def __init__(self, members: SearchMembers) -> None:
        self._members, self._schema = members, members.schema
        kinds = {name: kind for name, kind in self._schema.kinds().items() if kind != "ignored"}
        self.names, self.kinds = list(kinds), list(kinds.values())
        self.is_sparse, places = self._schema.is_sparse, {name: at for at, name in enumerate(kinds)}
        sources = self._schema.sources()
        self._is_summary = np.array([name is None for name in sources], bool)
        self._sources = np.array([places[name] for name in sources if name is not None], int)
        self._sparse_sources = np.empty(0, int)
        if (summary := self._schema.summary) is not None:
            encoders = self._schema.encoders
            owners = np.repeat(
                [places[each.column] for each in encoders],
                [each.encoder.width for each in encoders],
            )
            self._sparse_sources = summary.columns if self.is_sparse else owners[summary.columns]

    def inputs(self, encoded: Table) -> Table:
        return encoded

    def encoded(self, inputs: Table, like: Table) -> Table:
        return inputs

    def take(self, inputs: Table, rows: Array) -> Table:
        return inputs.take(rows)

    def alike(self, inputs: Table, background: Table) -> tuple[Table, Table]:
        return inputs, background

    def width(self, inputs: Table) -> int:
        return inputs.n_columns + (0 if inputs.sparse is None else inputs.sparse.nnz // len(inputs))

    def cells(self, X: Any, names: list[str]) -> Any:
        return _cells(X, names, self.names, self._schema.are_named)

    def as_numbers(self, inputs: Table) -> Array:
        schema, matrix = self._schema, self._schema.as_matrix(inputs).astype(float)
        matrix[:, : len(schema.numbers)] /= schema.factors
        matrix[:, : len(schema.numbers)] += schema.offsets
        numbers = matrix[:, [schema.places.get(name, [0])[0] for name in self.names]]
        for at in np.flatnonzero(np.array(self.kinds) == "text"):
            n_terms = inputs.sparse[:, self._sparse_sources == at].getnnz(axis=1)
            numbers[:, at] = np.where(n_terms, 0, np.nan)
        return numbers

    def n_levels(self, name: str) -> int:
        return len(self._schema.categories[name].names)

    def made_up(self, numbers: Array) -> Table:
        if self.is_sparse:
            return self._members.encode(sparse.csr_matrix((1, len(self.names))))
        levels = {name: each.names for name, each in self._schema.categories.items()}
        return self._schema.encode(_from_numbers(numbers, self.names, self.kinds, levels), True)

    def differences(self, rows: Table, background: Table) -> Array:
        count = len(self.names)
        differs = differences(self._dense(rows), self._dense(background), self._sources, count)
        if rows.sparse is not None:
            differs |= differences(rows.sparse, background.sparse, self._sparse_sources, count)
        return differs

    def mixed(self, rows: Table, background: Table, coalitions: Coalitions) -> Table:
        dense = coalitions.mix(self._dense(rows), self._dense(background), self._sources)
        if (summary := self._schema.summary) is None:
            return self._schema.from_matrix(dense)
        block = coalitions.mix(rows.sparse, background.sparse, self._sparse_sources)
        matrix = np.empty((len(dense), len(self._is_summary)), dense.dtype)
        matrix[:, ~self._is_summary], matrix[:, self._is_summary] = (
            dense,
            block @ summary.directions,
        )
        return replace(self._schema.from_matrix(matrix), sparse=block)

    def _dense(self, table: Table) -> Array:
        return self._schema.as_matrix(table).compress(~self._is_summary, axis=1)


class RawColumns:
    """Of the user's own table, as the user's own estimators read it."""

    takes_unseen = False

    def __init__(self, members: Members, originals: Originals) -> None:
        self._members, self.originals = members, originals
        kinds = originals.kinds_by_name()
        self.names, self.kinds = list(kinds), list(kinds.values())
        self.is_sparse, self._sources = originals.container == "sparse", np.arange(len(kinds))

    def inputs(self, encoded: Any) -> Any:
        X = _raw(encoded)
        if self.originals.container == "frame":
            return as_frame(X).set_axis(self.originals.names, axis=1)
        return sparse.csr_matrix(X) if self.is_sparse else np.asarray(X)

    def encoded(self, inputs: Any, like: Any) -> Any:
        if nw.dependencies.is_into_dataframe(_raw(like)) and not isinstance(
            _raw(like), pd.DataFrame
        ):
            backend = nw.from_native(_raw(like)).implementation
            inputs = nw.from_arrow(pa.table(pd.DataFrame(inputs)), backend=backend).to_native()
        return self._members.encode(inputs)

    def take(self, inputs: Any, rows: Array) -> Any:
        return safe_indexing(inputs, rows)

    def alike(self, inputs: Any, background: Any) -> tuple[Any, Any]:
        """With the same categories in both, so that a mixed column is still categorical."""
        if isinstance(inputs, pd.DataFrame):
            inputs, background = inputs.copy(deep=False), background.copy(deep=False)
            for at in np.flatnonzero(inputs.dtypes == "category").tolist():
                own, other = inputs.iloc[:, at], background.iloc[:, at].astype(object)
                own = own.cat.add_categories(
                    other[~other.isin(own.cat.categories)].dropna().unique()
                )
                inputs.isetitem(at, own)
                background.isetitem(at, other.astype(own.dtype))
        return inputs, background

    def width(self, inputs: Any) -> int:
        return int(inputs.nnz // inputs.shape[0] + 1 if self.is_sparse else inputs.shape[1])

    def cells(self, X: Any, names: list[str]) -> Any:
        return _cells(X, names, self.names, self.originals.container == "frame")

    def as_numbers(self, inputs: Any) -> Array:
        if isinstance(inputs, np.ndarray):
            return inputs.astype(float)
        triples = zip(inputs.items(), self.names, self.kinds, strict=True)
        return np.transpose([self._as_numbers(column, *rest) for (_, column), *rest in triples])

    def _as_numbers(self, column: pd.Series, name: str, kind: str) -> Array:
        if kind == "category":
            levels = self._levels[name]
            return levels.encode(column, LevelMatcher(levels.names, True, [])).astype(float)
        if kind == "text":
            return np.where(column.isna() | (column == ""), np.nan, 0)
        if column.dtype.kind in "biuf":
            return np.asarray(column.to_numpy(float, na_value=np.nan))
        return to_days(column) if kind == "datetime" else to_numbers(column)

    @cached_property
    def _levels(self) -> dict[str, Levels]:
        return {name: Levels(self.originals.levels.get(name, []), 0, [], 0) for name in self.names}

    def n_levels(self, name: str) -> int:
        return len(self._levels[name].names)

    def made_up(self, numbers: Array) -> Any:
        if self.is_sparse:
            return sparse.csr_matrix((1, len(self.names)))
        frame = _from_numbers(numbers, self.names, self.kinds, self.originals.levels)
        return self.originals.restore(frame)

    def differences(self, rows: Any, background: Any) -> Array:
        return differences(rows, background, self._sources, len(self.names))

    def mixed(self, rows: Any, background: Any, coalitions: Coalitions) -> Any:
        return coalitions.mix(rows, background, self._sources)


type ColumnView = EncodedColumns | RawColumns


def view_of(members: Members, originals: Originals | None = None) -> ColumnView:
    """`originals` describes the columns that a search hands to a user's estimator as they are."""
    if isinstance(members, SearchMembers) and not members.needs_raw:
        return EncodedColumns(members)
    if (originals := getattr(members, "originals", originals)) is None:
        raise ValueError("This needs a model that was fitted on a table with columns.")
    return RawColumns(members, originals)


def _raw(encoded: Any) -> Any:
    return encoded.raw if isinstance(encoded, Table) else encoded


def _cells(X: Any, names: list[str], needed: list[str], are_named: bool) -> Any:
    """X as the user wrote it, with every training column in its order."""
    if sparse.issparse(X):
        return sparse.csr_matrix(X)
    frame = as_frame(records_as_frame(X, needed) if are_named else X)
    frame = frame.set_axis(column_names(frame) if are_named and has_names(X) else names, axis=1)
    return frame.loc[:, ~frame.columns.duplicated()].reindex(columns=names)


def _from_numbers(
    numbers: Array, names: list[str], kinds: list[str], levels: dict[str, list[str]]
) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for values, name, kind in zip(numbers.T, names, kinds, strict=True):
        if kind == "category":
            known = np.array([*(each or None for each in levels.get(name, [])), _UNSEEN], object)
            values = known[np.nan_to_num(values, nan=-1).astype(int)]
        elif kind == "datetime":
            values = pd.to_datetime(np.round(values * SECONDS_PER_DAY), unit="s")
        columns[name] = np.full(len(values), "", object) if kind == "text" else values
    return pd.DataFrame(columns)
