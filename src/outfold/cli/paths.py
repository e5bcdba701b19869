"""Paths as they are typed, and checks on an output path, made before any slow work."""

import glob
import os
from itertools import chain
from pathlib import Path

from outfold.files.datasets import files_of


def expanded(paths: list[Path]) -> list[Path]:
    """Windows' shells leave patterns such as *.csv to the program."""
    found: list[Path] = []
    for path in paths:
        names = [] if path.exists() else sorted(glob.glob(str(path.expanduser())))
        found += list(map(Path, names)) or [path]
    return found


def check_output(path: Path, *inputs: Path) -> None:
    if path.is_dir():
        raise ValueError(f"--out must name a file, but {path} is a folder.")
    if not path.parent.is_dir():
        raise ValueError(f"The folder of --out, {path.parent}, does not exist.")
    # A file is replaced by one that is first written beside it.
    needed = [path] if path.exists() else []
    needed += [path.resolve().parent] if path.is_file() or not needed else []
    if not all(os.access(each, os.W_OK) for each in needed):
        raise ValueError(f"There is no permission to write {path}.")
    for source in chain.from_iterable(map(files_of, inputs)) if path.exists() else ():
        if os.path.samestat(path.stat(), os.fstat(0) if str(source) == "-" else source.stat()):
            raise ValueError(f"--out would overwrite the input {source}. Choose another name.")


def check_folder(path: Path) -> None:
    """One that exists and can be written, or that can be made."""
    nearest = next(each for each in (path.absolute(), *path.absolute().parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ValueError(f"{path} is not a folder that can be written.")
