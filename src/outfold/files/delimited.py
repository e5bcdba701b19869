"""Delimited text as tables of strings, a few megabytes at a time."""

import contextlib
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from outfold.files.dialect import check_separator_is_clear, find_dialect, find_width
from outfold.files.formats import Options
from outfold.files.sources import MOST_CELL_BYTES, check_width

Parsed: TypeAlias = tuple[pa.Table, dict[int, str]]  # and the rows of another length, by number

_BLOCKS_AHEAD = 4
_LONGEST_STEP_BACK = 2**16
_LAST_ROW = "\x03end of block"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\n', re.I)


class Delimited:
    """Iterating gives every row of the file, padded to the usual number of cells.

    The reader may add positions to `floats`. While those columns hold nothing but numbers, they
    then come as such, which is much quicker than a cast.
    """

    def __init__(
        self, name: str, head: str, rest: Iterator[bytes], options: Options, notes: list[str]
    ) -> None:
        self._name, self._notes = name, notes
        separator, self._rows_before = options.separator, 0
        if hint := _SEPARATOR_LINE.match(head):  # as Excel reads it
            separator, head, self._rows_before = separator or hint[1], head[hint.end() :], 1
        if not head.strip():
            raise ValueError(f"{name} is empty.")
        self.dialect = dialect = find_dialect(head, separator, options.quote)
        self._blocks, self._first_rows = chain([head.encode()], rest), dialect.first_rows(head)
        self._width = find_width(self._first_rows)
        check_width(name, self._width)
        if separator is None:
            check_separator_is_clear(name, head, dialect)
        self._has_spaced_quotes = (
            bool(dialect.quote) and f"{dialect.separator} {dialect.quote}" in head
        )
        self.floats: set[int] = set()
        self._short_rows: list[int] = []
        self._lone_cells: list[str] = []

    def _outside_quotes(self) -> Iterator[bytes]:
        """Blocks that end outside quotes, if every quote has its pair."""
        quote, rest = self.dialect.quote.encode(), b""
        for block in self._blocks:
            block = rest + block
            end, n_quotes = len(block), block.count(quote) if quote and quote in block else 0
            while n_quotes % 2 and end > max(len(block) - _LONGEST_STEP_BACK, 0):
                end, later = block.rfind(b"\n", 0, end - 1) + 1, end
                n_quotes -= block.count(quote, end, later)
            end = len(block) if n_quotes % 2 or not end else end
            yield block[:end]
            rest = block[end:]
        if rest:
            yield rest

    def __iter__(self) -> Iterator[pa.Table]:
        blocks, unfinished = self._outside_quotes(), b""
        ahead: deque[tuple[bytes, Future[Parsed | None]]] = deque()
        with ThreadPoolExecutor(min(pa.cpu_count(), _BLOCKS_AHEAD)) as threads:
            while len(unfinished) <= MOST_CELL_BYTES:
                new = islice(blocks, _BLOCKS_AHEAD - len(ahead))
                ahead += [(block, threads.submit(self._parse, block)) for block in new]
                if not ahead:
                    break
                block, future = ahead.popleft()
                # After a block that ended inside quotes, the next was parsed from the wrong state.
                block = unfinished + block
                parsed = self._parse(block) if unfinished else future.result()
                unfinished = block if parsed is None else b""
                if parsed is not None:
                    yield self._finish(*parsed, block)
        if unfinished:
            self._refuse_unfinished(unfinished.decode(errors="replace"))
        self._note_odd_rows()

    def _note_odd_rows(self) -> None:
        if self._short_rows:
            self._notes.append(
                f"Rows with fewer than {self._width} cells: {len(self._short_rows):,}, from row "
                f"{self._short_rows[0]:,}. Their last cells count as missing."
            )
        if self._lone_cells:
            self._notes.append(
                f"Skipped lines with no separator: {len(self._lone_cells):,}, such as "
                f"{self._lone_cells[0][:40]!r}."
            )

    def _refuse_unfinished(self, text: str) -> None:
        rows = list(self.dialect.split(text))
        raise ValueError(
            f"Row {self._rows_before + len(rows):,} of {self._name} has a quote that is never "
            f"closed, or is longer than the limit of {MOST_CELL_BYTES // 2**20} MiB. It starts "
            f"{self.dialect.separator.join(rows[-1])[:40]!r}. If quotes are plain text, pass "
            "--quote none."
        )

    def _parse(self, block: bytes) -> Parsed | None:
        """None if the block ends inside a row or inside quotes, as a marker row after it shows."""
        dialect, odd = self.dialect, {}

        def set_aside(row: Any) -> str:
            odd[row.number - 1] = row.text
            return "skip"

        if not block.endswith(b"\n"):
            return None
        if not block.isascii():
            block.decode()  # only to check it
        if dialect.escape:  # a database's null, which would otherwise become the letter N
            edge = re.escape(dialect.separator) + r"\n"
            block = re.sub(rf"(?<![^{edge}])\\N(?![^{edge}])".encode(), b"", block)
        content = block + f"{_LAST_ROW}{dialect.separator * (self._width - 1)}\n".encode()
        table = None
        if floats := self.floats.copy() - {0}:
            with contextlib.suppress(pa.ArrowInvalid):
                table = self._split(content, floats, None)
        if table is None:
            self.floats -= floats
            table = self._split(content, set(), set_aside)
        if not len(table) or table.column(0)[-1].as_py() != _LAST_ROW:
            return None
        return table.slice(0, len(table) - 1), odd

    def _split(self, content: bytes, floats: set[int], on_odd_row: Any) -> pa.Table:
        dialect = self.dialect
        types = {
            str(at): pa.float64() if at in floats else pa.string() for at in range(self._width)
        }
        return arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=len(content) + 1, column_names=list(types)
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quote or False,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd_row,
            ),
            arrow_csv.ConvertOptions(column_types=types, check_utf8=False, null_values=[""]),
        )

    def _finish(self, table: pa.Table, odd: dict[int, str], block: bytes) -> pa.Table:
        separator, quote = self.dialect.separator, self.dialect.quote
        if separator == "\t" and quote and quote.encode() in block:
            self._check_nothing_swallowed(table)
        if self._has_spaced_quotes:  # Arrow takes a quote after a space as part of the text
            cells = [
                pc.replace_substring_regex(c, f"(?s)^ +{quote}(.*){quote} *$", r"\1")
                if c.type == pa.string()
                else c
                for c in table
            ]
            table = pa.table(cells, table.column_names)
        table = self._with_odd_rows(table, odd) if odd else table
        self._rows_before += len(table)
        return table

    def _check_nothing_swallowed(self, table: pa.Table) -> None:
        """Files with tabs are often written with no quoting, and a text may start with a quote."""
        for column in (each for each in table.columns if each.type == pa.string()):
            if len(cells := column.filter(pc.match_substring_regex(column, r"(?s)\n.*\t|\t.*\n"))):
                raise ValueError(
                    f"In {self._name}, the quote before {cells[0].as_py()[:30]!r} takes in the "
                    "rows that follow. If quotes are plain text in this file, pass --quote none."
                )

    def _has_row_names(self, header: list[str]) -> bool:
        """Not so where the records only end in a separator."""
        records = self._first_rows[1:]
        is_last_filled = any(len(row) == self._width and row[-1].strip() for row in records)
        return is_last_filled and all(cell[:1].isalpha() for cell in header)

    def _with_odd_rows(self, table: pa.Table, odd: dict[int, str]) -> pa.Table:
        rows = [self._fit_row(self._rows_before + at + 1, text) for at, text in odd.items()]
        fitted = pa.table(
            [pa.array(cells) for cells in zip(*rows, strict=True)], table.column_names
        )
        is_odd = np.isin(np.arange(len(table) + len(odd)), list(odd))
        return pa.concat_tables([table, fitted]).take(np.argsort(np.argsort(is_odd, kind="stable")))

    def _fit_row(self, number: int, text: str) -> list[str]:
        cells = next(self.dialect.split(text), [])
        n_filled = max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=0)
        if n_filled > self._width:
            raise ValueError(
                f"Row {number:,} of {self._name} has {n_filled} cells, where the others have "
                f"{self._width}: {text[:60]!r}. Put quotes around a cell that holds "
                f"{self.dialect.separator!r}, or name another --separator."
            )
        if len(cells) == n_filled == 1 and (self._width > 2 or text.startswith(("#", "`"))):
            self._lone_cells.append(text)
            cells = []
        elif number == 1 and len(cells) == self._width - 1 > 1 and self._has_row_names(cells):
            return ["", *cells]  # R writes no name above its row names
        elif n_filled and len(cells) < self._width:
            self._short_rows.append(number)
        return (cells + [""] * self._width)[: self._width]
