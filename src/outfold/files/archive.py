"""The container of model files and of a store's records. `docs/model-file.md` describes it."""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from outfold import __version__
from outfold.files.atomic import replacing

MOST_ARRAY_BYTES = 8 * 2**30
_MOST_STATE_BYTES = 2**29
_MOST_MANIFEST_BYTES = 2**26
_MANIFEST, _STATE, _ARRAYS, _CHECKSUM = "manifest.json", "state.json", "arrays.zst", "sha256.txt"
_LIMITS = {
    _MANIFEST: _MOST_MANIFEST_BYTES,
    _STATE: _MOST_STATE_BYTES,
    _ARRAYS: MOST_ARRAY_BYTES,
    _CHECKSUM: 64,
}


class NewerFormatError(ValueError):
    pass


@dataclass(frozen=True)
class Archive:
    """`state` holds JSON values, which point into `arrays`."""

    manifest: dict[str, Any]
    state: Any
    arrays: bytes | bytearray


@dataclass(frozen=True)
class ArchiveFormat:
    name: str
    version: int
    described: str

    def write(self, path: Path, archive: Archive) -> None:
        header = {"format": self.name, "format_version": self.version, "outfold": __version__}
        manifest = header | archive.manifest | {"array_bytes": len(archive.arrays)}
        entries = {
            _MANIFEST: json.dumps(manifest, indent=1).encode(),
            _STATE: json.dumps(archive.state, separators=(",", ":")).encode(),
            _ARRAYS: archive.arrays,
        }
        for name, content in entries.items():
            _check_size(name, len(content))
        entries[_ARRAYS] = pa.Codec("zstd", 6).compress(archive.arrays, asbytes=True)
        entries[_CHECKSUM] = _checksum(entries)
        with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as file:
            for name, content in entries.items():
                packing = zipfile.ZIP_DEFLATED if name == _STATE else zipfile.ZIP_STORED
                file.writestr(name, bytes(content), packing)

    def read(self, path: Path) -> Archive:
        with open(path, "rb") as source, self.finding_damage(path), zipfile.ZipFile(source) as file:
            entries = {_MANIFEST: _read_entry(file, _MANIFEST)}
            manifest = json.loads(entries[_MANIFEST])
            if manifest["format"] != self.name:
                raise ValueError(f"its format is {manifest['format']!r}")
            if manifest["format_version"] > self.version:
                raise NewerFormatError(
                    f"{path} has format version {manifest['format_version']}, and this outfold "
                    f"reads up to {self.version}. Upgrade outfold."
                )
            if sorted(file.namelist()) != sorted(_LIMITS):
                raise ValueError("it has other entries than it should")
            _check_size(_ARRAYS, manifest["array_bytes"])
            entries |= {name: _read_entry(file, name) for name in (_STATE, _ARRAYS)}
            if _checksum(entries) != _read_entry(file, _CHECKSUM):
                raise ValueError("it was changed after it was written")
            arrays = pa.decompress(entries[_ARRAYS], manifest["array_bytes"], "zstd", asbytes=True)
            return Archive(manifest, json.loads(entries[_STATE]), arrays)

    @contextmanager
    def finding_damage(self, path: Path, *others: type[Exception]) -> Iterator[None]:
        """Bad bytes can raise anything. Errors of the `others` types already say what is wrong."""
        try:
            yield
        except Exception as error:
            if isinstance(error, (NewerFormatError, *others)):
                raise
            cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
            raise ValueError(
                f"{path} is not {self.described}, or it is damaged: {cause[:300]}"
            ) from error


def _check_size(name: str, size: int) -> None:
    if not 0 <= size <= _LIMITS[name]:
        raise ValueError(f"its {name} unpacks to over {_LIMITS[name] / 2**20:,.0f} MiB, the limit")


def _read_entry(file: zipfile.ZipFile, name: str) -> bytes:
    entry = file.getinfo(name)
    _check_size(name, entry.file_size)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"its {name} is packed in an unknown way")
    with file.open(entry) as content:
        return content.read(entry.file_size + 1)  # a bare read() trusts the packed stream's length


def _checksum(entries: dict[str, Any]) -> bytes:
    digest = hashlib.sha256()
    for name in (_MANIFEST, _STATE, _ARRAYS):
        digest.update(entries[name])
    return digest.hexdigest().encode()
