"""Bytes as text."""

import codecs
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain
from typing import Any

import charset_normalizer
import numpy as np

from outfold.files.sources import MOST_CELL_BYTES, Source

_BLOCK = 2**21
_SAMPLE_BYTES = 2**18
# Short files fit many of the rarer code pages by chance, so only those in common use are tried.
_COMMON = [
    *("ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1250", "cp1251"),
    *("cp932", "gb18030", "cp949", "big5", "cp1253", "cp1254", "cp1255", "cp1256", "mac_roman"),
]


def _find_encoding(name: str, sample: bytes, known_words: Collection[str]) -> str:
    """Of the encodings that fit, the one that spells the most words that a model knows."""
    matches = charset_normalizer.from_bytes(
        sample,
        cp_isolation=_COMMON,
        threshold=1 if known_words else 0.3,
        preemptive_behaviour=False,
    )
    if not matches:
        raise ValueError(
            f"{name} is not CSV, Parquet, Excel or JSON Lines. If it is text, name its --encoding."
        )

    def rank(match: Any) -> tuple[int, bool, bool]:
        names = match.could_be_from_charset
        is_western = "cp1252" in names and match.chaos <= matches[0].chaos + 0.01
        return sum(word in str(match) for word in known_words), "utf_8" in names, is_western

    best = max(matches, key=rank)
    return "utf_8" if best.encoding == "ascii" else best.encoding


def _sample(chunk: bytes) -> bytes:
    """Whole lines from the first stretch that is not plain ASCII."""
    if b"\0" in chunk[:_SAMPLE_BYTES]:  # as in UTF-16, whose line ends are not single bytes
        return chunk[:_SAMPLE_BYTES]
    start = int(np.argmax(np.frombuffer(chunk, np.uint8) > 127)) // _SAMPLE_BYTES * _SAMPLE_BYTES
    end = chunk.find(b"\n", start + _SAMPLE_BYTES) + 1 or len(chunk)
    return chunk[max(start - 1000, 0) : end]


def _as_utf_8(source: Source, encoding: str | None, words: Collection[str]) -> Iterator[bytes]:
    source.file.seek(0)
    chunks: Iterator[bytes] = iter(partial(source.file.read, _BLOCK), b"")
    if encoding is None:
        chunk = next(chunks, b"")
        if b"\0" not in chunk[:_SAMPLE_BYTES]:
            while chunk.isascii():  # which fits every encoding, so the choice can wait
                yield chunk
                if not (chunk := next(chunks, b"")):
                    return
        chunk += source.file.readline(_SAMPLE_BYTES)
        encoding = _find_encoding(source.name, _sample(chunk), words)
        chunks = chain([chunk], chunks)
    try:
        is_utf_8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
    yield from chunks if is_utf_8 else map(str.encode, codecs.iterdecode(chunks, encoding))


def lines_in_blocks(
    source: Source, encoding: str | None, known_words: Collection[str]
) -> Iterator[bytes]:
    """Whole lines as UTF-8, each ending in a newline. A line past the limit is cut."""
    chunks = _as_utf_8(source, encoding, known_words)
    rest = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    for chunk in chunks:
        # The last byte may be half of a Windows line end.
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if end or len(rest) > MOST_CELL_BYTES:
            yield _with_newlines(b"".join([rest, memoryview(chunk)[:end]]))
            rest = b""
        rest += chunk[end:]
    if rest:
        yield _with_newlines(rest if rest.endswith((b"\n", b"\r")) else rest + b"\n")


def _with_newlines(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
