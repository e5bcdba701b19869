"""Writing a file so that a failure leaves the old one whole."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` if the block succeeds."""
    if path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
        yield path
        return
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "There is no such folder", str(path.parent))
    path = path.resolve()
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if path.exists():  # which may be private
            scratch.touch(0o600)
        yield scratch
        with open(scratch, "rb+") as written:
            os.fsync(written.fileno())
        with suppress(OSError):  # it is new, or the file system has no modes
            shutil.copymode(path, scratch)
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)
