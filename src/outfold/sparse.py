"""`scipy.sparse`, imported on first use, as a model of dense columns starts faster without it."""

import sys
from importlib import import_module
from typing import Any


def issparse(value: Any) -> bool:
    return "scipy.sparse" in sys.modules and import_module("scipy.sparse").issparse(value)


def __getattr__(name: str) -> Any:
    if name.startswith("_"):  # tools probe modules for such names
        raise AttributeError(name)
    return getattr(import_module("scipy.sparse"), name)
