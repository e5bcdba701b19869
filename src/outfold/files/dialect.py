"""How a text file parts its cells, and how many a row has."""

import csv
import io
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

import duckdb

from outfold.files.layout import HEAD_ROWS
from outfold.files.sources import MOST_CELL_BYTES

_SNIFFED = 2**16
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_ONE_COLUMN = re.compile(r"[^\d,][^,\n]*(\n-?[\d.]+(,\d+)?)+")


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'  # empty for none
    escape: str | None = None

    def split(self, text: str) -> Iterator[list[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), 4 * MOST_CELL_BYTES))
        return csv.reader(
            io.StringIO(text),
            delimiter=self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=True,
        )

    def first_rows(self, head: str) -> list[list[str]]:
        """At least two, however long they are."""
        rows = list(islice(self.split(head[: 4 * _SNIFFED]), HEAD_ROWS))
        return rows if len(rows) > 3 else list(islice(self.split(head), 3))


@cache
def _database(process: int) -> duckdb.DuckDBPyConnection:
    """Opening one takes longer than reading a small file. A fork must not use its parent's."""
    return duckdb.connect(config={"threads": 1})


def find_dialect(head: str, separator: str | None, quote: str) -> Dialect:
    separator, quote = _NAMED_SEPARATORS.get(separator or "", separator), quote.replace("none", "")
    if separator is not None and not (
        len(separator) == 1 and separator.isascii() and separator not in '"\r\n'
    ):
        raise ValueError(
            f"The separator must be one character, 'tab' or 'space', not {separator!r}."
        )
    if quote not in ('"', "'", ""):
        raise ValueError(f"The quote must be a double or a single one, or 'none', not {quote!r}.")
    lines = head[: max(_SNIFFED // 4, head.find("\n", head.find("\n") + 1) + 1)].split("\n")
    sample = "\n".join(filter(str.strip, lines[:-1] if len(lines) > 2 else lines))
    settings = "null_padding = true, ignore_errors = true, comment = '', all_varchar = true"
    room = 4 * len(sample) + 100  # by default, DuckDB clears far more memory than a sample needs
    settings += f", max_line_size = {room}, buffer_size = {2 * room}"
    query = (
        f"SELECT Delimiter, Escape FROM sniff_csv(?, {settings}{', delim = ?' * bool(separator)})"
    )
    with tempfile.TemporaryDirectory() as folder, _database(os.getpid()).cursor() as database:
        copy = Path(folder, "sample.csv")
        copy.write_text(sample + "\n", encoding="utf-8", newline="")
        try:
            found, escape = database.execute(
                query, [str(copy), *filter(None, [separator])]
            ).fetchall()[0]
        except duckdb.Error as error:
            raise ValueError(
                "The separator could not be detected. Name it with --separator."
            ) from error
    return Dialect(found, quote, "\\" if escape == "\\" and quote else None)


def find_width(rows: list[list[str]]) -> int:
    """The usual number of cells, or the header's if records leave out their last, empty ones."""
    lengths = Counter(len(row) for row in rows if any(row)) or Counter(map(len, rows))
    usual = max(lengths, key=lambda length: (length > 1, lengths[length], length))
    return max(usual, next((len(row) for row in rows if sum(map(bool, row)) >= 0.6 * usual), 1))


def check_separator_is_clear(name: str, head: str, dialect: Dialect) -> None:
    """With decimal commas, a file of semicolons or of one column can pass for one of commas."""
    rows = [row for row in dialect.first_rows(head) if any(row)]
    lines = [line for line in head[:_SNIFFED].split("\n")[:HEAD_ROWS] if line.strip()]
    if not lines or '"' in lines[0]:
        return
    if find_width(rows or [[]]) == 2 and _ONE_COLUMN.fullmatch("\n".join(lines[:20])):
        raise ValueError(
            f"The header of {name} names one column, but its rows have two. If it is one column "
            "with decimal commas, pass --separator ';'."
        )
    for other in {";", "\t"} - {dialect.separator}:
        lengths = {len(row) for row in Dialect(other).split("\n".join(lines[:-1] or lines))}
        if len(lengths) == 1 and lengths != {1} and all(other in "".join(row) for row in rows[:-1]):
            raise ValueError(
                f"Both {dialect.separator!r} and {other!r} could part the cells of {name}. Name "
                "one with --separator."
            )
