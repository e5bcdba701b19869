"""One finished fit, as a store keeps it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from outfold.arrays import Array
from outfold.files.archive import Archive, ArchiveFormat, NewerFormatError
from outfold.files.plain import PlainReader, PlainWriter, StoredType

FORMAT = ArchiveFormat("outfold-fit", 1, "a stored fit")
RECORD_SUFFIX, MODEL_SUFFIX = ".fit", ".model"


@dataclass(frozen=True)
class Record:
    entry: str  # which the fits of one candidate on one table share
    candidate: str
    fold: int  # below 0 for a refit
    fold_digest: str
    n_rows: int
    classes: list[str] | None
    rows: Array
    held_out: Array
    learnt: dict[str, float]
    seconds: float
    model: str  # the SHA-256 of the pickle, which also names its file
    note: dict[str, Any] | None  # what a timed search needs to take the candidate up again

    def model_path(self, folder: Path) -> Path:
        return folder / f"{self.model}{MODEL_SUFFIX}"

    def write(self, path: Path) -> None:
        writer = PlainWriter([STORED_RECORD])
        FORMAT.write(path, Archive({}, writer.write(self), writer.arrays))

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if it is missing or damaged."""
        try:
            archive = FORMAT.read(path)
            with FORMAT.finding_damage(path):
                record: Self = PlainReader(archive.arrays, [STORED_RECORD]).read(archive.state)
        except NewerFormatError:
            raise
        except FileNotFoundError, ValueError:
            return None
        return record


STORED_RECORD = StoredType(
    "Record",
    Record,
    "entry candidate fold fold_digest n_rows classes rows held_out learnt seconds model note",
)
