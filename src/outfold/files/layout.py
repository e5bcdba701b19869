"""Where the table is in a file: its header, and the rows around it that are not records."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outfold.arrays import Array
from outfold.columns.formats import MISSING
from outfold.columns.units import is_unit
from outfold.files.names import loose_name, tidy_name

HEAD_ROWS = 200
_MOST_ROWS_ABOVE = 50
_LOOKS_TYPED = re.compile(r"[\W_]{0,4}\d")
_TOTAL = re.compile(
    r"\W*((grand |sub)?totals?|sum|summe|gesamt|totale|totaal|suma|итого|合计|合計)\W*", re.I
)
_NOTE = re.compile(r"(sources?|notes?|exported|generated|quelle|fuente)\b.*:|[©*#]", re.I)
_NO_VALUE = {*MISSING, "unknown", "unk", "tbd", "other", "not known", "not available"}
_UNIT_SIGN = re.compile(
    r"[\[(%°$€£/²³#]|^(-|eur(os?)?|usd|gbp|dollars?|degrees?|per ?cent|units?)$"
)
_TITLE = re.compile(r"\d+ [^\W\d]{5}")  # such as "2021 results"
_POSITION = re.compile(r"-?\d+|last")
_MOST_ROWS_BELOW = 20
_FIRST_VISIBLE = pa.scalar("!")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    header: list[str] | None  # as written
    start: int  # the row of the first record


def find_layout(
    rows: list[list[str]],
    known: Collection[str],
    levels: Collection[str],
    has_header: bool | None,
    expects_header: bool,
    notes: list[str],
) -> Layout:
    """From the first rows, all of one length. The header is likely to hold the `known` names."""
    rows = [[cell.strip() for cell in row] for row in rows]
    head, known = _Head(rows), [name for name in known if not _POSITION.fullmatch(name)]
    at = (
        None
        if has_header is False
        else head.find_header({*map(loose_name, known)}, has_header, expects_header)
    )
    start = head.first_record(set(levels)) if at is None else at + 1
    if above := [row for row in rows[: start - (at is not None)] if any(row)]:
        notes.append(
            f"Skipped {_count(len(above))} above the table, starting {_start_of(above[0])!r}."
        )
    if at is None:
        return Layout([f"column {n + 1}" for n in range(len(rows[0]))], None, start)
    if head.is_row_of_units(start):
        notes.append(
            f"Skipped the row below the header, which holds no values: {_start_of(rows[start])!r}."
        )
        start += 1
    return Layout(_distinct_names(rows[at], notes), rows[at], start)


class _Head:
    def __init__(self, rows: list[list[str]]) -> None:
        self._rows = rows
        filled = [sum(map(bool, row)) for row in rows]
        records = [row for row, count in zip(rows, filled, strict=True) if count]
        sample = records[len(records) // 2 :][:30]
        usual = np.median([sum(map(bool, row)) for row in sample])
        self._full = [
            n for n, count in enumerate(filled) if count >= max(0.6 * usual, min(usual, 2))
        ]
        self._filled, self._usual = filled, usual
        self.first_full = self._full[0]
        self._typed = [n for n, cells in enumerate(zip(*sample, strict=True)) if _are_typed(cells)]

    def _fits(self, at: int) -> Counter[bool]:
        """In columns of numbers or dates, how many of this row's cells are such, and are not."""
        cells = (self._rows[at][column] for column in self._typed)
        return Counter(bool(_LOOKS_TYPED.match(c)) for c in cells if c.lower() not in _NO_VALUE)

    def _recurring(self, at: int) -> list[bool]:
        """For each word of this row, whether a later row has it too."""
        row, later, typed = self._rows[at], self._rows[at + 1 :], set(self._typed)
        words = [n for n, cell in enumerate(row) if cell and n not in typed]
        return [any(other[n] == row[n] and other != row for other in later) for n in words]

    def find_header(
        self, known: set[str], has_header: bool | None, is_expected: bool
    ) -> int | None:
        top = range(min(len(self._rows), _MOST_ROWS_ABOVE))
        hits = [len(known & {*map(loose_name, self._rows[at])}) if known else 0 for at in top]
        named = [at for at in top if hits[at] == max(hits) > 0]
        if max(hits) == 1:  # a name such as "y" may also be a value, in a row that has numbers
            named = [at for at in named if not (self._fits(at)[True] and any(self._recurring(at)))]
        named = [at for at in named if at in self._full] or named
        if named:
            return named[0]
        worded = []
        for at in self._full[:_MOST_ROWS_ABOVE]:
            if self._fits(at)[False] > self._fits(at)[True]:
                worded.append(at)
            elif worded or self._filled[at] >= self._usual:  # details of an export are shorter
                break
        if worded:  # a row of group names or of units repeats itself, and a header does not
            return max(worded, key=lambda at: len(set(self._rows[at]) - {""}))
        is_likely = is_expected and self._looks_like_names(self.first_full)
        return self.first_full if has_header or is_likely else None

    def first_record(self, levels: set[str]) -> int:
        """Where there is no header. A half-blank row above the full ones may be one, or a title."""
        start = self.first_full
        for at in filter(self._filled.__getitem__, reversed(range(start))):
            cells, fits = set(self._rows[at]) - {""}, self._fits(at)
            is_typed = fits[True] and not any(map(_TITLE.match, cells))
            is_known = any(self._recurring(at)) or cells & levels
            if fits[False] or not (is_typed or is_known or {*map(str.lower, cells)} <= _NO_VALUE):
                break
            start = at
        return start

    def _looks_like_names(self, at: int) -> bool:
        fits, recurring = self._fits(at), self._recurring(at)
        numbers = [cell for cell in self._rows[at] if cell.isdecimal()]
        are_counting = len(numbers) > 2 and set(np.diff([*map(float, numbers)])) == {1}
        if fits[False] or (are_counting and not any(recurring)):
            return True
        return not fits[True] and sum(recurring) <= len(recurring) / 4

    def is_row_of_units(self, at: int) -> bool:
        if len(self._rows) < at + 5:
            return False
        fits, recurring = self._fits(at), self._recurring(at)
        are_dashes = not recurring and set(self._rows[at]) - {""} == {"-"}
        if are_dashes or fits[True] or any(recurring) or fits[False] <= bool(recurring):
            return are_dashes
        # A record may have a word in place of a number too, but seldom several different ones.
        words = {self._rows[at][column].lower() for column in self._typed} - _NO_VALUE
        are_many = len(words) > 1 and 2 * fits[False] > len(self._typed)
        return are_many or any(is_unit(word) or _UNIT_SIGN.search(word) for word in words)


def _are_typed(cells: Sequence[str]) -> bool:
    values = [cell for cell in cells if cell.lower() not in _NO_VALUE]
    return sum(bool(_LOOKS_TYPED.match(cell)) for cell in values) > 0.8 * len(values)


def _distinct_names(header: list[str], notes: list[str]) -> list[str]:
    names, seen = [], Counter[str]()
    given = {*map(tidy_name, header)}
    for position, cell in enumerate(header):
        name = base = tidy_name(cell) or f"column {position + 1}"
        while name in seen or (name != base and name in given):
            seen[base] += 1
            name = f"{base} ({seen[base]})"
        if name != base:
            notes.append(f"Two columns are named {base!r}. The later one is read as {name!r}.")
        seen[name] += 1
        names.append(name)
    return names


def records_only(
    tables: Iterator[pa.Table],
    layout: Layout,
    skipped: set[int],
    notes: list[str],
    notes_gaps: bool,
) -> Iterator[pa.Table]:
    """Without the rows above the table, blank rows, repeated headers, and totals or notes below.

    The positions of headings, totals and notes are added to `skipped`.
    """
    table, skip, others = next(tables), layout.start, []
    n_gaps, position = 0, layout.start
    for following in chain(tables, [None]):
        table, skip = table.slice(min(skip, len(table))), max(skip - len(table), 0)
        is_blank = _rows_equal(table, [""] * table.num_columns)
        is_other = _headings(table, layout.header, is_blank)
        if following is None:
            is_other |= _footer(table, is_blank)
        others += [_row(table, at) for at in np.flatnonzero(is_other)]
        skipped.update((position + np.flatnonzero(is_other)).tolist())
        position += len(table)
        is_at_end = np.logical_and.accumulate((is_blank | is_other)[::-1])[::-1]
        is_gap = is_blank & ~(is_at_end & (following is None))
        if table.num_columns == 1:  # there, a blank line between records is a missing cell
            is_blank &= ~is_gap
        n_gaps += int((is_blank & is_gap).sum())
        is_dropped = is_blank | is_other
        yield table.filter(~is_dropped) if is_dropped.any() else table
        table = following
    if n_gaps and notes_gaps:
        notes.append(f"Skipped {_count(n_gaps)} with every cell blank, among the records.")
    if others:
        examples = ", ".join(repr(_start_of(row)) for row in others[:3])
        notes.append(f"Skipped {_count(len(others))} of headings, totals or notes: {examples}.")


def _rows_equal(table: pa.Table, cells: Sequence[str]) -> Array:
    # A cheap test of one column rules out nearly every row.
    first = table.column(0)
    is_near = pc.less(first, _FIRST_VISIBLE)  # empty, or starting with a space
    is_near = pc.or_(is_near, pc.starts_with(first, cells[0])) if cells[0] else is_near
    rows = np.flatnonzero(is_near.to_numpy())
    for column, cell in zip(table.itercolumns(), cells, strict=True):
        if not len(rows):
            break
        rows = rows[pc.equal(pc.utf8_trim_whitespace(column.take(rows)), cell).to_numpy()]
    found = np.zeros(len(table), dtype=bool)
    found[rows] = True
    return found


def _headings(table: pa.Table, header: list[str] | None, is_blank: Array) -> Array:
    """A header that comes again, and any title of a single cell above it."""
    if header is None or table.num_columns == 1:
        return np.zeros(len(table), dtype=bool)
    found = _rows_equal(table, header)
    for at in np.flatnonzero(found):
        while (at := at - 1) >= 0 and (is_blank[at] or _is_lone_cell(_row(table, at))):
            found[at] = not is_blank[at]
    return found


def _footer(table: pa.Table, is_blank: Array) -> Array:
    """Totals, and lone cells that a blank row or a word such as "Source:" sets apart."""
    found, lone = np.zeros(len(table), dtype=bool), []
    for at in np.flatnonzero(~is_blank)[::-1][:_MOST_ROWS_BELOW]:
        row = _row(table, at)
        column = next(position for position, cell in enumerate(row) if cell)
        if _is_lone_cell(row):
            lone.append(at)
            found[lone] |= bool(at and is_blank[at - 1]) or bool(_NOTE.match(row[0]))
        elif (
            at > 2
            and _TOTAL.fullmatch(row[column])
            and _occurs_once(row[column], table.column(column))
        ):
            found[[at, *lone]] = True
        else:
            break
    return found


def _occurs_once(cell: str, column: pa.ChunkedArray) -> bool:
    return bool(pc.sum(pc.equal(pc.utf8_trim_whitespace(column), cell)).as_py() == 1)


def _is_lone_cell(row: list[str]) -> bool:
    return len(row) > 2 and bool(row[0]) and not any(row[1:])


def _row(table: pa.Table, at: Any) -> list[str]:
    return [column[int(at)].as_py().strip() for column in table.columns]


def _start_of(row: list[str]) -> str:
    return ", ".join(filter(None, row))[:40]


def _count(n_rows: int) -> str:
    return "1 row" if n_rows == 1 else f"{n_rows:,} rows"
