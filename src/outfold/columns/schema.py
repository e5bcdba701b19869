"""What each column of the training frame is, and how to read later frames the same way."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold import sparse
from outfold.arrays import Array, sample_rows
from outfold.columns import kinds
from outfold.columns.formats import Reading
from outfold.columns.frames import column_names, columns_at, find_columns
from outfold.columns.identifiers import find_identifiers
from outfold.columns.levels import Levels
from outfold.columns.sentences import Sentences
from outfold.columns.sparse_summary import SparseSummary
from outfold.columns.table import LARGEST, Calendar, Profile, Table
from outfold.columns.text import Terms, has_dirty_levels
from outfold.columns.typed_frames import parse_like
from outfold.columns.views import Embed, View, find_views
from outfold.columns.words import LevelMatcher
from outfold.keeping import Keep
from outfold.notices import warn

# Sparse input this narrow is simply made dense.
_MOST_COLUMNS_TO_DENSIFY = 200
_MOST_PRECISE_CELLS = 4_000_000
_MOST_DIRTY_COLUMNS = 8
KINDS = ("number", "category", "datetime", "text", "ignored")


@dataclass
class Schema:
    """Learnt from the features alone, so every fold can share it."""

    names: list[str]
    numbers: list[str]
    offsets: Array  # taken off, with `factors`, where float32 would lose a column's variation
    factors: Array
    dates: dict[str, Array]  # the date parts that vary
    categories: dict[str, Levels]
    texts: dict[str, Terms]
    is_sparse: bool = False
    summary: SparseSummary | None = None
    profile: Profile | None = None
    reasons: dict[str, str] = field(default_factory=dict)  # why a column is ignored
    are_named: bool = False
    raw_columns: list[str] | None = None  # for a candidate that takes the frame as it is
    is_precise: bool = False  # its tables hold their numbers in float64 too
    reading: Reading = field(default_factory=lambda: Reading({}, []))  # how cells were written
    views: list[View] = field(default_factory=list)  # in the sparse block, after the texts

    def kinds(self) -> dict[str, str]:
        found = dict.fromkeys(self.names, "number" if self.is_sparse else "ignored")
        found |= dict.fromkeys(self.numbers, "number") | dict.fromkeys(self.dates, "datetime")
        return (
            found | dict.fromkeys(self.categories, "category") | dict.fromkeys(self.texts, "text")
        )

    def sources(self) -> list[str | None]:
        """The column behind each of a table's dense ones; None for the sparse block's summary."""
        parts = [name for name, kept in self.dates.items() for _ in kept]
        n_summary = 0 if self.summary is None else self.summary.directions.shape[1]
        return [*self.numbers, *parts, *[None] * n_summary, *self.categories]

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """The inverse of `sources`."""
        places = defaultdict(list)
        for at, name in enumerate(self.sources()):
            places[str(name)].append(at)
        return dict(places)

    def as_matrix(self, table: Table) -> Array:
        """Its dense columns, in the order of `sources`."""
        numbers = table.numbers if table.precise is None else table.precise
        return np.hstack([numbers, table.codes], dtype=numbers.dtype)

    def from_matrix(self, matrix: Array) -> Table:
        numbers, codes = np.hsplit(matrix, [matrix.shape[1] - len(self.categories)])
        return self.table_of(np.ascontiguousarray(numbers), codes.astype(np.int32), None)

    def calendar(self, time_column: Any = None) -> Calendar:
        parts = dict(enumerate(np.concatenate([[], *self.dates.values()]), len(self.numbers)))
        named = [at for at, name in enumerate(self.numbers) if name == str(time_column)]
        cycles, instant = {}, 0
        for at, part in parts.items():
            instant = instant if part else at
            if part in kinds.CYCLE_DAYS:
                cycles[at] = instant, kinds.CYCLE_DAYS[part]
        return Calendar(
            (*named, *(at for at, part in parts.items() if part not in kinds.PERIODS)),
            tuple(at for at, part in parts.items() if part == 1),
            {at: kinds.PERIODS[part] for at, part in parts.items() if part in kinds.PERIODS},
            tuple(parts),
            cycles,
        )

    def notes(self) -> dict[str, str]:
        """A few words on each column that is not a plain, full number."""
        assert self.profile is not None
        blanks = zip(self.numbers, self.profile.missing_share, strict=False)
        notes = {name: f"{max(share, 0.001):.1%} blank" for name, share in blanks if share}
        notes |= {name: f"{len(each.names):,} levels" for name, each in self.categories.items()}
        notes |= {
            name: f"{len(each.idf):,} words and word pairs" for name, each in self.texts.items()
        }
        for view in self.views:
            is_embedded = isinstance(view.encoder, Sentences)
            notes[view.column] += ", embeddings" if is_embedded else ", runs of letters"
        return notes | self.reasons

    def column_notes(self) -> list[list[str]]:
        """Each column's name, its kind, and how it was written and read."""
        notes = self.notes()
        written = {name: each.note() for name, each in self.reading.formats.items()}
        return [
            [name, kind, ", ".join(filter(None, [written.get(name), notes.get(name)]))]
            for name, kind in self.kinds().items()
        ]

    @cached_property
    def used(self) -> list[str]:
        """The columns that are read, in the order of their kinds."""
        return [*self.numbers, *self.dates, *self.categories, *self.texts]

    @cached_property
    def encoders(self) -> list[View]:
        """Those of the sparse block, in its order."""
        return [*map(View, self.texts, self.texts.values(), strict=True), *self.views]

    @cached_property
    def _strings(self) -> dict[str, int]:
        """Their columns' positions in `used`."""
        return {each.column: self.used.index(each.column) for each in self.encoders}

    @cached_property
    def _typed(self) -> list[tuple[str, str]]:
        return [(name, "number") for name in self.numbers] + [(n, "datetime") for n in self.dates]

    @cached_property
    def matched_levels(self) -> list[tuple[Levels, LevelMatcher]]:
        settings = self.reading.keep_case, self.reading.missing
        return [(each, LevelMatcher(each.names, *settings)) for each in self.categories.values()]

    @cached_property
    def numbers_for_missing(self) -> Array:
        return np.asarray(pd.to_numeric(self.reading.missing, errors="coerce"), float)

    def with_more_levels(self, counts: Mapping[str, pd.Series]) -> Self:
        pairs = zip(self.categories, self.matched_levels, strict=True)
        categories = {
            name: levels.with_more(counts[name], matcher) if name in counts else levels
            for name, (levels, matcher) in pairs
        }
        return replace(self, categories=categories)

    def without_rare_cells(self, codes: Array) -> Self:
        """With hashes for the rare levels among these rows, and no figures of ignored columns."""
        triples = zip(self.categories, self.matched_levels, codes.T, strict=True)
        categories = {
            name: levels.with_rare_hidden(column, matcher)
            for name, (levels, matcher), column in triples
        }
        formats = {
            name: replace(each, sizes=None) if name in self.reasons else each
            for name, each in self.reading.formats.items()
        }
        return replace(self, categories=categories, reading=replace(self.reading, formats=formats))

    def encode(self, frame: Any, by_name: bool) -> Table:
        return self._as_table(*self.read_blocks(frame, by_name))

    def encode_cells(self, rows: list[list[Any]]) -> Table | None:
        """Rows of the `used` columns, with no frame. None unless every cell is of a usual type."""
        by_column = list(zip(*rows, strict=True))
        columns = iter(by_column[len(self.numbers) :])
        try:
            numbers = kinds.cells_to_numbers([row[: len(self.numbers)] for row in rows])
            days = [np.array([*map(kinds.cell_to_days, next(columns))]) for _ in self.dates]
            codes = [
                [levels.code(cell, matcher) for cell in next(columns)]
                for levels, matcher in self.matched_levels
            ]
        except TypeError, ValueError, OverflowError:
            return None
        matrix = np.array(codes, np.int32).reshape(-1, len(rows)).T
        texts = {name: pd.Series(by_column[at], dtype=object) for name, at in self._strings.items()}
        if not all(isinstance(cell, str) for cells in texts.values() for cell in cells.dropna()):
            return None
        return self._as_table(*self._assemble(numbers, days, matrix, texts))

    def _as_table(self, numbers: Array, codes: Array, block: Any) -> Table:
        if self.summary is not None:
            block, summary = self.summary.encode(block)
            numbers = np.hstack([numbers, summary])
        return self.table_of(numbers, codes, block)

    def table_of(self, numbers: Array, codes: Array, block: Any) -> Table:
        assert self.profile is not None
        rounded, precise = numbers.astype(np.float32, copy=False), self.is_precise
        return Table(rounded, codes, block, self.profile, None, numbers if precise else None)

    def read_blocks(self, frame: Any, by_name: bool) -> tuple[Array, Array, Any]:
        n_rows = frame.shape[0]
        present = column_names(frame) if by_name else self.names
        if self.is_sparse:
            if by_name:
                frame = frame.iloc[:, find_columns(self.names, present)]
            block = sparse.csr_matrix(frame, dtype=np.float32)
            return np.empty((n_rows, 0), np.float32), np.empty((n_rows, 0), np.int32), block
        if sparse.issparse(frame):
            frame = pd.DataFrame(frame.toarray(), copy=False)
        positions = find_columns(self.used, present)
        notes: list[str] = []
        frame = parse_like(
            frame, dict(zip(positions, self._typed, strict=False)), self.reading, notes
        )
        warn(*notes)
        columns = iter(columns_at(frame, positions[len(self.numbers) :]))
        days = [kinds.to_days(next(columns)) for _ in self.dates]
        codes = np.empty((n_rows, len(self.categories)), np.int32)
        for position, (levels, matcher) in enumerate(self.matched_levels):
            codes[:, position] = levels.encode(next(columns), matcher)
        numbers = _number_block(frame, positions[: len(self.numbers)])
        texts = {name: frame.iloc[:, positions[at]] for name, at in self._strings.items()}
        return self._assemble(numbers, days, codes, texts)

    def _assemble(
        self, numbers: Array, days: list[Array], codes: Array, texts: Mapping[str, pd.Series]
    ) -> tuple[Array, Array, Any]:
        if self.reading.missing:
            numbers = np.where(np.isin(numbers, self.numbers_for_missing), np.nan, numbers)
        numbers = self._rescale(numbers)
        if days:
            pairs = zip(days, self.dates.values(), strict=True)
            parts = [kinds.date_parts(each)[:, kept] for each, kept in pairs]
            numbers = np.concatenate([numbers, *parts], axis=1, dtype=numbers.dtype)
        blocks = [each.encoder.encode(texts[each.column]) for each in self.encoders]
        return numbers, codes, sparse.hstack(blocks, format="csr") if blocks else None

    @cached_property
    def _rescaled(self) -> Array:
        return np.flatnonzero((self.offsets != 0) | (self.factors != 1))

    def _rescale(self, block: Array) -> Array:
        with np.errstate(over="ignore"):
            numbers = np.array(block, dtype=float if self.is_precise else np.float32, order="C")
            if len(odd := self._rescaled):
                numbers[:, odd] = (block[:, odd] - self.offsets[odd]) * self.factors[odd]
        return np.minimum(np.maximum(numbers, -LARGEST, out=numbers), LARGEST, out=numbers)


def learn_schema(
    frame: Any,
    most_characters: float = math.inf,
    given: Mapping[str, str] | None = None,
    wants_precision: bool = False,
    reading: Reading | None = None,
    keep: Keep = Keep.ROWS,
    embed: Embed | None = None,
    all_levels: Mapping[str, pd.Series] | None = None,
) -> tuple[Schema, Table]:
    """The schema of a parsed training frame, and that frame encoded.

    Text is cut to `most_characters`. `given` holds kinds by name, in place of those that the
    columns suggest. With `wants_precision`, a table that is not too large also keeps its numbers
    in float64. If the frame is a sample, `all_levels` has the whole table's counts by column.
    """
    if sparse.issparse(frame) and frame.shape[1] <= _MOST_COLUMNS_TO_DENSIFY:
        frame = pd.DataFrame(frame.toarray(), copy=False)
    if sparse.issparse(frame):
        names = list(map(str, range(frame.shape[1])))
        schema = Schema(names, [], np.empty(0), np.empty(0), {}, {}, {}, is_sparse=True)
    else:
        schema = _describe(frame, most_characters, given or {}, keep, embed)
        schema.is_precise = wants_precision and frame.size <= _MOST_PRECISE_CELLS
    schema.reading = reading or Reading({}, schema.names)
    if all_levels:
        schema = schema.with_more_levels(all_levels)
    numbers, codes, block = schema.read_blocks(frame, by_name=False)
    edges = np.cumsum([0, *(each.encoder.width for each in schema.encoders)])
    if block is not None:
        # A text's runs of letters say what its words do, so they alone are summarised.
        first = len(schema.texts) if schema.views else 0
        schema.summary = SparseSummary.of(block, [*edges[first:].tolist(), block.shape[1]])
        block, summary = schema.summary.encode(block)
        numbers = np.hstack([numbers, summary])
    if not numbers.size and not codes.size:
        raise ValueError(
            "No column can be learnt from: each is empty, constant, or a different word in every "
            "row."
        )
    levels = schema.categories.values()
    counts = np.array([[each.n_codes, each.n_repeated] for each in levels], int).reshape(-1, 2)
    schema.profile = Profile.of(numbers.astype(np.float32, copy=False), *counts.T)
    if schema.summary is not None and schema.views:
        edges = schema.summary.columns.searchsorted(edges)
        schema.profile.sparse_edges, schema.profile.n_for_trees = (
            edges,
            int(edges[len(schema.texts)]),
        )
    if keep is not Keep.ROWS:
        schema = schema.without_rare_cells(codes)
    return schema, schema.table_of(numbers, codes, block)


def _describe(
    frame: pd.DataFrame,
    most_characters: float,
    given: Mapping[str, str],
    keep: Keep,
    embed: Embed | None,
) -> Schema:
    names = column_names(frame)
    find_columns(names, names)
    by_kind: dict[str, list[int]] = {kind: [] for kind in KINDS}
    known = [
        given.get(name) or ("number" if kinds.is_number_dtype(dtype) else None)
        for name, dtype in zip(names, frame.dtypes.tolist(), strict=True)
    ]
    others = [at for at, kind in enumerate(known) if kind != "number"]
    columns = dict(zip(others, columns_at(frame, others), strict=True))
    for position, kind in enumerate(known):
        by_kind[kind or kinds.infer_kind(columns[position])].append(position)
    reasons = dict.fromkeys(names, "it never varies")
    reasons |= {names[at]: "it is not a feature" for at in by_kind["ignored"]}
    reasons |= {names[at]: "no word in it repeats" for at in by_kind["text"]}

    dates, categories, texts = {}, {}, {}
    for position in by_kind["datetime"]:
        if len(kept := _varying_date_parts(columns[position])):
            dates[names[position]] = kept
    for position in by_kind["text"]:
        if terms := Terms.of(columns[position], most_characters / len(by_kind["text"]), keep):
            texts[names[position]] = terms
    for position in by_kind["category"]:
        levels = Levels.of(columns[position], keep)
        if levels.n_repeated and levels.n_codes > 1:
            categories[names[position]] = levels
        elif levels.single_share and len(frame) > 1:
            reasons[names[position]] = "no value repeats often, as in an identifier"

    block = _number_block(frame, by_kind["number"])
    varies, number_names = _varies(block), [names[at] for at in by_kind["number"]]
    identifiers = {
        n: why for n, why in find_identifiers(block, number_names).items() if n not in given
    }
    are_features = varies & np.array([name not in identifiers for name in number_names], dtype=bool)
    if are_features.any() or dates or categories or texts:
        varies, reasons = are_features, reasons | identifiers
    offsets, factors = _rescaling(block[sample_rows(len(block), 1000)][:, varies])
    numbers = [names[position] for position in np.array(by_kind["number"], int)[varies]]
    used = {*numbers, *dates, *categories, *texts}
    reasons = {name: reason for name, reason in reasons.items() if name not in used}
    dirty = (
        name
        for name, levels in categories.items()
        if name not in given and has_dirty_levels(levels.names, len(frame))
    )
    strings = {n: columns[names.index(n)] for n in (*texts, *islice(dirty, _MOST_DIRTY_COLUMNS))}
    views = find_views(strings, most_characters, keep, embed)
    return Schema(
        names, numbers, offsets, factors, dates, categories, texts, reasons=reasons, views=views
    )


def _number_block(frame: pd.DataFrame, positions: list[int]) -> Array:
    block = frame if positions == list(range(frame.shape[1])) else frame.iloc[:, positions]
    dtypes = block.dtypes.tolist()
    if all(map(kinds.is_number_dtype, set(dtypes))):
        is_plain = all(isinstance(dtype, np.dtype) for dtype in set(dtypes))
        dtype = np.float32 if set(dtypes) == {np.dtype(np.float32)} else float
        return np.asarray(block.to_numpy(dtype, **({} if is_plain else {"na_value": np.nan})))
    columns = [
        column.to_numpy(float, na_value=np.nan)
        if kinds.is_number_dtype(column.dtype)
        else kinds.to_numbers(column)
        for _, column in block.items()
    ]
    return np.column_stack(columns)


def _varies(block: Array) -> Array:
    """Which columns hold two different values, counting missing as a value."""
    low, high = np.fmin.reduce(block, axis=0), np.fmax.reduce(block, axis=0)
    return np.asarray((low < high) | (np.isnan(block.max(axis=0)) & ~np.isnan(low)))


def _varying_date_parts(column: pd.Series) -> Array:
    parts = kinds.date_parts(np.unique(kinds.to_days(column)))
    kept = _varies(parts)
    kept[1] &= not np.array_equal(parts[:, 0], parts[:, 1], equal_nan=True)
    return np.flatnonzero(kept)


def _rescaling(sample: Array) -> tuple[Array, Array]:
    ordered = np.sort(np.where(np.isfinite(sample), sample, np.nan).astype(float), axis=0)
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    ranks = np.outer([0.1, 0.5, 0.9], last).round().astype(int)
    low, middle, high = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=0))
    spread = high - low
    offsets = np.where((spread > 0) & (np.abs(middle) / 1e3 > spread), middle, 0)
    is_extreme = (spread > 1e15) | ((spread > 1e-300) & (spread < 1e-15))
    return offsets, 1 / np.where(is_extreme, spread, 1)
