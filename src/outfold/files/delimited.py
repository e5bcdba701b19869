"""Delimited text as tables of strings, a few megabytes at a time."""

import contextlib
import io
import re
from collections import deque
from collections.abc import Collection, Generator, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from outfold.columns.cells import matching, replaced
from outfold.columns.formats import Options
from outfold.files.dialect import check_separator_is_clear, find_dialect, find_width, is_comment
from outfold.files.sources import MOST_CELL_BYTES, check_width

_LAST_ROW = "\x03end"  # Arrow lets an open quote run to the end, and so take this in
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\n', re.I)


class _Stream(io.RawIOBase):
    """Hands Arrow one block for each read. Clear `blocks` to end it early."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.blocks = blocks

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return next(self.blocks, b"")


class Delimited:
    """`tables` gives every row of the file, padded to the usual number of cells."""

    def __init__(
        self,
        name: str,
        head: str,
        rest: Iterator[str],
        options: Options,
        columns: Collection[str],
        notes: list[str],
    ) -> None:
        self._name, self._notes = name, notes
        separator, self._rows_above = options.separator, 0
        if hint := _SEPARATOR_LINE.match(head):  # as Excel reads it
            separator, head, self._rows_above = separator or hint[1], head[hint.end() :], 1
        if not head.strip():
            raise ValueError(f"{name} is empty.")
        self.dialect = dialect = find_dialect(head, separator, options.quote, columns)
        self._blocks, self._first_rows = chain([head], rest), dialect.first_rows(head)
        self._width = find_width(self._first_rows)
        check_width(name, self._width)
        if separator is None:
            check_separator_is_clear(name, head, dialect)
        self._has_spaced_quotes = (
            bool(dialect.quote) and f"{dialect.separator} {dialect.quote}" in head
        )
        self._n_rows = 0
        self._odd_rows: deque[tuple[int, str]] = deque()  # of another length, by position
        self._short_rows: list[int] = []
        self._comments: list[str] = []

    def tables(self) -> Generator[pa.Table]:
        stream, batches = _Stream(self._content()), iter(())
        try:
            batches = self._open(stream)
            for batch in batches:
                if len(table := self._finish(pa.Table.from_batches([batch]))):
                    yield table
            if self._odd_rows:
                self._refuse_open_quote(self._odd_rows[-1][0])
        except pa.ArrowInvalid:  # a row ran through a whole block
            self._refuse_open_quote(self._n_rows + len(self._odd_rows))
        finally:  # Arrow's threads must be done with the file before it is closed
            stream.blocks = iter(())
            with contextlib.suppress(ValueError, OSError, EOFError):
                deque(batches, 0)

    def _content(self) -> Iterator[bytes]:
        quote, padding = self.dialect.quote, self.dialect.separator * (self._width - 1)
        for block in map(self.dialect.as_plain_csv, self._blocks):
            # Arrow lets a row span only two blocks, so one with an open quote is made longer.
            while quote and quote in block and block.count(quote) % 2:
                if len(block) > MOST_CELL_BYTES or not (more := next(self._blocks, "")):
                    break
                block += self.dialect.as_plain_csv(more)
            last_line = block.rfind("\n", 0, -1) + 1
            if len(block) - last_line > MOST_CELL_BYTES:  # it is refused in its turn
                yield f"{block[:last_line]}{padding}...{_LAST_ROW}\n".encode()
                return
            yield (block if block.endswith("\n") else block + "\n").encode()
        yield f"{_LAST_ROW}{padding}\n".encode()

    def _open(self, stream: _Stream) -> Any:
        def set_aside(row: Any) -> str:
            self._odd_rows.append((row.number - 1, row.text))
            return "skip"

        types = dict.fromkeys(map(str, range(self._width)), pa.string())
        return arrow_csv.open_csv(
            stream,
            # With threads, Arrow does not number the odd rows.
            arrow_csv.ReadOptions(use_threads=False, block_size=2**27, column_names=list(types)),
            arrow_csv.ParseOptions(
                delimiter=self.dialect.separator,
                quote_char=self.dialect.quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=types, check_utf8=False),
        )

    def note_odd_rows(self, skipped: set[int]) -> None:
        """`skipped` has the positions of the rows that turned out to be no records."""
        if short := [at for at in self._short_rows if at not in skipped]:
            self._notes.append(
                f"Rows with fewer than {self._width} cells: {len(short):,}, from row "
                f"{self._number(short[0]):,}. Their last cells count as missing."
            )
        if self._comments:
            self._notes.append(
                f"Skipped comments and lines with no separator: {len(self._comments):,}, such as "
                f"{self._comments[0][:40]!r}."
            )

    def _number(self, position: int) -> int:
        return self._rows_above + position + 1

    def _refuse_open_quote(self, position: int) -> None:
        raise ValueError(
            f"Row {self._number(position):,} of {self._name} has a quote that is never closed, or "
            f"is longer than the limit of {MOST_CELL_BYTES // 2**20} MiB. If quotes are plain "
            "text, pass `quote='none'`."
        ) from None

    def _finish(self, table: pa.Table) -> pa.Table:
        separator, quote = self.dialect.separator, self.dialect.quote
        if self._has_spaced_quotes:  # Arrow takes a quote after a space as part of the text
            cells = [replaced(each, f"(?s)^ +{quote}(.*){quote} *$", r"\1") for each in table]
            table = pa.table(cells, table.column_names)
        table = self._with_odd_rows(table)
        self._n_rows += len(table)
        if len(table) and table.column(0)[-1].as_py() == _LAST_ROW:
            table = table.slice(0, len(table) - 1)
        elif len(table) and _LAST_ROW in table.column(self._width - 1)[-1].as_py():
            self._refuse_open_quote(self._n_rows - 1)
        if separator == "\t" and quote:
            self._check_nothing_swallowed(table)
        return table

    def _check_nothing_swallowed(self, table: pa.Table) -> None:
        """Files with tabs are often written with no quoting, and a text may start with a quote."""
        for column in table.columns:
            if not pc.any(pc.match_substring(column, "\n")).as_py():
                continue
            if len(cells := column.filter(matching(column, r"(?s).*(?:\n.*\t|\t.*\n).*"))):
                raise ValueError(
                    f"In {self._name}, the quote before {cells[0].as_py()[:30]!r} takes in the "
                    "rows that follow. If quotes are plain text in this file, pass `quote='none'`."
                )

    def _has_row_names(self, header: list[str]) -> bool:
        """Not so where the records only end in a separator."""
        records = self._first_rows[1:]
        is_last_filled = any(len(row) == self._width and row[-1].strip() for row in records)
        return is_last_filled and all(cell[:1].isalpha() for cell in header)

    def _with_odd_rows(self, table: pa.Table) -> pa.Table:
        """With those that stood among or right after its rows. Arrow may have read further."""
        odd: dict[int, list[str]] = {}
        while self._odd_rows and self._odd_rows[0][0] <= self._n_rows + len(table) + len(odd):
            position, text = self._odd_rows.popleft()
            odd[position - self._n_rows] = self._fit_row(position, text)
        if not odd:
            return table
        columns = [pa.array(cells) for cells in zip(*odd.values(), strict=True)]
        is_odd = np.isin(np.arange(len(table) + len(odd)), list(odd))
        order = np.argsort(np.argsort(is_odd, kind="stable"))
        return pa.concat_tables([table, pa.table(columns, table.column_names)]).take(order)

    def _fit_row(self, position: int, text: str) -> list[str]:
        if _LAST_ROW in text:
            self._refuse_open_quote(position)
        cells = next(self.dialect.split(text), [])
        n_filled = max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=0)
        is_lone = len(cells) == n_filled == 1 and (self._width > 2 or text.startswith(("#", "`")))
        if is_lone or is_comment([text]):
            self._comments.append(text)
            cells = []
        elif n_filled > self._width:
            raise ValueError(
                f"Row {self._number(position):,} of {self._name} has {n_filled} cells, where the "
                f"others have {self._width}: {text[:60]!r}. Put quotes around a cell that holds "
                f"{self.dialect.separator!r}, or name another `separator`."
            )
        elif not position and len(cells) == self._width - 1 > 1 and self._has_row_names(cells):
            return ["", *cells]  # R writes no name above its row names
        elif n_filled and len(cells) < self._width:
            self._short_rows.append(position)
        return (cells + [""] * self._width)[: self._width]
