"""Warnings that can be filtered as outfold's, and that point at the user's own line."""

import inspect
import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)


class OutfoldWarning(UserWarning):
    """The category of every warning that outfold gives."""


def warn(*messages: str) -> None:
    for message in messages:
        frame, level = inspect.currentframe(), 1
        while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, OutfoldWarning, stacklevel=level)
