"""Optional packages. Each is an extra of the same name."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any


class MissingExtraError(ImportError, ValueError):
    pass


def is_installed(name: str) -> bool:
    return find_spec(name) is not None


def require_extra(name: str) -> None:
    if not is_installed(name):
        raise MissingExtraError(
            f"This needs {name}, which is not installed. Run: pip install {name} "
            f'(or, in a clone of outfold: pip install ".[{name}]")'
        )


def import_extra(name: str) -> Any:
    require_extra(name)
    return import_module(name)
