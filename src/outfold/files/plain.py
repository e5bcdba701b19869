"""Fitted state as plain data: JSON values, and the bytes of the arrays that they point to."""

import datetime
import hashlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.files import objects

_LONGEST_TEXT_IN_JSON = 2000
# Labels of classes that are stored as text: by tag, their type and what reads them back.
_LABELS: dict[str, tuple[type, Callable[[str], Any]]] = {
    "decimal": (Decimal, Decimal),
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, pd.Timedelta),
}


@dataclass(frozen=True)
class StoredType:
    """A dataclass, and the names under which files hold it and its fields.

    The names in files never change. After renaming an attribute, write `in_file=attribute`.
    """

    tag: str
    kind: type
    fields: str  # with spaces between

    @property
    def attributes(self) -> dict[str, str]:
        """By their names in files."""
        return {each.split("=")[0]: each.split("=")[-1] for each in self.fields.split()}


class PlainWriter:
    """For a fixed set of dataclasses, and for estimators, whose packages it notes."""

    def __init__(self, types: Iterable[StoredType]) -> None:
        self._types = {each.kind: (each.tag, each.attributes) for each in types}
        self._offsets: dict[bytes, int] = {}  # by content, as fold models share many arrays
        self._estimators: dict[int, Any] = {}  # by id, as several targets can share one
        self.arrays = bytearray()
        self.packages: set[str] = set()

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str) and len(value) > _LONGEST_TEXT_IN_JSON:
            return {"text": self._bytes(value.encode(errors="surrogatepass"))}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple):
            return [self.write(item) for item in value]
        if isinstance(value, dict):
            return {"dict": {key: self.write(item) for key, item in value.items()}}
        if isinstance(value, np.ndarray):
            if value.dtype == object:
                return {"objects": self.write(value.tolist())}
            # Every item's first byte, then every second, which packs much better.
            planes = np.frombuffer(value.tobytes(), np.uint8).reshape(-1, value.itemsize).T
            return {"array": [value.dtype.str, value.shape, self._bytes(planes.tobytes())[0]]}
        if isinstance(value, pd.Interval):
            return {"interval": self.write([value.left, value.right, value.closed])}
        for tag, (kind, _) in _LABELS.items():
            if isinstance(value, kind):
                return {tag: str(value)}
        if hasattr(value, "get_params"):
            if id(value) not in self._estimators:
                content, packages = objects.to_bytes(value)
                self.packages |= packages
                self._estimators[id(value)] = self._bytes(content), value
            return {"estimator": self._estimators[id(value)][0]}
        if type(value) not in self._types:
            raise TypeError(f"A model file cannot hold a {type(value).__name__}.")
        tag, attributes = self._types[type(value)]
        return {tag: {key: self.write(getattr(value, name)) for key, name in attributes.items()}}

    def _bytes(self, content: bytes) -> list[int]:
        key = hashlib.sha256(content).digest()
        if key not in self._offsets:
            self._offsets[key] = len(self.arrays)
            self.arrays += content
        return [self._offsets[key], len(content)]


class PlainReader:
    """Builds only the given types, and has each check itself if it can.

    `migrate(tag, fields)` gives today's fields for those that the file has.
    """

    def __init__(
        self,
        arrays: bytes | bytearray,
        types: Iterable[StoredType],
        trusted: Iterable[str] = (),
        migrate: Callable[[str, dict[str, Any]], dict[str, Any]] = lambda _, state: state,
    ) -> None:
        self._arrays, self._migrate = memoryview(arrays), migrate
        self._types = {each.tag: (each.kind, each.attributes) for each in types}
        self._estimators: dict[tuple[int, ...], Any] = {}
        self._trusted = [trusted] if isinstance(trusted, str) else list(trusted)

    def read(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.read(item) if isinstance(item, list | dict) else item for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "array":
            return self._array(*content)
        if kind == "text":
            return str(self._bytes(*content), "utf-8", "surrogatepass")
        if kind == "estimator":
            if (place := tuple(content)) not in self._estimators:
                self._estimators[place] = objects.from_bytes(
                    bytes(self._bytes(*place)), self._trusted
                )
            return self._estimators[place]
        if kind == "objects":
            return np.array(self.read(content), dtype=object)
        if kind == "interval":
            return pd.Interval(*self.read(content))
        if kind in _LABELS:
            return _LABELS[kind][1](content)
        state = {key: self.read(item) for key, item in content.items()}
        if kind == "dict":
            return state
        build, attributes = self._types[kind]
        built = build(**{attributes[key]: item for key, item in self._migrate(kind, state).items()})
        if hasattr(built, "check"):
            built.check()
        return built

    def _bytes(self, offset: int, length: int) -> memoryview:
        if not 0 <= offset <= offset + length <= len(self._arrays):
            raise ValueError("it points outside its arrays")
        return self._arrays[offset : offset + length]

    def _array(self, kind: str, shape: list[int], offset: int) -> Array:
        dtype = np.dtype(kind)
        if dtype.kind not in "biufmMSU":
            raise ValueError(f"it has an array of type {kind!r}")
        content = self._bytes(offset, math.prod(shape) * dtype.itemsize)
        planes = np.frombuffer(content, np.uint8).reshape(dtype.itemsize, -1)
        return planes.T.copy().view(dtype).reshape(shape)
