"""Gathering a file's batches into one table, and casting its plain numbers on the way.

Most of a large file is such numbers. Cast while they are in the cache, their text is never kept.
"""

from collections import deque
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outfold.arrays import Array
from outfold.files.cells import Cells
from outfold.files.numbers import Numbers, cast_plain, parse_plain
from outfold.files.opening import Opened

_FEWEST_BATCHES = 3
_FEWEST_ROWS = 1000  # in a batch; with fewer, the calls would cost more than they save
_FIRST_CAPACITY = 2**19  # from which NumPy asks for huge pages, whose first touch is cheap
_GROWTH = 8  # room that is never touched takes no memory
_BATCHES_AHEAD = 3


class NotPlainAfterAll(Exception):
    """The file must be read again, with all of its text kept."""


def gather(
    opened: Opened, may_cast: Collection[str], missing: Sequence[str]
) -> tuple[pa.Table, dict[str, Numbers]]:
    """The table, in which a column that has been cast is all null, and those columns."""
    batches = (batch.rename_columns(opened.names) for batch in opened.batches)
    firsts = list(islice(batches, _FEWEST_BATCHES))
    marks: dict[str, str | None] = {}
    if len(firsts) == _FEWEST_BATCHES and len(firsts[0]) >= _FEWEST_ROWS:
        for name in may_cast:
            cells = Cells(name, firsts[0][name], missing)
            if cells.sample and (plain := parse_plain(cells)):
                marks[name] = plain.decimal
    if not marks:
        return pa.concat_tables([*firsts, *batches]), {}
    if not missing:
        opened.floats.update(at for at, name in enumerate(opened.names) if marks.get(name))
    texts, columns = [], {name: _Growing() for name in marks}

    def cast_batch(batch: pa.Table) -> None:
        cells = dict(zip(batch.column_names, batch.columns, strict=True))
        for name, mark in marks.items():
            values = (
                cast_plain(Cells(name, cells[name], missing), has_points=bool(mark))
                if cells[name].type == pa.string()
                else cells[name].to_numpy()
            )
            if values is None:
                raise NotPlainAfterAll
            columns[name].extend(values)
        texts.append(pa.table(cells | dict.fromkeys(marks, pa.nulls(len(batch)))))

    with ThreadPoolExecutor(1) as thread:  # which casts one batch while the next are read
        pending = deque[Future[None]]()
        for batch in chain(firsts, batches):
            pending.append(thread.submit(cast_batch, batch))
            if len(pending) > _BATCHES_AHEAD:
                pending.popleft().result()
        for each in pending:
            each.result()
    cast = {name: Numbers({marks[name]: each.whole()}) for name, each in columns.items()}
    return pa.concat_tables(texts), cast


class _Growing:
    """One array with room to grow. Joining pieces would touch twice the memory."""

    def __init__(self) -> None:
        self._values: Array = np.empty(_FIRST_CAPACITY, np.int64)
        self._length = 0

    def extend(self, values: Array) -> None:
        start, end = self._length, self._length + len(values)
        dtype, capacity = np.result_type(values, self._values), len(self._values)
        if end > capacity or dtype != self._values.dtype:
            earlier = self._values[:start]
            self._values = np.empty(_GROWTH * end if end > capacity else capacity, dtype)
            self._values[:start] = earlier
        self._values[start:end], self._length = values, end

    def whole(self) -> Array:
        self._values.resize(self._length, refcheck=False)
        return self._values


def where_filled(
    table: pa.Table, cast: dict[str, Numbers], name: str
) -> tuple[pa.Table, dict[str, Numbers]]:
    """Only the rows that have something in this column."""
    if name in cast:
        if np.isnan(cast[name].read(None)).any():  # which may have been a blank, or a word
            raise NotPlainAfterAll
        return table, cast
    is_filled = pc.not_equal(pc.utf8_trim_whitespace(table[name]), "").to_numpy()
    if is_filled.all():
        return table, cast
    return table.filter(is_filled), {key: _kept(each, is_filled) for key, each in cast.items()}


def _kept(numbers: Numbers, mask: Array) -> Numbers:
    values = numbers.read(None)[mask]
    are_whole = numbers.decimal is None and not np.isnan(values).any()
    return Numbers({numbers.decimal: values.astype(np.int64) if are_whole else values})
