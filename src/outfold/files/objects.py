"""Other libraries' estimators as bytes, by skops. Importing it is slow, so that waits for use."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable
from typing import Any

from outfold.files.allowed import ALLOWED
from outfold.files.archive import MOST_ARRAY_BYTES
from outfold.files.sklearn_trees import check_trees


class UntrustedError(ValueError):
    pass


class EstimatorError(ValueError):
    """An estimator in an undamaged file could not be built with the installed libraries."""


def to_bytes(estimator: Any) -> tuple[bytes, set[str]]:
    """With the packages whose types it holds."""
    import skops.io

    try:
        content = bytes(skops.io.dumps(estimator))
    except Exception as error:
        raise ValueError(
            f"A {type(estimator).__name__} cannot go in a model file: {error}. Leave that member "
            "out, or save the model with pickle."
        ) from error
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        schema = file.read("schema.json").decode()
    if '"<lambda>"' in schema:
        raise ValueError(
            f"A {type(estimator).__name__} holds a lambda, which could not be loaded again. Use a "
            "function that a module defines."
        )
    return content, {"skops", *re.findall(r'"__module__": "(\w+)', schema)}


def from_bytes(content: bytes, trusted: Iterable[str]) -> Any:
    import skops.io
    from sklearn.exceptions import InconsistentVersionWarning

    with zipfile.ZipFile(io.BytesIO(content)) as file:
        if sum(each.file_size for each in file.infolist()) > min(len(content), MOST_ARRAY_BYTES):
            raise ValueError("it has a packed estimator, and outfold writes none")
    needed = skops.io.get_untrusted_types(data=content)
    if unknown := sorted(set(needed) - ALLOWED - set(trusted)):
        raise UntrustedError(
            f"The model holds types that are not on the allow-list: {', '.join(unknown)}. If you "
            f"trust its maker, load it with `trusted={unknown!r}`."
        )
    try:
        # The check rows say whether another version matters.
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            estimator = skops.io.loads(content, trusted=needed)
    except Exception as error:
        raise EstimatorError(f"{type(error).__name__}: {error}") from error
    check_trees(estimator)
    return estimator
