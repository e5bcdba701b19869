"""The model file: a zip of JSON and NumPy arrays. `docs/model-file.md` describes it."""

import json
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from outfold import __version__
from outfold.files.atomic import replacing
from outfold.files.objects import UntrustedError
from outfold.files.plain import PlainData

FORMAT_VERSION = 1
_MOST_UNPACKED_BYTES = 16 * 2**30


def write_model(path: Path, manifest: dict[str, Any], state: Any, types: Iterable[type]) -> None:
    plain = PlainData(types)
    described = json.dumps(plain.write(state))
    header = {"format": "outfold", "format_version": FORMAT_VERSION, "outfold": __version__}
    with (
        replacing(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr("manifest.json", json.dumps(header | manifest, indent=1))
        archive.writestr("state.json", described)
        for number, array in enumerate(plain.arrays):
            with archive.open(f"arrays/{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_model(path: Path, types: Iterable[type], trusted: Iterable[str] = ()) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over {_MOST_UNPACKED_BYTES // 2**30} GiB")
            version = json.loads(archive.read("manifest.json"))["format_version"]
            if version <= FORMAT_VERSION:
                n_arrays = sum(name.startswith("arrays/") for name in archive.namelist())
                arrays = [_read_array(archive, number) for number in range(n_arrays)]
                return PlainData(types, arrays, trusted).read(
                    json.loads(archive.read("state.json"))
                )
    except UntrustedError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not an outfold model, or it is damaged: {error}") from error
    raise ValueError(
        f"{path} has format version {version}, and this outfold reads up to {FORMAT_VERSION}. "
        "Upgrade outfold."
    )


def _read_array(archive: zipfile.ZipFile, number: int) -> Any:
    with archive.open(f"arrays/{number}.npy") as member:
        return np.lib.format.read_array(member, allow_pickle=False)
