"""Checks on an output path, made before any slow work."""

import os
from pathlib import Path


def check_output(path: Path, *inputs: Path) -> None:
    if path.is_dir():
        raise ValueError(f"--out must name a file, but {path} is a folder.")
    if not path.parent.is_dir():
        raise ValueError(f"The folder of --out, {path.parent}, does not exist.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"There is no permission to write {path}.")
    for source in inputs:
        if path.exists() and path.samefile(source):
            raise ValueError(f"--out would overwrite the input {source}. Choose another name.")
