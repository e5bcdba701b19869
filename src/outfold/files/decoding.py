"""Bytes as text."""

import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

import chardet

from outfold.files.sources import MOST_CELL_BYTES, Source

_BLOCK = 2**21
_SAMPLE_BYTES = 2**18
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Short files fit many of the rarer code pages by chance, so only those in common use are tried.
# Western text with few accents passes for cp1250, cp1256 and Mac Roman, so those must be named.
_CODE_PAGES = (
    "cp1252",
    "cp1251",
    "cp1253",
    "cp1254",
    "cp1255",
    "cp932",
    "gb18030",
    "cp949",
    "big5",
)


def find_encoding(source: Source, remembered: str | None) -> str:
    """A file that is not Unicode has the code page that a model remembers, if any."""
    pages = list(_CODE_PAGES)
    if remembered and not remembered.lower().startswith(("utf", "ascii")):
        pages = [remembered]
    found = chardet.detect(
        _sample(source), include_encodings=[*_UNICODE, *pages], compat_names=False
    )
    if found["encoding"] is None:
        raise ValueError(
            f"{source.name} is not CSV, Parquet, Excel or JSON Lines. If it is text, name its "
            "`encoding`."
        )
    return str(found["encoding"])


def _sample(source: Source) -> bytes:
    """The first distinct cells that are not ASCII, which fits every encoding and drowns them."""
    source.file.seek(0)
    if (head := source.file.read(_SAMPLE_BYTES)).rstrip(b"\0")[:400].count(0) > 1:
        return head  # UTF-16, whose separators are not single bytes
    blocks = chain([head], iter(partial(source.file.read, _SAMPLE_BYTES), b""))
    block = next((each for each in blocks if not each.isascii()), b"")
    cells = dict.fromkeys(re.split(rb"[,;|\t\r\n]", block + source.file.readline(_SAMPLE_BYTES)))
    return b" ".join(cell for cell in cells if not cell.isascii())


def open_text(source: Source, encoding: str) -> io.TextIOWrapper:
    try:
        return io.TextIOWrapper(source.file, encoding)
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None


def lines_in_blocks(text: io.TextIOWrapper) -> Iterator[str]:
    """From the start, in whole lines unless one is past the limit."""
    text.seek(0)
    block = text.read(_BLOCK).removeprefix("\ufeff")
    while block:
        yield block + text.readline(MOST_CELL_BYTES)
        block = text.read(_BLOCK)
