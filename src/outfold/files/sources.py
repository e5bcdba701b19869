"""Opening a path, a pipe or an archive as bytes, and the limits on what they may hold."""

import gzip
import io
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from outfold.files.datasets import is_several

MOST_COLUMNS = 100_000
MOST_CELL_BYTES = 2**24
MOST_UNPACKED_BYTES = 32 * 2**30
_MOST_WORKBOOK_BYTES = 2 * 2**30
# Real tables pack up to a few hundred times, and only a bomb comes near deflate's 1,032.
_MOST_PACKING = 700
_FREELY_PACKED_BYTES = 2**26
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_WORKBOOK_ENTRIES = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


@dataclass(frozen=True)
class Source:
    """`kind` is "text", "parquet" or "workbook", and `file` can be read again from its start.

    A "dataset" is several Parquet files, which are found by its name.
    """

    name: str
    file: IO[bytes]
    kind: str


def check_unpacked(name: str, unpacked: int, packed: int, most: int = MOST_UNPACKED_BYTES) -> None:
    if unpacked > most:
        raise ValueError(f"{name} unpacks to over {most // 2**30} GiB, which is the limit.")
    if unpacked > max(_FREELY_PACKED_BYTES, _MOST_PACKING * packed):
        raise ValueError(
            f"{name} unpacks to over {_MOST_PACKING} times its size, which is the limit. If it is "
            "a real table, unpack it first."
        )


def check_width(name: str, n_columns: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise ValueError(f"{name} has {n_columns:,} columns, and the limit is {MOST_COLUMNS:,}.")


class _Gzip(gzip.GzipFile):
    """Checks its size as it is read, because the format's own record of it cannot be trusted."""

    def __init__(self, name: str, packed: IO[bytes]) -> None:
        super().__init__(fileobj=packed, mode="rb")
        self._source_name, self._packed = name, packed

    def read(self, size: int | None = -1) -> bytes:
        content = super().read(-1 if size is None else size)
        check_unpacked(self._source_name, self.tell(), self._packed.tell())
        return content

    def read1(self, size: int = -1) -> bytes:
        return self.read(io.DEFAULT_BUFFER_SIZE if size < 0 else size)


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    """The content decides the kind, whatever the extension. "-" is standard input."""
    is_stdin = str(path) == "-"
    name = "standard input" if is_stdin else str(path)
    if is_several(path):
        yield Source(name, io.BytesIO(), "dataset")
        return
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if is_stdin else stack.enter_context(open(path, "rb"))
        if is_stdin or not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        try:
            if _starts_with(file, b"\x1f\x8b"):
                file = _Gzip(name, file)
            yield _recognise(name, file, stack)
        except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(f"{name} is damaged or cut short: {error}.") from error


def _starts_with(file: IO[bytes], signature: bytes) -> bool:
    file.seek(0)
    start = file.read(len(signature))
    file.seek(0)
    return start == signature


def _recognise(name: str, file: IO[bytes], stack: ExitStack) -> Source:
    if _starts_with(file, b"PAR1\x15"):
        return Source(name, file, "parquet")
    if _starts_with(file, b"\xd0\xcf\x11\xe0"):
        return Source(name, file, "workbook")
    if not _starts_with(file, b"PK\x03\x04"):
        return Source(name, file, "text")
    archive = stack.enter_context(zipfile.ZipFile(file))
    entries = [each for each in archive.infolist() if not each.filename.startswith("__MACOSX")]
    sizes = sum(each.file_size for each in entries), sum(each.compress_size for each in entries)
    if _WORKBOOK_ENTRIES & set(archive.namelist()):
        check_unpacked(name, *sizes, _MOST_WORKBOOK_BYTES)
        file.seek(0)
        return Source(name, file, "workbook")
    files = [each for each in entries if not each.is_dir()]
    if len(files) != 1 or files[0].flag_bits & 1 or files[0].compress_type not in _ZIP_METHODS:
        raise ValueError(
            f"{name} is an archive, but not of one plainly packed file. Unpack the table first."
        )
    check_unpacked(name, *sizes)
    return Source(name, stack.enter_context(archive.open(files[0])), "text")
