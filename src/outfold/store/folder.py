"""A store's folder: opening it safely, listing it, and pruning it. See `docs/store.md`."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from outfold.files.writing import prediction_frame
from outfold.store.record import FORMAT, MODEL_SUFFIX, RECORD_SUFFIX, Record

_MARKER = "outfold-store-"  # and the format's version; a file with no content cannot be damaged
_HASH = "[0-9a-f]" * 32  # any other file is the user's
_SECONDS_TO_SETTLE = 3600  # until then, a stray file may be another process's write in progress
_SECONDS_PER_DAY = 86400
_COLUMNS = ["id", "candidate", "data", "rows", "fits", "fit_seconds", "megabytes", "last_used"]


class Store:
    """The folder that `store=` names, to list and prune it and to read its predictions."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Store({str(self.folder)!r})"

    def open(self, create: bool = False) -> None:
        """Its models are pickles, which run code, so nobody else may be able to write them."""
        folder = self.folder
        if create and not folder.exists():
            folder.mkdir(0o700, parents=True, exist_ok=True)
        names = os.listdir(folder) if folder.is_dir() else None
        versions = [each.removeprefix(_MARKER) for each in names or () if each.startswith(_MARKER)]
        if not versions and not (create and names == []):
            cure = " Name a new or empty folder." if create else ""
            raise ValueError(f"{folder} is not an outfold store.{cure}")
        if any(not each.isdecimal() or int(each) > FORMAT.version for each in versions):
            raise ValueError(f"{folder} is a store of a newer format. Upgrade outfold.")
        status = folder.stat()
        if hasattr(os, "getuid") and status.st_uid != os.getuid():
            raise ValueError(f"{folder} belongs to another user, and a store is private.")
        if not versions:
            folder.chmod(0o700)
            (folder / f"{_MARKER}{FORMAT.version}").touch(0o600)
        elif hasattr(os, "getuid") and status.st_mode & 0o022:
            raise ValueError(
                f"Others can write to {folder}, and loading its models runs code. If you trust "
                "what is in it, make it private with chmod 700."
            )

    def _records(self) -> Iterator[tuple[Path, Record | None]]:
        self.open()
        for path in sorted(self.folder.glob(f"{_HASH}/{_HASH}{RECORD_SUFFIX}")):
            yield path, Record.read(path)

    def entries(self) -> pd.DataFrame:
        """One row for each candidate on each table, by `id`. Equal `data` means the same table."""
        groups = defaultdict(list)
        for path, record in self._records():
            if record is not None:
                files = [_status(path), _status(record.model_path(path.parent))]
                size, used = sum(size for size, _ in files), files[0][1]
                key = record.entry, record.candidate, path.parent.name[:8], record.n_rows
                groups[key].append((1, record.seconds, size / 1e6, used))
        rows = [
            (*key, len(fits), *np.sum(fits, axis=0)[1:3], max(fit[3] for fit in fits))
            for key, fits in groups.items()
        ]
        table = pd.DataFrame(rows, columns=_COLUMNS).sort_values("last_used").set_index("id")
        return table.assign(last_used=pd.to_datetime(table["last_used"] // 1, unit="s", utc=True))

    def predictions(self, entry: str) -> pd.DataFrame:
        """An entry's out-of-fold predictions and folds, by position among the rows with weight."""
        frames = [
            prediction_frame(record.held_out, record.classes)
            .set_axis(pd.Index(record.rows, name="row"))
            .assign(fold=record.fold)
            for _, record in self._records()
            if record is not None and record.entry == entry
        ]
        if not frames:
            raise ValueError(f"The store has no entry {entry!r}. Its entries() gives their ids.")
        return pd.concat(frames).sort_index(kind="stable")

    def prune(
        self,
        ids: Iterable[str] = (),
        *,
        older_than_days: float | None = None,
        keep_predictions: bool = False,
    ) -> float:
        """Remove these entries, and those last used longer ago. Returns the megabytes freed.

        Damaged and stray files always go. With `keep_predictions`, only the entries' models do.
        """
        unwanted, entries = {ids} if isinstance(ids, str) else set(ids), self.entries()
        if unknown := sorted(unwanted - set(entries.index)):
            raise ValueError(f"The store has no entry {unknown[0]!r}, so nothing was removed.")
        if older_than_days is not None:
            if not older_than_days >= 0:
                raise ValueError(f"The age must be 0 days or more, not {older_than_days}.")
            age = (pd.Timestamp.now("UTC") - entries["last_used"]).dt.total_seconds()
            unwanted |= set(entries.index[age >= older_than_days * _SECONDS_PER_DAY])
        doomed, needed = set[Path](), set[Path]()
        for path, record in self._records():
            if record is not None:
                is_wanted = record.entry not in unwanted
                (needed if is_wanted else doomed).add(record.model_path(path.parent))
            if record is None or not (is_wanted or keep_predictions):
                doomed.add(path)
        loose = [
            each
            for name in (f"{2 * _HASH}{MODEL_SUFFIX}", f".{_HASH}.part")
            for each in self.folder.glob(f"{_HASH}/{name}")
        ]
        doomed |= {each for each in loose if _status(each)[1] < time.time() - _SECONDS_TO_SETTLE}
        freed = sum(_status(path)[0] for path in doomed - needed)
        for path in doomed - needed:
            path.unlink(missing_ok=True)
        for folder in {path.parent for path in doomed}:
            with contextlib.suppress(OSError):  # it is not empty
                folder.rmdir()
        return freed / 1e6


def _status(path: Path) -> tuple[int, float]:
    """Bytes and the time of the last use. Another process may have removed the file."""
    with contextlib.suppress(FileNotFoundError):
        status = path.stat()
        return status.st_size, status.st_mtime
    return 0, 0
