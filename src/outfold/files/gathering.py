"""Gathering a file's batches into one table, and casting its plain numbers on the way.

Most of a large file is such numbers. Cast while they are in the cache, their text is never kept.
"""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outfold.arrays import Array
from outfold.files.cells import Cells
from outfold.files.numbers import Numbers, cast_plain, parse_plain

_FEWEST_BATCHES = 3
_FEWEST_ROWS = 1000  # in a batch; with fewer, the calls would cost more than they save


class NotPlainAfterAll(Exception):
    """The file must be read again, with all of its text kept."""


def gather(
    batches: Iterator[pa.Table], may_cast: Collection[str], missing: Sequence[str]
) -> tuple[pa.Table, dict[str, Numbers]]:
    """The table, in which a column that has been cast is all null, and those columns."""
    firsts = list(islice(batches, _FEWEST_BATCHES))
    marks: dict[str, str | None] = {}
    if len(firsts) == _FEWEST_BATCHES and len(firsts[0]) >= _FEWEST_ROWS:
        for name in may_cast:
            cells = Cells(name, firsts[0][name], missing)
            if cells.sample and (plain := parse_plain(cells)):
                marks[name] = plain.decimal
    texts, pieces = [], {name: list[Array]() for name in marks}
    for batch in chain(firsts, batches):
        for name, mark in marks.items():
            values = cast_plain(Cells(name, batch[name], missing), has_points=bool(mark))
            if values is None:
                raise NotPlainAfterAll
            pieces[name].append(values)
        if marks:
            nulls, names = pa.nulls(len(batch)), batch.column_names
            batch = pa.table({name: nulls if name in marks else batch[name] for name in names})
        texts.append(batch)
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        columns = zip(marks, threads.map(partial(_join, pieces), marks), strict=True)
        return pa.concat_tables(texts), {name: Numbers({marks[name]: c}) for name, c in columns}


def where_filled(
    table: pa.Table, cast: dict[str, Numbers], name: str
) -> tuple[pa.Table, dict[str, Numbers]]:
    """Only the rows that have something in this column."""
    if name in cast:
        is_filled = ~np.isnan(cast[name].read(None))
    else:
        is_filled = pc.not_equal(pc.utf8_trim_whitespace(table[name]), "").to_numpy()
    if is_filled.all():
        return table, cast
    kept = {key: Numbers({each.decimal: each.read(None)[is_filled]}) for key, each in cast.items()}
    return table.filter(is_filled), kept


def _join(pieces: dict[str, list[Array]], name: str) -> Array:
    return np.concatenate(pieces.pop(name))
