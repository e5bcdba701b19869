"""How a text file parts its cells, and how many a row has."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from outfold.columns.cells import LONGEST_VALUE
from outfold.files.layout import HEAD_ROWS
from outfold.files.sources import MOST_CELL_BYTES

_HEAD = 2**18
_SNIFFED = 2**12
_SEPARATORS = [",", ";", "\t", "|"]
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_ONE_COLUMN = re.compile(r"[^\d,][^,\n]*(\n-?[\d.]+(,\d+)?)+")
_WORD = re.compile(r'"[^"\n]*"|[^ \t\n]+')
_BARE_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'  # empty for none
    has_escapes: bool = False  # a quote inside a cell has a backslash before it
    is_aligned: bool = False  # any run of spaces and tabs parts two cells

    def as_plain_csv(self, text: str) -> str:
        if self.has_escapes:
            meant = {"\\\\": "\\", f"\\{self.quote}": 2 * self.quote}
            edge = re.escape(self.separator) + r"\n"
            null = rf"(?<![^{edge}])\\N(?![^{edge}])"  # as a database writes it
            text = re.sub(
                rf"\\[\\{self.quote}]|{null}", lambda found: meant.get(found[0], ""), text
            )
        if self.is_aligned:
            text = "\n".join(" ".join(_WORD.findall(line)) for line in text.split("\n"))
        return text

    def split(self, text: str) -> Iterator[list[str]]:
        """The rows of plain CSV."""
        csv.field_size_limit(max(csv.field_size_limit(), 4 * MOST_CELL_BYTES))
        return csv.reader(
            io.StringIO(text),
            delimiter=self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.separator != " ",
        )

    def first_rows(self, head: str) -> list[list[str]]:
        """At least two, however long they are."""
        rows = list(islice(self.split(self.as_plain_csv(head[:_HEAD])), HEAD_ROWS))
        return rows if len(rows) > 3 else list(islice(self.split(self.as_plain_csv(head)), 3))


def find_dialect(head: str, separator: str | None, quote: str, names: Collection[str]) -> Dialect:
    """`names` are the columns that the file is expected to have."""
    separator, quote = _NAMED_SEPARATORS.get(separator or "", separator), quote.replace("none", "")
    if separator is not None and not (
        len(separator) == 1 and separator.isascii() and separator not in '"\r\n'
    ):
        raise ValueError(
            f"The separator must be one character, 'tab' or 'space', not {separator!r}."
        )
    if quote not in ('"', "'", ""):
        raise ValueError(f"The quote must be a double or a single one, or 'none', not {quote!r}.")
    lines = [line for line in head.split("\n", HEAD_ROWS)[:HEAD_ROWS] if line.strip()]
    found = separator or _separator_between(names, "".join(lines[:1])) or _detect_separator(lines)
    if separator in (None, " ") and _is_parted_by_spaces(lines, found):
        has_runs = any(re.search(r"^ |  |\t", line) for line in lines)
        return Dialect(" ", quote, is_aligned=has_runs)
    found = found or ","
    # In plain CSV, a quote inside a cell is doubled, so a backslash before a lone one escapes it.
    edge = re.escape(found) + r"\n"
    escaped = rf"\\{quote}(?! *[{edge}{quote}])(?!$)|\\{quote}{quote}(?=[{edge}])"
    starts_quoted = rf"(?:^|[{edge}]){quote}"
    has_escapes = quote and "\\" in head and re.search(starts_quoted, head)
    return Dialect(found, quote, bool(has_escapes and re.search(escaped, head)))


def _separator_between(names: Collection[str], line: str) -> str | None:
    """The one that parts a header into known names, if it is such a header."""
    known = set(names)
    return next(
        (each for each in _SEPARATORS if each in line and {*line.split(each)} <= known), None
    )


def _detect_separator(lines: list[str]) -> str:
    """Empty for one column."""
    from clevercsv import Detector  # which takes a fifth of a second

    sample = "\n".join(line[: _SNIFFED // 2] for line in lines).replace("\0", "")
    end = sample.find("\n", _SNIFFED)
    found = Detector().detect(sample[: end if end > 0 else None] + "\n", _SEPARATORS)
    if found is None:
        raise ValueError("The separator could not be detected. Name it with `separator`.")
    return str(found.delimiter)


def _is_parted_by_spaces(lines: list[str], separator: str) -> bool:
    """If every line has as many words, and the separator would leave numbers side by side."""
    rows = [_WORD.findall(line[:_HEAD]) for line in lines if not line.startswith("#")]
    if separator not in ("", " ", "\t") or len({len(row) for row in rows[1:] or rows}) != 1:
        return False
    width, line = len(rows[-1]), lines[-1].strip()
    if separator == " " or width < 2 or len(rows[0]) != width:
        return separator == " "
    n_numbers = sum(bool(_BARE_NUMBER.fullmatch(word[:LONGEST_VALUE])) for word in rows[-1])
    has_runs = any(re.search(r"\S  +\S", each) for each in lines)
    is_one_number = re.fullmatch(r"-?\d{1,3}( \d{3})+(\.\d+)?", line)
    if separator:
        return has_runs and n_numbers > line.count("\t") + 1
    return n_numbers > 0 if has_runs else 2 * n_numbers > width and not is_one_number


def find_width(rows: list[list[str]]) -> int:
    """The usual number of cells, or the header's if records leave out their last, empty ones."""
    rows = [row for row in rows if not is_comment(row)] or rows
    lengths = Counter(len(row) for row in rows if any(row)) or Counter(map(len, rows))
    usual = max(lengths, key=lambda length: (length > 1, lengths[length], length))
    return max(usual, next((len(row) for row in rows if sum(map(bool, row)) >= 0.6 * usual), 1))


def is_comment(row: list[str]) -> bool:
    return bool(row) and (row[0].startswith(("# ", "##")) or row[0] == "#" == "".join(row))


def check_separator_is_clear(name: str, head: str, dialect: Dialect) -> None:
    """With decimal commas, a file of semicolons or of one column can pass for one of commas."""
    rows = [row for row in dialect.first_rows(head) if any(row)]
    lines = [line for line in head[: _HEAD // 4].split("\n")[:HEAD_ROWS] if line.strip()]
    if not lines or '"' in lines[0]:
        return
    if find_width(rows or [[]]) == 2 and _ONE_COLUMN.fullmatch("\n".join(lines[:20])):
        raise ValueError(
            f"The header of {name} names one column, but its rows have two. If it is one column "
            "with decimal commas, pass `separator=';'`."
        )
    for other in {";", "\t"} - {dialect.separator}:
        lengths = {len(row) for row in Dialect(other).split("\n".join(lines[:-1] or lines))}
        if len(lengths) == 1 and lengths != {1} and all(other in "".join(row) for row in rows[:-1]):
            raise ValueError(
                f"Both {dialect.separator!r} and {other!r} could part the cells of {name}. Name "
                "one with `separator`."
            )
